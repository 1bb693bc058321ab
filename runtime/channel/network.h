/* What the files behind tutti/channel.h share.
 *
 * All channels from one device of a process to one device of another share a connection: a
 * transport context with two ends, on which each channel is a tag, and a TCP line for notes about
 * them, whose end is the peer's death. A connection, and not the whole device, is what a close must
 * tear down to get its buffers back from a peer that does not answer.
 *
 * A network's keeper is a thread that sets connections up, reads their lines, and drives their
 * transports whenever no caller does. A connection's lock is taken before the network's. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <tutti/channel.h>
#include <tutti/tl.h>

#include "base/clock.h"
#include "base/report.h"
#include "health/connection.h"
#include "loader/setup.h"

enum { SENDER, RECEIVER }; /* the ends of a connection, as its transport numbers them */
enum { MOST_DEVICES = 64, PEER_NAME_BYTES = 96 };

/* A transport buffers what has no receive yet, so a sender stays this many messages, and this
 * many bytes, within the receives that it has been told of. It is told when half of either is used.
 */
enum { MOST_AHEAD = 32, MOST_BYTES_AHEAD = 8 << 20 };

/* How long a lost peer's last bytes may take, and a live peer's answer to a close. */
#define BYTES_TRAVEL (400 * MILLISECOND)
#define CLOSING_PATIENCE (2 * SECOND)

typedef enum { TAG_MESSAGE, TAG_END_MARK, TAG_FLUSH, TAG_KINDS } tag_kind_t;

typedef enum {
    MESSAGE_GREETING, /* each end's first: its transport's address */
    MESSAGE_REFUSAL,  /* why an end gives the connection up: a text */
    MESSAGE_CALLING,  /* before the greetings: the listener of that number is about to get a channel
                       */
    MESSAGE_OPEN,     /* a new channel, for the listener of that number */
    MESSAGE_OPENED,   /* the answer; 0 if there is no such listener */
    MESSAGE_GRANT,    /* how many receives have been posted */
    MESSAGE_HELD,     /* the message of that number is too long to go without a grant */
    MESSAGE_CLOSED,   /* how many messages this end has handed to its transport */
    MESSAGE_BROKE_OFF, /* the same from a sender, some of whose sends had not ended */
    MESSAGE_DELIVERED  /* the sender's end mark has arrived, and so has all before it */
} channel_message_t;

typedef struct peer_connection peer_connection_t;

typedef struct {
    enum { SLOT_FREE, SLOT_HELD, SLOT_STARTED, SLOT_FLUSHING } state;
    uint64_t number; /* of the message, from 0 */
    const tutti_region_t *region;
    tutti_transfer_t transfer;
    tutti_transfer_t echo; /* a flush's receive */
    char echoed;
} slot_t;

struct tutti_region {
    LIST_ENTRY(tutti_region) link;
    tutti_channel_t *channel;
    tutti_memory_t memory;
    void *pin;
    bool pinned;
};

/* Under its connection's lock. One that is closed stays until the transport is done with it. */
struct tutti_channel {
    uint64_t id;
    LIST_ENTRY(tutti_channel) link;
    LIST_ENTRY(tutti_channel) winding_link;
    STAILQ_ENTRY(tutti_channel) backlog_link; /* under the network's lock */
    peer_connection_t *connection;
    uint64_t listener;
    int64_t ready_by;
    tutti_status_t opening; /* TUTTI_IN_PROGRESS until the receiver has answered */
    bool closed, released;  /* it has stopped, and its close has returned */
    bool peer_closed, broke_off, awaits_delivery;
    bool winding;             /* it is in its connection's list of that name */
    uint64_t posted, started; /* messages, by the caller and to the transport */
    uint64_t granted, asked;  /* the latter: one more than the last MESSAGE_HELD's number */
    uint64_t bytes_started;
    uint64_t bytes_before[MOST_AHEAD]; /* `bytes_started` as each of the latest messages found it */
    uint64_t peer_started;             /* once it has closed */
    uint64_t limit;                    /* from this number on, the caller's messages fail */
    tutti_transfer_t end_mark, sink;
    LIST_HEAD(, tutti_region) regions;
    slot_t slots[TUTTI_CHANNEL_SLOTS];
};

struct peer_connection {
    peer_connection_t
        *next; /* while the keeper runs, it alone changes this, or frees a connection */
    tutti_network_t *network;
    int end, device, peer_device;
    atomic_int holds;     /* channels that their callers have not closed */
    atomic_int queue;     /* threads that go before those who merely poll */
    atomic_bool attended; /* a caller has driven it since the keeper last looked */
    atomic_bool summoned; /* the keeper is to look now */
    atomic_bool lost;

    pthread_mutex_t lock;
    connection_t *line;
    void *context;
    bool up, parked, unanswered;
    uint64_t last_id;
    int64_t moved_at; /* kept only while it is lost */
    int64_t broke_at; /* when a transfer was first found to have lost the peer */
    tutti_status_t status;
    char peer[PEER_NAME_BYTES], error[512];
    LIST_HEAD(, tutti_channel) channels;
    LIST_HEAD(, tutti_channel) winding; /* those whose close may have work to do */
    void *by_id;                        /* a search tree of the channels */

    /* The keeper's own. */
    struct pollfd polls[2];
    int64_t due, attended_at, used_at;
    bool winding_down;
};

struct tutti_listener {
    LIST_ENTRY(tutti_listener) link;
    tutti_network_t *network;
    uint64_t number;
    STAILQ_HEAD(, tutti_channel) backlog;
    const peer_connection_t *caller; /* it has announced a channel that has yet to come */
    int64_t accept_by;     /* 0 unless an accept has found nothing since the last that did */
    tutti_status_t status; /* for the next accept that finds nothing */
    char error[512];
};

struct tutti_network {
    LIST_ENTRY(tutti_network) link;
    setup_t *setup;
    const tutti_tl_t *tl;
    const void *tl_settings;
    char names[1024];
    tutti_network_device_t devices[MOST_DEVICES];
    int device_count;
    bool inherited; /* by a forked child, which lacks the keeper */
    atomic_bool stop;

    pthread_mutex_t lock;
    pthread_t keeper;
    int alarm; /* -1 until the keeper runs */
    door_t *door;
    int listening; /* the door's socket */
    address_t address;
    secret_t secret;
    uint64_t last_listener;
    LIST_HEAD(, tutti_listener) listeners;
    peer_connection_t *connections;
};

static inline bool is_running(const tutti_transfer_t *transfer)
{
    return transfer->status == TUTTI_IN_PROGRESS;
}

static inline tutti_transfer_t transfer_on(const tutti_channel_t *channel, tag_kind_t kind)
{
    return (tutti_transfer_t){.tag = channel->id * TAG_KINDS + kind,
                              .peer = channel->connection->end == SENDER ? RECEIVER : SENDER,
                              .memory = TUTTI_MEMORY_HOST};
}

/* network.c */
tutti_status_t network_open_context(const tutti_network_t *network, const char *device, int end,
                                    tutti_tl_traits_t *traits, void **context);

/* devices.c: fills in what the kernel knows of the device of that name. */
void device_describe(tutti_network_device_t *device);

/* progress.c */
tutti_status_t keeper_start(tutti_network_t *network); /* under its lock; nothing if it runs */
void keeper_stop(tutti_network_t *network);
void keeper_wake(const tutti_network_t *network);
void keeper_summon(peer_connection_t *connection);

/* connection.c. The first needs the network's lock, and all after peer_connection_unlock the
 * connection's. */
peer_connection_t *peer_connection_create(tutti_network_t *network, int end, int fd);
void peer_connection_destroy(peer_connection_t *connection);
void peer_connection_lock(peer_connection_t *connection);
void peer_connection_lock_to_poll(peer_connection_t *connection);
void peer_connection_unlock(peer_connection_t *connection);
bool peer_connection_drive(peer_connection_t *connection,
                           bool idle); /* returns whether anything moved */
void peer_connection_attend(peer_connection_t *connection);
void peer_connection_lose(peer_connection_t *connection,
                          tutti_status_t status); /* for the reason in the last error */
void peer_connection_abandon(peer_connection_t *connection);
tutti_status_t peer_connection_failure(const peer_connection_t *connection);
tutti_channel_t *peer_connection_add_channel(peer_connection_t *connection, uint64_t id);
tutti_channel_t *peer_connection_find_channel(const peer_connection_t *connection, uint64_t id);
void peer_connection_drop_channel(tutti_channel_t *channel);

/* protocol.c, under the connection's lock */
void note_send(const tutti_channel_t *channel, channel_message_t note, uint64_t value);
void notes_greet(peer_connection_t *connection, uint64_t domain);
void notes_give_up(peer_connection_t *connection,
                   tutti_status_t status); /* peer_connection_lose, and tells the peer why */
void name_this_process(char name[PEER_NAME_BYTES]);
void notes_serve(peer_connection_t *connection, int64_t now);
/* For a sender that waits for a note: the keeper may have no core while this thread polls. */
void notes_look(peer_connection_t *connection);

/* listener.c: whether there is such a listener, which then has the channel. */
bool listener_offer(tutti_channel_t *channel, uint64_t listener);
void listener_expect(const peer_connection_t *connection, uint64_t listener);
/* These pass the last error to one listener, and to those that expect the connection. */
void listener_fail(tutti_network_t *network, uint64_t listener, tutti_status_t status);
void listeners_lose(const peer_connection_t *connection, tutti_status_t status);

/* reject.c. Each passes the last error on, and may wait a moment. None may hold the network's
 * lock. */
size_t refusal_text(char text[ERROR_TEXT_MAX]);
void refuse_caller(tutti_network_t *network, int fd, tutti_status_t status); /* closes `fd` */
bool refuse_next_caller(tutti_network_t *network,
                        tutti_status_t status); /* false: it still waits */
tutti_status_t refuse_listener(const address_t *address, const secret_t *secret, uint64_t listener,
                               tutti_status_t status);

/* channel.c, under the connection's lock */
void channel_start_held(tutti_channel_t *channel);
void region_unpin(tutti_region_t *region);

/* closing.c, under the connection's lock */
void channel_stop(tutti_channel_t *channel); /* takes all its buffers back; may drop the lock */
void channel_hear_close(tutti_channel_t *channel, uint64_t peer_started, bool broke_off);
bool channels_wind_down(
    peer_connection_t *connection); /* returns whether any still waits for the transport */
