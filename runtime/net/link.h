/* A link carries frames over a stream. Its user guards it with a lock if need be. Only the call
 * that takes a deadline blocks. */
#pragma once

#include "base/array.h"
#include "net/frame.h"
#include "net/ip/dial.h"
#include "net/loop.h"
#include "net/stream.h"

typedef enum {
    LINK_CLOSED,
    LINK_DIALING, /* what is sent meanwhile waits */
    LINK_OPEN,
    LINK_ENDED,       /* the peer has closed it, or no longer listens */
    LINK_UNREACHABLE, /* its host has not answered for the timeout */
    LINK_FAILED       /* see `error` */
} link_state_t;

/* What only the end that dials has. It must outlive its link. */
typedef struct {
    address_t address; /* or else `candidates` */
    auth_t auth;
    int64_t timeout; /* for dialling, and for TCP's keepalive */
    candidates_t candidates;

    dial_t dial;
    bool starts_afresh;
    int64_t dial_at, failing_since;
    int64_t heard_at, pinged_at; /* the latter is 0 unless an answer is owed */
} dialer_t;

void dialer_init_dial(const dialer_t *dialer, dial_t *dial);

/* All zero is closed. */
typedef struct {
    stream_t stream; /* it stays open after the link has gone down, until link_close */
    dialer_t *dialer;
    uint8_t state; /* a link_state_t */
    bool owns_body;
    /* Of LINK_FAILED, which says nothing of the peer's life: EMSGSIZE for a frame that is too long,
     * and otherwise the stream's errno. Of LINK_OPEN: ENOMEM while there is no memory for a body.
     * The link waits for that, since its peer would take a close for a death. */
    int error;
    frame_t frame; /* the latest received, */
    void *body;
    size_t received; /* and how much of the two has come */
    ARRAY(char) output;
} link_t;

/* Takes over a stream that is open. */
link_t link_on(stream_t stream);

/* link_progress dials, and again after a failure that does not show the peer to be gone. */
link_t link_to(dialer_t *dialer);

/* One that is still connecting starts afresh, and does not wait for TCP's next try. Returns whether
 * it was one. */
bool link_redial(link_t *link);

/* Says nothing more, so a forked child may call it. */
void link_close(link_t *link);

static inline bool link_is_up(const link_t *link)
{
    return link->state == LINK_DIALING || link->state == LINK_OPEN;
}

/* ---- In a loop ---- */

/* Sets the watcher's descriptor and timer. When it fires, call link_progress and link_receive. */
void link_arm(const link_t *link, watcher_t *watcher);

/* Dials, shakes hands, and writes what is queued. */
void link_progress(link_t *link);

/* After a send from outside the loop: whether the loop must arm the link anew. */
static inline bool link_needs_progress(const link_t *link)
{
    return link->state != LINK_OPEN || link->output.count > 0 || link->error != 0;
}

/* ---- Frames ---- */

/* Writes what it can, and queues the rest. A link that is down drops it. False: out of memory, and
 * nothing was sent. Reserving `output` beforehand rules that out for short frames. */
bool link_send(link_t *link, const frame_t *frame, const void *body);

/* The same for bare bytes, to a peer that knows no frames. */
bool link_send_bytes(link_t *link, const void *bytes, size_t length);

/* For an open link that has nothing queued. It needs no memory. After a failure nothing more can be
 * sent, and the fault shows when the link is read. */
void link_send_until(link_t *link, const frame_t *frame, const void *body, int64_t deadline);

/* True when `frame` and `body` hold a new frame, as they do until the next call. A body that fits
 * goes to `buffer`, which must stay until it is complete, and any other to the heap. One longer
 * than `limit` fails the link. */
bool link_receive(link_t *link, void *buffer, size_t capacity, size_t limit);

/* Of a frame that has been handled, where the next call may be far off. */
void link_free_body(link_t *link);

/* Pings the peer of a dialled link, unless it was heard just now. Any link answers as it reads.
 * Returns for how long the peer has owed an answer. */
int64_t link_ping(link_t *link);
