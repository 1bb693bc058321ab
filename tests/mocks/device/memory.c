/* The simulated device's memory. Addresses come from one range that faults. The bytes of device
 * memory lie elsewhere, in a memfd that begins with a label, so that other processes can map it. */
#include "internal.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define ARENA_BYTES ((size_t)32 << 30)
#define LABEL_MAGIC 0x6563697665446D53
#define RESERVED (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* A granule is a whole number of pages on any machine. */
enum { GRANULE = 64 << 10, MAX_ALLOCATIONS = 16384, LITTER_BYTES = 4096 };

typedef struct {
    uint64_t magic, process, origin, base, bytes;
    int device;
    atomic_int freed;
} allocation_label_t;

static char *arena;
static sim_allocation_t *allocations[MAX_ALLOCATIONS]; /* by address */
static int count;
static uint64_t last_id, process;
static size_t capacity = (size_t)4 << 30, used[STAND_IN_MAX_DEVICES];
static unsigned hidden;

void sim_hide(int device)
{
    hidden |= 1U << device;
}

void sim_set_capacity(size_t bytes)
{
    capacity = bytes;
}

static void *map(void *address, size_t bytes, int protection, int flags, int descriptor)
{
    void *mapped = mmap(address, bytes, protection, flags, descriptor, 0);

    if (mapped == MAP_FAILED)
        sim_violation("cannot map %zu bytes: %s", bytes, strerror(errno));
    /* As with a real driver, a forked child has none of this memory. */
    if (protection != PROT_NONE)
        madvise(mapped, bytes, MADV_DONTFORK);
    return mapped;
}

static void reserve_arena(void)
{
    if (arena)
        return;
    arena = map(NULL, ARENA_BYTES, PROT_NONE, RESERVED, -1);
    if (getrandom(&process, sizeof process, 0) != sizeof process)
        sim_violation("getrandom: %s", strerror(errno));
}

static size_t span(size_t bytes)
{
    return (bytes / GRANULE + 2) * GRANULE;
}

static allocation_label_t *label_of(const sim_allocation_t *allocation)
{
    return (allocation_label_t *)(allocation->backing - GRANULE);
}

static sim_allocation_t *place(sim_kind_t kind, int device, size_t bytes)
{
    int index = 0;

    reserve_arena();

    char *base = arena;

    for (; index < count && (size_t)(allocations[index]->base - base) < span(bytes); index++)
        base = allocations[index]->base + span(allocations[index]->bytes);
    if (count == MAX_ALLOCATIONS || span(bytes) > ARENA_BYTES - (size_t)(base - arena))
        sim_violation("%d allocations have used up the address space", count);
    memmove(&allocations[index + 1], &allocations[index], (count++ - index) * sizeof *allocations);
    allocations[index] = sim_zeroed(sizeof(sim_allocation_t));
    *allocations[index] = (sim_allocation_t){.kind = kind,
                                             .device = device,
                                             .base = base,
                                             .bytes = bytes,
                                             .id = ++last_id,
                                             .descriptor = -1};
    return allocations[index];
}

static void account(const sim_allocation_t *allocation, int sign)
{
    int64_t bytes = sign * (int64_t)allocation->bytes;

    if (allocation->imported) {
        sim_counters.imported_bytes += bytes;
        sim_counters.handles_open += sign;
    } else if (allocation->kind == SIM_PINNED) {
        sim_counters.pinned_bytes += bytes;
    } else {
        sim_counters.device_bytes += bytes;
        used[allocation->device] += bytes;
    }
    SIM_RAISE_PEAK(device_bytes);
    SIM_RAISE_PEAK(pinned_bytes);
    SIM_RAISE_PEAK(handles_open);
}

static void map_backing(sim_allocation_t *allocation, int descriptor)
{
    allocation->backing = GRANULE + (char *)map(NULL, GRANULE + allocation->bytes,
                                                PROT_READ | PROT_WRITE, MAP_SHARED, descriptor);
}

sim_allocation_t *sim_allocate(sim_kind_t kind, int device, size_t bytes)
{
    size_t taken = kind == SIM_PINNED ? (size_t)sim_counters.pinned_bytes : used[device];

    if (bytes > capacity || taken > capacity - bytes)
        return NULL;

    sim_allocation_t *allocation = place(kind, device, bytes);

    if (kind == SIM_DEVICE) {
        allocation->descriptor = memfd_create("stand-in-device", MFD_CLOEXEC);
        if (allocation->descriptor < 0 || ftruncate(allocation->descriptor, GRANULE + bytes) != 0)
            sim_violation("cannot back %zu bytes of device memory: %s", bytes, strerror(errno));
        map_backing(allocation, allocation->descriptor);
        allocation->origin = process + allocation->id;
        *label_of(allocation) = (allocation_label_t){
            LABEL_MAGIC, process, allocation->origin, (uintptr_t)allocation->base, bytes,
            device,      0};
    } else {
        allocation->backing =
            map(allocation->base, bytes ?: 1, PROT_READ | PROT_WRITE, RESERVED | MAP_FIXED, -1);
    }
    /* No driver promises zeroes. */
    memset(allocation->backing, 0xA5, bytes < LITTER_BYTES ? bytes : LITTER_BYTES);
    sim_counters.allocations++;
    account(allocation, 1);
    return allocation;
}

sim_import_t sim_import(int descriptor, int device, sim_allocation_t **allocation)
{
    allocation_label_t label;

    reserve_arena();
    if (pread(descriptor, &label, sizeof label, 0) != sizeof label || label.magic != LABEL_MAGIC ||
        label.freed)
        return SIM_IMPORT_INVALID;
    if (label.process == process)
        return SIM_IMPORT_OWN;
    if (hidden >> label.device & 1)
        return SIM_IMPORT_HIDDEN;
    if (!sim_can_reach(device, label.device))
        return SIM_IMPORT_UNREACHABLE;
    if (device != label.device)
        sim_set_peer_access(device, label.device, true);
    *allocation = place(SIM_DEVICE, label.device, label.bytes);
    (*allocation)->imported = true;
    (*allocation)->origin = label.origin;
    (*allocation)->source = label.base;
    map_backing(*allocation, descriptor);
    sim_counters.handles_opened++;
    account(*allocation, 1);
    return SIM_IMPORTED;
}

/* The index of the last allocation that starts at or before the pointer, or -1. */
static int index_at(const void *pointer)
{
    int low = 0, high = count;

    while (low < high) {
        int middle = (low + high) / 2;

        if ((uintptr_t)allocations[middle]->base <= (uintptr_t)pointer)
            low = middle + 1;
        else
            high = middle;
    }
    return low - 1;
}

void sim_free(sim_allocation_t *allocation)
{
    int index = index_at(allocation->base);

    if (sim_is_in_use(allocation))
        sim_violation("the %zu bytes at %p are %s while queued work uses them", allocation->bytes,
                      (void *)allocation->base, allocation->imported ? "unmapped" : "freed");
    if (allocation->descriptor >= 0) {
        label_of(allocation)->freed = 1;
        close(allocation->descriptor);
    }
    if (allocation->kind == SIM_DEVICE)
        munmap(label_of(allocation), GRANULE + allocation->bytes);
    else
        map(allocation->base, span(allocation->bytes), PROT_NONE, RESERVED | MAP_FIXED, -1);
    sim_counters.frees += !allocation->imported;
    account(allocation, -1);
    memmove(&allocations[index], &allocations[index + 1], (--count - index) * sizeof *allocations);
    allocations[count] = NULL;
    free(allocation);
}

sim_allocation_t *sim_find(const void *pointer)
{
    int index = index_at(pointer);

    if (index < 0 ||
        (uintptr_t)pointer - (uintptr_t)allocations[index]->base >= allocations[index]->bytes)
        return NULL;
    return allocations[index];
}

sim_mapping_t *sim_find_mapping(const void *pointer)
{
    sim_allocation_t *allocation = sim_find(pointer);

    for (int i = 0; allocation && i < SIM_MOST_MAPPINGS; i++) {
        sim_mapping_t *mapping = &allocation->mappings[i];

        if ((uintptr_t)pointer - (uintptr_t)mapping->base < mapping->bytes)
            return mapping;
    }
    return NULL;
}

sim_mapping_t *sim_map(const void *start, size_t bytes, unsigned devices)
{
    sim_allocation_t *allocation = sim_find(start);

    if (!allocation || sim_find((const char *)start + bytes - 1) != allocation ||
        sim_find_mapping(start))
        return NULL;
    allocation->is_virtual = true;
    for (int i = 0; i < SIM_MOST_MAPPINGS; i++)
        if (allocation->mappings[i].bytes == 0) {
            allocation->mappings[i] = (sim_mapping_t){(char *)start, bytes, devices};
            return &allocation->mappings[i];
        }
    return NULL;
}

bool sim_is_mapped(const sim_allocation_t *allocation, const void *pointer, size_t bytes,
                   unsigned devices)
{
    for (const char *at = pointer; at < (const char *)pointer + bytes;) {
        const sim_mapping_t *mapping = sim_find(at) == allocation ? sim_find_mapping(at) : NULL;

        if (!mapping || (mapping->devices & devices) != devices)
            return false;
        at = mapping->base + mapping->bytes;
    }
    return true;
}

bool sim_overlaps_stale(const sim_allocation_t *import)
{
    for (int i = 0; i < count; i++) {
        const sim_allocation_t *old = allocations[i];

        if (sim_is_stale(old) && label_of(old)->process == label_of(import)->process &&
            old->source < import->source + import->bytes &&
            import->source < old->source + old->bytes)
            return true;
    }
    return false;
}

sim_allocation_t *sim_find_owned(const void *owner)
{
    for (int i = 0; i < count; i++)
        if (allocations[i]->owner == owner)
            return allocations[i];
    return NULL;
}

sim_allocation_t *sim_find_import(uint64_t origin)
{
    for (int i = 0; i < count; i++)
        if (allocations[i]->imported && allocations[i]->origin == origin)
            return allocations[i];
    return NULL;
}

bool sim_is_stale(const sim_allocation_t *allocation)
{
    return allocation->imported && label_of(allocation)->freed;
}

bool sim_range_is_valid(const void *pointer, size_t bytes)
{
    const sim_allocation_t *allocation = sim_find(pointer);

    if (allocation && allocation->is_virtual)
        return sim_is_mapped(allocation, pointer, bytes, 0);
    if (allocation)
        return bytes <= allocation->bytes - (size_t)((const char *)pointer - allocation->base);
    return pointer && (!arena || (uintptr_t)pointer - (uintptr_t)arena >= ARENA_BYTES);
}

void *sim_resolve(const void *pointer, size_t bytes, const char *user)
{
    const sim_allocation_t *allocation = sim_find(pointer);

    if (!sim_range_is_valid(pointer, bytes))
        sim_violation("%s uses %zu bytes at %p, which %s", user, bytes, pointer,
                      allocation ? "run past the end of their allocation"
                                 : "are freed, unmapped or were never allocated");
    return allocation ? allocation->backing + ((const char *)pointer - allocation->base)
                      : (void *)pointer;
}
