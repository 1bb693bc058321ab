/* `tutti run`: passes the ranks' output on by whole lines. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run.h"

enum { READ_BYTES = 64 << 10, LINE_BYTES_MAX = 16 << 20 };

static void write_all(sink_t *sink, const char *text, size_t bytes)
{
    while (bytes > 0 && !sink->error) {
        ssize_t put = write(sink->fd, text, bytes);

        if (put >= 0) {
            text += put;
            bytes -= (size_t)put;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){sink->fd, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            sink->error = errno;
            if (errno != EPIPE)
                fprintf(stderr, "tutti run: cannot write the ranks' output: %s\n", strerror(errno));
        }
    }
}

/* Short lines are gathered, since a write for each would hold a talkative rank back. */
static void write_tagged(sink_t *sink, const char *tag, bool in_line, const char *text,
                         size_t bytes)
{
    static char gathered[READ_BYTES];
    size_t used = 0, tag_bytes = strlen(tag);

    for (size_t i = 0; i < bytes; i++) {
        if (used + tag_bytes >= sizeof gathered) {
            write_all(sink, gathered, used);
            used = 0;
        }
        if (!in_line)
            used = (size_t)(stpcpy(gathered + used, tag) - gathered);
        gathered[used++] = text[i];
        in_line = text[i] != '\n';
    }
    write_all(sink, gathered, used);
}

/* A line that its writer left unfinished gets a newline only if another's text follows it. */
static void put(sink_t *sink, const void *writer, const char *tag, const char *text, size_t bytes)
{
    if (bytes == 0)
        return;
    if (sink->mid_line && sink->mid_line != writer)
        write_all(sink, "\n", 1);
    if (*tag)
        write_tagged(sink, tag, sink->mid_line == writer, text, bytes);
    else
        write_all(sink, text, bytes);
    sink->mid_line = text[bytes - 1] == '\n' ? NULL : writer;
}

void sink_say(sink_t *sink, const char *format, ...)
{
    char text[1024], line[sizeof text + 16];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put(sink, sink, "", line, (size_t)snprintf(line, sizeof line, "tutti run: %s\n", text));
}

static void put_held_and(forwarder_t *forwarder, const char *text, size_t bytes)
{
    put(forwarder->sink, forwarder, forwarder->tag, forwarder->held, forwarder->held_bytes);
    put(forwarder->sink, forwarder, forwarder->tag, text, bytes);
    free(forwarder->held);
    forwarder->held = NULL;
    forwarder->held_bytes = 0;
}

static void hold(forwarder_t *forwarder, const char *text, size_t bytes)
{
    size_t total = forwarder->held_bytes + bytes;
    char *held = total <= LINE_BYTES_MAX ? realloc(forwarder->held, total) : NULL;

    if (!held) {
        put_held_and(forwarder, text, bytes);
        return;
    }
    memcpy(held + forwarder->held_bytes, text, bytes);
    forwarder->held = held;
    forwarder->held_bytes = total;
}

void forwarder_finish(forwarder_t *forwarder)
{
    if (forwarder->fd < 0)
        return;
    put_held_and(forwarder, NULL, 0);
    close(forwarder->fd);
    forwarder->fd = -1;
}

bool forwarder_read(forwarder_t *forwarder)
{
    static char text[READ_BYTES];

    if (forwarder->fd < 0)
        return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(forwarder->fd, text, sizeof text));

    if (got < 0 && errno == EAGAIN)
        return false;
    /* Closing the pipe lets a rank meet a closed output just as it would without a launcher. */
    if (got <= 0 || forwarder->sink->error) {
        forwarder_finish(forwarder);
        return false;
    }
    const char *newline = memrchr(text, '\n', (size_t)got);
    size_t whole = newline ? (size_t)(newline - text) + 1 : 0;

    if (whole > 0)
        put_held_and(forwarder, text, whole);
    if (whole < (size_t)got)
        hold(forwarder, text + whole, (size_t)got - whole);
    return true;
}
