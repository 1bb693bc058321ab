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

tutti_status_t ipc_try_send(const ipc_t *ipc, const ipc_message_t *message)
{
    const route_t *route = route_to_peer(ipc->routes, message->key.peer);

    return route->tl->lending.tell(route->context, message->key.peer, message, sizeof *message,
                                   message->handle.descriptor);
}

tutti_status_t ipc_send(ipc_t *ipc, const ipc_message_t *message)
{
    tutti_status_t status = ipc_try_send(ipc, message);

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

tutti_status_t ipc_receive(const ipc_t *ipc, ipc_message_t *message)
{
    for (int i = 0; i < ipc->routes->count; i++) {
        const route_t *route = &ipc->routes->routes[i];
        int peer, descriptor;

        if (!route->tl->lending.hear)
            continue;

        tutti_status_t status =
            route->tl->lending.hear(route->context, &peer, message, sizeof *message, &descriptor);
        if (status == TUTTI_OK) {
            message->key.peer = peer;
            message->handle.descriptor = descriptor;
        }
        if (status != TUTTI_IN_PROGRESS)
            return status;
    }
    return TUTTI_IN_PROGRESS;
}

void ipc_free(ipc_t *ipc)
{
    for (size_t i = 0; i < ipc->unsent.count; i++)
        ipc_discard(&ipc->unsent.items[i]);
    free(ipc->unsent.items);
}
