/* The bytes of a stream that is encrypted. */
#include <openssl/err.h>

#include "base/hash.h"
#include "net/link.h"
#include "net/tls/module.h"
#include "wire.h"

enum { LONGEST = 700 << 10 };

typedef struct {
    const char *bytes;
    size_t total, written, read;
    uint64_t seed;
} flow_t;

/* Small and large alike. */
static size_t some_bytes(flow_t *flow, size_t most)
{
    uint64_t random = flow->seed = hash_mix(flow->seed, 1);

    return MIN(most, 1 + (random >> 8) % (LONGEST >> random % 20));
}

/* From a copy, and cut anew each time, as the contract allows. */
static void write_some(flow_t *flow, stream_t *stream, char *copy)
{
    size_t bytes = some_bytes(flow, flow->total - flow->written), head = some_bytes(flow, bytes);
    struct iovec pieces[] = {{NULL, 0}, {copy, head}, {NULL, 0}, {copy + head + 1, bytes - head}};

    if (bytes == 0)
        return;
    memcpy(copy, flow->bytes + flow->written, head);
    memcpy(copy + head + 1, flow->bytes + flow->written + head, bytes - head);

    ssize_t put = stream_write(stream, pieces, 4);
    EXPECT(put < 0 ? errno == EAGAIN : put > 0 && (size_t)put <= bytes);
    flow->written += (size_t)MAX(put, 0);
}

/* As a loop does, which reads only when it has been told to. */
static void read_some(flow_t *flow, stream_t *stream, char *buffer)
{
    if (!stream_wait(stream, POLLIN, 0))
        return;

    ssize_t got = stream_read(stream, buffer, some_bytes(flow, LONGEST));
    EXPECT(got > 0 || (errno == EAGAIN && !stream_has_input(stream)));
    EXPECT(got < 0 || memcmp(buffer, flow->bytes + flow->read, (size_t)got) == 0);
    flow->read += (size_t)MAX(got, 0);
}

static void exchange(stream_t ends[2], uint64_t seed)
{
    enum { TOTAL = 6 << 20 };
    uint64_t *words = scratch_memory(TOTAL);
    char *buffer = scratch_memory(LONGEST + 1);
    flow_t flows[] = {{(char *)words, TOTAL, .seed = seed},
                      {(char *)words + 1, TOTAL - 1, .seed = ~seed}};
    int64_t deadline = deadline_after(PATIENT);
    int new_keys = 0;

    for (size_t i = 0; i < TOTAL / sizeof *words; i++)
        words[i] = hash_mix(seed, i);
    while (flows[0].read < flows[0].total || flows[1].read < flows[1].total) {
        EXPECT(tutti_now() < deadline);
        for (int end = 0; end < 2; end++) {
            uint32_t *records = &ends[end].tls->records;

            if (flows[end].seed % 4 == 0)
                *records = MAX(*records, TLS_RECORDS_PER_KEY);

            bool was_worn = *records >= TLS_RECORDS_PER_KEY;
            write_some(&flows[end], &ends[end], buffer);
            new_keys += was_worn && *records < TLS_RECORDS_PER_KEY;
            if (flows[end].seed % 3 == 0 || flows[end].written == flows[end].total)
                read_some(&flows[end], &ends[!end], buffer);
        }
    }
    EXPECT(new_keys > 2);
}

TEST(records, carry_any_pieces_both_ways_through_full_sockets_and_new_keys)
{
    test_listener_t *server = serve_at(LOOPBACK);

    for (int seed = 0; seed < (getenv("TEST_EVERYTHING") ? 40 : 2); seed++) {
        stream_t ends[2];

        EXPECT_EQUAL(connect_to(server, &server->auth, &ends[0], &ends[1]), 0);
        for (int end = 0; end < 2; end++)
            setsockopt(ends[end].fd, SOL_SOCKET, SO_SNDBUF, &(int){100000 << seed % 3},
                       sizeof(int));
        exchange(ends, (uint64_t)seed);
        for (int end = 0; end < 2; end++)
            stream_close(&ends[end]);
    }
    listener_shutdown(&server->listener);
}

enum { OVERHEAD = 5 + 1 + 16 }; /* a record's header, inner type and tag */

TEST(records, take_a_header_and_its_body_in_one)
{
    wire_t wire;

    wire_connect(&wire);

    size_t before = wire.ends[CLIENT].count;
    EXPECT_EQUAL(stream_write(stream_of(&wire, CLIENT), (struct iovec[]){{"ab", 2}, {"c", 1}}, 2),
                 3);
    wire_relay(&wire, CLIENT);
    EXPECT_EQUAL(wire.ends[CLIENT].count - before, 3 + OVERHEAD);
    wire_close(&wire);
}

/* The new key comes while the reader's own record waits inside OpenSSL for room. */
TEST(records, take_a_new_key_at_the_limit_while_the_other_way_is_blocked)
{
    char text[1000], got[sizeof text];
    size_t written = 0;
    wire_t wire;

    wire_connect(&wire);

    stream_t *client = stream_of(&wire, CLIENT), *server = stream_of(&wire, SERVER);
    memset(text, 'x', sizeof text);
    while (stream_write(server, &(struct iovec){text, sizeof text}, 1) > 0)
        written++;
    EXPECT(errno == EAGAIN && server->tls->blocked);
    for (int i = 0; i < 100; i++) {
        size_t before = wire.ends[CLIENT].count;

        if (i % 2 == 0)
            client->tls->records = TLS_RECORDS_PER_KEY - 1;
        EXPECT_EQUAL(wire_pass(&wire, CLIENT, "a"), 0);
        EXPECT_EQUAL(wire.ends[CLIENT].count - before, 1 + OVERHEAD + i % 2 * (5 + OVERHEAD));
    }
    wire.step = sizeof text + OVERHEAD;
    for (size_t i = 0; i <= written; i++) {
        EXPECT(i < written || stream_write_all(server, text, sizeof text, 0));
        EXPECT(wire_relay(&wire, SERVER) && stream_read_all(client, got, sizeof got, 0));
        EXPECT(memcmp(got, text, sizeof text) == 0);
    }
    wire_close(&wire);
}

/* A length that has grown shows only once as many bytes have come. */
TEST(records, with_a_changed_byte_give_nothing_and_tell_both_ends)
{
    char *more = memset(scratch_memory(400), 'x', 399);

    for (size_t i = 0; i < 2 * (size_t)(4 + OVERHEAD); i++) {
        int from = i % 2;
        wire_t wire;

        wire_connect(&wire);
        EXPECT_EQUAL(wire_pass(&wire, from, "sound"), 0);
        wire.ends[from].changed_at = wire.ends[from].count + 1 + i / 2;
        EXPECT(stream_write_all(stream_of(&wire, from), "data", 4, 0));
        EXPECT_EQUAL(wire_pass(&wire, from, more), EBADMSG);
        EXPECT_EQUAL(wire_pass(&wire, !from, "answer"), EBADMSG);
        stream_close(stream_of(&wire, !from));
        while (wire_relay(&wire, !from))
            continue;
        stream_close(&wire.ends[from].tap);
        EXPECT(i % 4 < 2 || wire_pass(&wire, from, "too late") == EBADMSG);

        link_t link = link_on(*stream_of(&wire, from));
        EXPECT(!link_receive(&link, NULL, 0, 0));
        EXPECT(link.state == LINK_FAILED && link.error == EBADMSG);
        EXPECT_EQUAL(ERR_peek_error(), 0);
        wire_close(&wire);
    }
}

TEST(records, that_are_repeated_or_sent_back_are_refused)
{
    for (int to = CLIENT; to <= SERVER; to++) {
        wire_t wire;

        wire_connect(&wire);

        const char *record = wire.ends[CLIENT].sent + wire.ends[CLIENT].count;
        EXPECT_EQUAL(wire_pass(&wire, CLIENT, "a"), 0);
        EXPECT(stream_write_all(&wire.ends[to].tap, record, 1 + OVERHEAD, 0));
        EXPECT(stream_read(stream_of(&wire, to), &(char){0}, 1) < 0 && errno == EBADMSG);
        wire_close(&wire);
    }
}

TEST(records, end_as_a_bare_stream_does_even_halfway_through_one)
{
    wire_t wire;

    wire_connect(&wire);
    EXPECT(stream_write_all(stream_of(&wire, CLIENT), "cut short", 9, 0));
    wire.step = 10;
    wire_relay(&wire, CLIENT);
    stream_shutdown(&wire.ends[SERVER].tap);
    EXPECT(stream_read(stream_of(&wire, SERVER), &(char){0}, 1) < 0 && errno == ECONNRESET);
    EXPECT_EQUAL(wire_pass(&wire, SERVER, "the other way is open"), 0);
    stream_close(&wire.ends[SERVER].tap);
    EXPECT_EQUAL(wire_pass(&wire, SERVER, "and no SIGPIPE"), ECONNRESET);
    wire_close(&wire);
}

TEST(records, take_no_earlier_error_of_the_programs_for_their_own)
{
    wire_t wire;

    wire_connect(&wire);
    ERR_raise(ERR_LIB_USER, 1);
    EXPECT(stream_read(stream_of(&wire, SERVER), &(char){0}, 1) < 0 && errno == EAGAIN);
    EXPECT_EQUAL(wire_pass(&wire, CLIENT, "still sound"), 0);
    wire_close(&wire);
}
