/* Makes and finds the tags of channels. */
#include "channel/tagged.h"

#include "base/report.h"
#include "channel/channel.h"
#include "channel/closing.h"

_Static_assert(TUTTI_CHANNEL_TAGS == 1 << CHANNEL_TAG_BITS, "every tag has an id");
_Static_assert(TAG_KINDS <= 1 << (TUTTI_TL_TAG_BITS - CHANNEL_TAG_BITS - CHANNEL_NUMBER_BITS),
               "every id has its tags");

uint64_t tagged_next_id(peer_connection_t *connection)
{
    uint64_t id;

    do
        id = (++connection->last_id % (1 << CHANNEL_NUMBER_BITS)) << CHANNEL_TAG_BITS;
    while (peer_connection_find_channel(connection, id));
    return id;
}

static tutti_status_t add(tutti_channel_t *parent, uint64_t id, tutti_channel_t **added)
{
    tutti_channel_t *tagged = *added = peer_connection_add_channel(parent->connection, id);

    if (!tagged)
        return out_of_memory();
    tagged->opening = parent->opening;
    tagged->closed = parent->closed;
    tagged->released = parent->released;
    tagged->has_parent = true;
    LIST_INSERT_HEAD(&parent->tags, tagged, tag_entry);
    if (parent->peer_closed)
        channel_handle_close(tagged, 0, false);
    return TUTTI_OK;
}

/* A receiver that has closed still drops what a sender has started. */
tutti_status_t tagged_find(peer_connection_t *connection, uint64_t id, tutti_channel_t **found)
{
    if ((*found = peer_connection_find_channel(connection, id)))
        return TUTTI_OK;

    tutti_channel_t *parent =
        peer_connection_find_channel(connection, id - id % TUTTI_CHANNEL_TAGS);
    if (!parent || (parent->closed && connection->end == SENDER))
        return TUTTI_OK;
    return add(parent, id, found);
}

tutti_status_t tutti_channel_tagged(tutti_channel_t *channel, int tag, tutti_channel_t **tagged)
{
    *tagged = NULL;
    if (tag < 0 || tag >= TUTTI_CHANNEL_TAGS)
        return tutti_fail(TUTTI_ERR_INVALID, "a tag is from 0 to %d, not %d",
                          TUTTI_CHANNEL_TAGS - 1, tag);
    if (channel->id % TUTTI_CHANNEL_TAGS != 0)
        return tutti_fail(TUTTI_ERR_INVALID, "the channel is itself a tag of another");
    peer_connection_lock_to_poll(channel->connection);

    tutti_status_t status = channel_check_buffer(channel, NULL, 0, TUTTI_MEMORY_HOST);
    if (status == TUTTI_OK)
        status = tagged_find(channel->connection, channel->id + (uint64_t)tag, tagged);
    peer_connection_unlock(channel->connection);
    return status;
}
