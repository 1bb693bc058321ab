/* Finds a communicator's state from its handle. Freed handles come back, so an attribute holds the
 * state, and a cache in front of it is emptied when the attribute goes. */
#include "communicators.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "errors.h"
#include "forward.h"
#include "lifecycle.h"
#include "teams.h"

/* The program's delete callbacks may make collectives on a communicator that is being freed. */
typedef struct freeing {
    handle_t comm;
    communicator_t *communicator;
    struct freeing *outer;
} freeing_t;

communicator_t *_Atomic communicator_cache[1 << CACHE_BITS];

static int attribute_key;
static _Thread_local freeing_t *freeing;
static _Atomic bool has_merged;

static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;
static communicator_t *all, *unused;

static communicator_t *allocate(void)
{
    pthread_mutex_lock(&lists);

    communicator_t *communicator = unused;

    if (communicator) {
        unused = communicator->next_unused;
    } else if ((communicator = calloc(1, sizeof *communicator))) {
        communicator->next = all;
        all = communicator;
    }
    pthread_mutex_unlock(&lists);
    return communicator;
}

static void release(communicator_t *communicator)
{
    communicator->handle = 0;
    pthread_mutex_lock(&lists);
    communicator->next_unused = unused;
    unused = communicator;
    pthread_mutex_unlock(&lists);
}

/* Processes of another world, such as spawned ones, may run without the plugin. Each member of a
 * communicator that has any sees one that is not in its own world. */
static bool lies_in_world(handle_t comm, int size)
{
    handle_t group = 0, world = 0;
    int translated = 0;

    if (!has_merged)
        return true;
    mpi.Comm_group(comm, &group);
    mpi.Comm_group(abi.world, &world);
    for (int rank = 0; rank < size && translated != MPI_UNDEFINED; rank++)
        mpi.Group_translate_ranks(abi_handle(group), 1, &rank, abi_handle(world), &translated);
    mpi.Group_free(&group);
    mpi.Group_free(&world);
    return translated != MPI_UNDEFINED;
}

static int attach(handle_t comm, communicator_t **attached)
{
    communicator_t *communicator = allocate();
    int is_inter = false;

    if (!communicator) {
        mpi.Comm_call_errhandler(comm, abi.error.no_memory);
        return abi.error.no_memory;
    }
    mpi.Comm_test_inter(comm, &is_inter);
    mpi.Comm_rank(comm, &communicator->rank);
    mpi.Comm_size(comm, &communicator->size);

    bool may_have_team = !is_inter && communicator->size > 1 &&
                         communicator->size <= TUTTI_MAX_TEAM_SIZE &&
                         lies_in_world(comm, communicator->size);

    communicator->calls = 0;
    communicator->next_attempt = may_have_team ? 0 : NEVER;
    communicator->maker = NULL;
    communicator->is_parent_of_idup = false;
    communicator->is_described = communicator->has_failed = communicator->is_being_freed = false;

    int code = mpi.Comm_set_attr(comm, attribute_key, communicator);

    if (code != MPI_SUCCESS) {
        release(communicator);
        return code;
    }
    communicator->handle = comm;
    *attached = communicator;
    return MPI_SUCCESS;
}

static int look_up(handle_t comm, communicator_t **found)
{
    int is_set = false;

    TRY(mpi.Comm_get_attr(comm, attribute_key, found, &is_set));
    if (!is_set)
        *found = NULL;
    return MPI_SUCCESS;
}

int communicator_find(handle_t comm, communicator_t **found)
{
    *found = communicator_cached(comm);
    if (*found || comm == abi.null_comm || comm == 0)
        return MPI_SUCCESS;
    for (const freeing_t *entry = freeing; entry; entry = entry->outer) {
        if (entry->comm == comm) {
            *found = entry->communicator;
            return MPI_SUCCESS;
        }
    }
    TRY(look_up(comm, found));
    if (!*found)
        TRY(attach(comm, found));
    atomic_store_explicit(communicator_cache_entry(comm), *found, memory_order_release);
    return MPI_SUCCESS;
}

title_t communicator_title(handle_t comm, const char *maker)
{
    char name[MPI_MAX_OBJECT_NAME + 1] = "";
    title_t title;
    int length = 0;

    mpi.Comm_get_name(comm, name, &length);
    if (strcmp(name, "MPI_COMM_WORLD") == 0)
        snprintf(title.text, sizeof title.text, "%s", name);
    else if (*name)
        snprintf(title.text, sizeof title.text, "communicator \"%s\"", name);
    else
        snprintf(title.text, sizeof title.text, "a communicator%s%s", maker ? " from " : "",
                 maker ?: "");
    return title;
}

/* ---- Making and freeing ---- */

int communicator_make(call_t *call)
{
    communicator_t *made;

    TRY(forward(call));
    if (lifecycle_stage != SERVING)
        return MPI_SUCCESS;
    TRY(communicator_find(abi_load_handle((void *)call->words[call->function->parameters], 0),
                          &made));
    if (!made || made->maker || made->next_attempt == NEVER)
        return MPI_SUCCESS;
    made->maker = call->function->name;
    return teams_consider(made, AT_CREATION);
}

/* An MPI that lacks the form with hints may as well ignore them. */
int communicator_start_dup(call_t *call)
{
    communicator_t *parent = NULL;

    if (lifecycle_stage == SERVING)
        TRY(communicator_find(call_handle(call, 1), &parent));
    if (parent)
        parent->is_parent_of_idup = true;
    return call->function->next ? forward(call)
                                : mpi.Comm_idup(call->words[1], call->words[3], call->words[4]);
}

int communicator_merge(call_t *call)
{
    has_merged = true;
    return communicator_make(call);
}

/* MPI frees some communicators by itself. */
static int delete_attribute(handle_t comm, int key, void *value, void *state)
{
    communicator_t *communicator = value;

    (void)comm, (void)key, (void)state;
    if (communicator->is_being_freed)
        return MPI_SUCCESS;
    if (teams_destroy(communicator) != TUTTI_OK)
        errors_print(tutti.last_error());
    release(communicator);
    return MPI_SUCCESS;
}

/* The communicator is gone, so another carries its handler. */
static int raise_after_free(communicator_t *communicator, handle_t handler, tutti_status_t status)
{
    handle_t carrier = 0;

    TRY(mpi.Comm_dup(private_self, &carrier));
    mpi.Comm_set_errhandler(abi_handle(carrier), abi_handle(handler));

    int code = errors_raise_failure(communicator, abi_handle(carrier), status);

    mpi.Comm_free(&carrier);
    return code;
}

static int forward_free(call_t *call, handle_t comm, communicator_t *communicator)
{
    freeing_t entry = {comm, communicator, freeing};

    freeing = &entry;

    int code = forward(call);

    freeing = entry.outer;
    return code;
}

static int free_known(call_t *call, handle_t comm, communicator_t *communicator)
{
    handle_t handler = 0;

    if (communicator->team)
        TRY(mpi.Comm_get_errhandler(comm, &handler));
    communicator->handle = 0;
    communicator->next_attempt = NEVER;
    communicator->is_being_freed = true;
    mpi.Comm_delete_attr(comm, attribute_key);

    int code = forward_free(call, comm, communicator);

    if (code == MPI_SUCCESS) {
        tutti_status_t status = teams_destroy(communicator);

        if (status != TUTTI_OK)
            code = raise_after_free(communicator, handler, status);
        release(communicator);
    } else {
        communicator->is_being_freed = false;
        communicator->handle = comm;
        mpi.Comm_set_attr(comm, attribute_key, communicator);
    }
    if (handler)
        mpi.Errhandler_free(&handler);
    return code;
}

int communicator_free(call_t *call)
{
    const void *place = (const void *)call->words[1];
    handle_t comm = place ? abi_load_handle(place, 0) : 0;
    communicator_t *communicator;

    if (lifecycle_stage != SERVING || comm == 0 || comm == abi.null_comm || comm == abi.world ||
        comm == abi.self)
        return forward(call);
    TRY(look_up(comm, &communicator));
    return communicator ? free_known(call, comm, communicator) : forward_free(call, comm, NULL);
}

int communicators_start(void)
{
    return mpi.Comm_create_keyval(copy_no_attribute, delete_attribute, &attribute_key, NULL);
}

/* The world's team is last. A rank that waits on another team, for a call that this one has
 * skipped, learns of that only when this one destroys it. */
int communicators_finish(void)
{
    communicator_t *world = NULL;
    tutti_status_t status;
    int code = MPI_SUCCESS;

    for (communicator_t *communicator = all; communicator; communicator = communicator->next) {
        communicator->next_attempt = NEVER;
        if (communicator->handle == abi.world)
            world = communicator;
        else if ((status = teams_destroy(communicator)) != TUTTI_OK)
            code = errors_raise_failure(communicator, communicator->handle, status);
    }
    if (world)
        code = teams_close_world(world) ?: code;
    mpi.Comm_free_keyval(&(int){attribute_key});
    return code;
}
