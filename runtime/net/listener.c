/* Accepts connections, and sees them through their handshakes. */
#include "net/listener.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"
#include "net/socket.h"

/* An event's index is that of a pending stream, or LISTENER_PENDING plus that of a socket. */
static bool watch(const listener_t *listener, int fd, unsigned index)
{
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = index};

    return epoll_ctl(listener->descriptor, EPOLL_CTL_ADD, fd, &event) == 0;
}

bool listener_bind(listener_t *listener, address_t *address, const auth_t *auth)
{
    struct sockaddr_storage system;
    socklen_t length = address_to_system(address, &system);
    int fd = socket_open(system.ss_family), index = listener->socket_count;

    if (fd < 0)
        return false;
    if (bind(fd, (struct sockaddr *)&system, length) != 0 || listen(fd, INT_MAX) != 0 ||
        (listener->started && !watch(listener, fd, LISTENER_PENDING + (unsigned)index))) {
        socket_discard(fd);
        return false;
    }
    *address = socket_address(fd);
    listener->sockets[index] = fd;
    listener->auths[index] = auth;
    listener->socket_count++;
    return true;
}

tutti_status_t listener_start(listener_t *listener)
{
    listener->descriptor = epoll_create1(EPOLL_CLOEXEC);
    listener->started = listener->descriptor >= 0;

    bool watching = listener->started;
    for (int i = 0; watching && i < listener->socket_count; i++)
        watching = watch(listener, listener->sockets[i], LISTENER_PENDING + (unsigned)i);
    if (watching)
        return TUTTI_OK;

    tutti_status_t status = tutti_fail_errno(errno, "cannot watch a listening socket");
    listener_pause(listener);
    return status;
}

/* It leaves the epoll set as it is, which a forked child shares with its parent. */
void listener_pause(listener_t *listener)
{
    for (int i = 0; i < LISTENER_PENDING; i++)
        stream_close(&listener->pending[i]);
    if (listener->started)
        close(listener->descriptor);
    listener->started = false;
}

/* ---- Accepting ---- */

static int accept_from(int listening)
{
    for (;;) {
        int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0 || (errno != EINTR && errno != ECONNABORTED && errno != EPROTO))
            return fd;
    }
}

static stream_t take_pending(listener_t *listener, unsigned index)
{
    stream_t stream = listener->pending[index];

    if (stream.state != STREAM_CLOSED)
        epoll_ctl(listener->descriptor, EPOLL_CTL_DEL, stream.fd, NULL);
    listener->pending[index].state = STREAM_CLOSED;
    return stream;
}

static bool drop_pending(listener_t *listener, unsigned index)
{
    stream_t stream = take_pending(listener, index);
    bool was_there = stream.state != STREAM_CLOSED;

    stream_close(&stream);
    return was_there;
}

static bool drop_oldest(listener_t *listener)
{
    for (unsigned i = 0; i < LISTENER_PENDING; i++)
        if (drop_pending(listener, (listener->arrivals + i) % LISTENER_PENDING))
            return true;
    return false;
}

/* Leaves the stream open, or closed, or moves it to the pending ones. */
static tutti_status_t advance(listener_t *listener, stream_t *stream, unsigned index)
{
    if (stream_handshake(stream))
        return TUTTI_OK;
    listener->rejections += errno == EKEYREJECTED;
    if (errno != EAGAIN)
        return TUTTI_OK;
    drop_pending(listener, index);
    if (!watch(listener, stream->fd, index)) {
        stream_close(stream);
        return tutti_fail_errno(errno, "cannot watch a connection");
    }
    listener->pending[index] = *stream;
    stream->state = STREAM_CLOSED;
    return TUTTI_OK;
}

tutti_status_t listener_accept(listener_t *listener, stream_t *stream)
{
    struct epoll_event event;

    *stream = (stream_t){0};
    if (epoll_wait(listener->descriptor, &event, 1, 0) != 1) /* epoll serves the ready in turn */
        return TUTTI_OK;
    if (event.data.u32 < LISTENER_PENDING) {
        *stream = take_pending(listener, event.data.u32);
        return advance(listener, stream, event.data.u32);
    }

    unsigned which = event.data.u32 - LISTENER_PENDING;
    int fd = accept_from(listener->sockets[which]);

    if (fd < 0 &&
        (errno == EAGAIN || ((errno == EMFILE || errno == ENFILE) && drop_oldest(listener))))
        return TUTTI_OK;
    if (fd < 0)
        return tutti_fail_errno(errno, "cannot accept a connection");
    *stream = stream_on(fd, listener->auths[which]);
    return advance(listener, stream, listener->arrivals++ % LISTENER_PENDING);
}

typedef struct {
    int listening;
    const auth_t *auth;
    int64_t handshake_timeout;
    void (*reject)(void *context, stream_t stream);
    void *context;
} rejection_t;

static tutti_status_t accept_to_reject(void *argument)
{
    const rejection_t *rejection = argument;
    int fd = accept_from(rejection->listening);
    stream_t stream = stream_on(fd, rejection->auth);

    if (fd < 0 || !stream_handshake_until(&stream, deadline_after(rejection->handshake_timeout)))
        return TUTTI_ERR_SYSTEM;
    rejection->reject(rejection->context, stream);
    return TUTTI_OK;
}

bool listener_reject(listener_t *listener, int64_t deadline, int64_t handshake_timeout,
                     void (*reject)(void *context, stream_t stream), void *context)
{
    struct pollfd polls[LISTENER_SOCKETS];

    for (int i = 0; i < listener->socket_count; i++)
        polls[i] = (struct pollfd){listener->sockets[i], POLLIN, 0};
    poll_until(polls, (size_t)listener->socket_count, deadline);
    for (int i = 0; i < listener->socket_count; i++) {
        rejection_t rejection = {polls[i].fd, listener->auths[i], handshake_timeout, reject,
                                 context};

        if (polls[i].revents &&
            with_free_descriptors(accept_to_reject, &rejection, &polls[i].fd, 1) == TUTTI_OK)
            return true;
    }
    return false;
}

/* ---- Ending ---- */

void listener_shutdown(listener_t *listener)
{
    listener_pause(listener);
    for (int i = 0; i < listener->socket_count; i++) {
        shutdown(listener->sockets[i], SHUT_RDWR);
        /* A Unix socket keeps its queue. */
        for (int fd; (fd = accept_from(listener->sockets[i])) >= 0;)
            close(fd);
    }
    listener_close(listener);
}

bool listener_was_shut_down(const listener_t *listener)
{
    return poll_until(&(struct pollfd){listener->sockets[0], POLLRDHUP, 0}, 1, 0) > 0;
}

void listener_close(listener_t *listener)
{
    listener_pause(listener);
    while (listener->socket_count > 0)
        close(listener->sockets[--listener->socket_count]);
}
