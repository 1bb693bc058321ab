/* Opens, drains and closes device contexts. */
#include "memory/contexts.h"

#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/report.h"
#include "base/types.h"

/* A queue holds a few tiles' work at most, unless something of the program's is in its way. */
#define DRAIN_TIMEOUT (300 * MILLISECOND)

/* Contexts that could not be closed, where a debugger or a leak checker finds them. */
static device_context_t *_Atomic abandoned;

/* ---- Opening ---- */

/* The context's `mc` stays NULL where there is none. */
static tutti_status_t open_mc(const memory_params_t *params, device_context_t *device,
                              tutti_memory_t memory)
{
    const void *found, *settings;

    device->scratch_bytes = params->scratch_bytes;
    TRY(params->find(params->owner, TUTTI_KIND_MC, memory, &found, &settings));
    if (found)
        TRY(((const tutti_mc_t *)found)->open(settings, &device->mc_context));
    device->mc = found;
    return TUTTI_OK;
}

static tutti_status_t open_ec(const memory_params_t *params, device_context_t *device)
{
    tutti_memory_t memory = device->mc->memory;
    const void *found, *settings;

    TRY(params->find(params->owner, TUTTI_KIND_EC, memory, &found, &settings));
    if (!found)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "no EC serves %s memory; see TUTTI_ECS and `tutti info`",
                          memory_info[memory].name);
    TRY(((const tutti_ec_t *)found)->open(settings, &device->ec_context));
    device->ec = found;
    return TUTTI_OK;
}

tutti_status_t contexts_open(device_contexts_t *contexts, const memory_params_t *params)
{
    device_context_t *device;

    *contexts =
        (device_contexts_t){*params, .host.loopback = {params->routes, .rank = params->rank}};
    TRY(open_mc(params, &contexts->host, TUTTI_MEMORY_HOST));
    if (!contexts->host.mc)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "no MC serves host memory; see TUTTI_MCS and `tutti info`");
    TRY(open_ec(params, &contexts->host));
    if (params->device.memory <= TUTTI_MEMORY_HOST || params->no_device_work)
        return TUTTI_OK;
    return contexts_attach(contexts, params->device.memory, params->device.ordinal, &device);
}

static tutti_status_t add(device_contexts_t *contexts, tutti_memory_t memory,
                          device_context_t **added)
{
    device_context_t *device = calloc(1, sizeof *device), *last = &contexts->host;

    *added = NULL;
    if (!device)
        return out_of_memory();

    tutti_status_t status = open_mc(&contexts->params, device, memory);
    if (!device->mc) {
        contexts->unserved |= status == TUTTI_OK ? 1U << memory : 0;
        free(device);
        return status;
    }
    device->host = &contexts->host;
    while (last->next)
        last = last->next;
    *added = last->next = device;
    return TUTTI_OK;
}

tutti_status_t contexts_classifier(device_contexts_t *contexts, tutti_memory_t memory,
                                   device_context_t **found)
{
    for (*found = contexts->host.next; *found; *found = (*found)->next)
        if ((*found)->mc->memory == memory)
            return TUTTI_OK;
    return contexts->unserved >> memory & 1 ? TUTTI_OK : add(contexts, memory, found);
}

tutti_status_t contexts_attach(device_contexts_t *contexts, tutti_memory_t memory, int ordinal,
                               device_context_t **found)
{
    device_context_t *device = contexts->host.next;

    while (device && (device->mc->memory != memory ||
                      (device->attached && device->device.ordinal != ordinal)))
        device = device->next;
    if (!device)
        TRY(add(contexts, memory, &device));
    if (!device)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "no MC serves %s memory; see TUTTI_MCS and `tutti info`",
                          memory_info[memory].name);
    *found = device;
    if (device->attached)
        return TUTTI_OK;

    device->device = (tutti_device_t){ordinal, .context = contexts->params.device.context};
    if (!contexts->params.only_copies)
        TRY(open_ec(&contexts->params, device));
    TRY(device->mc->device.attach(device->mc_context, &device->device));
    device->attached = true;
    return device->ec ? device->ec->attach(device->ec_context, &device->device) : TUTTI_OK;
}

/* ---- Closing ---- */

/* A queue that reports an error runs nothing more. One that is stuck gets a last look. */
static void drain(device_context_t *device)
{
    int64_t deadline = deadline_after(device->stuck ? MILLISECOND : DRAIN_TIMEOUT);
    tutti_status_t status;

    while ((status = device_fence(device)) == TUTTI_IN_PROGRESS && tutti_now() < deadline)
        sched_yield();
    device->stuck = status == TUTTI_IN_PROGRESS;
}

void contexts_drain(device_contexts_t *contexts)
{
    for (device_context_t *device = contexts->host.next; device; device = device->next)
        drain(device);
}

/* To free device memory is to wait for every stream, also one that a request has given up on. */
static void await_streams(device_context_t *device, int rank)
{
    int64_t deadline = deadline_after(DRAIN_TIMEOUT);

    for (size_t i = 0; i < device->stream_marks.count; i++) {
        void **mark = &device->stream_marks.items[i];
        tutti_status_t status;

        while ((status = device_passed(device, mark)) == TUTTI_IN_PROGRESS &&
               tutti_now() < deadline)
            sched_yield();
        if (status == TUTTI_IN_PROGRESS && !device->stuck)
            tutti_log(TUTTI_LOG_WARN,
                      "rank %d does not free its memory on %s device %d, since the stream of a "
                      "call that failed is still busy",
                      rank, memory_info[device->mc->memory].name, device->device.ordinal);
        device->stuck |= status == TUTTI_IN_PROGRESS;
        device_unmark(device, mark);
    }
    free(device->stream_marks.items);
}

void contexts_quiesce(device_contexts_t *contexts)
{
    int rank = contexts->params.rank;

    for (device_context_t *device = contexts->host.next; device; device = device->next) {
        if (device->stuck)
            drain(device);
        if (device->stuck)
            tutti_log(TUTTI_LOG_WARN,
                      "rank %d leaves work on %s device %d that has not run, and may yet write to "
                      "the buffers of the call that failed",
                      rank, memory_info[device->mc->memory].name, device->device.ordinal);
        await_streams(device, rank);
    }
}

void contexts_close(device_contexts_t *contexts)
{
    for (device_context_t *device = contexts->host.next, *next; device; device = next) {
        next = device->next;
        device_close(device);
        if (device->stuck)
            device->next = atomic_exchange(&abandoned, device);
        else
            free(device);
    }
    device_close(&contexts->host);
}
