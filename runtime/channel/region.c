/* Registers memory with a channel's transport. */
#include "channel/region.h"

#include "base/report.h"
#include "channel/channel.h"
#include "channel/closing.h"

struct tutti_region {
    LIST_ENTRY(tutti_region) entry;
    tutti_channel_t *channel;
    tutti_memory_t memory;
    void *pin;
    bool pinned;
};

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
    tutti_status_t status = channel_check_buffer(channel, buffer, bytes, memory);
    if (status == TUTTI_OK && made->pinned)
        status = tl->pin(connection->route.context, buffer, bytes, memory, &made->pin);
    if (status == TUTTI_OK)
        LIST_INSERT_HEAD(&channel->regions, made, entry);
    peer_connection_unlock(connection);
    if (status == TUTTI_OK)
        *region = made;
    else
        free(made);
    return status;
}

static void unpin(tutti_region_t *region)
{
    const peer_connection_t *connection = region->channel->connection;

    if (region->pinned)
        connection->route.tl->unpin(connection->route.context, region->pin);
    region->pinned = false;
}

void regions_unpin(tutti_channel_t *channel)
{
    for (tutti_region_t *region = LIST_FIRST(&channel->regions); region;
         region = LIST_NEXT(region, entry))
        unpin(region);
}

void regions_free(tutti_channel_t *channel)
{
    regions_unpin(channel);
    for (tutti_region_t *region = LIST_FIRST(&channel->regions), *next; region; region = next) {
        next = LIST_NEXT(region, entry);
        free(region);
    }
    LIST_INIT(&channel->regions);
}

static bool uses(const tutti_channel_t *channel, const tutti_region_t *region)
{
    FOR_EACH_SLOT (slot, channel)
        if (slot->region == region && (slot->state == SLOT_HELD || is_running(&slot->transfer)))
            return true;
    return false;
}

static bool is_in_use(const tutti_region_t *region)
{
    FOR_EACH_TAG (tagged, region->channel)
        if (uses(tagged, region))
            return true;
    return uses(region->channel, region);
}

void tutti_region_close(tutti_region_t *region)
{
    if (!region || region->channel->connection->network->inherited)
        return;

    peer_connection_t *connection = region->channel->connection;
    peer_connection_lock(connection);
    if (is_in_use(region))
        channel_stop(region->channel);
    unpin(region);
    LIST_REMOVE(region, entry);
    peer_connection_unlock(connection);
    free(region);
}

tutti_memory_t tutti_region_memory(const tutti_region_t *region)
{
    return region ? region->memory : TUTTI_MEMORY_HOST;
}
