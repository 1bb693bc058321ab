/* The ranks learn how to reach each other's control threads, and link up. */
#include "team/watching.h"

typedef struct {
    secret_t random; /* rank 0's names the team */
    uint64_t job, place;
} greeting_t;

static tutti_status_t greet(const council_t *council, uint64_t job, health_params_t *params)
{
    greeting_t mine = {.job = job, .place = host_key(NULL)}, *all;
    tutti_status_t status =
        council_gather_after(council, secret_create(&mine.random), &mine, sizeof mine, &all);

    if (status != TUTTI_OK)
        return status;
    memcpy(&params->team, &all[0].random, sizeof params->team);
    params->job = all[0].job;
    for (int rank = 0; rank < council->size; rank++)
        params->far |= all[rank].place != mine.place;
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

tutti_status_t watching_begin(const council_t *council, const team_recipe_t *recipe,
                              health_t **health)
{
    const core_settings_t *core = setup_core(recipe->setup);
    health_params_t params = {.name = recipe->name,
                              .rank = council->rank,
                              .size = council->size,
                              .iface = core->iface,
                              .trace_dir = core->trace_dir,
                              .trace_length = (size_t)core->trace_length,
                              .link_timeout = core->link_timeout,
                              .stall_warning = core->stall_warning};
    contact_t mine, *contacts = NULL;
    tutti_status_t status = greet(council, recipe->job, &params);

    if (status == TUTTI_OK)
        status = council_gather_after(council, health_open(&params, health, &mine), &mine,
                                      sizeof mine, &contacts);
    if (status == TUTTI_OK && params.far)
        status = check_reach(contacts, council->size);
    if (status == TUTTI_OK)
        status = council_succeed(council, health_link(*health, contacts, council->deadline));
    free(contacts);
    return status;
}
