/* A peer connection carries all channels from one device of a process to one device of another. It
 * is a transport context with two ends, on which each channel is a tag, and a link for messages
 * about them, whose end is the peer's death. It, and not the whole device, is what a close must
 * tear down to get its buffers back from a peer that does not answer. */
#pragma once

#include "base/clock.h"
#include "channel/network.h"
#include "net/link.h"

enum { PEER_NAME_BYTES = 96 };

/* A link has this much each way, so that a rejection travels when memory has run out. */
enum { REJECTION_BYTES = 1024 };

/* How long a lost peer's last bytes may take, and a live peer's answer to a close. */
#define IN_FLIGHT_GRACE (400 * MILLISECOND)
#define CLOSE_TIMEOUT (2 * SECOND)

typedef struct peer_connection {
    LIST_ENTRY(peer_connection) entry; /* under the network's lock */
    tutti_network_t *network;
    int end, device, peer_device;
    atomic_int users;   /* channels that their callers have not closed */
    atomic_int waiters; /* for the lock, who go before those who merely poll */
    atomic_bool polled; /* by a caller, since the service thread last looked */
    atomic_bool failed;

    pthread_mutex_t lock;
    credentials_t credentials; /* a sender's */
    dialer_t dialer;
    link_t link;
    _Alignas(uint64_t) char body[REJECTION_BYTES];
    route_t route;
    bool up;         /* the route is connected */
    bool asleep;     /* the service thread has set no timer to look at the route */
    bool unanswered; /* a close has timed out, and nothing has been heard since */
    uint64_t last_id;
    int64_t moved_at;           /* kept only once it has failed */
    int64_t transfer_failed_at; /* when a transfer was first found to have lost the peer */
    tutti_status_t status;
    char peer[PEER_NAME_BYTES], error[512];
    LIST_HEAD(, tutti_channel) channels;
    LIST_HEAD(, tutti_channel) closing; /* those whose close may have work to do */
    void *by_id;                        /* a search tree of the channels */

    /* The service thread's own. */
    struct {
        watcher_t link, route;
        int64_t polled_at, idle_since;
        bool closes_pending;
    } service;
} peer_connection_t;

/* A sender dials the address that is then put in its dialer. A receiver takes `stream` over, unless
 * the result is NULL, for want of memory. */
peer_connection_t *peer_connection_create(tutti_network_t *network, const stream_t *stream);
void peer_connection_destroy(peer_connection_t *connection);

void peer_connection_lock(peer_connection_t *connection);
void peer_connection_lock_to_poll(peer_connection_t *connection);
void peer_connection_unlock(peer_connection_t *connection);

/* Makes the service thread look at it now. */
void peer_connection_wake(peer_connection_t *connection);

/* ---- Under its lock ---- */

/* Drives the transport, and returns whether anything moved. */
bool peer_connection_drive(peer_connection_t *connection, bool idle);
/* A caller drives it for now, so the service thread need not. */
void peer_connection_mark_polled(peer_connection_t *connection);

/* For the reason in the last error, which peer_connection_failure then gives. */
void peer_connection_fail(peer_connection_t *connection, tutti_status_t status);
tutti_status_t peer_connection_failure(const peer_connection_t *connection);

tutti_channel_t *peer_connection_add_channel(peer_connection_t *connection, uint64_t id);
tutti_channel_t *peer_connection_find_channel(const peer_connection_t *connection, uint64_t id);
void peer_connection_drop_channel(tutti_channel_t *channel);
