/* A job of four whose processes are killed at random and replaced, also while its team grows.
 * GROW_ROUNDS sets the number of rounds. The tests print how long the job stood still. */
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness/hosts.h"

WITHOUT_MALLOC_CACHE;

enum { WORKERS = 4, COUNT = 1000, IDS = 4096 };

typedef struct {
    _Atomic pid_t pid;
    _Atomic int rank;
    _Atomic int64_t team; /* the sum of its pids, as of the last step */
    _Atomic int64_t descriptors, heap, measured;
} worker_t;

static struct {
    worker_t workers[WORKERS];
    tutti_id_t first, ids[IDS];
    _Atomic int ids_made, published;
    _Atomic int64_t grow_began_at, grow_took, measure;
} * shared;

/* ---- A worker ---- */

typedef struct {
    worker_t *own;
    tutti_team_t *team;
    int64_t pids, step;
    tutti_id_t *id; /* if this process has made one */
} job_state_t;

static void replace_team(job_state_t *job, tutti_team_t *team)
{
    EXPECT_OK(tutti_team_destroy(job->team));
    job->team = team;
}

static tutti_status_t meet_team(job_state_t *job)
{
    int64_t pids[WORKERS] = {0}, own = getpid(), step = job->step;

    if (tutti_team_rank(job->team) == 0 && !job->id) {
        int index = ++shared->ids_made;

        EXPECT_OK(tutti_id_create(job->id = &shared->ids[index]));
        shared->published = index;
    }

    tutti_status_t status = tutti_allgather(job->team, &own, pids, 1, TUTTI_INT64)
                                ?: tutti_bcast(job->team, &step, 1, TUTTI_INT64, 0);
    if (status == TUTTI_OK)
        job->step = step;
    job->pids = pids[0] + pids[1] + pids[2] + pids[3];
    return status;
}

static tutti_status_t take_step(job_state_t *job)
{
    int64_t sums[COUNT], size = tutti_team_size(job->team);

    for (int i = 0; i < COUNT; i++)
        sums[i] = (int64_t)getpid() * i + job->step;

    tutti_status_t status = tutti_allreduce(job->team, sums, sums, COUNT, TUTTI_INT64, TUTTI_SUM);
    if (status != TUTTI_OK)
        return status;
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(sums[i], job->pids * i + size * job->step);
    job->step++;
    job->own->rank = tutti_team_rank(job->team);
    job->own->team = job->pids;
    if (job->own->measured != shared->measure) {
        job->own->descriptors = count_descriptors();
        job->own->heap = (int64_t)heap_in_use();
        job->own->measured = shared->measure;
    }
    return TUTTI_OK;
}

/* A grow that fails for a newcomer leaves a team that goes on, as the next step shows. */
static tutti_status_t take_in(job_state_t *job)
{
    tutti_team_t *larger;
    int waiting;
    tutti_status_t status = tutti_team_waiting(job->team, job->id, &waiting);

    if (status != TUTTI_OK || waiting == 0)
        return status;

    int64_t began_at = tutti_now();

    shared->grow_began_at = began_at;
    status = tutti_team_grow(job->team, job->id, waiting, &larger);
    EXPECT_THAT(status == TUTTI_OK || status == TUTTI_ERR_PEER_LOST, "%s", tutti_last_error());
    if (status != TUTTI_OK)
        return TUTTI_OK;
    shared->grow_took = tutti_now() - began_at;
    replace_team(job, larger);
    return meet_team(job);
}

static _Noreturn void work(int slot, bool is_founder)
{
    job_state_t job = {.own = &shared->workers[slot]};
    tutti_team_t *survivors;

    if (is_founder && slot == 0)
        EXPECT_OK(tutti_id_create(&shared->first));
    while (is_founder && tutti_id_check(&shared->first) != TUTTI_OK)
        poll(NULL, 0, 1);
    if (is_founder)
        EXPECT_OK(tutti_team_create(NULL, &shared->first, slot, WORKERS, &job.team));
    while (!is_founder && tutti_team_join(NULL, &shared->ids[shared->published], &job.team))
        poll(NULL, 0, 2);
    for (tutti_status_t status = meet_team(&job);; poll(NULL, 0, 1)) {
        status = status ?: take_step(&job) ?: take_in(&job);
        if (status == TUTTI_OK)
            continue;
        EXPECT_THAT(status == TUTTI_ERR_PEER_LOST, "%s", tutti_last_error());
        EXPECT_OK(tutti_team_shrink(job.team, &survivors));
        replace_team(&job, survivors);
        status = meet_team(&job);
    }
}

/* ---- The supervisor ---- */

static const hosts_t *hosts;
static unsigned seed;
static int64_t longest_round;

static void start(int slot, bool is_founder)
{
    shared->workers[slot].team = 0;
    shared->workers[slot].rank = WORKERS;

    pid_t pid = fork();
    EXPECT(pid >= 0);
    if (pid == 0 && hosts)
        hosts_enter(hosts, slot);
    if (pid == 0)
        work(slot, is_founder);
    shared->workers[slot].pid = pid;
}

static void stop(int slot)
{
    pid_t pid = atomic_exchange(&shared->workers[slot].pid, 0);
    int status;

    EXPECT(kill(pid, SIGKILL) == 0 && waitpid(pid, &status, 0) == pid);
    EXPECT_THAT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "a worker failed by itself");
}

static void pause_while_all_live(int64_t since, const char *what)
{
    EXPECT_THAT(waitpid(-1, NULL, WNOHANG) == 0, "a worker failed by itself");
    EXPECT_THAT(tutti_now() - since < 20 * SECOND, "%s", what);
    usleep(200);
}

/* Two teams that went on side by side would never get here. */
static void await_one_team(void)
{
    int64_t pids = 0, since = tutti_now();

    for (int slot = 0; slot < WORKERS; slot++)
        pids += shared->workers[slot].pid;
    for (int slot = 0; slot < WORKERS; slot++)
        while (shared->workers[slot].pid && shared->workers[slot].team != pids)
            pause_while_all_live(since, "the workers that live have not come together");
}

static int pick_victim(int spared_ranks)
{
    for (;;) {
        int slot = rand_r(&seed) % WORKERS;

        if (shared->workers[slot].rank >= spared_ranks)
            return slot;
    }
}

/* Returns the time from the first death to the survivors' next step. */
static int64_t run_round(int spared_ranks)
{
    int slot = pick_victim(spared_ranks);
    int64_t killed_at = tutti_now();

    stop(slot);
    await_one_team();

    int64_t stood_still = tutti_now() - killed_at, began_at = shared->grow_began_at;
    start(slot, false);
    if (rand_r(&seed) % 2) {
        while (shared->grow_began_at == began_at)
            pause_while_all_live(killed_at, "the team does not grow");
        usleep((useconds_t)(rand_r(&seed) % (shared->grow_took * 5 / 4 / MICROSECOND + 1)));
        stop(slot = pick_victim(spared_ranks));
        start(slot, false);
    }
    await_one_team();
    longest_round = MAX(longest_round, tutti_now() - killed_at);
    return stood_still;
}

/* Of ranks 0 and 1, together. Links that are idle stay for a while, so it takes the least. */
static void measure(int64_t least[2])
{
    int64_t since = tutti_now(), descriptors = 0, heap = 0;

    shared->measure++;
    for (int slot = 0; slot < WORKERS; slot++) {
        const worker_t *worker = &shared->workers[slot];

        while (worker->measured != shared->measure)
            pause_while_all_live(since, "a worker takes no steps");
        descriptors += worker->rank < 2 ? worker->descriptors : 0;
        heap += worker->rank < 2 ? worker->heap : 0;
    }
    least[0] = MIN(least[0], descriptors);
    least[1] = MIN(least[1], heap);
}

static int by_value(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

/* In the second half ranks 0 and 1 are spared, so that a leak can show. */
static void supervise(int rank, int size, void *argument)
{
    int rounds = *(int *)argument, eighth = rounds / 8, middle = rounds / 2;
    int64_t *stills = scratch_memory(rounds * sizeof *stills);
    int64_t early[2] = {INT64_MAX, INT64_MAX}, late[2] = {INT64_MAX, INT64_MAX};

    (void)rank, (void)size;
    shared = scratch_shared(sizeof *shared);
    for (int slot = 0; slot < WORKERS; slot++)
        start(slot, true);
    await_one_team();
    for (int round = 0; round < rounds; round++) {
        stills[round] = run_round(round < middle ? 0 : 2);
        if (round >= rounds - 3 * eighth && round < rounds - 2 * eighth)
            measure(early);
        if (round >= rounds - eighth)
            measure(late);
    }
    for (int slot = 0; slot < WORKERS; slot++)
        stop(slot);
    qsort(stills, (size_t)rounds, sizeof *stills, by_value);
    printf(
        "%d rounds, %d with a new rank 0. From a death to the next step: median %.0f ms, at most "
        "%.0f ms. A grow: %.0f ms. The longest round: %.0f ms. "
        "Descriptors: %jd, then %jd. Heap: %jd KiB, then %jd KiB.",
        rounds, shared->ids_made - 1, (double)stills[middle] / MILLISECOND,
        (double)stills[rounds - 1] / MILLISECOND, (double)shared->grow_took / MILLISECOND,
        (double)longest_round / MILLISECOND, (intmax_t)early[0], (intmax_t)late[0],
        (intmax_t)early[1] >> 10, (intmax_t)late[1] >> 10);
    EXPECT(fflush(stdout) == 0);
    EXPECT(shared->ids_made > 1);
    EXPECT(late[0] <= early[0] + 2);
    EXPECT(late[1] <= early[1] + (16 << 10));
}

static void run_rounds(const hosts_t *on, int usual_rounds)
{
    const char *wanted = getenv("GROW_ROUNDS");
    int rounds = wanted ? (int)strtol(wanted, NULL, 10) : usual_rounds;

    hosts = on;
    seed = (unsigned)rounds;
    EXPECT(rounds >= 40 && rounds <= IDS / 4);
    printf("[   NOTE   ] %s\n",
           run_ranks(1, supervise, &rounds, .deadline = 60 + 2 * rounds,
                     .environment = STRINGS("TUTTI_TIMEOUT=1h", "TUTTI_RANK", "TUTTI_SIZE"))
               ->out);
}

TEST(grow_chaos, on_one_host)
{
    run_rounds(NULL, 80);
}

TEST(grow_chaos, on_four_hosts)
{
    run_rounds(hosts_make(WORKERS, AF_INET), 48);
}
