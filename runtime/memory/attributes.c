/* Classifies a call's buffers, chooses their device context, and orders the call after the caller's
 * stream. */
#include "memory/attributes.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/libraries.h"
#include "base/report.h"
#include "base/types.h"

/* ---- Drivers ---- */

static tutti_library_watch_t driver_watch;

__attribute__((noinline)) static void look_for_drivers(void)
{
    const char *names[memory_count];

    for (int memory = 0; memory < memory_count; memory++)
        names[memory] = memory_info[memory].driver;
    tutti_watch_libraries(&driver_watch, names, memory_count);
}

unsigned loaded_drivers(void)
{
    if (libraries_loads() != __atomic_load_n(&driver_watch.loads, __ATOMIC_ACQUIRE))
        look_for_drivers();
    return __atomic_load_n(&driver_watch.found, __ATOMIC_RELAXED);
}

bool driver_is_loaded(void)
{
    return __atomic_load_n(&driver_watch.found, __ATOMIC_RELAXED) || loaded_drivers();
}

/* ---- Buffers ---- */

/* The kernel reads the signal set before it refuses the made-up `how`, and changes nothing. */
static bool host_can_read(const void *pointer)
{
    uintptr_t word = (uintptr_t)pointer & ~(uintptr_t)7;

    return syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) == 0 || errno != EFAULT;
}

static size_t bytes_from(const tutti_allocation_t *allocation, const void *start)
{
    return allocation->bytes - ((uintptr_t)start - (uintptr_t)allocation->base);
}

static tutti_status_t classify(device_contexts_t *contexts, unsigned candidates,
                               const void *pointer, tutti_memory_t *memory,
                               tutti_allocation_t *allocation)
{
    for (*memory = TUTTI_MEMORY_HOST + 1; (int)*memory < memory_count; ++*memory) {
        device_context_t *classifier = NULL;

        if (candidates >> *memory & 1)
            TRY(contexts_classifier(contexts, *memory, &classifier));
        if (classifier)
            TRY(classifier->mc->classify(classifier->mc_context, pointer, allocation));
        if (allocation->residence != TUTTI_RESIDENCE_HOST)
            return TUTTI_OK;
    }
    *memory = TUTTI_MEMORY_HOST;
    return TUTTI_OK;
}

static tutti_status_t check_host_buffer(const buffer_range_t *buffer, tutti_memory_t declared)
{
    if (declared != TUTTI_MEMORY_AUTO)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "%s (%p) is not %s memory, as the call says; has it been freed?",
                          buffer->name, buffer->start, memory_info[declared].name);
    if (!host_can_read(buffer->start))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "%s (%p) is neither host memory nor known to a memory component; has it "
                          "been freed? `tutti info` lists the components",
                          buffer->name, buffer->start);
    return TUTTI_OK;
}

/* Not for pinned memory, whose neighbouring ranges may have been pinned one by one. */
static tutti_status_t check_length(const buffer_range_t *buffer, tutti_memory_t memory,
                                   const tutti_allocation_t *allocation)
{
    if (buffer->bytes <= bytes_from(allocation, buffer->start))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_INVALID,
                      "%s is shorter than the count: it needs %zu bytes, and its %s allocation "
                      "ends %zu bytes after %p",
                      buffer->name, buffer->bytes, memory_info[memory].name,
                      bytes_from(allocation, buffer->start), buffer->start);
}

/* ---- The device context ---- */

static tutti_status_t work_on_host(buffer_attributes_t *attributes, device_contexts_t *contexts)
{
    const route_t *loopback = route_to_peer(contexts->params.routes, contexts->params.rank);

    if (!(loopback->memories >> attributes->memory & 1))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the team may do no device work, and tl/%s does not reach %s memory",
                          loopback->tl->component.name, memory_info[attributes->memory].name);
    attributes->device = &contexts->host;
    return TUTTI_OK;
}

static int choose_ordinal(const buffer_attributes_t *attributes, const device_contexts_t *contexts)
{
    int ordinal = contexts->params.device.ordinal;

    if (contexts->params.device.memory > TUTTI_MEMORY_HOST)
        return ordinal;
    /* Pinned memory names no device, and is not worth opening another for. */
    for (const device_context_t *device = contexts->host.next; device; device = device->next)
        if (device->attached && device->mc->memory == attributes->memory)
            ordinal = device->device.ordinal;
    for (int i = BUFFER_SRC; i <= BUFFER_DST; i++)
        if (attributes_on_device(attributes, i) && attributes->allocations[i].device >= 0)
            ordinal = attributes->allocations[i].device;
    return ordinal;
}

static tutti_status_t check_reach(const device_context_t *device, const buffer_range_t *buffer,
                                  tutti_allocation_t *allocation)
{
    const tutti_mc_device_t *mc = &device->mc->device;
    int ordinal = device->device.ordinal;
    tutti_status_t status = TUTTI_OK;

    if (allocation->device != ordinal)
        status = mc->reach(device->mc_context, allocation->device);
    if (status == TUTTI_OK && mc->span &&
        (!allocation->exportable || buffer->bytes > bytes_from(allocation, buffer->start)))
        status = mc->span(device->mc_context, buffer->start, buffer->bytes, allocation);
    if (status != TUTTI_ERR_UNSUPPORTED)
        return status;
    return tutti_fail(TUTTI_ERR_INVALID,
                      "%s is on %s device %d, which is unreachable from device %d, where the call "
                      "runs: %s",
                      buffer->name, memory_info[device->mc->memory].name, allocation->device,
                      ordinal, tutti_last_error());
}

static tutti_status_t work_on_device(buffer_attributes_t *attributes, device_contexts_t *contexts,
                                     const buffer_range_t buffers[2])
{
    tutti_memory_t memory = attributes->memory, teams = contexts->params.device.memory;
    int ordinal = choose_ordinal(attributes, contexts);
    device_context_t *device;

    if (teams > TUTTI_MEMORY_HOST && teams != memory)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "the team is on a %s device, and the call has %s memory",
                          memory_info[teams].name, memory_info[memory].name);

    /* A context that is half open cannot be tried again. */
    tutti_status_t status = contexts_attach(contexts, memory, ordinal, &device);
    if (status != TUTTI_OK)
        return status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED ? TUTTI_ERR_SYSTEM
                                                                              : status;

    for (int i = BUFFER_SRC; i <= BUFFER_DST; i++)
        if (attributes->allocations[i].residence == TUTTI_RESIDENCE_DEVICE)
            TRY(check_reach(device, &buffers[i], &attributes->allocations[i]));
    attributes->device = device;
    return TUTTI_OK;
}

static tutti_status_t check_served(device_contexts_t *contexts, tutti_memory_t declared)
{
    device_context_t *classifier;

    TRY(contexts_classifier(contexts, declared, &classifier));
    return classifier ? TUTTI_OK
                      : tutti_fail(TUTTI_ERR_UNSUPPORTED,
                                   "no MC serves %s memory; see TUTTI_MCS and `tutti info`",
                                   memory_info[declared].name);
}

tutti_status_t attributes_classify(buffer_attributes_t *attributes, device_contexts_t *contexts,
                                   tutti_memory_t declared, unsigned drivers,
                                   const buffer_range_t buffers[2])
{
    bool no_device_work = contexts->params.no_device_work;
    unsigned candidates = declared == TUTTI_MEMORY_AUTO   ? drivers
                          : declared == TUTTI_MEMORY_HOST ? 0
                                                          : 1U << declared;
    /* Pinned memory is left to the host, unless the call has a stream to wait for. */
    bool takes_pinned = declared != TUTTI_MEMORY_AUTO || (attributes->stream && !no_device_work);

    *attributes = (buffer_attributes_t){.memory = TUTTI_MEMORY_HOST, .stream = attributes->stream};
    if (declared > TUTTI_MEMORY_HOST)
        TRY(check_served(contexts, declared));
    for (int i = BUFFER_SRC; candidates && i <= BUFFER_DST; i++) {
        tutti_memory_t memory;

        if (buffers[i].bytes == 0)
            continue;
        TRY(classify(contexts, candidates, buffers[i].start, &memory, &attributes->allocations[i]));
        if (memory == TUTTI_MEMORY_HOST) {
            TRY(check_host_buffer(&buffers[i], declared));
            continue;
        }
        if (!attributes_on_device(attributes, i) && !takes_pinned)
            continue;
        if (attributes->memory != TUTTI_MEMORY_HOST && attributes->memory != memory)
            return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                              "src is %s memory and dst is %s memory; one call takes one vendor's",
                              memory_info[attributes->memory].name, memory_info[memory].name);
        attributes->memory = memory;
    }
    if (attributes->memory == TUTTI_MEMORY_HOST)
        return TUTTI_OK;
    TRY(no_device_work ? work_on_host(attributes, contexts)
                       : work_on_device(attributes, contexts, buffers));
    for (int i = BUFFER_SRC; i <= BUFFER_DST; i++)
        if (attributes_on_device(attributes, i))
            TRY(check_length(&buffers[i], attributes->memory, &attributes->allocations[i]));
    return TUTTI_OK;
}

bool attributes_find_shared(buffer_attributes_t *attributes, device_context_t *host,
                            const buffer_range_t buffers[2])
{
    const tutti_mc_t *mc = host->mc;
    bool shared = mc->shared.allocate != NULL;

    *attributes = (buffer_attributes_t){host, .memory = TUTTI_MEMORY_HOST};
    for (int i = BUFFER_SRC; mc->shared.allocate && i <= BUFFER_DST; i++) {
        tutti_allocation_t *allocation = &attributes->allocations[i];

        if (buffers[i].bytes == 0)
            continue;

        bool found = mc->classify(host->mc_context, buffers[i].start, allocation) == TUTTI_OK;
        allocation->exportable = found && allocation->exportable &&
                                 buffers[i].bytes <= bytes_from(allocation, buffers[i].start) &&
                                 !mc->shared.is_secluded(buffers[i].start, buffers[i].bytes);
        shared &= allocation->exportable;
    }
    return shared;
}

/* ---- While the request runs ---- */

tutti_status_t attributes_mark_stream(buffer_attributes_t *attributes)
{
    const device_context_t *device = attributes->device;
    void *mark = NULL;

    if (device->attached)
        TRY(device->mc->device.mark(device->mc_context, attributes->stream, &mark));
    attributes->stream_mark = mark;
    return TUTTI_OK;
}

void attributes_release(buffer_attributes_t *attributes)
{
    device_context_t *device = attributes->device;

    if (attributes->stream_mark && array_push(&device->stream_marks, attributes->stream_mark))
        attributes->stream_mark = NULL;
    device_unmark(device, &attributes->stream_mark);
    for (size_t i = 0; i < COUNT_OF(attributes->pieces); i++) {
        staged_t *piece = &attributes->pieces[i];

        device_unmark(device, &piece->mark);
        if (piece->pageable)
            free(piece->pinned);
        else if (piece->pinned && !device->stuck)
            device->mc->release(device->mc_context, piece->pinned);
        *piece = (staged_t){0};
    }
    device->piece_bytes -= attributes->pinned_bytes;
    attributes->pinned_bytes = attributes->staged_bytes = 0;
}
