/* Ranks find each other across hosts, and by names that come late. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "harness/hosts.h"
#include "joining.h"

/* In a host of its own, this rank now finds names in that text alone. */
static void set_names(int rank, const char *text)
{
    const char *hosts = scratch_file(scratch_text("hosts-%d", rank), text);

    EXPECT_EQUAL(mount(scratch_file(scratch_text("nsswitch-%d", rank), "hosts: files\n"),
                       "/etc/nsswitch.conf", "none", MS_BIND, NULL),
                 0);
    EXPECT_EQUAL(mount(hosts, "/etc/hosts", "none", MS_BIND, NULL), 0);
}

/* Rank 0 never learns its name. Rank 1 does only after it has begun to join. */
static void join_by_late_name(int rank, int size, void *first_names)
{
    set_names(rank, rank == 0 ? "" : first_names);
    ranks_meet();
    if (rank == 0) {
        sleep_until(deadline_after(200 * MILLISECOND));
        scratch_file("hosts-1", "10.0.0.1 leader\n");
    }
    use_and_close(join(options_for(rank, size)), 8);
}

static void join_by_name(const void *first_names)
{
    run_ranks(2, join_by_late_name, (void *)first_names, STRINGS("TUTTI_ROOT=leader:7000"),
              .hosts = hosts_make(2, AF_INET), .placement = "01");
}

TEST_GENERATOR(add_late_names)
{
    test_add(join_by_name, "", "joining.waits_for_a_name_that_comes_late");
    test_add(join_by_name, "10.0.0.2 leader\n", "joining.follows_a_name_that_moves");
}

static void miss_name(int rank, int size, void *argument)
{
    join_options_t options = options_for(1, 2);

    (void)size, (void)argument;
    set_names(rank, "");
    options.deadline = deadline_after(50 * MILLISECOND);
    EXPECT_ERROR(try_joining(options), TUTTI_ERR_TIMEOUT,
                 "rank 1 cannot look up \"leader\", the host of rank 0: ");
    EXPECT_CONTAINS(tutti_last_error(), "; check TUTTI_ROOT");
}

TEST(joining, names_a_host_that_is_never_found)
{
    run_ranks(1, miss_name, NULL, STRINGS("TUTTI_ROOT=leader:7000"),
              .hosts = hosts_make(1, AF_INET), .placement = "0");
}

/* A node's name need not resolve, and with `-m arbitrary` the first is not rank 0's. */
static void miss_first_node(int rank, int size, void *nodes)
{
    (void)size;
    set_names(rank, "10.0.0.1 refusing1\n10.0.0.99 silent1\n");
    apply_variables("SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", rank);
    setenv("SLURM_STEP_NODELIST", ((const char *const *)nodes)[rank], 1);
    EXPECT_ERROR(try_joining((join_options_t){-1, -1, .deadline = deadline_after(SECOND / 20)}),
                 TUTTI_ERR_TIMEOUT,
                 "set TUTTI_ROOT to its host:port, or under Slurm use --mpi=pmix");
}

TEST(joining, names_the_cure_where_sruns_first_node_is_not_rank_0s)
{
    run_ranks(3, miss_first_node, (void *)STRINGS("unknown[1-2]", "refusing[1-2]", "silent[1-2]"),
              STRINGS("TUTTI_RANK", "TUTTI_SIZE"), .hosts = hosts_make(2, AF_INET),
              .placement = "111");
}

/* ---- Two network namespaces, joined by veth. Odd ranks share one, and even ranks the other. ----
 */

typedef struct {
    pid_t pids[2];
    tutti_id_t id;
} pair_t;

static void configure(const char *commands)
{
    EXPECT_EXIT(run_command(STRINGS("ip", "-batch", "-"), .input = commands), 0);
}

/* As on Debian, the root's name means a loopback address on its own host. */
static void enter_host(int rank, pair_t *pair)
{
    int side = rank % 2;

    if (rank < 2) {
        EXPECT(unshare(CLONE_NEWNET) == 0);
        pair->pids[side] = getpid();
    }
    ranks_meet();
    if (rank == 0)
        configure(scratch_text("link add left type veth peer right netns %d\n", pair->pids[1]));
    ranks_meet();
    if (rank < 2)
        configure(scratch_text("link set lo up\naddress add 10.9.0.%d/24 dev %s\nlink set %s up\n",
                               side + 1, side ? "right" : "left", side ? "right" : "left"));
    else
        EXPECT(setns(open(scratch_text("/proc/%d/ns/net", pair->pids[side]), O_RDONLY), 0) == 0);
    EXPECT(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    EXPECT(mount(scratch_text("%s/hosts%d", scratch_directory(), side), "/etc/hosts", NULL, MS_BIND,
                 NULL) == 0);
    ranks_meet();
}

static void join_across_hosts(int rank, int size, void *argument)
{
    pair_t *pair = argument;
    join_options_t options = options_for(rank, size);
    exchange_t *exchange;

    enter_host(rank, pair);
    options.root = "first:7000";
    options.key.token = "secret";
    int before = count_descriptors();

    exchange = join(options);
    EXPECT(rank != 0 || count_descriptors() - before == 2 * FAN_OUT);
    use_and_close(exchange, 100);
    if (rank == 0)
        EXPECT_OK(exchange_create_id(&options, false, &pair->id));
    ranks_meet();
    EXPECT_OK(exchange_from_id(&options, &pair->id, rank, size, &exchange));
    use_and_close(exchange, 100);
}

TEST(joining, spans_hosts_by_name_and_by_id)
{
    if (run_command(STRINGS("sh", "-c", "unshare -nm ip link add type veth")).status != 0)
        test_skip("it takes ip, and the right to make network namespaces");
    scratch_file("hosts0", "127.0.1.1 first\n");
    scratch_file("hosts1", "10.9.0.1 first\n");
    run_ranks(80, join_across_hosts, scratch_shared(sizeof(pair_t)));
}
