/* One connection of the control thread, as a machine that poll(2) drives. */
#pragma once

#include "base/array.h"
#include "health/control.h"

typedef enum {
    LINE_RESTING, /* to be dialled at `due` */
    LINE_CONNECTING,
    LINE_KNOCKING,
    LINE_OPEN,
    LINE_CLOSING, /* once its output has gone, or at `due` */
    LINE_CLOSED,
    LINE_REFUSED, /* these two only where this end called */
    LINE_UNREACHABLE
} line_state_t;

typedef ARRAY(char) bytes_t;

typedef struct connection {
    struct connection *next;
    line_t line;
    line_state_t state;
    int fd;
    bytes_t input, output;
    int64_t due;

    /* Where this end called; otherwise `process` is 0. */
    uint64_t process;
    address_t address;
    secret_t secret;
    int pins;
    int64_t patience, failing_since, used_at;
} connection_t;

enum { LARGEST_MESSAGE = 1 << 30 };

void connection_dial(connection_t *connection, int64_t now);
void connection_write(connection_t *connection, const void *bytes, size_t length);
void connection_flush(connection_t *connection);

/* What to poll for, and what to do when any of it has happened. */
short connection_events(const connection_t *connection);
void connection_serve(connection_t *connection, const control_handlers_t *handlers, int64_t now);

/* TCP alone can go silent. The kernel then probes, and gives up after `patience`. */
void connection_keep_alive(int fd, int64_t patience);

void connection_free(connection_t *connection);
