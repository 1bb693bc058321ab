/* Messages that nobody has received yet: they are bounded, they hide no other, and they keep their
 * datatype. */
#include <sys/mman.h>
#include <unistd.h>

#include "posting.h"
#include "team/team.h"

#define MOST_HELD (96 * MIB)

/* Zeros that take no memory. */
static void *blank(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    EXPECT(memory != MAP_FAILED);
    return with_huge_pages(memory, bytes);
}

/* ---- Bounds ---- */

/* Rank 0 goes on until it is held back, while rank 1 waits for something else and takes in all that
 * it may. What comes last is what rank 1 wants first. */
static void flood(int rank, int size, void *argument)
{
    size_t bytes = *(size_t *)argument, before = resident_bytes(), count = 0;
    size_t *message = blank(bytes);
    tutti_team_t *world = tutti_world();

    (void)size;
    if (rank == 0) {
        tutti_request_t *last;

        for (;; finish(last)) {
            *message = count++;
            last = post(world, message_of(TUTTI_SEND, message, bytes, 1, 1));
            if (tutti_request_wait_for(last, 0.25) != TUTTI_OK)
                break;
            EXPECT_THAT(count * bytes <= MOST_HELD, "%zu messages are out, and unreceived", count);
        }
        EXPECT_OK(tutti_send(world, &count, sizeof count, TUTTI_UINT8, 1, 2));
        finish(last);
        return;
    }
    EXPECT_OK(tutti_recv(world, &count, sizeof count, TUTTI_UINT8, TUTTI_ANY_PEER, 2));
    EXPECT(SANITIZED || resident_bytes() < before + 2 * MOST_HELD);
    for (size_t i = 0; i < count; i++) {
        EXPECT_OK(tutti_recv(world, message, bytes, TUTTI_UINT8, 0, 1));
        EXPECT_EQUAL(*message, i);
    }
}

TRANSPORT_TEST(unreceived, are_bounded_and_hold_their_sender_back)
{
    run_world(2, flood, &(size_t){16000}, .environment = environment);
    run_world(2, flood, &(size_t){5 * MIB}, .environment = environment);
}

TEST(unreceived, are_bounded_however_short_or_long)
{
    run_world(2, flood, &(size_t){8});
    run_world(2, flood, &(size_t){MOST_HELD + 1});
}

/* The long messages use up all of rank 0's credit, and nothing goes the other way. */
static void stream_one_way(int rank, int size, void *argument)
{
    size_t bytes = 16 * MIB - 256;
    char *data = blank(bytes);
    tutti_team_t *world = tutti_world();

    (void)size, (void)argument;
    for (int i = 0; i < 2; i++)
        finish(post(world, message_of(rank ? TUTTI_RECV : TUTTI_SEND, data, bytes, !rank, 0)));
    ranks_meet();
    if (rank == 0) {
        tutti_request_t *request = post(world, message_of(TUTTI_SEND, data, 1000, 1, 0));

        EXPECT_OK(tutti_request_test(request));
        finish(request);
    }
    ranks_meet();
    if (rank == 1)
        EXPECT_OK(tutti_recv(world, data, 1000, TUTTI_UINT8, 0, 0));
}

TEST(unreceived, alone_hold_a_sender_back_in_shared_memory)
{
    run_world(2, stream_one_way);
}

/* The root goes on until it is held back, while the other waits for a message from it. */
static void run_ahead(int rank, int size, void *argument)
{
    size_t bytes = *(size_t *)argument, count = 0, *data = blank(bytes);
    tutti_call_t bcast = message_of(TUTTI_BCAST, data, bytes, 0, 0);
    tutti_team_t *world = tutti_world();

    (void)size;
    if (rank == 0) {
        tutti_request_t *last;

        for (;; finish(last)) {
            *data = count++;
            last = post(world, bcast);
            if (tutti_request_wait_for(last, 0.25) != TUTTI_OK)
                break;
            EXPECT_THAT(count <= 1024 && count * bytes <= 32 * MIB, "it is %zu calls ahead", count);
        }
        EXPECT_OK(tutti_send(world, &count, sizeof count, TUTTI_UINT8, 1, 0));
        finish(last);
        return;
    }
    EXPECT_OK(tutti_recv(world, &count, sizeof count, TUTTI_UINT8, 0, 0));
    for (size_t i = 0; i < count; i++) {
        EXPECT_OK(tutti_call(world, &bcast));
        EXPECT_EQUAL(*data, i);
    }
}

TRANSPORT_TEST(unreceived, broadcasts_hold_their_root_back_but_not_its_messages)
{
    run_world(2, run_ahead, &(size_t){8}, .environment = environment);
    run_world(2, run_ahead, &(size_t){48 * MIB}, .environment = environment);
}

static void with_every_send_acknowledged(int rank, int size, void *argument)
{
    engine_t *engine = &team_of(tutti_world())->engine;

    (void)rank, (void)size, (void)argument;
    engine_lock(engine);
    engine->interpreter.window_bytes = 1;
    engine_unlock(engine);
    exercise_all(tutti_world(), 3);
    exercise_all(tutti_world(), 150000);
}

TEST(unreceived, windows_of_any_size_hold_up_no_collective)
{
    run_world(5, with_every_send_acknowledged, .placement = "01223");
}

/* ---- What lies behind them ---- */

static void behind_a_giant(int rank, int size, void *argument)
{
    size_t bytes = 128 * MIB;
    char *giant = blank(bytes), note = 0;
    tutti_team_t *world = tutti_world();

    (void)size, (void)argument;
    if (rank == 0) {
        giant[bytes - 1] = note = 7;

        tutti_request_t *request = post(world, message_of(TUTTI_SEND, giant, bytes, 1, 1));
        EXPECT_STATUS(tutti_request_wait_for(request, 0.05), TUTTI_IN_PROGRESS);
        EXPECT_OK(tutti_send(world, &note, 1, TUTTI_UINT8, 1, 2));
        finish(request);
        return;
    }
    EXPECT_OK(tutti_recv(world, &note, 1, TUTTI_UINT8, TUTTI_ANY_PEER, 2));
    EXPECT_OK(tutti_recv(world, giant, bytes, TUTTI_UINT8, TUTTI_ANY_PEER, 1));
    EXPECT(note == 7 && giant[bytes - 1] == 7);
}

TRANSPORT_TEST(unreceived, hide_no_message_from_any_peer)
{
    run_world(2, behind_a_giant, .environment = environment);
}

enum { RANKS = 3, TAGS = 4, ANY_TAG = TAGS - 1, PER_TAG = 30, PER_PAIR = TAGS * PER_TAG };

typedef struct {
    uint64_t seed;
    size_t burden; /* an unreceived message that each rank starts with */
} mix_t;

static size_t length_of(const mix_t *mix, int from, int to, int tag, int index)
{
    static const size_t edges[] = {0, 8, 256, 4 << 10, 32 << 10, 100000};
    uint64_t state = hash_mix(hash_mix(mix->seed, from * RANKS + to), tag * PER_TAG + index);
    size_t edge = edges[draw(&state, COUNT_OF(edges))];

    return edge + (edge > 0 ? draw(&state, 3) - 1UL : 0);
}

static void *contents_of(const mix_t *mix, int from, int to, int tag, int index)
{
    size_t bytes = length_of(mix, from, to, tag, index);
    unsigned char *made = scratch_memory(bytes + 1);

    for (size_t i = 0; i < bytes; i += 1 + i / 16)
        made[i] = (unsigned char)hash_mix(i, (from * TAGS + tag) * PER_TAG + index);
    return made;
}

static int draw_tag(uint64_t *state, int *so_far)
{
    int tag = (int)draw(state, TAGS);

    while (so_far[tag] == PER_TAG)
        tag = (tag + 1) % TAGS;
    so_far[tag]++;
    return tag;
}

typedef struct {
    tutti_request_t *request;
    void *buffer;
    int tag;
} receipt_t;

/* Receives of one tag are checked in the order of their posts, which is that of the matching. */
static void check_receipts(const mix_t *mix, int rank, const receipt_t *receipts)
{
    int seen[RANKS][TAGS] = {0};

    for (const receipt_t *receipt = receipts; receipt < receipts + RANKS * PER_PAIR; receipt++) {
        int from;
        size_t bytes;

        EXPECT_OK(tutti_request_wait(receipt->request));
        EXPECT_OK(tutti_request_received(receipt->request, &from, &bytes));
        EXPECT_OK(tutti_request_free(receipt->request));

        int index = seen[from][receipt->tag]++;
        EXPECT_EQUAL(bytes, length_of(mix, from, rank, receipt->tag, index));
        EXPECT(memcmp(receipt->buffer, contents_of(mix, from, rank, receipt->tag, index),
                      bytes + 1) == 0);
    }
}

/* Every rank sends to every rank. Each draws its own order of tags, and waits for some receives at
 * once. */
static void mix_up(int rank, int size, void *argument)
{
    const mix_t *mix = argument;
    uint64_t state = hash_mix(mix->seed, rank);
    tutti_team_t *world = tutti_world();
    tutti_request_t *sends[RANKS * PER_PAIR];
    receipt_t receipts[RANKS * PER_PAIR];
    int sent[RANKS][TAGS] = {0}, posted[RANKS][TAGS] = {0};
    tutti_request_t *burden =
        post(world, message_of(TUTTI_SEND, blank(mix->burden), mix->burden, (rank + 1) % size, 9));

    for (int i = 0; i < RANKS * PER_PAIR; i++) {
        int to = i % RANKS, tag = draw_tag(&state, sent[to]), index = sent[to][tag] - 1;

        sends[i] = post(world, message_of(TUTTI_SEND, contents_of(mix, rank, to, tag, index),
                                          length_of(mix, rank, to, tag, index), to, tag));
    }
    for (int i = 0; i < RANKS * PER_PAIR; i++) {
        int from = i % RANKS, tag = draw_tag(&state, posted[from]);
        void *buffer = scratch_memory(100002);

        receipts[i] =
            (receipt_t){post(world, message_of(TUTTI_RECV, buffer, 100001,
                                               tag == ANY_TAG ? TUTTI_ANY_PEER : from, tag)),
                        buffer, tag};
        if (draw(&state, 50) == 0)
            EXPECT_OK(tutti_request_wait(receipts[i].request));
    }
    check_receipts(mix, rank, receipts);
    for (int i = 0; i < RANKS * PER_PAIR; i++)
        finish(sends[i]);
    EXPECT_OK(tutti_recv(world, blank(mix->burden), mix->burden, TUTTI_UINT8, TUTTI_ANY_PEER, 9));
    finish(burden);
}

/* The burdens leave a sender all of its credit, and none. */
TRANSPORT_TEST(unreceived, keep_their_order_and_contents_in_any_mix)
{
    run_world(RANKS, mix_up, &(mix_t){1, 1}, .environment = environment);
    run_world(RANKS, mix_up, &(mix_t){2, 16 * MIB - 256}, .environment = environment);
}

static void head_to_head(int rank, int size, void *argument)
{
    char *data = blank(64 * MIB);

    (void)size, (void)argument;
    data[64 * MIB - 1] = (char)rank;
    EXPECT_OK(tutti_send(tutti_world(), data, 64 * MIB, TUTTI_UINT8, !rank, 0));
    EXPECT_OK(tutti_recv(tutti_world(), data, 64 * MIB, TUTTI_UINT8, !rank, 0));
    EXPECT_EQUAL(data[64 * MIB - 1], !rank);
}

TRANSPORT_TEST(unreceived, within_the_bound_let_both_ranks_send_first)
{
    run_world(2, head_to_head, .environment = environment);
}

static void abandon(int rank, int size, void *argument)
{
    tutti_team_t *team = duplicate(tutti_world());
    tutti_request_t *request = NULL;

    (void)size, (void)argument;
    if (rank == 0) {
        request = post(team, message_of(TUTTI_SEND, blank(40 * MIB), 40 * MIB, 1, 0));
        EXPECT_OK(tutti_team_destroy(team));
    }
    ranks_meet();
    if (rank == 0)
        poll(NULL, 0, 200);
    EXPECT_OK(tutti_barrier(tutti_world())); /* meanwhile rank 1 asks for the message, in vain */
    if (rank == 1) {
        EXPECT_OK(tutti_team_synchronize(team));
        EXPECT_ERROR(tutti_recv(team, blank(40 * MIB), 40 * MIB, TUTTI_UINT8, 0, 0),
                     TUTTI_ERR_PEER_LOST, "rank 0");
        EXPECT_OK(tutti_team_destroy(team));
    }
    EXPECT_OK(tutti_request_free(request));
}

TRANSPORT_TEST(unreceived, whose_sender_has_left_fail_only_their_receive)
{
    run_world(2, abandon, .environment = environment);
}

static int probe_as_if_short(void *context, uint64_t tag)
{
    static int probes;

    (void)context, (void)tag;
    EXPECT(++probes < 100);
    return 1;
}

static void recv_as_if_short(void *context, tutti_transfer_t *transfer)
{
    (void)context;
    transfer->status = tutti_fail(TUTTI_ERR_NO_MEMORY, "the network has run out");
}

/* A transport that has run out may name any peer, and rank 1 is not one that it serves. */
static void run_out_beside_a_neighbour(int rank, int size, void *argument)
{
    static tutti_tl_t short_tl;
    engine_t *engine = &team_of(tutti_world())->engine;

    (void)size, (void)argument;
    if (rank == 0) {
        route_t *route = &engine->team->routes.routes[engine->team->routes.route_of[2]];

        engine_lock(engine);
        short_tl = *route->tl;
        short_tl.probe = probe_as_if_short;
        short_tl.recv = recv_as_if_short;
        short_tl.explain = NULL;
        route->tl = &short_tl;
        engine_unlock(engine);
    }
    EXPECT_ERROR(tutti_recv(tutti_world(), NULL, 0, TUTTI_UINT8, TUTTI_ANY_PEER, 0),
                 TUTTI_ERR_NO_MEMORY, "the network has run out");
}

TEST(unreceived, on_a_network_that_has_run_out_fail_the_team)
{
    run_world(3, run_out_beside_a_neighbour, .placement = "001");
}

/* ---- Datatypes ---- */

typedef struct {
    tutti_dtype_t sent, received;
    size_t count;
    const char *error;
} typing_t;

static void pass_typed(int rank, int size, void *argument)
{
    const typing_t *typing = argument;
    size_t bytes = typing->count * tutti_dtype_size(typing->sent);
    char *data = memset(scratch_memory(8 * bytes + 1), rank == 0, bytes);
    tutti_status_t status = TUTTI_OK;

    if (rank == 0)
        status = tutti_send(tutti_world(), data, typing->count, typing->sent, size - 1, 0);
    if (rank == size - 1)
        status = tutti_recv(tutti_world(), data, bytes, typing->received, TUTTI_ANY_PEER, 0);
    if (typing->error && rank == size - 1)
        EXPECT_STATUS(status, TUTTI_ERR_MISMATCH);
    if (typing->error)
        expect_failure(tutti_world(), status, TUTTI_ERR_MISMATCH, typing->error);
    else
        EXPECT_OK(status);
    EXPECT(bytes == 0 || data[bytes - 1] == (rank == 0 || !typing->error));
}

TEST(datatypes, of_a_message_and_its_receive_agree_unless_one_is_bytes)
{
    static const typing_t typings[] = {
        {TUTTI_INT32, TUTTI_FLOAT32, 4, "rank 0 sent 4 int32, and rank 1 receives float32"},
        {TUTTI_FLOAT16, TUTTI_BFLOAT16, MIB, "sent 1048576 float16, and rank 1 receives bfloat16"},
        {TUTTI_BOOL, TUTTI_FLOAT8_E5M2, 1, "the datatypes differ"},
        {TUTTI_UINT8, TUTTI_FLOAT32, 6, "6 bytes, which is no whole number of the float32"},
        {TUTTI_UINT8, TUTTI_FLOAT32, 8, NULL},
        {TUTTI_FLOAT64, TUTTI_UINT8, MIB, NULL},
        {TUTTI_FLOAT64, TUTTI_INT8, 1, NULL},
        {TUTTI_INT32, TUTTI_FLOAT32, 0, NULL}};

    for (size_t i = 0; i < COUNT_OF(typings); i++)
        run_world(2, pass_typed, (void *)&typings[i]);
    run_world(1, pass_typed, &(typing_t){TUTTI_INT32, TUTTI_UINT32, 1, "rank 0 receives uint32"});
}
