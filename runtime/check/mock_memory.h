/* One rank's MCs and ECs, of the host and of a device. They move symbols, and do the worst that
 * their contracts allow: the device's queue runs only as far as a mark that is being waited for,
 * and only when it is told to. Neither reaches the other's memory, but by the device MC's copy. */
#pragma once

#include <tutti/ec.h>

#include "check/check.h"

/* A symbol; a hash of where in its tree the value was compressed, which is 0 for nowhere; and the
 * element's position in the ranks' data. */
typedef uint64_t element_t;

enum { ROUNDING_BITS = 8, POSITION_BITS = 64 - SYMBOL_BITS - ROUNDING_BITS };

#define POSITION_MASK ((UINT64_C(1) << POSITION_BITS) - 1)
#define ROUNDING_MASK (((UINT64_C(1) << ROUNDING_BITS) - 1) << POSITION_BITS)

/* Neighbours have one symbol, so the first stands for both. */
enum { MOCK_GROUP_ELEMENTS = 2 };

#define GARBAGE UINT64_MAX

static inline element_t element_of(symbol_t symbol, size_t position)
{
    return symbol << (64 - SYMBOL_BITS) | position;
}

static inline symbol_t element_symbol(element_t element)
{
    return element >> (64 - SYMBOL_BITS);
}

static inline void poison(void *memory, size_t bytes)
{
    if (bytes > 0)
        memset(memory, (unsigned char)GARBAGE, bytes);
}

static inline bool overlap(const void *a, const void *b, size_t bytes)
{
    return (uintptr_t)a < (uintptr_t)b + bytes && (uintptr_t)b < (uintptr_t)a + bytes;
}

/* A device's address is that of host memory, with a bit that no real address has. */
#define MOCK_DEVICE_MEMORY ((tutti_memory_t)(TUTTI_MEMORY_HOST + 1))
#define DEVICE_BIT ((uintptr_t)1 << 62)

static inline bool is_device_address(const void *address)
{
    return (uintptr_t)address & DEVICE_BIT;
}

static inline void *device_address(const void *address)
{
    return (void *)((uintptr_t)address | DEVICE_BIT);
}

static inline void *host_address(const void *address)
{
    return (void *)((uintptr_t)address & ~DEVICE_BIT);
}

typedef struct {
    tutti_fold_t fold; /* a copy has no inputs, and `from` */
    const void *from;
    size_t first_input;
    tutti_compressed_fold_t compressed; /* in place of `fold`, if it has an output */
} queued_work_t;

typedef struct {
    /* The owner zeroes the whole, and sets these. */
    tutti_allocation_t buffers; /* the caller's, at their host address */
    bool refuses_imports, refuses_exports;

    ARRAY(queued_work_t) queue;
    ARRAY(const void *) inputs;
    size_t ran, awaited; /* counts of work; `awaited` is the earliest mark's, or 0 */
} mock_memory_t;

/* A find_component_fn, whose owner is a mock_memory_t. */
tutti_status_t mock_memory_find(void *memory, tutti_kind_t kind, tutti_memory_t type,
                                const void **descriptor, const void **settings);

/* Runs the queue up to the earliest mark that has been waited for, if there is one. */
void mock_memory_run_queue(mock_memory_t *memory);

void mock_memory_free(mock_memory_t *memory);
