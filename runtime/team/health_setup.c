/* The ranks learn how to reach each other's control threads, and link up. */
#include "team/health_setup.h"

typedef struct {
    secret_t random; /* rank 0's names the team */
    uint64_t job, host;
} identity_t;

static tutti_status_t exchange_identities(const bootstrap_group_t *group, uint64_t job,
                                          health_params_t *params)
{
    identity_t mine = {.job = job, .host = host_key(NULL)}, *all;
    tutti_status_t status =
        group_gather_after(group, secret_create(&mine.random), &mine, sizeof mine, &all);

    if (status != TUTTI_OK)
        return status;
    memcpy(&params->team, &all[0].random, sizeof params->team);
    params->job = all[0].job;
    for (int rank = 0; rank < group->size; rank++)
        params->far |= all[rank].host != mine.host;
    free(all);
    return TUTTI_OK;
}

/* Every rank comes to the same finding. */
static tutti_status_t check_reach(const contact_t *contacts, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (address_is_loopback(&contacts[rank].remote))
            return tutti_fail(TUTTI_ERR_CONFIG,
                              "the team spans hosts, but rank %d (on host %s) has only a loopback "
                              "address; let TUTTI_IFACE allow an interface that the others reach",
                              rank, contacts[rank].host);
    return TUTTI_OK;
}

tutti_status_t health_setup(const bootstrap_group_t *group, const team_spec_t *spec,
                            health_t **health)
{
    const core_settings_t *core = setup_core(spec->setup);
    health_params_t params = {.name = spec->name,
                              .rank = group->rank,
                              .size = group->size,
                              .iface = core->iface,
                              .trace_dir = core->trace_dir,
                              .trace_length = (size_t)core->trace_length,
                              .link_timeout = core->link_timeout,
                              .stall_warning = core->stall_warning};
    contact_t mine, *contacts = NULL;
    tutti_status_t status = exchange_identities(group, spec->job, &params);

    if (status == TUTTI_OK)
        status = group_gather_after(group, health_open(&params, health, &mine), &mine, sizeof mine,
                                    &contacts);
    if (status == TUTTI_OK && params.far)
        status = check_reach(contacts, group->size);
    if (status == TUTTI_OK)
        status = group_share_status(group, health_link(*health, contacts, group->deadline));
    free(contacts);
    return status;
}
