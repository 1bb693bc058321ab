/* The simulated device under both stand-in drivers, each of which links a copy of it.
 *
 * Device pointers fault in the process. Queues run in order, late, and only while they are polled,
 * except that a thread runs them as far as their last flag.
 * What a real driver would refuse, the stand-in refuses with the vendor's code. What would be
 * undefined there is a violation here, which says what happened and aborts the process.
 *
 * Every function here but sim_lock needs the lock. */
#pragma once

#include "controls.h"

/* ---- Calls ---- */

int sim_lock(void); /* may be nested */
void sim_unlock(const int *unused);

/* Holds the lock until the end of the block. */
#define SIM_LOCKED const int sim_held __attribute__((cleanup(sim_unlock), unused)) = sim_lock()

typedef enum {
    SIM_PROCEED,
    SIM_FAIL,  /* the test wants this call to fail */
    SIM_FORKED /* the driver was started before a fork, and this is the child */
} sim_verdict_t;

/* Counts a call of the vendor's API. `name` lives for ever. */
sim_verdict_t sim_call(const char *name);

_Noreturn void sim_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A stand-in itself keeps `contexts`, `events` and `modules`. */
extern stand_in_counters_t sim_counters;

/* ---- Devices ---- */

void sim_start(void);
bool sim_started(void);
int sim_device_count(void);
bool sim_can_reach(int device, int peer);
/* Lets kernels on `device` use the memory of `peer`. Gives what the setting was before. */
bool sim_set_peer_access(int device, int peer, bool enabled);

/* ---- Memory ---- */

typedef enum { SIM_DEVICE, SIM_MANAGED, SIM_PINNED } sim_kind_t;

/* A piece of virtual memory. Peer access does not cover it. */
typedef struct {
    char *base;
    size_t bytes;
    unsigned devices; /* a bit for each that has access */
} sim_mapping_t;

enum { SIM_MOST_MAPPINGS = 8 };

typedef struct {
    sim_kind_t kind;
    int device;
    char *base;
    size_t bytes;
    uint64_t id;
    bool imported;
    int descriptor;   /* the memfd behind SIM_DEVICE memory that is not imported; else -1 */
    uint64_t origin;  /* for SIM_DEVICE memory, the same in all processes that map it */
    void *owner;      /* the stand-in's own, such as a context */
    unsigned flags;   /* likewise */
    char *backing;    /* where the bytes really are */
    uintptr_t source; /* of an import: its address in its owner */
    bool is_virtual;  /* then it is a reservation, of which only these exist */
    sim_mapping_t mappings[SIM_MOST_MAPPINGS];
} sim_allocation_t;

/* At the lowest free address. NULL when the device is full. */
sim_allocation_t *sim_allocate(sim_kind_t kind, int device, size_t bytes);
/* Frees or unimports. It is a violation if queued work uses the memory. */
void sim_free(sim_allocation_t *allocation);
/* The allocation that a pointer lies in, or NULL. */
sim_allocation_t *sim_find(const void *pointer);
/* The mapping that a pointer lies in, or NULL. */
sim_mapping_t *sim_find_mapping(const void *pointer);
/* Within an allocation, which thereby is virtual memory. NULL if the range is not free for it. */
sim_mapping_t *sim_map(const void *start, size_t bytes, unsigned devices);
/* One that has that owner, or NULL. */
sim_allocation_t *sim_find_owned(const void *owner);
/* Whether the range is pageable host memory, or lies within one live allocation. */
bool sim_range_is_valid(const void *pointer, size_t bytes);

typedef enum {
    SIM_IMPORTED,
    SIM_IMPORT_INVALID, /* the descriptor is no allocation's, or its owner has freed that */
    SIM_IMPORT_OWN,
    SIM_IMPORT_HIDDEN,
    SIM_IMPORT_UNREACHABLE
} sim_import_t;

/* Maps the allocation behind another process's `descriptor`, which stays the caller's, for use on
 * `device`. That enables peer access to where it lies. */
sim_import_t sim_import(int descriptor, int device, sim_allocation_t **allocation);
/* Whether another import is still open that had some of this one's addresses in their owner. */
bool sim_overlaps_stale(const sim_allocation_t *import);
/* An import of that origin, or NULL. */
sim_allocation_t *sim_find_import(uint64_t origin);

/* ---- Queues ---- */

typedef struct sim_queue sim_queue_t;

/* A place in a queue. It stays valid after the queue is gone, and a zeroed one has passed. */
typedef struct {
    sim_queue_t *queue;
    uint64_t position;
} sim_point_t;

typedef struct {
    const void *pointer;
    size_t bytes;
} sim_range_t;

/* `addresses` has, for each range of the launch, where the host finds it. */
typedef void (*sim_kernel_fn)(void *arguments, void *const *addresses);

sim_queue_t *sim_queue_create(int device);
void sim_queue_destroy(sim_queue_t *queue); /* its work still runs, if something waits for it */

/* Each stand-in defines this: the queue behind a stream of its API. */
sim_queue_t *sim_queue_of(void *stream);

/* A range that is not valid is a violation, as are ranges that overlap. True: it is pageable
 * memory, or both ends are the host's. */
bool sim_copy(sim_queue_t *queue, void *to, const void *from, size_t bytes);
/* Copies `arguments` and `ranges`, which are all that the kernel touches. Pageable memory, or that
 * of a device without peer access, is a violation. The kernel runs in the default float mode. */
void sim_launch(sim_queue_t *queue, sim_kernel_fn kernel, const void *arguments, size_t bytes,
                const sim_range_t *ranges, int range_count);
/* Later work on `queue` waits for `point`. */
void sim_wait(sim_queue_t *queue, sim_point_t point);

/* Flags lie in pinned memory. A wait is until (int64_t)(*flag - value) >= 0. */
void sim_write_flag(sim_queue_t *queue, uint32_t *flag, uint32_t value);
void sim_await_flag(sim_queue_t *queue, const uint64_t *flag, uint64_t value);
/* The device's thread calls it when the queue gets there. It must not call the driver. */
void sim_call_back(sim_queue_t *queue, void (*function)(void *), void *argument);

/* Blocks while a queue that has flags is full, and so does every other thread's call meanwhile. */
void sim_make_room(const sim_queue_t *queue);
/* For a call that allocates or loads: it may have to wait for all work that has flags. */
void sim_await_flags(void);

/* The end of the work that is queued now. */
sim_point_t sim_end(sim_queue_t *queue);
/* The same, as an event has it: even on an idle queue it passes only once it is polled. */
sim_point_t sim_mark(sim_queue_t *queue);

bool sim_passed(sim_point_t point); /* runs nothing */
/* Whether it has passed. If not, runs one piece of the work that it waits for. */
bool sim_poll(sim_point_t point);

/* These three block, and drop the lock while the test holds a queue. */
void sim_finish(sim_point_t point);
void sim_synchronise_device(int device);
/* For a call that may synchronise the device: counts as that, waits for spinning kernels, and runs
 * nothing, since the caller may not rely on it. */
void sim_stall(void);
