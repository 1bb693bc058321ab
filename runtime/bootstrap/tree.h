/* The exchange that a rendezvous builds: a tree of links with rank 0 at its top. Any failure is
 * passed along every link, so that all ranks report the same cause. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "bootstrap/exchange.h"
#include "net/link.h"
#include "net/listener.h"

enum {
    FAN_OUT = 32,
    DEPTH_MAX = 4,
    TREE_PEERS_MAX = 4 * FAN_OUT, /* rank 0's two branches, and as many joiners on their way in */
    ANONYMOUS = -1                /* the rank of a peer that has yet to say hello */
};

_Static_assert(TUTTI_MAX_TEAM_SIZE <= FAN_OUT * FAN_OUT * FAN_OUT * FAN_OUT, "DEPTH_MAX");

/* How long past a deadline a rank waits to be told who is at fault. */
#define VERDICT_WAIT (700 * MILLISECOND)

/* The types of the frames. */
typedef enum {
    TREE_HELLO = 1, /* joiner to rank 0, and then to its parent: hello_t */
    TREE_PARENT,    /* rank 0 to joiner: parent_info_t */
    TREE_ATTACHED,  /* parent to joiner, and then joiner to rank 0 */
    TREE_START,     /* downwards: all have joined */
    TREE_GATHER,    /* upwards: a rank and its `value` bytes, for each rank of a subtree */
    TREE_BROADCAST, /* downwards: every rank's bytes */
    TREE_EXPIRED,   /* everywhere: some rank's deadline has passed */
    TREE_FAILURE    /* everywhere: a status in `value`, and its text */
} tree_message_t;

typedef struct {
    int32_t rank, size;
    uint64_t host;
    address_t address;       /* where its children will find it: a Unix socket, */
    candidates_t candidates; /* or these */
    int32_t pid;
    char host_name[60];
} hello_t;

typedef struct {
    int32_t depth, rank; /* the joiner's depth; at 1 its link to rank 0 stays */
    address_t address;
    candidates_t candidates;
} parent_info_t;

typedef struct {
    link_t link;
    int rank;
    bool temporary; /* a joiner that will hang elsewhere in the tree */
    bool heard;     /* in this allgather */
} tree_peer_t;

typedef struct tree {
    exchange_t exchange;
    LIST_ENTRY(tree) entry;
    int depth, peer_count;
    tree_peer_t *peers[TREE_PEERS_MAX]; /* the first is the parent, if there is one */
    tree_peer_t *reserved;
    size_t body_limit;
    struct iovec greeting; /* bare bytes for each peer that is accepted */
    struct iovec result;   /* while a broadcast is awaited: where the parent's frame goes */
    int64_t deadline;
    int64_t expired; /* when this rank learnt that a deadline had passed, or 0 */
    tutti_status_t failure;
    bool told; /* of the failure, by another rank */
} tree_t;

tree_t *tree_create(int rank, int size, int64_t deadline);
void tree_destroy(tree_t *tree); /* may be NULL */

/* The memory comes before the connection, so that no peer is ever dropped without the cause. */
tutti_status_t tree_reserve_peer(tree_t *tree);
tree_peer_t *tree_add_peer(tree_t *tree, stream_t stream, int rank);
void tree_drop_peer(tree_t *tree, tree_peer_t *peer); /* moves the last peer into its place */
void tree_drop_anonymous(tree_t *tree);

/* A link that cannot be written to shows its fault when it is next read. */
void tree_send(tree_t *tree, tree_peer_t *peer, tree_message_t type, const void *body,
               size_t bytes);
void tree_send_down(tree_t *tree, tree_message_t type, const void *body, size_t bytes);

/* Waits a short while for a frame, and accepts anonymous peers from `listener`, which may be NULL.
 * Then `from` is NULL, or the peer whose link holds the frame. */
tutti_status_t tree_receive(tree_t *tree, listener_t *listener, tree_peer_t **from);

/* Moves the body of that frame, which must be of this type and length. */
tutti_status_t tree_read(tree_peer_t *peer, tree_message_t type, void *body, size_t bytes);

/* Reads an anonymous peer's hello, or drops the peer if it has sent anything else. */
bool tree_read_hello(tree_t *tree, tree_peer_t *peer, hello_t *hello);

/* Whether any rank's deadline passed at least `grace` ago. */
bool tree_overdue(tree_t *tree, int64_t grace);

/* Sends this thread's error as a TREE_FAILURE. */
void send_failure(link_t *link, tutti_status_t status, int64_t deadline);

/* Passes this thread's error along every link, and closes them. Returns `status`. */
tutti_status_t tree_fail(tree_t *tree, tutti_status_t status);
