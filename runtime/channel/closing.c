/* Closes a channel without harm to the others on its connection. Each end says how many messages it
 * has handed to the transport. The receiver takes back the receives that will stay empty, and drops
 * the messages that have none, so that every send ends. */
#include <sys/param.h>

#include "channel/network.h"

#define CLOSING_NAP (50 * MICROSECOND)

static bool holds_buffers(const tutti_channel_t *channel)
{
    bool holds = false;

    for (const slot_t *slot = channel->slots; slot < channel->slots + TUTTI_CHANNEL_SLOTS; slot++)
        holds |= is_running(&slot->transfer) || is_running(&slot->echo);
    return holds;
}

/* Receives match in order, so those that can be taken back are the newest. */
static void cancel_receives(tutti_channel_t *channel, uint64_t from_number)
{
    const peer_connection_t *connection = channel->connection;

    for (slot_t *slot = channel->slots; slot < channel->slots + TUTTI_CHANNEL_SLOTS; slot++) {
        if (slot->state == SLOT_STARTED && slot->number >= from_number &&
            is_running(&slot->transfer) &&
            connection->network->tl->cancel(connection->context, &slot->transfer)) {
            slot->transfer.status = TUTTI_ERR_ABORTED;
            channel->started--;
        }
    }
}

static void start_end_mark(tutti_channel_t *channel)
{
    const peer_connection_t *connection = channel->connection;
    const tutti_tl_t *tl = connection->network->tl;

    channel->awaits_delivery = true;
    channel->end_mark = transfer_on(channel, TAG_END_MARK);
    (connection->end == SENDER ? tl->send : tl->recv)(connection->context, &channel->end_mark);
}

static void begin_winding(tutti_channel_t *channel)
{
    if (!channel->winding)
        LIST_INSERT_HEAD(&channel->connection->winding, channel, winding_link);
    channel->winding = true;
}

void channel_hear_close(tutti_channel_t *channel, uint64_t peer_started, bool broke_off)
{
    if (channel->peer_closed)
        return;
    channel->peer_closed = true;
    begin_winding(channel);
    channel->broke_off = broke_off;
    channel->peer_started = peer_started;
    channel->limit = broke_off ? MIN(peer_started, channel->started) : peer_started;
    if (channel->connection->end == SENDER)
        return;
    cancel_receives(channel, channel->limit);
    if (peer_started > 0)
        start_end_mark(channel);
}

/* Returns whether the channel still waits for the transport. */
static bool wind_down_receiver(tutti_channel_t *channel)
{
    const peer_connection_t *connection = channel->connection;

    if (channel->awaits_delivery && !is_running(&channel->end_mark)) {
        channel->awaits_delivery = false;
        note_send(channel, MESSAGE_DELIVERED, 0);
    }
    for (; (channel->closed || channel->broke_off) && channel->started < channel->peer_started &&
           !is_running(&channel->sink);
         channel->started++) {
        channel->sink = transfer_on(channel, TAG_MESSAGE);
        connection->network->tl->recv(connection->context, &channel->sink);
    }
    return channel->awaits_delivery || is_running(&channel->sink);
}

/* A lost connection frees its channels when it is destroyed. */
bool channels_wind_down(peer_connection_t *connection)
{
    bool any = false;

    for (tutti_channel_t *channel = LIST_FIRST(&connection->winding), *next;
         channel && !connection->lost; channel = next) {
        bool waits = connection->end == RECEIVER
                         ? wind_down_receiver(channel)
                         : channel->awaits_delivery || is_running(&channel->end_mark);

        next = LIST_NEXT(channel, winding_link);
        any |= waits;
        if (waits)
            continue;
        LIST_REMOVE(channel, winding_link);
        channel->winding = false;
        if (channel->released && (connection->end == SENDER || channel->peer_closed))
            peer_connection_drop_channel(channel);
    }
    return any;
}

static bool must_wait(const tutti_channel_t *channel)
{
    const peer_connection_t *connection = channel->connection;

    return holds_buffers(channel) || (connection->end == SENDER && channel->awaits_delivery &&
                                      !connection->lost && !connection->unanswered);
}

/* The peer's keeper does its part, whatever the peer's own threads are doing. */
static void drain(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;
    int64_t moved_at = tutti_now();
    int64_t patience =
        MIN(CLOSING_PATIENCE, setup_core(connection->network->setup)->link_timeout / 4);

    while (must_wait(channel)) {
        bool moved = peer_connection_drive(connection, true);
        int64_t now = tutti_now();

        peer_connection_attend(connection);
        if (connection->end == SENDER)
            notes_look(connection);
        if (moved)
            moved_at = now;
        if (connection->lost ? connection->end == SENDER || now - moved_at >= BYTES_TRAVEL
                             : now - moved_at >= patience) {
            connection->unanswered = true;
            break;
        }

        bool naps = !moved && must_wait(channel);
        peer_connection_unlock(connection);
        if (naps)
            poll_until(NULL, 0, now + CLOSING_NAP);
        peer_connection_lock_to_poll(connection);
    }
    if (holds_buffers(channel))
        peer_connection_abandon(connection);
}

void channel_stop(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;

    if (channel->closed)
        return;
    channel->closed = true;
    begin_winding(channel);
    if (connection->up && connection->end == RECEIVER) {
        cancel_receives(channel, 0);
        note_send(channel, MESSAGE_CLOSED, channel->started);
    } else if (connection->up && !connection->lost) {
        bool breaks_off = holds_buffers(channel);

        if (channel->started > 0)
            start_end_mark(channel);
        note_send(channel, breaks_off ? MESSAGE_BROKE_OFF : MESSAGE_CLOSED, channel->started);
    }
    drain(channel);
    keeper_summon(connection);
}

void tutti_channel_close(tutti_channel_t *channel)
{
    if (!channel || channel->connection->network->inherited)
        return;

    peer_connection_t *connection = channel->connection;
    peer_connection_lock(connection);
    channel_stop(channel);
    for (tutti_region_t *region = LIST_FIRST(&channel->regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        region_unpin(region);
        free(region);
    }
    LIST_INIT(&channel->regions);
    channel->released = true;
    begin_winding(channel);
    connection->holds--;
    keeper_summon(connection);
    peer_connection_unlock(connection);
}
