/* A stream is a connected socket: a handshake, and then bytes both ways. It allocates nothing, may
 * be moved by assignment, and is closed when all zero. Only the calls that take a deadline block.
 * No call raises SIGPIPE. A failure is false or -1, with errno: EAGAIN for "not yet", ETIMEDOUT for
 * the deadline, and ECONNRESET for the end of the stream. */
#pragma once

#include <sys/uio.h>

#include "net/address.h"

typedef struct stream stream_t;

/* Every byte of a stream passes through these, and none of them blocks. */
typedef struct {
    /* True when done. With EAGAIN, it has set the stream's `events`. */
    bool (*handshake)(stream_t *stream);
    ssize_t (*read)(stream_t *stream, void *buffer, size_t bytes);
    ssize_t (*write)(stream_t *stream, const struct iovec *pieces, int count);
} stream_ops_t;

typedef struct {
    unsigned char bytes[16];
} secret_t;

/* How the ends of a stream know each other. net/handshake.h makes these. */
typedef struct {
    const stream_ops_t *ops;
    secret_t secret;
    const char *rejection;
} auth_t;

typedef enum { STREAM_CLOSED, STREAM_CONNECTING, STREAM_HANDSHAKE, STREAM_OPEN } stream_state_t;

struct stream {
    const stream_ops_t *ops;
    const auth_t *auth; /* read only until the stream is open */
    int fd;
    short events;  /* what to poll for, until it is open */
    uint8_t state; /* a stream_state_t */
    bool is_client;
    uint32_t compared, differences; /* the handshake's: a count of bytes, and a bit for each */
};

/* ---- Opening. With no `auth` there is no handshake, as for another program's socket. ---- */

/* A Unix listener with a full queue gives EAGAIN. */
bool stream_connect_start(stream_t *stream, const address_t *address, const auth_t *auth);

/* The accepting end of a connected descriptor, which it takes over. */
stream_t stream_on(int fd, const auth_t *auth);

/* Takes a stream as far towards STREAM_OPEN as it can go. Any failure but EAGAIN closes it:
 * EKEYREJECTED for the wrong secret or user, EPROTO for another program or release, and ECONNRESET
 * if a busy listener has dropped it, and may do better next time. */
bool stream_handshake(stream_t *stream);

/* The blocking forms. A failure leaves the stream closed. */
bool stream_handshake_until(stream_t *stream, int64_t deadline);
bool stream_connect(stream_t *stream, const address_t *address, const auth_t *auth,
                    int64_t deadline);

/* ---- Bytes. Only after EAGAIN does the descriptor tell when to call again. ---- */

/* Both move at least one byte, or fail. */
ssize_t stream_read(stream_t *stream, void *buffer, size_t bytes);
ssize_t stream_write(stream_t *stream, const struct iovec *pieces, int count);

bool stream_wait(const stream_t *stream, short events, int64_t deadline);
bool stream_read_all(stream_t *stream, void *buffer, size_t bytes, int64_t deadline);
bool stream_write_all(stream_t *stream, const void *buffer, size_t bytes, int64_t deadline);
/* It uses `pieces` up. */
bool stream_write_pieces(stream_t *stream, struct iovec *pieces, int count, int64_t deadline);

/* ---- The connection ---- */

static inline int stream_descriptor(const stream_t *stream)
{
    return stream->state == STREAM_CLOSED ? -1 : stream->fd;
}

address_t stream_local_address(const stream_t *stream);
bool stream_is_local(const stream_t *stream); /* both ends are in one network namespace */

/* TCP alone can go silent. The kernel then probes, and gives up after `timeout`. */
void stream_keep_alive(const stream_t *stream, int64_t timeout);

/* The peer reads to the end of the stream, and may still write. */
void stream_shutdown(const stream_t *stream);

/* Closes this process's descriptor and says nothing to the peer, so a forked child may call it. It
 * keeps errno. */
void stream_close(stream_t *stream);

/* The read and the write of a stream that is not encrypted. */
ssize_t stream_read_clear(stream_t *stream, void *buffer, size_t bytes);
ssize_t stream_write_clear(stream_t *stream, const struct iovec *pieces, int count);
