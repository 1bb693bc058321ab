/* What the plugin knows of each communicator. MPI lets one thread at a time make collectives on a
 * communicator, so only `handle` is shared. */
#pragma once

#include "call.h"
#include "collectives/repeats.h"
#include "sites.h"

#define NEVER UINT64_MAX

typedef struct mpi_ops mpi_ops_t;

/* Its memory is used again but never freed, so a stale entry of the cache can be read. */
typedef struct communicator {
    _Atomic handle_t handle; /* 0 once MPI_Comm_free has begun */
    tutti_team_t *team;      /* NULL: its calls go to the MPI */
    int rank, size;
    uint64_t calls;
    uint64_t next_attempt; /* the call before which the ranks next consider a team, or NEVER */
    const char *maker;     /* the function that made it, if the plugin saw that */
    bool is_parent_of_idup;
    bool is_described, has_failed, is_being_freed;

    /* These come and go with the team. */
    handle_t progress_request;
    int *world_ranks;
    size_t *arrays; /* four of `size` entries, for a call's counts and offsets */
    repeat_t *repeats;
    mpi_ops_t *mpi_ops;
    sites_t sites;

    struct communicator *next, *next_unused;
} communicator_t;

int communicators_start(void);
int communicators_finish(void); /* gives the code of an error that it has raised */

enum { CACHE_BITS = 8 };

extern communicator_t *_Atomic communicator_cache[1 << CACHE_BITS]
    __attribute__((visibility("hidden")));

static inline communicator_t *_Atomic *communicator_cache_entry(handle_t comm)
{
    return &communicator_cache[comm * UINT64_C(0x9E3779B97F4A7C15) >> (64 - CACHE_BITS)];
}

static inline communicator_t *communicator_cached(handle_t comm)
{
    communicator_t *cached = *communicator_cache_entry(comm);

    return cached && comm != 0 && cached->handle == comm ? cached : NULL;
}

/* Gives NULL for one that MPI alone is to deal with, such as MPI_COMM_NULL. */
int communicator_find(handle_t comm, communicator_t **found);

/* These handle the functions that make and free communicators. */
int communicator_make(call_t *call);
int communicator_start_dup(call_t *call);
int communicator_merge(call_t *call);
int communicator_free(call_t *call);

typedef struct {
    char text[MPI_MAX_OBJECT_NAME + 32];
} title_t;

title_t communicator_title(handle_t comm, const char *maker);
