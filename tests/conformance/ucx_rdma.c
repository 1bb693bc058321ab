/* tl/ucx on an RDMA port, with no team around it. The tests that send need the Soft-RoCE port of
 * the RDMA guest in contrib/, and skip elsewhere. */
#include <linux/capability.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "ucx_ends.h"

static const tutti_rdma_port_t soft_port = {"rxe0:1", "rxe0", "rdma0", 1},
                               made_up_port = {"nosuch_0:1", "nosuch_0", "", 1};

static void skip_outside_the_guest(void)
{
    if (access("/sys/class/infiniband/rxe0", F_OK) != 0 ||
        access("/sys/devices/virtual/net/rdma0", F_OK) != 0)
        test_skip("it needs the RDMA guest's Soft-RoCE device, rxe0 on rdma0");
}

/* ---- What counts as RDMA ---- */

typedef struct {
    const char *variable, *value;
    const char *refusal; /* NULL: it starts */
} choice_t;

static void expect_choices(const tutti_rdma_port_t *port, const choice_t *choices)
{
    for (const choice_t *choice = choices; choice->variable; choice++) {
        end_t end;

        setenv(choice->variable, choice->value, 1);
        if (choice->refusal)
            EXPECT_ERROR(open_ucx(&end, (tutti_tl_params_t){.rdma = port}, "iface=lo"),
                         TUTTI_ERR_CONFIG, choice->refusal);
        else
            EXPECT_OK(open_ucx(&end, (tutti_tl_params_t){.rdma = port}, "iface=lo"));
        EXPECT_EQUAL(find_tcp_listeners(&(address_t){0}), port || choice->refusal ? 0 : 1);
        end_close(&end, 0);
        unsetenv(choice->variable);
    }
}

static void try_a_port_that_ucx_lacks(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_choices(&made_up_port,
                   (choice_t[]){{"UCX_NET_DEVICES", "all", "of nosuch_0:1;"},
                                {"UCX_NET_DEVICES", "lo", "leaves out nosuch_0:1"},
                                {"UCX_NET_DEVICES", "^nosuch_0", "leaves out nosuch_0:1"},
                                {"UCX_NET_DEVICES", "lo, nosuch_0:1,b:2\r\n", "of nosuch_0:1,b:2;"},
                                {"UCX_TLS", "tcp", "of nosuch_0:1;"},
                                {"UCX_SELF_DEVICES", "all", "nosuch_0:1"},
                                {0}});
}

TEST(ucx, never_slips_from_rdma_to_tcp)
{
    run_ranks(1, try_a_port_that_ucx_lacks);
}

static void try_lists_for_tcp(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_choices(NULL, (choice_t[]){{"UCX_NET_DEVICES", "ALL", NULL},
                                      {"UCX_NET_DEVICES", "rxe0:1, lo\n", NULL},
                                      {"UCX_NET_DEVICES", "^eth0", NULL},
                                      {"UCX_NET_DEVICES", "^lo", "leaves out lo"},
                                      {"UCX_NET_DEVICES", "rxe0:1", "lists no interface"},
                                      {0}});
}

TEST(ucx, takes_only_interfaces_for_tcp)
{
    run_ranks(1, try_lists_for_tcp);
}

static void try_the_soft_port(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_choices(&soft_port,
                   (choice_t[]){{"UCX_NET_DEVICES", "", NULL},
                                {"UCX_NET_DEVICES", "rdma0,rxe0:1,lo", NULL},
                                {"UCX_NET_DEVICES", "rdma0", "leaves out rxe0:1"},
                                {"UCX_TLS", "all", NULL},
                                {"UCX_TLS", "tcp", "rxe0:1"},
                                {"UCX_TLS", "rc_verbs,tcp", "no transport for messages"},
                                {0}});
}

TEST(ucx_rdma, has_lanes_on_the_port_and_no_listener_or_else_fails)
{
    skip_outside_the_guest();
    run_ranks(1, try_the_soft_port);
}

/* ---- Wire-up that does not end ---- */

enum { LONG_BYTES = 1 << 20 };

static bool is_futile(void *end, int peer)
{
    (void)peer;
    return ((end_t *)end)->futile;
}

static void connect_pair(end_t *end, board_t *board, int self)
{
    EXPECT_OK(open_ucx(
        end,
        (tutti_tl_params_t){.self = self, .is_futile = is_futile, .owner = end, .rdma = &soft_port},
        "iface=lo"));
    board->lengths[self] = end->tl->address(end->context, board->addresses[self]);
    ranks_meet();
    EXPECT_OK(end->tl->connect(end->context,
                               (tutti_tl_address_t[]){{board->addresses[0], board->lengths[0]},
                                                      {board->addresses[1], board->lengths[1]}},
                               end->deadline, &board->domains[self]));
    ranks_meet();
}

/* Each round gets further before the ends close, at first with no word between them. */
static void send_and_close(int rank, int size, void *board)
{
    char *data = scratch_memory(LONG_BYTES);
    end_t end;

    (void)size;
    for (int round = 0; round < 6; round++) {
        connect_pair(&end, board, rank);
        if (rank == 0 || round % 2) {
            send_to(&end, 1 - rank, 1, data, 8);
            send_to(&end, 1 - rank, 2, data, LONG_BYTES);
        }
        for (int polls = round / 2 * round * round * (1 + rank); polls > 0; polls--)
            end_progress(&end, true);
        end_close(&end, 0);
    }
}

/* A cluster may set that variable for its MPI. */
TEST(ucx_rdma, closes_amid_wire_up)
{
    skip_outside_the_guest();
    run_ranks(2, send_and_close, scratch_shared(sizeof(board_t)),
              .environment = STRINGS("UCX_KEEPALIVE_INTERVAL=20s"));
}

static void kill_end_1(end_t *end, board_t *board)
{
    if (end->self == 1) {
        board->arrivals = getpid();
        raise(SIGKILL);
    }
    while (!board->arrivals || access(scratch_text("/proc/%d/fd/2", board->arrivals), F_OK) == 0)
        end_progress(end, true);
}

/* To end 0, an end that is gone looks like one that the fabric does not reach. */
static void send_to_the_dead(int rank, int size, void *board)
{
    char *data = scratch_memory(LONG_BYTES);
    end_t end;

    (void)size;
    connect_pair(&end, board, rank);
    kill_end_1(&end, board);
    send_to(&end, 1, 1, data, 8);
    EXPECT_ERROR(end_finish(&end, send_to(&end, 1, 2, data, LONG_BYTES)), TUTTI_ERR_PEER_LOST,
                 "UCX says");
    end_close(&end, end.deadline);
}

TEST(ucx_rdma, fails_a_send_that_the_fabric_does_not_deliver)
{
    skip_outside_the_guest();
    run_ranks(2, send_to_the_dead, scratch_shared(sizeof(board_t)), STRINGS("UCX_UD_TIMEOUT=2s"),
              .may_die = 2);
}

/* UCX's thread takes end 1's wire-up to its last step, which needs a progress. End 0 has then
 * nothing on its way that could fail, and may hear of the death only from its owner. */
static void die_amid_wire_up(int rank, int size, void *board)
{
    char *data = scratch_memory(LONG_BYTES);
    end_t end;

    (void)size;
    connect_pair(&end, board, rank);
    if (rank == 1) {
        send_to(&end, 0, 1, data, LONG_BYTES);
        poll(NULL, 0, 1000);
    }
    kill_end_1(&end, board);

    const tutti_transfer_t *send = send_to(&end, 1, 1, data, LONG_BYTES);
    for (int64_t past_ucx = deadline_after(3 * SECOND); tutti_now() < past_ucx;)
        end_progress(&end, true);
    EXPECT(send->status != TUTTI_OK);
    end.futile = true;
    end_close(&end, TUTTI_FOREVER);
}

TEST(ucx_rdma, closes_when_a_peer_has_died_amid_wire_up)
{
    skip_outside_the_guest();
    run_ranks(2, die_amid_wire_up, scratch_shared(sizeof(board_t)), STRINGS("UCX_UD_TIMEOUT=2s"),
              .may_die = 2);
}

/* Making the team has wired up only neighbours, and so not ranks 0 and 2. */
static void lose_rank_2(int rank, int size, void *argument)
{
    char *data = scratch_memory((size_t)size * 2 * LONG_BYTES);
    tutti_call_t call = {sizeof call,
                         TUTTI_ALLTOALL,
                         TUTTI_UINT8,
                         .src = data,
                         .dst = data + (size_t)size * LONG_BYTES,
                         .count = LONG_BYTES};
    tutti_request_t *request;

    (void)argument;
    join_world();
    ranks_meet();
    if (rank == 2) {
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
        raise(SIGKILL);
    }
    EXPECT_ERROR(tutti_call(tutti_world(), &call), TUTTI_ERR_PEER_LOST, "rank 2");
    tutti_finalize();
}

TEST(ucx_rdma, names_a_rank_that_dies_amid_wire_up)
{
    skip_outside_the_guest();
    run_ranks(4, lose_rank_2, .placement = "0123", .may_die = 4,
              .environment = STRINGS("TUTTI_TLS=self,ucx"));
}

/* ---- Traffic ---- */

static void swap_messages(int rank, int size, void *board)
{
    char *got = scratch_memory(LONG_BYTES);
    end_t end;

    (void)size;
    connect_pair(&end, board, rank);
    for (size_t bytes = 1; bytes <= LONG_BYTES; bytes *= 32) {
        const tutti_transfer_t *receive = recv_from(&end, 1 - rank, 1, got, bytes);

        EXPECT_OK(end_finish(&end, send_to(&end, 1 - rank, 1, pattern(bytes, bytes), bytes)));
        EXPECT_OK(end_finish(&end, receive));
        assert_memory_equal(got, pattern(bytes, bytes), bytes);
    }
    end_close(&end, end.deadline);
}

TEST(ucx_rdma, carries_messages_on_soft_roce_with_no_variable)
{
    skip_outside_the_guest();
    run_ranks(2, swap_messages, scratch_shared(sizeof(board_t)),
              .environment = STRINGS("UCX_UD_VERBS_ETH_DGID_CHECK"));
}

/* ---- Locked memory ---- */

static void limit_locking(rlim_t bytes)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    EXPECT_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
    EXPECT_EQUAL(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_IPC_LOCK);
    EXPECT_EQUAL(syscall(SYS_capset, &header, sets), 0);
}

static void open_under_a_low_limit(int rank, int size, void *argument)
{
    end_t end;

    (void)rank, (void)size, (void)argument;
    limit_locking(64 << 10);
    EXPECT_ERROR(open_ucx(&end, (tutti_tl_params_t){.rdma = &made_up_port}, "iface=lo"),
                 TUTTI_ERR_CONFIG, "`ulimit -l` is 64;");
}

TEST(ucx, refuses_rdma_where_it_may_lock_too_little)
{
    run_ranks(1, open_under_a_low_limit);
}

/* Once UCX has made its pools, the limit leaves room for only 20 of the messages. */
static void send_more_than_may_be_locked(int rank, int size, void *board)
{
    end_t end;

    (void)size;
    limit_locking(128 << 20);
    connect_pair(&end, board, rank);
    for (int i = 0; i < 24; i++) {
        EXPECT_OK(end_finish(
            &end, end_start(&end, rank == 0, 1 - rank, 1, scratch_memory(LONG_BYTES), LONG_BYTES)));
        if (i == 0) {
            const char *pinned =
                strstr(read_file("/proc/self/status"), "VmPin:") + strlen("VmPin:");
            rlim_t bytes = (strtoul(pinned, NULL, 10) << 10) + 19UL * LONG_BYTES;

            EXPECT_EQUAL(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}), 0);
        }
    }
    end_close(&end, end.deadline);
}

TEST(ucx_rdma, sends_more_than_it_may_lock)
{
    skip_outside_the_guest();
    run_ranks(2, send_more_than_may_be_locked, scratch_shared(sizeof(board_t)));
}
