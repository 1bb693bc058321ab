/* How a test steers and watches a stand-in driver. Each stand-in library exports one symbol for it,
 * `const stand_in_t stand_in_controls`. All of it is per process, and safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STAND_IN_SYMBOL "stand_in_controls"

/* Devices 0 to 3 reach one another, as do 4 and 5. The variable STAND_IN_DEVICES gives another
 * count, from 0 to STAND_IN_MAX_DEVICES, when the driver starts. */
enum { STAND_IN_DEVICES = 6, STAND_IN_ISLAND = 4, STAND_IN_MAX_DEVICES = 16 };

enum { STAND_IN_FIRST_BUS = 0xa0 }; /* device 1 is the PCI function 0000:a1:00.0 */

/* Managed memory counts as the device's. */
typedef enum { HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE } direction_t;

typedef struct {
    /* Totals. */
    int64_t calls, allocations, frees, handles_opened, launches;
    int64_t copies[4], copied_bytes[4]; /* by direction_t */
    int64_t pageable_copies;            /* also between host buffers; CUDA blocks in these */
    int64_t kernel_host_bytes;          /* pinned memory that kernels read or wrote */
    int64_t device_synchronisations;    /* also calls that imply one, such as cuMemFree */
    int64_t full_queues;                /* calls that have had to wait for room */
    int64_t stale_uses;                 /* work on a mapping whose owner had freed the memory */

    /* What is held now. */
    int64_t device_bytes, pinned_bytes, imported_bytes;
    int64_t handles_open, contexts, queues, events, modules, user_objects;
    int64_t queued; /* work that has yet to run */

    int64_t peak_device_bytes, peak_pinned_bytes, peak_handles_open;
} stand_in_counters_t;

typedef struct {
    direction_t direction;
    void *to;
    const void *from;
    size_t bytes;
    bool done; /* false as it joins its queue, and true once it has run */
} stand_in_copy_t;

typedef void (*stand_in_observer_fn)(const stand_in_copy_t *copy, void *context);

typedef struct {
    stand_in_counters_t (*counters)(void);
    void (*reset_peaks)(void);
    void (*observe)(stand_in_observer_fn observer, void *context); /* NULL ends it */

    /* Fails the nth call from now, counting from 1, of that name or with NULL of any. 0 disarms it.
     * A call that gives something back to the driver does so even as it fails. */
    void (*fail)(const char *name, int64_t nth);
    /* The name of the call that has failed since `fail`, or NULL. */
    const char *(*failed)(void);
    /* From now on this process opens no handle of memory on that device, as if it were not in its
     * CUDA_VISIBLE_DEVICES or its cgroup. */
    void (*hide)(int device);
    /* The bytes that each device has; at first 4 GiB. */
    void (*set_capacity)(size_t bytes);

    /* Queues a spinning kernel on a stream of the vendor's API. It also blocks every call that
     * synchronises the device. A call that is blocked for 20 s aborts the process. */
    void (*hold)(void *stream);
    /* The same, with a kernel that leaves no room for work on any queue. */
    void (*hold_all)(void);
    void (*let_go)(void);
    /* From now on all streams share one hardware queue, as under CUDA_DEVICE_MAX_CONNECTIONS=1. So
     * work waits for all that was queued before it. */
    void (*serialise)(void);

    /* For a TL that reaches the device as an RDMA card would: a copy between any two kinds of
     * memory, at once, which is no device work and is not counted. */
    void (*transfer)(void *to, const void *from, size_t bytes);
    bool (*is_device_memory)(const void *pointer);
} stand_in_t;
