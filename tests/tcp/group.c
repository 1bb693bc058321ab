/* Opens, drives and closes a group. */
#include "group.h"

int64_t group_link_timeout;

group_t group_open(int count, const char *const *settings)
{
    const tutti_config_t config = {sizeof config, .settings = settings};
    group_t group = {count, scratch_memory(count * sizeof(end_t)),
                     scratch_memory(count * sizeof(endpoint_address_t))};
    const component_t *list;
    setup_t *setup;

    setenv("TUTTI_IFACE", "lo", 1);
    setenv("TUTTI_TLS", "tcp", 1);
    EXPECT_OK(setup_create(&config, &setup));
    if (group_link_timeout != 0)
        ((core_settings_t *)setup_core(setup))->link_timeout = group_link_timeout;
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < group.count; i++) {
        end_t *end = &group.ends[i];

        EXPECT_OK(end_open_with(end, setup, list, i, group.count));
        EXPECT_EQUAL(end->tl->address(end->context, &group.addresses[i]), sizeof *group.addresses);
    }
    setup_release(setup);
    return group;
}

group_t group_connect(group_t group)
{
    tutti_tl_address_t addresses[group.count];

    for (int i = 0; i < group.count; i++)
        addresses[i] = (tutti_tl_address_t){&group.addresses[i], sizeof *group.addresses};
    for (end_t *end = group.ends; end < group.ends + group.count; end++)
        EXPECT_OK(end->tl->connect(end->context, addresses, end->deadline, &(uint64_t){0}));
    return group;
}

void group_progress(group_t group)
{
    for (int i = 0; i < group.count; i++)
        if (group.ends[i].context)
            end_progress(&group.ends[i], true);
}

tutti_status_t finish(group_t group, const tutti_transfer_t *transfer)
{
    while (transfer->status == TUTTI_IN_PROGRESS)
        group_progress(group);
    return transfer->status;
}

void group_close(group_t group)
{
    for (int i = 0; i < group.count; i++)
        end_close(&group.ends[i], 0);
}

void pass(group_t group, int from, int to, size_t bytes)
{
    char *data = pattern(bytes, bytes), *got = scratch_memory(bytes + 1);
    tutti_transfer_t *send = send_to(&group.ends[from], to, 1, data, bytes);

    EXPECT_OK(finish(group, recv_from(&group.ends[to], from, 1, got, bytes)));
    EXPECT_OK(finish(group, send));
    EXPECT(memcmp(got, data, bytes) == 0);
}

int find_sockets(group_t group, int sockets[MOST_SOCKETS])
{
    int count = 0;

    for (int fd = 0; fd < MOST_SOCKETS; fd++)
        if (socket_peer_address(fd).port == group.addresses->candidates.port)
            sockets[count++] = fd;
    return count;
}

int count_connections(group_t group)
{
    return find_sockets(group, (int[MOST_SOCKETS]){0});
}
