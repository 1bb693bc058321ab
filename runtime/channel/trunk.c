/* The life of a trunk, and its lock. */
#include <sched.h>
#include <search.h>
#include <stdio.h>

#include "channel/network.h"

trunk_t *trunk_create(tutti_network_t *network, int end, int fd)
{
    trunk_t *trunk = calloc(1, sizeof *trunk);
    connection_t *line = trunk ? connection_create(fd) : NULL;

    if (!line) {
        free(trunk);
        return NULL;
    }
    line->line = (uintptr_t)trunk;
    line->state = end == SENDER ? LINE_RESTING : LINE_OPEN;
    line->process = 1; /* so that a close and a silence differ */
    line->patience = setup_core(network->setup)->link_timeout;
    line->due = line->failing_since = tutti_now();
    trunk->network = network;
    trunk->end = end;
    trunk->line = line;
    trunk->polls[0].fd = trunk->polls[1].fd = -1;
    strcpy(trunk->peer, "the peer");
    pthread_mutex_init(&trunk->lock, NULL);
    trunk->next = network->trunks;
    network->trunks = trunk;
    return trunk;
}

/* Every close of a channel has seen to its delivery, so this one need not wait. */
void trunk_destroy(trunk_t *trunk)
{
    connection_flush(trunk->line);
    if (trunk->context)
        trunk->network->tl->close(trunk->context, 0);
    tdestroy(trunk->by_id, free);
    connection_free(trunk->line);
    pthread_mutex_destroy(&trunk->lock);
    free(trunk);
}

void trunk_lock(trunk_t *trunk)
{
    trunk->queue++;
    pthread_mutex_lock(&trunk->lock);
    trunk->queue--;
}

/* A mutex is not fair: a thread that polls in a loop would keep all others out. */
void trunk_lock_to_poll(trunk_t *trunk)
{
    while (trunk->queue > 0)
        sched_yield();
    pthread_mutex_lock(&trunk->lock);
}

void trunk_unlock(trunk_t *trunk)
{
    pthread_mutex_unlock(&trunk->lock);
}

bool trunk_drive(trunk_t *trunk, bool idle)
{
    bool moved = trunk->up && trunk->network->tl->progress(trunk->context, idle);

    if (moved && trunk->lost)
        trunk->moved_at = tutti_now();
    return moved;
}

/* The keeper must know when callers stop: a transport may hold the end of a completed send. */
void trunk_attend(trunk_t *trunk)
{
    atomic_store_explicit(&trunk->attended, true, memory_order_relaxed);
    if (trunk->parked)
        keeper_summon(trunk);
    trunk->parked = false;
}

void trunk_lose(trunk_t *trunk, tutti_status_t status)
{
    if (trunk->lost)
        return;
    snprintf(trunk->error, sizeof trunk->error, "%s", tutti_last_error());
    trunk->status = status;
    trunk->moved_at = tutti_now();
    trunk->lost = true;
    if (trunk->end == RECEIVER)
        listeners_lose(trunk, status);
    if (trunk->line->fd >= 0)
        shutdown(trunk->line->fd, SHUT_WR);
    keeper_summon(trunk);
}

tutti_status_t trunk_failure(const trunk_t *trunk)
{
    return tutti_fail(trunk->status, "%s", trunk->error);
}

static void end_transfer(tutti_transfer_t *transfer)
{
    if (is_running(transfer))
        transfer->status = TUTTI_ERR_PEER_LOST;
}

void trunk_abandon(trunk_t *trunk)
{
    tutti_channel_t *channel;

    trunk_lose(trunk, tutti_fail(TUTTI_ERR_PEER_LOST,
                                 "%s did not answer when a connection to it "
                                 "was closed with messages under way",
                                 trunk->peer));
    for (channel = LIST_FIRST(&trunk->channels); channel; channel = LIST_NEXT(channel, link))
        for (tutti_region_t *at = LIST_FIRST(&channel->regions); at; at = LIST_NEXT(at, link))
            region_unpin(at);
    trunk->network->tl->close(trunk->context, 0);
    trunk->context = NULL;
    trunk->up = false;
    for (channel = LIST_FIRST(&trunk->channels); channel; channel = LIST_NEXT(channel, link)) {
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

tutti_channel_t *trunk_add_channel(trunk_t *trunk, uint64_t id)
{
    tutti_channel_t *channel = calloc(1, sizeof *channel);

    if (!channel)
        return NULL;
    channel->trunk = trunk;
    channel->id = id;
    channel->limit = UINT64_MAX;

    tutti_channel_t **place = tsearch(channel, &trunk->by_id, by_id);
    if (!place || *place != channel) {
        free(channel);
        return NULL;
    }
    LIST_INSERT_HEAD(&trunk->channels, channel, link);
    return channel;
}

tutti_channel_t *trunk_find_channel(const trunk_t *trunk, uint64_t id)
{
    tutti_channel_t **place = tfind(&id, &trunk->by_id, by_id);

    return place ? *place : NULL;
}

void trunk_drop_channel(tutti_channel_t *channel)
{
    tdelete(channel, &channel->trunk->by_id, by_id);
    LIST_REMOVE(channel, link);
    free(channel);
}
