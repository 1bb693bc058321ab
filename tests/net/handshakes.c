/* Who passes a handshake, and what those who fail are told. */
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/array.h"
#include "base/hash.h"
#include "net/ip/dial.h"
#include "net/tls/module.h"
#include "wire.h"

/* ---- Tutti at both ends, by TLS and on a Unix socket ---- */

static void tells_each_difference_apart(const void *address)
{
    test_listener_t *server = serve_at(*(const address_t *)address);
    auth_t other;

    EXPECT_EQUAL(try_client(server, &server->auth), 0);
    for (size_t i = 0; i < sizeof secret.bytes; i++) {
        other = server->auth;
        other.secret.bytes[i] ^= 1;
        EXPECT_EQUAL(try_client(server, &other), EKEYREJECTED);
    }
    EXPECT_EQUAL(server->listener.rejections, sizeof secret.bytes);
    EXPECT_EQUAL(server->listener.last_rejection, EKEYREJECTED);
    other.identity.bytes[sizeof other.identity.bytes - 1] = 1;
    EXPECT_EQUAL(try_client(server, &other), ENXIO);
    EXPECT_EQUAL(server->listener.last_rejection, ENXIO);
    for (int i = 0; i < 2; i++) {
        other = server->auth;
        other.in_clear = i == 0;
        server->auth.in_clear = i != 0;
        EXPECT_EQUAL(try_client(server, &other), EPROTOTYPE);
    }
    listener_shutdown(&server->listener);
}

static bool find_even(void *context, auth_t *found)
{
    (void)context;
    found->secret.bytes[0] = found->identity.bytes[0];
    found->in_clear = found->identity.bytes[0] == 4;
    return found->identity.bytes[0] % 2 == 0;
}

static void finds_the_secret_by_identity(const void *address)
{
    test_listener_t *server = serve_at(*(const address_t *)address);
    auth_t auth = server->auth;

    server->auth.find = find_even;
    for (unsigned char i = 1; i <= 4; i++) {
        stream_t client, accepted;

        auth.identity.bytes[0] = auth.secret.bytes[0] = i;
        auth.in_clear = i == 4;
        EXPECT_EQUAL(connect_to(server, &auth, &client, &accepted), i % 2 ? ENXIO : 0);
        EXPECT(i % 2 || accepted.identity.bytes[0] == i);
        stream_close(&client);
        stream_close(&accepted);
    }
    auth.secret.bytes[0] = 2;
    EXPECT_EQUAL(try_client(server, &auth), EKEYREJECTED);
    listener_shutdown(&server->listener);
}

TEST_GENERATOR(for_each_kind_of_socket)
{
    static address_t addresses[2];

    addresses[0] = LOOPBACK;
    addresses[1] = address_unix("");
    for (int i = 0; i < 2; i++) {
        test_add(tells_each_difference_apart, &addresses[i],
                 "handshake.tells_each_difference_apart/%s", i ? "unix" : "tcp");
        test_add(finds_the_secret_by_identity, &addresses[i],
                 "handshake.finds_the_secret_by_identity/%s", i ? "unix" : "tcp");
    }
}

typedef struct {
    int calls;
    unsigned char key; /* 0: there is none */
} lazy_key_t;

static tutti_status_t derive(void *context, secret_t *key)
{
    lazy_key_t *lazy = context;

    lazy->calls++;
    if (lazy->key == 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "there is no key file");
    return secret_derive(&lazy->key, 1, "job", NULL, 0, key);
}

TEST(handshake, derives_a_key_only_for_tls_and_for_its_own_job)
{
    test_listener_t *local = serve_at(address_unix("")), *server = serve_at(LOOPBACK);
    lazy_key_t mine = {.key = 1}, its = {.key = 1};
    auth_t auth = server->auth;

    auth.derive = server->auth.derive = derive;
    auth.context = &mine;
    server->auth.context = &its;
    local->auth = server->auth;
    EXPECT(try_client(local, &auth) == 0 && mine.calls == 0);
    auth.identity.bytes[0] = 1;
    EXPECT(try_client(server, &auth) == ENXIO && its.calls == 0);
    auth.identity.bytes[0] = 0;
    EXPECT_EQUAL(try_client(server, &auth), 0);
    EXPECT_EQUAL(try_client(server, (auth_t[]){auth_by_secret(secret)}), EKEYREJECTED);
    its.key = 2;
    EXPECT_EQUAL(try_client(server, &auth), EKEYREJECTED);
    its.key = 0;
    EXPECT_EQUAL(try_client(server, &auth), EREMOTEIO);
    mine.key = 0;
    tutti_set_error("nothing");
    EXPECT_EQUAL(try_client(server, &auth), ENOKEY);
    EXPECT_TEXT(tutti_last_error(), "there is no key file");
    listener_shutdown(&local->listener);
    listener_shutdown(&server->listener);
}

/* The first is from RFC 5869, A.3. */
TEST(secret, is_derived_by_hkdf_from_each_of_its_parts)
{
    char key[22], *long_text = memset(scratch_memory(100001), 'j', 100000);
    secret_t found[6];

    EXPECT_OK(secret_derive(memset(key, 11, sizeof key), sizeof key, NULL, NULL, 0, &found[0]));
    EXPECT(memcmp(found, "\x8d\xa4\xe7\x75\xa5\x63\xc1\x8f\x71\x5f\x80\x2a\x06\x3c\x5a\x31",
                  sizeof *found) == 0);
    EXPECT_OK(secret_derive(key, sizeof key, "a", NULL, 0, &found[1]));
    EXPECT_OK(secret_derive(key, sizeof key, NULL, "a", 1, &found[2]));
    EXPECT_OK(secret_derive(NULL, 0, NULL, NULL, 0, &found[3]));
    EXPECT_OK(secret_derive(long_text, 100000, long_text, NULL, 0, &found[4]));
    long_text[99999] = 'k';
    EXPECT_OK(secret_derive(long_text, 100000, long_text, NULL, 0, &found[5]));
    for (size_t i = 0; i < COUNT_OF(found); i++)
        for (size_t j = 0; j < i; j++)
            EXPECT(memcmp(&found[i], &found[j], sizeof *found) != 0);
}

/* ---- On the way ---- */

#define TEXT "the weights of the model"

TEST(handshake, goes_byte_by_byte_and_shows_neither_secret_nor_data)
{
    for (int in_clear = 0; in_clear < 2; in_clear++) {
        wire_t wire;

        wire_open(&wire);
        wire.step = 1;
        wire.ends[CLIENT].auth.in_clear = wire.ends[SERVER].auth.in_clear = in_clear;
        EXPECT(wire_shake_hands(&wire));
        for (int end = CLIENT; end <= SERVER; end++) {
            const char *sent = wire.ends[end].sent;

            EXPECT_EQUAL(wire_pass(&wire, end, TEXT), 0);
            EXPECT(wire.ends[end].count < RECORDED && !memmem(sent, RECORDED, &secret, 6));
            EXPECT_EQUAL(memmem(sent, RECORDED, "weights", 7) != NULL, in_clear);
        }
        wire_close(&wire);
    }
}

TEST(handshake, reads_none_of_the_bytes_that_follow_it)
{
    for (int in_clear = 0; in_clear < 2; in_clear++) {
        wire_t wire;
        char got[sizeof TEXT];

        wire_open(&wire);
        wire.ends[CLIENT].auth.in_clear = wire.ends[SERVER].auth.in_clear = in_clear;
        for (int turn = 0; turn < 4; turn++) {
            wire_step(&wire.ends[turn % 2]);
            EXPECT(turn < 3 || stream_write_all(stream_of(&wire, SERVER), TEXT, sizeof TEXT, 0));
            wire_relay(&wire, turn % 2);
        }
        EXPECT(stream_handshake(stream_of(&wire, CLIENT)));
        EXPECT(stream_wait(stream_of(&wire, CLIENT), POLLIN, 0));
        EXPECT(stream_read_all(stream_of(&wire, CLIENT), got, sizeof got, 0));
        EXPECT_TEXT(got, TEXT);
        wire_close(&wire);
    }
}

/* TLS leaves out of its transcript only the version in a record that is not encrypted. */
TEST(handshake, with_a_changed_byte_carries_nothing)
{
    size_t stride = getenv("TEST_EVERYTHING") ? 1 : 5;
    wire_t sound, wire;

    wire_connect(&sound);
    for (int i = 0; i < 4; i++) {
        for (size_t at = 1 + (size_t)i / 2; at <= sound.ends[i % 2].count; at += stride) {
            wire_open(&wire);
            wire.ends[i % 2].changed_at = at;
            wire.ends[CLIENT].auth.in_clear = wire.ends[SERVER].auth.in_clear = i / 2;
            if (wire_shake_hands(&wire) && at != 2 && at != 3) {
                EXPECT_THAT(i == SERVER && wire_pass(&wire, CLIENT, TEXT) == EBADMSG,
                            "byte %zu of end %d went unnoticed", at, i % 2);
            }
            if (stream_of(&wire, SERVER)->state == STREAM_OPEN)
                EXPECT(stream_read(stream_of(&wire, SERVER), &(char){0}, 1) < 0);
            wire_close(&wire);
        }
    }
    wire_close(&sound);
}

TEST(handshake, that_is_replayed_opens_neither_end)
{
    wire_t recorded, wire;

    wire_connect(&recorded);
    for (int end = CLIENT; end <= SERVER; end++) {
        EXPECT_EQUAL(wire_pass(&recorded, !end, TEXT), 0);
        wire_open(&wire);
        EXPECT(stream_write_all(&wire.ends[end].tap, recorded.ends[!end].sent,
                                recorded.ends[!end].count, 0));
        wire_step(&wire.ends[end]);
        EXPECT_EQUAL(wire.ends[end].error, EBADMSG);
        wire_close(&wire);
    }
    wire_close(&recorded);
}

TEST(handshake, that_is_dropped_at_any_step_says_to_dial_again)
{
    for (int turns = 1; turns <= 3; turns++) {
        wire_t wire;

        wire_open(&wire);
        for (int turn = 0; turn < turns; turn++) {
            wire_step(&wire.ends[turn % 2]);
            wire_relay(&wire, turn % 2);
        }
        stream_close(stream_of(&wire, SERVER));
        EXPECT(!wire_shake_hands(&wire));
        EXPECT_EQUAL(wire.ends[CLIENT].error, ECONNRESET);
        wire_close(&wire);
    }
}

static bool find_the_second_time(void *calls, auth_t *found)
{
    (void)found;
    return ++*(int *)calls == 2;
}

TEST(dial, believes_a_refusal_over_tcp_only_the_second_time)
{
    test_listener_t *server = serve_at(LOOPBACK);
    auth_t auth = server->auth;
    int calls = 0;
    dial_t dial;

    server->auth.find = find_the_second_time;
    server->auth.context = &calls;
    dial_init_list(&dial, &(address_list_t){{server->address}, 1}, &auth, 0);
    for (int round = 1; round <= 2; round++) {
        int64_t deadline = deadline_after(PATIENT);
        stream_t client = {0}, accepted = {0};

        while (!dial_progress(&dial, &client) && errno == EAGAIN && tutti_now() < deadline)
            if (accepted.state == STREAM_CLOSED)
                accepted = settle(server);
        EXPECT(round == 1 ? client.state == STREAM_OPEN : errno == ENXIO);
        EXPECT_EQUAL(calls, 2 * round);
        stream_close(&client);
        stream_close(&accepted);
    }
    listener_shutdown(&server->listener);
}

/* ---- Other programs ---- */

TEST(handshake, knows_another_program_or_release)
{
    test_listener_t *server = serve_at(address_unix(""));
    const uint64_t old_hello[] = {0x01216f7474757400, 1, 2}, old_answer = 0x022b6f7474757400;
    stream_t client, raw;
    uint64_t answer;
    wire_t wire;

    wire_open(&wire);
    EXPECT(stream_write_all(&wire.ends[CLIENT].tap, "HTTP/1.1 400 Bad Request\r\n", 26, 0));
    EXPECT(!stream_handshake(stream_of(&wire, CLIENT)) && errno == EPROTO);
    wire_close(&wire);

    EXPECT(stream_connect(&client, &server->address, NULL, 0));
    EXPECT(stream_write_all(&client, old_hello, sizeof old_hello, 0));
    EXPECT_EQUAL(settle(server).state, STREAM_CLOSED);
    EXPECT(stream_read_all(&client, &answer, sizeof answer, 0) && answer != old_answer);
    stream_close(&client);

    EXPECT(stream_connect_start(&client, &server->address, &server->auth));
    raw = stream_on(accept(server->listener.sockets[0], NULL, NULL), NULL);
    EXPECT(stream_write_all(&raw, &old_answer, sizeof old_answer, 0));
    EXPECT(!stream_handshake(&client) && errno == EPROTO);
    stream_close(&raw);
    listener_shutdown(&server->listener);
}

TEST(handshake, refuses_junk)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t junk[40];
        wire_t wire;

        for (size_t i = 0; i < COUNT_OF(junk); i++)
            junk[i] = hash_mix(seed, i);
        if (seed % 4 >= 2) /* a record that holds a whole hello */
            memcpy(junk, (char[]){22, 3, 3, 1, 4, (char)(2 - seed % 2), 0, 1, 0, 3, 3}, 11);
        wire_open(&wire);

        wire_end_t *end = &wire.ends[seed % 2];
        EXPECT(stream_write_all(&end->tap, junk, sizeof junk, 0));
        wire_step(end);
        EXPECT(end->stream.state == STREAM_CLOSED && end->stream.proof == 0);
        wire_close(&wire);
    }
}

TEST(handshake, ends_a_hello_that_goes_on_and_on)
{
    const char head[] = {22, 3, 3, 0, 4, 1, 1, 0, 0}, one_byte[] = {22, 3, 3, 0, 1, 0};
    size_t sent = sizeof head;
    wire_t wire;

    wire_open(&wire);

    wire_end_t *end = &wire.ends[SERVER];
    EXPECT(stream_write_all(&end->tap, head, sizeof head, 0));
    for (; end->stream.state == STREAM_HANDSHAKE; sent += sizeof one_byte) {
        EXPECT(sent < TLS_HANDSHAKE_BYTES_MAX);
        EXPECT(stream_write_all(&end->tap, one_byte, sizeof one_byte, 0));
        wire_step(end);
    }
    EXPECT(end->error == EPROTO && sent >= TLS_HANDSHAKE_BYTES_MAX);
    wire_close(&wire);
}

/* A shortage ends a job, and the name in a hello is public. */
TEST(handshake, takes_no_strangers_hello_for_a_shortage_or_a_proof)
{
    wire_t recorded, wire;
    wire_end_t *client = &recorded.ends[CLIENT], *server = &wire.ends[SERVER];

    wire_open(&recorded);
    client->auth.secret.bytes[0] ^= 1;
    wire_step(client);
    wire_relay(&recorded, CLIENT);
    wire_close(&recorded);
    for (uint64_t seed = 0; seed < (getenv("TEST_EVERYTHING") ? 200000 : 500); seed++) {
        char hello[RECORDED];

        memcpy(hello, client->sent, client->count);
        for (uint64_t i = 0; i <= seed % 3; i++) {
            uint64_t random = hash_mix(seed, i);

            hello[(random >> 16) % client->count] = (char)(random & 256 ? random : random % 3);
        }
        wire_open(&wire);
        EXPECT(stream_write_all(&server->tap, hello, client->count, 0));
        wire_step(server);
        EXPECT_THAT(server->error != 0 && !tutti_is_shortage(server->error) &&
                        server->stream.proof == 0,
                    "seed %ju gives \"%s\"", (uintmax_t)seed, stream_strerror(server->error));
        wire_close(&wire);
    }
}

static void give_certificate(SSL_CTX *context)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    X509 *certificate = X509_new();

    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    EXPECT(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL));
    EXPECT(SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key));
    X509_free(certificate);
    EVP_PKEY_free(key);
}

TEST(handshake, refuses_a_peer_with_a_certificate_or_an_older_tls)
{
    for (int i = 0; i < 4; i++) {
        SSL_CTX *context = SSL_CTX_new(TLS_method());
        wire_t wire;

        give_certificate(context);
        EXPECT(SSL_CTX_set_max_proto_version(context, i / 2 ? TLS1_2_VERSION : TLS1_3_VERSION));
        wire_open(&wire);

        wire_end_t *end = &wire.ends[i % 2];
        SSL *other = SSL_new(context);

        EXPECT(fcntl(end->tap.fd, F_SETFL, O_NONBLOCK) == 0 && SSL_set_fd(other, end->tap.fd));
        for (int turn = 0; turn < 3; turn++) {
            EXPECT((i % 2 == CLIENT ? SSL_accept : SSL_connect)(other) != 1);
            ERR_clear_error();
            wire_step(end);
            EXPECT_EQUAL(ERR_peek_error(), 0);
        }
        EXPECT_EQUAL(end->error, EPROTO);
        SSL_free(other);
        SSL_CTX_free(context);
        wire_close(&wire);
    }
}
