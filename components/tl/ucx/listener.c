/* UCX has no setting for an address, and takes an interface's first. Its setting for ports makes it
 * try for ever once they are used up, and a port counts as used for a minute after its last
 * connection. So these stand in for the C library's functions while Tutti starts UCX. */
#include "listener.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <string.h>
#include <tutti/guard.h>

#include "library.h"

static _Thread_local const tutti_tl_params_t *confinement STATIC_TLS;
static _Thread_local int bind_error STATIC_TLS;

static bool is_same_ip(const struct sockaddr *one, const struct sockaddr_storage *other)
{
    if (one->sa_family == AF_INET6)
        return IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)one)->sin6_addr,
                                  &((const struct sockaddr_in6 *)other)->sin6_addr);
    return ((const struct sockaddr_in *)one)->sin_addr.s_addr ==
           ((const struct sockaddr_in *)other)->sin_addr.s_addr;
}

/* The chosen address is its interface's only one of that family, and has no label, as in "eth0:1".
 * Any loopback address serves, and older releases refuse IPv6's. */
static int confined_getifaddrs(struct ifaddrs **interfaces)
{
    int result = getifaddrs(interfaces);

    if (result != 0 || !confinement || address_is_loopback(&confinement->address))
        return result;
    for (struct ifaddrs *at = *interfaces; at; at = at->ifa_next) {
        if (!at->ifa_addr || at->ifa_addr->sa_family != confinement->address.ss_family)
            continue;
        if (is_same_ip(at->ifa_addr, &confinement->address))
            *strchrnul(at->ifa_name, ':') = '\0';
        else if (strcmp(at->ifa_name, confinement->interface) == 0)
            at->ifa_addr = NULL;
    }
    return result;
}

/* Two processes can bind one port, and then one cannot listen. On that EADDRINUSE, UCX tries again
 * with a new socket. The lowest ports go first, since a root may need the highest. */
static int confined_bind(int socket, const struct sockaddr *address, socklen_t length)
{
    struct sockaddr_in6 tried = {0}; /* IPv4 has its port in the same place */

    if (!confinement || confinement->first_port == 0 || length > sizeof tried ||
        (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return bind(socket, address, length);
    memcpy(&tried, address, length);
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    for (int port = confinement->first_port; port <= confinement->last_port; port++) {
        tried.sin6_port = htons((uint16_t)port);
        if (bind(socket, (struct sockaddr *)&tried, length) == 0)
            return listen(socket, SOMAXCONN);
        if (errno != EADDRINUSE && errno != EACCES)
            return -1;
    }
    bind_error = errno;
    errno = EADDRNOTAVAIL;
    return -1;
}

/* Both calls are made by libucs, which also holds the texts of the statuses. */
void listener_set_up(void)
{
    const void *in_libucs = ucs_status_string(UCS_OK);

    tutti_guard_replace(in_libucs, "getifaddrs", (void (*)(void))confined_getifaddrs);
    tutti_guard_replace(in_libucs, "bind", (void (*)(void))confined_bind);
}

void listener_confine(const tutti_tl_params_t *params)
{
    confinement = params->rdma ? NULL : params;
    bind_error = 0;
}

tutti_status_t listener_release(void)
{
    const tutti_tl_params_t *params = confinement;

    confinement = NULL;
    if (!bind_error)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_SYSTEM,
                      "TUTTI_PORT_RANGE=%d-%d %s on this host; each process needs a port, and one "
                      "more for each of its teams",
                      params->first_port, params->last_port,
                      bind_error == EACCES ? "has no port that this user may take" : "is used up");
}
