/* Lent messages. A reader's release, or its next cell, tells the owner with release order that the
 * bytes may be written again.
 *
 * A line that one core writes and another reads crosses between them twice: once to be read, and
 * once to be written again. So where it can, a message to one reader goes in a ping-pong buffer,
 * which the reader keeps, and fills with its own next message while the lines are still in its
 * cache. */
#include <string.h>
#include <sys/param.h>

#include "shm.h"

enum { PREFETCHED_BLINDLY = 8 * LINE, PREFETCHED = 16 * LINE };

static bool has_returned(shm_member_t *reader, uint64_t cells)
{
    if (reader->returned < cells)
        reader->returned = atomic_load_explicit(reader->its_cursor, memory_order_acquire);
    return reader->returned >= cells;
}

static bool end_oldest_use(shm_t *shm, slot_ring_t *ring)
{
    const slot_use_t *use = &ring->uses[ring->uses_ended & shm->lending.use_mask];

    if (!has_returned(use->reader, use->number)) {
        shm->lending.creditor = use->reader->peer;
        return false;
    }
    ring->uses_ended++;
    return true;
}

/* Where `bytes` fit in one piece without reaching the oldest message in use, or -1. */
static ptrdiff_t find_room(const shm_t *shm, const slot_ring_t *ring, size_t bytes)
{
    bool fits_at_end = ring->next + bytes <= ring->bytes;

    if (ring->uses_begun == ring->uses_ended)
        return fits_at_end ? (ptrdiff_t)ring->next : 0;

    size_t oldest = ring->uses[ring->uses_ended & shm->lending.use_mask].start;
    if (oldest >= ring->next)
        return ring->next + bytes <= oldest ? (ptrdiff_t)ring->next : -1;
    if (fits_at_end)
        return (ptrdiff_t)ring->next;
    return bytes <= oldest ? 0 : -1;
}

static void *reserve_in(shm_t *shm, slot_ring_t *ring, size_t bytes)
{
    ptrdiff_t start;

    while (ring->uses_begun - ring->uses_ended + (uint32_t)shm->lending.reader_count >
               shm->lending.use_mask + 1 ||
           (start = find_room(shm, ring, bytes)) < 0)
        if (!end_oldest_use(shm, ring))
            return NULL;

    for (int i = 0; i < shm->lending.reader_count; i++) {
        shm_member_t *reader = shm->member_of[shm->lending.readers[i]];

        ring->uses[ring->uses_begun++ & shm->lending.use_mask] =
            (slot_use_t){reader, reader->sent + 1, (size_t)start};
    }
    ring->next = (size_t)start + bytes;
    shm->lending.position = (uint32_t)((ring->offset + (size_t)start) / LINE_PAIR);
    return shm->lending.slots + ring->offset + start;
}

/* Starting over keeps a program's equal calls to the same few pages, which are warm. */
static void *reserve_long(shm_t *shm, size_t bytes)
{
    slot_ring_t *ring = &shm->lending.long_ring;

    while (ring->uses_ended != ring->uses_begun && end_oldest_use(shm, ring))
        continue;
    if (ring->uses_ended == ring->uses_begun)
        ring->next = 0;
    return bytes <= ring->bytes ? reserve_in(shm, ring, bytes) : NULL;
}

/* Short messages that went round the long ring would each find their page cold, and on the first
 * lap fault it in, in every reader. The long ring alone keeps the promise of room. */
__attribute__((noinline)) static void *reserve_slot(shm_t *shm, size_t bytes)
{
    void *slot = NULL;

    bytes = roundup(bytes, LINE_PAIR);
    if (bytes <= shm->lending.short_ring.bytes / TUTTI_LEND_SLOTS)
        slot = reserve_in(shm, &shm->lending.short_ring, bytes);
    return slot ?: reserve_long(shm, bytes);
}

static shm_cell_t *next_cell(const shm_t *shm, const shm_member_t *reader)
{
    return &reader->cells_to[reader->sent & shm->lending.cell_mask];
}

static bool has_cell(shm_t *shm, shm_member_t *reader)
{
    if (__builtin_expect(reader->sent - reader->returned <= shm->lending.cell_mask, 1) ||
        has_returned(reader, reader->sent - shm->lending.cell_mask))
        return true;
    shm->lending.creditor = reader->peer;
    return false;
}

__attribute__((noinline)) static void *reserve_for_several(shm_t *shm, size_t bytes)
{
    for (int i = 1; i < shm->lending.reader_count; i++)
        if (!has_cell(shm, shm->member_of[shm->lending.readers[i]]))
            return NULL;
    shm->lending.position = IN_CELL;
    return bytes <= CELL_PAYLOAD ? shm->lending.short_message : reserve_slot(shm, bytes);
}

void *lending_reserve(void *context, const int *readers, int count, size_t bytes)
{
    shm_t *shm = context;
    shm_member_t *first = shm->lending.first = shm->member_of[readers[0]];

    shm->lending.readers = readers;
    shm->lending.reader_count = count;
    if (!has_cell(shm, first))
        return NULL;
    if (__builtin_expect(count > 1, 0))
        return reserve_for_several(shm, bytes);
    if (__builtin_expect(bytes <= CELL_PAYLOAD, 1)) {
        shm->lending.position = IN_CELL;
        return next_cell(shm, first)->payload;
    }
    if (bytes > shm->lending.pingpong_bytes || first->held_count == 0)
        return reserve_slot(shm, bytes);

    unsigned pingpong = first->held[--first->held_count];
    shm->lending.position = IN_PINGPONG + pingpong;
    return first->pingpongs[pingpong];
}

static inline void publish_to(const shm_t *shm, shm_member_t *reader, uint64_t tag)
{
    shm_cell_t *cell = next_cell(shm, reader);
    uint32_t stamp = shm->lending.position << STAMP_BITS | (++reader->sent & STAMP_MASK);

    cell->tag = tag;
    cell->released = (uint32_t)reader->taken;
    atomic_store_explicit(&cell->stamp, stamp, memory_order_release);
    wake(shm, reader);
}

__attribute__((noinline)) static void publish_to_several(const shm_t *shm, uint64_t tag)
{
    for (int i = 0; i < shm->lending.reader_count; i++) {
        shm_member_t *reader = shm->member_of[shm->lending.readers[i]];

        if (shm->lending.position == IN_CELL)
            memcpy(next_cell(shm, reader)->payload, shm->lending.short_message, CELL_PAYLOAD);
        publish_to(shm, reader, tag);
    }
}

void lending_publish(void *context, uint64_t tag)
{
    const shm_t *shm = context;

    if (__builtin_expect(shm->lending.reader_count > 1, 0))
        publish_to_several(shm, tag);
    else
        publish_to(shm, shm->lending.first, tag);
}

static void prefetch_for_write(const void *line)
{
#ifdef __x86_64__
    __asm__("prefetchw %0" : : "m"(*(const char *)line)); /* the builtin reads, without -mprfchw */
#else
    __builtin_prefetch(line, 1);
#endif
}

/* A short message would otherwise start to cross only once its cell has. Ranks in step use two
 * ping-pong buffers in turn, so the one before the last is the best guess. A prefetch may take a
 * line from under its writer, which is dear between distant cores: so only the first poll does it.
 */
static void prefetch_blindly(shm_member_t *writer, size_t bytes)
{
    uint32_t pingpong = writer->before_last - IN_PINGPONG;

    writer->polled = true;
    for (size_t at = 0; pingpong < PINGPONGS && at < bytes; at += LINE)
        __builtin_prefetch(writer->pingpongs[pingpong] + at);
}

/* Its lines cross side by side, and stay for the answer. */
static const char *take_pingpong(const char *buffer, size_t bytes)
{
    for (size_t at = 0; at < MIN(bytes, PREFETCHED); at += LINE)
        prefetch_for_write(buffer + at);
    return buffer;
}

const void *lending_peek(void *context, int peer, size_t bytes, uint64_t *tag)
{
    shm_t *shm = context;
    shm_member_t *writer = shm->member_of[peer];
    const shm_cell_t *cell = &writer->cells_from[writer->taken & shm->lending.cell_mask];

    if (__builtin_expect(bytes > CELL_PAYLOAD && bytes <= PREFETCHED_BLINDLY && !writer->polled, 0))
        prefetch_blindly(writer, bytes);

    uint32_t stamp = atomic_load_explicit(&cell->stamp, memory_order_acquire);
    if (__builtin_expect((stamp & STAMP_MASK) != ((writer->taken + 1) & STAMP_MASK), 0))
        return NULL;
    /* The cell for the reply is in the cache of its reader, who saw it last lap. Asked for now, it
     * crosses while the caller is busy, and not after the reply is written. */
    prefetch_for_write(next_cell(shm, writer));
    writer->returned =
        MAX(writer->returned, writer->sent - (uint32_t)(writer->sent - cell->released));
    *tag = cell->tag;
    writer->polled = false;

    size_t position = writer->peeked = stamp >> STAMP_BITS;
    if (__builtin_expect(position == IN_CELL, 1))
        return cell->payload;
    return position >= IN_PINGPONG ? take_pingpong(writer->pingpongs[position - IN_PINGPONG], bytes)
                                   : writer->slots + position * LINE_PAIR;
}

void lending_release(void *context, int peer)
{
    shm_t *shm = context;
    shm_member_t *writer = shm->member_of[peer];

    if (__builtin_expect(writer->peeked != IN_CELL, 0)) {
        if (writer->peeked >= IN_PINGPONG)
            writer->held[writer->held_count++] = (uint8_t)(writer->peeked - IN_PINGPONG);
        writer->before_last = writer->last;
        writer->last = writer->peeked;
    }
    atomic_store_explicit(writer->my_cursor, ++writer->taken, memory_order_release);
    wake(shm, writer);
}

int lending_creditor(void *context)
{
    return ((shm_t *)context)->lending.creditor;
}

bool lending_returned(void *context, int peer)
{
    shm_member_t *reader = ((shm_t *)context)->member_of[peer];

    return has_returned(reader, reader->sent);
}

/* An update, since a plain load could be done before the caller's earlier reads. */
bool lending_withdrawn(void *context, int peer)
{
    return atomic_fetch_or(&((shm_t *)context)->member_of[peer]->header->closed, 0);
}
