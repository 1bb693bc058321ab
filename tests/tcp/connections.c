/* How tl/tcp's connections open and end. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/wait.h>

#include "group.h"
#include "harness/hosts.h"
#include "net/handshake.h"

/* ---- Opening ---- */

/* The second dial starts later and later, and so meets the first at each of its steps. */
PROCESS_TEST(tcp_connections, ends_that_dial_at_once_get_one_connection_and_all_messages_in_order)
{
    group_t keeper = GROUP(2, NULL); /* keeps the port */

    for (int round = 0; round < 40; round++) {
        group_t group = GROUP(2, NULL);
        int words[] = {0, 1, 2}, got;

        for (int i = 0; i < 6; i++) {
            int from = (i / 3 + round) % 2;

            if (i == 3 && round >= 8)
                usleep(25 * (unsigned)round);
            send_to(&group.ends[from], !from, 1, &words[i % 3], sizeof *words);
        }
        for (int i = 0; i < 6; i++) {
            EXPECT_OK(finish(group, recv_from(&group.ends[i / 3], !(i / 3), 1, &got, sizeof got)));
            EXPECT_EQUAL(got, i % 3);
        }
        EXPECT_EQUAL(count_connections(group), 1);
        group_close(group);
    }
    group_close(keeper);
}

/* As when a dial has reached the peer at two of its addresses, and keeps the second. */
PROCESS_TEST(tcp_connections, a_connection_that_is_dropped_after_its_handshake_does_not_count)
{
    group_t group = GROUP(2, NULL);
    address_t address = candidates_get(&group.addresses[1].candidates, 0);
    auth_t auth = auth_by_secret(group.addresses[1].secret);
    stream_t stream;

    memcpy(&auth.identity, &(stream_name_t){group.addresses[1].id, .to = 1}, sizeof(stream_name_t));
    EXPECT(stream_connect(&stream, &address, &auth, group.ends[0].deadline));
    stream_close(&stream);
    pass(group, 0, 1, 10);
    group_close(group);
}

PROCESS_TEST(tcp_connections, more_callers_than_the_listener_holds_all_get_through)
{
    group_t group = GROUP(2 * LISTENER_PENDING, NULL);

    for (int i = 1; i < group.count; i++)
        send_to(&group.ends[i], 0, 1, NULL, 0);
    for (int i = 1; i < group.count; i++)
        EXPECT_OK(finish(group, recv_from(&group.ends[0], i, 1, NULL, 0)));
    group_close(group);
}

static void expect_refusal(group_t group, const char *reason)
{
    tutti_transfer_t *recv = recv_from(&group.ends[0], 1, 1, NULL, 0);

    EXPECT_ERROR(finish(group, send_to(&group.ends[0], 1, 1, NULL, 0)), TUTTI_ERR_PEER_LOST,
                 scratch_text("cannot connect to the peer: 127.0.0.1:%d (%s)",
                              group.addresses[1].candidates.port, reason));
    EXPECT_STATUS(recv->status, TUTTI_ERR_PEER_LOST);
    group_close(group);
}

PROCESS_TEST(tcp_connections, a_peer_that_has_closed_or_has_another_secret_is_named)
{
    for (int clear = 0; clear < 2; clear++) {
        group_t group = group_open(2, STRINGS(clear ? "encrypt=n" : NULL));

        group.addresses[1].secret.bytes[3] ^= 1;
        expect_refusal(group_connect(group), stream_strerror(EKEYREJECTED));
    }

    group_t group = GROUP(2, NULL);
    end_close(&group.ends[1], 0);
    expect_refusal(group, stream_strerror(ENXIO));
}

/* The control links name a host that is lost, and a transport's error would hide that. */
PROCESS_TEST(tcp_connections, a_dial_outlasts_the_link_timeout)
{
    group_t group = group_open(2, STRINGS("link_timeout=2s"));
    address_t address = candidates_get(&group.addresses[1].candidates, 0);
    listener_t *silent = scratch_memory(sizeof *silent);
    int sockets[MOST_SOCKETS], milliseconds = 0;

    address.port = 0;
    EXPECT(listener_bind(silent, &address, NULL));
    group.addresses[0].candidates.port = group.addresses[1].candidates.port = address.port;
    send_to(&group_connect(group).ends[0], 1, 1, NULL, 0);
    for (; milliseconds == 0; group_progress(group))
        if (find_sockets(group, sockets) > 0)
            getsockopt(sockets[0], IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds,
                       &(socklen_t){sizeof milliseconds});
    EXPECT_EQUAL(milliseconds, 4000);
    group_close(group);
    listener_close(silent);
}

/* ---- Ending ---- */

PROCESS_TEST(tcp_connections, a_forked_child_holds_no_socket)
{
    group_t group = GROUP(2, NULL);
    int status = -1;

    pass(group, 0, 1, 10);

    pid_t child = fork();
    for (int fd = 0; child == 0 && fd <= MOST_SOCKETS; fd++)
        if (fd == MOST_SOCKETS || socket_address(fd).port != 0)
            _exit(fd != MOST_SOCKETS);
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    pass(group, 1, 0, 10);
    group_close(group);
}

PROCESS_TEST(tcp_connections, a_close_waits_for_a_full_socket_until_that_is_futile)
{
    group_t group = GROUP(2, NULL);
    char *data = scratch_memory(MIB);

    pass(group, 0, 1, 10);
    while (send_to(&group.ends[0], 1, 2, data, MIB)->status == TUTTI_OK)
        continue;
    group.ends[0].futile = true;
    end_close(&group.ends[0], TUTTI_FOREVER);
    EXPECT(group.ends[0].asked > 0);
    group_close(group);
}

PROCESS_TEST(tcp_connections, only_a_receive_whose_message_has_not_begun_is_taken_back)
{
    enum { BYTES = 16 * MIB };
    group_t group = GROUP(2, "encrypt=n");
    end_t *end = &group.ends[1];
    char *data = memset(scratch_memory(BYTES), 1, BYTES), *got = scratch_memory(BYTES), unused = 0;

    EXPECT(end->tl->cancel(end->context, recv_from(end, 0, 1, &unused, 1)));

    tutti_transfer_t *recv = recv_from(end, 0, 1, got, BYTES);
    for (send_to(&group.ends[0], 1, 1, data, BYTES); got[0] == 0;)
        group_progress(group);
    EXPECT(!end->tl->cancel(end->context, recv));
    EXPECT_OK(finish(group, recv));
    EXPECT(unused == 0 && got[BYTES - 1] == 1);
    group_close(group);
}

/* ---- Silence. Each rank has a host of its own, and all wait at the same time. ---- */

static void outlast_a_busy_reader(group_t group)
{
    char *data = scratch_memory(32 * MIB);

    send_to(&group.ends[0], 1, 2, data, 32 * MIB);
    for (int64_t end = deadline_after(2500 * MILLISECOND); tutti_now() < end; usleep(10000))
        end_progress(&group.ends[0], true);
    EXPECT_OK(finish(group, recv_from(&group.ends[1], 0, 2, data, 32 * MIB)));
}

static void send_into_silence(group_t group)
{
    EXPECT_EXIT(run_command(STRINGS("ip", "link", "set", "lo", "down")), 0);
    EXPECT_OK(send_to(&group.ends[0], 1, 2, "ten bytes", 10)->status);
}

/* One end has bytes on their way, and the other only waits. */
static void receive_in_silence(group_t group)
{
    send_into_silence(group);
    for (int i = 0; i < 2; i++) {
        tutti_transfer_t *recv = recv_from(&group.ends[i], !i, 2, scratch_memory(10), 10);

        for (; recv->status == TUTTI_IN_PROGRESS; usleep(10000))
            end_progress(&group.ends[i], true);
        EXPECT_ERROR(recv->status, TUTTI_ERR_PEER_LOST, "timed out");
    }
}

static void close_in_silence(group_t group)
{
    send_into_silence(group);
    end_close(&group.ends[0], TUTTI_FOREVER);
    EXPECT(group.ends[0].asked > 0);
}

static void meet_silence(int rank, int size, void *argument)
{
    void (*const parts[])(group_t) = {outlast_a_busy_reader, receive_in_silence, close_in_silence};

    (void)size, (void)argument;
    group_link_timeout = 300 * MILLISECOND;

    group_t group = GROUP(2, "tl.tcp.stripes=1", "encrypt=n");
    pass(group, 0, 1, 10);
    parts[rank](group);
    group_close(group);
}

TEST(tcp_connections, a_silent_network_ends_a_receive_and_a_close_but_a_busy_reader_does_not)
{
    run_ranks(3, meet_silence, .hosts = hosts_make(3, AF_INET), .placement = "012");
}

/* ---- Settings ---- */

static void differ_in_encryption(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    if (rank == 1)
        setenv("TUTTI_ENCRYPT", "n", 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, "TUTTI_ENCRYPT");
}

TEST(tcp_connections, ranks_must_agree_on_encryption)
{
    run_ranks(2, differ_in_encryption, .placement = "01");
}

static void runs_in_the_mode_that_its_name_tells(end_t *end)
{
    const endpoint_address_t *own = (void *)end->board->addresses[end->self];
    const char *label = transport_label(end->component);
    char *data = scratch_memory(MIB);
    int before = count_descriptors();

    EXPECT_EQUAL(own->in_clear, strstr(label, "_clear") != NULL);
    ranks_meet();
    send_to(end, end->next, 1, data, MIB);
    while (strstr(label, "_striped") && count_descriptors() < before + 2 * STRIPES)
        end_progress(end, true);
}

TEST_GENERATOR(add_modes)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++)
        if (strcmp(list[i].descriptor->name, "tcp") == 0)
            ADD(runs_in_the_mode_that_its_name_tells);
}
