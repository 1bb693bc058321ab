/* Accepts connections, and sees them through their handshakes. */
#include "net/listener.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"
#include "net/socket.h"

enum { SILENCE_SECONDS = 10 };
#define PROTECTION (5 * SECOND)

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
    /* A connection that is silent waits in the kernel, and a client comes with its hello. */
    if (auth && system.ss_family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){SILENCE_SECONDS}, sizeof(int));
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
        stream_close(&listener->pending[i].stream);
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

static bool is_protected(const pending_t *pending, int64_t now)
{
    return pending->stream.state != STREAM_CLOSED && now < pending->protected_until;
}

/* A hello can be replayed, and only the first copy counts. */
static void protect(const listener_t *listener, pending_t *pending)
{
    int64_t now = tutti_now();
    int count = 0;

    pending->protected_until = now;
    for (const pending_t *at = listener->pending; at < listener->pending + LISTENER_PENDING; at++) {
        if (is_protected(at, now) && at->stream.proof == pending->stream.proof)
            return;
        count += is_protected(at, now);
    }
    if (count < LISTENER_PROTECTED)
        pending->protected_until = now + PROTECTION;
}

/* A forked child may hold the descriptor for a moment, and would keep it in the epoll set. */
static stream_t take(const listener_t *listener, pending_t *pending)
{
    stream_t stream = pending->stream;

    pending->stream.state = STREAM_CLOSED;
    epoll_ctl(listener->descriptor, EPOLL_CTL_DEL, stream.fd, NULL);
    return stream;
}

/* Returns its place, or NULL if all that are there are protected. */
static pending_t *drop_oldest(listener_t *listener)
{
    int64_t now = tutti_now();
    pending_t *oldest = NULL;

    for (pending_t *at = listener->pending; at < listener->pending + LISTENER_PENDING; at++)
        if (at->stream.state != STREAM_CLOSED && !is_protected(at, now) &&
            (!oldest || at->arrived_at < oldest->arrived_at))
            oldest = at;
    if (oldest) {
        stream_t stream = take(listener, oldest);

        stream_close(&stream);
    }
    return oldest;
}

static pending_t *find_place(listener_t *listener)
{
    for (pending_t *at = listener->pending; at < listener->pending + LISTENER_PENDING; at++)
        if (at->stream.state == STREAM_CLOSED)
            return at;
    return drop_oldest(listener);
}

/* Leaves the stream open, or closed, or moves it to the pending ones. */
static tutti_status_t advance(listener_t *listener, stream_t *stream, pending_t past)
{
    if (stream_handshake(stream))
        return TUTTI_OK;
    if (errno == EKEYREJECTED || errno == ENXIO || errno == EUSERS) {
        listener->rejections++;
        listener->last_rejection = errno;
    }
    listener->breaks += errno == ECONNRESET || errno == EPIPE;
    if (errno == EUSERS)
        listener->last_user = stream->peer_user;
    if (errno != EAGAIN)
        return tutti_is_shortage(errno) ? tutti_fail_errno(errno, "cannot accept a connection")
                                        : TUTTI_OK;

    pending_t *pending = find_place(listener);
    if (!watch(listener, stream->fd, (unsigned)(pending - listener->pending))) {
        stream_close(stream);
        return tutti_fail_errno(errno, "cannot watch a connection");
    }
    *pending = (pending_t){*stream, past.arrived_at, past.protected_until};
    if (stream->proof != 0 && pending->protected_until == 0)
        protect(listener, pending);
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
        *stream = take(listener, &listener->pending[event.data.u32]);
        return advance(listener, stream, listener->pending[event.data.u32]);
    }

    unsigned which = event.data.u32 - LISTENER_PENDING;
    int fd = accept_from(listener->sockets[which]), error = errno;

    if (fd < 0 &&
        (error == EAGAIN || ((error == EMFILE || error == ENFILE) && drop_oldest(listener))))
        return TUTTI_OK;
    if (fd < 0)
        return tutti_fail_errno(error, "cannot accept a connection");
    *stream = stream_on(fd, listener->auths[which]);
    return advance(listener, stream, (pending_t){.arrived_at = tutti_now()});
}

bool listener_has_work(const listener_t *listener)
{
    return poll_until(&(struct pollfd){listener->descriptor, POLLIN, 0}, 1, 0) > 0;
}

bool listener_has_handshakes(const listener_t *listener)
{
    for (int i = 0; i < LISTENER_PENDING; i++)
        if (listener->pending[i].stream.state != STREAM_CLOSED)
            return true;
    return false;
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
