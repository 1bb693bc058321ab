/* Matches arriving messages with receives, for the transports that only move bytes in order. */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <tutti/hash_table.h>
#include <tutti/mc.h>
#include <tutti/tl.h>

#define IDLE_BUFFER_LIMIT ((size_t)1 << 30)

/* A longer message gets its memory as its bytes come, and not on its sender's word. */
#define MOST_INLINE ((size_t)4 << 20)

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) receive {
    tutti_table_link_t by_key;
    LIST_ENTRY(receive) of_peer;
} posted_receive_t;

typedef struct unexpected {
    tutti_table_link_t by_key, by_tag;
    LIST_ENTRY(unexpected) link;
    int peer;
    size_t total, capacity;
    char *bytes, inline_bytes[];
} unexpected_t;

/* While a message is part-way here, it goes to either `transfer` or `unexpected`. */
typedef struct {
    tutti_transfer_t *transfer;
    unexpected_t *unexpected;
    size_t arrived, total;
    LIST_HEAD(, receive) receives; /* whose message has not begun */
} matcher_source_t;

struct tutti_matcher {
    tutti_table_t receives, unexpected, unexpected_tags;
    LIST_HEAD(, unexpected) all_unexpected;
    size_t buffered;
    matcher_source_t sources[];
};

static uint64_t key_of(int peer, uint64_t tag)
{
    return (uint64_t)peer << TUTTI_TL_TAG_BITS ^ tag;
}

tutti_matcher_t *tutti_matcher_create(int peers)
{
    return calloc(1, sizeof(tutti_matcher_t) + (size_t)peers * sizeof(matcher_source_t));
}

static void forget(tutti_matcher_t *matcher, unexpected_t *unexpected)
{
    tutti_table_remove(&matcher->unexpected, &unexpected->by_key);
    tutti_table_remove(&matcher->unexpected_tags, &unexpected->by_tag);
    LIST_REMOVE(unexpected, link);
    matcher->buffered -= sizeof *unexpected + unexpected->capacity;
    if (unexpected->bytes != unexpected->inline_bytes)
        free(unexpected->bytes);
    free(unexpected);
}

void tutti_matcher_destroy(tutti_matcher_t *matcher)
{
    if (!matcher)
        return;
    for (unexpected_t *at = LIST_FIRST(&matcher->all_unexpected), *next; at; at = next) {
        next = LIST_NEXT(at, link);
        forget(matcher, at);
    }
    tutti_table_clear(&matcher->receives);
    tutti_table_clear(&matcher->unexpected);
    tutti_table_clear(&matcher->unexpected_tags);
    free(matcher);
}

/* ---- Receives ---- */

static void complete(tutti_transfer_t *transfer, size_t total)
{
    transfer->received = total;
    transfer->status = total > transfer->bytes ? TUTTI_ERR_MISMATCH : TUTTI_OK;
}

void tutti_matcher_recv(tutti_matcher_t *matcher, tutti_transfer_t *transfer)
{
    matcher_source_t *source = &matcher->sources[transfer->peer];
    uint64_t key = key_of(transfer->peer, transfer->tag);
    tutti_table_link_t *link = tutti_table_oldest(&matcher->unexpected, key);

    transfer->status = TUTTI_IN_PROGRESS;
    if (!link) {
        posted_receive_t *receive = (posted_receive_t *)transfer->state;

        tutti_table_append(&matcher->receives, &receive->by_key, key);
        LIST_INSERT_HEAD(&source->receives, receive, of_peer);
        return;
    }

    unexpected_t *unexpected = TUTTI_TABLE_ITEM(link, unexpected_t, by_key);
    bool whole = unexpected != source->unexpected;

    tutti_copy_host(NULL, transfer->buffer, unexpected->bytes,
                    MIN(whole ? unexpected->total : source->arrived, transfer->bytes), 0);
    if (whole) {
        complete(transfer, unexpected->total);
    } else {
        source->unexpected = NULL;
        source->transfer = transfer;
    }
    forget(matcher, unexpected);
}

static tutti_transfer_t *take(tutti_matcher_t *matcher, posted_receive_t *receive)
{
    tutti_table_remove(&matcher->receives, &receive->by_key);
    LIST_REMOVE(receive, of_peer);
    return TUTTI_TABLE_ITEM(receive, tutti_transfer_t, state);
}

bool tutti_matcher_cancel(tutti_matcher_t *matcher, tutti_transfer_t *transfer)
{
    return transfer->status == TUTTI_IN_PROGRESS &&
           matcher->sources[transfer->peer].transfer != transfer &&
           take(matcher, (posted_receive_t *)transfer->state);
}

tutti_transfer_t *tutti_matcher_abandon(tutti_matcher_t *matcher, int peer)
{
    matcher_source_t *source = &matcher->sources[peer];
    tutti_transfer_t *transfer = source->transfer;

    if (source->unexpected)
        forget(matcher, source->unexpected);
    source->unexpected = NULL;
    source->transfer = NULL;
    return transfer || LIST_EMPTY(&source->receives) ? transfer
                                                     : take(matcher, LIST_FIRST(&source->receives));
}

int tutti_matcher_probe(const tutti_matcher_t *matcher, uint64_t tag)
{
    tutti_table_link_t *link = tutti_table_oldest(&matcher->unexpected_tags, tag);

    return link ? TUTTI_TABLE_ITEM(link, unexpected_t, by_tag)->peer : -1;
}

bool tutti_matcher_wants(const tutti_matcher_t *matcher, int peer, bool idle)
{
    const matcher_source_t *source = &matcher->sources[peer];

    return source->transfer || !LIST_EMPTY(&source->receives) ||
           (idle && (source->unexpected || matcher->buffered < IDLE_BUFFER_LIMIT));
}

/* ---- Arrivals ---- */

static bool begin_message(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total)
{
    matcher_source_t *source = &matcher->sources[peer];
    tutti_table_link_t *link = tutti_table_oldest(&matcher->receives, key_of(peer, tag));

    source->arrived = 0;
    source->total = total;
    if (link) {
        source->transfer = take(matcher, (posted_receive_t *)link);
        return true;
    }

    size_t capacity = total <= MOST_INLINE ? total : 0;
    unexpected_t *unexpected = source->unexpected = malloc(sizeof *unexpected + capacity);

    if (!unexpected)
        return false;
    *unexpected = (unexpected_t){.peer = peer, .total = total, .capacity = capacity};
    unexpected->bytes = unexpected->inline_bytes;
    tutti_table_append(&matcher->unexpected, &unexpected->by_key, key_of(peer, tag));
    tutti_table_append(&matcher->unexpected_tags, &unexpected->by_tag, tag);
    LIST_INSERT_HEAD(&matcher->all_unexpected, unexpected, link);
    matcher->buffered += sizeof *unexpected + capacity;
    return true;
}

static bool grow(tutti_matcher_t *matcher, unexpected_t *unexpected, size_t needed)
{
    size_t capacity = MIN(MAX(2 * needed, MOST_INLINE), unexpected->total);
    char *bytes = realloc(unexpected->capacity > 0 ? unexpected->bytes : NULL, capacity);

    if (!bytes)
        return false;
    matcher->buffered += capacity - unexpected->capacity;
    unexpected->bytes = bytes;
    unexpected->capacity = capacity;
    return true;
}

bool tutti_matcher_place(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total,
                         size_t *bytes, void **to)
{
    matcher_source_t *source = &matcher->sources[peer];

    if (!source->transfer && !source->unexpected && !begin_message(matcher, peer, tag, total))
        return false;

    size_t at = source->arrived;
    if (source->transfer) {
        bool fits = at < source->transfer->bytes;

        *to = fits ? (char *)source->transfer->buffer + at : NULL;
        *bytes = fits ? MIN(*bytes, source->transfer->bytes - at) : *bytes;
        return true;
    }
    if (at + *bytes > source->unexpected->capacity &&
        !grow(matcher, source->unexpected, at + *bytes))
        return false;
    *to = source->unexpected->bytes + at;
    return true;
}

void tutti_matcher_advance(tutti_matcher_t *matcher, int peer, size_t bytes)
{
    matcher_source_t *source = &matcher->sources[peer];

    source->arrived += bytes;
    if (source->arrived < source->total)
        return;
    if (source->transfer)
        complete(source->transfer, source->total);
    source->transfer = NULL;
    source->unexpected = NULL;
}

bool tutti_matcher_deliver(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total,
                           const void *piece, size_t bytes)
{
    size_t kept = bytes;
    void *to;

    if (!tutti_matcher_place(matcher, peer, tag, total, &kept, &to))
        return false;
    if (to)
        tutti_copy_host(NULL, to, piece, kept, 0);
    tutti_matcher_advance(matcher, peer, bytes);
    return true;
}
