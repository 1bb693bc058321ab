/* Any bytes on a connection, cut anywhere: no stream opens without the secret, and a link then
 * gives exactly the frames that were sent. The first byte picks the cuts, and whether the peer has
 * the secret. */
#include "net/link.h"

#include <assert.h>

#include "net/handshake.h"
#include "net/listener.h"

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

static void feed(const uint8_t *data, size_t size, size_t step, bool with_secret)
{
    auth_t auth = auth_by_secret(secret);
    address_t address = address_unix("");
    listener_t listener = {0};
    link_t link = {0};
    stream_t client;
    char buffer[BUFFER_BYTES];
    size_t at = 0;

    listener_bind(&listener, &address, &auth);
    listener_start(&listener);
    stream_connect_start(&client, &address, with_secret ? &auth : NULL);
    stream_handshake(&client);
    for (size_t sent = 0; sent < size && link.state <= LINK_OPEN;) {
        size_t bytes = step < size - sent ? step : size - sent;
        stream_t accepted;

        stream_write_all(&client, data + sent, bytes, 0);
        sent += bytes;
        if (listener_accept(&listener, &accepted) == TUTTI_OK && accepted.state == STREAM_OPEN)
            link = link_on(accepted);
        assert((link.state != LINK_CLOSED) == with_secret);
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
