/* Puts a team together from its parts. */
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "config.h"
#include "engine/background.h"
#include "engine/metering.h"
#include "health/trace_files.h"
#include "stats/stats.h"
#include "team/crowding.h"
#include "team/memory.h"
#include "team/network/link_rate.h"
#include "team/prepare.h"
#include "team/routes.h"
#include "team/team.h"
#include "topology/places.h"

#define UNKNOWN_CACHE_BYTES (16L << 20)

/* What a team is made of, before its engine takes over. */
typedef struct {
    team_t *team;
    bool holds_engine_list;
    health_t *health;
    uint64_t id; /* as in health_params_t */
    team_addresses_t addresses;
    int last_far; /* as in whereabouts_t */
    crowding_t crowding;
    place_t *places; /* by rank */
    routing_t routing;
    interpreter_t interpreter;
    proxy_t *proxy;
    bool on_devices, has_shared_memory;
    selection_t *selection;
    unsigned background; /* the threads that it holds */
} parts_t;

typedef struct {
    secret_t random; /* rank 0's names the team */
    uint64_t job, host;
    int64_t time_left;
    unsigned char met[16]; /* the exchange's, without what an IP address does not use */
    uint32_t met_kind;
    uint32_t has_room_for_trace;
} introduction_t;

typedef struct {
    int last_far;  /* the last rank that is out of the reach of rank 0's Unix sockets, or else 0 */
    address_t met; /* a rank beside rank 0 takes the address at which that was reached */
    /* Shortly before any rank's deadline, so that all still hear who is out of reach. */
    int64_t reach_by;
} whereabouts_t;

static tutti_status_t exchange_identities(const bootstrap_group_t *group, uint64_t job,
                                          health_params_t *params, whereabouts_t *where)
{
    int64_t now = tutti_now(), least = group->deadline - now;
    address_t *met = &where->met;
    introduction_t mine = {.job = job, .host = host_key(NULL), .time_left = least}, *all;

    *where = (whereabouts_t){.met = group->exchange->met};
    mine.met_kind = met->kind;
    mine.has_room_for_trace = trace_files_have_room();
    memcpy(mine.met, met->bytes, sizeof mine.met);
    TRY(group_gather_after(group, secret_create(&mine.random), &mine, sizeof mine, &all));
    memcpy(&params->team, &all[0].random, sizeof params->team);
    params->job = all[0].job;
    params->traces_exit = true;
    for (int rank = 0; rank < group->size; rank++) {
        where->last_far = all[rank].host != all[0].host ? rank : where->last_far;
        least = MIN(least, all[rank].time_left);
        params->traces_exit &= all[rank].has_room_for_trace != 0;
        if (all[rank].host == mine.host && met->kind == ADDRESS_NONE) {
            met->kind = (uint16_t)all[rank].met_kind;
            memcpy(met->bytes, all[rank].met, sizeof mine.met);
        }
    }
    where->reach_by = now + least - MIN(least / 8, SECOND);
    free(all);
    return TUTTI_OK;
}

/* Every rank comes to the same finding. */
static tutti_status_t check_reach(const contact_t *contacts, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (candidates_are_loopback(&contacts[rank].remote))
            return tutti_fail(TUTTI_ERR_CONFIG,
                              "the %s spans hosts, but rank %d (on host %s) has only a loopback "
                              "address; let TUTTI_IFACE allow an interface that the others reach",
                              process_term("team"), rank, contacts[rank].host);
    return TUTTI_OK;
}

/* The ranks learn how to reach each other's control threads, and link up. Whatever comes of it,
 * the health is to be closed. */
static tutti_status_t set_up_health(const bootstrap_group_t *group, const team_spec_t *spec,
                                    parts_t *parts)
{
    const core_settings_t *core = setup_core(spec->setup);
    health_params_t params = {.name = spec->name,
                              .rank = group->rank,
                              .size = group->size,
                              .ports = port_range_of(core->port_range),
                              .trace_dir = core->trace_dir,
                              .trace_length = (size_t)core->trace_length,
                              .link_timeout = core->link_timeout,
                              .stall_warning = core->stall_warning};
    tutti_status_t status = TUTTI_OK;
    contact_t mine, *contacts;
    whereabouts_t where;

    TRY(exchange_identities(group, spec->job, &params, &where));

    bool is_untried = where.last_far > 0 && spec->addresses.candidates.count == 0;
    parts->id = params.team;
    parts->addresses = spec->addresses;
    parts->last_far = where.last_far;
    if (is_untried)
        status = candidates_of_host(core->iface, &where.met, &params.candidates);
    else if (where.last_far > 0)
        params.candidates = spec->addresses.candidates;
    TRY(group_gather_after(group, status ?: health_open(&params, &parts->health, &mine), &mine,
                           sizeof mine, &contacts));

    status = check_reach(contacts, group->size);
    if (status == TUTTI_OK)
        status =
            group_share_status(group, health_link(parts->health, contacts,
                                                  is_untried ? where.reach_by : group->deadline));
    if (status == TUTTI_OK && is_untried)
        status = addresses_settle(group, parts->health, contacts, &parts->addresses);
    free(contacts);
    return status;
}

/* Loopback is no link, and a team that descends from another has that one's. */
static tutti_status_t find_link_rate(const bootstrap_group_t *group, const team_spec_t *spec,
                                     parts_t *parts)
{
    const core_settings_t *core = setup_core(spec->setup);
    int64_t *rate = &parts->routing.topology.link_rate;

    *rate = core->link_rate ?: parts->last_far > 0 ? spec->link_rate : 0;
    if (*rate != 0 || parts->last_far == 0)
        return TUTTI_OK;
    return link_rate_measure(group, &parts->routing.table, parts->last_far, core->link_timeout,
                             rate);
}

_Static_assert(offsetof(tutti_mc_t, memory) == offsetof(tutti_ec_t, memory), "both are read alike");

static tutti_status_t find_for_memory(void *setup, tutti_kind_t kind, tutti_memory_t memory,
                                      const void **descriptor, const void **settings)
{
    const component_t *list;
    int count = 0;
    tutti_status_t status =
        setup_components(setup, kind, memory != TUTTI_MEMORY_HOST, &list, &count);

    *descriptor = NULL;
    for (int i = 0; i < count && !*descriptor; i++) {
        if (((const tutti_mc_t *)list[i].descriptor)->memory == memory) {
            *descriptor = list[i].descriptor;
            *settings = list[i].settings;
        }
    }
    return status;
}

static tutti_status_t open_interpreter(const bootstrap_group_t *group, const team_spec_t *spec,
                                       parts_t *parts)
{
    const core_settings_t *core = setup_core(spec->setup);
    memory_params_t params = {&parts->team->info.routes,
                              .rank = group->rank,
                              .no_device_work = spec->constraints & TUTTI_NO_DEVICE_WORK,
                              .device = spec->device,
                              .cache_entries = core->ipc_cache_entries,
                              .cache_bytes = core->ipc_cache_size,
                              .scratch_bytes = core->scratch_size,
                              .find = find_for_memory,
                              .owner = spec->setup,
                              .single_copy = core->single_copy != SINGLE_COPY_NEVER};

    /* The device is then the proxy's alone. */
    if (spec->constraints & TUTTI_STREAM_ORDERED) {
        TRY(proxy_open(spec->setup, &params, &parts->team->engine, &parts->proxy));
        params.device = (team_device_t){0};
    }
    return interpreter_open(&parts->interpreter, &params,
                            parts->routing.topology.hosts > 1 ? group->size : 0);
}

/* Ranks with one mask are in one place. Data on a device passes through no host's cache. */
static place_t find_place(const team_spec_t *spec, const crowding_t *crowding)
{
    bool wanted = places_are_wanted(setup_core(spec->setup), crowding->neighbours, crowding->here);

    return wanted && crowding->apart && spec->device.memory <= TUTTI_MEMORY_HOST
               ? places_find(&crowding->cores)
               : no_place;
}

static tutti_status_t gather_memory_and_places(const bootstrap_group_t *group,
                                               const team_spec_t *spec, parts_t *parts)
{
    struct {
        place_t place;
        bool on_device, has_shared_memory;
    } mine = {find_place(spec, &parts->crowding), spec->device.memory > TUTTI_MEMORY_HOST,
              memory_is_held() || (spec->constraints & TUTTI_EXPECT_SHARED_MEMORY)},
      *all;

    parts->places = calloc(group->size, sizeof *parts->places);
    TRY(group_gather_after(group, parts->places ? TUTTI_OK : out_of_memory(), &mine, sizeof mine,
                           &all));
    parts->on_devices = true;
    for (int rank = 0; parts->places && rank < group->size; rank++) {
        parts->places[rank] = all[rank].place;
        parts->on_devices &= all[rank].on_device;
        parts->has_shared_memory |= all[rank].has_shared_memory;
    }
    free(all);
    return TUTTI_OK;
}

/* The engine's memory keeps its meter for the teams that follow. */
static tutti_status_t add_meter(engine_t *engine)
{
    if (!stats_are_on() || engine_meter(engine))
        return TUTTI_OK;
    engine->meter = stats_add_meter();
    return engine_meter(engine) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t make_local_parts(const bootstrap_group_t *group, const team_spec_t *spec,
                                       parts_t *parts)
{
    setup_t *setup = spec->setup;
    unsigned background = (setup_core(setup)->progress_thread ? BACKGROUND_PROGRESS : 0) |
                          (parts->routing.topology.hosts > 1 ? BACKGROUND_SERVICE : 0);

    parts->routing.topology.crowded = parts->crowding.anywhere;
    parts->routing.topology.places = parts->places;
    TRY(team_reserve(&parts->team));
    TRY(messages_open(&parts->team->engine.messages, group->size,
                      parts->routing.topology.hosts > 1));
    TRY(add_meter(&parts->team->engine));
    TRY(open_interpreter(group, spec, parts));
    TRY(selection_create(setup, &parts->routing.topology, group->rank == 0, &parts->selection));
    TRY(background_hold(background));
    parts->background = background;
    TRY(engine_list_hold());
    parts->holds_engine_list = true;
    return TUTTI_OK;
}

char *team_wide_listing(const team_spec_t *spec)
{
    char *listing;

    return asprintf(&listing, "%sTutti's version=%s\nTUTTI_STREAM_ORDERED=%s\n",
                    setup_team_wide(spec->setup), PACKAGE_VERSION,
                    spec->constraints & TUTTI_STREAM_ORDERED ? "set" : "") < 0
               ? NULL
               : listing;
}

static tutti_status_t make_parts(const bootstrap_group_t *group, const team_spec_t *spec,
                                 parts_t *parts)
{
    setup_t *setup = spec->setup;
    char *team_wide = team_wide_listing(spec);
    tutti_status_t status = group_share_status(group, team_wide ? TUTTI_OK : out_of_memory());
    if (status == TUTTI_OK)
        status = group_compare(group, team_wide);
    free(team_wide);
    TRY(status);
    TRY(set_up_health(group, spec, parts));
    /* A team of two may be half of four ranks on two cores. */
    TRY(crowding_gather(group, engine_list_has_crowded(), &parts->crowding));
    TRY(routing_agree(group, setup, parts->health, &spec->device, &parts->addresses,
                      &parts->routing));
    TRY(find_link_rate(group, spec, parts));
    TRY(gather_memory_and_places(group, spec, parts));
    return group_share_status(group, make_local_parts(group, spec, parts));
}

static copier_t copier_of(const team_spec_t *spec)
{
    self_copy_t wanted = setup_core(spec->setup)->self_copy;

    if (wanted == SELF_COPY_LOOPBACK || (spec->constraints & TUTTI_NO_DEVICE_WORK))
        return COPY_BY_LOOPBACK;
    return wanted == SELF_COPY_EC ? COPY_BY_EC : COPY_BY_MC;
}

/* A call reads about as much as it writes, and the machine's ranks share the last cache. */
static size_t streaming_bytes(int neighbours)
{
    long cache = sysconf(_SC_LEVEL3_CACHE_SIZE);

    return (size_t)(cache > 0 ? cache : UNKNOWN_CACHE_BYTES) / 2 / (size_t)neighbours;
}

static int64_t timeout_of(const team_spec_t *spec)
{
    bool is_set = strcmp(setup_origin(spec->setup, "timeout"), "the default") != 0;

    return is_set || !(spec->constraints & TUTTI_NO_DEFAULT_TIMEOUT)
               ? setup_core(spec->setup)->timeout
               : TUTTI_FOREVER;
}

/* Field by field, since threads with stale handles read some without the lock. */
static void fill_info(team_info_t *info, const bootstrap_group_t *group, const team_spec_t *spec,
                      const parts_t *parts)
{
    info->handle = (const tutti_team_t *)parts->team->last_handle;
    info->rank = group->rank;
    info->size = group->size;
    info->timeout = timeout_of(spec);
    info->progress = (progress_hook_t){0};
    info->crowded = parts->crowding.here;
    info->networked = parts->routing.topology.hosts > 1;
    info->routes = parts->routing.table;
    snprintf(info->name, sizeof info->name, "%s", spec->name);
    info->wording = wording_for(process_terms(), spec->name);
}

static tutti_team_t *assemble(const bootstrap_group_t *group, const team_spec_t *spec,
                              parts_t *parts)
{
    team_t *team = parts->team;
    tutti_team_t *handle = (tutti_team_t *)team->last_handle;
    const routing_t *routing = &parts->routing;
    const core_settings_t *core = setup_core(spec->setup);

    free((void *)routing->topology.host_of);
    engine_lock(&team->engine);
    fill_info(&team->info, group, spec, parts);
    team->target = (lowering_target_t){
        .route_of = routing->table.route_of,
        .lending_routes = routing->table.lending,
        .copier = copier_of(spec),
        .streaming_bytes = streaming_bytes(parts->crowding.neighbours),
        .slot_bytes = routing->slot_bytes,
        .scratch_bytes = core->scratch_size,
        .depth = routing->depth,
    };
    team->engine.watch_context = team->proxy = parts->proxy;
    team->engine.watch_device = parts->proxy ? proxy_watch_device : NULL;
    team->selection = parts->selection;
    team->setup = setup_retain(spec->setup);
    team->constraints = spec->constraints;
    team->device = spec->device;
    team->addresses = parts->addresses;
    team->link_rate = routing->topology.link_rate;
    team->crowded_anywhere = parts->crowding.anywhere;
    team->on_devices = parts->on_devices;
    team->driverless_at = 0;
    team->splits = 0;
    team->newcomers = newcomers_hold(spec->newcomers);
    team->background = parts->background;
    engine_open(&team->engine, &team->info, &parts->interpreter, parts->health);
    team->rank = group->rank;
    team->size = group->size;
    team->open_handle = handle;
    engine_unlock(&team->engine);
    return handle;
}

static tutti_status_t become_strict(team_t *team)
{
    engine_lock(&team->engine);
    tutti_status_t status = prepare_barrier(team);
    engine_unlock(&team->engine);
    return status;
}

/* The peers have their team by now, so they hear of a failure in their first call. */
static tutti_status_t start(tutti_team_t *handle, const parts_t *parts)
{
    tutti_status_t status = parts->has_shared_memory ? memory_start_voting(handle) : TUTTI_OK;

    if (status == TUTTI_OK && setup_core(parts->team->setup)->check == CHECK_STRICT)
        status = become_strict(parts->team);
    if (status != TUTTI_OK) {
        team_fail(handle, status);
        team_destroy(handle, NULL);
    }
    return status;
}

team_spec_t team_spec_like(const team_t *team, const char *name)
{
    return (team_spec_t){setup_retain(team->setup),
                         NULL,
                         deadline_after(team->info.timeout),
                         name,
                         team->constraints,
                         team->device,
                         health_job(team->engine.health),
                         team->addresses,
                         .link_rate = team->link_rate};
}

static void discard(parts_t *parts)
{
    routing_discard(&parts->routing);
    health_close(parts->health);
    interpreter_close(&parts->interpreter);
    proxy_close(parts->proxy);
    selection_destroy(parts->selection);
    background_release(parts->background);
    if (parts->holds_engine_list)
        engine_list_release();
    if (parts->team) {
        messages_close(&parts->team->engine.messages, parts->routing.topology.ranks);
        team_retire(parts->team);
    }
}

tutti_status_t team_create(const team_spec_t *spec, tutti_team_t **handle)
{
    exchange_t *exchange = spec->exchange;
    bootstrap_group_t group = {exchange, spec->deadline, exchange->rank, exchange->size};
    parts_t parts = {0};

    stats_start(setup_core(spec->setup));

    tutti_status_t status = make_parts(&group, spec, &parts);

    exchange->close(exchange);
    free(parts.places);
    if (status != TUTTI_OK) {
        discard(&parts);
        return status;
    }
    engine_list_park_idle(tutti_now()); /* a run of splits leaves no long list for the next wait */

    tutti_team_t *made = assemble(&group, spec, &parts);
    TRY(start(made, &parts));
    stats_note_team(parts.id, group.rank, group.size);
    *handle = made;
    return TUTTI_OK;
}
