/* A channel's regions and messages. */
#include "channel/network.h"

static tutti_status_t refuse_stopped(const tutti_channel_t *channel)
{
    return tutti_fail(TUTTI_ERR_STATE,
                      "the connection with %s ended when memory in use was deregistered",
                      channel->connection->peer);
}

static tutti_status_t check_buffer(const tutti_channel_t *channel, const void *buffer, size_t bytes,
                                   tutti_memory_t memory)
{
    const peer_connection_t *connection = channel->connection;
    const tutti_network_device_t *device = &connection->network->devices[connection->device];

    if (channel->opening != TUTTI_OK)
        return tutti_fail(TUTTI_ERR_STATE, "the channel has not connected");
    if (channel->closed)
        return refuse_stopped(channel);
    if (!buffer && bytes > 0)
        return tutti_fail(TUTTI_ERR_INVALID, "a buffer of %zu bytes is NULL", bytes);
    if (memory != TUTTI_MEMORY_HOST &&
        ((unsigned)memory > TUTTI_MEMORY_ZE || !(device->memories >> memory & 1)))
        return tutti_fail(TUTTI_ERR_INVALID, "tl/%s on %s does not reach this kind of memory",
                          device->transport, device->name);
    return connection->up ? TUTTI_OK : peer_connection_failure(connection);
}

/* ---- Regions ---- */

tutti_status_t tutti_region_open(tutti_channel_t *channel, void *buffer, size_t bytes,
                                 tutti_memory_t memory, tutti_region_t **region)
{
    peer_connection_t *connection = channel->connection;
    const tutti_tl_t *tl = connection->network->tl;
    tutti_region_t *made = malloc(sizeof *made);

    *region = NULL;
    if (!made)
        return out_of_memory();
    *made = (tutti_region_t){.channel = channel, .memory = memory, .pinned = tl->pin && bytes > 0};

    peer_connection_lock(connection);
    tutti_status_t status = check_buffer(channel, buffer, bytes, memory);
    if (status == TUTTI_OK && made->pinned)
        status = tl->pin(connection->context, buffer, bytes, memory, &made->pin);
    if (status == TUTTI_OK)
        LIST_INSERT_HEAD(&channel->regions, made, link);
    peer_connection_unlock(connection);
    if (status == TUTTI_OK)
        *region = made;
    else
        free(made);
    return status;
}

void region_unpin(tutti_region_t *region)
{
    const peer_connection_t *connection = region->channel->connection;

    if (region->pinned)
        connection->network->tl->unpin(connection->context, region->pin);
    region->pinned = false;
}

static bool is_in_use(const tutti_region_t *region)
{
    const slot_t *slots = region->channel->slots;

    for (const slot_t *slot = slots; slot < slots + TUTTI_CHANNEL_SLOTS; slot++)
        if (slot->region == region && (slot->state == SLOT_HELD || is_running(&slot->transfer)))
            return true;
    return false;
}

void tutti_region_close(tutti_region_t *region)
{
    if (!region || region->channel->connection->network->inherited)
        return;

    peer_connection_t *connection = region->channel->connection;
    peer_connection_lock(connection);
    if (is_in_use(region))
        channel_stop(region->channel);
    region_unpin(region);
    LIST_REMOVE(region, link);
    peer_connection_unlock(connection);
    free(region);
}

tutti_memory_t tutti_region_memory(const tutti_region_t *region)
{
    return region ? region->memory : TUTTI_MEMORY_HOST;
}

/* ---- Messages ---- */

static bool may_start(const tutti_channel_t *channel)
{
    if (channel->started == channel->posted || channel->started >= channel->limit ||
        channel->closed)
        return false;
    return channel->connection->end == RECEIVER ||
           (!channel->connection->lost && channel->started < channel->granted + MOST_AHEAD);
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
        note_send(channel, MESSAGE_HELD, channel->started);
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
    const tutti_tl_t *tl = connection->network->tl;

    for (; may_start(channel); channel->started++) {
        slot_t *slot = channel->slots;

        while (slot->state != SLOT_HELD || slot->number != channel->started)
            slot++;
        if (connection->end == SENDER && is_held_back(channel, slot->transfer.bytes))
            break;
        slot->state = SLOT_STARTED;
        channel->bytes_before[channel->started % MOST_AHEAD] = channel->bytes_started;
        channel->bytes_started += slot->transfer.bytes;
        (connection->end == SENDER ? tl->send : tl->recv)(connection->context, &slot->transfer);
    }
    if (connection->end == RECEIVER && !channel->closed && owes_grant(channel)) {
        channel->granted = channel->started;
        note_send(channel, MESSAGE_GRANT, channel->granted);
    }
}

static tutti_status_t take_slot(tutti_channel_t *channel, const void *buffer, size_t bytes,
                                tutti_memory_t memory, int *slot)
{
    peer_connection_t *connection = channel->connection;
    tutti_status_t status = check_buffer(channel, buffer, bytes, memory);

    if (status != TUTTI_OK)
        return status;
    peer_connection_attend(connection);
    if (connection->lost)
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
        slot_t *taken = &channel->slots[*slot];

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

tutti_status_t tutti_channel_flush(tutti_channel_t *channel, void *buffer,
                                   const tutti_region_t *region, int *slot)
{
    tutti_memory_t memory = tutti_region_memory(region);
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    tutti_status_t status = take_slot(channel, buffer, 1, memory, slot);

    if (status == TUTTI_OK) {
        slot_t *taken = &channel->slots[*slot];

        taken->state = SLOT_FLUSHING;
        taken->region = region;
        taken->transfer = transfer_on(channel, TAG_FLUSH);
        taken->transfer.peer = connection->end;
        taken->echo = taken->transfer;
        fill(&taken->echo, &taken->echoed, 1, TUTTI_MEMORY_HOST);
        fill(&taken->transfer, buffer, 1, memory);
        connection->network->tl->recv(connection->context, &taken->echo);
        connection->network->tl->send(connection->context, &taken->transfer);
    }
    peer_connection_unlock(connection);
    return status;
}

/* A failure of this end's own, such as running out, is the connection's, and the peer must hear of
 * it.
 */
static void give_up(peer_connection_t *connection, const tutti_transfer_t *transfer)
{
    const tutti_tl_t *tl = connection->network->tl;

    tutti_set_error("%s", tutti_status_name(transfer->status));
    if (tl->explain && connection->context)
        tl->explain(connection->context, transfer);
    notes_give_up(connection,
                  tutti_fail(transfer->status, "cannot move %zu bytes to or from %s: %s",
                             transfer->bytes, connection->peer, tutti_last_error()));
}

static tutti_status_t explain(peer_connection_t *connection, const tutti_transfer_t *transfer)
{
    const char *transport = connection->network->tl->component.name;

    if (transfer->status == TUTTI_ERR_MISMATCH && transfer->received == SIZE_MAX)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "%s sent a message larger than its receive of %zu "
                          "bytes",
                          connection->peer, transfer->bytes);
    if (transfer->status == TUTTI_ERR_MISMATCH)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "%s sent a message of %zu bytes, larger than its "
                          "receive of %zu bytes",
                          connection->peer, transfer->received, transfer->bytes);
    if (transfer->status != TUTTI_ERR_PEER_LOST)
        give_up(connection, transfer);
    if (connection->lost)
        return peer_connection_failure(connection);
    if (connection->broke_at == 0) /* the line may be about to say why */
        connection->broke_at = tutti_now();
    if (tutti_now() - connection->broke_at < BYTES_TRAVEL)
        return TUTTI_IN_PROGRESS;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "%s has died, or tl/%s cannot reach it",
                      connection->peer, transport);
}

static tutti_status_t judge(const tutti_channel_t *channel, const slot_t *slot)
{
    peer_connection_t *connection = channel->connection;
    const tutti_transfer_t *transfer = &slot->transfer;

    if (channel->closed)
        return refuse_stopped(channel);
    if (slot->state == SLOT_FLUSHING && transfer->status == TUTTI_OK)
        transfer = &slot->echo;
    if (slot->state != SLOT_HELD && transfer->status == TUTTI_OK)
        return TUTTI_OK;
    if (slot->state != SLOT_FLUSHING && slot->number >= channel->limit)
        return tutti_fail(TUTTI_ERR_PEER_LOST, "%s has closed the connection", connection->peer);
    if (slot->state != SLOT_HELD && !is_running(transfer))
        return explain(connection, transfer);
    if (connection->lost && tutti_now() - connection->moved_at >= BYTES_TRAVEL)
        return peer_connection_failure(connection);
    return TUTTI_IN_PROGRESS;
}

tutti_status_t tutti_channel_test(tutti_channel_t *channel, int slot, size_t *bytes)
{
    peer_connection_t *connection = channel->connection;

    peer_connection_lock_to_poll(connection);
    if (slot < 0 || slot >= TUTTI_CHANNEL_SLOTS || channel->slots[slot].state == SLOT_FREE) {
        peer_connection_unlock(connection);
        return tutti_fail(TUTTI_ERR_INVALID, "the request has ended already");
    }

    slot_t *tested = &channel->slots[slot];
    peer_connection_attend(connection);
    if (connection->end == SENDER && channel->started < channel->posted)
        notes_look(connection);
    if (tested->state != SLOT_STARTED || is_running(&tested->transfer))
        peer_connection_drive(connection, false);

    tutti_status_t status = judge(channel, tested);
    if (status == TUTTI_OK) {
        *bytes = connection->end == SENDER ? tested->transfer.bytes : tested->transfer.received;
        tested->state = SLOT_FREE;
    }
    peer_connection_unlock(connection);
    return status;
}
