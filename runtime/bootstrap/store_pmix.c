/* PMIx, which Open MPI and `srun --mpi=pmix` serve. Its library is loaded only under them. */
#include "bootstrap/store.h"
#include "config.h"

#ifdef HAVE_PMIX

#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <tutti/guard.h>
#include <unistd.h>

#include <pmix.h>

#include "base/clock.h"
#include "base/report.h"

#define LIBRARY "libpmix.so.2"
#define EACH_FUNCTION(X) X(Init) X(Finalize) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string)

#define DECLARE(name) __typeof__(PMIx_##name) *name;
static struct {
    EACH_FUNCTION(DECLARE)
} library;

/* These outlive the call, since a fence that has timed out may still end. */
static pmix_proc_t self;
static pmix_info_t collect = {PMIX_COLLECT_DATA, 0, {PMIX_BOOL, {.flag = true}}};
static sem_t fence_ended;
static pmix_status_t fence_status;
static pid_t connected_pid;

tutti_status_t store_check_pmix(void)
{
    enum { DESCRIPTORS = 12, BYTES = 64 << 20 };
    tutti_status_t status = connected_pid ? TUTTI_OK : tutti_check_descriptors(DESCRIPTORS, "PMIx");

    return status != TUTTI_OK || connected_pid ? status : tutti_check_memory(BYTES, "PMIx");
}

bool store_has_pmix(void)
{
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL); /* its plugins need its symbols */

#define LOOK_UP(name) &&(library.name = dlsym(handle, "PMIx_" #name))
    return handle EACH_FUNCTION(LOOK_UP);
}

static void finalize_at_exit(void)
{
    if (connected_pid == getpid())
        library.Finalize(NULL, 0);
}

static void end_fence(pmix_status_t status, void *context)
{
    (void)context;
    fence_status = status;
    sem_post(&fence_ended);
}

/* Not every server honours PMIX_TIMEOUT, so the deadline is kept here. */
static pmix_status_t fence(int64_t deadline)
{
    struct timespec end = {deadline / SECOND, deadline % SECOND};
    pmix_status_t status = library.Fence_nb(NULL, 0, &collect, 1, end_fence, NULL);

    if (status != PMIX_SUCCESS)
        return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
    if (TEMP_FAILURE_RETRY(sem_clockwait(&fence_ended, CLOCK_MONOTONIC, &end)) != 0)
        return PMIX_ERR_TIMEOUT;
    return fence_status;
}

static pmix_status_t fetch(char *text)
{
    pmix_proc_t root = self;
    pmix_value_t *value;

    root.rank = 0;
    pmix_status_t status = library.Get(&root, STORE_KEY, NULL, 0, &value);

    if (status != PMIX_SUCCESS)
        return status;
    if (value->type == PMIX_STRING) {
        snprintf(text, STORE_TEXT_MAX, "%s", value->data.string);
        free(value->data.string);
    }
    free(value);
    return PMIX_SUCCESS;
}

static pmix_status_t connect_once(void)
{
    if (connected_pid)
        return PMIX_SUCCESS;
    tutti_guard_libraries((const void *)library.Init); /* it calls setenv */
    tutti_guard_enter();
    pmix_status_t status = library.Init(&self, NULL, 0); /* counted: MPI may call it too */
    tutti_guard_leave();

    if (status == PMIX_SUCCESS) {
        connected_pid = getpid();
        sem_init(&fence_ended, 0, 0);
        atexit(finalize_at_exit);
    }
    return status;
}

static tutti_status_t load(void)
{
    if (store_has_pmix())
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "this launcher needs PMIx, which does not load (%s); put the launcher's "
                      "own " LIBRARY " on LD_LIBRARY_PATH",
                      dlerror());
}

static pmix_status_t count_of_job(const char *key, int *count)
{
    pmix_proc_t job = self;
    pmix_value_t *value;

    job.rank = PMIX_RANK_WILDCARD;
    pmix_status_t status = library.Get(&job, key, NULL, 0, &value);

    if (status != PMIX_SUCCESS)
        return status;
    *count = value->type == PMIX_UINT32 ? (int)value->data.uint32 : 0;
    free(value);
    return PMIX_SUCCESS;
}

tutti_status_t store_place_by_pmix(int *rank, int *size, bool *one_host)
{
    int local_size;

    TRY(store_check_pmix());
    TRY(load());
    pmix_status_t status = connect_once();

    if (status == PMIX_SUCCESS)
        status = count_of_job(PMIX_JOB_SIZE, size);
    if (status != PMIX_SUCCESS)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "PMIX_RANK is set, but the launcher's PMIx does not tell the job's size: "
                          "%s; TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT do without it",
                          library.Error_string(status));
    *rank = (int)self.rank;
    *one_host = count_of_job(PMIX_LOCAL_SIZE, &local_size) == PMIX_SUCCESS && local_size == *size;
    return TUTTI_OK;
}

tutti_status_t store_share_by_pmix(int rank, char *text, int64_t deadline)
{
    static const pmix_key_t key = STORE_KEY;

    TRY(load());
    pmix_status_t status = connect_once();

    if (status == PMIX_SUCCESS && rank == 0)
        status = library.Put(PMIX_GLOBAL, key, &(pmix_value_t){PMIX_STRING, {.string = text}});
    if (status == PMIX_SUCCESS)
        status = library.Commit();
    if (status == PMIX_SUCCESS)
        status = fence(deadline);
    if (status == PMIX_SUCCESS && rank != 0)
        status = fetch(text);
    if (status == PMIX_ERR_TIMEOUT)
        return store_timed_out(rank);
    if (status != PMIX_SUCCESS)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "rank %d cannot reach the others through the launcher's PMIx: %s; "
                          "TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT do without it",
                          rank, library.Error_string(status));
    return TUTTI_OK;
}

#else

tutti_status_t store_check_pmix(void)
{
    return TUTTI_OK;
}

bool store_has_pmix(void)
{
    return false;
}

static tutti_status_t refuse(void)
{
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "this launcher needs PMIx, and Tutti was built without it; install PMIx's "
                      "headers and build again, or set TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT");
}

tutti_status_t store_place_by_pmix(int *rank, int *size, bool *one_host)
{
    (void)rank, (void)size, (void)one_host;
    return refuse();
}

tutti_status_t store_share_by_pmix(int rank, char *text, int64_t deadline)
{
    (void)rank, (void)text, (void)deadline;
    return refuse();
}

#endif
