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

static void write_all(outlet_t *outlet, const char *text, size_t bytes)
{
    while (bytes > 0 && !outlet->error) {
        ssize_t put = write(outlet->fd, text, bytes);

        if (put >= 0) {
            text += put;
            bytes -= (size_t)put;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){outlet->fd, POLLOUT, 0}, 1, -1);
        } else if (errno != EINTR) {
            outlet->error = errno;
            if (errno != EPIPE)
                fprintf(stderr, "tutti run: cannot write the ranks' output: %s\n", strerror(errno));
        }
    }
}

/* A line that its writer left unfinished gets a newline only if another's text follows it. */
static void put(outlet_t *outlet, const void *writer, const char *text, size_t bytes)
{
    if (bytes == 0)
        return;
    if (outlet->mid_line && outlet->mid_line != writer)
        write_all(outlet, "\n", 1);
    write_all(outlet, text, bytes);
    outlet->mid_line = text[bytes - 1] == '\n' ? NULL : writer;
}

void outlet_say(outlet_t *outlet, const char *format, ...)
{
    char text[1024], line[sizeof text + 16];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    put(outlet, outlet, line, (size_t)snprintf(line, sizeof line, "tutti run: %s\n", text));
}

static void put_held_and(relay_t *relay, const char *text, size_t bytes)
{
    put(relay->outlet, relay, relay->held, relay->held_bytes);
    put(relay->outlet, relay, text, bytes);
    free(relay->held);
    relay->held = NULL;
    relay->held_bytes = 0;
}

static void hold(relay_t *relay, const char *text, size_t bytes)
{
    size_t total = relay->held_bytes + bytes;
    char *held = total <= LINE_BYTES_MAX ? realloc(relay->held, total) : NULL;

    if (!held) {
        put_held_and(relay, text, bytes);
        return;
    }
    memcpy(held + relay->held_bytes, text, bytes);
    relay->held = held;
    relay->held_bytes = total;
}

void relay_finish(relay_t *relay)
{
    if (relay->fd < 0)
        return;
    put_held_and(relay, NULL, 0);
    close(relay->fd);
    relay->fd = -1;
}

bool relay_pump(relay_t *relay)
{
    static char text[READ_BYTES];

    if (relay->fd < 0)
        return false;
    ssize_t got = TEMP_FAILURE_RETRY(read(relay->fd, text, sizeof text));

    if (got < 0 && errno == EAGAIN)
        return false;
    /* Closing the pipe lets a rank meet a closed output just as it would without a launcher. */
    if (got <= 0 || relay->outlet->error) {
        relay_finish(relay);
        return false;
    }
    const char *newline = memrchr(text, '\n', (size_t)got);
    size_t whole = newline ? (size_t)(newline - text) + 1 : 0;

    if (whole > 0)
        put_held_and(relay, text, whole);
    if (whole < (size_t)got)
        hold(relay, text + whole, (size_t)got - whole);
    return true;
}
