/* Dials, reads and writes one connection without ever waiting. */
#include "health/connection.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define REDIAL_AFTER (20 * MILLISECOND)

enum { FIRST_BYTES = 3072, READS_IN_A_ROW = 64 };

shortage_t shortage_of(int error, const char *what)
{
    shortage_t shortage = {.status = tutti_fail_errno(error, "%s", what)};

    snprintf(shortage.text, sizeof shortage.text, "%s", tutti_last_error());
    return shortage;
}

connection_t *connection_create(int fd)
{
    connection_t *connection = malloc(sizeof *connection);

    if (!connection)
        return NULL;
    *connection = (connection_t){
        .state = LINE_OPEN, .fd = -1, .due = TUTTI_FOREVER, .waits_for_memory = true};
    if (!array_reserve(&connection->input, FIRST_BYTES) ||
        !array_reserve(&connection->output, FIRST_BYTES)) {
        connection_free(connection);
        return NULL;
    }
    connection->fd = fd;
    return connection;
}

void connection_keep_alive(int fd, int64_t patience)
{
    int on = 1, idle = (int)MAX(patience / 3 / SECOND, 1), interval = 1;
    int milliseconds = (int)(patience / MILLISECOND);

    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle, sizeof idle);
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &interval, sizeof interval);
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

/* Only a refusal shows that the process is gone. A busy door that has dropped the call shows
 * nothing, and nor does a route that is missing for a moment. */
static void dial_failed(connection_t *connection, int64_t now)
{
    int error = errno;

    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = -1;
    connection->due = now + REDIAL_AFTER;
    connection->state = LINE_RESTING;
    if (error == ECONNREFUSED || error == EKEYREJECTED || error == EPROTO)
        connection->state = LINE_REFUSED;
    else if (error == ECONNRESET || error == EAGAIN || tutti_is_shortage(error))
        connection->failing_since = now;
    else if (now - connection->failing_since >= connection->patience)
        connection->state = LINE_UNREACHABLE;
    connection->shortage = tutti_is_shortage(error) ? error : 0;
}

void connection_dial(connection_t *connection, int64_t now)
{
    if (connection->fd >= 0)
        close(connection->fd);
    connection->fd = socket_connect_start(&connection->address);
    connection->state = LINE_CONNECTING;
    connection->due = TUTTI_FOREVER;
    if (connection->fd < 0)
        dial_failed(connection, now);
    else if (connection->address.kind != ADDRESS_UNIX)
        connection_keep_alive(connection->fd, connection->patience);
}

static void consume(bytes_t *bytes, size_t length)
{
    bytes->count -= length;
    if (length > 0)
        memmove(bytes->items, bytes->items + length, bytes->count);
}

static void end(connection_t *connection, int error)
{
    bool closed = error == 0 || error == ECONNRESET || error == EPIPE;

    if (connection->process == 0 || connection->state == LINE_CLOSING)
        connection->state = LINE_CLOSED;
    else
        connection->state = closed ? LINE_REFUSED : LINE_UNREACHABLE;
}

/* After a peer's close, what it said last is still to be read, and the reading finds the end. */
void connection_flush(connection_t *connection)
{
    bytes_t *output = &connection->output;

    if (output->count == 0 || (connection->state != LINE_OPEN && connection->state != LINE_CLOSING))
        return;

    ssize_t put = send(connection->fd, output->items, output->count, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (put >= 0)
        consume(output, (size_t)put);
    else if (errno == EPIPE || errno == ECONNRESET)
        output->count = 0;
    else if (errno != EAGAIN && errno != EINTR && errno != ENOBUFS && errno != ENOMEM)
        end(connection, errno);
}

void connection_write(connection_t *connection, const void *bytes, size_t length)
{
    if (length > 0)
        memcpy(connection->output.items + connection->output.count, bytes, length);
    connection->output.count += length;
}

/* Messages are padded to whole words, so each body is aligned. */
static void deliver(connection_t *connection, const control_handlers_t *handlers)
{
    bytes_t *input = &connection->input;
    size_t done = 0;

    while (input->count - done >= sizeof(frame_t)) {
        const frame_t *envelope = (const frame_t *)(input->items + done);
        size_t length = sizeof *envelope + roundup((size_t)envelope->bytes, sizeof(uint64_t));

        if (envelope->bytes > LARGEST_MESSAGE)
            connection->state = LINE_CLOSED;
        if (envelope->bytes > LARGEST_MESSAGE || input->count - done < length)
            break;
        handlers->message(connection->line, envelope, envelope + 1);
        done += length;
    }
    consume(input, done);
}

static void receive(connection_t *connection, const control_handlers_t *handlers)
{
    bytes_t *input = &connection->input;

    for (int i = 0; i < READS_IN_A_ROW && connection->state < LINE_CLOSED; i++) {
        if (!array_reserve(input, input->count + 1)) {
            connection->shortage = ENOMEM;
            if (!connection->waits_for_memory)
                connection->state = LINE_CLOSED;
            return;
        }

        ssize_t got = recv(connection->fd, input->items + input->count,
                           input->capacity - input->count, MSG_DONTWAIT);
        if (got < 0 && (errno == EAGAIN || errno == EINTR))
            return;
        if (got <= 0) {
            end(connection, got == 0 ? 0 : errno);
        } else {
            input->count += (size_t)got;
            deliver(connection, handlers);
        }
    }
}

short connection_events(const connection_t *connection)
{
    if (connection->state == LINE_CONNECTING)
        return POLLOUT;
    if (connection->state == LINE_KNOCKING || connection->output.count == 0)
        return POLLIN;
    return POLLIN | POLLOUT;
}

void connection_serve(connection_t *connection, const control_handlers_t *handlers, int64_t now)
{
    if (connection->state == LINE_CONNECTING) {
        connection->state = LINE_KNOCKING;
        if (!socket_connected(connection->fd) ||
            !door_present(connection->fd, &connection->secret, 0))
            dial_failed(connection, now);
        return;
    }
    if (connection->state == LINE_KNOCKING) {
        connection->state = LINE_OPEN;
        if (!door_read_answer(connection->fd, 0)) {
            dial_failed(connection, now);
            return;
        }
    }
    connection_flush(connection);
    receive(connection, handlers);
}

void connection_free(connection_t *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    free(connection->input.items);
    free(connection->output.items);
    free(connection);
}
