/* Signals, sandboxes, late peers and too few cores. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness/exercise.h"

static volatile sig_atomic_t ticks;

static void tick(int signal)
{
    (void)signal;
    ticks++;
}

static void pause_for(int64_t duration)
{
    for (int64_t end = deadline_after(duration); tutti_now() < end;)
        poll(NULL, 0, 1);
}

static void under_a_timer(int rank, int size, void *argument)
{
    struct sigaction action = {.sa_handler = tick};
    tutti_team_t *part;

    (void)argument;
    EXPECT_EQUAL(sigaction(SIGALRM, &action, NULL), 0);
    EXPECT_EQUAL(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL), 0);
    for (int late = 0; late < size; late++) {
        pause_for(rank == late ? 30 * MILLISECOND : 0);
        EXPECT_OK(tutti_init(NULL));
        pause_for(rank == late ? 30 * MILLISECOND : 0);
        exercise_all(tutti_world(), 50000);
        EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &part));
        EXPECT_OK(tutti_team_destroy(part));
        EXPECT_OK(tutti_finalize());
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    EXPECT(ticks > 0);
}

TEST(surroundings, a_timer_signal_disturbs_nothing)
{
    run_ranks(3, under_a_timer);
}

static bool deny_reading_other_processes(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0;
}

static bool take_away_dev_shm(void)
{
    return unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/dev/shm", "tmpfs", 0, "size=4k,nr_inodes=1") == 0;
}

typedef struct {
    bool (*enter)(void);
    bool *refused;
} sandbox_t;

static void broadcast_in_a_sandbox(int rank, int size, void *argument)
{
    const sandbox_t *sandbox = argument;

    (void)rank;
    (void)size;
    if (!sandbox->enter())
        *sandbox->refused = true;
    EXPECT_OK(tutti_init(NULL));
    exercise(tutti_world(), (exercise_t){.collective = TUTTI_BCAST, .count = 1 << 20});
    EXPECT_OK(tutti_finalize());
}

static void expect_quiet_broadcast(bool (*enter)(void))
{
    sandbox_t sandbox = {enter, scratch_shared(sizeof(bool))};
    const outcome_t *outcomes = run_ranks(2, broadcast_in_a_sandbox, .argument = &sandbox);

    if (*sandbox.refused)
        test_skip("this process has no right to make the sandbox");
    for (int rank = 0; rank < 2; rank++)
        EXPECT_TEXT(scratch_text("%s%s", outcomes[rank].out, outcomes[rank].err), "");
}

TEST(surroundings, a_broadcast_needs_no_process_vm_readv)
{
    expect_quiet_broadcast(deny_reading_other_processes);
}

TEST(surroundings, a_broadcast_needs_no_room_in_dev_shm)
{
    expect_quiet_broadcast(take_away_dev_shm);
}

static int64_t processor_time(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

/* Rank 0 waits for a message, and rank 1 for room in its slots. */
static void wait_for_a_late_peer(int rank, int size, void *argument)
{
    tutti_team_t *pair;
    char *data = memset(scratch_memory(2 << 20), 1, 2 << 20);

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_team_split(tutti_world(), rank % 2, rank, &pair));

    int64_t start = processor_time();
    poll(NULL, 0, rank >= 2 ? 2000 : 0);
    EXPECT_OK(tutti_bcast(pair, data, 2 << 20, TUTTI_UINT8, rank % 2 == 0));
    EXPECT(processor_time() - start < SECOND / 4);
    EXPECT_OK(tutti_team_destroy(pair));
}

TEST(surroundings, a_rank_sleeps_while_its_peer_is_late)
{
    run_world(4, wait_for_a_late_peer);
}

static void crowd(int rank, int size, void *argument)
{
    cpu_set_t cores;

    (void)argument;
    EXPECT_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 2; core--)
        CPU_CLR(core, &cores);
    EXPECT_EQUAL(sched_setaffinity(0, sizeof cores, &cores), 0);
    EXPECT_OK(tutti_init(NULL));
    for (int step = 0; step < 300; step++) {
        int sum = rank + step;

        EXPECT_OK(tutti_allreduce(tutti_world(), &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM));
        EXPECT_EQUAL(sum, size * step + size * (size - 1) / 2);
    }
    exercise_all(tutti_world(), 20000);
    EXPECT_OK(tutti_finalize());
}

TEST(surroundings, sixteen_ranks_share_two_cores)
{
    run_ranks(16, crowd);
}

static void never_come(int rank, int size, void *argument)
{
    tutti_call_t call = {.size = sizeof call, .timeout = 0.2};
    int64_t start = tutti_now();

    (void)size;
    if (argument)
        call = (tutti_call_t){sizeof call, TUTTI_RECV, .root = 1, .timeout = 0.2};
    if (rank == 0) {
        EXPECT_ERROR(tutti_call(tutti_world(), &call), TUTTI_ERR_TIMEOUT, "rank 1");
        EXPECT(tutti_now() - start >= 200 * MILLISECOND);
        EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_TIMEOUT, "rank 1");
    }
    ranks_meet();
}

TEST(surroundings, a_timeout_ends_a_wait_and_sticks)
{
    run_world(2, never_come);
    run_world(2, never_come, .argument = "recv");
}
