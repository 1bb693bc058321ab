/* A rank whose MPI request has ended may still owe its peers progress. So a thread of its own makes
 * the team, while the caller, who alone may call MPI, keeps MPI moving and gathers for it. */
#include "bootstrap.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include "progress.h"

#define SECOND INT64_C(1000000000)

enum { POLLS_FOR_A_YIELD = 16, PROGRESS_INTERVAL_NS = 200000 };
enum { SECONDS_FOR_INIT = 10, SECONDS_FOR_A_CALL = 60 }; /* until a warning */

/* What the thread has come to. The ranks vote with these bits. */
typedef enum { GATHERS = 1, SUCCEEDED = 2, FAILED = 4 } step_t;

typedef struct {
    communicator_t *communicator;
    const char *name;
    bootstrap_result_t *result;
    sem_t asked, answered;
    step_t step;
    const void *mine;
    void *all;
    size_t bytes;
    int answer;
} maker_t;

static void warn_of_wait(const communicator_t *communicator, int seconds)
{
    if (communicator->handle == abi.world)
        tutti.log(TUTTI_LOG_WARN,
                  "MPI_Init on rank %d has waited %d s for the other ranks; all of them must "
                  "run under `tutti exec`",
                  communicator->rank, seconds);
    else
        tutti.log(TUTTI_LOG_WARN,
                  "rank %d has waited %d s in collective #%" PRIu64
                  " on %s, which has no team yet that could say for whom",
                  communicator->rank, seconds, communicator->calls + 1,
                  communicator_title(communicator->handle, communicator->maker).text);
}

/* MPI_Wait may never yield, and ranks may outnumber the cores. */
static int complete(const communicator_t *communicator, handle_t request)
{
    int patience = communicator->handle == abi.world ? SECONDS_FOR_INIT : SECONDS_FOR_A_CALL;
    int64_t warn_at = tutti.now() + patience * SECOND;
    int done = false;

    for (unsigned polls = 1;; polls++) {
        TRY(mpi.Test(&request, &done, abi.status_ignore));
        if (done)
            return MPI_SUCCESS;
        if (polls % POLLS_FOR_A_YIELD != 0)
            continue;
        sched_yield();
        if (tutti.now() > warn_at) {
            warn_of_wait(communicator, patience);
            warn_at = TUTTI_FOREVER;
        }
    }
}

/* Open MPI starts the rounds of an MPI_Comm_idup on the parent as it goes, so that each rank may
 * have a nonblocking call between other ones of them. */
static bool must_block(const communicator_t *communicator)
{
    return communicator->is_parent_of_idup;
}

int bootstrap_vote(const communicator_t *communicator, int *bits)
{
    handle_t comm = communicator->handle, request = 0;
    int mine = *bits;

    if (must_block(communicator))
        return mpi.Allreduce(&mine, bits, 1, abi.integer, abi.bitwise_or, comm);
    TRY(mpi.Iallreduce(&mine, bits, 1, abi.integer, abi.bitwise_or, comm, &request));
    return complete(communicator, request);
}

int bootstrap_gather(const communicator_t *communicator, const void *mine, void *all, size_t bytes)
{
    handle_t comm = communicator->handle, request = 0;

    if (must_block(communicator))
        return mpi.Allgather(mine, (int)bytes, abi.byte, all, (int)bytes, abi.byte, comm);
    TRY(mpi.Iallgather(mine, (int)bytes, abi.byte, all, (int)bytes, abi.byte, comm, &request));
    return complete(communicator, request);
}

/* ---- The thread ---- */

static int ask_for_gather(const void *mine, void *all, size_t bytes, void *context)
{
    maker_t *maker = context;

    maker->step = GATHERS;
    maker->mine = mine;
    maker->all = all;
    maker->bytes = bytes;
    sem_post(&maker->asked);
    while (sem_wait(&maker->answered) != 0)
        continue;
    return maker->answer;
}

static void *make_team(void *context)
{
    maker_t *maker = context;
    bootstrap_result_t *result = maker->result;
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.name = maker->name;
    config.constraints = TUTTI_NO_DEFAULT_TIMEOUT;
    result->status =
        tutti.team_create_with(&config, ask_for_gather, maker, maker->communicator->rank,
                               maker->communicator->size, &result->team);
    snprintf(result->error, sizeof result->error, "%s", tutti.last_error());
    maker->step = result->status == TUTTI_OK ? SUCCEEDED : FAILED;
    sem_post(&maker->asked);
    return NULL;
}

static bool start_thread(maker_t *maker, pthread_t *thread)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    int error = pthread_create(thread, NULL, make_team, maker);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

/* ---- The caller ---- */

static step_t await_step(maker_t *maker)
{
    for (;;) {
        int64_t until = tutti.now() + PROGRESS_INTERVAL_NS;

        if (sem_clockwait(&maker->asked, CLOCK_MONOTONIC,
                          &(struct timespec){until / SECOND, until % SECOND}) == 0)
            return maker->step;
        progress_once(maker->communicator);
    }
}

static int vote_on(const maker_t *maker, step_t step)
{
    int steps = step;

    return bootstrap_vote(maker->communicator, &steps) == MPI_SUCCESS ? steps : FAILED;
}

/* A vote comes before each gather, since a rank that has failed makes no more of them. Returns the
 * first vote that is not for a gather, and leaves the thread at its end. */
static int serve_thread(maker_t *maker, step_t *own)
{
    int steps;

    while ((steps = vote_on(maker, *own = await_step(maker))) == GATHERS) {
        maker->answer =
            bootstrap_gather(maker->communicator, maker->mine, maker->all, maker->bytes);
        sem_post(&maker->answered);
    }
    maker->answer = -1;
    for (step_t step = *own; step == GATHERS; step = await_step(maker))
        sem_post(&maker->answered);
    return steps;
}

void bootstrap_team(communicator_t *communicator, bool is_ready, bootstrap_result_t *result)
{
    maker_t maker = {.communicator = communicator,
                     .name = communicator->handle == abi.world ? "MPI_COMM_WORLD" : "communicator",
                     .result = result};
    step_t own = FAILED;
    pthread_t thread;
    int steps;

    *result = (bootstrap_result_t){.status = TUTTI_ERR_NO_MEMORY,
                                   .error = "this rank is out of memory or threads"};
    sem_init(&maker.asked, 0, 0);
    sem_init(&maker.answered, 0, 0);
    if (is_ready && start_thread(&maker, &thread)) {
        steps = serve_thread(&maker, &own);
        pthread_join(thread, NULL);
    } else {
        steps = vote_on(&maker, FAILED);
    }
    sem_destroy(&maker.asked);
    sem_destroy(&maker.answered);
    result->is_to_report = own == FAILED && (steps != FAILED || communicator->rank == 0);
    if (steps != SUCCEEDED && result->team) {
        tutti.team_destroy(result->team);
        result->team = NULL;
    }
}
