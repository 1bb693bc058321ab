/* Unix sockets between two users. A socket has the user that bound or connected it. */
#include <sched.h>
#include <unistd.h>

#include "listening.h"

enum { OTHER = 4242 };

static test_listener_t *serve_as(uid_t user)
{
    if (geteuid() != 0 || seteuid(OTHER) != 0)
        test_skip("only root can become another user");
    EXPECT_EQUAL(seteuid(0), 0);
    EXPECT_OK(handshake_prepare()); /* the other may not read the module */
    EXPECT_EQUAL(seteuid(user), 0);

    test_listener_t *server = serve_at(address_unix(""));
    EXPECT_EQUAL(seteuid(0), 0);
    return server;
}

/* The client is OTHER's, and the server root's. Returns the client's errno. */
static int try_as_other(test_listener_t *server, const auth_t *auth)
{
    stream_t client = {0}, accepted = {0};
    int error = EAGAIN;

    for (int turn = 0; error == EAGAIN && turn < 4; turn++) {
        EXPECT_EQUAL(seteuid(OTHER), 0);
        if (turn == 0)
            stream_connect_start(&client, &server->address, auth);
        error = stream_handshake(&client) ? 0 : errno;
        EXPECT_EQUAL(seteuid(0), 0);
        if (accepted.state == STREAM_CLOSED)
            accepted = settle(server);
    }
    EXPECT_EQUAL(accepted.state, error == 0 ? STREAM_OPEN : STREAM_CLOSED);
    EXPECT_EQUAL(client.tls != NULL, error == 0);
    stream_close(&client);
    stream_close(&accepted);
    return error;
}

TEST(users, differ_only_by_tls_and_where_both_ends_allow_it)
{
    test_listener_t *server = serve_as(0);
    auth_t auth = server->auth;

    for (int i = 0; i < 4; i++) {
        auth.same_user_only = i % 2;
        server->auth.same_user_only = i / 2;
        EXPECT_EQUAL(try_as_other(server, &auth), i == 0 ? 0 : EUSERS);
    }
    EXPECT(server->listener.rejections == 2 && server->listener.last_user == OTHER);
    auth.same_user_only = server->auth.same_user_only = false;
    auth.secret.bytes[0] ^= 1;
    EXPECT_EQUAL(try_as_other(server, &auth), EKEYREJECTED);
    listener_shutdown(&server->listener);
}

TEST(users, never_show_their_secret_to_another)
{
    test_listener_t *server = serve_as(OTHER);

    for (int barred = 0; barred < 2; barred++) {
        char said[1024] = "";
        stream_t client;

        server->auth.same_user_only = barred;
        EXPECT(stream_connect_start(&client, &server->address, &server->auth));
        EXPECT(!stream_handshake(&client) && errno == (barred ? EUSERS : EAGAIN));
        EXPECT_EQUAL(client.peer_user, OTHER);

        stream_t raw = stream_on(accept(server->listener.sockets[0], NULL, NULL), NULL);
        EXPECT_EQUAL(stream_read(&raw, said, sizeof said) > 0, !barred);
        EXPECT(!memmem(said, sizeof said, &secret, 6));
        stream_close(&raw);
        stream_close(&client);
    }
    listener_shutdown(&server->listener);
}

/* The client takes the server for its own user's, as it was, and so presents the bare secret. */
TEST(users, take_no_bare_secret_from_another)
{
    test_listener_t *server = serve_as(OTHER);

    EXPECT_EQUAL(try_as_other(server, &server->auth), EUSERS);
    listener_shutdown(&server->listener);
}

TEST(users, meet_again_after_the_server_has_changed_its_own)
{
    test_listener_t *server = serve_as(OTHER);

    EXPECT_EQUAL(try_client(server, &server->auth), 0);
    listener_shutdown(&server->listener);
}

/* Ranks 0 and 1 are one user and rank 2 another, but in their namespaces all are uid 65534. */
static void meet_unmapped(int rank, int size, void *address)
{
    auth_t auth = auth_by_secret(secret);
    test_listener_t *server = NULL;
    stream_t stream = {0};

    (void)size;
    EXPECT_EQUAL(setuid(OTHER + rank / 2), 0);
    EXPECT(unshare(CLONE_NEWUSER) == 0 && geteuid() == 65534);
    if (rank == 0) {
        server = serve_at(address_unix(""));
        server->auth.same_user_only = true;
        *(address_t *)address = server->address;
    }
    ranks_meet();
    auth.same_user_only = true;
    if (rank > 0)
        EXPECT_EQUAL(stream_connect(&stream, address, &auth, deadline_after(PATIENT)) ? 0 : errno,
                     rank == 1 ? 0 : EUSERS);
    for (int opened = 0; server && opened + server->listener.rejections < 2;) {
        EXPECT(poll(&(struct pollfd){server->listener.descriptor, POLLIN, 0}, 1, 20000) > 0);
        stream = settle(server);
        opened += stream.state == STREAM_OPEN;
        EXPECT(opened < 2);
        stream_close(&stream);
    }
    ranks_meet();
}

TEST(users, differ_in_namespaces_that_map_neither)
{
    if (geteuid() != 0 || SANITIZED ||
        run_command(STRINGS("setpriv", "--reuid=4242", "unshare", "--user", "true")).status != 0)
        test_skip("it takes root, user namespaces, and no sanitizer's thread");
    run_ranks(3, meet_unmapped, scratch_shared(sizeof(address_t)));
}
