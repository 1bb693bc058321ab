/* The handshakes. For a secret, the client sends HELLO and the secret, and the server answers. */
#include "net/handshake.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/hash.h"

/* Each word shows the host's byte order. HELLO is the same in all releases, so that every server
 * answers. The answers' top byte is the version of all that follows, by which a client knows a
 * server of another release. */
static const uint64_t HELLO = 0x01216f7474757400, ACCEPTED = 0x022b6f7474757400,
                      REJECTED = 0x022d6f7474757400;

typedef struct {
    uint64_t word;
    secret_t secret;
} credentials_t;

tutti_status_t secret_create(secret_t *secret)
{
    if (TEMP_FAILURE_RETRY(getrandom(secret, sizeof *secret, 0)) != sizeof *secret)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot get random bytes: %s", strerror(errno));
    return TUTTI_OK;
}

/* The secret travels in the clear, so the hash need only keep the token's entropy. */
secret_t secret_from_text(const char *token, const char *job)
{
    uint64_t halves[2];
    secret_t secret;

    for (int i = 0; i < 2; i++) {
        halves[i] = hash_bytes(hash_mix(HELLO, (uint64_t)i), job, job ? strlen(job) + 1 : 0);
        halves[i] = hash_bytes(halves[i], token, token ? strlen(token) : 0);
    }
    memcpy(&secret, halves, sizeof secret);
    return secret;
}

/* A bit for each byte that differs. It takes the same time wherever they do. */
static uint32_t compare(const void *one, const void *other, size_t bytes)
{
    volatile uint32_t differences = 0;

    for (size_t i = 0; i < bytes; i++)
        differences |= (uint32_t)(((const char *)one)[i] != ((const char *)other)[i]) << i;
    return differences;
}

/* Reads on, and is true once all the bytes have been compared. */
static bool compare_input(stream_t *stream, const void *expected, size_t bytes)
{
    while (stream->compared < bytes) {
        char input[sizeof(credentials_t)];
        ssize_t got = stream_read(stream, input, bytes - stream->compared);

        if (got < 0)
            return false;
        stream->differences |=
            compare(input, (const char *)expected + stream->compared, (size_t)got)
            << stream->compared;
        stream->compared += (uint32_t)got;
    }
    return true;
}

static bool fail(int error)
{
    errno = error;
    return false;
}

/* A new socket has room for these writes. */
static bool exchange_secret(stream_t *stream)
{
    const credentials_t credentials = {HELLO, stream->auth->secret};

    if (!stream->is_client) {
        if (!compare_input(stream, &credentials, sizeof credentials))
            return false;
        if (stream->differences % (1U << sizeof HELLO) != 0)
            return fail(EPROTO);

        bool sent =
            stream_write_all(stream, stream->differences ? &REJECTED : &ACCEPTED, sizeof HELLO, 0);
        return stream->differences ? fail(EKEYREJECTED) : sent;
    }
    if (stream->events == POLLOUT && !stream_write_all(stream, &credentials, sizeof credentials, 0))
        return false;
    stream->events = POLLIN;
    if (!compare_input(stream, &ACCEPTED, sizeof ACCEPTED))
        return false;
    if (stream->differences == compare(&ACCEPTED, &REJECTED, sizeof ACCEPTED))
        return fail(EKEYREJECTED);
    return stream->differences == 0 || fail(EPROTO);
}

auth_t auth_by_secret(secret_t secret)
{
    static const stream_ops_t ops = {exchange_secret, stream_read_clear, stream_write_clear};

    return (auth_t){&ops, .secret = secret};
}

static bool check_user(stream_t *stream)
{
    struct ucred peer;

    if (getsockopt(stream->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
        peer.uid == geteuid())
        return true;
    stream_write_all(stream, stream->auth->rejection, strlen(stream->auth->rejection), 0);
    return fail(EKEYREJECTED);
}

auth_t auth_by_user(const char *rejection)
{
    static const stream_ops_t ops = {check_user, stream_read_clear, stream_write_clear};

    return (auth_t){&ops, .rejection = rejection};
}
