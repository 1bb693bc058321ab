/* Tagged messages. Each pair has a FIFO of its own, so a message that nobody receives holds up
 * neither lending nor any other pair. A message goes in fragments, which never wrap. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "shm.h"

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) send {
    STAILQ_ENTRY(send) link;
    tutti_transfer_t *transfer;
    size_t written;
} fifo_send_t;

typedef struct {
    _Alignas(32) uint64_t tag;
    uint64_t total, bytes;
    char data[];
} fifo_fragment_t;

enum { FRAGMENTS_PER_FIFO = 4 };

/* Which messages to take from the FIFOs: those that a receive waits for or behind, also as many
 * others as the matcher will buffer, or all. */
typedef enum { TAKE_AWAITED, TAKE_SOME, TAKE_ALL } intake_t;

static size_t footprint(size_t bytes)
{
    return roundup(sizeof(fifo_fragment_t) + bytes, LINE);
}

static void open_fifo(const shm_t *shm, const shm_member_t *reader)
{
    atomic_fetch_or(&reader->header->fifo_from[shm->self_member / 64],
                    UINT64_C(1) << shm->self_member % 64);
    atomic_fetch_add(&reader->header->fifos_opened, 1);
}

/* False when the FIFO is too full. */
static bool write_fragment(shm_t *shm, shm_member_t *reader, fifo_send_t *send)
{
    const tutti_transfer_t *transfer = send->transfer;
    size_t at = reader->fifo_written & (shm->fifos.bytes - 1);
    size_t most =
        MIN(shm->fifos.bytes / FRAGMENTS_PER_FIFO, shm->fifos.bytes - at) - sizeof(fifo_fragment_t);
    size_t bytes = MIN(transfer->bytes - send->written, most);
    uint64_t end = reader->fifo_written + footprint(bytes);

    if (end > reader->fifo_room_until) {
        if (reader->fifo_room_until == 0)
            open_fifo(shm, reader);
        reader->fifo_room_until =
            atomic_load_explicit(&reader->fifo_to->read, memory_order_acquire) + shm->fifos.bytes;
        if (end > reader->fifo_room_until)
            return false;
    }

    fifo_fragment_t *fragment = (fifo_fragment_t *)(reader->fifo_to->bytes + at);
    fragment->tag = transfer->tag;
    fragment->total = transfer->bytes;
    fragment->bytes = bytes;
    if (bytes > 0)
        tutti_copy_host(NULL, fragment->data, (const char *)transfer->buffer + send->written, bytes,
                        0);
    send->written += bytes;
    reader->fifo_written = end;
    atomic_store_explicit(&reader->fifo_to->written, end, memory_order_release);
    wake(shm, reader);
    return true;
}

static bool push(shm_t *shm, shm_member_t *reader)
{
    bool moved = false;

    for (fifo_send_t *send;
         (send = STAILQ_FIRST(&reader->sends)) && write_fragment(shm, reader, send);) {
        moved = true;
        if (send->written == send->transfer->bytes) {
            STAILQ_REMOVE_HEAD(&reader->sends, link);
            shm->fifos.sends_waiting--;
            send->transfer->status = TUTTI_OK;
        }
    }
    return moved;
}

static bool takes(const shm_t *shm, const shm_member_t *writer, intake_t intake)
{
    return intake == TAKE_ALL ||
           tutti_matcher_wants(shm->fifos.matcher, writer->peer, intake == TAKE_SOME);
}

/* It stops at what had been written when it began, so that a fast sender cannot keep it here. */
static bool pull(shm_t *shm, shm_member_t *writer, intake_t intake)
{
    fifo_t *fifo = writer->fifo_from;
    uint64_t start = atomic_load_explicit(&fifo->read, memory_order_relaxed), read = start;

    /* A caller that receives from this writer is about to post its next receive. */
    if (intake == TAKE_SOME && takes(shm, writer, TAKE_AWAITED))
        intake = TAKE_AWAITED;
    else if (!takes(shm, writer, intake))
        return false;
    for (uint64_t end = atomic_load_explicit(&fifo->written, memory_order_acquire);
         read != end && takes(shm, writer, intake);) {
        const fifo_fragment_t *fragment =
            (const fifo_fragment_t *)(fifo->bytes + (read & (shm->fifos.bytes - 1)));

        if (!tutti_matcher_deliver(shm->fifos.matcher, writer->peer, fragment->tag, fragment->total,
                                   fragment->data, fragment->bytes))
            break;
        read += footprint(fragment->bytes);
        atomic_store_explicit(&fifo->read, read, memory_order_release);
        wake(shm, writer);
    }
    return read != start;
}

static void find_new_senders(shm_t *shm)
{
    outbox_header_t *header = shm->members[shm->self_member].header;

    if (atomic_load(&header->fifos_opened) <= shm->fifos.sender_count)
        return;
    shm->fifos.sender_count = 0;
    for (int member = 0; member < shm->member_count; member++)
        if (atomic_load(&header->fifo_from[member / 64]) >> member % 64 & 1)
            shm->fifos.senders[shm->fifos.sender_count++] = member;
}

static bool progress(shm_t *shm, intake_t intake)
{
    bool moved = false;

    for (int member = 0; shm->fifos.sends_waiting > 0 && member < shm->member_count; member++)
        moved |= push(shm, &shm->members[member]);
    find_new_senders(shm);
    for (uint32_t i = 0; i < shm->fifos.sender_count; i++)
        moved |= pull(shm, &shm->members[shm->fifos.senders[i]], intake);
    return moved;
}

bool fifo_progress(void *context, bool idle)
{
    return progress(context, idle ? TAKE_SOME : TAKE_AWAITED);
}

void fifo_send(void *context, tutti_transfer_t *transfer)
{
    shm_t *shm = context;
    shm_member_t *reader = shm->member_of[transfer->peer];
    fifo_send_t *send = (fifo_send_t *)transfer->state;

    *send = (fifo_send_t){.transfer = transfer};
    transfer->status = TUTTI_IN_PROGRESS;
    STAILQ_INSERT_TAIL(&reader->sends, send, link);
    shm->fifos.sends_waiting++;
    push(shm, reader);
}

void fifo_recv(void *context, tutti_transfer_t *transfer)
{
    tutti_matcher_recv(((shm_t *)context)->fifos.matcher, transfer);
}

/* The message that is sought may lie in any FIFO, behind any amount of others. */
int fifo_probe(void *context, uint64_t tag)
{
    shm_t *shm = context;
    int peer = tutti_matcher_probe(shm->fifos.matcher, tag);

    if (peer < 0 && progress(shm, TAKE_ALL))
        peer = tutti_matcher_probe(shm->fifos.matcher, tag);
    return peer;
}
