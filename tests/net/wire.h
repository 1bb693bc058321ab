/* Two ends that speak TLS through a relay, which records their bytes and may change one. On socket
 * pairs a write arrives at once, so whatever has not happened when all is still never will. */
#pragma once

#include <errno.h>
#include <sys/param.h>

#include "listening.h"
#include "net/tls/session.h"

enum { CLIENT, SERVER, RECORDED = 1024 };

typedef struct {
    stream_t stream, tap; /* the latter is the relay's */
    auth_t auth;
    int error; /* of its handshake */
    char sent[RECORDED];
    size_t count;
    size_t changed_at; /* the place of that byte among those sent, from 1 */
} wire_end_t;

typedef struct {
    wire_end_t ends[2];
    size_t step; /* the most that the relay passes on at a time */
} wire_t;

static inline stream_t *stream_of(wire_t *wire, int end)
{
    return &wire->ends[end].stream;
}

static inline void wire_open(wire_t *wire)
{
    static const stream_ops_t by_tls = {tls_begin, .read = stream_read_clear,
                                        .write = stream_write_clear};

    *wire = (wire_t){.step = RECORDED};
    for (wire_end_t *end = wire->ends; end < wire->ends + 2; end++) {
        stream_t pair[2];

        make_pair(pair);
        end->auth = auth_by_secret(secret);
        end->auth.ops = &by_tls;
        end->stream = stream_on(pair[0].fd, &end->auth);
        end->tap = pair[1];
    }
    stream_of(wire, CLIENT)->is_client = true;
}

static inline void wire_close(wire_t *wire)
{
    for (wire_end_t *end = wire->ends; end < wire->ends + 2; end++) {
        stream_close(&end->stream);
        stream_close(&end->tap);
    }
}

static inline bool wire_relay(wire_t *wire, int from)
{
    wire_end_t *end = &wire->ends[from];
    char bytes[RECORDED];
    ssize_t got = stream_read(&end->tap, bytes, wire->step);

    if (got < 0 && errno == ECONNRESET)
        stream_shutdown(&wire->ends[!from].tap);
    for (ssize_t i = 0; i < got; i++) {
        if (end->count < RECORDED)
            end->sent[end->count] = bytes[i];
        if (++end->count == end->changed_at)
            bytes[i] ^= 1;
    }
    if (got > 0)
        stream_write_all(&wire->ends[!from].tap, bytes, (size_t)got, 0);
    return got > 0;
}

static inline void wire_step(wire_end_t *end)
{
    if (end->stream.state == STREAM_HANDSHAKE)
        end->error = stream_handshake(&end->stream) ? 0 : errno;
}

/* Returns whether both are open. */
static inline bool wire_shake_hands(wire_t *wire)
{
    for (int still = 0, end = CLIENT; still < 4; end = !end) {
        wire_step(&wire->ends[end]);
        still = wire_relay(wire, end) ? 0 : still + 1;
    }
    return stream_of(wire, CLIENT)->state == STREAM_OPEN &&
           stream_of(wire, SERVER)->state == STREAM_OPEN;
}

static inline void wire_connect(wire_t *wire)
{
    wire_open(wire);
    EXPECT_THAT(wire_shake_hands(wire), "the client has \"%s\", and the server \"%s\"",
                stream_strerror(wire->ends[CLIENT].error),
                stream_strerror(wire->ends[SERVER].error));
}

/* Returns 0 when the text has arrived as it was, and otherwise the errno. */
static inline int wire_pass(wire_t *wire, int from, const char *text)
{
    char got[RECORDED];

    if (!stream_write_all(stream_of(wire, from), text, strlen(text), 0))
        return errno;
    while (wire_relay(wire, from))
        continue;
    if (!stream_read_all(stream_of(wire, !from), got, strlen(text), 0))
        return errno;
    EXPECT(memcmp(got, text, strlen(text)) == 0);
    return 0;
}
