/* Orders a request after the caller's stream, and stages the pieces of a send or recv. One piece is
 * copied while another is on the wire. */
#include <sys/param.h>

#include "bridge/state.h"

tutti_status_t passage_enter(passage_t *passage)
{
    const station_t *station = passage->station;
    void *mark = NULL;

    if (station->queued)
        TRY(station->mc->device.mark(station->mc_context, passage->stream, &mark));
    passage->stream_mark = mark;
    return TUTTI_OK;
}

tutti_status_t passage_ready(passage_t *passage)
{
    return station_passed(passage->station, &passage->stream_mark);
}

void passage_leave(passage_t *passage)
{
    station_t *station = passage->station;

    if (passage->stream_mark && array_push(&station->forsaken, passage->stream_mark))
        passage->stream_mark = NULL;
    station_unmark(station, &passage->stream_mark);
    for (size_t i = 0; i < COUNT_OF(passage->relays); i++) {
        station_unmark(station, &passage->relays[i].mark);
        if (passage->relays[i].memory && !station->stuck)
            station->mc->release(station->mc_context, passage->relays[i].memory);
        passage->relays[i].memory = NULL;
    }
    passage->relayed = 0;
}

static size_t turn_of(size_t done)
{
    return done / MESSAGE_PIECE_BYTES % 2;
}

/* The first piece in each relay is its longest. */
static tutti_status_t find_relay(passage_t *passage, size_t done, size_t total, char **memory)
{
    char **relay = &passage->relays[turn_of(done)].memory;

    if (!*relay)
        TRY(station_allocate(passage->station, true, MIN(total - done, MESSAGE_PIECE_BYTES),
                             relay));
    *memory = *relay;
    return TUTTI_OK;
}

static bool goes_directly(const passage_t *passage, int base, const route_t *route,
                          tutti_transfer_t *transfer)
{
    if (transfer->bytes == 0 || !is_on_device(&passage->allocations[base]))
        return true;
    if (route_reaches(route, passage->memory))
        transfer->memory = passage->memory;
    return route_reaches(route, passage->memory);
}

tutti_status_t passage_before_send(passage_t *passage, const route_t *route, size_t done,
                                   size_t total, tutti_transfer_t *transfer)
{
    if (goes_directly(passage, BASE_SRC, route, transfer))
        return TUTTI_OK;

    const char *source = (const char *)transfer->buffer - done;
    while (passage->relayed < MIN(total, done + 2 * MESSAGE_PIECE_BYTES)) {
        size_t at = passage->relayed, bytes = MIN(total - at, MESSAGE_PIECE_BYTES);
        char *relay;

        TRY(find_relay(passage, at, total, &relay));
        TRY(station_copy(passage->station, relay, TUTTI_MEMORY_HOST, source + at, passage->memory,
                         bytes));
        TRY(station_mark(passage->station, &passage->relays[turn_of(at)].mark));
        passage->relayed += bytes;
    }
    transfer->buffer = passage->relays[turn_of(done)].memory;
    return station_passed(passage->station, &passage->relays[turn_of(done)].mark);
}

tutti_status_t passage_before_recv(passage_t *passage, const route_t *route, size_t done,
                                   size_t total, tutti_transfer_t *transfer)
{
    char *relay;

    if (goes_directly(passage, BASE_DST, route, transfer))
        return TUTTI_OK;
    TRY(find_relay(passage, done, total, &relay));
    transfer->buffer = relay;
    return station_passed(passage->station, &passage->relays[turn_of(done)].mark);
}

tutti_status_t passage_after_recv(passage_t *passage, char *buffer, size_t done,
                                  const tutti_transfer_t *transfer)
{
    const char *relay = passage->relays[turn_of(done)].memory;

    if (relay && transfer->buffer == relay && passage->relayed < done + transfer->received) {
        TRY(station_copy(passage->station, buffer + done, passage->memory, relay, TUTTI_MEMORY_HOST,
                         transfer->received));
        TRY(station_mark(passage->station, &passage->relays[turn_of(done)].mark));
        passage->relayed = done + transfer->received;
    }
    for (size_t i = 0; i < 2 && transfer->received < MESSAGE_PIECE_BYTES; i++)
        TRY(station_passed(passage->station, &passage->relays[i].mark));
    return TUTTI_OK;
}
