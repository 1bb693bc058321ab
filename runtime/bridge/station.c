/* Opens the places where a rank works, and copies and waits there. */
#include "base/clock.h"
#include "base/types.h"
#include "bridge/state.h"

/* A copy through a network card to the rank itself waits for no other rank. */
#define LOOPBACK_PATIENCE (5 * SECOND)

#define LEAST_ROOM_BYTES ((size_t)1 << 20)
#define USUAL_STAGING_BYTES ((size_t)16 << 20)

/* The station's `mc` stays NULL where there is none. */
static tutti_status_t open_mc(station_t *station, tutti_memory_t memory)
{
    const bridge_params_t *params = &station->bridge->params;
    const void *found, *settings;

    TRY(params->find(params->owner, TUTTI_KIND_MC, memory, &found, &settings));
    if (found)
        TRY(((const tutti_mc_t *)found)->open(settings, &station->mc_context));
    station->mc = found;
    return TUTTI_OK;
}

static tutti_status_t open_ec(station_t *station)
{
    const bridge_params_t *params = &station->bridge->params;
    tutti_memory_t memory = station->mc->memory;
    const void *found, *settings;

    TRY(params->find(params->owner, TUTTI_KIND_EC, memory, &found, &settings));
    if (!found)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "no EC serves %s memory; see TUTTI_ECS and `tutti info`",
                          memory_info[memory].name);
    TRY(((const tutti_ec_t *)found)->open(settings, &station->ec_context));
    station->ec = found;
    return TUTTI_OK;
}

tutti_status_t station_open_host(bridge_t *bridge)
{
    bridge->host.bridge = bridge;
    TRY(open_mc(&bridge->host, TUTTI_MEMORY_HOST));
    if (!bridge->host.mc)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "no MC serves host memory; see TUTTI_MCS and `tutti info`");
    return open_ec(&bridge->host);
}

static tutti_status_t add_station(bridge_t *bridge, tutti_memory_t memory, station_t **added)
{
    station_t *station = calloc(1, sizeof *station), *last = &bridge->host;

    *added = NULL;
    if (!station)
        return out_of_memory();
    station->bridge = bridge;

    tutti_status_t status = open_mc(station, memory);
    if (!station->mc) {
        bridge->unserved |= status == TUTTI_OK ? 1U << memory : 0;
        free(station);
        return status;
    }
    while (last->next)
        last = last->next;
    *added = last->next = station;
    return TUTTI_OK;
}

tutti_status_t station_scout(bridge_t *bridge, tutti_memory_t memory, station_t **station)
{
    for (*station = bridge->host.next; *station; *station = (*station)->next)
        if ((*station)->mc->memory == memory)
            return TUTTI_OK;
    return bridge->unserved >> memory & 1 ? TUTTI_OK : add_station(bridge, memory, station);
}

tutti_status_t station_on(bridge_t *bridge, tutti_memory_t memory, int ordinal, station_t **found)
{
    const home_t *home = &bridge->params.home;
    station_t *station = bridge->host.next;

    while (station && (station->mc->memory != memory ||
                       (station->queued && station->device.ordinal != ordinal)))
        station = station->next;
    if (!station)
        TRY(add_station(bridge, memory, &station));
    if (!station)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "no MC serves %s memory; see TUTTI_MCS and `tutti info`",
                          memory_info[memory].name);
    *found = station;
    if (station->queued)
        return TUTTI_OK;

    station->device = (tutti_device_t){ordinal, .context = home->context};
    TRY(open_ec(station));
    TRY(station->mc->device.attach(station->mc_context, &station->device));
    station->queued = true;
    return station->ec->attach(station->ec_context, &station->device);
}

static void vacate(station_t *station, int index)
{
    room_t *room = &station->rooms[index];

    if (room->memory && index == ROOM_SHARED)
        station->mc->shared.release(room->memory);
    else if (room->memory)
        station->mc->release(station->mc_context, room->memory);
    *room = (room_t){0};
}

/* What a stuck queue may still use is left as it is: freeing it could block for ever. */
void station_close(station_t *station)
{
    imports_clear(&station->bridge->imports, station->mc_context, station->stuck);
    if (station->stuck || !station->mc)
        return;
    station_unmark(station, &station->mark);
    for (int room = 0; room < ROOMS; room++)
        vacate(station, room);
    if (station->ec)
        station->ec->close(station->ec_context);
    station->mc->close(station->mc_context);
}

/* ---- Memory ---- */

tutti_status_t station_allocate(const station_t *station, bool for_host, size_t bytes,
                                char **memory)
{
    const tutti_mc_t *mc = station->mc;
    void *allocated;

    TRY((for_host && station->queued ? mc->device.allocate_pinned
                                     : mc->allocate)(station->mc_context, bytes, &allocated));
    *memory = allocated;
    return TUTTI_OK;
}

/* A room that is outgrown stays in the MC's pool, so a device's grow seldom, and staging not at all
 * under the default bound on scratch. */
static size_t size_of_room(const station_t *station, int index, size_t bytes)
{
    size_t size = index == ROOM_STAGING
                      ? MIN(station->bridge->params.scratch_bytes, USUAL_STAGING_BYTES)
                      : LEAST_ROOM_BYTES;

    while (size < bytes)
        size *= 2;
    return station->queued ? size : bytes;
}

tutti_status_t station_room(station_t *station, int index, size_t bytes, char **memory)
{
    room_t *room = &station->rooms[index];

    if (bytes > room->bytes) {
        vacate(station, index);
        bytes = size_of_room(station, index, bytes);
        TRY(index == ROOM_SHARED
                ? station->mc->shared.allocate(bytes, (void **)&room->memory)
                : station_allocate(station, index >= ROOM_STAGING, bytes, &room->memory));
        room->bytes = bytes;
        if (index == ROOM_SHARED || (station->queued && index < ROOM_STAGING))
            TRY(station->mc->classify(station->mc_context, room->memory, &room->allocation));
    }
    *memory = room->memory;
    return TUTTI_OK;
}

/* The transfers are the bridge's, since one that has failed stays with the route until it closes.
 */
static tutti_status_t copy_by_loopback(bridge_t *bridge, void *to, tutti_memory_t to_memory,
                                       const void *from, tutti_memory_t from_memory, size_t bytes)
{
    int self = bridge->params.rank;
    const route_t *route = route_to(bridge, self);
    tutti_transfer_t *in = &bridge->loopback[0], *out = &bridge->loopback[1];
    int64_t deadline = deadline_after(LOOPBACK_PATIENCE);

    *in = (tutti_transfer_t){to, bytes, LOOPBACK_TAG, self, .memory = to_memory};
    *out = (tutti_transfer_t){(void *)from, bytes, LOOPBACK_TAG, self, .memory = from_memory};
    route->tl->recv(route->context, in);
    route->tl->send(route->context, out);
    while (transfer_poll(route, out) >= TUTTI_OK && transfer_poll(route, in) >= TUTTI_OK) {
        if (in->status == TUTTI_OK && out->status == TUTTI_OK)
            return TUTTI_OK;
        if (tutti_now() > deadline)
            return tutti_fail(TUTTI_ERR_TIMEOUT, "tl/%s did not finish a copy to the rank itself",
                              route->tl->component.name);
    }
    return out->status < TUTTI_OK ? out->status : in->status;
}

tutti_status_t station_copy(station_t *station, void *to, tutti_memory_t to_memory,
                            const void *from, tutti_memory_t from_memory, size_t bytes)
{
    if (bytes == 0)
        return TUTTI_OK;
    if (!station->queued && (to_memory != TUTTI_MEMORY_HOST || from_memory != TUTTI_MEMORY_HOST))
        return copy_by_loopback(station->bridge, to, to_memory, from, from_memory, bytes);
    station->unmarked = true;
    return station->mc->copy(station->mc_context, to, from, bytes, 0);
}

/* ---- Waiting ---- */

void station_unmark(const station_t *station, void **mark)
{
    if (*mark)
        station->mc->device.unmark(station->mc_context, *mark);
    *mark = NULL;
}

tutti_status_t station_mark(const station_t *station, void **mark)
{
    void *made = NULL;

    station_unmark(station, mark);
    if (station->queued)
        TRY(station->mc->device.mark(station->mc_context, station->device.queue, &made));
    *mark = made;
    return TUTTI_OK;
}

tutti_status_t station_passed(const station_t *station, void **mark)
{
    if (*mark)
        TRY(station->mc->device.passed(station->mc_context, *mark));
    station_unmark(station, mark);
    return TUTTI_OK;
}

tutti_status_t station_settle(station_t *station)
{
    if (station->unmarked)
        TRY(station_mark(station, &station->mark));
    station->unmarked = false;
    return station_passed(station, &station->mark);
}
