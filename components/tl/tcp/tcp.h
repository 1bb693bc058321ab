/* tl/tcp moves messages over the streams of tutti/net.h: one for each pair of ends, opened at their
 * first message, and more where one flow proves too slow. It sends nothing but the messages. Bytes
 * go from the socket straight into their receive, and a stream that nobody reads holds its sender
 * back. */
#pragma once

#include <sys/queue.h>
#include <tutti/net.h>

#include "frame.h"

#define MICROSECONDS(count) ((count)*INT64_C(1000))

/* One read gets a header together with a body of this length. */
enum { READ_AHEAD_BYTES = 8 << 10 };

typedef enum { STRIPING_AUTO, STRIPING_ALWAYS } striping_t;

typedef struct {
    size_t slot_size;
    int stripes;
    int striping; /* a striping_t */
} tcp_settings_t;

/* A peer is on a list at most once. */
typedef enum {
    BUSY,      /* transfers wait for its streams */
    READY,     /* its streams may have work, though the epoll set will not say so */
    MEASURED,  /* it may have a backlog of long messages on a single stream */
    UNWATCHED, /* its first stream is out of the epoll set */
    KNOWN,
    PEER_LISTS
} peer_list_t;

typedef struct peer {
    int index;
    tutti_stream_t *streams[TUTTI_STRIPES_MAX];
    int open_stripes;        /* the first so many are all open */
    unsigned failed_stripes; /* a bit for each that will never open */
    const char *text;        /* its address, or why it cannot be reached */
    int direct_turns;        /* in which it has moved, since it last joined the epoll set */
    LIST_ENTRY(peer) links[PEER_LISTS];

    struct {
        int error; /* why nothing more can go, or 0 */
        STAILQ_HEAD(, send) queue;
        frame_header_t header;       /* of the first send's frame; no stripes until that begins */
        size_t header_written, done; /* the latter of its message */
    } out;

    struct {
        bool on;
        int evidence;
        tutti_stream_flow_t flow; /* at the latest sample */
    } striping;

    struct {
        int error; /* why nothing more will come, or 0 */
        frame_header_t header;
        bool in_frame;
        size_t done;        /* of the message */
        int64_t held_since; /* when a long message that nobody wants was first left unread */
        size_t start, end;  /* of what has been read ahead from stripe 0 */
        char ahead[sizeof(frame_header_t) + READ_AHEAD_BYTES];
    } in;
} tcp_peer_t;

typedef struct {
    const tcp_settings_t *settings;
    int self, peer_count;
    tcp_peer_t **peers; /* NULL until the first message or stream */
    tutti_endpoint_t *endpoint;
    tutti_matcher_t *matcher;
    int epoll;

    struct {
        LIST_HEAD(, peer) peers;
        int count;
    } lists[PEER_LISTS];
    bool armed, probed; /* since the last progress */
    int64_t sampled_at, checked_at;

    int failure; /* of all traffic, or 0 */
    const char *failure_text;
    int last_probed; /* the peer that a probe has last given for the failure */
    bool (*is_futile)(void *owner, int peer);
    void *owner;
} tcp_t;

static inline void set_listed(tcp_t *tcp, tcp_peer_t *peer, peer_list_t list, bool listed)
{
    if (listed == (peer->links[list].le_prev != NULL))
        return;
    tcp->lists[list].count += listed ? 1 : -1;
    if (listed) {
        LIST_INSERT_HEAD(&tcp->lists[list].peers, peer, links[list]);
    } else {
        LIST_REMOVE(peer, links[list]);
        peer->links[list].le_prev = NULL;
    }
}

/* The body may take `peer` off the list. */
#define FOR_EACH_PEER(peer, tcp, list)                                                             \
    for (tcp_peer_t *peer = LIST_FIRST(&(tcp)->lists[list].peers), *next;                          \
         peer && (next = LIST_NEXT(peer, links[list]), true); peer = next)

/* Which messages to take from a stream. */
typedef enum {
    TAKE_AWAITED, /* those that a receive waits for or behind */
    TAKE_SOME,    /* also as many others as the matcher will buffer */
    TAKE_ALL
} intake_t;

/* progress.c */
tcp_peer_t *peer_get(tcp_t *tcp, int index); /* NULL once all traffic has failed */
void peer_note_busy(tcp_t *tcp, tcp_peer_t *peer);
bool progress_run(void *context, bool idle);
int progress_arm(void *context);

/* send.c */
void send_start(void *context, tutti_transfer_t *transfer);
bool send_advance(tcp_t *tcp, tcp_peer_t *peer);
tutti_transfer_t *send_abandon(tcp_peer_t *peer);

/* receive.c */
bool receive_advance(tcp_t *tcp, tcp_peer_t *peer, intake_t intake);

/* stripes.c */
int stripes_for_frame(tcp_t *tcp, tcp_peer_t *peer, size_t bytes);
void stripes_sample(tcp_t *tcp);

/* failure.c */
void transfer_fail(const tcp_t *tcp, tutti_transfer_t *transfer, int error);
void transfer_explain(void *context, const tutti_transfer_t *transfer);
void failure_of_output(tcp_t *tcp, tcp_peer_t *peer, int error);
void failure_of_peer(tcp_t *tcp, tcp_peer_t *peer, int error);
void failure_of_all(tcp_t *tcp, int error, const char *text);
void fail_receives(tcp_t *tcp, int peer, int error);
