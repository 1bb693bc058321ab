/* The exchange that joining builds: a tree of sockets with rank 0 at its top. Any failure is passed
 * along every link, so that all ranks report the same cause. */
#pragma once

#include "base/clock.h"
#include "bootstrap/exchange.h"
#include "net/listener.h"

enum {
    FAN_OUT = 32,
    DEPTH_MAX = 4,
    LINKS_MAX = 4 * FAN_OUT, /* rank 0's two branches, and as many joiners on their way in */
    ANONYMOUS = -1           /* the rank of a link that has yet to say hello */
};

_Static_assert(TUTTI_MAX_TEAM_SIZE <= FAN_OUT * FAN_OUT * FAN_OUT * FAN_OUT, "DEPTH_MAX");

/* How long past a deadline a rank waits to be told who is at fault. */
#define VERDICT_WAIT (700 * MILLISECOND)

typedef enum {
    MESSAGE_HELLO = 1, /* joiner to rank 0, and then to its parent: hello_t */
    MESSAGE_PLACE,     /* rank 0 to joiner: place_t */
    MESSAGE_ATTACHED,  /* parent to joiner, and then joiner to rank 0 */
    MESSAGE_START,     /* downwards: all have joined */
    MESSAGE_PART,      /* upwards: a rank and its `value` bytes, for each rank of a subtree */
    MESSAGE_WHOLE,     /* downwards: every rank's bytes */
    MESSAGE_EXPIRED,   /* everywhere: some rank's deadline has passed */
    MESSAGE_FAILURE    /* everywhere: a status in `value`, and its text */
} message_kind_t;

typedef struct {
    uint32_t kind;
    int32_t value;
    uint64_t bytes; /* of the body that follows */
} message_t;

typedef struct {
    int32_t rank, size;
    uint64_t host;
    address_t address; /* where its children will find it */
    int32_t pid;
    char host_name[60];
} hello_t;

typedef struct {
    int32_t depth, parent; /* at depth 1 the link to rank 0 stays */
    address_t address;
} place_t;

typedef struct {
    int fd, rank;
    bool passing; /* a joiner that will hang elsewhere in the tree */
    bool heard;   /* in this allgather */
} link_t;

typedef struct {
    exchange_t exchange;
    int depth, link_count;
    link_t links[LINKS_MAX]; /* the first leads to the parent, if there is one */
    int64_t deadline;
    int64_t expired; /* when this rank learnt that a deadline had passed, or 0 */
    tutti_status_t failure;
    bool told; /* of the failure, by another rank */
} tree_t;

tree_t *tree_create(int rank, int size, int64_t deadline);
void tree_add_link(tree_t *tree, int fd, int rank);
void tree_drop_link(tree_t *tree, link_t *link); /* moves the last link into its place */
void tree_drop_anonymous(tree_t *tree);

/* A link that cannot be written to shows its fault when it is next read. */
void tree_send(tree_t *tree, link_t *link, message_t message, const void *body);
void tree_send_down(tree_t *tree, message_t message, const void *body);

/* Waits a short while for a message, admitting callers at `door` (which may be NULL) as anonymous
 * links. Then `from` is NULL, or the link on which the message's body is still to be read. */
tutti_status_t tree_listen(tree_t *tree, door_t *door, link_t **from, message_t *message);

/* Reads a body that must be of this kind and length. */
tutti_status_t tree_read(tree_t *tree, link_t *link, const message_t *message, message_kind_t kind,
                         void *body, size_t bytes);

/* Reads an anonymous link's hello, or drops the link if it has sent anything else. */
bool tree_read_hello(tree_t *tree, link_t *link, const message_t *message, hello_t *hello);

/* Whether any rank's deadline passed at least `patience` ago. */
bool tree_overdue(tree_t *tree, int64_t patience);

/* Writes this thread's error as a MESSAGE_FAILURE. */
void send_failure(int fd, tutti_status_t status, int64_t deadline);

/* Passes this thread's error along every link, and closes them. Returns `status`. */
tutti_status_t tree_fail(tree_t *tree, tutti_status_t status);
