/* Tests a generalized request that never ends. MPI_Iprobe would not do: it may return without any
 * progress while a message waits unreceived. Two threads may not test one request, so each
 * communicator has its own. */
#include "progress.h"

#include <unistd.h>

enum { SLEEP_MICROSECONDS = 100 };

static int query(void *state, void *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int release(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel(void *state, int is_complete)
{
    (void)state, (void)is_complete;
    return MPI_SUCCESS;
}

bool progress_start(communicator_t *communicator)
{
    return mpi.Grequest_start(query, release, cancel, NULL, &communicator->progress_request) ==
           MPI_SUCCESS;
}

void progress_stop(communicator_t *communicator)
{
    if (!communicator->progress_request)
        return;
    mpi.Grequest_complete(abi_handle(communicator->progress_request));
    mpi.Request_free(&communicator->progress_request);
    communicator->progress_request = 0;
}

void progress_once(void *context)
{
    communicator_t *communicator = context;
    int done;

    mpi.Test(&communicator->progress_request, &done, abi.status_ignore);
}

void progress_and_sleep(void *context)
{
    progress_once(context);
    usleep(SLEEP_MICROSECONDS);
}
