/* A memory component (MC) classifies, allocates and copies one type of memory. */
#ifndef TUTTI_MC_H
#define TUTTI_MC_H

#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The call's output outgrows the caches, and this copy's part of it will not be read again soon. */
#define TUTTI_COPY_STREAMING 0x1U

/* The two ranges do not overlap, and may have any alignment. The copy is over when it returns. */
typedef tutti_status_t (*tutti_copy_fn)(void *context, void *to, const void *from, size_t bytes,
                                        unsigned hints);

/* The copy within host memory, for any component to use in place of memcpy, which is many times
 * slower at some distances. It ignores `context`, and cannot fail. */
tutti_status_t tutti_copy_host(void *context, void *to, const void *from, size_t bytes,
                               unsigned hints);

typedef struct {
    tutti_component_t component;
    tutti_memory_t memory;

    /* One context for each team, used by one thread at a time. `settings` outlives it. */
    tutti_status_t (*open)(const void *settings, void **context);
    void (*close)(void *context);

    /* Whether the pointer is to this component's memory. Host memory is what no other claims. */
    bool (*owns)(void *context, const void *pointer);
    /* Aligned to 64 bytes at least. */
    tutti_status_t (*allocate)(void *context, size_t bytes, void **memory);
    void (*release)(void *context, void *memory);
    tutti_copy_fn copy;
} tutti_mc_t;

#ifdef __cplusplus
}
#endif

#endif
