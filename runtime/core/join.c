/* The public ways into a team and out of it: the launcher's world, an id, the caller's
 * allgather, or a split. */
#include <tutti/job_name.h>

#include "base/clock.h"
#include "bootstrap/job_name.h"
#include "core/callback_id.h"
#include "core/joining.h"
#include "team/bootstrap_group.h"
#include "team/split.h"

typedef enum { WORLD_ABSENT, WORLD_CHANGING, WORLD_PRESENT } world_state_t;

static _Atomic(tutti_team_t *) world; /* the latest */
static _Atomic world_state_t world_state;
static _Atomic uint64_t world_job; /* 0 without a world */

join_options_t joining_options(const setup_t *setup, int64_t deadline)
{
    const core_settings_t *core = setup_core(setup);

    return (join_options_t){.rank = core->rank,
                            .size = core->size,
                            .root = core->root,
                            .launcher = core->launcher,
                            .iface = core->iface,
                            .deadline = deadline,
                            .host_id = core->host_id,
                            .link_timeout = core->link_timeout,
                            .key = {core->token, core->token_file, core->trust_network},
                            .ports = port_range_of(core->port_range),
                            .job = core->job,
                            .one_host = core->launcher && !core->iface}; /* `tutti run` has one */
}

tutti_status_t joining_begin(const tutti_config_t *given, joining_t *joining)
{
    tutti_config_t config;
    setup_t *setup = NULL;

    TRY(setup_copy_config(given, &config));
    if (config.name && strlen(config.name) >= TEAM_NAME_MAX)
        return tutti_fail(TUTTI_ERR_INVALID, "a team's name has at most %d bytes, not %zu",
                          TEAM_NAME_MAX - 1, strlen(config.name));
    TRY(setup_create(&config, &setup));

    const core_settings_t *core = setup_core(setup);
    int64_t deadline = deadline_after(core->timeout);

    joining->options = joining_options(setup, deadline);
    joining->spec = (team_spec_t){setup,
                                  NULL,
                                  deadline,
                                  config.name,
                                  config.constraints,
                                  {config.memory, config.device, config.device_context},
                                  .job = world_job};

    tutti_status_t status = interfaces_check(core->iface) ?: selection_validate(setup);
    if (status != TUTTI_OK)
        setup_release(setup);
    return status;
}

/* It may have been refused for its size. */
static const char *const *settings_of(const tutti_config_t *config)
{
    return config && config->size == sizeof *config ? config->settings : NULL;
}

tutti_status_t tutti_init(const tutti_config_t *config)
{
    joining_t joining;
    tutti_team_t *made = NULL;

    if (!atomic_compare_exchange_strong(&world_state, &(world_state_t){WORLD_ABSENT},
                                        WORLD_CHANGING))
        return tutti_fail(TUTTI_ERR_STATE, "%s has been called already; call %s before the next",
                          process_term("tutti_init"), process_term("tutti_finalize"));

    tutti_status_t status = joining_begin(config, &joining);
    if (status == TUTTI_OK) {
        if (!joining.spec.name)
            joining.spec.name = "world";
        status = exchange_from_launcher(&joining.options, &joining.spec.exchange);
        if (status == TUTTI_OK)
            status = team_create(&joining.spec, &made);
        setup_release(joining.spec.setup);
    } else {
        status = exchange_abort_launcher(status, settings_of(config));
    }
    world = made;
    team_world = made;
    world_job = made ? health_job(team_of(made)->engine.health) : 0;
    world_state = status == TUTTI_OK ? WORLD_PRESENT : WORLD_ABSENT;
    return status;
}

tutti_team_t *tutti_world(void)
{
    return team_world;
}

tutti_status_t tutti_finalize(void)
{
    if (!atomic_compare_exchange_strong(&world_state, &(world_state_t){WORLD_PRESENT},
                                        WORLD_CHANGING))
        return tutti_fail(TUTTI_ERR_STATE, "%s was called with no %s before it",
                          process_term("tutti_finalize"), process_term("tutti_init"));

    team_world = NULL;

    bool ended;
    tutti_status_t status = team_destroy(world, &ended);

    world_job = 0;
    team_world = ended ? NULL : world;
    world_state = ended ? WORLD_ABSENT : WORLD_PRESENT;
    return status;
}

static tutti_status_t create_id(const tutti_config_t *config, bool is_public, const char *address,
                                tutti_id_t *id)
{
    joining_t joining;
    address_list_t found;

    if (!id)
        return tutti_fail(TUTTI_ERR_INVALID, "there is no place for the new id: the id is NULL");
    if (address)
        TRY(address_resolve(address, "the address for a new id", &found));
    TRY(joining_begin(config, &joining));
    if (address) {
        joining.options.preferred = &found.items[0];
        joining.options.one_host = address_is_loopback(&found.items[0]);
    }

    tutti_status_t status = exchange_create_id(&joining.options, is_public, id);
    setup_release(joining.spec.setup);
    return status;
}

tutti_status_t tutti_id_create(tutti_id_t *id)
{
    return create_id(NULL, false, NULL, id);
}

tutti_status_t tutti_id_create_public(const tutti_config_t *config, const char *address,
                                      tutti_id_t *id)
{
    return create_id(config, true, address, id);
}

tutti_status_t tutti_id_destroy(const tutti_id_t *id)
{
    TRY(tutti_id_check(id));
    exchange_destroy_id(id);
    newcomers_close_id(id);
    return TUTTI_OK;
}

tutti_status_t tutti_job_name_read(const tutti_config_t *config, int size, tutti_job_name_t *name)
{
    joining_t joining;

    if (!name || size < 1)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_job_name_read: the name is NULL, or the size "
                                             "is below 1");
    TRY(joining_begin(config, &joining));
    job_name_t own =
        job_name_read_for_framework(size, joining.options.job, joining.options.host_id);

    memcpy(name, &own, sizeof own);
    setup_release(joining.spec.setup);
    return TUTTI_OK;
}

static tutti_status_t begin_team(const tutti_config_t *config, int rank, int size,
                                 tutti_team_t **team, joining_t *joining)
{
    if (!team)
        return tutti_fail(TUTTI_ERR_INVALID, "there is no place for the new team: it is NULL");
    *team = NULL;
    if (size < 1 || size > TUTTI_MAX_TEAM_SIZE)
        return tutti_fail(TUTTI_ERR_INVALID, "a team has from 1 to %d ranks, not %d",
                          TUTTI_MAX_TEAM_SIZE, size);
    if (rank < 0 || rank >= size)
        return tutti_fail(TUTTI_ERR_INVALID, "rank %d is not in a team of %d", rank, size);
    return joining_begin(config, joining);
}

/* `status` is that of making the exchange. */
static tutti_status_t finish_team(joining_t *joining, tutti_status_t status, tutti_team_t **team)
{
    if (!joining->spec.name)
        joining->spec.name = "unnamed";
    if (status == TUTTI_OK)
        status = team_create(&joining->spec, team);
    setup_release(joining->spec.setup);
    return status;
}

tutti_status_t tutti_team_create(const tutti_config_t *config, const tutti_id_t *id, int rank,
                                 int size, tutti_team_t **team)
{
    joining_t joining;
    tutti_status_t status = id ? begin_team(config, rank, size, team, &joining)
                               : tutti_fail(TUTTI_ERR_INVALID, "tutti_team_create: the id is NULL");

    if (status != TUTTI_OK)
        return exchange_abort_id(status, settings_of(config), id, rank, size);
    status = exchange_from_id(&joining.options, id, rank, size, &joining.spec.exchange);
    return finish_team(&joining, status, team);
}

tutti_status_t tutti_team_create_with(const tutti_config_t *config, tutti_allgather_fn allgather,
                                      void *context, int rank, int size, tutti_team_t **team)
{
    joining_t joining;
    tutti_status_t status =
        allgather ? begin_team(config, rank, size, team, &joining)
                  : tutti_fail(TUTTI_ERR_INVALID, "tutti_team_create_with: the allgather is NULL");
    callback_exchange_t callback = exchange_on_callback(allgather, context, rank, size);

    if (status != TUTTI_OK)
        return is_local_failure(status) ? group_decline(&callback.exchange, TUTTI_FOREVER, status)
                                        : status;
    if (size == 1)
        joining.spec.exchange = &callback.exchange;
    else
        status = callback_meet(&callback.exchange, &joining.options, &joining.spec.exchange);
    return finish_team(&joining, status, team);
}

tutti_status_t tutti_team_split(tutti_team_t *team, int color, int key, tutti_team_t **part)
{
    if (!team_of(team))
        return team_missing(team, __func__);
    if (!part)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_team_split: the place for the part is NULL");
    *part = NULL;

    /* A stale handle has no size, and the allgather refuses it. */
    split_member_t mine = {color, key, tutti_team_rank(team)};
    split_member_t *members = calloc((size_t)MAX(tutti_team_size(team), 1), sizeof *members);
    int ignored = tutti_stats_ignore(true);
    tutti_status_t status =
        members ? tutti_allgather(team, &mine, members, sizeof mine, TUTTI_UINT8) : out_of_memory();

    if (!members)
        team_fail(team, status);
    else if (status == TUTTI_OK)
        status = split_join(team, mine, members, part);
    tutti_stats_ignore(ignored);
    free(members);
    return status;
}

tutti_status_t tutti_team_destroy(tutti_team_t *team)
{
    if (team && team == world)
        return tutti_fail(TUTTI_ERR_INVALID, "the world ends with %s, not with %s",
                          process_term("tutti_finalize"), process_term("tutti_team_destroy"));
    return team_destroy(team, NULL);
}
