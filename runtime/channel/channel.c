/* A channel's messages, and their flow control. */
#include "channel/channel.h"

#include "base/report.h"
#include "channel/protocol.h"
#include "stats/stats.h"

static tutti_status_t fail_stopped(const tutti_channel_t *channel)
{
    return tutti_fail(TUTTI_ERR_STATE,
                      "the connection with %s ended when memory in use was deregistered",
                      channel->connection->peer);
}

tutti_status_t channel_check_buffer(const tutti_channel_t *channel, const void *buffer,
                                    size_t bytes, tutti_memory_t memory)
{
    const peer_connection_t *connection = channel->connection;
    const tutti_network_device_t *device = &connection->network->devices[connection->device];

    if (channel->opening != TUTTI_OK)
        return tutti_fail(TUTTI_ERR_STATE, "the channel has not connected");
    if (channel->closed)
        return fail_stopped(channel);
    if (!buffer && bytes > 0)
        return tutti_fail(TUTTI_ERR_INVALID, "a buffer of %zu bytes is NULL", bytes);
    if (memory != TUTTI_MEMORY_HOST &&
        (!tutti_memory_name(memory) || !(device->memories >> memory & 1)))
        return tutti_fail(TUTTI_ERR_INVALID, "tl/%s on %s does not reach this kind of memory",
                          device->transport, device->name);
    return connection->up ? TUTTI_OK : peer_connection_failure(connection);
}

static bool may_start(const tutti_channel_t *channel)
{
    if (channel->started == channel->posted || channel->started >= channel->limit ||
        channel->closed)
        return false;
    return channel->connection->end == RECEIVER ||
           (!channel->connection->failed && channel->started < channel->granted + MOST_AHEAD);
}

/* Of the messages that have started and that no grant covers. */
static uint64_t bytes_ahead(const tutti_channel_t *channel)
{
    return channel->started > channel->granted
               ? channel->bytes_started - channel->bytes_before[channel->granted % MOST_AHEAD]
               : 0;
}

/* The receiver grants by the lengths of its receives, and so may not unless it is asked, if this
 * message is longer than its receive. */
static bool is_held_back(tutti_channel_t *channel, size_t bytes)
{
    if (channel->started < channel->granted || bytes <= MOST_BYTES_AHEAD - bytes_ahead(channel))
        return false;
    if (channel->asked <= channel->started)
        protocol_send(channel, CHANNEL_HELD, channel->started);
    channel->asked = channel->started + 1;
    return true;
}

static bool owes_grant(const tutti_channel_t *channel)
{
    return channel->started >= channel->granted + MOST_AHEAD / 2 ||
           bytes_ahead(channel) > MOST_BYTES_AHEAD / 2 ||
           (channel->granted < channel->asked && channel->started > channel->granted);
}

void channel_start_held(tutti_channel_t *channel)
{
    peer_connection_t *connection = channel->connection;

    for (; may_start(channel); channel->started++) {
        channel_slot_t *slot = channel->slots;

        while (slot->state != SLOT_HELD || slot->number != channel->started)
            slot++;
        if (connection->end == SENDER && is_held_back(channel, slot->transfer.bytes))
            break;
        slot->state = SLOT_STARTED;
        channel->bytes_before[channel->started % MOST_AHEAD] = channel->bytes_started;
        channel->bytes_started += slot->transfer.bytes;
        channel_start(channel, &slot->transfer);
    }
    if (connection->end == RECEIVER && !channel->closed && owes_grant(channel)) {
        channel->granted = channel->started;
        protocol_send(channel, CHANNEL_GRANT, channel->granted);
    }
}

static tutti_status_t take_slot(tutti_channel_t *channel, const void *buffer, size_t bytes,
                                tutti_memory_t memory, int *slot)
{
    peer_connection_t *connection = channel->connection;

    TRY(channel_check_buffer(channel, buffer, bytes, memory));
    if (!channel->slots && !(channel->slots = calloc(TUTTI_CHANNEL_SLOTS, sizeof *channel->slots)))
        return out_of_memory();
    peer_connection_mark_polled(connection);
    if (connection->failed)
        connection->moved_at = tutti_now();
    for (*slot = 0; *slot < TUTTI_CHANNEL_SLOTS; ++*slot)
        if (channel->slots[*slot].state == SLOT_FREE)
            return TUTTI_OK;
    peer_connection_drive(connection, false);
    return TUTTI_IN_PROGRESS;
}

static void fill(tutti_transfer_t *transfer, void *buffer, size_t bytes, tutti_memory_t memory)
{
    transfer->buffer = buffer;
    transfer->bytes = bytes;
    transfer->memory = memory;
}

tutti_status_t tutti_channel_post(tutti_channel_t *channel, void *buffer, size_t bytes,
                                  const tutti_region_t *region, int *slot)
{
    tutti_memory_t memory = tutti_region_memory(region);

    peer_connection_lock_to_poll(channel->connection);
    tutti_status_t status = take_slot(channel, buffer, bytes, memory, slot);

    if (status == TUTTI_OK) {
        channel_slot_t *taken = &channel->slots[*slot];

        taken->state = SLOT_HELD;
        taken->region = region;
        taken->number = channel->posted++;
        taken->transfer = transfer_on(channel, TAG_MESSAGE);
        fill(&taken->transfer, buffer, bytes, memory);
        channel_start_held(channel);
    }
    peer_connection_unlock(channel->connection);
    return status;
}

int tutti_channel_free_slots(tutti_channel_t *channel)
{
    int count = TUTTI_CHANNEL_SLOTS;

    peer_connection_lock_to_poll(channel->connection);
    FOR_EACH_SLOT (slot, channel)
        count -= slot->state != SLOT_FREE;
    peer_connection_unlock(channel->connection);
    return count;
}

tutti_status_t tutti_channel_flush(tutti_channel_t *channel, void *buffer,
                                   const tutti_region_t *region, int *slot)
{
    tutti_memory_t memory = tutti_region_memory(region);
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    tutti_status_t status = take_slot(channel, buffer, 1, memory, slot);

    if (status == TUTTI_OK) {
        channel_slot_t *taken = &channel->slots[*slot];

        taken->state = SLOT_FLUSHING;
        taken->region = region;
        taken->transfer = transfer_on(channel, TAG_FLUSH);
        taken->transfer.peer = connection->end;
        taken->flush_receive = taken->transfer;
        fill(&taken->flush_receive, &taken->flushed_byte, 1, TUTTI_MEMORY_HOST);
        fill(&taken->transfer, buffer, 1, memory);
        connection->route.tl->recv(connection->route.context, &taken->flush_receive);
        connection->route.tl->send(connection->route.context, &taken->transfer);
    }
    peer_connection_unlock(connection);
    return status;
}

/* A failure of this end's own, such as running out, is the connection's, and the peer is told. */
static void give_up(peer_connection_t *connection, const tutti_transfer_t *transfer)
{
    const tutti_tl_t *tl = connection->network->tl;

    tutti_set_error("%s", tutti_status_name(transfer->status));
    if (tl->explain && connection->route.context)
        tl->explain(connection->route.context, transfer);
    protocol_reject(connection,
                    tutti_fail(transfer->status, "cannot move %zu bytes to or from %s: %s",
                               transfer->bytes, connection->peer, tutti_last_error()));
}

static tutti_status_t explain(peer_connection_t *connection, const tutti_transfer_t *transfer)
{
    const char *transport = connection->network->tl->component.name;

    if (transfer->status == TUTTI_ERR_MISMATCH && transfer->received == SIZE_MAX)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "%s sent a message larger than its receive of %zu bytes",
                          connection->peer, transfer->bytes);
    if (transfer->status == TUTTI_ERR_MISMATCH)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "%s sent a message of %zu bytes, larger than its receive of %zu bytes",
                          connection->peer, transfer->received, transfer->bytes);
    if (transfer->status != TUTTI_ERR_PEER_LOST)
        give_up(connection, transfer);
    if (connection->failed)
        return peer_connection_failure(connection);
    if (connection->transfer_failed_at == 0) /* the link may be about to say why */
        connection->transfer_failed_at = tutti_now();
    if (tutti_now() - connection->transfer_failed_at < IN_FLIGHT_GRACE)
        return TUTTI_IN_PROGRESS;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "%s has died, or tl/%s cannot reach it",
                      connection->peer, transport);
}

static tutti_status_t judge(const tutti_channel_t *channel, const channel_slot_t *slot)
{
    peer_connection_t *connection = channel->connection;
    const tutti_transfer_t *transfer = &slot->transfer;

    if (channel->closed)
        return fail_stopped(channel);
    if (slot->state == SLOT_FLUSHING && transfer->status == TUTTI_OK)
        transfer = &slot->flush_receive;
    if (slot->state != SLOT_HELD && transfer->status == TUTTI_OK)
        return TUTTI_OK;
    if (slot->state != SLOT_FLUSHING && slot->number >= channel->limit)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "%s has closed the connection", connection->peer);
    if (slot->state != SLOT_HELD && !is_running(transfer))
        return explain(connection, transfer);
    if (connection->failed && tutti_now() - connection->moved_at >= IN_FLIGHT_GRACE)
        return peer_connection_failure(connection);
    return TUTTI_IN_PROGRESS;
}

tutti_status_t tutti_channel_test(tutti_channel_t *channel, int slot, size_t *bytes)
{
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    if (slot < 0 || slot >= TUTTI_CHANNEL_SLOTS || !channel->slots ||
        channel->slots[slot].state == SLOT_FREE) {
        peer_connection_unlock(connection);
        return tutti_fail(TUTTI_ERR_INVALID, "the request has ended already");
    }

    channel_slot_t *tested = &channel->slots[slot];
    peer_connection_mark_polled(connection);
    if (connection->end == SENDER && channel->started < channel->posted)
        protocol_poll(connection);
    if (tested->state != SLOT_STARTED || is_running(&tested->transfer))
        peer_connection_drive(connection, false);

    tutti_status_t status = judge(channel, tested);
    if (status == TUTTI_OK) {
        *bytes = connection->end == SENDER ? tested->transfer.bytes : tested->transfer.received;
        if (stats_are_on() && tested->state != SLOT_FLUSHING)
            stats_count_call(connection->end == SENDER ? TUTTI_SEND : TUTTI_RECV, *bytes);
        tested->state = SLOT_FREE;
    }
    peer_connection_unlock(connection);
    return status;
}
