/* A dial tries a peer's addresses in order, until one passes its handshake. It starts the next as
 * soon as one has failed, or has been silent for a moment, and meanwhile keeps the silent one. */
#pragma once

#include "net/ip/candidates.h"
#include "net/loop.h"
#include "net/stream.h"

/* All zero is closed. It may not move while a round runs. */
typedef struct {
    const auth_t *auth;
    int64_t timeout; /* for each connect, and for TCP's keepalive; 0 leaves both to the kernel */
    /* Once one address has answered and failed, how long another may take to connect. */
    int64_t patience;
    int64_t connect_timeout; /* the same where none has answered; 0 for no limit */
    candidates_t candidates; /* none where `list` was given */

    /* The latest round. */
    address_list_t list;
    int errors[ADDRESSES_MAX]; /* of the first `started`; ETIMEDOUT for one that is still silent */
    bool doubted[ADDRESSES_MAX]; /* it has refused once, and is asked a second time */
    stream_t streams[ADDRESSES_MAX];
    int started, winner;
    int leader; /* the one whose handshake goes on alone until `leads_until` */
    bool is_running;
    int64_t began_at, started_at, next_at, leads_until;
} dial_t;

/* `auth` must outlive the dial. The first remembers, for the whole process, which of the candidates
 * has answered, and from then on dials that one alone, for as long as it can be reached. */
void dial_init(dial_t *dial, const candidates_t *candidates, const auth_t *auth, int64_t timeout);
void dial_init_list(dial_t *dial, const address_list_t *list, const auth_t *auth, int64_t timeout);

/* True when `stream` is open, at list.items[winner]. Otherwise errno is EAGAIN, or the round has
 * failed, and the next call starts another. That error is the first address's to which there is a
 * route, since whoever refuses at a later one may be a stranger. A shortage here, or ECONNRESET for
 * a busy listener, comes before it. */
bool dial_progress(dial_t *dial, stream_t *stream);

/* Sets the watcher's descriptor, events and timer, after each EAGAIN. */
void dial_arm(const dial_t *dial, watcher_t *watcher);

/* One round, which blocks. */
bool dial_until(dial_t *dial, stream_t *stream, int64_t deadline);

/* Whether any address of the latest round has failed with that errno. */
bool dial_met_error(const dial_t *dial, int error);

/* Whether the latest round has failed for want of any route, so that no packet left this host. */
bool dial_had_no_route(const dial_t *dial);

/* The IP addresses that answered in it, if only with a refusal. */
address_list_t dial_answered(const dial_t *dial);

/* Whether nothing answered in it, not even a Unix socket. */
bool dial_met_silence(const dial_t *dial);

/* Whether a round runs in which no address has accepted a connection. */
bool dial_is_connecting(const dial_t *dial);

/* Ends the round. It says nothing, so a forked child may call it, and it keeps errno. */
void dial_close(dial_t *dial);

typedef struct {
    char text[640];
} dial_text_t;

/* Of the latest round: "10.0.0.1:7000 (Connection refused), 10.1.0.1:7000 (no answer)". */
dial_text_t dial_text(const dial_t *dial);

/* What to do about a peer that none of its addresses reaches. */
#define DIAL_HINT                                                                                  \
    "set TUTTI_IFACE to a network that all hosts share, or open a range of ports in the firewall " \
    "and set TUTTI_PORT_RANGE to it"
