/* Any bytes on a connection, cut anywhere: no stream opens without the secret, and a link then
 * gives exactly the frames that were sent. The first byte picks the cuts, and whether the peer has
 * the secret. A stranger's bytes may begin as TLS, and a few of the others go by it. */
#include "net/link.h"

#include <assert.h>
#include <errno.h>

#include "base/hash.h"
#include "net/handshake.h"
#include "net/listener.h"
#include "net/tls/session.h"

enum { LIMIT = 300, BUFFER_BYTES = 40 };

static const secret_t secret = {"0123456789abcde"};

/* Moves `at` past the next frame that a user of the link gets from `data`. */
static bool next_frame(const uint8_t *data, size_t size, size_t *at, frame_t *frame)
{
    do {
        if (size - *at < sizeof *frame)
            return false;
        memcpy(frame, data + *at, sizeof *frame);
        if (frame->bytes > LIMIT || size - *at - sizeof *frame < frame->bytes)
            return false;
        *at += sizeof *frame + frame->bytes;
    } while (frame->type >= FRAME_PING);
    return true;
}

static void read_frames(link_t *link, char *buffer, const uint8_t *data, size_t size, size_t *at)
{
    frame_t frame;

    while (link_receive(link, buffer, BUFFER_BYTES, LIMIT)) {
        bool was_sent = next_frame(data, size, at, &frame);

        assert(was_sent && memcmp(&frame, &link->frame, sizeof frame) == 0);
        assert(memcmp(link->body, data + *at - frame.bytes, frame.bytes) == 0);
    }
}

/* The accepted end stays closed where the client has no `auth`. */
static link_t connect_to(listener_t *listener, const address_t *address, const auth_t *auth,
                         stream_t *client)
{
    stream_t accepted = {0};

    stream_connect_start(client, address, auth);
    while (!stream_handshake(client)) {
        assert(errno == EAGAIN);
        listener_accept(listener, &accepted);
    }
    return auth ? link_on(accepted) : (link_t){0};
}

static void feed(const uint8_t *data, size_t size, size_t step, bool with_secret)
{
    static const stream_ops_t by_tls = {tls_begin, .read = stream_read_clear,
                                        .write = stream_write_clear};
    auth_t auth = auth_by_secret(secret), clients = auth;
    address_t address = address_unix("");
    listener_t listener = {0};
    stream_t client;
    char buffer[BUFFER_BYTES];
    size_t at = 0;

    listener_bind(&listener, &address, &auth);
    listener_start(&listener);
    if (hash_bytes(0, data, size) % 32 == 0)
        clients.ops = &by_tls;

    link_t link = connect_to(&listener, &address, with_secret ? &clients : NULL, &client);
    for (size_t sent = 0; sent < size && link.state <= LINK_OPEN;) {
        size_t bytes = step < size - sent ? step : size - sent;
        stream_t accepted;

        stream_write_all(&client, data + sent, bytes, 0);
        sent += bytes;
        listener_accept(&listener, &accepted);
        assert(accepted.state == STREAM_CLOSED);
        read_frames(&link, buffer, data, sent, &at);
    }
    assert(!with_secret || !next_frame(data, size, &at, &(frame_t){0}));
    link_close(&link);
    stream_close(&client);
    listener_shutdown(&listener);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The fuzzer can learn the secret; a stranger cannot. */
    if (size > 0 && !memmem(data, size, &secret, sizeof secret))
        feed(data + 1, size - 1, 1 + data[0] / 2, data[0] % 2);
    return 0;
}
