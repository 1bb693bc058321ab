/* Opens sockets, and waits for descriptors. */
#include "net/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/ip/congestion.h"

/* Accepted sockets inherit these options. Both ends reuse addresses, so that no connection, open
 * or lately closed, keeps a root from its port. */
int socket_open(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1, off = 0;

    if (fd >= 0 && family != AF_UNIX) {
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        congestion_assume_short_path(fd);
    }
    if (fd >= 0 && family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    return fd;
}

int socket_discard(int fd)
{
    int saved_errno = errno;

    close(fd);
    errno = saved_errno;
    return -1;
}

static address_t address_of_end(int fd, bool peer)
{
    struct sockaddr_storage system = {0};
    socklen_t length = sizeof system;

    (peer ? getpeername : getsockname)(fd, (struct sockaddr *)&system, &length);
    return address_from_system((struct sockaddr *)&system, length);
}

address_t socket_address(int fd)
{
    return address_of_end(fd, false);
}

address_t socket_peer_address(int fd)
{
    return address_of_end(fd, true);
}

int poll_until(struct pollfd *fds, size_t count, int64_t deadline)
{
    for (;;) {
        int64_t now = tutti_now(), left = deadline > now ? deadline - now : 0;
        struct timespec wait = {left / SECOND, left % SECOND};
        int ready = ppoll(fds, count, deadline == TUTTI_FOREVER ? NULL : &wait, NULL);

        if (ready >= 0 || errno != EINTR)
            return ready;
    }
}
