/* The life of a peer connection, its lock, and its table of channels. */
#include "channel/connection.h"

#include <sched.h>
#include <search.h>
#include <stdio.h>

#include "channel/channel.h"
#include "channel/listener.h"
#include "net/service.h"

peer_connection_t *peer_connection_create(tutti_network_t *network, const stream_t *stream)
{
    peer_connection_t *connection = calloc(1, sizeof *connection);

    if (connection)
        connection->link = stream ? link_on(*stream) : link_to(&connection->dialer);
    if (!connection || !array_reserve(&connection->link.output, REJECTION_BYTES)) {
        free(connection);
        return NULL;
    }
    connection->network = network;
    connection->end = stream ? RECEIVER : SENDER;
    connection->dialer.timeout = network_settings(network)->link_timeout;
    if (stream)
        stream_keep_alive(stream, connection->dialer.timeout);
    strcpy(connection->peer, "the peer");
    pthread_mutex_init(&connection->lock, NULL);
    return connection;
}

static void free_channel(void *channel)
{
    free(((tutti_channel_t *)channel)->slots);
    free(channel);
}

/* Every close of a channel has seen to its delivery, so this one need not wait. */
void peer_connection_destroy(peer_connection_t *connection)
{
    if (connection->link.state == LINK_OPEN)
        link_progress(&connection->link);
    route_close(&connection->route, 0);
    tdestroy(connection->by_id, free_channel);
    link_close(&connection->link);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

void peer_connection_wake(peer_connection_t *connection)
{
    service_trigger(&connection->service.link);
}

void peer_connection_lock(peer_connection_t *connection)
{
    connection->waiters++;
    pthread_mutex_lock(&connection->lock);
    connection->waiters--;
}

/* A mutex is not fair: a thread that polls in a loop would keep all others out. */
void peer_connection_lock_to_poll(peer_connection_t *connection)
{
    while (connection->waiters > 0)
        sched_yield();
    pthread_mutex_lock(&connection->lock);
}

void peer_connection_unlock(peer_connection_t *connection)
{
    pthread_mutex_unlock(&connection->lock);
}

bool peer_connection_drive(peer_connection_t *connection, bool idle)
{
    bool moved = connection->up && connection->route.tl->progress(connection->route.context, idle);

    if (moved && connection->failed)
        connection->moved_at = tutti_now();
    return moved;
}

/* The service thread takes over when callers stop: a transport may hold the end of a send. */
void peer_connection_mark_polled(peer_connection_t *connection)
{
    atomic_store_explicit(&connection->polled, true, memory_order_relaxed);
    if (connection->asleep)
        peer_connection_wake(connection);
    connection->asleep = false;
}

void peer_connection_fail(peer_connection_t *connection, tutti_status_t status)
{
    if (connection->failed)
        return;
    snprintf(connection->error, sizeof connection->error, "%s", tutti_last_error());
    connection->status = status;
    connection->moved_at = tutti_now();
    connection->failed = true;
    if (connection->end == RECEIVER)
        listeners_fail_expecting(connection, status);
    stream_shutdown(&connection->link.stream);
    peer_connection_wake(connection);
}

tutti_status_t peer_connection_failure(const peer_connection_t *connection)
{
    return tutti_fail(connection->status, "%s", connection->error);
}

_Static_assert(offsetof(tutti_channel_t, id) == 0, "an id serves as a key");

static int by_id(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

    return (a > b) - (a < b);
}

tutti_channel_t *peer_connection_add_channel(peer_connection_t *connection, uint64_t id)
{
    tutti_channel_t *channel = calloc(1, sizeof *channel);

    if (!channel)
        return NULL;
    channel->connection = connection;
    channel->id = id;
    channel->limit = UINT64_MAX;

    tutti_channel_t **found = tsearch(channel, &connection->by_id, by_id);
    if (!found || *found != channel) {
        free(channel);
        return NULL;
    }
    LIST_INSERT_HEAD(&connection->channels, channel, entry);
    return channel;
}

tutti_channel_t *peer_connection_find_channel(const peer_connection_t *connection, uint64_t id)
{
    tutti_channel_t **found = tfind(&id, &connection->by_id, by_id);

    return found ? *found : NULL;
}

void peer_connection_drop_channel(tutti_channel_t *channel)
{
    FOR_EACH_TAG (tagged, channel)
        tagged->has_parent = false;
    if (channel->has_parent)
        LIST_REMOVE(channel, tag_entry);
    tdelete(channel, &channel->connection->by_id, by_id);
    LIST_REMOVE(channel, entry);
    free_channel(channel);
}
