/* Passes IPC messages, with their descriptors, over the routes that lend. */
#include "memory/ipc.h"

#include <unistd.h>

#include "base/report.h"
#include "memory/waiting.h"

_Static_assert(sizeof(ipc_message_t) <= TUTTI_NOTE_MAX, "a transport takes a whole message");

void ipc_discard(const ipc_message_t *message)
{
    if (message->handle.descriptor >= 0)
        close(message->handle.descriptor);
}

ipc_message_t ipc_message(const ipc_t *ipc, ipc_kind_t kind, int peer)
{
    return (ipc_message_t){kind, .peer = peer, .key.process = ipc->process->id,
                           .handle.descriptor = -1};
}

static tutti_status_t list_peer(ipc_t *ipc, int peer)
{
    while (ipc->peers.count <= (size_t)peer)
        if (!array_push(&ipc->peers, (ipc_peer_t){0}))
            return out_of_memory();
    return TUTTI_OK;
}

tutti_status_t ipc_introduce(ipc_t *ipc, int peer)
{
    TRY(list_peer(ipc, peer));
    if (ipc->peers.items[peer].introduced)
        return TUTTI_OK;

    ipc_message_t message = ipc_message(ipc, IPC_INTRODUCE, peer);
    return ipc_send(ipc, &message);
}

int ipc_rank_in(const ipc_t *ipc, uint64_t process)
{
    for (size_t rank = 0; rank < ipc->peers.count; rank++)
        if (ipc->peers.items[rank].process == process)
            return (int)rank;
    return -1;
}

tutti_status_t ipc_try_send(const ipc_t *ipc, const ipc_message_t *message)
{
    int peer = (int)message->peer;
    const route_t *route = route_to_peer(ipc->routes, peer);

    return route->tl->lending.tell(route->context, peer, message, sizeof *message,
                                   message->handle.descriptor);
}

tutti_status_t ipc_send(ipc_t *ipc, const ipc_message_t *message)
{
    tutti_status_t status = list_peer(ipc, (int)message->peer);

    if (status == TUTTI_OK) {
        ipc->peers.items[message->peer].introduced = true;
        status = ipc_try_send(ipc, message);
    }
    if (status == TUTTI_IN_PROGRESS && array_push(&ipc->unsent, *message))
        return TUTTI_OK;
    ipc_discard(message);
    return status == TUTTI_IN_PROGRESS ? out_of_memory() : status;
}

tutti_status_t ipc_flush(ipc_t *ipc)
{
    for (size_t i = ipc->unsent.count; i-- > 0;) {
        ipc_message_t *message = &ipc->unsent.items[i];
        tutti_status_t status = ipc_try_send(ipc, message);

        TRY(unless_waiting(status));
        if (status == TUTTI_OK) {
            ipc_discard(message);
            *message = ipc->unsent.items[--ipc->unsent.count];
        }
    }
    return TUTTI_OK;
}

static tutti_status_t note_sender(ipc_t *ipc, ipc_message_t *message, int peer, int descriptor)
{
    tutti_status_t status = list_peer(ipc, peer);

    message->peer = peer;
    message->handle.descriptor = descriptor;
    if (status == TUTTI_OK)
        ipc->peers.items[peer].process = message->key.process;
    else
        ipc_discard(message);
    return status;
}

tutti_status_t ipc_receive(ipc_t *ipc, ipc_message_t *message)
{
    for (int i = 0; i < ipc->routes->count; i++) {
        const route_t *route = &ipc->routes->routes[i];
        int peer, descriptor;

        if (!route->tl->lending.hear)
            continue;

        tutti_status_t status =
            route->tl->lending.hear(route->context, &peer, message, sizeof *message, &descriptor);
        if (status != TUTTI_IN_PROGRESS)
            return status ?: note_sender(ipc, message, peer, descriptor);
    }
    return TUTTI_IN_PROGRESS;
}

void ipc_free(ipc_t *ipc)
{
    for (size_t i = 0; i < ipc->unsent.count; i++)
        ipc_discard(&ipc->unsent.items[i]);
    free(ipc->unsent.items);
    free(ipc->peers.items);
}
