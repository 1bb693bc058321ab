/* A stream is a connected socket: a handshake, and then bytes both ways. It may be moved by
 * assignment, is closed when all zero, and holds memory until it is closed. Only the calls that
 * take a deadline block. No call raises SIGPIPE. A failure is false or -1, with errno: EAGAIN for
 * "not yet", ETIMEDOUT for the deadline, and ECONNRESET for the end of the stream. For other errors
 * see stream_has_broken. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "net/address.h"

typedef struct stream stream_t;

/* Every byte of a stream passes through these, and none of them blocks. */
typedef struct {
    /* True when done. With EAGAIN, it has set the stream's `events`. */
    bool (*handshake)(stream_t *stream);
    ssize_t (*read)(stream_t *stream, void *buffer, size_t bytes);
    ssize_t (*write)(stream_t *stream, const struct iovec *pieces, int count);
    bool (*has_input)(const stream_t *stream); /* these two may be NULL */
    void (*close)(stream_t *stream);
} stream_ops_t;

typedef struct {
    unsigned char bytes[16];
} secret_t;

/* The public name of a secret. A client sends it in the clear. */
typedef struct {
    unsigned char bytes[32];
} identity_t;

/* How the ends of a stream know each other. net/handshake.h makes these, and the caller may then
 * set the fields from `identity` on. The callbacks run on the thread that shakes hands. */
typedef struct auth {
    const stream_ops_t *ops;
    const char *rejection;
    secret_t secret;
    identity_t identity;
    bool same_user_only; /* on Unix sockets; for a `secret` that others could work out */
    bool in_clear;       /* after the handshake; both ends must agree */
    /* Gives TLS its key in place of `secret`, which only Unix sockets then compare. It is called in
     * each TLS handshake, and by a server only for a client of the right identity. */
    tutti_status_t (*derive)(void *context, secret_t *key);
    /* For a server of many identities. `found` is a copy of this auth with the client's identity,
     * which may be a stranger's bytes. Sets its `secret` and `in_clear`, or returns false. */
    bool (*find)(void *context, struct auth *found);
    void *context;
} auth_t;

typedef enum { STREAM_CLOSED, STREAM_CONNECTING, STREAM_HANDSHAKE, STREAM_OPEN } stream_state_t;

struct stream {
    const stream_ops_t *ops;
    const auth_t *auth; /* read only until the stream is open */
    int fd;
    short events;  /* what to poll for, until it is open */
    uint8_t state; /* a stream_state_t */
    bool is_client;
    identity_t identity; /* the client's, once it is open */
    /* Not 0 once the client's hello has shown the key. A replay of that hello has the same. */
    uint32_t proof;
    uid_t peer_user; /* after EUSERS */
    struct tls_session *tls;
};

/* ---- Opening. With no `auth` there is no handshake, as for another program's socket. ---- */

/* A Unix listener with a full queue gives EAGAIN. */
bool stream_connect_start(stream_t *stream, const address_t *address, const auth_t *auth);

/* The accepting end of a connected descriptor, which it takes over. */
stream_t stream_on(int fd, const auth_t *auth);

/* Takes a stream as far towards STREAM_OPEN as it can go. Any failure but EAGAIN closes it:
 *   EKEYREJECTED  the secrets differ        ENXIO       the server knows no such identity
 *   EUSERS        the users differ          EPROTOTYPE  only one end would go on in the clear
 *   EPROTO        another program or release
 *   ENOKEY        this end cannot get its key or OpenSSL, and the thread's last error says why
 *   EREMOTEIO     the server cannot, and has logged why
 *   ECONNRESET    a busy listener has dropped it; as after EBADMSG, the next dial may do better */
bool stream_handshake(stream_t *stream);

/* Whether it is one of the first five: what has answered is not the server that was wanted. */
bool stream_was_refused(int error);

/* Of an open stream: an error that lasts, and says nothing of the peer's life. Bytes were changed
 * on the way (EBADMSG), memory ran out here (ENOMEM) or there (EREMOTEIO), or this process is
 * exiting (ESHUTDOWN). */
bool stream_has_broken(int error);

/* strerror, in the words of streams. */
const char *stream_strerror(int error);

/* The blocking forms. A failure leaves the stream closed. */
bool stream_handshake_until(stream_t *stream, int64_t deadline);
bool stream_connect(stream_t *stream, const address_t *address, const auth_t *auth,
                    int64_t deadline);

/* ---- Bytes. Only after EAGAIN does the descriptor tell when to call again. ---- */

/* Both move at least one byte, or fail. A write may have encrypted more than it has taken, so the
 * next one must start with the bytes that were left, wherever they lie by then. */
ssize_t stream_read(stream_t *stream, void *buffer, size_t bytes);
ssize_t stream_write(stream_t *stream, const struct iovec *pieces, int count);

/* Whether a read may give something of which the descriptor does not tell. */
static inline bool stream_has_input(const stream_t *stream)
{
    return stream->ops->has_input && stream->ops->has_input(stream);
}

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

/* The operations of a stream that is not encrypted. */
extern const stream_ops_t stream_ops_clear;
ssize_t stream_read_clear(stream_t *stream, void *buffer, size_t bytes);
ssize_t stream_write_clear(stream_t *stream, const struct iovec *pieces, int count);
