/* Matches arriving messages with receives, for the transports that only move bytes in order. */
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <tutti/mc.h>
#include <tutti/tl.h>

#define IDLE_BUFFER_LIMIT ((size_t)1 << 30)

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) receive {
    TAILQ_ENTRY(receive) link;
    tutti_transfer_t *transfer;
} posted_receive_t;

typedef struct unexpected {
    TAILQ_ENTRY(unexpected) link;
    int peer;
    uint64_t tag;
    size_t total;
    char bytes[];
} unexpected_t;

/* While a message is part-way here, it goes to either `transfer` or `unexpected`. */
typedef struct {
    tutti_transfer_t *transfer;
    unexpected_t *unexpected;
    size_t arrived;
    int receives; /* that wait for this peer, `transfer` included */
} matcher_source_t;

struct tutti_matcher {
    TAILQ_HEAD(, receive) receives;
    TAILQ_HEAD(, unexpected) unexpected;
    size_t buffered;
    matcher_source_t sources[];
};

tutti_matcher_t *tutti_matcher_create(int peers)
{
    tutti_matcher_t *matcher =
        calloc(1, sizeof *matcher + (size_t)peers * sizeof(matcher_source_t));

    if (matcher) {
        TAILQ_INIT(&matcher->receives);
        TAILQ_INIT(&matcher->unexpected);
    }
    return matcher;
}

void tutti_matcher_destroy(tutti_matcher_t *matcher)
{
    for (unexpected_t *unexpected = matcher ? TAILQ_FIRST(&matcher->unexpected) : NULL, *next;
         unexpected; unexpected = next) {
        next = TAILQ_NEXT(unexpected, link);
        free(unexpected);
    }
    free(matcher);
}

/* What does not fit is dropped. */
static void store(tutti_transfer_t *transfer, size_t at, const void *fragment, size_t bytes)
{
    if (at < transfer->bytes)
        tutti_copy_host(NULL, (char *)transfer->buffer + at, fragment,
                        MIN(bytes, transfer->bytes - at), 0);
}

static void complete(matcher_source_t *source, tutti_transfer_t *transfer, size_t total)
{
    source->receives--;
    transfer->received = total;
    transfer->status = total > transfer->bytes ? TUTTI_ERR_MISMATCH : TUTTI_OK;
}

void tutti_matcher_recv(tutti_matcher_t *matcher, tutti_transfer_t *transfer)
{
    matcher_source_t *source = &matcher->sources[transfer->peer];
    unexpected_t *unexpected = TAILQ_FIRST(&matcher->unexpected);

    transfer->status = TUTTI_IN_PROGRESS;
    source->receives++;
    while (unexpected && (unexpected->peer != transfer->peer || unexpected->tag != transfer->tag))
        unexpected = TAILQ_NEXT(unexpected, link);
    if (!unexpected) {
        posted_receive_t *receive = (posted_receive_t *)transfer->state;

        receive->transfer = transfer;
        TAILQ_INSERT_TAIL(&matcher->receives, receive, link);
        return;
    }
    if (unexpected == source->unexpected) {
        store(transfer, 0, unexpected->bytes, source->arrived);
        source->unexpected = NULL;
        source->transfer = transfer;
    } else {
        store(transfer, 0, unexpected->bytes, unexpected->total);
        complete(source, transfer, unexpected->total);
    }
    TAILQ_REMOVE(&matcher->unexpected, unexpected, link);
    matcher->buffered -= sizeof *unexpected + unexpected->total;
    free(unexpected);
}

int tutti_matcher_probe(const tutti_matcher_t *matcher, uint64_t tag)
{
    for (unexpected_t *unexpected = TAILQ_FIRST(&matcher->unexpected); unexpected;
         unexpected = TAILQ_NEXT(unexpected, link))
        if (unexpected->tag == tag)
            return unexpected->peer;
    return -1;
}

bool tutti_matcher_wants(const tutti_matcher_t *matcher, int peer, bool idle)
{
    const matcher_source_t *source = &matcher->sources[peer];

    return source->receives > 0 ||
           (idle && (source->unexpected || matcher->buffered < IDLE_BUFFER_LIMIT));
}

static bool begin_message(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total)
{
    matcher_source_t *source = &matcher->sources[peer];

    for (posted_receive_t *at = TAILQ_FIRST(&matcher->receives); at; at = TAILQ_NEXT(at, link)) {
        if (at->transfer->peer == peer && at->transfer->tag == tag) {
            TAILQ_REMOVE(&matcher->receives, at, link);
            source->transfer = at->transfer;
            return true;
        }
    }
    source->unexpected = total < PTRDIFF_MAX ? malloc(sizeof(unexpected_t) + total) : NULL;
    if (!source->unexpected)
        return false;
    *source->unexpected = (unexpected_t){.peer = peer, .tag = tag, .total = total};
    TAILQ_INSERT_TAIL(&matcher->unexpected, source->unexpected, link);
    matcher->buffered += sizeof(unexpected_t) + total;
    return true;
}

bool tutti_matcher_deliver(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total,
                           const void *fragment, size_t bytes)
{
    matcher_source_t *source = &matcher->sources[peer];

    if (!source->transfer && !source->unexpected && !begin_message(matcher, peer, tag, total))
        return false;
    if (source->transfer)
        store(source->transfer, source->arrived, fragment, bytes);
    else if (source->unexpected)
        tutti_copy_host(NULL, source->unexpected->bytes + source->arrived, fragment, bytes, 0);

    source->arrived += bytes;
    if (source->arrived == total) {
        if (source->transfer)
            complete(source, source->transfer, total);
        *source = (matcher_source_t){.receives = source->receives};
    }
    return true;
}
