/* Gives a rank a device. All goes through the MC, so the command links no driver. */
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"

enum { COPY_SECONDS = 60 };

typedef char machine_t[HOST_NAME_MAX + 1];

static int gather_in_world(const void *mine, void *all, size_t bytes, void *unused)
{
    (void)unused;
    return tutti_allgather(tutti_world(), mine, all, bytes, TUTTI_UINT8);
}

/* By the machine's name, since hosts that TUTTI_HOST_ID makes up share its devices. */
static tutti_status_t find_local_rank(int *local)
{
    int rank = tutti_team_rank(tutti_world());
    machine_t *all = calloc(tutti_team_size(tutti_world()), sizeof *all);

    if (!all)
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "rank %d is out of memory", rank);
    gethostname(all[rank], HOST_NAME_MAX);

    tutti_status_t status = gather_in_world(all[rank], all, sizeof *all, NULL);

    *local = 0;
    for (int peer = 0; peer < rank; peer++)
        *local += strcmp(all[peer], all[rank]) == 0;
    free(all);
    return status;
}

static tutti_status_t attach(bench_device_t *device, int local_rank)
{
    const tutti_mc_device_t *operations = &device->opened->mc->device;
    int count;
    tutti_status_t status = operations->count(device->opened->context, &count);

    if (status != TUTTI_OK)
        return status;
    device->place.ordinal = local_rank % count;
    return operations->attach(device->opened->context, &device->place);
}

tutti_status_t device_open(bench_device_t *device, tutti_memory_t memory, tutti_team_t **team)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    int local_rank = 0;
    tutti_status_t status = find_local_rank(&local_rank);

    if (status == TUTTI_OK)
        status = tutti_mc_open(NULL, memory, &device->opened);
    if (status == TUTTI_OK)
        status = attach(device, local_rank);
    if (status != TUTTI_OK)
        return status;
    config.name = "devices";
    config.memory = memory;
    config.device = device->place.ordinal;
    config.device_context = device->place.context;
    return tutti_team_create_with(&config, gather_in_world, NULL, tutti_team_rank(tutti_world()),
                                  tutti_team_size(tutti_world()), team);
}

tutti_status_t device_allocate(const bench_device_t *device, size_t bytes, char **memory)
{
    void *allocated = NULL;
    tutti_status_t status =
        device->opened->mc->allocate(device->opened->context, bytes, &allocated);

    *memory = status == TUTTI_OK ? allocated : NULL;
    return status;
}

void device_release(const bench_device_t *device, char *memory)
{
    if (memory)
        device->opened->mc->release(device->opened->context, memory);
}

tutti_status_t device_copy_now(const bench_device_t *device, void *to, const void *from,
                               size_t bytes)
{
    const tutti_mc_t *mc = device->opened->mc;
    void *context = device->opened->context, *mark;
    double deadline = seconds_now() + COPY_SECONDS;
    tutti_status_t status = bytes > 0 ? mc->copy(context, to, from, bytes, 0) : TUTTI_OK;

    if (status == TUTTI_OK)
        status = mc->device.mark(context, device->place.queue, &mark);
    if (status != TUTTI_OK)
        return status;
    while ((status = mc->device.passed(context, mark)) == TUTTI_IN_PROGRESS &&
           seconds_now() < deadline)
        sched_yield();
    mc->device.unmark(context, mark);
    if (status == TUTTI_IN_PROGRESS)
        return tutti_fail(TUTTI_ERR_TIMEOUT, "%s device %d did not copy %zu bytes in %d s",
                          tutti_memory_name(mc->memory), device->place.ordinal, bytes,
                          COPY_SECONDS);
    return status;
}
