/* The simulated device's queues. Work runs only when something polls a point behind it, which
 * thread.c does for flags and callbacks. */
#include "internal.h"

#include <fenv.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUEUES = 1024 };

typedef enum {
    WORK_WAIT,
    WORK_COPY,
    WORK_KERNEL,
    WORK_SPIN,
    WORK_WRITE,
    WORK_FLAG,
    WORK_CALL
} work_kind_t;

typedef struct work {
    struct work *next;
    work_kind_t kind;
    sim_point_t awaited;
    sim_point_t ahead; /* in its hardware queue */
    uint64_t value;    /* of a flag */
    void (*function)(void *), *function_argument;
    uint64_t era; /* a kernel spins until the test starts the next */
    stand_in_copy_t copy;
    sim_kernel_fn kernel;
    void *arguments, **addresses;
    int range_count;
    sim_range_t ranges[];
} work_t;

/* The counts go on when a slot is used again, so that old points stay passed. */
struct sim_queue {
    bool live;
    int device;
    uint64_t queued, done;
    size_t prompt; /* its work from WORK_WRITE on */
    work_t *first, *last;
};

static sim_queue_t queues[MAX_QUEUES];
static int slots_used;
static uint64_t era;
static bool spinning, all_held, is_serial;
static sim_point_t latest;
static size_t prompt;
static stand_in_observer_fn observer;
static void *observer_context;

sim_queue_t *sim_queue_create(int device)
{
    int slot = 0;

    while (slot < slots_used && (queues[slot].live || queues[slot].first))
        slot++;
    if (slot == MAX_QUEUES)
        sim_violation("there are %d queues; some must have leaked", slot);
    slots_used += slot == slots_used;
    queues[slot].live = true;
    queues[slot].device = device;
    sim_counters.queues++;
    return &queues[slot];
}

void sim_queue_destroy(sim_queue_t *queue)
{
    if (!queue->live)
        sim_violation("a queue is destroyed twice");
    queue->live = false;
    sim_counters.queues--;
    /* Marks alone would keep the slot for ever. */
    while (queue->first && queue->first->kind == WORK_WAIT && !all_held &&
           sim_passed(queue->first->awaited) && sim_passed(queue->first->ahead))
        sim_poll(sim_end(queue));
}

int sim_queue_device(const sim_queue_t *queue)
{
    return queue->device;
}

/* ---- Adding work ---- */

static work_t *append(sim_queue_t *queue, work_kind_t kind, const sim_range_t *ranges, int count)
{
    work_t *work = sim_zeroed(sizeof *work + count * (sizeof *ranges + sizeof(void *)));

    if (!queue->live)
        sim_violation("work joins a queue that was destroyed");
    work->kind = kind;
    work->range_count = count;
    work->addresses = (void **)&work->ranges[count];
    for (int i = 0; i < count; i++) {
        work->ranges[i] = ranges[i];
        work->addresses[i] = sim_resolve(ranges[i].pointer, ranges[i].bytes,
                                         kind == WORK_COPY     ? "a copy"
                                         : kind == WORK_KERNEL ? "a kernel"
                                                               : "a flag");
    }
    *(queue->first ? &queue->last->next : &queue->first) = work;
    queue->last = work;
    queue->queued++;
    sim_counters.queued++;
    if (is_serial) {
        work->ahead = latest;
        latest = sim_end(queue);
    }
    if (kind >= WORK_WRITE) {
        queue->prompt++;
        prompt++;
        sim_wake_thread();
    }
    return work;
}

static bool on_device(const sim_allocation_t *allocation)
{
    return allocation && allocation->kind != SIM_PINNED;
}

bool sim_copy(sim_queue_t *queue, void *to, const void *from, size_t bytes)
{
    const sim_allocation_t *target = sim_find(to), *source = sim_find(from);
    direction_t direction = 2 * on_device(source) + on_device(target);
    bool pageable = !target || !source || direction == HOST_TO_HOST;

    if (bytes == 0)
        return false;
    if ((uintptr_t)to - (uintptr_t)from < bytes || (uintptr_t)from - (uintptr_t)to < bytes)
        sim_violation("a copy of %zu bytes from %p to %p overlaps itself", bytes, from, to);

    work_t *work = append(queue, WORK_COPY, (sim_range_t[]){{to, bytes}, {from, bytes}}, 2);

    work->copy = (stand_in_copy_t){direction, to, from, bytes, false};
    sim_counters.copies[direction]++;
    sim_counters.copied_bytes[direction] += bytes;
    sim_counters.pageable_copies += pageable;
    if (observer)
        observer(&work->copy, observer_context);
    return pageable;
}

void *sim_touch(int device, const void *pointer, size_t bytes)
{
    void *address = sim_resolve(pointer, bytes, "a kernel");
    const sim_allocation_t *allocation = sim_find(pointer);

    if (!allocation)
        sim_violation("a kernel uses pageable host memory at %p", pointer);
    if (allocation->is_virtual && !sim_is_mapped(allocation, pointer, bytes, 1U << device))
        sim_violation("a kernel on device %d uses virtual memory without access to it", device);
    if (allocation->kind == SIM_DEVICE && !sim_has_peer_access(device, allocation->device))
        sim_violation("a kernel on device %d uses memory of device %d without peer access", device,
                      allocation->device);
    if (allocation->kind == SIM_PINNED)
        sim_counters.kernel_host_bytes += bytes;
    return address;
}

void sim_launch(sim_queue_t *queue, sim_kernel_fn kernel, const void *arguments, size_t bytes,
                const sim_range_t *ranges, int range_count)
{
    work_t *work = append(queue, WORK_KERNEL, ranges, range_count);

    for (int i = 0; i < range_count; i++)
        sim_touch(queue->device, ranges[i].pointer, ranges[i].bytes);
    work->kernel = kernel;
    work->arguments = memcpy(sim_zeroed(bytes ?: 1), arguments, bytes);
    sim_counters.launches++;
}

void sim_wait(sim_queue_t *queue, sim_point_t point)
{
    if (!sim_passed(point))
        append(queue, WORK_WAIT, NULL, 0)->awaited = point;
}

void sim_write_flag(sim_queue_t *queue, uint32_t *flag, uint32_t value)
{
    append(queue, WORK_WRITE, &(sim_range_t){flag, sizeof *flag}, 1)->value = value;
}

void sim_await_flag(sim_queue_t *queue, const uint64_t *flag, uint64_t value)
{
    append(queue, WORK_FLAG, &(sim_range_t){flag, sizeof *flag}, 1)->value = value;
}

void sim_call_back(sim_queue_t *queue, void (*function)(void *), void *argument)
{
    work_t *work = append(queue, WORK_CALL, NULL, 0);

    work->function = function;
    work->function_argument = argument;
}

sim_point_t sim_end(sim_queue_t *queue)
{
    return (sim_point_t){queue, queue->queued};
}

sim_point_t sim_mark(sim_queue_t *queue)
{
    /* Marks in a row share a place, so those that nobody polls do not pile up. */
    if (!queue->first || queue->last->kind != WORK_WAIT)
        append(queue, WORK_WAIT, NULL, 0);
    return sim_end(queue);
}

/* ---- Running it ---- */

static void perform(work_t *work)
{
    fenv_t callers;

    for (int i = 0; i < work->range_count; i++) {
        const sim_allocation_t *allocation = sim_find(work->ranges[i].pointer);

        sim_counters.stale_uses += allocation && sim_is_stale(allocation);
    }
    if (work->kind == WORK_COPY) {
        memcpy(work->addresses[0], work->addresses[1], work->copy.bytes);
        work->copy.done = true;
        if (observer)
            observer(&work->copy, observer_context);
    } else if (work->kind == WORK_KERNEL) {
        fegetenv(&callers);
        fesetenv(FE_DFL_ENV);
        work->kernel(work->arguments, work->addresses);
        fesetenv(&callers);
    } else if (work->kind == WORK_WRITE) {
        __atomic_store_n((uint32_t *)work->addresses[0], (uint32_t)work->value, __ATOMIC_RELEASE);
    } else if (work->kind == WORK_FLAG) {
        /* ThreadSanitizer pairs a release only with an acquire at the same address. */
        __atomic_load_n((uint32_t *)work->addresses[0] + 1, __ATOMIC_ACQUIRE);
    } else if (work->kind == WORK_CALL) {
        work->function(work->function_argument);
    }
}

static bool is_held(const work_t *work)
{
    if (work->kind == WORK_SPIN)
        return work->era == era;
    if (work->kind == WORK_CALL)
        return !sim_is_own_thread();
    if (all_held && work->kind != WORK_WAIT)
        return true;
    return work->kind == WORK_FLAG &&
           (int64_t)(__atomic_load_n((uint64_t *)work->addresses[0], __ATOMIC_ACQUIRE) -
                     work->value) < 0;
}

/* Runs the first work of the queue, or of the one that this waits for. False if that is held. */
static bool step(sim_queue_t *queue)
{
    while (!sim_passed(queue->first->awaited) || !sim_passed(queue->first->ahead))
        queue =
            (sim_passed(queue->first->awaited) ? queue->first->ahead : queue->first->awaited).queue;

    work_t *work = queue->first;

    if (is_held(work))
        return false;
    perform(work);
    queue->prompt -= work->kind >= WORK_WRITE;
    prompt -= work->kind >= WORK_WRITE;
    queue->first = work->next;
    queue->done++;
    sim_counters.queued--;
    free(work->arguments);
    free(work);
    return true;
}

bool sim_passed(sim_point_t point)
{
    return !point.queue || point.queue->done >= point.position;
}

bool sim_poll(sim_point_t point)
{
    if (sim_passed(point))
        return true;
    step(point.queue);
    return false;
}

void sim_finish(sim_point_t point)
{
    for (int64_t since = 0; !sim_passed(point);)
        if (!step(point.queue))
            sim_pause(&since);
}

size_t sim_prompt_work(const sim_queue_t *queue)
{
    return queue ? queue->prompt : prompt;
}

size_t sim_backlog(const sim_queue_t *queue)
{
    return queue->queued - queue->done;
}

void sim_run_prompt_work(void)
{
    for (int slot = 0; slot < slots_used; slot++)
        while (queues[slot].prompt > 0 && step(&queues[slot]))
            continue;
}

void sim_stall(void)
{
    sim_counters.device_synchronisations++;
    for (int64_t since = 0; spinning || prompt > 0;)
        sim_pause(&since);
}

void sim_synchronise_device(int device)
{
    sim_stall();
    for (int slot = 0; slot < slots_used; slot++)
        if (queues[slot].device == device)
            sim_finish(sim_end(&queues[slot]));
}

bool sim_is_in_use(const sim_allocation_t *allocation)
{
    for (int slot = 0; slot < slots_used; slot++)
        for (const work_t *work = queues[slot].first; work; work = work->next)
            for (int i = 0; i < work->range_count; i++)
                if (sim_find(work->ranges[i].pointer) == allocation)
                    return true;
    return false;
}

/* ---- Controls ---- */

void sim_observe(stand_in_observer_fn new_observer, void *context)
{
    observer = new_observer;
    observer_context = context;
}

void sim_hold(sim_queue_t *queue)
{
    spinning = true;
    if (queue)
        append(queue, WORK_SPIN, NULL, 0)->era = era;
    else
        all_held = true;
}

void sim_serialise(void)
{
    is_serial = true;
}

void sim_let_go(void)
{
    era++;
    spinning = all_held = false;
}
