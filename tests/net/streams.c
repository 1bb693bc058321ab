/* Streams, their handshakes, and the listener that keeps strangers out. */
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "listening.h"

/* As far as it gets before the server has answered. */
static stream_t present(const test_listener_t *server, const auth_t *auth)
{
    stream_t client;

    EXPECT(stream_connect_start(&client, &server->address, auth));
    EXPECT(!stream_handshake(&client) && errno == EAGAIN);
    return client;
}

static stream_t connect_bare(const test_listener_t *server)
{
    stream_t client;

    EXPECT(stream_connect(&client, &server->address, NULL, deadline_after(PATIENT)));
    return client;
}

TEST(listener, rejects_a_secret_that_differs_in_any_byte)
{
    test_listener_t *server = serve_at(address_unix(""));

    for (size_t i = 0; i < sizeof secret.bytes; i++) {
        auth_t wrong = server->auth;

        wrong.secret.bytes[i] ^= 1;

        stream_t client = present(server, &wrong);
        EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
        EXPECT(!stream_handshake(&client) && errno == EKEYREJECTED);
        EXPECT_EQUAL(client.state, STREAM_CLOSED);
    }
    EXPECT_EQUAL(server->listener.rejections, sizeof secret.bytes);
    listener_shutdown(&server->listener);
}

TEST(listener, holds_few_strangers_and_accepts_past_them)
{
    enum { STRANGERS = 3 * LISTENER_PENDING };
    int before = count_descriptors();
    test_listener_t *server = serve_at(address_unix(""));
    int empty = count_descriptors();
    stream_t strangers[STRANGERS];

    for (int i = 0; i < STRANGERS; i++) {
        strangers[i] = connect_bare(server);
        EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    }
    EXPECT_EQUAL(count_descriptors(), empty + STRANGERS + LISTENER_PENDING);

    stream_t member = present(server, &server->auth), accepted = settle(server);
    EXPECT(accepted.state == STREAM_OPEN && stream_handshake(&member));
    stream_close(&accepted);
    EXPECT(!stream_write_all(&member, "x", 1, 0) && errno == ECONNRESET); /* and no SIGPIPE */
    stream_close(&member);
    listener_shutdown(&server->listener);
    for (int i = 0; i < STRANGERS; i++)
        stream_close(&strangers[i]);
    EXPECT_EQUAL(count_descriptors(), before);
}

static void connect_as_another_user(int rank, int size, void *server)
{
    char text[4] = "";
    stream_t client;

    (void)size;
    EXPECT(rank == 0 || setuid(65534) == 0);
    if (rank == 1)
        client = connect_bare(server);
    ranks_meet();
    if (rank == 0)
        EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    ranks_meet();
    if (rank == 1) {
        EXPECT(!stream_read_all(&client, text, sizeof text - 1, 0) && errno == ECONNRESET);
        EXPECT_TEXT(text, "no");
        _exit(EXIT_SUCCESS); /* a sanitizer cannot look for leaks after setuid */
    }
}

TEST(listener, by_user_accepts_only_its_own)
{
    test_listener_t *server = serve_at(address_unix(""));

    server->auth = auth_by_user("no");

    stream_t client = connect_bare(server), accepted = settle(server);
    EXPECT_EQUAL(accepted.state, STREAM_OPEN);
    stream_close(&accepted);
    stream_close(&client);
    if (geteuid() == 0)
        run_ranks(2, connect_as_another_user, server);
    listener_shutdown(&server->listener);
    if (geteuid() != 0)
        test_skip("only root can become another user");
}

TEST(stream, tells_a_silent_server_from_an_absent_one)
{
    int before = count_descriptors();
    test_listener_t *server = serve_at(LOOPBACK);
    stream_t client;

    EXPECT(!stream_connect(&client, &server->address, &server->auth, deadline_after(MILLISECOND)));
    EXPECT_EQUAL(errno, ETIMEDOUT);
    listener_shutdown(&server->listener);
    EXPECT(!stream_connect(&client, &server->address, &server->auth, deadline_after(PATIENT)));
    EXPECT_EQUAL(errno, ECONNREFUSED);
    EXPECT_EQUAL(count_descriptors(), before);
}

enum { LONG_BYTES = 3 << 20 };

static void *read_long(void *stream)
{
    char *bytes = malloc(LONG_BYTES);

    EXPECT(stream_read_all(stream, bytes, LONG_BYTES, deadline_after(PATIENT)));
    return bytes;
}

TEST(stream, writes_pieces_that_outgrow_its_socket)
{
    char *sent = scratch_memory(LONG_BYTES);
    struct iovec pieces[] = {
        {sent, 3}, {NULL, 0}, {sent + 3, LONG_BYTES - 10}, {sent + LONG_BYTES - 7, 7}, {NULL, 0}};
    stream_t ends[2];
    pthread_t reader;
    void *received;

    for (int i = 0; i < LONG_BYTES; i++)
        sent[i] = (char)(i % 251);
    make_pair(ends);
    EXPECT_EQUAL(pthread_create(&reader, NULL, read_long, &ends[1]), 0);
    EXPECT(stream_write_pieces(&ends[0], pieces, 5, deadline_after(PATIENT)));
    pthread_join(reader, &received);
    EXPECT(memcmp(received, sent, LONG_BYTES) == 0);
    free(received);
    EXPECT(!stream_write_all(&ends[0], sent, LONG_BYTES, 0) && errno == ETIMEDOUT);
    stream_close(&ends[0]);
    stream_close(&ends[1]);
}
