/* Ranks that make unlike calls all hear which call it was, what differs, and who stands alone. */
#include "health/mismatch.h"
#include "failing.h"

enum { MOST = 409600 };

typedef struct {
    const char *name;
    tutti_call_t usual, odd;
    const char *difference; /* with the odd rank, and then the others */
} case_t;

#define CALL(...)                                                                                  \
    {                                                                                              \
        .size = sizeof(tutti_call_t), __VA_ARGS__                                                  \
    }
#define ALLREDUCE(count_, dtype_, op_) CALL(TUTTI_ALLREDUCE, dtype_, op_, .count = (count_))
#define FLOATS(count_) ALLREDUCE(count_, TUTTI_FLOAT32, TUTTI_SUM)
#define ROOTED(collective, root_) CALL(collective, TUTTI_INT32, .root = (root_), .count = 4)

static const case_t cases[] = {
    {"near", FLOATS(MOST), FLOATS(MOST - 2),
     "allreduce #3 on team \"world\": the calls differ in the count: %s passed 409598 float32, %s "
     "passed 409600 float32"},
    {"far", FLOATS(MOST), FLOATS(1), "the count: %s passed 1 float32, %s passed 409600 float32"},
    {"zero", FLOATS(1), FLOATS(0), "the count: %s passed 0 float32, %s passed 1 float32"},
    {"datatype", FLOATS(8), ALLREDUCE(8, TUTTI_INT32, TUTTI_SUM),
     "the datatype: %s passed 8 int32, %s passed 8 float32"},
    {"op", FLOATS(8), ALLREDUCE(8, TUTTI_FLOAT32, TUTTI_MAX),
     "the op: %s passed 8 float32 with op max, %s passed 8 float32 with op sum"},
    {"second root", ROOTED(TUTTI_BCAST, 0), ROOTED(TUTTI_BCAST, 2),
     "bcast #3 on team \"world\": the calls differ in the root: %s passed 4 int32 with root 2, %s "
     "passed 4 int32 with root 0"},
    {"no root", ROOTED(TUTTI_GATHER, 2), ROOTED(TUTTI_GATHER, 0),
     "the root: %s passed 4 int32 with root 0, %s passed 4 int32 with root 2"},
    {"collective", FLOATS(8), CALL(TUTTI_ALLGATHER, TUTTI_FLOAT32, .count = 8),
     "the collective: %s called allgather, %s called allreduce"},
    {"skip", FLOATS(8), CALL(TUTTI_BARRIER), "%s called barrier, %s called allreduce"},
};

/* Whether a rank that is slow to come is counted depends on timing, so every call is under way
 * before any is waited for. */
static tutti_status_t call_together(tutti_call_t call)
{
    tutti_request_t *request;

    ranks_meet();
    tutti_status_t status = tutti_post(tutti_world(), &call, &request);
    ranks_meet();
    if (status == TUTTI_OK)
        status = tutti_request_wait(request);
    EXPECT_OK(tutti_request_free(request));
    return status;
}

static void differ(int rank, int size, void *argument)
{
    bool strict = argument != NULL;
    float *src = scratch_memory(MOST * sizeof *src), *dst = scratch_memory(MOST * sizeof *dst);

    for (const case_t *at = cases; at != cases + sizeof cases / sizeof *cases; at++) {
        tutti_call_t call = rank == 2 ? at->odd : at->usual;

        if (size > 3 && at != cases + 1 && at != cases + 5)
            continue;
        EXPECT_OK(tutti_init(NULL));
        EXPECT_OK(tutti_barrier(tutti_world()));
        exercise(tutti_world(), (exercise_t){.collective = TUTTI_ALLTOALL, .count = 5});
        call.src = src;
        call.dst = dst;

        tutti_status_t status = call_together(call);
        if (strict || call.collective == TUTTI_ALLREDUCE)
            EXPECT_STATUS(status, TUTTI_ERR_MISMATCH);
        expect_failure(tutti_world(), status, TUTTI_ERR_MISMATCH, "#3 on team");
        EXPECT_CONTAINS(
            tutti_last_error(),
            scratch_text(at->difference, "rank 2", size == 3 ? "ranks 0-1" : "ranks 0-1,3-15"));
        EXPECT_OK(tutti_finalize());
        EXPECT_EQUAL(count_mappings("memfd:tutti"), 0);
    }
}

TRANSPORT_TEST(mismatch, of_each_kind_is_named_on_every_rank)
{
    run_ranks(3, differ, .environment = environment);
}

TEST(mismatch, is_named_on_sixteen_ranks)
{
    run_ranks(16, differ);
}

TEST(mismatch, strict_lets_no_call_return_early)
{
    run_ranks(3, differ, .argument = "strict", .environment = STRINGS("TUTTI_CHECK= Strict"));
}

static void agree(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    exercise_all(tutti_world(), 3);
    exercise_all(tutti_world(), 70000);
}

TEST(mismatch, strict_leaves_right_calls_alone)
{
    run_world(1, agree, .environment = STRINGS("TUTTI_CHECK=strict"));
    run_world(5, agree, .environment = STRINGS("TUTTI_CHECK=strict"));
}

static void pair_differs(int rank, int size, void *argument)
{
    size_t sends[3] = {2, 2, 2}, receives[3] = {2, 2, 2}, offsets[3] = {0, 100, 200};
    int src[300] = {0}, dst[300] = {0};

    (void)size;
    if (rank == 1)
        sends[2] = *(size_t *)argument;
    memset(src, 0xff, sizeof src);

    tutti_status_t status =
        tutti_alltoallv(tutti_world(), src, sends, offsets, dst, receives, offsets, TUTTI_INT32);
    EXPECT(rank != 2 || (status != TUTTI_OK && dst[100] == 0 && dst[102] == 0));
    expect_failure(
        tutti_world(), status, TUTTI_ERR_MISMATCH,
        scratch_text("alltoallv #1 on team \"world\": a pair disagrees on the count: rank 1 "
                     "sends %zu int32 to rank 2, which expects 2",
                     *(size_t *)argument));
}

TRANSPORT_TEST(mismatch, of_one_pair_in_alltoallv_is_named)
{
    run_world(3, pair_differs, .argument = &(size_t){0}, .environment = environment);
    run_world(3, pair_differs, .argument = &(size_t){50}, .environment = environment);
}

typedef struct {
    tutti_collective_t collective;
    size_t odd_count;
    int later_calls;
} own_count_t;

/* A sender goes on, and may be many calls ahead by the time that it is asked. */
static void own_count_differs(int rank, int size, void *argument)
{
    const own_count_t *odd = argument;
    const size_t counts[] = {2, 2, 2}, offsets[] = {0, 100, 200};
    int src[300] = {0}, dst[300] = {0};
    bool gathers = odd->collective == TUTTI_GATHERV;
    tutti_status_t status = TUTTI_OK;

    (void)size;
    for (int i = 0; status == TUTTI_OK && i <= odd->later_calls; i++) {
        size_t count = rank == 2 && i == 0 ? odd->odd_count : 2;

        status =
            gathers
                ? tutti_gatherv(tutti_world(), src, count, dst, counts, offsets, TUTTI_INT32, 1)
                : tutti_scatterv(tutti_world(), src, counts, offsets, dst, count, TUTTI_INT32, 1);
    }
    expect_failure(
        tutti_world(), status, TUTTI_ERR_MISMATCH,
        scratch_text(gathers ? "gatherv #1 on team \"world\": a pair disagrees on the count: rank "
                               "2 sends %zu int32 to rank 1, which expects 2 int32"
                             : "scatterv #1 on team \"world\": a pair disagrees on the count: rank "
                               "1 sends 2 int32 to rank 2, which expects %zu int32",
                     odd->odd_count));
}

TRANSPORT_TEST(mismatch, of_a_ranks_count_with_the_roots_is_named)
{
    run_world(3, own_count_differs, .argument = &(own_count_t){TUTTI_GATHERV, 50, 40},
              .environment = environment);
    run_world(3, own_count_differs, .argument = &(own_count_t){TUTTI_SCATTERV, 0, 40},
              .environment = environment);
}

static void gather_and_leave(int rank, int size, void *argument)
{
    int src[2] = {0}, dst[4];

    (void)size, (void)argument;
    EXPECT_OK(tutti_init(NULL));

    tutti_status_t status = tutti_gatherv(tutti_world(), src, rank ? 0 : 2, dst, (size_t[]){2, 2},
                                          (size_t[]){0, 2}, TUTTI_INT32, 0);
    if (rank == 0)
        EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, "rank 1 sends 0 int32 to rank 0, which expects 2");
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(mismatch, of_a_gatherv_is_named_though_the_sender_has_finalized)
{
    run_ranks(2, gather_and_leave, .environment = environment);
}

static void counts_differ(int rank, int size, void *argument)
{
    size_t counts[3] = {1, rank == 0 ? 3 : 2, rank == 0 ? 2 : 3}, offsets[3] = {0, 4, 8};
    int src[4] = {0}, dst[12];

    (void)size;
    (void)argument;
    EXPECT_ERROR(tutti_allgatherv(tutti_world(), src, dst, counts, offsets, TUTTI_INT32),
                 TUTTI_ERR_MISMATCH, "differ in the counts: rank");
}

TEST(mismatch, of_counts_with_the_same_sum_is_found)
{
    run_world(3, counts_differ);
}

/* Three ranks report alike calls up to `number`, and rank 1 other signatures from `first` on. */
static verdict_t judge_signatures(uint64_t first, uint64_t number)
{
    peers_t peers = {.size = 3, .name = "world", .marks = (bool[3]){0}};
    rank_status_t answers[3] = {0};

    for (int rank = 0; rank < 3; rank++) {
        rank_status_t *answer = &answers[rank];

        answer->started = answer->window_end = number;
        answer->window_length = number < CALL_WINDOW ? number : CALL_WINDOW;
        for (uint64_t age = 0; age < answer->window_length; age++)
            answer->window[age] =
                (call_record_t){rank == 1 && number - age >= first, {.collective = TUTTI_BARRIER}};
    }
    return mismatch_describe(&peers, answers, mismatch_find(&peers, answers).number);
}

TEST(mismatch, between_alike_calls_is_in_the_plan_or_in_a_forgotten_call)
{
    const char *plans = "differ in the algorithm's plan: rank 1 built one, ranks 0,2 another; ";

    EXPECT_CONTAINS(scratch_text("%s", judge_signatures(1, 1).text), plans);
    EXPECT_CONTAINS(scratch_text("%s", judge_signatures(39, 40).text), plans);
    EXPECT_CONTAINS(scratch_text("%s", judge_signatures(2, 40).text),
                    "differ in an earlier call: rank 1 made one, ranks 0,2 another; ");
}

/* Rank 0 takes itself for the root of every broadcast, and leaves the first one far behind. */
static void run_ahead(int rank, int size, void *argument)
{
    tutti_status_t status = TUTTI_OK;
    int word = 0;

    (void)size;
    for (int i = 0; status == TUTTI_OK && i < *(int *)argument; i++)
        status = tutti_bcast(tutti_world(), &word, 1, rank == 0 ? TUTTI_UINT32 : TUTTI_INT32, 0);
    expect_failure(tutti_world(), status, TUTTI_ERR_MISMATCH, "rank 0");
    EXPECT_CONTAINS(tutti_last_error(), "bcast #1 ");
}

TRANSPORT_TEST(mismatch, is_found_though_the_sender_has_run_ahead)
{
    run_world(2, run_ahead, .argument = &(int){40}, .environment = environment);
    run_world(2, run_ahead, .argument = &(int){3000}, .environment = environment);
}

static void post_past_the_recorder(int rank, int size, void *argument)
{
    enum { POSTED = 1100 };
    tutti_request_t *requests[POSTED] = {0};
    tutti_call_t call = FLOATS(0);

    (void)size;
    (void)argument;
    call.src = call.dst = &(float){0};
    call.count = 1;
    for (int i = 0; i < POSTED; i++) {
        call.op = rank == 1 && i == 0 ? TUTTI_MAX : TUTTI_SUM;
        tutti_post(tutti_world(), &call, &requests[i]); /* the team may have failed already */
    }
    for (int i = 0; i < POSTED && requests[i]; i++) {
        EXPECT_ERROR(tutti_request_wait(requests[i]), TUTTI_ERR_MISMATCH, "allreduce #1 ");
        EXPECT_OK(tutti_request_free(requests[i]));
    }
    EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_MISMATCH,
                 "rank 1 passed 1 float32 with op max");
}

TRANSPORT_TEST(mismatch, is_named_behind_more_requests_than_are_recorded)
{
    run_world(3, post_past_the_recorder, .environment = environment);
}

static void send_and_leave(int rank, int size, void *argument)
{
    int words[2] = {0};

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_init(NULL));
    if (rank == 0)
        tutti_bcast(tutti_world(), words, 1, TUTTI_INT32, 0);
    else
        EXPECT_ERROR(tutti_bcast(tutti_world(), words, 2, TUTTI_INT32, 0), TUTTI_ERR_MISMATCH,
                     "rank 0 passed 1 int32");
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(mismatch, is_named_though_the_sender_has_finalized)
{
    run_ranks(3, send_and_leave, .environment = environment);
}

static void both_broadcast(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    EXPECT_OK(tutti_init(NULL));
    EXPECT_OK(tutti_bcast(tutti_world(), &rank, 1, TUTTI_INT32, rank));
    ranks_meet();
    if (rank == 0)
        EXPECT_ERROR(tutti_finalize(), TUTTI_ERR_MISMATCH, "rank 1 passed 1 int32 with root 1");
    ranks_meet();
    if (rank == 1)
        tutti_finalize();
}

TEST(mismatch, of_ranks_that_only_sent_is_named_as_they_leave)
{
    run_ranks(2, both_broadcast);
}

static void overflow(int rank, int size, void *argument)
{
    int words[2] = {0};
    tutti_status_t status = TUTTI_OK;

    (void)size;
    (void)argument;
    if (rank < 2)
        status = rank ? tutti_recv(tutti_world(), words, 1, TUTTI_INT32, 0, 5)
                      : tutti_send(tutti_world(), words, 2, TUTTI_INT32, 1, 5);
    expect_failure(tutti_world(), status, TUTTI_ERR_MISMATCH, "rank 1 has room for 4 bytes");
}

TRANSPORT_TEST(mismatch, of_a_message_reaches_every_rank)
{
    run_world(3, overflow, .environment = environment);
}
