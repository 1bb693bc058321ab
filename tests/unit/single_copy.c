/* Large calls whose ranks read each other's buffers, and kernels that refuse that. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <tutti/explain.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "interpreter/trial.h"

#define ALWAYS                                                                                     \
    STRINGS("TUTTI_SINGLE_COPY=always", "TUTTI_TL_SHM_SLOT_SIZE=16K", "TUTTI_SCRATCH_SIZE=256K")

enum { COUNT = 30011, BYTES = COUNT * sizeof(int), TRIAL_CALLS = 2 * CALLS_OF_A_WAY };

static int reads;
static size_t bytes_read;
static bool stops_short;                /* as at a page that cannot be pinned */
static pid_t (*before_read)(pid_t pid); /* gives the pid to read, or 0 with errno */

__attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                 const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    reads++;
    if (before_read && !(pid = before_read(pid)))
        return -1;

    struct iovec there[2];
    memcpy(there, rvec, riovcnt * sizeof *there);
    there[riovcnt - 1].iov_len -= stops_short;

    ssize_t got = syscall(SYS_process_vm_readv, pid, lvec, liovcnt, there, riovcnt, flags);
    bytes_read += got > 0 ? lvec[liovcnt - 1].iov_len : 0;
    return got;
}

static void read_sibling(int rank, int size, void *argument)
{
    _Atomic pid_t *pids = argument;
    char byte;

    (void)size;
    pids[rank] = getpid();
    ranks_meet();
    if (process_vm_readv(pids[!rank], &(struct iovec){&byte, 1}, 1, &(struct iovec){&reads, 1}, 1,
                         0) != 1)
        pids[2] = -1;
    ranks_meet();
}

static void need_filters_probed(void)
{
    struct utsname kernel;
    struct rlimit cores;

    if (getrlimit(RLIMIT_CORE, &cores) != 0 || cores.rlim_max == 0)
        test_skip("after `ulimit -c 0` no single copy is tried under a seccomp filter");
    if (uname(&kernel) != 0 || strverscmp(kernel.release, "5.16") < 0)
        test_skip("before Linux 5.16 no single copy is tried under a seccomp filter");
}

static void need_single_copy(void)
{
    _Atomic pid_t *pids = scratch_shared(3 * sizeof *pids);

    if (prctl(PR_GET_SECCOMP) > 0)
        need_filters_probed();
    run_ranks(2, read_sibling, (void *)pids);
    if (pids[2] != 0)
        test_skip("this kernel lets no process read its sibling's memory");
}

static void allgather(uint32_t seed)
{
    exercise(tutti_world(),
             (exercise_t){TUTTI_ALLGATHER, COUNT, .misalignment = seed % 4, .seed = seed});
}

/* ---- Reading ---- */

static void read_all(int rank, int size, void *argument)
{
    (void)rank, (void)argument;
    allgather(1);
    EXPECT_EQUAL(bytes_read, (size_t)(size - 1) * BYTES);
    exercise_all(tutti_world(), COUNT);
}

TEST(single_copy, reads_each_byte_once_and_serves_every_collective)
{
    need_single_copy();
    for (int size = 2; size <= 5; size++)
        run_world(size, read_all, .environment = ALWAYS);
}

static void expect_no_read(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    for (uint32_t call = 0; call < 2 * TRIAL_CALLS; call++)
        allgather(call);
    EXPECT_EQUAL(reads, 0);
}

TEST(single_copy, can_be_turned_off)
{
    run_world(2, expect_no_read, .environment = STRINGS("TUTTI_SINGLE_COPY=never"));
}

static void lend_shared_buffers(int rank, int size, void *argument)
{
    int *src, *dst = scratch_memory((size_t)size * BYTES);

    (void)argument;
    EXPECT_OK(tutti_mem_alloc(tutti_world(), BYTES, (void **)&src));
    for (int i = 0; i < COUNT; i++)
        dst[rank * COUNT + i] = src[i] = i * size + rank;
    EXPECT_OK(tutti_allgather(tutti_world(), rank == 0 ? dst : src, dst, COUNT, TUTTI_INT32));
    for (int i = 0; i < size * COUNT; i++)
        EXPECT_EQUAL(dst[i], i % COUNT * size + i / COUNT);
    EXPECT_EQUAL(bytes_read, rank == 0 ? 0 : BYTES);
    EXPECT_OK(tutti_mem_free(tutti_world(), src));
}

TEST(single_copy, is_left_out_for_buffers_that_can_be_mapped)
{
    need_single_copy();
    run_world(2, lend_shared_buffers, .environment = ALWAYS);
}

/* In place, an alltoall lends a copy of its blocks. */
static void exchange_without_files(int rank, int size, void *argument)
{
    void *nothing;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_mem_alloc(tutti_world(), 0, &nothing));
    EXPECT_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096}), 0);
    exercise(tutti_world(), (exercise_t){TUTTI_ALLTOALL, COUNT, .in_place = true});
}

TEST(single_copy, needs_no_shared_memory_in_a_team_that_looks_for_it)
{
    run_world(2, exchange_without_files, .environment = ALWAYS);
}

/* ---- Trials ---- */

static pid_t dawdle(pid_t pid)
{
    usleep(300000);
    return pid;
}

/* All are posted before any has run, so that none can choose as it is posted. */
static void post_through_a_trial(int rank, int size, void *argument)
{
    enum { CALLS = 3 * TRIAL_CALLS };
    drill_t drills[CALLS];
    tutti_request_t *requests[CALLS];

    (void)size, (void)argument;
    before_read = rank == 1 ? dawdle : NULL;
    for (int i = 0; i < CALLS; i++)
        drills[i] =
            drill_make(tutti_world(), (exercise_t){TUTTI_ALLTOALL, COUNT, .seed = (uint32_t)i});
    for (int i = 0; i < CALLS; i++)
        EXPECT_OK(tutti_post(tutti_world(), &drills[i].call, &requests[i]));
    for (int i = 0; i < CALLS; i++) {
        EXPECT_OK(tutti_request_wait(requests[i]));
        EXPECT_OK(tutti_request_free(requests[i]));
        drill_verify(&drills[i]);
        drill_free(&drills[i]);
    }
    EXPECT_EQUAL(reads, TRIAL_CALLS / 2);
}

TEST(single_copy, is_dropped_by_all_where_it_is_slow_for_one)
{
    need_single_copy();
    run_world(2, post_through_a_trial);
}

static void run_through_trials(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    for (uint32_t call = 0; call < 100; call++)
        allgather(call);
    EXPECT(reads > 0);
}

TEST(single_copy, is_tried_unasked_and_changes_no_result)
{
    need_single_copy();
    run_world(3, run_through_trials);
    run_world(2, run_through_trials, .environment = STRINGS("TUTTI_CHECK=strict"));
}

static void prefer_after_a_trial(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    for (int round = 1; round <= 2; round++) {
        for (uint32_t call = 0; call < TRIAL_CALLS; call++) {
            allgather(call);
            EXPECT_EQUAL(reads > 0, call >= CALLS_OF_A_WAY);
        }
        EXPECT_OK(tutti_team_prefer(tutti_world(), "allgather:@ring"));
        reads = 0;
    }
}

TEST(single_copy, is_tried_afresh_for_another_algorithm)
{
    need_single_copy();
    run_world(2, prefer_after_a_trial);
}

static void run_through_every_way(int rank, int size, void *argument)
{
    static const tutti_collective_t collectives[] = {TUTTI_ALLGATHER, TUTTI_BCAST};

    (void)rank, (void)size, (void)argument;
    for (size_t i = 0; i < sizeof collectives / sizeof *collectives; i++)
        for (uint32_t call = 0; call <= MOST_TRIAL_CALLS; call++)
            exercise(tutti_world(), (exercise_t){collectives[i], (1 << 20) + 3,
                                                 .misalignment = call % 4, .seed = call});
}

TEST(single_copy, is_tried_beside_streaming_stores_which_change_no_result)
{
    run_world(2, run_through_every_way);
}

/* ---- Refusals ---- */

static pid_t refuse(pid_t pid)
{
    (void)pid;
    errno = EPERM;
    return 0;
}

/* As in another pid namespace. The ranks are forks, so the same addresses are valid here. */
static pid_t read_a_stranger(pid_t pid)
{
    (void)pid;
    return getpid();
}

static void go_on_without(int rank, int size, void *hook)
{
    before_read = rank == 1 ? (pid_t(*)(pid_t))hook : NULL;
    for (uint32_t call = 0; call < 200; call++)
        allgather(call);
    EXPECT(reads <= (rank == 1 ? 1 : TRIAL_CALLS / 2) * (size - 1));
}

TEST(single_copy, that_one_rank_is_refused_ends_for_all_in_silence)
{
    const outcome_t *outcomes = run_world(3, go_on_without, refuse);

    for (int rank = 0; rank < 3; rank++)
        EXPECT_TEXT(outcomes[rank].err, "");
}

TEST(single_copy, takes_nothing_from_another_process_with_that_pid)
{
    run_world(2, go_on_without, read_a_stranger);
}

static void be_refused_later(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    allgather(1);
    before_read = rank == 1 ? refuse : NULL;
    exercise_all(tutti_world(), COUNT);
}

TEST(single_copy, that_is_refused_later_asks_for_the_bytes)
{
    run_world(3, be_refused_later, .environment = ALWAYS);
}

static void read_short(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    stops_short = rank == 1;
    exercise_all(tutti_world(), COUNT);
}

TEST(single_copy, that_stops_short_asks_for_the_bytes)
{
    run_world(2, read_short, .environment = ALWAYS);
}

/* With `late`, the ranks have gone by reference before they run out. */
static void run_out_of_descriptors(int rank, int size, void *late)
{
    int fillers[100], count = 0;

    (void)size;
    if (late)
        allgather(0);
    before_read = rank > 0 ? refuse : NULL;
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 100}), 0);
    while ((fillers[count] = dup(STDERR_FILENO)) >= 0)
        count++;
    for (uint32_t call = 0; call < 2 * TRIAL_CALLS; call++)
        allgather(call);
    while (count > 0)
        close(fillers[--count]);
}

TEST(single_copy, and_its_refusal_take_no_descriptor)
{
    run_world(3, run_out_of_descriptors);
    run_world(3, run_out_of_descriptors, "late", .environment = ALWAYS);
}

/* ---- Seccomp filters ---- */

typedef struct {
    uint32_t action;
    bool on_old_kernel;
    bool reads;
} filtering_t;

static void run_filtered(int rank, int size, void *argument)
{
    const filtering_t *filtering = argument;
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, filtering->action), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

    (void)rank, (void)size;
    EXPECT_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    EXPECT_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}), 0);
    EXPECT(!filtering->on_old_kernel || personality(UNAME26) >= 0);
    for (uint32_t call = 0; call < 2 * TRIAL_CALLS; call++)
        allgather(call);
    EXPECT_EQUAL(bytes_read > 0, filtering->reads);
    EXPECT_EQUAL(waitpid(-1, NULL, WNOHANG | __WALL), -1);
}

TEST(single_copy, is_left_out_under_a_filter_that_refuses_or_kills)
{
    static const uint32_t actions[] = {SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_TRAP,
                                       SECCOMP_RET_KILL_THREAD, SECCOMP_RET_KILL_PROCESS};

    for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
        run_world(2, run_filtered, &(filtering_t){.action = actions[i]});
}

TEST(single_copy, is_used_under_a_filter_that_is_known_to_allow_it)
{
    need_single_copy();
    need_filters_probed();
    run_world(2, run_filtered, &(filtering_t){SECCOMP_RET_ALLOW, .reads = true});
    run_world(2, run_filtered, &(filtering_t){SECCOMP_RET_ALLOW, .on_old_kernel = true});
}

/* ---- Failure ---- */

static pid_t wait_for_the_overwrite(pid_t pid)
{
    before_read = NULL;
    ranks_meet();
    ranks_meet();
    return pid;
}

static void abort_under_a_reader(int rank, int size, void *argument)
{
    int *data = scratch_memory(BYTES);
    tutti_call_t call = {sizeof call, TUTTI_BCAST, TUTTI_INT32, .dst = data, .count = COUNT};
    tutti_request_t *request;

    (void)size, (void)argument;
    join_world();
    if (rank == 1) {
        before_read = wait_for_the_overwrite;
        EXPECT_STATUS(tutti_call(tutti_world(), &call), TUTTI_ERR_ABORTED);
    } else {
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
        ranks_meet();
        EXPECT_OK(tutti_team_abort(tutti_world()));
        EXPECT_STATUS(tutti_request_wait(request), TUTTI_ERR_ABORTED);
        EXPECT_OK(tutti_request_free(request));
        data[0] = 1;
        ranks_meet();
    }
    tutti_finalize();
}

TEST(single_copy, of_a_buffer_that_its_failed_owner_has_back_is_no_result)
{
    run_ranks(2, abort_under_a_reader,
              .environment = STRINGS("TUTTI_SINGLE_COPY=always", "TUTTI_TL_SHM_SLOT_SIZE=16K"));
}
