/* Posts both ends of a copy to the rank itself. */
#include "memory/loopback.h"

#include "base/report.h"
#include "memory/tags.h"
#include "memory/waiting.h"

tutti_status_t loopback_copy(loopback_t *loopback, void *to, tutti_memory_t to_memory,
                             const void *from, tutti_memory_t from_memory, size_t bytes)
{
    const route_t *route = route_to_peer(loopback->routes, loopback->rank);

    if (!loopback->posted) {
        loopback->receive =
            (tutti_transfer_t){to, bytes, LOOPBACK_TAG, loopback->rank, .memory = to_memory};
        loopback->send = (tutti_transfer_t){(void *)from, bytes, LOOPBACK_TAG, loopback->rank,
                                            .memory = from_memory};
        loopback->posted = true;
        route->tl->recv(route->context, &loopback->receive);
        route->tl->send(route->context, &loopback->send);
    }
    TRY(unless_waiting(transfer_poll(route, &loopback->receive)));
    TRY(transfer_poll(route, &loopback->send));
    TRY(transfer_status(route, &loopback->receive));
    loopback->posted = false;
    return TUTTI_OK;
}
