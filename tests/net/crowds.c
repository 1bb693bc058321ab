/* A listener among many clients, and many strangers. */
#include <sys/resource.h>

#include "wire.h"

typedef struct {
    int opened, dials;
} crowd_t;

static void step_or_dial(test_listener_t *server, stream_t *client, crowd_t *crowd)
{
    if (client->state == STREAM_OPEN)
        return;
    if (client->state == STREAM_CLOSED) {
        EXPECT(stream_connect_start(client, &server->address, &server->auth));
        crowd->dials++;
    }
    if (stream_handshake(client))
        crowd->opened++;
    else
        EXPECT_THAT(errno == EAGAIN || errno == ECONNRESET, "%s", stream_strerror(errno));
}

/* Closes the streams that open, and counts them. */
static int serve_all(test_listener_t *server)
{
    int count = 0;

    for (stream_t accepted; (accepted = settle(server)).state == STREAM_OPEN; count++)
        stream_close(&accepted);
    return count;
}

/* The listener is so much faster than the way that it sees all hellos before any answer. Without
 * protection, those that were dropped would come back just in time to displace the others. */
TEST(listener, lets_a_crowd_in_that_displaces_itself)
{
    int size = getenv("TEST_EVERYTHING") ? 1000 : 3 * LISTENER_PENDING, accepted = 0;
    int64_t deadline = deadline_after(6 * PATIENT);
    test_listener_t *server = serve_at(LOOPBACK);
    stream_t *clients = scratch_memory((size_t)size * sizeof *clients);
    crowd_t crowd = {0};
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    while (crowd.opened < size) {
        EXPECT(tutti_now() < deadline);
        for (int i = 0; i < size; i++) {
            step_or_dial(server, &clients[i], &crowd);
            if (clients[i].state == STREAM_CLOSED) {
                step_or_dial(server, &clients[i], &crowd);
                accepted += serve_all(server);
            }
        }
        accepted += serve_all(server);
    }
    EXPECT_EQUAL(accepted, size); /* none that took itself for open was dropped */
    EXPECT(crowd.dials > size);
    for (int i = 0; i < size; i++)
        stream_close(&clients[i]);
    listener_shutdown(&server->listener);
    setrlimit(RLIMIT_NOFILE, &limit);
}

enum { STRANGERS = 2 * LISTENER_PENDING };

static void await_listener(const test_listener_t *server)
{
    EXPECT_EQUAL(
        poll(&(struct pollfd){server->listener.descriptor, POLLIN, 0}, 1, PATIENT / MILLISECOND),
        1);
}

/* Each stays, after the whole of a recorded hello or a part. */
static void flood(test_listener_t *server, stream_t *strangers, const wire_end_t *recorded)
{
    for (int i = 0; i < STRANGERS; i++) {
        EXPECT(stream_connect(&strangers[i], &server->address, NULL, deadline_after(PATIENT)));
        EXPECT(stream_write_all(&strangers[i], recorded->sent,
                                i % 2 ? recorded->count : (size_t)i + 1, 0));
        await_listener(server);
        EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    }
}

TEST(listener, keeps_a_client_through_floods_of_stalled_and_replayed_hellos)
{
    test_listener_t *server = serve_at(LOOPBACK);
    stream_t strangers[2][STRANGERS], client;
    int before = count_descriptors();
    wire_t wire;

    wire_open(&wire);
    wire_step(&wire.ends[CLIENT]);
    wire_relay(&wire, CLIENT);
    wire_close(&wire);
    flood(server, strangers[0], &wire.ends[CLIENT]);
    EXPECT(stream_connect_start(&client, &server->address, &server->auth));
    EXPECT(stream_wait(&client, POLLOUT, deadline_after(PATIENT)) && !stream_handshake(&client));
    await_listener(server);
    EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    for (pending_t *at = server->listener.pending; at < server->listener.pending + LISTENER_PENDING;
         at++)
        if (at->protected_until > tutti_now())
            at->protected_until = TUTTI_FOREVER; /* however slow this machine is */
    flood(server, strangers[1], &wire.ends[CLIENT]);
    EXPECT_EQUAL(count_descriptors(), before + 2 * STRANGERS + 1 + LISTENER_PENDING);
    EXPECT(!stream_handshake(&client) && errno == EAGAIN);
    await_listener(server);
    EXPECT_EQUAL(serve_all(server), 1);
    EXPECT(stream_handshake_until(&client, deadline_after(PATIENT)));
    stream_close(&client);
    for (int i = 0; i < 2 * STRANGERS; i++)
        stream_close(&strangers[i % 2][i / 2]);
    listener_shutdown(&server->listener);
}

TEST(listener, gives_a_silent_stranger_no_place_and_junk_no_answer)
{
    test_listener_t *server = serve_at(LOOPBACK);
    stream_t stranger;

    EXPECT(stream_connect(&stranger, &server->address, NULL, deadline_after(PATIENT)));

    int before = count_descriptors();
    EXPECT_EQUAL(try_client(server, &server->auth), 0);
    EXPECT_EQUAL(count_descriptors(), before);
    EXPECT(stream_write_all(&stranger, "GET /\r\n", 7, 0));
    await_listener(server);
    EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    EXPECT(!stream_read_all(&stranger, &(char){0}, 1, deadline_after(PATIENT)) &&
           errno == ECONNRESET);
    stream_close(&stranger);
    listener_shutdown(&server->listener);
}
