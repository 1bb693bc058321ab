/* Starts after MPI_Init, and ends inside MPI_Finalize. */
#include "lifecycle.h"

#include <pthread.h>
#include <stdlib.h>

#include "communicators.h"
#include "datatypes.h"
#include "forward.h"
#include "ops.h"
#include "teams.h"

_Atomic stage_t lifecycle_stage;
handle_t private_self;

static void examine(void)
{
    const char *path = library_path_of(library_symbol("MPI_Init"));
    bool is_known = abi_detect();

    /* The other ranks would wait for this one for ever. */
    if (!runtime_load() && is_known)
        exit(EXIT_FAILURE);
    if (!is_known && *path && tutti.log)
        tutti.log(TUTTI_LOG_WARN,
                  "%s has the ABI of neither Open MPI, MPICH nor the MPI 5 standard, so its "
                  "collectives stay its own",
                  path);
    lifecycle_stage = is_known ? PASSING_ON : LEFT_ALONE;
}

void lifecycle_examine(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, examine);
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, and the oldest last. So this runs
 * after the program's own callbacks, which may make collectives, and while MPI still works. */
static int finish(handle_t self, int key, void *value, void *state)
{
    (void)self, (void)key, (void)value, (void)state;
    communicators_finish();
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
    lifecycle_stage = SERVING;
    return teams_make_for_world(world);
}

int lifecycle_init(call_t *call)
{
    TRY(forward(call));
    return lifecycle_stage == PASSING_ON ? start() : MPI_SUCCESS;
}
