/* Allocates the buffers that measured calls work on. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "../flags.h"
#include "bench.h"

static char *allocate(size_t page, size_t bytes, bool shared)
{
    void *memory;

    if (!shared)
        return aligned_alloc(page, bytes);
    if (tutti_mem_alloc(tutti_world(), bytes, &memory) != TUTTI_OK)
        say_problem("%s", tutti_last_error());
    return memory;
}

static void release(const bench_buffers_t *buffers, char *memory)
{
    if (buffers->shared)
        tutti_mem_free(tutti_world(), memory);
    else
        free(memory);
}

static tutti_status_t open_device_buffers(bench_buffers_t *buffers, size_t bytes,
                                          tutti_memory_t memory)
{
    tutti_status_t status = device_open(&buffers->device, memory, &buffers->team);

    if (status == TUTTI_OK)
        status = device_allocate(&buffers->device, bytes, &buffers->device_src);
    if (status == TUTTI_OK)
        status = device_allocate(&buffers->device, bytes, &buffers->device_dst);
    return status;
}

bool buffers_open(bench_buffers_t *buffers, size_t largest, tutti_memory_t memory, bool shared)
{
    size_t page = sysconf(_SC_PAGESIZE), bytes = roundup(largest + 1, page);
    int rank = tutti_team_rank(tutti_world()), ranks = tutti_team_size(tutti_world());

    *buffers = (bench_buffers_t){.src = allocate(page, bytes, shared),
                                 .dst = allocate(page, bytes, shared),
                                 .shared = shared,
                                 .counts = calloc(ranks, sizeof(size_t)),
                                 .offsets = calloc(ranks, sizeof(size_t)),
                                 .team = tutti_world()};
    if (!buffers->src || !buffers->dst || !buffers->counts || !buffers->offsets)
        return complain("rank %d has no memory for two buffers of %zu bytes", rank, bytes);
    return memory == TUTTI_MEMORY_HOST || open_device_buffers(buffers, bytes, memory) == TUTTI_OK ||
           complain("rank %d cannot use %s memory: %s", rank, tutti_memory_name(memory),
                    tutti_last_error());
}

void buffers_close(bench_buffers_t *buffers)
{
    if (buffers->team && buffers->team != tutti_world())
        tutti_team_destroy(buffers->team);
    device_release(&buffers->device, buffers->device_src);
    device_release(&buffers->device, buffers->device_dst);
    tutti_mc_close(buffers->device.opened);
    release(buffers, buffers->src);
    release(buffers, buffers->dst);
    free(buffers->counts);
    free(buffers->offsets);
}

tutti_call_t buffers_place(const bench_buffers_t *buffers, const tutti_call_t *call)
{
    tutti_call_t placed = *call;

    if (!buffers->device.opened || !tutti_has_data(tutti_collective_info(call->collective)))
        return placed;
    placed.memory = buffers->device.opened->mc->memory;
    placed.src = call->src == buffers->src
                     ? buffers->device_src
                     : buffers->device_dst + ((const char *)call->src - buffers->dst);
    placed.dst = buffers->device_dst + ((char *)call->dst - buffers->dst);
    return placed;
}

tutti_status_t buffers_upload(const bench_buffers_t *buffers, size_t bytes)
{
    if (!buffers->device.opened)
        return TUTTI_OK;
    return device_copy_now(&buffers->device, buffers->device_src, buffers->src, bytes)
               ?: device_copy_now(&buffers->device, buffers->device_dst, buffers->dst, bytes);
}

tutti_status_t buffers_download(const bench_buffers_t *buffers, size_t bytes)
{
    if (!buffers->device.opened)
        return TUTTI_OK;
    return device_copy_now(&buffers->device, buffers->dst, buffers->device_dst, bytes);
}
