/* A channel, and the slots of its messages. All of it is under its connection's lock. */
#pragma once

#include "channel/connection.h"

/* A transport buffers what has no receive yet, so a sender stays this many messages, and this
 * many bytes, within the receives that it has been told of. It is told when half of either is used.
 */
enum { MOST_AHEAD = 32, MOST_BYTES_AHEAD = 8 << 20 };

typedef enum { TAG_MESSAGE, TAG_END_MARK, TAG_FLUSH, TAG_KINDS } channel_tag_t;

typedef struct {
    enum { SLOT_FREE, SLOT_HELD, SLOT_STARTED, SLOT_FLUSHING } state;
    uint64_t number; /* of the message, from 0 */
    const tutti_region_t *region;
    tutti_transfer_t transfer;
    tutti_transfer_t flush_receive;
    char flushed_byte;
} channel_slot_t;

/* One that is closed stays until the transport is done with it. */
struct tutti_channel {
    uint64_t id;
    LIST_ENTRY(tutti_channel) entry, closing_entry, tag_entry;
    LIST_HEAD(, tutti_channel) tags;           /* see tagged.h */
    bool has_parent;                           /* in whose list it still is */
    STAILQ_ENTRY(tutti_channel) backlog_entry; /* under the network's lock */
    peer_connection_t *connection;
    uint64_t listener;
    int64_t ready_by;
    tutti_status_t opening; /* TUTTI_IN_PROGRESS until the receiver has answered */
    bool closed, released;  /* it has stopped, and its close has returned */
    bool peer_closed, peer_aborted, awaits_delivery;
    bool closing;             /* it is in its connection's list of that name */
    uint64_t posted, started; /* messages, by the caller and to the transport */
    uint64_t granted, asked;  /* the latter: one more than the last CHANNEL_HELD's number */
    uint64_t bytes_started;
    uint64_t bytes_before[MOST_AHEAD]; /* `bytes_started` as each of the latest messages found it */
    uint64_t peer_started;             /* once either end has closed */
    uint64_t limit;                    /* from this number on, the caller's messages fail */
    tutti_transfer_t end_mark, sink;
    LIST_HEAD(, tutti_region) regions;
    channel_slot_t *slots; /* from its first message on, which one that has tags may never see */
};

#define FOR_EACH_SLOT(slot, channel)                                                               \
    for (channel_slot_t *slot = (channel)->slots;                                                  \
         slot && slot < (channel)->slots + TUTTI_CHANNEL_SLOTS; slot++)

#define FOR_EACH_TAG(tagged, parent)                                                               \
    for (tutti_channel_t *tagged = LIST_FIRST(&(parent)->tags); tagged;                            \
         tagged = LIST_NEXT(tagged, tag_entry))

static inline bool is_running(const tutti_transfer_t *transfer)
{
    return transfer->status == TUTTI_IN_PROGRESS;
}

static inline tutti_transfer_t transfer_on(const tutti_channel_t *channel, channel_tag_t kind)
{
    return (tutti_transfer_t){.tag = channel->id * TAG_KINDS + kind,
                              .peer = channel->connection->end == SENDER ? RECEIVER : SENDER,
                              .memory = TUTTI_MEMORY_HOST};
}

/* Sends or receives, whichever this end does. */
static inline void channel_start(const tutti_channel_t *channel, tutti_transfer_t *transfer)
{
    const route_t *route = &channel->connection->route;

    (channel->connection->end == SENDER ? route->tl->send : route->tl->recv)(route->context,
                                                                             transfer);
}

/* Whether the channel can take that buffer now. */
tutti_status_t channel_check_buffer(const tutti_channel_t *channel, const void *buffer,
                                    size_t bytes, tutti_memory_t memory);

/* Starts the messages that flow control now allows, and grants more to the sender. */
void channel_start_held(tutti_channel_t *channel);
