/* Connects, reads and writes. */
#include "net/stream.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/socket.h"

ssize_t stream_read_clear(stream_t *stream, void *buffer, size_t bytes)
{
    ssize_t got = recv(stream->fd, buffer, bytes, MSG_DONTWAIT);

    if (got == 0)
        errno = ECONNRESET;
    return got > 0 ? got : -1;
}

ssize_t stream_write_clear(stream_t *stream, const struct iovec *pieces, int count)
{
    struct msghdr message = {.msg_iov = (struct iovec *)pieces, .msg_iovlen = (size_t)count};
    int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    ssize_t put = count == 1
                      ? send(stream->fd, pieces->iov_base, pieces->iov_len, flags) /* cheaper */
                      : sendmsg(stream->fd, &message, flags);

    if (put < 0 && errno == EPIPE)
        errno = ECONNRESET;
    return put;
}

const stream_ops_t stream_ops_clear = {.read = stream_read_clear, .write = stream_write_clear};

/* ---- Opening ---- */

stream_t stream_on(int fd, const auth_t *auth)
{
    return (stream_t){auth ? auth->ops : &stream_ops_clear, auth, fd, POLLIN,
                      .state = auth ? STREAM_HANDSHAKE : STREAM_OPEN};
}

bool stream_connect_start(stream_t *stream, const address_t *address, const auth_t *auth)
{
    struct sockaddr_storage system;
    socklen_t length = address_to_system(address, &system);
    int fd = socket_open(system.ss_family);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&system, length) != 0 && errno != EINPROGRESS &&
        errno != EINTR)
        fd = socket_discard(fd);
    *stream = stream_on(fd, auth);
    stream->state = fd >= 0 ? STREAM_CONNECTING : STREAM_CLOSED;
    stream->events = POLLOUT;
    stream->is_client = true;
    return fd >= 0;
}

/* TCP lets a socket that dials a free port of its own host connect to itself. */
static bool is_connected_to_itself(int fd)
{
    address_t mine = socket_address(fd), theirs = socket_peer_address(fd);

    return mine.port != 0 && memcmp(&mine, &theirs, sizeof mine) == 0;
}

static bool finish_connect(stream_t *stream)
{
    int error = EAGAIN;

    if (stream_wait(stream, POLLOUT, 0) &&
        getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0)
        return false;
    if (error == 0 && is_connected_to_itself(stream->fd))
        error = ECONNREFUSED;
    errno = error;
    return error == 0;
}

bool stream_handshake(stream_t *stream)
{
    if (stream->state == STREAM_CONNECTING && finish_connect(stream))
        stream->state = stream->auth ? STREAM_HANDSHAKE : STREAM_OPEN;
    if (stream->state == STREAM_HANDSHAKE && stream->ops->handshake(stream))
        stream->state = STREAM_OPEN;
    if (stream->state != STREAM_OPEN && errno != EAGAIN)
        stream_close(stream);
    return stream->state == STREAM_OPEN;
}

bool stream_was_refused(int error)
{
    return error == EKEYREJECTED || error == ENXIO || error == EUSERS || error == EPROTOTYPE ||
           error == EPROTO;
}

bool stream_has_broken(int error)
{
    return error == EBADMSG || error == ENOMEM || error == EREMOTEIO || error == ESHUTDOWN;
}

const char *stream_strerror(int error)
{
    switch (error) {
    case EKEYREJECTED:
        return "it has another key";
    case ENXIO:
        return "it belongs to another job";
    case EUSERS:
        return "it belongs to another user";
    case EPROTOTYPE:
        return "it has another TUTTI_ENCRYPT";
    case EPROTO:
        return "what listens there is not this version of Tutti";
    case ENOKEY:
        return "this process cannot get its key, or OpenSSL";
    case EREMOTEIO:
        return "it lacks its key, OpenSSL or memory; see its output";
    case EBADMSG:
        return "bytes were changed on the way, and failed their integrity check";
    case ESHUTDOWN:
        return "this process is exiting, and has ended OpenSSL";
    default:
        return strerror(error);
    }
}

bool stream_handshake_until(stream_t *stream, int64_t deadline)
{
    while (!stream_handshake(stream)) {
        if (errno != EAGAIN || !stream_wait(stream, stream->events, deadline)) {
            stream_close(stream);
            return false;
        }
    }
    return true;
}

bool stream_connect(stream_t *stream, const address_t *address, const auth_t *auth,
                    int64_t deadline)
{
    while (!stream_connect_start(stream, address, auth)) {
        if (errno == EAGAIN && tutti_now() >= deadline)
            errno = ETIMEDOUT;
        if (errno != EAGAIN)
            return false;
        sleep_until(deadline_after(MILLISECOND));
    }
    return stream_handshake_until(stream, deadline);
}

/* ---- Bytes ---- */

ssize_t stream_read(stream_t *stream, void *buffer, size_t bytes)
{
    return stream->ops->read(stream, buffer, bytes);
}

ssize_t stream_write(stream_t *stream, const struct iovec *pieces, int count)
{
    return stream->ops->write(stream, pieces, count);
}

bool stream_wait(const stream_t *stream, short events, int64_t deadline)
{
    if ((events & POLLIN) && stream->state == STREAM_OPEN && stream_has_input(stream))
        return true;

    int ready = poll_until(&(struct pollfd){stream->fd, events, 0}, 1, deadline);

    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0;
}

bool stream_read_all(stream_t *stream, void *buffer, size_t bytes, int64_t deadline)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = stream_read(stream, (char *)buffer + done, bytes - done);

        if (got > 0)
            done += (size_t)got;
        else if (errno != EAGAIN || !stream_wait(stream, POLLIN, deadline))
            return false;
    }
    return true;
}

bool stream_write_pieces(stream_t *stream, struct iovec *pieces, int count, int64_t deadline)
{
    for (size_t done = 0;;) {
        for (; count > 0 && done >= pieces->iov_len; count--)
            done -= pieces++->iov_len;
        if (count == 0)
            return true;
        *pieces = (struct iovec){(char *)pieces->iov_base + done, pieces->iov_len - done};

        ssize_t put = stream_write(stream, pieces, count);
        if (put < 0 && (errno != EAGAIN || !stream_wait(stream, POLLOUT, deadline)))
            return false;
        done = (size_t)MAX(put, 0);
    }
}

bool stream_write_all(stream_t *stream, const void *buffer, size_t bytes, int64_t deadline)
{
    return stream_write_pieces(stream, &(struct iovec){(void *)buffer, bytes}, 1, deadline);
}

/* ---- The connection ---- */

address_t stream_local_address(const stream_t *stream)
{
    return socket_address(stream->fd);
}

bool stream_is_local(const stream_t *stream)
{
    address_t mine = socket_address(stream->fd), theirs = socket_peer_address(stream->fd);

    return mine.port == 0 || address_is_loopback(&mine) ||
           memcmp(mine.bytes, theirs.bytes, sizeof mine.bytes) == 0;
}

void stream_keep_alive(const stream_t *stream, int64_t timeout)
{
    int on = 1, idle = (int)MAX(timeout / 3 / SECOND, 1), interval = 1;
    int milliseconds = (int)(timeout / MILLISECOND);

    if (setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval) != 0)
        return; /* a Unix socket */
    setsockopt(stream->fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle);
    setsockopt(stream->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

void stream_shutdown(const stream_t *stream)
{
    if (stream->state != STREAM_CLOSED)
        shutdown(stream->fd, SHUT_WR);
}

void stream_close(stream_t *stream)
{
    int saved_errno = errno;

    if (stream->state == STREAM_CLOSED)
        return;
    if (stream->ops->close)
        stream->ops->close(stream);
    close(stream->fd);
    stream->state = STREAM_CLOSED;
    errno = saved_errno;
}
