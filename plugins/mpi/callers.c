/* Asks the dynamic linker once for each place from which a function is called. */
#include "callers.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lifecycle.h"

enum { BUCKET_BITS = 10 };

typedef struct caller {
    struct caller *next;
    const void *address;
    const function_t *function;
    bool by_public_name;
    mpi_fn other;
} caller_t;

static caller_t *_Atomic buckets[1 << BUCKET_BITS];

static mpi_fn resolve(const call_t *call, bool by_public_name)
{
    char name[64];

    snprintf(name, sizeof name, "%s%s%s", by_public_name ? "" : "P", call->function->name,
             call->function->plain ? "_c" : "");

    void *scope = library_find_scope(call->caller, name);
    mpi_fn meant = library_symbol_in(scope, name);

    if (!meant)
        return NULL;
    lifecycle_examine(scope, meant);
    return lifecycle_stage != NO_KNOWN_MPI &&
                   strcmp(library_path_of(meant), library_path_of(mpi.Test)) == 0
               ? NULL
               : meant;
}

/* Threads that race may each add the same entry. */
mpi_fn callers_find_other(const call_t *call, bool by_public_name)
{
    caller_t *_Atomic *bucket =
        &buckets[(word_t)call->caller * UINT64_C(0x9E3779B97F4A7C15) >> (64 - BUCKET_BITS)];
    caller_t *entry;

    for (entry = *bucket; entry; entry = entry->next)
        if (entry->address == call->caller && entry->function == call->function &&
            entry->by_public_name == by_public_name)
            return entry->other;

    mpi_fn other = resolve(call, by_public_name);

    if ((entry = malloc(sizeof *entry))) {
        *entry = (caller_t){*bucket, call->caller, call->function, by_public_name, other};
        while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
            continue;
    }
    return other;
}
