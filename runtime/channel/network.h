/* What the files behind tutti/channel.h share.
 *
 * All channels from one device of a process to one device of another share a trunk: a transport
 * context with two ends, on which each channel is a tag, and a TCP line for notes about them, whose
 * end is the peer's death. A trunk, and not the whole device, is what a close must tear down to get
 * its buffers back from a peer that does not answer.
 *
 * A network's keeper is a thread that sets trunks up, reads their lines, and drives their
 * transports whenever no caller does. A trunk's lock is taken before the network's. */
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

enum { SENDER, RECEIVER }; /* the ends of a trunk, as its transport numbers them */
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
    NOTE_GREETING, /* each end's first: its transport's address */
    NOTE_REFUSAL,  /* why an end gives the trunk up: a text */
    NOTE_CALLING,  /* before the greetings: the listener of that number is about to get a channel */
    NOTE_OPEN,     /* a new channel, for the listener of that number */
    NOTE_OPENED,   /* the answer; 0 if there is no such listener */
    NOTE_GRANT,    /* how many receives have been posted */
    NOTE_HELD,     /* the message of that number is too long to go without a grant */
    NOTE_CLOSED,   /* how many messages this end has handed to its transport */
    NOTE_BROKE_OFF, /* the same from a sender, some of whose sends had not ended */
    NOTE_DELIVERED  /* the sender's end mark has arrived, and so has all before it */
} note_t;

typedef struct trunk trunk_t;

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

/* Under its trunk's lock. One that is closed stays until the transport is done with it. */
struct tutti_channel {
    uint64_t id;
    LIST_ENTRY(tutti_channel) link;
    LIST_ENTRY(tutti_channel) winding_link;
    STAILQ_ENTRY(tutti_channel) backlog_link; /* under the network's lock */
    trunk_t *trunk;
    uint64_t listener;
    int64_t ready_by;
    tutti_status_t opening; /* TUTTI_IN_PROGRESS until the receiver has answered */
    bool closed, released;  /* it has stopped, and its close has returned */
    bool peer_closed, broke_off, awaits_delivery;
    bool winding;             /* it is in its trunk's list of that name */
    uint64_t posted, started; /* messages, by the caller and to the transport */
    uint64_t granted, asked;  /* the latter: one more than the last NOTE_HELD's number */
    uint64_t bytes_started;
    uint64_t bytes_before[MOST_AHEAD]; /* `bytes_started` as each of the latest messages found it */
    uint64_t peer_started;             /* once it has closed */
    uint64_t limit;                    /* from this number on, the caller's messages fail */
    tutti_transfer_t end_mark, sink;
    LIST_HEAD(, tutti_region) regions;
    slot_t slots[TUTTI_CHANNEL_SLOTS];
};

struct trunk {
    trunk_t *next; /* while the keeper runs, it alone changes this, or frees a trunk */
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
    const trunk_t *caller; /* it has announced a channel that has yet to come */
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
    trunk_t *trunks;
};

static inline bool is_running(const tutti_transfer_t *transfer)
{
    return transfer->status == TUTTI_IN_PROGRESS;
}

static inline tutti_transfer_t transfer_on(const tutti_channel_t *channel, tag_kind_t kind)
{
    return (tutti_transfer_t){.tag = channel->id * TAG_KINDS + kind,
                              .peer = channel->trunk->end == SENDER ? RECEIVER : SENDER,
                              .memory = TUTTI_MEMORY_HOST};
}

/* network.c */
tutti_status_t network_open_context(const tutti_network_t *network, const char *device, int end,
                                    tutti_tl_traits_t *traits, void **context);

/* devices.c: fills in what the kernel knows of the device of that name. */
void device_describe(tutti_network_device_t *device);

/* keeper.c */
tutti_status_t keeper_start(tutti_network_t *network); /* under its lock; nothing if it runs */
void keeper_stop(tutti_network_t *network);
void keeper_wake(const tutti_network_t *network);
void keeper_summon(trunk_t *trunk);

/* trunk.c. The first needs the network's lock, and all after trunk_unlock the trunk's. */
trunk_t *trunk_create(tutti_network_t *network, int end, int fd);
void trunk_destroy(trunk_t *trunk);
void trunk_lock(trunk_t *trunk);
void trunk_lock_to_poll(trunk_t *trunk);
void trunk_unlock(trunk_t *trunk);
bool trunk_drive(trunk_t *trunk, bool idle); /* returns whether anything moved */
void trunk_attend(trunk_t *trunk);
void trunk_lose(trunk_t *trunk, tutti_status_t status); /* for the reason in the last error */
void trunk_abandon(trunk_t *trunk);
tutti_status_t trunk_failure(const trunk_t *trunk);
tutti_channel_t *trunk_add_channel(trunk_t *trunk, uint64_t id);
tutti_channel_t *trunk_find_channel(const trunk_t *trunk, uint64_t id);
void trunk_drop_channel(tutti_channel_t *channel);

/* protocol.c, under the trunk's lock */
void note_send(const tutti_channel_t *channel, note_t note, uint64_t value);
void notes_greet(trunk_t *trunk, uint64_t domain);
void notes_give_up(trunk_t *trunk, tutti_status_t status); /* trunk_lose, and tells the peer why */
void name_this_process(char name[PEER_NAME_BYTES]);
void notes_serve(trunk_t *trunk, int64_t now);
/* For a sender that waits for a note: the keeper may have no core while this thread polls. */
void notes_look(trunk_t *trunk);

/* listener.c: whether there is such a listener, which then has the channel. */
bool listener_offer(tutti_channel_t *channel, uint64_t listener);
void listener_expect(const trunk_t *trunk, uint64_t listener);
/* These pass the last error to one listener, and to those that expect the trunk. */
void listener_fail(tutti_network_t *network, uint64_t listener, tutti_status_t status);
void listeners_lose(const trunk_t *trunk, tutti_status_t status);

/* refusal.c. Each passes the last error on, and may wait a moment. None may hold the network's
 * lock. */
size_t refusal_text(char text[ERROR_TEXT_MAX]);
void refuse_caller(tutti_network_t *network, int fd, tutti_status_t status); /* closes `fd` */
bool refuse_next_caller(tutti_network_t *network,
                        tutti_status_t status); /* false: it still waits */
tutti_status_t refuse_listener(const address_t *address, const secret_t *secret, uint64_t listener,
                               tutti_status_t status);

/* traffic.c, under the trunk's lock */
void channel_start_held(tutti_channel_t *channel);
void region_unpin(tutti_region_t *region);

/* closing.c, under the trunk's lock */
void channel_stop(tutti_channel_t *channel); /* takes all its buffers back; may drop the lock */
void channel_hear_close(tutti_channel_t *channel, uint64_t peer_started, bool broke_off);
bool channels_wind_down(trunk_t *trunk); /* returns whether any still waits for the transport */
