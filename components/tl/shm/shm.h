/* tl/shm: the ranks of one host share a segment, in which each has an outbox.
 *
 *   header    where the owner waits; whether it sleeps, has IPC messages or has closed; who has a
 * FIFO to it cursors   how many of each peer's cells the owner has released cells     a ring for
 * each peer: one cache line announces a lent message, or holds a short one ping-pong buffers  two
 * buffers for each peer, which change hands with the messages in them slots     two rings of bytes
 * for all other lent messages; one copy serves every reader FIFOs     a ring of bytes for each
 * peer, for tagged messages
 *
 * The segment is sparse, so a pair that never talks costs no memory. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <tutti/tl.h>

enum {
    LINE = 64,
    LINE_PAIR = 128, /* what is written by unlike cores lies this far apart, for the prefetcher */
    CELL_PAYLOAD = 48,
    MAX_MEMBERS = 1024,
    STAMP_BITS = 10,
    STAMP_MASK = (1 << STAMP_BITS) - 1,
    IN_CELL = (1 << (32 - STAMP_BITS)) - 1,
    PINGPONGS = 4, /* of a pair */
    IN_PINGPONG = IN_CELL - PINGPONGS
};

typedef struct {
    _Alignas(LINE) unsigned char payload[CELL_PAYLOAD];
    uint64_t tag;
    uint32_t released; /* the writer's cursor for the reader, which saves looking it up */
    /* The message's number, from 1, and above it its position among the slots, in LINE_PAIRs, or
     * IN_PINGPONG plus that one's number, or IN_CELL. Stored last, with release order. */
    _Atomic uint32_t stamp;
} shm_cell_t;

typedef struct {
    _Alignas(LINE_PAIR) _Atomic uint32_t asleep;
    _Atomic uint32_t core; /* on which it last waited, from 1; 0 if it never said */
    _Alignas(LINE_PAIR) _Atomic uint64_t place; /* only those on that core read it */
    _Alignas(LINE_PAIR) _Atomic uint32_t fifos_opened;
    _Atomic uint32_t ipc_sent, closed;
    _Atomic uint64_t fifo_from[MAX_MEMBERS / 64];
    _Alignas(LINE_PAIR) _Atomic uint64_t cursors[];
} outbox_header_t;

typedef struct {
    _Alignas(LINE_PAIR) _Atomic uint64_t written;
    _Alignas(LINE_PAIR) _Atomic uint64_t read;
    _Alignas(LINE_PAIR) char bytes[];
} fifo_t;

/* Abstract socket names are made of it. */
typedef struct {
    uint64_t random[2];
} socket_name_t;

typedef struct {
    uint64_t host;
    socket_name_t name;
    socket_name_t ipc_name; /* a name of its own, so that no stranger can guess and take it */
    uint64_t secret;        /* unlike the names, not shown in /proc/net/unix */
    uint64_t user;
    uint64_t slot_bytes; /* a host's cores may differ in their caches; outboxes fit the largest */
} shm_address_t;

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) send {
    STAILQ_ENTRY(send) link;
    tutti_transfer_t *transfer;
    size_t written;
} fifo_send_t;

/* A rank of this host, this one included. */
typedef struct {
    shm_cell_t *cells_to, *cells_from;
    const char *slots;
    outbox_header_t *header;
    _Atomic uint64_t *my_cursor, *its_cursor;
    uint64_t sent, returned;            /* cells to it, and how many it is known to have released */
    uint64_t taken;                     /* cells from it */
    uint32_t peeked, last, before_last; /* positions of the message in hand, and of earlier ones */
    uint32_t polls;                     /* for its next message, as far as they count */
    char *pingpongs[PINGPONGS];
    uint8_t held[PINGPONGS], held_count; /* the ping-pong buffers that are here, the latest last */

    int peer;
    shm_address_t address;
    fifo_t *fifo_to, *fifo_from;
    uint64_t fifo_written, fifo_room_until;
    STAILQ_HEAD(, send) sends;
} shm_member_t;

/* A message among the slots that one reader may still hold. */
typedef struct {
    shm_member_t *reader;
    uint64_t number; /* of its cell */
    size_t start;
} slot_use_t;

/* A stretch of the slots that messages go round. */
typedef struct {
    size_t offset, bytes, next;
    slot_use_t *uses; /* a ring too, oldest first */
    uint32_t uses_begun, uses_ended;
} slot_ring_t;

typedef struct {
    shm_member_t **member_of; /* by peer; NULL for those elsewhere */
    unsigned cell_mask;

    /* The message between reserve and publish. */
    const int *readers;
    int reader_count;
    uint32_t position;
    _Alignas(16) unsigned char short_message[CELL_PAYLOAD];

    char *slots;
    size_t pingpong_bytes;
    slot_ring_t short_ring, long_ring;
    uint32_t use_mask;
    int creditor;

    tutti_matcher_t *matcher;
    size_t fifo_bytes;
    int *senders; /* members that have opened a FIFO to this one */
    uint32_t sender_count;
    size_t sends_waiting;

    shm_address_t address;
    int self, peers;
    shm_member_t *members;
    int member_count, self_member;
    size_t slot_bytes;
    void *segment;
    size_t segment_bytes;
    int listener, wakeup, ipc_socket;
    uint32_t ipc_received;
} shm_t;

/* ---- handshake.c ---- */

/* A non-blocking socket that `attach`, bind or connect, has given that name; or -1, with errno. */
int open_socket(int type, socket_name_t name,
                int (*attach)(int, __CONST_SOCKADDR_ARG, socklen_t length));

/* sendmsg and recvmsg, with a descriptor that may be -1. */
ssize_t send_with(int socket, struct iovec *parts, size_t count, int descriptor);
ssize_t receive_with(int socket, struct iovec *parts, size_t count, int *descriptor);

tutti_status_t handshake_listen(shm_t *shm);
/* The first member hands a new segment to the others, which take it. Both give its descriptor. */
tutti_status_t handshake_give(shm_t *shm, int64_t deadline, int *segment);
tutti_status_t handshake_take(shm_t *shm, int64_t deadline, int *segment);

int wakeup_arm(void *context);
void wakeup_send(const shm_t *shm, const shm_member_t *member);

/* There is no fence between the caller's store and this load, since one would cost every message.
 * A member that fell asleep just then finds the store after its first, short sleep. */
static inline void wake(const shm_t *shm, const shm_member_t *member)
{
    if (__builtin_expect(atomic_load_explicit(&member->header->asleep, memory_order_relaxed), 0))
        wakeup_send(shm, member);
}

/* ---- lending.c ---- */

void *lending_reserve(void *context, const int *readers, int count, size_t bytes);
void lending_publish(void *context, uint64_t tag);
const void *lending_peek(void *context, int peer, size_t bytes, uint64_t *tag);
void lending_release(void *context, int peer);
int lending_creditor(void *context);
bool lending_returned(void *context, int peer);
bool lending_withdrawn(void *context, int peer);

/* ---- yield.c ---- */

bool yield_is_due(void *context, int peer, uint64_t place);

/* ---- ipc.c ---- */

tutti_status_t ipc_send(void *context, int peer, const void *message, size_t bytes, int descriptor);
tutti_status_t ipc_receive(void *context, int *peer, void *message, size_t bytes, int *descriptor);

/* ---- fifo.c ---- */

void fifo_send(void *context, tutti_transfer_t *transfer);
void fifo_recv(void *context, tutti_transfer_t *transfer);
int fifo_probe(void *context, uint64_t tag);
bool fifo_progress(void *context, bool idle);
