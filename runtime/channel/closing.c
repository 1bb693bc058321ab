/* Closes a channel without harm to the others on its connection. Each end says how many messages it
 * has handed to the transport. The receiver takes back the receives that will stay empty, and drops
 * the messages that have none, so that every send ends. */
#include "channel/closing.h"

#include <sys/param.h>

#include "channel/channel.h"
#include "channel/protocol.h"
#include "channel/region.h"

#define CLOSE_POLL_PAUSE (50 * MICROSECOND)

static bool holds_buffers(const tutti_channel_t *channel)
{
    bool holds = false;

    FOR_EACH_SLOT (slot, channel)
        holds |= is_running(&slot->transfer) || is_running(&slot->flush_receive);
    return holds;
}

/* Receives match in order, so those that can be taken back are the newest. */
static void cancel_receives(tutti_channel_t *channel, uint64_t from_number)
{
    const peer_connection_t *connection = channel->connection;

    FOR_EACH_SLOT (slot, channel) {
        if (slot->state == SLOT_STARTED && slot->number >= from_number &&
            is_running(&slot->transfer) &&
            connection->route.tl->cancel(connection->route.context, &slot->transfer)) {
            slot->transfer.status = TUTTI_ERR_ABORTED;
            channel->started--;
        }
    }
}

static void start_end_mark(tutti_channel_t *channel)
{
    channel->awaits_delivery = true;
    channel->end_mark = transfer_on(channel, TAG_END_MARK);
    channel_start(channel, &channel->end_mark);
}

static void begin_closing(tutti_channel_t *channel)
{
    if (!channel->closing)
        LIST_INSERT_HEAD(&channel->connection->closing, channel, closing_entry);
    channel->closing = true;
}

void channel_handle_started(tutti_channel_t *channel, uint64_t peer_started)
{
    channel->peer_started = peer_started;
    begin_closing(channel);
}

/* A sender may have used its grants for receives that are now taken back. It says so at once, or
 * the receiver's transport would buffer those messages, however long, until the sender closes. */
void channel_handle_close(tutti_channel_t *channel, uint64_t peer_started, bool aborted)
{
    if (channel->peer_closed)
        return;
    channel->peer_closed = true;
    channel->peer_aborted = aborted;
    channel->limit = aborted ? MIN(peer_started, channel->started) : peer_started;
    channel_handle_started(channel, peer_started);
    if (channel->connection->end == SENDER) {
        if (!channel->closed && channel->started > peer_started)
            protocol_send(channel, CHANNEL_STARTED, channel->started);
        return;
    }
    cancel_receives(channel, channel->limit);
    if (peer_started > 0)
        start_end_mark(channel);
}

/* Returns whether the channel still waits for the transport. */
static bool progress_receiver(tutti_channel_t *channel)
{
    if (channel->awaits_delivery && !is_running(&channel->end_mark)) {
        channel->awaits_delivery = false;
        protocol_send(channel, CHANNEL_DELIVERED, 0);
    }
    for (; (channel->closed || channel->peer_aborted) && channel->started < channel->peer_started &&
           !is_running(&channel->sink);
         channel->started++) {
        channel->sink = transfer_on(channel, TAG_MESSAGE);
        channel_start(channel, &channel->sink);
    }
    return channel->awaits_delivery || is_running(&channel->sink);
}

/* A connection that has failed frees its channels when it is destroyed. */
bool channels_progress_closes(peer_connection_t *connection)
{
    bool any = false;

    for (tutti_channel_t *channel = LIST_FIRST(&connection->closing), *next;
         channel && !connection->failed; channel = next) {
        bool waits = connection->end == RECEIVER
                         ? progress_receiver(channel)
                         : channel->awaits_delivery || is_running(&channel->end_mark);

        next = LIST_NEXT(channel, closing_entry);
        any |= waits;
        if (waits)
            continue;
        LIST_REMOVE(channel, closing_entry);
        channel->closing = false;
        if (channel->released && (connection->end == SENDER || channel->peer_closed))
            peer_connection_drop_channel(channel);
    }
    return any;
}

static bool must_wait(const tutti_channel_t *channel)
{
    const peer_connection_t *connection = channel->connection;

    return holds_buffers(channel) || (connection->end == SENDER && channel->awaits_delivery &&
                                      !connection->failed && !connection->unanswered);
}

static void end_transfer(tutti_transfer_t *transfer)
{
    if (is_running(transfer))
        transfer->status = TUTTI_ERR_PEER_LOST;
}

/* No transport takes back a transfer that has begun, but by closing. */
static void tear_down(peer_connection_t *connection)
{
    tutti_channel_t *channel;

    peer_connection_fail(connection, tutti_fail(TUTTI_ERR_PEER_LOST,
                                                "%s did not answer when a connection to it "
                                                "was closed with messages under way",
                                                connection->peer));
    for (channel = LIST_FIRST(&connection->channels); channel; channel = LIST_NEXT(channel, entry))
        regions_unpin(channel);
    route_close(&connection->route, 0);
    connection->up = false;
    for (channel = LIST_FIRST(&connection->channels); channel;
         channel = LIST_NEXT(channel, entry)) {
        FOR_EACH_SLOT (slot, channel) {
            end_transfer(&slot->transfer);
            end_transfer(&slot->flush_receive);
        }
    }
}

/* The peer's service thread does its part, whatever its other threads are doing. */
static void drain(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;
    int64_t moved_at = tutti_now();
    int64_t timeout = MIN(CLOSE_TIMEOUT, network_settings(connection->network)->link_timeout / 4);

    while (must_wait(channel)) {
        bool moved = peer_connection_drive(connection, true);
        int64_t now = tutti_now();

        peer_connection_mark_polled(connection);
        if (connection->end == SENDER)
            protocol_poll(connection);
        if (moved)
            moved_at = now;
        if (connection->failed ? connection->end == SENDER || now - moved_at >= IN_FLIGHT_GRACE
                               : now - moved_at >= timeout) {
            connection->unanswered = true;
            break;
        }

        bool pauses = !moved && must_wait(channel);
        peer_connection_unlock(connection);
        if (pauses)
            sleep_until(now + CLOSE_POLL_PAUSE);
        peer_connection_lock_to_poll(connection);
    }
    if (holds_buffers(channel))
        tear_down(connection);
}

static void announce_close(tutti_channel_t *channel)
{
    const peer_connection_t *connection = channel->connection;

    channel->closed = true;
    begin_closing(channel);
    if (connection->up && connection->end == RECEIVER) {
        cancel_receives(channel, 0);
        protocol_send(channel, CHANNEL_CLOSED, channel->started);
    } else if (connection->up && !connection->failed) {
        bool aborted = holds_buffers(channel);

        if (channel->started > 0)
            start_end_mark(channel);
        protocol_send(channel, aborted ? CHANNEL_ABORTED : CHANNEL_CLOSED, channel->started);
    }
}

void channel_stop(tutti_channel_t *channel)
{
    if (channel->closed)
        return;
    FOR_EACH_TAG (tagged, channel)
        announce_close(tagged);
    announce_close(channel);
    FOR_EACH_TAG (tagged, channel)
        drain(tagged);
    drain(channel);
    peer_connection_wake(channel->connection);
}

static void release(tutti_channel_t *channel)
{
    channel->released = true;
    begin_closing(channel);
}

void tutti_channel_close(tutti_channel_t *channel)
{
    if (!channel || channel->connection->network->inherited)
        return;

    peer_connection_t *connection = channel->connection;
    peer_connection_lock(connection);
    channel_stop(channel);
    regions_free(channel);
    FOR_EACH_TAG (tagged, channel)
        release(tagged);
    release(channel);
    connection->users--;
    peer_connection_wake(connection);
    peer_connection_unlock(connection);
}
