/* One connection of the control thread, as a machine that poll(2) drives. */
#pragma once

#include "base/array.h"
#include "base/clock.h"
#include "health/control.h"

#define SHORTAGE_PAUSE (100 * MILLISECOND)

/* The types of the messages that concern no team. The last has a shortage_t. */
enum { CONTROL_PING = 0x10000, CONTROL_PONG, CONTROL_NO_ROOM };

typedef enum {
    LINE_RESTING, /* to be dialled at `due` */
    LINE_CONNECTING,
    LINE_KNOCKING,
    LINE_OPEN,
    LINE_CLOSING, /* once its output has gone, or at `due` */
    LINE_CLOSED,
    LINE_REFUSED, /* the rest only where this end called */
    LINE_UNREACHABLE,
    LINE_TURNED_AWAY
} line_state_t;

typedef ARRAY(char) bytes_t;

typedef struct connection {
    struct connection *next;
    link_id_t line;
    line_state_t state;
    int fd;
    bytes_t input, output;
    int64_t due;
    int shortage; /* the errno, where a dial or a read has just lacked descriptors or memory */
    bool waits_for_memory; /* to read into, and does not close */

    /* Where this end called; otherwise `process` is 0. */
    uint64_t process;
    address_t address;
    secret_t secret;
    int pins;
    int64_t patience, failing_since, used_at;
    int64_t heard_at, pinged_at; /* the latter is 0 unless an answer is owed */
} connection_t;

enum { LARGEST_MESSAGE = 1 << 30 };

/* With room for the usual messages, so that a verdict gets out when memory has run out. NULL leaves
 * `fd` open. */
connection_t *connection_create(int fd);

void connection_dial(connection_t *connection, int64_t now);
void connection_write(connection_t *connection, const void *bytes, size_t length);
void connection_flush(connection_t *connection);

/* What to poll for, and what to do when any of it has happened. */
short connection_events(const connection_t *connection);
void connection_serve(connection_t *connection, const control_handlers_t *handlers, int64_t now);

/* TCP alone can go silent. The kernel then probes, and gives up after `patience`. */
void connection_keep_alive(int fd, int64_t patience);

void connection_free(connection_t *connection);
