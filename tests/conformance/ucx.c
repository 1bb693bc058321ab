/* What is particular to tl/ucx: the user's UCX_* variables, UCX's log, and its buffering. */
#include <sys/mount.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "harness/hosts.h"

#define ON_UCX "TUTTI_TLS=self,ucx"

static void call_each(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(), 100000);
}

TEST(ucx, keeps_to_one_segment_size_that_the_user_sets)
{
    run_world(2, call_each, .placement = "01",
              .environment = STRINGS(ON_UCX, "UCX_TCP_RX_SEG_SIZE=16k", "UCX_RNDV_THRESH=1k"));
}

static void fail_to_join(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT(tutti_init(NULL) != TUTTI_OK);
    EXPECT_CONTAINS(tutti_last_error(), "UCX_*");
}

static outcome_t misuse(const char *setting, const char *logging)
{
    return *run_ranks(2, fail_to_join, .placement = "01",
                      .environment = STRINGS(ON_UCX, setting, logging));
}

TEST(ucx, refuses_bad_variables_in_silence)
{
    for (const char *const *bad = STRINGS("UCX_TLS=nosuch", "UCX_NET_DEVICES=nosuch0",
                                          "UCX_TLS=self,sm", "UCX_RNDV_THRESH=much");
         *bad; bad++) {
        outcome_t outcome = misuse(*bad, NULL);

        EXPECT_TEXT(outcome.out, "");
        EXPECT_TEXT(outcome.err, "");
    }
}

TEST(ucx, logs_where_the_user_asks)
{
    EXPECT_CONTAINS(misuse("UCX_RNDV_THRESH=much", "TUTTI_LOG_LEVEL=info").err, "much");
    EXPECT_CONTAINS(misuse("UCX_RNDV_THRESH=much", "UCX_LOG_LEVEL=warn").out, "much");
}

/* The host gets a made-up RDMA port, which UCX itself does not find. */
static void split_beside_an_rdma_port(int rank, int size, void *argument)
{
    tutti_team_t *part;

    (void)rank, (void)size, (void)argument;
    EXPECT_EQUAL(mount("none", "/sys/class", "tmpfs", 0, NULL), 0);
    EXPECT_EXIT(run_command(STRINGS("sh", "-ec",
                                    "cd /sys/class; mkdir -p net infiniband/mlx5_0/ports/1\n"
                                    "ln -s /sys/devices/virtual/net/* net")),
                0);
    join_world();
    EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &part));
    exercise(part, (exercise_t){TUTTI_ALLREDUCE, .count = 100000});
    EXPECT_OK(tutti_team_destroy(part));
    leave_world();
}

static bool starts_twice(const hosts_t *hosts, const char *devices)
{
    const char *log = run_ranks(2, split_beside_an_rdma_port, .hosts = hosts, .placement = "01",
                                .environment = STRINGS(ON_UCX, "TUTTI_LOG_LEVEL=info", devices))
                          ->err;

    EXPECT_CONTAINS(log, "starts UCX");
    return strstr(strstr(log, "starts UCX") + 1, "starts UCX");
}

TEST(ucx, takes_a_list_of_interfaces_for_tcp_on_a_host_with_rdma)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    EXPECT(!starts_twice(hosts, "UCX_NET_DEVICES=eth0"));
    EXPECT(starts_twice(hosts, "UCX_NET_DEVICES=eth0,mlx5_0:1"));
}

/* Rank 1 waits for rank 2, and so keeps polling, while rank 0 would send it all that it has. */
static void flood_rank_1(int rank, int size, void *argument)
{
    enum { BYTES = 1 << 20, MESSAGES = 300 };
    void *data = scratch_memory(BYTES);
    size_t before = resident_bytes();

    (void)size, (void)argument;
    if (rank == 2) {
        usleep(500 * 1000);
        EXPECT_OK(tutti_send(tutti_world(), NULL, 0, TUTTI_UINT8, 1, 0));
        return;
    }
    if (rank == 1) {
        EXPECT_OK(tutti_recv(tutti_world(), NULL, 0, TUTTI_UINT8, 2, 0));
        EXPECT(SANITIZED || resident_bytes() < before + (size_t)MESSAGES / 2 * BYTES);
    }
    for (int i = 0; i < MESSAGES; i++)
        EXPECT_OK(rank == 0 ? tutti_send(tutti_world(), data, BYTES, TUTTI_UINT8, 1, 0)
                            : tutti_recv(tutti_world(), data, BYTES, TUTTI_UINT8, 0, 0));
}

TEST(ucx, holds_back_a_sender_that_runs_far_ahead)
{
    run_world(3, flood_rank_1, .placement = "012", .environment = STRINGS(ON_UCX));
}
