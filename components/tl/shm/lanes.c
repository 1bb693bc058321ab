/* Tagged messages. Each pair has a lane of its own, so a message that nobody receives holds up
 * neither lending nor any other pair. A message goes in pieces, which never wrap. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "shm.h"

typedef struct {
    _Alignas(32) uint64_t tag;
    uint64_t total, bytes;
    char data[];
} piece_t;

enum { PIECES_PER_LANE = 4 };

/* Which messages to take from the lanes: those that a receive waits for or behind, also as many
 * others as the matcher will buffer, or all. */
typedef enum { TAKE_AWAITED, TAKE_SOME, TAKE_ALL } intake_t;

static size_t footprint(size_t bytes)
{
    return roundup(sizeof(piece_t) + bytes, LINE);
}

static void open_lane(const shm_t *shm, const member_t *reader)
{
    atomic_fetch_or(&reader->header->lane_from[shm->self_member / 64],
                    UINT64_C(1) << shm->self_member % 64);
    atomic_fetch_add(&reader->header->lanes_opened, 1);
}

/* False when the lane is too full. */
static bool write_piece(shm_t *shm, member_t *reader, send_t *send)
{
    const tutti_transfer_t *transfer = send->transfer;
    size_t at = reader->lane_written & (shm->lane_bytes - 1);
    size_t most = MIN(shm->lane_bytes / PIECES_PER_LANE, shm->lane_bytes - at) - sizeof(piece_t);
    size_t bytes = MIN(transfer->bytes - send->written, most);
    uint64_t end = reader->lane_written + footprint(bytes);

    if (end > reader->lane_room_until) {
        if (reader->lane_room_until == 0)
            open_lane(shm, reader);
        reader->lane_room_until =
            atomic_load_explicit(&reader->lane_to->read, memory_order_acquire) + shm->lane_bytes;
        if (end > reader->lane_room_until)
            return false;
    }

    piece_t *piece = (piece_t *)(reader->lane_to->bytes + at);
    piece->tag = transfer->tag;
    piece->total = transfer->bytes;
    piece->bytes = bytes;
    if (bytes > 0)
        tutti_copy_host(NULL, piece->data, (const char *)transfer->buffer + send->written, bytes,
                        0);
    send->written += bytes;
    reader->lane_written = end;
    atomic_store_explicit(&reader->lane_to->written, end, memory_order_release);
    wake(shm, reader);
    return true;
}

static bool push(shm_t *shm, member_t *reader)
{
    bool moved = false;

    for (send_t *send; (send = STAILQ_FIRST(&reader->sends)) && write_piece(shm, reader, send);) {
        moved = true;
        if (send->written == send->transfer->bytes) {
            STAILQ_REMOVE_HEAD(&reader->sends, link);
            shm->sends_waiting--;
            send->transfer->status = TUTTI_OK;
        }
    }
    return moved;
}

static bool takes(const shm_t *shm, const member_t *writer, intake_t intake)
{
    return intake == TAKE_ALL ||
           tutti_matcher_wants(shm->matcher, writer->peer, intake == TAKE_SOME);
}

/* It stops at what had been written when it began, so that a fast sender cannot keep it here. */
static bool pull(shm_t *shm, member_t *writer, intake_t intake)
{
    lane_t *lane = writer->lane_from;
    uint64_t start = atomic_load_explicit(&lane->read, memory_order_relaxed), read = start;

    /* A caller that receives from this writer is about to post its next receive. */
    if (intake == TAKE_SOME && takes(shm, writer, TAKE_AWAITED))
        intake = TAKE_AWAITED;
    else if (!takes(shm, writer, intake))
        return false;
    for (uint64_t end = atomic_load_explicit(&lane->written, memory_order_acquire);
         read != end && takes(shm, writer, intake);) {
        const piece_t *piece = (const piece_t *)(lane->bytes + (read & (shm->lane_bytes - 1)));

        if (!tutti_matcher_deliver(shm->matcher, writer->peer, piece->tag, piece->total,
                                   piece->data, piece->bytes))
            break;
        read += footprint(piece->bytes);
        atomic_store_explicit(&lane->read, read, memory_order_release);
        wake(shm, writer);
    }
    return read != start;
}

static void find_new_senders(shm_t *shm)
{
    header_t *header = shm->members[shm->self_member].header;

    if (atomic_load(&header->lanes_opened) <= shm->sender_count)
        return;
    shm->sender_count = 0;
    for (int member = 0; member < shm->member_count; member++)
        if (atomic_load(&header->lane_from[member / 64]) >> member % 64 & 1)
            shm->senders[shm->sender_count++] = member;
}

static bool progress(shm_t *shm, intake_t intake)
{
    bool moved = false;

    for (int member = 0; shm->sends_waiting > 0 && member < shm->member_count; member++)
        moved |= push(shm, &shm->members[member]);
    find_new_senders(shm);
    for (uint32_t i = 0; i < shm->sender_count; i++)
        moved |= pull(shm, &shm->members[shm->senders[i]], intake);
    return moved;
}

bool lanes_progress(void *context, bool idle)
{
    return progress(context, idle ? TAKE_SOME : TAKE_AWAITED);
}

void lanes_send(void *context, tutti_transfer_t *transfer)
{
    shm_t *shm = context;
    member_t *reader = shm->member_of[transfer->peer];
    send_t *send = (send_t *)transfer->state;

    *send = (send_t){.transfer = transfer};
    transfer->status = TUTTI_IN_PROGRESS;
    STAILQ_INSERT_TAIL(&reader->sends, send, link);
    shm->sends_waiting++;
    push(shm, reader);
}

void lanes_recv(void *context, tutti_transfer_t *transfer)
{
    tutti_matcher_recv(((shm_t *)context)->matcher, transfer);
}

/* The message that is sought may lie in any lane, behind any amount of others. */
int lanes_probe(void *context, uint64_t tag)
{
    shm_t *shm = context;
    int peer = tutti_matcher_probe(shm->matcher, tag);

    if (peer < 0 && progress(shm, TAKE_ALL))
        peer = tutti_matcher_probe(shm->matcher, tag);
    return peer;
}
