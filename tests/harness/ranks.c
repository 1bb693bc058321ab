/* Jobs of several ranks, each a fork of the test. */
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "hosts.h"
#include "internal.h"

/* Set before the fork, for ranks_meet(). */
static atomic_int *arrivals;
static int job_size;

void ranks_meet(void)
{
    int arrived = atomic_fetch_add(arrivals, 1) + 1, everyone = roundup(arrived, job_size);

    if (arrived == everyone)
        syscall(SYS_futex, arrivals, FUTEX_WAKE, INT_MAX);
    /* Not for long, since the last rank may be killed before it wakes the others. */
    while ((arrived = atomic_load(arrivals)) < everyone)
        syscall(SYS_futex, arrivals, FUTEX_WAIT, arrived,
                &(struct timespec){.tv_nsec = 50 * MILLISECOND});
}

static void enter_host(const job_t *job, int rank)
{
    int host = job->placement[rank] - '0';

    EXPECT_EQUAL(strlen(job->placement), job->size);
    environment_apply(
        STRINGS(scratch_text("TUTTI_HOST_ID=host%d", host), "TUTTI_TOKEN=the token of a test"));
    if (!job->hosts) {
        environment_apply(STRINGS("TUTTI_IFACE=lo"));
        return;
    }
    hosts_enter(job->hosts, host);
    environment_apply(STRINGS(
        scratch_text("TUTTI_ROOT=%s:7000", hosts_address(job->hosts, job->placement[0] - '0'))));
}

static void enter_job(const job_t *job, int rank, uint64_t name)
{
    /* Half of the deadline, so that a hang ends in Tutti's own account of it. */
    double timeout = (job->deadline ?: DEFAULT_DEADLINE_SECONDS) / 2;

    environment_apply(STRINGS(scratch_text("TUTTI_RANK=%d", rank),
                              scratch_text("TUTTI_SIZE=%d", job->size),
                              scratch_text("TUTTI_ROOT=@tutti-test-%jx", (uintmax_t)name),
                              scratch_text("TUTTI_TIMEOUT=%.0fms", timeout * 1000)));
    if (job->placement)
        enter_host(job, rank);
    environment_apply(job->environment);
}

static void judge(const child_t *ranks, const outcome_t *outcomes, int size, bool in_time)
{
    bool failed = false;

    for (int rank = 0; rank < size; rank++)
        failed |= outcomes[rank].status != 0 && !ranks[rank].may_fail;
    if (in_time && !failed)
        return;
    for (int rank = 0; rank < size; rank++)
        outcome_show(scratch_text("rank %d", rank), outcomes[rank]);
    FAIL("the job of %d ranks failed%s", size, in_time ? "" : "; those still running were killed");
}

const outcome_t *run_job_between(const job_t *job, void (*before)(void), void (*after)(void))
{
    child_t *ranks = scratch_memory(job->size * sizeof *ranks);
    outcome_t *outcomes = scratch_memory(job->size * sizeof *outcomes);
    uint64_t name;

    EXPECT_EQUAL(getrandom(&name, sizeof name, 0), sizeof name);
    arrivals = scratch_shared(sizeof *arrivals);
    job_size = job->size;
    scratch_directory(); /* made now, so that all ranks share it */
    for (int rank = 0; rank < job->size; rank++) {
        ranks[rank].may_fail = rank < 64 && (job->may_die >> rank & 1);
        if (!child_start(&ranks[rank], NULL))
            continue;
        enter_job(job, rank, name);
        before();
        job->body(rank, job->size, job->argument);
        after();
        exit(EXIT_SUCCESS); /* not _exit: the sanitizers give their verdict in exit handlers */
    }
    judge(ranks, outcomes, job->size, children_finish(ranks, outcomes, job->size, job->deadline));
    return outcomes;
}

static void do_nothing(void)
{
}

const outcome_t *run_job(const job_t *job)
{
    return run_job_between(job, do_nothing, do_nothing);
}
