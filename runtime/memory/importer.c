/* Maps, reads or fetches what peers lend, and releases it once it has been read. */
#include "memory/importer.h"

#include <stdio.h>

#include "base/report.h"
#include "memory/waiting.h"

held_message_t *importer_find(const importer_t *importer, int peer)
{
    for (size_t i = importer->held.count; i > 0; i--)
        if (importer->held.items[i - 1].peer == peer)
            return &importer->held.items[i - 1];
    return NULL;
}

/* NULL: out of memory. */
static held_message_t *hold(importer_t *importer, int peer)
{
    held_message_t *held = importer_find(importer, peer);

    if (held || !array_push(&importer->held, (held_message_t){.peer = peer}))
        return held;
    return &importer->held.items[importer->held.count - 1];
}

/* ---- Following a reference ---- */

static bool can_map(const importer_t *importer, uint64_t memory)
{
    return importer->device->mc->memory == memory && importer->device->mc->import_memory;
}

static tutti_status_t ask(importer_t *importer, int peer, const reference_t *reference,
                          ipc_kind_t kind)
{
    ipc_message_t request = ipc_message(importer->ipc, kind, peer);

    request.index = reference->index;
    importer->asked = kind == IPC_ASK_HANDLE ? ASKED_HANDLE : ASKED_BYTES;
    return ipc_send(importer->ipc, &request);
}

tutti_status_t importer_take_reply(importer_t *importer, const ipc_message_t *reply)
{
    if (reply->kind == IPC_FREED)
        ipc_cache_forget(&importer->cache, &reply->key);
    if (reply->kind == IPC_FREED || reply->kind == IPC_INTRODUCE)
        return TUTTI_OK;
    if (importer->asked != ASKED_HANDLE || !can_map(importer, reply->key.memory))
        return tutti_fail(TUTTI_ERR_SYSTEM, "rank %d sent a handle unasked", (int)reply->peer);
    importer->asked = ANSWERED;
    importer->failure = ipc_cache_add(&importer->cache, &reply->key, (int)reply->peer,
                                      device_mapper(importer->device),
                                      reply->kind == IPC_HANDLE ? &reply->handle : NULL);
    if (importer->failure != TUTTI_OK)
        snprintf(importer->error, sizeof importer->error, "%s", tutti_last_error());
    return TUTTI_OK;
}

/* `*mapped` is NULL if the memory is out of reach. */
static tutti_status_t map(importer_t *importer, int peer, const reference_t *reference,
                          char **mapped)
{
    ipc_key_t key = {reference->process, reference->memory, reference->base, reference->bytes,
                     reference->id};

    *mapped = NULL;
    if (!can_map(importer, reference->memory) || importer->asked == ASKED_BYTES)
        return TUTTI_OK;
    if (importer->asked == ASKED_HANDLE)
        return TUTTI_IN_PROGRESS;
    if (importer->failure != TUTTI_OK)
        return tutti_fail(importer->failure, "%s", importer->error);

    tutti_status_t status =
        ipc_cache_find(&importer->cache, &key, device_mapper(importer->device), mapped);
    if (status == TUTTI_IN_PROGRESS) {
        importer->cache.counts.misses++;
        TRY(ask(importer, peer, reference, IPC_ASK_HANDLE));
    }
    TRY(status);
    importer->cache.counts.hits += importer->asked == ASKED_NOTHING;
    if (*mapped)
        *mapped += reference->offset;
    return ipc_introduce(importer->ipc, peer);
}

static bool read_directly(const importer_t *importer, int peer, const reference_t *reference,
                          char *to, size_t bytes)
{
    const route_t *route = route_to_peer(importer->ipc->routes, peer);

    return importer->reads && reference->on_host && route->tl->lending.read &&
           route->tl->lending.read(route->context, peer, to, reference->base + reference->offset,
                                   bytes);
}

static tutti_status_t copy_or_fetch(importer_t *importer, int peer, const reference_t *reference,
                                    char *to, size_t bytes, uint64_t tag)
{
    const route_t *route = route_to_peer(importer->ipc->routes, peer);

    if (importer->asked != ASKED_BYTES) {
        if (read_directly(importer, peer, reference, to, bytes))
            return TUTTI_OK;
        importer->refused |= reference->on_host;
        importer->fetch = (tutti_transfer_t){to, bytes, tag, peer, .memory = TUTTI_MEMORY_HOST};
        route->tl->recv(route->context, &importer->fetch);
        TRY(ask(importer, peer, reference, IPC_ASK_BYTES));
    }
    return transfer_poll(route, &importer->fetch);
}

tutti_status_t importer_follow(importer_t *importer, int peer, const reference_t *reference,
                               size_t bytes, uint64_t tag, char *to, char **data)
{
    held_message_t *held = hold(importer, peer);

    if (!held)
        return out_of_memory();
    TRY(map(importer, peer, reference, data));
    held->mapped = *data != NULL;
    if (!held->mapped) {
        if (!to && !held->copy && !(held->copy = malloc(bytes)))
            return out_of_memory();
        *data = to ? to : held->copy;
        TRY(copy_or_fetch(importer, peer, reference, *data, bytes, tag));
    }
    importer->asked = ASKED_NOTHING;
    return TUTTI_OK;
}

/* ---- Releasing ---- */

/* An exporter that has failed has given the buffer back to its program, which may have written to
 * it while it was being read. The call then goes no further, and waits for the verdict. */
static bool is_withdrawn(const importer_t *importer, const held_message_t *held)
{
    const route_t *route = route_to_peer(importer->ipc->routes, held->peer);

    return held->mapped && route->tl->lending.withdrawn(route->context, held->peer);
}

int importer_failed_peer(const importer_t *importer)
{
    for (size_t i = 0; i < importer->held.count; i++)
        if (is_withdrawn(importer, &importer->held.items[i]))
            return importer->held.items[i].peer;
    return -1;
}

int importer_mapped_peer(const importer_t *importer)
{
    for (size_t i = 0; i < importer->held.count; i++)
        if (importer->held.items[i].mapped)
            return importer->held.items[i].peer;
    return -1;
}

static void release(importer_t *importer, int peer, held_message_t *held)
{
    const route_t *route = route_to_peer(importer->ipc->routes, peer);

    route->tl->lending.release(route->context, peer);
    if (held) {
        free(held->copy);
        *held = importer->held.items[--importer->held.count];
    }
}

tutti_status_t importer_release(importer_t *importer, int peer)
{
    held_message_t *held = importer_find(importer, peer);

    if (held && is_withdrawn(importer, held))
        return TUTTI_IN_PROGRESS;
    release(importer, peer, held);
    return TUTTI_OK;
}

tutti_status_t importer_release_later(importer_t *importer, int peer)
{
    held_message_t *held = hold(importer, peer);

    if (!held)
        return out_of_memory();
    held->finished = importer->any_finished = true;
    return TUTTI_OK;
}

/* Work that reads a peer's buffer may fail because that peer has, and has freed it. */
tutti_status_t importer_fence(importer_t *importer, int *awaited)
{
    tutti_status_t status = device_fence(importer->device);

    if (status != TUTTI_OK)
        return status < TUTTI_OK ? awaiting(awaited, importer_mapped_peer(importer), status)
                                 : status;
    for (size_t i = importer->held.count; i-- > 0;) {
        held_message_t *held = &importer->held.items[i];

        if (is_withdrawn(importer, held))
            return awaiting(awaited, held->peer, TUTTI_IN_PROGRESS);
        if (held->finished)
            release(importer, held->peer, held);
    }
    importer->any_finished = false;
    return TUTTI_OK;
}

void importer_free(importer_t *importer)
{
    for (size_t i = 0; i < importer->held.count && !importer->device->stuck; i++)
        free(importer->held.items[i].copy);
    free(importer->held.items);
}
