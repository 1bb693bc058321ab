/* A transport (TL) reaches peers and moves tagged bytes. It knows of no team or collective: peers
 * are indices into the addresses that it was given. One thread at a time calls into a context, and
 * only connect and close may block. */
#ifndef TUTTI_TL_H
#define TUTTI_TL_H

#include <sys/socket.h>
#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TUTTI_TL_ADDRESS_MAX 4096
#define TUTTI_TL_TAG_BITS 44 /* a 64-bit wire tag keeps 20 bits for the source */

/* An active port of an RDMA device, by the kernel's names. */
typedef struct {
    char name[80];      /* "mlx5_0:1", or "cxi0" for a device that has no ports */
    char device[64];    /* "mlx5_0" */
    char interface[16]; /* "ib0", or "" if it has none */
    int number;         /* 1, or 0 for a device that has no ports */
} tutti_rdma_port_t;

/* Valid during open only, but what it points to outlives the context. */
typedef struct {
    size_t size;
    const void *settings;
    int self, peers;        /* this end's index, and how many ends there are in all */
    uint64_t host;          /* ends that differ in it must not share memory */
    const char *interfaces; /* for tutti_interface_allows and _merit; may be NULL */

    /* NULL, or whether it is no use waiting for `peer` any longer. A close that has to wait asks
     * every few milliseconds, since a network may never tell it that the peer has died. */
    bool (*is_futile)(void *owner, int peer);
    void *owner;
    const char *device; /* one of the names that `devices` gives, or NULL for its own choice */
    void *shared;       /* what open_shared gave, where the transport has that */
    const tutti_rdma_port_t *rdma; /* see `drives_rdma`; NULL for every other transport */

    /* For a network, which is a transport that has `arm` and does not lend. */
    struct sockaddr_storage address; /* this end's, with port 0; a team's are of one family */
    char interface[16];              /* that has it, perhaps as one of several */
    int first_port, last_port;       /* it may listen on no others, unless these are 0 */
    const void *candidates;          /* all of this end's addresses; valid during open only */
    bool encrypts;                   /* TUTTI_ENCRYPT, for tutti/net.h */
    int64_t link_timeout;            /* TUTTI_LINK_TIMEOUT, likewise */
} tutti_tl_params_t;

/* Open fills this in, and it arrives zeroed. */
typedef struct {
    size_t size;
    size_t slot_bytes; /* what a rank should send at once: one round's messages for one tile */
    int depth;         /* tiles worth keeping in flight, from 1 to TUTTI_TL_MAX_DEPTH */
    double latency_ns, message_ns, byte_ns; /* for the cost model: fixed figures, not measured */
    unsigned memories;   /* a bit for each device tutti_memory_t that transfers reach directly */
    double core_byte_ns; /* for a network: what a byte takes of its rank's core, as for a cipher */
} tutti_tl_traits_t;

#define TUTTI_TL_MAX_DEPTH 4

typedef struct {
    const void *bytes;
    size_t length; /* 0: the transport did not start there */
} tutti_tl_address_t;

/* One send or receive. The caller owns it, and keeps it in place until `status` leaves
 * TUTTI_IN_PROGRESS or the context is closed. */
typedef struct {
    void *buffer; /* a send does not write to it */
    size_t bytes;
    uint64_t tag;
    int peer;
    tutti_status_t status; /* TUTTI_ERR_MISMATCH: the message was longer than `bytes` */
    size_t received;       /* the message's whole length; SIZE_MAX if too long and unknown */
    void *state[12];       /* the transport's own */
    tutti_memory_t memory; /* of the buffer: one of the traits' `memories`, or else host memory */
} tutti_transfer_t;

/* Lending hands over bytes in place, in order for each pair, apart from tagged traffic. While
 * readers hold nothing else, a sender can have this much out at once: */
#define TUTTI_LEND_SLOTS 4     /* times slot_bytes, plus any padding for alignment */
#define TUTTI_LEND_MESSAGES 16 /* to each peer */

#define TUTTI_NOTE_MAX 256

typedef struct {
    /* Room for one message to all of `readers`, or NULL until they have released enough. */
    void *(*reserve)(void *context, const int *readers, int count, size_t bytes);
    /* Sends what was reserved last, with all 64 bits of the tag. */
    void (*publish)(void *context, uint64_t tag);
    /* The oldest message from `peer` that is not released, or NULL. `bytes` is a hint. */
    const void *(*peek)(void *context, int peer, size_t bytes, uint64_t *tag);
    void (*release)(void *context, int peer);
    /* After reserve gave NULL: a peer that it waits for. */
    int (*creditor)(void *context);

    /* The rest serves messages that only refer to a buffer, which the reader maps. */
    /* Whether `peer` has released all that was published to it. */
    bool (*returned)(void *context, int peer);
    /* Whether `peer` has closed its end. If not, it had not by the caller's earlier reads either.
     */
    bool (*withdrawn)(void *context, int peer);
    /* Sends a note, apart from all other traffic, with a copy of `descriptor` unless that is -1.
     * TUTTI_IN_PROGRESS: try again. A note to an end that has closed, or has never called `hear`,
     * may be dropped. */
    tutti_status_t (*tell)(void *context, int peer, const void *note, size_t bytes, int descriptor);
    /* Takes a note of that length, or gives TUTTI_IN_PROGRESS, cheaply. The descriptor, or -1, is
     * the caller's to close. */
    tutti_status_t (*hear)(void *context, int *peer, void *note, size_t bytes, int *descriptor);

    /* Optional, for ends that outnumber their cores. The caller waits for `peer`, and has come as
     * far as `place`, which grows alike on all ends and may wrap. Returns whether to yield the
     * core: `peer` needs it, or an end that has not come as far. */
    bool (*gives_way)(void *context, int peer, uint64_t place);

    /* Optional: a single copy, from host memory at `address` in `peer`'s own address space. False
     * where that is refused, or `peer` had closed its end by the last byte; `to` is then undefined.
     */
    bool (*read)(void *context, int peer, void *to, uint64_t address, size_t bytes);
} tutti_tl_lending_t;

typedef struct {
    tutti_component_t component;

    tutti_status_t (*open)(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                           void **context);
    /* Writes at most TUTTI_TL_ADDRESS_MAX bytes, and returns how many. */
    size_t (*address)(void *context, void *address);
    /* Every end calls this with all the addresses, which are valid during the call only. Two ends
     * reach each other when they get the same `domain`, which is never 0. */
    tutti_status_t (*connect)(void *context, const tutti_tl_address_t *addresses, int64_t deadline,
                              uint64_t *domain);
    /* Until the deadline it may work to deliver the sends that have completed; with a deadline of 0
     * it does not wait. Afterwards nothing touches a transfer or its buffer. */
    void (*close)(void *context, int64_t deadline);

    /* Both set the transfer's status, at once or in a later progress, and queue what they cannot
     * start yet. A receive takes the oldest message of its peer and tag, which may be shorter,
     * whatever unreceived ones lie ahead of it. `peer` may be this end itself. */
    void (*send)(void *context, tutti_transfer_t *transfer);
    void (*recv)(void *context, tutti_transfer_t *transfer);
    /* A peer whose message with this tag has arrived and has no receive, or -1. Repeated, with
     * progress between, it finds one whatever lies ahead of it. A transport that has run out of
     * descriptors or memory may give a peer without a message, whose receive then fails. */
    int (*probe)(void *context, uint64_t tag);
    /* Returns whether anything moved. `idle` says that the caller has waited for a while, so that
     * work which is better put off, like buffering an unexpected message, is now due. */
    bool (*progress)(void *context, bool idle);

    /* Before a sleep: a descriptor that turns readable when there is work, or -1 if the caller must
     * keep polling. The caller looks for work once more after arming, and its first sleep is short.
     * NULL where nothing ever comes from outside the process. */
    int (*arm)(void *context);

    tutti_tl_lending_t lending; /* optional, all or none */

    /* Optional. A network that has these two, and whose connect does not wait for the other ends,
     * can carry the channels of tutti/channel.h.
     * The first writes the devices that it would use, as the kernel names them: "eth0,mlx5_0:1".
     * The second takes back a receive whose message has not begun to arrive, or gives false. */
    tutti_status_t (*devices)(const char *interfaces, char *names, size_t bytes);
    bool (*cancel)(void *context, tutti_transfer_t *transfer);

    /* Optional, both or none. Transfers within pinned memory need not register it each time. A pin
     * may be NULL, may end while such transfers run, and must end before the context. */
    tutti_status_t (*pin)(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                          void **pin);
    void (*unpin)(void *context, void *pin);

    /* Optional. Sets this thread's error text to why `transfer` has failed. Without it only the
     * thread that was in the transport at the time has that text. */
    void (*explain)(void *context, const tutti_transfer_t *transfer);

    /* Optional, both or none: what contexts can have in common, such as a library that is slow to
     * start. All contexts of a process with equal `settings`, `interfaces`, `device`, `rdma`,
     * `address`, `interface` and ports get one, and those are all that `params` holds here, but for
     * the first one's `peers`. It is opened before the first of them, and closed after the last.
     * Meanwhile they open, run and close on any threads at once, and the failure of one must leave
     * the others working. A forked child opens its own. */
    tutti_status_t (*open_shared)(const tutti_tl_params_t *params, void **shared);
    void (*close_shared)(void *shared);

    /* The runtime chooses its RDMA port. Given `rdma` it uses that port and no socket, or fails
     * with the reason, and is then offered the next; its domain does not depend on the port. With
     * NULL it uses no RDMA port, and `devices` lists what it would use then. That is tried last,
     * and only if TUTTI_TLS names it. */
    bool drives_rdma;
} tutti_tl_t;

/* TUTTI_MODULE for a lazy module whose transport has `drives_rdma`. It adds an ELF note, by which
 * the file is not loaded where it could not be used. */
#define TUTTI_RDMA_NOTE "Tutti RDMA"
#define TUTTI_RDMA_MODULE(...)                                                                     \
    __attribute__((section(".note.tutti"), used, aligned(4))) static const struct {                \
        uint32_t name_bytes, description_bytes, type;                                              \
        char name[12];                                                                             \
    } tutti_rdma_note = {sizeof TUTTI_RDMA_NOTE, 0, 1, TUTTI_RDMA_NOTE};                           \
    TUTTI_MODULE(__VA_ARGS__)

struct ifaddrs;

/* How likely other hosts are to reach this entry of getifaddrs; 0 if it cannot serve, or `filter`
 * leaves it out. */
int tutti_interface_merit(const char *filter, const struct ifaddrs *interface);

/* Whether TUTTI_IFACE's value, which has prefixes, lets that name pass. NULL lets all pass. */
bool tutti_interface_allows(const char *filter, const char *name);

/* For `devices`: the interface that other hosts most likely reach, and those of equal merit. */
tutti_status_t tutti_interface_names(const char *filter, char *names, size_t bytes);

/* The same in all processes that reach each other through loopback, whatever their TUTTI_HOST_ID.
 */
uint64_t tutti_loopback_key(void);

/* Whether the other end of a connected Unix socket is this process's user. */
bool tutti_is_own_user(int socket);

/* The most ranks that a launcher's variables tell of, or 0: for a library that is sized once. */
int tutti_job_size(void);

/* ---- Tag matching, for a transport that has none of its own ----
 * It takes each peer's messages in order, in pieces, and buffers those that have no receive yet.
 * It uses the first half of the `state` of the receives that it is given. */

typedef struct tutti_matcher tutti_matcher_t;

tutti_matcher_t *tutti_matcher_create(int peers); /* NULL: out of memory */
void tutti_matcher_destroy(tutti_matcher_t *matcher);
void tutti_matcher_recv(tutti_matcher_t *matcher, tutti_transfer_t *transfer);
int tutti_matcher_probe(const tutti_matcher_t *matcher, uint64_t tag);
/* Whether to deliver what `peer` has sent: a receive waits for something of it, or the caller is
 * idle and less than 1 GiB is buffered. */
bool tutti_matcher_wants(const tutti_matcher_t *matcher, int peer, bool idle);
/* The next piece of a message of `total` bytes. False: out of memory, and nothing was taken. */
bool tutti_matcher_deliver(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total,
                           const void *piece, size_t bytes);
/* The same in two steps, for a caller that reads the piece into place. The first may lower `bytes`,
 * and gives NULL for bytes that their receive has no room for. The second says how many came. */
bool tutti_matcher_place(tutti_matcher_t *matcher, int peer, uint64_t tag, size_t total,
                         size_t *bytes, void **to);
void tutti_matcher_advance(tutti_matcher_t *matcher, int peer, size_t bytes);
bool tutti_matcher_cancel(tutti_matcher_t *matcher, tutti_transfer_t *transfer);
/* For a peer of which nothing more will come: drops a message that has broken off, and takes back
 * one of its receives, or gives NULL. */
tutti_transfer_t *tutti_matcher_abandon(tutti_matcher_t *matcher, int peer);

#ifdef __cplusplus
}
#endif

#endif
