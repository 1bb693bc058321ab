/* The life of a bridge. */
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/types.h"
#include "bridge/state.h"

/* A queue holds a few tiles' work at most, unless something of the program's is in its way. */
#define DRAIN_PATIENCE (300 * MILLISECOND)

/* Stations that could not be closed, where a debugger or a leak checker finds them. */
static station_t *_Atomic abandoned;

static tutti_status_t open_home(bridge_t *bridge)
{
    const home_t *home = &bridge->params.home;
    station_t *station;

    if (home->memory <= TUTTI_MEMORY_HOST || bridge->params.no_device_work)
        return TUTTI_OK;
    return station_on(bridge, home->memory, home->ordinal, &station);
}

tutti_status_t bridge_create(const bridge_params_t *params, interpreter_t *interpreter,
                             bridge_t **made)
{
    bridge_t *bridge = *made = calloc(1, sizeof *bridge);

    if (!bridge)
        return out_of_memory();
    bridge->params = *params;
    bridge->station = &bridge->host;
    imports_init(&bridge->imports, (size_t)params->cache_entries, params->cache_bytes);
    TRY(station_open_host(bridge));
    interpreter->mc = bridge->host.mc;
    interpreter->mc_context = bridge->host.mc_context;
    interpreter->ec = bridge->host.ec;
    interpreter->ec_context = bridge->host.ec_context;
    return open_home(bridge);
}

void bridge_bind(bridge_t *bridge, interpreter_t *interpreter)
{
    bridge->interpreter = interpreter;
}

/* A queue that reports an error runs nothing more. One that is stuck gets a last look. */
static void drain(station_t *station)
{
    int64_t deadline = deadline_after(station->stuck ? MILLISECOND : DRAIN_PATIENCE);
    tutti_status_t status;

    while ((status = station_settle(station)) == TUTTI_IN_PROGRESS && tutti_now() < deadline)
        sched_yield();
    station->stuck = status == TUTTI_IN_PROGRESS;
}

/* To free device memory is to wait for every stream, also one that a request has given up on. */
static void outwait_streams(station_t *station)
{
    int64_t deadline = deadline_after(DRAIN_PATIENCE);

    for (size_t i = 0; i < station->forsaken.count; i++) {
        void **mark = &station->forsaken.items[i];
        tutti_status_t status;

        while ((status = station_passed(station, mark)) == TUTTI_IN_PROGRESS &&
               tutti_now() < deadline)
            sched_yield();
        if (status == TUTTI_IN_PROGRESS && !station->stuck)
            tutti_log(TUTTI_LOG_WARN,
                      "rank %d does not free its memory on %s device %d, since the stream of a "
                      "call that failed is still busy",
                      station->bridge->params.rank, memory_info[station->mc->memory].name,
                      station->device.ordinal);
        station->stuck |= status == TUTTI_IN_PROGRESS;
        station_unmark(station, mark);
    }
    free(station->forsaken.items);
}

void bridge_halt(bridge_t *bridge)
{
    shared_withdraw(bridge);
    for (station_t *station = bridge->host.next; station; station = station->next)
        drain(station);
}

static void forget_call(bridge_t *bridge)
{
    staging_end(bridge);
    notes_discard(bridge);
    station_unmark(bridge->station, &bridge->serving.mark);
    for (size_t i = 0; i < bridge->borrowings.count && !bridge->station->stuck; i++)
        free(bridge->borrowings.items[i].fetched);
    free(bridge->borrowings.items);
    free(bridge->wanted.items);
    free(bridge->loans.items);
    free(bridge->on_device.items);
    free(bridge->invitations.items);
}

void bridge_destroy(bridge_t *bridge)
{
    if (!bridge)
        return;

    const tutti_ipc_statistics_t *cache = &bridge->imports.statistics;
    if (cache->misses > 0)
        tutti_log(TUTTI_LOG_INFO,
                  "rank %d's IPC handle cache had %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64
                  " evictions and %" PRIu64 " invalidations",
                  bridge->params.rank, cache->hits, cache->misses, cache->evictions,
                  cache->invalidations);
    for (station_t *station = bridge->host.next; station; station = station->next)
        if (station->stuck)
            drain(station);
    forget_call(bridge);
    for (station_t *station = bridge->host.next, *next; station; station = next) {
        if (station->stuck)
            tutti_log(TUTTI_LOG_WARN,
                      "rank %d leaves work on %s device %d that has not run, and may yet write to "
                      "the buffers of the call that failed",
                      bridge->params.rank, memory_info[station->mc->memory].name,
                      station->device.ordinal);
        next = station->next;
        outwait_streams(station);
        station_close(station);
        if (station->stuck)
            station->next = atomic_exchange(&abandoned, station);
        else
            free(station);
    }
    station_close(&bridge->host);
    free(bridge->exports.items);
    free(bridge);
}

void bridge_statistics(const bridge_t *bridge, tutti_ipc_statistics_t *statistics)
{
    *statistics = bridge->imports.statistics;
}
