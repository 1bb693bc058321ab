/* The net table with bad input, peers that die, and closes that come early. */
#include <signal.h>
#include <unistd.h>

#include "harness/hosts.h"
#include "host.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* ---- Bad input ---- */

static void refuse_handles(void)
{
    handle_t handle, garbled = {0};
    void *listener, *comm;

    EXPECT_REFUSAL(net.listen(net_context, 1, &handle, &listener), NCCL_INVALID_ARGUMENT,
                   "no device 1");
    EXPECT_REFUSAL(net.properties(-1, &garbled), NCCL_INVALID_ARGUMENT, "no device -1");
    EXPECT_REFUSAL(await_connection(&garbled, &comm), NCCL_INVALID_ARGUMENT, "garbled");
    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    for (int i = 0; i < NCCL_HANDLE_BYTES; i++) {
        garbled = handle;
        garbled.bytes[i] ^= 1;
        EXPECT_REFUSAL(await_connection(&garbled, &comm), NCCL_INVALID_ARGUMENT, "garbled");
    }
    EXPECT_SUCCESS(net.close_listener(listener));
    EXPECT_REFUSAL(await_connection(&handle, &comm), NCCL_REMOTE_ERROR, "closed the listener");
}

static void give_bad_input(int rank, int size, void *argument)
{
    static const size_t too_long[] = {101, MIB, 9 * MIB};
    void *buffer = scratch_memory(9 * MIB), *comm = connect_pair(), *made;

    if (rank == 0) {
        refuse_handles();
        EXPECT_REFUSAL(net.send(comm, buffer, (size_t)-1, 0, NULL, NULL, &made),
                       NCCL_INVALID_ARGUMENT, "1 GiB");
        EXPECT_REFUSAL(net.send(comm, NULL, 1, 0, NULL, NULL, &made), NCCL_INVALID_ARGUMENT,
                       "NULL");
    } else {
        EXPECT_REFUSAL(net.receive(comm, 9, &buffer, &(size_t){1}, NULL, NULL, NULL, &made),
                       NCCL_INVALID_ARGUMENT, "maxRecvs is 8");
        EXPECT_REFUSAL(net.receive(comm, 1, &buffer, &(size_t){1}, &(int){-1}, NULL, NULL, &made),
                       NCCL_INVALID_ARGUMENT, "a tag is from 0");
    }
    EXPECT_REFUSAL(net.register_memory(comm, buffer, 8, NCCL_POINTER_CUDA, &made),
                   NCCL_INVALID_ARGUMENT, "does not reach");
    close_pair(comm);
    for (size_t i = 0; i < COUNT_OF(too_long); i++) {
        comm = connect_pair();
        memset(buffer, rank == 0 ? 'x' : 0, too_long[i]);
        made = post_either(comm, buffer, rank == 0 ? too_long[i] : 100);
        if (rank == 0) {
            EXPECT_SUCCESS(await(net.test, made, NULL));
        } else {
            EXPECT_REFUSAL(await(net.test, made, NULL), NCCL_INVALID_USAGE,
                           "larger than its receive of 100 bytes");
            EXPECT_NCCL(await(net.test, made, NULL), NCCL_INVALID_USAGE);
            EXPECT(!memchr((char *)buffer + 100, 'x', too_long[i] - 100));
        }
        pass_message(comm, 5);
        close_pair(comm);
    }
}

VARIANT_TEST(nccl_net, refuses_bad_input_in_one_line, 8, 12)
{
    run_hosts(variant, "01", give_bad_input);
}

static void give_bad_settings(int rank, int size, void *argument)
{
    static const char *const cases[][3] = {
        {"TUTTI_TIMEOUT", "soon", "TUTTI_TIMEOUT"},
        {"TUTTI_TLS", "self,shm", "no network transport"},
        {"TUTTI_TLS", "ofl", "ofl"},
        {"TUTTI_IFACE", "nothing0", "nothing0"},
        {"TUTTI_TUNE", "allgather:@rnig", "rnig"},
        {"TUTTI_CONFIG_FILE", "/nowhere/%s%n.cfg", "/nowhere/%s%n.cfg"},
    };

    host_load(12);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("TUTTI_IFACE", "lo", 1);
        setenv(cases[i][0], cases[i][1], 1);
        EXPECT_REFUSAL(host_init(), NCCL_INVALID_USAGE, cases[i][2]);
        unsetenv(cases[i][0]);
    }
    EXPECT_REFUSAL(net.devices(&(int){0}), NCCL_INVALID_USAGE, "init");
}

TEST(nccl, refuses_bad_settings_in_one_line)
{
    EXPECT_TEXT(run_ranks(1, give_bad_settings)->err, "");
}

static void connect_unlike_transports(int rank, int size, void *argument)
{
    handle_t handle;
    void *listener, *comm;

    if (rank == 1) {
        host_close();
        setenv("TUTTI_TLS", "ucx", 1);
        host_open();
    }
    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    handle = share_handles(&handle)[1];
    if (rank == 0)
        EXPECT_REFUSAL(await_connection(&handle, &comm), NCCL_INVALID_USAGE, "tl/ucx, not tl/ofi");
    ranks_meet();
    EXPECT_SUCCESS(net.close_listener(listener));
}

TEST(nccl, names_both_transports_where_the_ends_differ)
{
    skip_without("ofi");
    skip_without("ucx");
    run_hosts(&((variant_t){"ofi", 12}), "01", connect_unlike_transports);
}

/* ---- Death ---- */

static pid_t *victims_child;

/* The survivor has more under way than the victim buffers, and a child of the victim lives on. */
static void outlive_peer(int rank, int size, void *argument)
{
    int victim = *(int *)argument;
    char *buffer = scratch_memory(9 * MIB);
    void *comm = connect_pair(), *requests[NCCL_MOST_REQUESTS] = {NULL}, *listener;
    handle_t handle;
    pid_t child = 0;

    pass_message(comm, MIB);
    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    handle = share_handles(&handle)[victim];
    if (rank == victim && (child = fork()) == 0)
        _exit((int)sleep(60));
    if (rank == victim) { /* the harness kills the process group of a rank that ends */
        EXPECT_EQUAL(setpgid(child, child), 0);
        *victims_child = child;
    }
    for (int i = 0; rank != victim && i < NCCL_MOST_REQUESTS; i++)
        requests[i] = post_either(comm, buffer, 9 * MIB);
    ranks_meet();
    if (rank == victim)
        raise(SIGKILL);

    int64_t died = tutti_now();
    EXPECT_REFUSAL(await(net.test, requests[NCCL_MOST_REQUESTS - 1], NULL), NCCL_REMOTE_ERROR,
                   "has died");
    printf("%.0f ms\n", (double)(tutti_now() - died) / MILLISECOND);
    for (int i = NCCL_MOST_REQUESTS / 2; i < NCCL_MOST_REQUESTS; i++)
        EXPECT_NCCL(await(net.test, requests[i], NULL), NCCL_REMOTE_ERROR);
    close_pair(comm);
    EXPECT_TEXT(take_warnings(), "");
    EXPECT_REFUSAL(await_connection(&handle, &comm), NCCL_REMOTE_ERROR, "has died");
    EXPECT_SUCCESS(net.close_listener(listener));
}

VARIANT_TEST(nccl_net, fails_the_requests_of_a_peer_that_dies, 12)
{
    victims_child = scratch_shared(sizeof *victims_child);
    for (int victim = 0; victim < 2; victim++) {
        const outcome_t *outcomes =
            run_hosts(variant, "01", outlive_peer, &victim, .may_die = 1U << victim);

        EXPECT(*victims_child > 0 && kill(*victims_child, SIGKILL) == 0);
        printf("the death of rank %d showed after %s", victim, outcomes[!victim].out);
    }
}

static void lose_the_link(int rank, int size, void *hosts)
{
    void *comm = connect_pair();

    pass_message(comm, 100);
    ranks_meet();
    if (rank == 0)
        hosts_cut(hosts, 0);
    ranks_meet();

    void *request = post_either(comm, scratch_memory(64 * MIB), 64 * MIB);
    for (int done = 0; net.test(request, &done, NULL) == NCCL_SUCCESS; usleep(1000))
        EXPECT(!done);
    EXPECT_REFUSAL(await(net.test, request, NULL), NCCL_REMOTE_ERROR, "out of reach");
    close_pair(comm);
}

TEST(nccl, fails_the_requests_of_a_host_that_is_cut_off)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    run_hosts(&((variant_t){"tcp", 12}), "01", lose_the_link, (void *)hosts,
              STRINGS("TUTTI_LINK_TIMEOUT=2s"), .hosts = hosts);
}

/* ---- Closing ---- */

/* Version 8 has no finalize, in which the last bytes could go out. */
static void send_and_exit(int rank, int size, void *argument)
{
    enum { MESSAGES = 24, BYTES = 250 << 10 };
    char *buffer = scratch_memory(BYTES);
    void *comm = connect_pair();

    for (unsigned i = 0; rank == 0 && i < MESSAGES; i++) {
        fill_pattern(buffer, BYTES, i);
        EXPECT_SUCCESS(await(net.test, post_either(comm, buffer, BYTES), NULL));
    }
    if (rank == 0)
        close_pair(comm);
    ranks_meet();
    if (rank == 0)
        _exit(EXIT_SUCCESS);
    usleep(50000);
    for (unsigned i = 0; i < MESSAGES; i++) {
        EXPECT_SUCCESS(await(net.test, post_either(comm, buffer, BYTES), NULL));
        expect_pattern(buffer, BYTES, i);
    }
    EXPECT_REFUSAL(await(net.test, post_either(comm, buffer, BYTES), NULL), NCCL_REMOTE_ERROR,
                   "has closed the connection");
    close_pair(comm);
}

VARIANT_TEST(nccl_net, delivers_what_was_sent_before_a_close_and_an_exit, 8)
{
    run_hosts(variant, "01", send_and_exit);
}

/* With UCX, the send that passes 64 MiB ends only when the receiver has acknowledged it. */
static void receive_and_exit(int rank, int size, void *argument)
{
    enum { LAST = 32 << 10 };
    char *buffer = map_buffer(64 * MIB);
    void *comm = connect_pair(), *request = NULL;

    EXPECT_SUCCESS(await(net.test, post_either(comm, buffer, 64 * MIB - LAST), NULL));
    ranks_meet();
    if (rank == 0)
        request = post_either(comm, buffer, LAST);
    stop_rank(0);
    EXPECT_SUCCESS(await(net.test, request ?: post_either(comm, buffer, LAST), NULL));
    close_pair(comm);
    host_close();
    if (rank == 1)
        resume_rank();
}

TEST(nccl, completes_a_send_whose_receiver_has_taken_it_and_left)
{
    skip_without("ucx");
    run_hosts(&((variant_t){"ucx", 12}), "01", receive_and_exit, NULL, STRINGS("TUTTI_TLS=ucx"));
}

static void close_and_seal(void *comm, char *buffer, size_t bytes)
{
    close_pair(comm);
    seal(buffer, bytes);
}

/* NCCL's abort deregisters, frees the memory, and only then closes. The other rank goes on. */
static void free_before_closing(int rank, int size, void *argument)
{
    void *neighbour = connect_pair();

    for (int aborter = 0; aborter < 2; aborter++) {
        char *buffer = map_buffer(9 * MIB);
        void *comm = connect_pair(), *region, *idle, *request = NULL;

        EXPECT_SUCCESS(net.register_memory(comm, buffer, 9 * MIB, NCCL_POINTER_HOST, &region));
        EXPECT_SUCCESS(net.register_memory(comm, buffer, MIB, NCCL_POINTER_HOST, &idle));
        for (int i = 0; rank == aborter && i < 3; i++) {
            request = (rank == 0 ? post_send : post_receive)(comm, buffer, 9 * MIB, region);
            if (i == 0) /* a region that no message uses may go at any time */
                EXPECT_SUCCESS(net.deregister_memory(comm, idle));
        }
        if (rank == aborter) {
            EXPECT_SUCCESS(net.deregister_memory(comm, region));
            seal(buffer, 9 * MIB);
        }
        ranks_meet();
        if (rank != aborter && await(net.test, post_either(comm, buffer, 9 * MIB), NULL))
            EXPECT_CONTAINS(take_warnings(), "has closed the connection");
        pass_message(neighbour, 300 * KIB);
        if (rank == aborter)
            EXPECT_REFUSAL(await(net.test, request, NULL), NCCL_INVALID_USAGE, "deregistered");
        close_pair(comm);
    }
    close_pair(neighbour);
}

VARIANT_TEST(nccl_net, leaves_memory_alone_once_it_is_deregistered, 12)
{
    run_hosts(variant, "01", free_before_closing);
}

static void close_early(int rank, int size, void *argument)
{
    static const struct {
        int posted[2], first; /* 2: both close at once */
        size_t bytes;
    } cases[] = {{{32, 32}, 2, MIB},   {{32, 0}, 0, MIB}, {{32, 0}, 1, 200 * KIB},
                 {{0, 32}, 0, MIB},    {{0, 32}, 1, MIB}, {{3, 1}, 1, 9 * MIB},
                 {{3, 2}, 0, 9 * MIB}, {{5, 32}, 2, 10}};
    void *neighbour = connect_pair();

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *buffer = map_buffer(cases[i].bytes);
        void *comm = connect_pair(), *last = NULL;

        for (int j = 0; j < cases[i].posted[rank]; j++)
            EXPECT((last = post_either(comm, buffer, cases[i].bytes)));
        ranks_meet();
        if (cases[i].first != !rank)
            close_and_seal(comm, buffer, cases[i].bytes);
        ranks_meet();
        if (cases[i].first == !rank) {
            if (cases[i].posted[rank] > cases[i].posted[!rank] &&
                (rank == 1 || cases[i].bytes > 8 * MIB) &&
                await(net.test, last, NULL) != NCCL_SUCCESS)
                EXPECT_CONTAINS(take_warnings(), "has closed the connection");
            close_and_seal(comm, buffer, cases[i].bytes);
        }
        pass_message(neighbour, 300 * KIB);
    }
    close_pair(neighbour);
}

VARIANT_TEST(nccl_net, closes_with_requests_in_flight_and_spares_other_connections, 11)
{
    run_hosts(variant, "01", close_early);
}

static void close_on_a_stopped_peer(int rank, int size, void *argument)
{
    char *buffer = map_buffer(64 * MIB);
    void *comm = connect_pair();

    pass_message(comm, 100);
    stop_rank(1);

    void *request = post_either(comm, buffer, 64 * MIB);
    if (rank == 1)
        EXPECT_REFUSAL(await(net.test, request, NULL), NCCL_REMOTE_ERROR,
                       "NET/Tutti: test: process");
    close_and_seal(comm, buffer, 64 * MIB);
    if (rank == 0)
        resume_rank();
    comm = connect_pair();
    pass_message(comm, MIB);
    close_pair(comm);
}

VARIANT_TEST(nccl_net, takes_its_buffers_back_from_a_peer_that_does_not_answer, 12)
{
    run_hosts(variant, "01", close_on_a_stopped_peer, NULL, STRINGS("TUTTI_LINK_TIMEOUT=2s"));
}
