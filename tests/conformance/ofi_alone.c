/* Opens such an end, and has it send itself a message. */
#include "ofi_alone.h"

static tutti_status_t connect_to_itself(end_t *end, int peers)
{
    tutti_tl_address_t *addresses = scratch_memory((size_t)peers * sizeof *addresses);
    void *own = scratch_memory(TUTTI_TL_ADDRESS_MAX);

    end->tl = end->route.tl;
    end->context = end->route.context;
    addresses[0] = (tutti_tl_address_t){own, end->tl->address(end->context, own)};
    return end->tl->connect(end->context, addresses, end->deadline, &(uint64_t){0});
}

tutti_status_t alone_open(end_t *end, const char *setting, tutti_tl_params_t params)
{
    const tutti_config_t config = {sizeof config, .settings = STRINGS("tls=ofi", setting)};
    const component_t *list;
    setup_t *setup;
    int count;

    *end = (end_t){.deadline = deadline_after(PATIENCE_SECONDS * SECOND)};
    params.peers = MAX(params.peers, 1);
    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    while (strcmp(list->descriptor->name, "ofi") != 0)
        list++;

    tutti_status_t status = route_open(&end->route, setup, list, params, &end->traits);
    setup_release(setup);
    return status == TUTTI_OK ? connect_to_itself(end, params.peers) : status;
}

tutti_status_t alone_exchange(end_t *end, size_t bytes)
{
    char *sent = pattern(bytes, 1), *got = scratch_memory(bytes);
    tutti_transfer_t *recv = recv_from(end, 0, 1, got, bytes);
    tutti_status_t status = end_finish(end, send_to(end, 0, 1, sent, bytes));

    EXPECT_STATUS(end_finish(end, recv), status);
    if (status == TUTTI_OK)
        assert_memory_equal(got, sent, bytes);
    return status;
}
