/* Stream sockets with deadlines. */
#include "net/socket.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

int socket_discard(int fd)
{
    int saved_errno = errno;

    close(fd);
    errno = saved_errno;
    return -1;
}

int poll_until(struct pollfd *fds, int count, int64_t deadline)
{
    for (;;) {
        int64_t now = tutti_now(), left = deadline > now ? deadline - now : 0;
        struct timespec wait = {left / SECOND, left % SECOND};
        int ready = ppoll(fds, (nfds_t)count, deadline == TUTTI_FOREVER ? NULL : &wait, NULL);

        if (ready >= 0 || errno != EINTR)
            return ready;
    }
}

static bool wait_for(int fd, short events, int64_t deadline)
{
    int ready = poll_until(&(struct pollfd){fd, events, 0}, 1, deadline);

    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0;
}

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

/* Accepted sockets inherit these options. Both ends reuse addresses, so that no connection, open
 * or lately closed, keeps a root from its port. */
static int open_socket(int family)
{
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd >= 0 && family != AF_UNIX) {
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    }
    if (fd >= 0 && family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    return fd;
}

address_t socket_address(int fd)
{
    struct sockaddr_storage system = {0};
    socklen_t length = sizeof system;

    getsockname(fd, (struct sockaddr *)&system, &length);
    return address_from_system((struct sockaddr *)&system, length);
}

int socket_listen(address_t *address)
{
    struct sockaddr_storage system;
    socklen_t length = address_to_system(address, &system);
    int fd = open_socket(system.ss_family);

    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&system, length) != 0 || listen(fd, INT_MAX) != 0)
        return socket_discard(fd);
    *address = socket_address(fd);
    return fd;
}

int socket_accept(int listener)
{
    for (;;) {
        int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0 || (errno != EINTR && errno != ECONNABORTED && errno != EPROTO))
            return fd;
    }
}

void socket_stop_listening(int listener)
{
    shutdown(listener, SHUT_RDWR);
    for (int fd; (fd = socket_accept(listener)) >= 0;) /* a Unix socket keeps its queue */
        close(fd);
    close(listener);
}

void socket_stop_all(const int *listeners, int count)
{
    for (int i = 0; i < count; i++)
        if (listeners[i] >= 0)
            socket_stop_listening(listeners[i]);
}

int socket_connect_start(const address_t *address)
{
    struct sockaddr_storage system;
    socklen_t length = address_to_system(address, &system);
    int fd = open_socket(system.ss_family);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&system, length) != 0 && errno != EINPROGRESS &&
        errno != EINTR)
        return socket_discard(fd);
    return fd;
}

static address_t peer_address(int fd)
{
    struct sockaddr_storage system = {0};
    socklen_t length = sizeof system;

    getpeername(fd, (struct sockaddr *)&system, &length);
    return address_from_system((struct sockaddr *)&system, length);
}

bool socket_stays_on_host(int fd)
{
    address_t mine = socket_address(fd), theirs = peer_address(fd);

    return mine.port == 0 || address_is_loopback(&mine) ||
           memcmp(mine.bytes, theirs.bytes, sizeof mine.bytes) == 0;
}

/* TCP lets a socket that calls a free port of its own host connect to itself. */
static bool talks_to_itself(int fd)
{
    address_t mine = socket_address(fd), theirs = peer_address(fd);

    return mine.port != 0 && memcmp(&mine, &theirs, sizeof mine) == 0;
}

bool socket_connected(int fd)
{
    int error = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        return false;
    if (error == 0 && talks_to_itself(fd))
        error = ECONNREFUSED;
    errno = error;
    return error == 0;
}

int socket_connect(const address_t *address, int64_t deadline)
{
    int fd;

    while ((fd = socket_connect_start(address)) < 0) {
        if (errno != EAGAIN)
            return -1;
        if (tutti_now() >= deadline) {
            errno = ETIMEDOUT;
            return -1;
        }
        poll_until(NULL, 0, deadline_after(MILLISECOND));
    }
    return wait_for(fd, POLLOUT, deadline) && socket_connected(fd) ? fd : socket_discard(fd);
}

static bool may_retry(int fd, short events, int64_t deadline)
{
    return errno == EINTR || (errno == EAGAIN && wait_for(fd, events, deadline));
}

bool socket_read(int fd, void *buffer, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = recv(fd, (char *)buffer + done, bytes - done, MSG_DONTWAIT);

        if (got == 0)
            errno = ECONNRESET;
        if (got > 0)
            done += (size_t)got;
        else if (!may_retry(fd, POLLIN, deadline))
            return false;
    }
    return true;
}

bool socket_write(int fd, const void *buffer, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t put =
            send(fd, (const char *)buffer + done, bytes - done, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (put >= 0)
            done += (size_t)put;
        else if (!may_retry(fd, POLLOUT, deadline))
            return false;
    }
    return true;
}
