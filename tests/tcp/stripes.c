/* When tl/tcp opens more sockets to a peer, and what it keeps true of the bytes on them. */
#include <sys/resource.h>

#include "group.h"

static void cap_flow(int socket, unsigned bytes_a_second)
{
    EXPECT_EQUAL(
        setsockopt(socket, SOL_SOCKET, SO_MAX_PACING_RATE, &bytes_a_second, sizeof bytes_a_second),
        0);
}

static uint64_t bytes_sent_on(int socket)
{
    tutti_endpoint_t endpoint = {0};
    tutti_stream_t stream = {.endpoint = &endpoint, .stream.fd = socket};

    return tutti_stream_flow(&stream).acknowledged;
}

/* Each end takes the new streams in at its next progress, the dialling one once it is answered. */
static void await_stripes(group_t group, int *sockets)
{
    for (bool all = false; !all;) {
        uint64_t before[STRIPES];

        all = find_sockets(group, sockets) == STRIPES;
        for (int i = 0; all && i < STRIPES; i++)
            before[i] = bytes_sent_on(sockets[i]);
        pass(group, 0, 1, MIB);
        for (int i = 0; all && i < STRIPES; i++)
            all = bytes_sent_on(sockets[i]) > before[i] + MIB / STRIPES / 4;
    }
}

PROCESS_TEST(tcp_stripes, of_unequal_speeds_keep_bytes_and_messages_in_order)
{
    enum { MESSAGES = 12 };
    group_t group = GROUP(2, "tl.tcp.striping=always");
    char *data = pattern(5 * MIB, 1), *got = scratch_memory(5 * MIB);
    int sockets[MOST_SOCKETS];
    tutti_transfer_t *sends[MESSAGES];

    await_stripes(group, sockets);
    cap_flow(sockets[0], 40 * MIB);
    cap_flow(sockets[3], 10 * MIB);
    for (size_t i = 0, bytes = 4 * MIB + 3; i < MESSAGES; i++, bytes = bytes / 2 + 1)
        sends[i] = send_to(&group.ends[0], 1, 1, data + i, i % 3 == 1 ? i : bytes);
    for (int i = 0; i < MESSAGES; i++) {
        tutti_transfer_t *recv = recv_from(&group.ends[1], 0, 1, got, 5 * MIB);

        EXPECT_OK(finish(group, recv));
        EXPECT_EQUAL(recv->received, sends[i]->bytes);
        EXPECT(memcmp(got, data + i, recv->received) == 0);
    }
    group_close(group);
}

PROCESS_TEST(tcp_stripes, open_when_the_flow_is_capped_and_not_for_a_reader_that_is_away)
{
    group_t group = GROUP(2, "encrypt=n");
    int sockets[MOST_SOCKETS];

    pass(group, 0, 1, 10);
    send_to(&group.ends[0], 1, 2, scratch_memory(32 * MIB), 32 * MIB);
    for (int64_t end = deadline_after(30 * MILLISECOND); tutti_now() < end;)
        end_progress(&group.ends[0], true);
    EXPECT_EQUAL(count_connections(group), 1);
    group_close(group);

    group = GROUP(2, "encrypt=n");
    pass(group, 0, 1, 10);
    EXPECT_EQUAL(find_sockets(group, sockets), 1);
    cap_flow(sockets[0], 30 * MIB);
    await_stripes(group, sockets);
    group_close(group);
}

/* The peer's bytes reset each socket that has been closed, and what it still held is lost. */
PROCESS_TEST(tcp_stripes, a_close_waits_for_the_slowest_stripe)
{
    enum { BYTES = 128 << 10, MESSAGES = 3 };
    group_t group = GROUP(2, "tl.tcp.striping=always");
    char *data = pattern(BYTES, 1), *got = scratch_memory(BYTES);
    int sockets[MOST_SOCKETS];

    await_stripes(group, sockets);
    for (int i = 0; i < 10; i++) /* the kernel does not pace a socket's first ten segments */
        pass(group, 0, 1, BYTES);
    for (int i = 1; i < STRIPES; i++)
        cap_flow(sockets[i], MIB / 2);
    for (int i = 0; i < MESSAGES; i++)
        EXPECT_OK(finish(group, send_to(&group.ends[0], 1, 1, data, BYTES)));
    end_close(&group.ends[0], group.ends[0].deadline);
    send_to(&group.ends[1], 0, 1, data, BYTES);
    for (int i = 0; i < MESSAGES; i++) {
        EXPECT_OK(finish(group, recv_from(&group.ends[1], 0, 1, memset(got, 0, BYTES), BYTES)));
        EXPECT(memcmp(got, data, BYTES) == 0);
    }
    group_close(group);
}

PROCESS_TEST(tcp_stripes, bytes_that_are_slipped_into_a_stripe_are_named)
{
    group_t group = GROUP(2, "tl.tcp.striping=always");
    int sockets[MOST_SOCKETS];

    await_stripes(group, sockets);
    EXPECT_EQUAL(write(sockets[STRIPES - 1], "x", 1), 1);
    send_to(&group.ends[0], 1, 1, scratch_memory(MIB), MIB);

    tutti_transfer_t *recv = recv_from(&group.ends[1], 0, 1, scratch_memory(MIB), MIB);
    finish(group, recv);
    EXPECT_ERROR(transfer_status(&group.ends[1].route, recv), TUTTI_ERR_SYSTEM,
                 "were changed on their way");
    group_close(group);
}

/* The free ones are the lowest, which says nothing of how many there are. */
PROCESS_TEST(tcp_stripes, none_open_where_descriptors_are_scarce)
{
    enum { LIMIT = 200, FREE = 40 };
    group_t group = GROUP(2, "tl.tcp.striping=always");
    struct rlimit limit;

    pass(group, 0, 1, 10);
    EXPECT_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = LIMIT;
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);

    int lowest = dup(STDOUT_FILENO);
    while (dup(STDOUT_FILENO) >= 0)
        continue;
    for (int i = 0; i < FREE; i++)
        close(lowest + i);
    for (int i = 0; i < 3; i++)
        pass(group, 0, 1, MIB);
    EXPECT_EQUAL(count_connections(group), 1);
    group_close(group);
}
