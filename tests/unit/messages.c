/* Send and recv. */
#include <sys/mman.h>

#include "faults/failing.h"
#include "memory/pieces.h"

enum { LARGE = 1 << 20 };

static int *numbers(size_t count, int first)
{
    int *data = scratch_memory(count * sizeof *data + 1);

    for (size_t i = 0; i < count; i++)
        data[i] = first + (int)i;
    return data;
}

static tutti_request_t *post(tutti_collective_t kind, int *buffer, size_t count, int peer, int tag)
{
    tutti_call_t call = {sizeof call, kind,          TUTTI_INT32,   .root = peer,
                         .tag = tag,  .src = buffer, .dst = buffer, .count = count};
    tutti_request_t *request;

    EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    return request;
}

static void expect_received(tutti_request_t *request, int wanted_peer, size_t wanted_count)
{
    int peer;
    size_t count;

    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_received(request, &peer, &count));
    EXPECT_EQUAL(peer, wanted_peer);
    EXPECT_EQUAL(count, wanted_count);
    EXPECT_OK(tutti_request_free(request));
}

/* All send before any receives, so each must take its neighbour's message in while it waits. */
static void ring(int rank, int size, void *argument)
{
    int previous = (rank + size - 1) % size;

    (void)argument;
    for (size_t count = 0; count <= LARGE; count = 9 * count + 1) {
        int *got = scratch_memory((count + 1) * sizeof *got);

        EXPECT_OK(tutti_send(tutti_world(), count ? numbers(count, rank) : NULL, count, TUTTI_INT32,
                             (rank + 1) % size, INT32_MAX));
        EXPECT_OK(tutti_recv(tutti_world(), got, count + 1, TUTTI_INT32, previous, INT32_MAX));
        assert_memory_equal(got, numbers(count, previous), count * sizeof *got + 1);
    }
}

TEST(messages, pass_around_a_ring)
{
    run_world(3, ring);
}

TEST(messages, go_to_the_rank_itself)
{
    run_world(1, ring);
    run_world(1, ring, .environment = STRINGS("TUTTI_TLS=shm"));
}

/* The distances within a page at which the copy takes another way, and those around them. */
static void at_any_distance(int rank, int size, void *argument)
{
    enum { PAGE_COUNT = 4096 / sizeof(int), COUNT = 2 * PAGE_COUNT + 5, GAP = 3 * PAGE_COUNT };

    (void)size;
    (void)argument;
    for (int lead = -1; lead <= 17; lead++) {
        int *sent = numbers(2 * (size_t)GAP, 0), *got = sent + GAP + lead;
        tutti_request_t *request = post(TUTTI_RECV, got, COUNT, rank, 0);

        EXPECT_OK(tutti_send(tutti_world(), sent, COUNT, TUTTI_INT32, rank, 0));
        expect_received(request, rank, COUNT);
        assert_memory_equal(got, numbers(COUNT, 0), COUNT * sizeof *got);
        EXPECT(got[-1] == GAP + lead - 1 && got[COUNT] == GAP + lead + COUNT);
    }
}

TEST(messages, land_whole_at_any_distance_from_their_source)
{
    run_world(1, at_any_distance);
}

static void out_of_order(int rank, int size, void *argument)
{
    int *got = scratch_memory(LARGE * sizeof *got);

    (void)size;
    (void)argument;
    for (int i = 0; i < 6; i++) {
        int tag = rank == 0 ? i % 3 : 2 - i / 2, first = rank == 0 ? i : tag + 3 * (i % 2);

        if (rank == 0) {
            EXPECT_OK(tutti_send(tutti_world(), numbers(LARGE, first), LARGE, TUTTI_INT32, 1, tag));
        } else {
            EXPECT_OK(tutti_recv(tutti_world(), got, LARGE, TUTTI_INT32, 0, tag));
            assert_memory_equal(got, numbers(LARGE, first), LARGE * sizeof *got);
        }
    }
}

TEST(messages, match_by_tag_and_keep_their_order_within_it)
{
    run_world(2, out_of_order);
}

static void from_anybody(int rank, int size, void *argument)
{
    int got[8], seen = 0;

    (void)argument;
    EXPECT_OK(
        tutti_send(tutti_world(), numbers(8, 100 * rank), (size_t)rank + 1, TUTTI_INT32, 0, 4));
    for (int i = 0; rank == 0 && i < size; i++) {
        tutti_request_t *request = post(TUTTI_RECV, got, 8, TUTTI_ANY_PEER, 4);

        EXPECT_OK(tutti_request_wait(request));
        seen |= 1 << got[0] / 100;
        expect_received(request, got[0] / 100, (size_t)got[0] / 100 + 1);
    }
    EXPECT_EQUAL(seen, rank == 0 ? (1 << size) - 1 : 0);
}

TEST(messages, any_peer_tells_who_sent_how_much)
{
    run_world(5, from_anybody);
}

/* Rank 0 meets the start of a message that is more than it buffers unasked, and never takes it. */
static void beside_a_giant(int rank, int size, void *argument)
{
    const size_t giant = (size_t)1 << 30;
    int *data = mmap(NULL, giant, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), got = 0;
    tutti_request_t *request = NULL;

    (void)size;
    (void)argument;
    EXPECT(data != MAP_FAILED);
    join_world();
    if (rank == 1)
        request = post(TUTTI_SEND, data, giant / sizeof *data, 0, 1);
    ranks_meet();
    if (rank == 0) {
        request = post(TUTTI_RECV, &got, 1, TUTTI_ANY_PEER, 2);
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    }
    ranks_meet();
    if (rank == 2)
        EXPECT_OK(tutti_send(tutti_world(), &rank, 1, TUTTI_INT32, 0, 2));
    if (rank == 0)
        EXPECT_OK(tutti_request_wait(request));
    EXPECT_EQUAL(got, rank == 0 ? 2 : 0);
    ranks_meet();
    leave_world();
    EXPECT_OK(tutti_request_free(request));
}

TEST(messages, any_peer_is_served_however_much_else_has_come)
{
    run_ranks(3, beside_a_giant);
}

static void oldest_first(int rank, int size, void *argument)
{
    int got[3];
    tutti_request_t *requests[3] = {0};

    (void)size;
    (void)argument;
    for (int i = 0; rank == 0 && i < 3; i++)
        requests[i] = post(TUTTI_RECV, &got[i], 1, i == 1 ? 1 : TUTTI_ANY_PEER, 0);
    EXPECT_OK(tutti_barrier(tutti_world()));
    for (int i = 0; i < 3; i++) {
        if (rank == 0) {
            expect_received(requests[i], 1, 1);
            EXPECT_EQUAL(got[i], i);
        } else {
            EXPECT_OK(tutti_send(tutti_world(), &i, 1, TUTTI_INT32, 0, 0));
        }
    }
}

TEST(messages, the_oldest_receive_takes_the_first)
{
    run_world(2, oldest_first);
}

static void unreceived(int rank, int size, void *argument)
{
    int *data = numbers(LARGE, rank);
    tutti_request_t *send = rank == 0 ? post(TUTTI_SEND, data, LARGE, 1, 1) : NULL;

    (void)size;
    (void)argument;
    exercise_all(tutti_world(), 30000);
    if (rank == 0) {
        EXPECT_OK(tutti_request_wait(send));
        EXPECT_OK(tutti_request_free(send));
        EXPECT_OK(tutti_send(tutti_world(), data, LARGE, TUTTI_INT32, 1, 2));
    }
    EXPECT_OK(tutti_barrier(tutti_world()));
    for (int tag = 2; rank == 1 && tag > 0; tag--) {
        EXPECT_OK(tutti_recv(tutti_world(), data, LARGE, TUTTI_INT32, 0, tag));
        assert_memory_equal(data, numbers(LARGE, 0), LARGE * sizeof *data);
    }
}

TEST(messages, an_unreceived_one_holds_up_no_collective)
{
    run_world(3, unreceived);
}

static void too_long(int rank, int size, void *count)
{
    size_t sent = *(size_t *)count;
    int *data = numbers(sent, 7 * rank);

    if (rank == 0)
        tutti_send(tutti_world(), data, sent, TUTTI_INT32, size - 1, 3);
    if (rank == size - 1) {
        data = numbers(sent, 1000);
        EXPECT_ERROR(
            tutti_recv(tutti_world(), data, sent - 1, TUTTI_INT32, 0, 3), TUTTI_ERR_MISMATCH,
            scratch_text("room for %zu bytes, and rank 0 sent %zu", 4 * sent - 4, 4 * sent));
        EXPECT_EQUAL(data[sent - 1], 1000 + sent - 1);
        EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_MISMATCH, "room for");
    }
}

TEST(messages, one_longer_than_its_receive_is_a_mismatch)
{
    run_world(1, too_long, .argument = &(size_t){3});
    run_world(2, too_long, .argument = &(size_t){1});
    run_world(2, too_long, .argument = &(size_t){LARGE});
}

/* ---- Messages that go in pieces ---- */

#define PIECE (MESSAGE_PIECE_BYTES / sizeof(int))

/* One tag, all in flight at once, and receives that are as long as their messages or longer. */
static void in_pieces(int rank, int size, void *argument)
{
    static const size_t counts[] = {PIECE + 1, 3, 2 * PIECE, PIECE, 0, PIECE - 1};
    tutti_request_t *requests[COUNT_OF(counts)];
    int *buffers[COUNT_OF(counts)];

    (void)size, (void)argument;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        size_t room = counts[i] + (size_t)rank * (i % 2) * PIECE;

        buffers[i] = numbers(room, rank == 0 ? (int)i : -1);
        requests[i] = post(rank == 0 ? TUTTI_SEND : TUTTI_RECV, buffers[i], room,
                           rank == 1 && i == 2 ? TUTTI_ANY_PEER : !rank, 7);
    }
    EXPECT_OK(tutti_team_synchronize(tutti_world()));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        EXPECT(memcmp(buffers[i], numbers(counts[i], (int)i), counts[i] * sizeof(int)) == 0);
        if (rank == 0)
            EXPECT_OK(tutti_request_free(requests[i]));
        else
            expect_received(requests[i], 0, counts[i]);
    }
}

TRANSPORT_TEST(pieces, keep_their_order_and_their_lengths)
{
    run_world(2, in_pieces, .environment = environment);
}

static void outgrow(int rank, int size, void *argument)
{
    const size_t *counts = argument;
    int *buffer = numbers(counts[rank], 0);

    (void)size;
    expect_failure(tutti_world(),
                   rank == 0 ? tutti_send(tutti_world(), buffer, counts[0], TUTTI_INT32, 1, 0)
                             : tutti_recv(tutti_world(), buffer, counts[1], TUTTI_INT32, 0, 0),
                   TUTTI_ERR_MISMATCH,
                   scratch_text("rank 1 has room for %zu bytes, and rank 0 sent %zu",
                                counts[1] * sizeof(int), counts[0] * sizeof(int)));
}

TEST(pieces, that_outgrow_their_receive_are_a_mismatch)
{
    static const size_t cases[][2] = {
        {PIECE + 1, PIECE}, {PIECE, PIECE - 1}, {2 * PIECE, PIECE + 9}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        run_world(2, outgrow, (void *)cases[i]);
}
