/* Stages the pieces of a send or recv in two buffers, by turns. */
#include "memory/pieces.h"

#include <sys/param.h>

#include "base/report.h"

#define LEAST_COST ((size_t)512 << 10) /* so that the MC's pool can keep them all */

static staged_t *piece_at(buffer_attributes_t *attributes, size_t done)
{
    return &attributes->pieces[done / MESSAGE_PIECE_BYTES % 2];
}

/* The first piece in each buffer is its longest. No message may wait for another's buffer, since
 * that one's peer may be waiting for it. So past the bound it takes ordinary memory. */
static tutti_status_t provide(buffer_attributes_t *attributes, staged_t *piece, size_t bytes)
{
    device_context_t *device = attributes->device;
    size_t cost = MAX(bytes, LEAST_COST);

    if (piece->pinned)
        return TUTTI_OK;
    piece->pageable = device->attached && device->piece_bytes + cost > MOST_PINNED_FOR_PIECES;
    if (piece->pageable)
        return (piece->pinned = malloc(bytes)) ? TUTTI_OK : out_of_memory();
    TRY(device_allocate_staging(device, bytes, &piece->pinned));
    device->piece_bytes += cost;
    attributes->pinned_bytes += cost;
    return TUTTI_OK;
}

static bool goes_directly(const buffer_attributes_t *attributes, int buffer, const route_t *route,
                          tutti_transfer_t *transfer)
{
    if (transfer->bytes == 0 || !attributes_on_device(attributes, buffer))
        return true;
    transfer->memory = attributes->memory;
    return route->memories >> attributes->memory & 1;
}

tutti_status_t pieces_before_send(buffer_attributes_t *attributes, const route_t *route,
                                  size_t done, size_t total, tutti_transfer_t *transfer)
{
    TRY(attributes_await_stream(attributes));
    if (goes_directly(attributes, BUFFER_SRC, route, transfer))
        return TUTTI_OK;

    const char *source = (const char *)transfer->buffer - done;
    while (attributes->staged_bytes < MIN(total, done + 2 * MESSAGE_PIECE_BYTES)) {
        size_t at = attributes->staged_bytes, bytes = MIN(total - at, MESSAGE_PIECE_BYTES);
        staged_t *piece = piece_at(attributes, at);

        TRY(provide(attributes, piece, bytes));
        TRY(staged_fill(piece, attributes->device, source + at, attributes->memory, bytes));
        attributes->staged_bytes += bytes;
    }
    return staged_bind(piece_at(attributes, done), attributes->device, transfer);
}

tutti_status_t pieces_before_recv(buffer_attributes_t *attributes, const route_t *route,
                                  size_t done, size_t total, tutti_transfer_t *transfer)
{
    staged_t *piece = piece_at(attributes, done);

    TRY(attributes_await_stream(attributes));
    if (goes_directly(attributes, BUFFER_DST, route, transfer))
        return TUTTI_OK;
    TRY(provide(attributes, piece, MIN(total - done, MESSAGE_PIECE_BYTES)));
    return staged_bind(piece, attributes->device, transfer);
}

tutti_status_t pieces_after_recv(buffer_attributes_t *attributes, char *buffer, size_t done,
                                 const tutti_transfer_t *transfer)
{
    staged_t *piece = piece_at(attributes, done);

    if (piece->pinned && transfer->buffer == piece->pinned &&
        attributes->staged_bytes < done + transfer->received) {
        TRY(staged_drain(piece, attributes->device, buffer + done, attributes->memory,
                         transfer->received, false));
        attributes->staged_bytes = done + transfer->received;
    }
    for (size_t i = 0; i < 2 && transfer->received < MESSAGE_PIECE_BYTES; i++)
        TRY(staged_test(&attributes->pieces[i], attributes->device));
    return TUTTI_OK;
}
