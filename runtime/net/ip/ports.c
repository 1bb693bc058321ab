/* Finds a free port, at all of a process's addresses. */
#include "net/ip/ports.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "net/socket.h"

static bool is_bound(const listener_t *listener, const address_t *address, const auth_t *auth)
{
    for (int i = 0; i < listener->socket_count; i++) {
        address_t bound = socket_address(listener->sockets[i]), any = {.kind = bound.kind};

        if (bound.port == address->port && listener->auths[i] == auth &&
            (address_same_ip(&bound, &any) || memcmp(&bound, address, sizeof bound) == 0))
            return true;
    }
    return false;
}

static bool bind_one(listener_t *listener, address_t address, uint16_t *port, const auth_t *auth)
{
    address.port = *port;
    if (*port != 0 && is_bound(listener, &address, auth))
        return true;
    errno = ENOSPC;
    if (listener->socket_count == LISTENER_SOCKETS || !listener_bind(listener, &address, auth))
        return false;
    *port = address.port;
    return true;
}

/* A kernel may lack IPv6. */
static bool bind_everywhere(listener_t *listener, uint16_t *port, const auth_t *auth)
{
    return bind_one(listener, (address_t){.kind = ADDRESS_IPV6}, port, auth) ||
           (errno != EADDRINUSE && !tutti_is_shortage(errno) &&
            bind_one(listener, (address_t){.kind = ADDRESS_IPV4}, port, auth));
}

/* An address that the kernel is still checking for duplicates cannot be bound, nor reached. */
bool candidates_bind(listener_t *listener, candidates_t *candidates, const auth_t *auth)
{
    int before = listener->socket_count, error = EADDRNOTAVAIL;
    uint16_t port = candidates->port;
    bool listens = false;
    address_list_t own;

    if (!(candidates->flags & CANDIDATES_CONFINED))
        return bind_everywhere(listener, &candidates->port, auth);
    candidates_order(candidates, &own);
    for (int i = 0; i < own.count && error == EADDRNOTAVAIL; i++) {
        if (bind_one(listener, own.items[i], &port, auth))
            listens = true;
        else
            error = errno;
    }
    if (error == EADDRNOTAVAIL && listens) {
        candidates->port = port;
        return true;
    }
    while (listener->socket_count > before)
        close(listener->sockets[--listener->socket_count]);
    errno = error;
    return false;
}

static bool bind_at_own_port(listener_t *listener, candidates_t *candidates, port_range_t range,
                             const auth_t *auth)
{
    for (int i = 0; i < listener->socket_count; i++) {
        candidates->port = socket_address(listener->sockets[i]).port;
        if (listener->auths[i] == auth && candidates->port >= MAX(range.first, 1) &&
            (range.last == 0 || candidates->port <= range.last) &&
            candidates_bind(listener, candidates, auth))
            return true;
    }
    return false;
}

/* Each process starts somewhere else, so that few race for one port, and a dead one's port is not
 * soon another's. Those of a derived root come late, and the first, which people name as
 * TUTTI_ROOT, comes last. */
static uint16_t port_to_try(port_range_t range, unsigned start, int attempt)
{
    unsigned count = (unsigned)(range.last - range.first + 1), place = (unsigned)attempt % count;
    unsigned early = count > ROOT_PORTS_IN_RANGE ? count - ROOT_PORTS_IN_RANGE - 1 : 0;

    if (place < early)
        place = (start % early + place) % early;
    return (uint16_t)((unsigned)range.first + (place + 1) % count);
}

/* Two processes that race for a port may both lose, and so the range is gone through twice. */
tutti_status_t candidates_listen(listener_t *listener, candidates_t *candidates, port_range_t range,
                                 const auth_t *auth)
{
    enum { KERNEL_TRIES = 64 }; /* its port is free at the first address, but maybe not at all */
    int attempts = range.first ? 2 * (range.last - range.first + 1) : KERNEL_TRIES;
    unsigned start = (unsigned)hash_mix((uint64_t)getpid(), (uint64_t)tutti_now());
    int error = EADDRINUSE;

    if (bind_at_own_port(listener, candidates, range, auth))
        return TUTTI_OK;
    for (int i = 0; i < attempts; i++) {
        candidates->port = port_to_try(range, start, i);
        if (candidates_bind(listener, candidates, auth))
            return TUTTI_OK;
        if ((error = errno) != EADDRINUSE && error != EACCES)
            break;
    }
    candidates->port = 0;
    if (range.first && (error == EADDRINUSE || error == EACCES))
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "TUTTI_PORT_RANGE=%d-%d %s on this host; each process needs a port, and "
                          "more for its transports",
                          range.first, range.last,
                          error == EACCES ? "has no port that this user may take" : "is used up");
    if (error == ENOSPC)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "cannot listen on more than %d addresses; give the teams of a process "
                          "the same TUTTI_IFACE and TUTTI_PORT_RANGE",
                          LISTENER_SOCKETS);
    return tutti_fail_errno(error, "cannot listen on %s", candidates_text(candidates).text);
}
