/* Starts after MPI_Init, and ends inside MPI_Finalize. */
#include "lifecycle.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "communicators.h"
#include "datatypes.h"
#include "forward.h"
#include "ops.h"
#include "teams.h"

_Atomic stage_t lifecycle_stage;
handle_t private_self;

static pid_t serving_process;
static int world_rank, finalize_code;

static void examine(void *scope, const void *function)
{
    static bool has_warned;
    bool is_known = abi_detect(scope);

    /* The other ranks would wait for this one for ever. */
    if (!runtime_load() && is_known)
        exit(EXIT_FAILURE);
    if (is_known)
        lifecycle_stage = PASSING_ON;
    else if (!has_warned && tutti.log)
        tutti.log(TUTTI_LOG_WARN,
                  "%s has the ABI of neither Open MPI, MPICH nor the MPI 5 standard, so its "
                  "collectives stay its own",
                  library_path_of(function));
    has_warned = true;
}

void lifecycle_examine(void *scope, const void *function)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&lock);
    if (lifecycle_stage == NO_KNOWN_MPI)
        examine(scope, function);
    pthread_mutex_unlock(&lock);
}

/* MPICH's launcher then kills the other ranks before they can say so, and may report success. */
static void check_exit(int status, void *unused)
{
    (void)unused;
    if (status == 0 && lifecycle_stage == SERVING && getpid() == serving_process)
        fprintf(stderr, "tutti exec: rank %d exits without calling MPI_Finalize\n", world_rank);
}

/* From here it runs last, after any handler or destructor of the program's that finalizes. */
__attribute__((constructor)) static void watch_exit(void)
{
    on_exit(check_exit, NULL);
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, and the oldest last. So this runs
 * after the program's own callbacks, which may make collectives, and while MPI still works. */
static int finish(handle_t self, int key, void *value, void *state)
{
    (void)self, (void)key, (void)value, (void)state;
    finalize_code = communicators_finish();
    lifecycle_stage = PASSING_ON;
    datatypes_finish();
    mpi.Comm_free(&private_self);
    return MPI_SUCCESS;
}

static void ignore_error(void *comm, int *code, ...)
{
    (void)comm, (void)code;
}

/* MPI_ERRORS_RETURN would do, but its number in Intel MPI's standard ABI is not the standard's. */
static int make_private_self(void)
{
    handle_t handler = 0;

    TRY(mpi.Comm_dup(abi.self, &private_self));
    private_self = abi_handle(private_self);
    TRY(mpi.Comm_create_errhandler(ignore_error, &handler));
    TRY(mpi.Comm_set_errhandler(private_self, abi_handle(handler)));
    return mpi.Errhandler_free(&handler);
}

static int start(void)
{
    communicator_t *world;
    int key;

    TRY(make_private_self());
    TRY(datatypes_start());
    ops_start();
    TRY(communicators_start());
    TRY(mpi.Comm_create_keyval(copy_no_attribute, finish, &key, NULL));
    TRY(mpi.Comm_set_attr(abi.self, key, NULL));
    TRY(mpi.Comm_free_keyval(&key));
    TRY(communicator_find(abi.world, &world));
    serving_process = getpid();
    world_rank = world->rank;
    lifecycle_stage = SERVING;
    return teams_make_for_world(world);
}

int lifecycle_init(call_t *call)
{
    TRY(forward(call));
    return lifecycle_stage == PASSING_ON ? start() : MPI_SUCCESS;
}

/* An error from the callback itself would keep MPI from finalizing. */
int lifecycle_finalize(call_t *call)
{
    return forward(call) ?: finalize_code;
}
