/* Finds out where a call's buffers are, and which station works on them. */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/linkage.h"
#include "base/types.h"
#include "bridge/state.h"

/* ---- Drivers ---- */

static _Atomic unsigned long long libraries_seen;
static _Atomic unsigned drivers; /* a bit for each type of memory */

static int note_library(struct dl_phdr_info *library, size_t size, void *loads)
{
    const char *slash = strrchr(library->dlpi_name, '/');

    (void)size;
    *(unsigned long long *)loads = library->dlpi_adds;
    for (int memory = TUTTI_MEMORY_HOST + 1; memory < MEMORY_COUNT; memory++) {
        const char *driver = memory_info[memory].driver;

        if (strncmp(slash ? slash + 1 : library->dlpi_name, driver, strlen(driver)) == 0)
            drivers |= 1U << memory;
    }
    return 0;
}

static int has_news(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    return library->dlpi_adds == libraries_seen ? -1 : 1;
}

static unsigned loaded_drivers(void)
{
    unsigned long long loads = 0;

    if (linkage_iterate(has_news, NULL) > 0) {
        linkage_iterate(note_library, &loads);
        libraries_seen = loads;
    }
    return drivers;
}

bool driver_is_loaded(void)
{
    return drivers || loaded_drivers();
}

/* ---- Buffers ---- */

/* The kernel reads the signal set before it refuses the made-up `how`, and changes nothing. */
static bool host_can_read(const void *pointer)
{
    uintptr_t word = (uintptr_t)pointer & ~(uintptr_t)7;

    return syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) == 0 || errno != EFAULT;
}

static tutti_status_t classify(bridge_t *bridge, unsigned candidates, const void *pointer,
                               tutti_memory_t *memory, tutti_allocation_t *allocation)
{
    for (*memory = TUTTI_MEMORY_HOST + 1; *memory < (int)MEMORY_COUNT; ++*memory) {
        station_t *scout = NULL;

        if (candidates >> *memory & 1)
            TRY(station_scout(bridge, *memory, &scout));
        if (scout)
            TRY(scout->mc->classify(scout->mc_context, pointer, allocation));
        if (allocation->residence != TUTTI_RESIDENCE_HOST)
            return TUTTI_OK;
    }
    *memory = TUTTI_MEMORY_HOST;
    return TUTTI_OK;
}

static tutti_status_t check_buffer(const buffer_use_t *buffer, tutti_memory_t declared,
                                   tutti_memory_t memory, const tutti_allocation_t *allocation)
{
    size_t offset = (uintptr_t)buffer->start - (uintptr_t)allocation->base;

    if (memory != TUTTI_MEMORY_HOST) {
        /* Neighbouring ranges of one host buffer may have been pinned one by one. */
        if (!is_on_device(allocation) || buffer->bytes <= allocation->bytes - offset)
            return TUTTI_OK;
        return tutti_fail(TUTTI_ERR_INVALID,
                          "%s is shorter than the count: it needs %zu bytes, and its %s allocation "
                          "ends %zu bytes after %p",
                          buffer->name, buffer->bytes, memory_info[memory].name,
                          allocation->bytes - offset, buffer->start);
    }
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

/* ---- Stations ---- */

static tutti_status_t work_on_host(bridge_t *bridge, passage_t *passage)
{
    const route_t *loopback = route_to(bridge, bridge->params.rank);

    if (!route_reaches(loopback, passage->memory))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the team may do no device work, and tl/%s does not reach %s memory",
                          loopback->tl->component.name, memory_info[passage->memory].name);
    passage->station = &bridge->host;
    return TUTTI_OK;
}

static tutti_status_t work_on_device(bridge_t *bridge, const buffer_use_t buffers[2],
                                     passage_t *passage)
{
    const home_t *home = &bridge->params.home;
    const tutti_allocation_t *allocations = passage->allocations;
    int ordinal = home->ordinal;
    station_t *station;

    /* Pinned memory names no device, and is not worth opening another for. */
    for (station = bridge->host.next; station; station = station->next)
        if (station->queued && station->mc->memory == passage->memory)
            ordinal = station->device.ordinal;
    for (int i = BASE_SRC; i <= BASE_DST; i++)
        if (is_on_device(&allocations[i]) && allocations[i].device >= 0)
            ordinal = allocations[i].device;
    if (home->memory > TUTTI_MEMORY_HOST && home->memory != passage->memory)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "the team is on a %s device, and the call has %s memory",
                          memory_info[home->memory].name, memory_info[passage->memory].name);
    if (home->memory > TUTTI_MEMORY_HOST)
        ordinal = home->ordinal;

    /* A station that is half open cannot be tried again. */
    tutti_status_t status = station_on(bridge, passage->memory, ordinal, &station);
    if (status != TUTTI_OK)
        return status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED ? TUTTI_ERR_SYSTEM
                                                                              : status;

    for (int i = BASE_SRC; i <= BASE_DST; i++) {
        if (allocations[i].residence != TUTTI_RESIDENCE_DEVICE || allocations[i].device == ordinal)
            continue;
        status = station->mc->device.reach(station->mc_context, allocations[i].device);
        if (status == TUTTI_ERR_UNSUPPORTED)
            return tutti_fail(TUTTI_ERR_INVALID,
                              "%s is on %s device %d, which is unreachable from device %d, where "
                              "the call runs",
                              buffers[i].name, memory_info[passage->memory].name,
                              allocations[i].device, ordinal);
        TRY(status);
    }
    passage->station = station;
    return TUTTI_OK;
}

static tutti_status_t check_served(bridge_t *bridge, tutti_memory_t declared)
{
    station_t *scout;

    TRY(station_scout(bridge, declared, &scout));
    return scout ? TUTTI_OK
                 : tutti_fail(TUTTI_ERR_UNSUPPORTED,
                              "no MC serves %s memory; see TUTTI_MCS and `tutti info`",
                              memory_info[declared].name);
}

tutti_status_t passage_locate(bridge_t *bridge, tutti_memory_t declared,
                              const buffer_use_t buffers[2], passage_t *passage)
{
    unsigned candidates = declared == TUTTI_MEMORY_AUTO   ? loaded_drivers()
                          : declared == TUTTI_MEMORY_HOST ? 0
                                                          : 1U << declared;

    /* Pinned memory is left to the host, unless the call has a stream to wait for. */
    bool takes_pinned =
        declared != TUTTI_MEMORY_AUTO || (passage->stream && !bridge->params.no_device_work);

    *passage = (passage_t){.memory = TUTTI_MEMORY_HOST, .stream = passage->stream};
    if (declared > TUTTI_MEMORY_HOST)
        TRY(check_served(bridge, declared));
    for (int i = BASE_SRC; candidates && i <= BASE_DST; i++) {
        tutti_allocation_t *allocation = &passage->allocations[i];
        tutti_memory_t memory;

        if (buffers[i].bytes == 0)
            continue;
        TRY(classify(bridge, candidates, buffers[i].start, &memory, allocation));
        TRY(check_buffer(&buffers[i], declared, memory, allocation));
        if (memory == TUTTI_MEMORY_HOST || (!is_on_device(allocation) && !takes_pinned))
            continue;
        if (passage->memory != TUTTI_MEMORY_HOST && passage->memory != memory)
            return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                              "src is %s memory and dst is %s memory; one call takes one vendor's",
                              memory_info[passage->memory].name, memory_info[memory].name);
        passage->memory = memory;
    }
    if (passage->memory == TUTTI_MEMORY_HOST)
        return TUTTI_OK;
    return bridge->params.no_device_work ? work_on_host(bridge, passage)
                                         : work_on_device(bridge, buffers, passage);
}

bool passage_lends(const passage_t *passage)
{
    return passage->station && passage->station->queued;
}

tutti_status_t passage_kernel(const bridge_t *bridge, const station_t *station, tutti_dtype_t dtype,
                              tutti_op_t op, tutti_kernel_fn *kernel)
{
    if (!station)
        station = &bridge->host;
    *kernel = station->ec->kernel(station->ec_context, dtype, op);
    if (*kernel)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "ec/%s cannot %s %s here", station->ec->component.name,
                      tutti_op_name(op), tutti_dtype_name(dtype));
}
