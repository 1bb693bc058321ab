/* A listener and its clients on one thread. */
#pragma once

#include <errno.h>
#include <poll.h>

#include "base/clock.h"
#include "harness/harness.h"
#include "net/handshake.h"
#include "net/listener.h"

#define PATIENT (20 * SECOND)
#define LOOPBACK ((address_t){.kind = ADDRESS_IPV4, .bytes = {127, 0, 0, 1}})

static const secret_t secret = {"0123456789abcde"};

typedef struct {
    listener_t listener;
    address_t address;
    auth_t auth;
} test_listener_t;

static inline test_listener_t *serve_at(address_t address)
{
    test_listener_t *server = scratch_memory(sizeof *server);

    server->address = address;
    server->auth = auth_by_secret(secret);
    EXPECT(listener_bind(&server->listener, &server->address, &server->auth));
    EXPECT_OK(listener_start(&server->listener));
    return server;
}

/* Lets the listener do all that it can, and gives the stream that it accepted, or a closed one. */
static inline stream_t settle(test_listener_t *server)
{
    stream_t stream = {0};

    while (stream.state == STREAM_CLOSED &&
           poll(&(struct pollfd){server->listener.descriptor, POLLIN, 0}, 1, 0) > 0)
        EXPECT_OK(listener_accept(&server->listener, &stream));
    return stream;
}

/* Sees a client through its handshake, and returns its errno, or 0 with both ends open. */
static inline int connect_to(test_listener_t *server, const auth_t *auth, stream_t *client,
                             stream_t *accepted)
{
    *accepted = (stream_t){0};
    EXPECT(stream_connect_start(client, &server->address, auth));
    while (!stream_handshake(client)) {
        struct pollfd polls[] = {{client->fd, client->events, 0},
                                 {server->listener.descriptor, POLLIN, 0}};

        if (errno != EAGAIN)
            return errno;
        EXPECT(poll(polls, 2, PATIENT / MILLISECOND) > 0);
        if (accepted->state == STREAM_CLOSED)
            *accepted = settle(server);
    }
    EXPECT_EQUAL(accepted->state, STREAM_OPEN);
    return 0;
}

/* The same, after which both are closed. */
static inline int try_client(test_listener_t *server, const auth_t *auth)
{
    stream_t client, accepted;
    int error = connect_to(server, auth, &client, &accepted);

    stream_close(&client);
    stream_close(&accepted);
    return error;
}

/* The two ends of a connection that has had no handshake. */
static inline void make_pair(stream_t ends[2])
{
    int fds[2];

    EXPECT_EQUAL(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    ends[0] = stream_on(fds[0], NULL);
    ends[1] = stream_on(fds[1], NULL);
}
