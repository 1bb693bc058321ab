/* The life of a connection, and its lock. */
#include <sched.h>
#include <search.h>
#include <stdio.h>

#include "channel/network.h"

peer_connection_t *peer_connection_create(tutti_network_t *network, int end, int fd)
{
    peer_connection_t *connection = calloc(1, sizeof *connection);
    connection_t *line = connection ? connection_create(fd) : NULL;

    if (!line) {
        free(connection);
        return NULL;
    }
    line->line = (uintptr_t)connection;
    line->state = end == SENDER ? LINE_RESTING : LINE_OPEN;
    line->process = 1; /* so that a close and a silence differ */
    line->patience = setup_core(network->setup)->link_timeout;
    line->due = line->failing_since = tutti_now();
    connection->network = network;
    connection->end = end;
    connection->line = line;
    connection->polls[0].fd = connection->polls[1].fd = -1;
    strcpy(connection->peer, "the peer");
    pthread_mutex_init(&connection->lock, NULL);
    connection->next = network->connections;
    network->connections = connection;
    return connection;
}

/* Every close of a channel has seen to its delivery, so this one need not wait. */
void peer_connection_destroy(peer_connection_t *connection)
{
    connection_flush(connection->line);
    if (connection->context)
        connection->network->tl->close(connection->context, 0);
    tdestroy(connection->by_id, free);
    connection_free(connection->line);
    pthread_mutex_destroy(&connection->lock);
    free(connection);
}

void peer_connection_lock(peer_connection_t *connection)
{
    connection->queue++;
    pthread_mutex_lock(&connection->lock);
    connection->queue--;
}

/* A mutex is not fair: a thread that polls in a loop would keep all others out. */
void peer_connection_lock_to_poll(peer_connection_t *connection)
{
    while (connection->queue > 0)
        sched_yield();
    pthread_mutex_lock(&connection->lock);
}

void peer_connection_unlock(peer_connection_t *connection)
{
    pthread_mutex_unlock(&connection->lock);
}

bool peer_connection_drive(peer_connection_t *connection, bool idle)
{
    bool moved = connection->up && connection->network->tl->progress(connection->context, idle);

    if (moved && connection->lost)
        connection->moved_at = tutti_now();
    return moved;
}

/* The keeper must know when callers stop: a transport may hold the end of a completed send. */
void peer_connection_attend(peer_connection_t *connection)
{
    atomic_store_explicit(&connection->attended, true, memory_order_relaxed);
    if (connection->parked)
        keeper_summon(connection);
    connection->parked = false;
}

void peer_connection_lose(peer_connection_t *connection, tutti_status_t status)
{
    if (connection->lost)
        return;
    snprintf(connection->error, sizeof connection->error, "%s", tutti_last_error());
    connection->status = status;
    connection->moved_at = tutti_now();
    connection->lost = true;
    if (connection->end == RECEIVER)
        listeners_lose(connection, status);
    if (connection->line->fd >= 0)
        shutdown(connection->line->fd, SHUT_WR);
    keeper_summon(connection);
}

tutti_status_t peer_connection_failure(const peer_connection_t *connection)
{
    return tutti_fail(connection->status, "%s", connection->error);
}

static void end_transfer(tutti_transfer_t *transfer)
{
    if (is_running(transfer))
        transfer->status = TUTTI_ERR_PEER_LOST;
}

void peer_connection_abandon(peer_connection_t *connection)
{
    tutti_channel_t *channel;

    peer_connection_lose(connection, tutti_fail(TUTTI_ERR_PEER_LOST,
                                                "%s did not answer when a connection to it "
                                                "was closed with messages under way",
                                                connection->peer));
    for (channel = LIST_FIRST(&connection->channels); channel; channel = LIST_NEXT(channel, link))
        for (tutti_region_t *at = LIST_FIRST(&channel->regions); at; at = LIST_NEXT(at, link))
            region_unpin(at);
    connection->network->tl->close(connection->context, 0);
    connection->context = NULL;
    connection->up = false;
    for (channel = LIST_FIRST(&connection->channels); channel; channel = LIST_NEXT(channel, link)) {
        for (slot_t *slot = channel->slots; slot < channel->slots + TUTTI_CHANNEL_SLOTS; slot++) {
            end_transfer(&slot->transfer);
            end_transfer(&slot->echo);
        }
    }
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

    tutti_channel_t **place = tsearch(channel, &connection->by_id, by_id);
    if (!place || *place != channel) {
        free(channel);
        return NULL;
    }
    LIST_INSERT_HEAD(&connection->channels, channel, link);
    return channel;
}

tutti_channel_t *peer_connection_find_channel(const peer_connection_t *connection, uint64_t id)
{
    tutti_channel_t **place = tfind(&id, &connection->by_id, by_id);

    return place ? *place : NULL;
}

void peer_connection_drop_channel(tutti_channel_t *channel)
{
    tdelete(channel, &channel->connection->by_id, by_id);
    LIST_REMOVE(channel, link);
    free(channel);
}
