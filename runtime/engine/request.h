/* A request is one call on its way through the engine. A blocking call keeps one on its stack. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>
#include <tutti/hash_table.h>

#include "engine/prepared.h"

typedef struct engine engine_t;

/* A flush does nothing but outlast the team's other requests. */
typedef enum { REQUEST_COLLECTIVE, REQUEST_SEND, REQUEST_RECV, REQUEST_FLUSH } request_kind_t;

typedef struct {
    prepared_t *prepared; /* its maker sets it */
    uint64_t signature;   /* a hash of this call and of all the team's earlier ones */
    cursor_t cursor;
    bool brief; /* it is small, and has not had to wait */
} collective_request_t;

typedef struct {
    summary_t summary; /* its maker sets it */
    int peer;          /* or TUTTI_ANY_PEER, until it is matched */
    bool matched;      /* a recv has its message; a send may go */
    enum { OFFER_NONE, OFFER_MADE, OFFER_ACCEPTED, OFFER_DECLINED, OFFER_LENT, OFFER_READ } offer;
    TAILQ_ENTRY(tutti_request) offer_link;
    int64_t offered_at; /* or when its stream was ready, if that was later */
    bool on_device;     /* what it last had to wait for, or failed in, was its device */
    size_t done;        /* bytes: of a send, those in earlier pieces; of a recv, the message's */
    int64_t first_looked_at, looked_at; /* by a thread that waits for it */
    unsigned calls_seen;                /* by then */
    TAILQ_ENTRY(tutti_request) link;
    tutti_table_link_t table_link;

    /* A send alone. */
    TAILQ_ENTRY(tutti_request) send_link;
    struct packet *packet; /* its envelope, while that is under way */
    bool has_body, eager_body;
    bool under_way; /* `transfer` is with a route */
    tutti_transfer_t transfer;
} message_request_t;

struct tutti_request {
    /* Its maker sets these. */
    engine_t *engine;
    const tutti_team_t *handle; /* the engine may since have gone to another team */
    request_kind_t kind;
    bool nonblocking;        /* no thread is bound to wait for it */
    bool is_counted;         /* the engine sets this one, and only if it has a meter */
    bool is_pending;         /* and this, of a non-blocking request: see engine_add_pending */
    tutti_memory_t declared; /* on a stream-ordered team, whose engine sees only host memory */
    const void *src;
    void *dst;
    int64_t timeout;
    tutti_callback_fn callback;
    void *context;
    uint64_t tick; /* when it was started */

    /* Once `status` has left TUTTI_IN_PROGRESS, the engine does not touch the request again. */
    _Atomic tutti_status_t status;
    tutti_status_t result; /* held back until the callback has run */
    tutti_request_t *next;
    uint64_t number;          /* its record's */
    int64_t waiting_since;    /* 0 until somebody has looked at the clock */
    int64_t held_until;       /* it does not time out before that */
    _Atomic bool slept_on;    /* a bounded wait gave up asleep, so the next need not spin */
    shapes_t shapes;          /* only if it is non-blocking; kept for reuse while it is spare */
    const tutti_site_t *site; /* only if it is non-blocking */

    union {
        collective_request_t collective;
        message_request_t message;
    };
    buffer_attributes_t attributes; /* its maker sets them, or at least clears their device */
};

static inline bool request_is_collective(const tutti_request_t *request)
{
    return request->kind == REQUEST_COLLECTIVE;
}

/* Not of a flush. */
static inline const summary_t *request_summary(const tutti_request_t *request)
{
    return request_is_collective(request) ? &request->collective.prepared->summary
                                          : &request->message.summary;
}

static inline const char *request_site(const tutti_request_t *request)
{
    return site_texts(request->nonblocking ? request->site : NULL);
}

static inline size_t request_src_bytes(const tutti_request_t *request)
{
    if (request_is_collective(request))
        return request->collective.prepared->footprint.src_bytes;
    return request->kind == REQUEST_SEND ? summary_bytes(&request->message.summary) : 0;
}

static inline size_t request_dst_bytes(const tutti_request_t *request)
{
    if (request_is_collective(request))
        return request->collective.prepared->footprint.dst_bytes;
    return request->kind == REQUEST_RECV ? summary_bytes(&request->message.summary) : 0;
}

/* What errors call its buffers. */
static inline const char *request_buffer_name(const summary_t *summary, const char *name)
{
    const tutti_collective_info_t *info = &collective_info[summary->collective];

    return info->src == TUTTI_LAYOUT_NONE || info->dst == TUTTI_LAYOUT_NONE ? "the buffer" : name;
}

static inline void request_discard(tutti_request_t *request)
{
    free(request->shapes.items);
    free(request);
}

static inline bool request_ended(const tutti_request_t *request)
{
    return atomic_load_explicit(&request->status, memory_order_acquire) != TUTTI_IN_PROGRESS;
}

/* Under the lock: it runs, and is not merely waiting for its callback. */
static inline bool request_is_queued(const tutti_request_t *request)
{
    return !request_ended(request) && request->result == TUTTI_IN_PROGRESS;
}

typedef struct {
    tutti_request_t *first, **end;
} request_queue_t;

static inline void queue_clear(request_queue_t *queue)
{
    *queue = (request_queue_t){NULL, &queue->first};
}

static inline void queue_append(request_queue_t *queue, tutti_request_t *request)
{
    request->next = NULL;
    *queue->end = request;
    queue->end = &request->next;
}

static inline tutti_request_t *queue_take(request_queue_t *queue)
{
    tutti_request_t *request = queue->first;

    queue->first = request->next;
    if (!request->next)
        queue->end = &queue->first;
    return request;
}
