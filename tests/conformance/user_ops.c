/* Users' ops, in every reduction and under every algorithm. */
#include <tutti/collectives.h>

#include "faults/failing.h"
#include "harness/forcing.h"

enum { FILLER = 0x5A };

/* An element is rotated as it is folded, so one that was cut in two would come out wrong. Its first
 * byte counts the ranks in it, which keeps the op associative. */
static void rotate_and_add(const void *left, void *right, size_t count, void *context)
{
    size_t bytes = *(const size_t *)context, alignment = bytes & -bytes;
    const uint8_t *a = left;
    uint8_t *b = right;

    EXPECT(((uintptr_t)left | (uintptr_t)right) % (alignment < 16 ? alignment : 16) == 0);
    EXPECT(a + count * bytes <= b || b + count * bytes <= a);
    for (; count > 0; count--, a += bytes, b += bytes) {
        uint8_t factor = 1;

        for (int i = 0; i < b[0]; i++)
            factor *= 3;
        for (size_t i = 1; i < bytes; i++)
            b[i] += factor * a[1 + (i - 1 + b[0]) % (bytes - 1)];
        b[0] += a[0];
    }
}

static tutti_op_t make_op(const char *name, const size_t *bytes, bool commutes)
{
    tutti_op_t op;

    EXPECT_OK(tutti_op_create(&(tutti_user_op_t){sizeof(tutti_user_op_t), name, rotate_and_add,
                                                 (void *)bytes, *bytes, .commutes = commutes},
                              &op));
    return op;
}

static void write_input(uint8_t *to, size_t first, size_t elements, size_t bytes, int rank)
{
    for (size_t element = first; element < first + elements; element++)
        for (size_t i = 0; i < bytes; i++)
            *to++ = i == 0
                        ? 1
                        : (uint8_t)(element * 31 + i * 7 + (size_t)(rank * rank) * 13 + (i >> 8));
}

typedef struct {
    tutti_collective_t collective;
    size_t bytes, elements; /* of one element, and in a block */
    int root;
    bool in_place;
    size_t misalignment;
} fold_case_t;

static void expect_fold(const uint8_t *result, size_t first, size_t elements, size_t bytes,
                        int ranks)
{
    uint8_t *sum = malloc(elements * bytes + 1), *next = malloc(elements * bytes + 1);

    EXPECT(sum && next);
    write_input(sum, first, elements, bytes, 0);
    for (int rank = 1; rank < ranks; rank++) {
        write_input(next, first, elements, bytes, rank);
        rotate_and_add(sum, next, elements, &bytes);
        memcpy(sum, next, elements * bytes);
    }
    assert_memory_equal(result, sum, elements * bytes);
    free(sum);
    free(next);
}

/* In a reduce_scatterv, rank 1 has no block. */
static void fold(tutti_team_t *team, uint8_t *memory, fold_case_t fold)
{
    const tutti_collective_info_t *info = tutti_collective_info(fold.collective);
    int rank = tutti_team_rank(team), size = tutti_team_size(team);
    size_t *counts = scratch_memory((size_t)size * sizeof *counts), first = 0, total = 0;

    for (int peer = 0; peer < size; peer++) {
        counts[peer] = info->uneven && peer == 1 ? 0 : fold.elements * fold.bytes;
        first += peer < rank && tutti_has_rank_blocks(info) ? counts[peer] : 0;
        total += peer == 0 || tutti_has_rank_blocks(info) ? counts[peer] : 0;
    }

    uint8_t *src = memory + fold.misalignment, *dst = src + (fold.in_place ? first : total);
    tutti_call_t call = {
        sizeof call,         fold.collective, TUTTI_UINT8, make_op("rotate", &fold.bytes, false),
        fold.root,           .src = src,      .dst = dst,  .count = counts[rank],
        .src_counts = counts};
    int folded =
        info->dst_at_root_only && rank != fold.root ? 0 : tutti_folded_ranks(info, rank, size);

    memset(src + total, FILLER, counts[rank] + 1);
    write_input(src, 0, total / fold.bytes, fold.bytes, rank);
    EXPECT_OK(tutti_call(team, &call));
    EXPECT_OK(tutti_op_destroy(call.op));
    if (folded > 0)
        expect_fold(dst, first / fold.bytes, counts[rank] / fold.bytes, fold.bytes, folded);
    EXPECT_EQUAL(src[total + (folded > 0 && !fold.in_place ? counts[rank] : 0)], FILLER);
}

static void fold_in_each_size(tutti_team_t *team, tutti_collective_t collective)
{
    static const size_t shapes[][2] = {{2, 0}, {2, 1}, {3, 4001}, {24, 700}, {1000, 9}, {4096, 5}};
    int size = tutti_team_size(team);
    uint8_t *memory = scratch_memory((size_t)(size + 1) * 4096 * 6);

    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++)
        fold(team, memory,
             (fold_case_t){collective, shapes[i / 2][0], shapes[i / 2][1], (int)i % size, i % 2,
                           i % 3});
}

/* An algorithm that does not keep the order gives way. With slots of 4 KiB, a round's largest
 * elements do not fit one. */
static void fold_by(int rank, int size, void *argument)
{
    const tutti_algorithm_t *algorithm = argument;
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)rank;
    config.settings = STRINGS(forcing(algorithm), "tl.shm.slot_size=4k", "log_level=error");
    EXPECT_OK(tutti_init(&config));
    for (tutti_collective_t form = 0; tutti_collective_name(form); form++)
        if (!tutti_algorithm_refusal(algorithm, form, size))
            fold_in_each_size(tutti_world(), form);
    EXPECT_OK(tutti_finalize());
}

static void folds_whole_elements_in_rank_order(const void *algorithm)
{
    run_ranks(5, fold_by, .argument = (void *)algorithm);
}

TEST_GENERATOR(add_algorithms)
{
    const tutti_algorithm_t *algorithm;

    for (int i = 0; (algorithm = nth_algorithm(i)); i++)
        if (collective_info[algorithm->collective].reduces)
            test_add(folds_whole_elements_in_rank_order, algorithm,
                     "user_ops.keep_rank_order/%s/%s", tutti_collective_name(algorithm->collective),
                     algorithm->component.name);
}

static void fold_each(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    for (tutti_collective_t form = 0; tutti_collective_name(form); form++)
        if (collective_info[form].reduces)
            fold_in_each_size(tutti_world(), form);
}

TEST(user_ops, serve_one_rank_two_and_ranks_that_alternate_between_hosts)
{
    run_world(1, fold_each);
    run_world(2, fold_each);
    run_world(4, fold_each, .placement = "0101",
              .environment = STRINGS("TUTTI_TUNE=allreduce:@hier"));
}

static void fold_in_shared_memory(int rank, int size, void *argument)
{
    void *memory;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_mem_alloc(tutti_world(), 4 << 20, &memory));
    for (int in_place = 0; in_place < 2; in_place++)
        fold(tutti_world(), memory,
             (fold_case_t){TUTTI_ALLREDUCE, 24, 30001, .in_place = in_place});
    EXPECT_OK(tutti_mem_free(tutti_world(), memory));
}

TEST(user_ops, write_back_into_shared_memory)
{
    run_world(2, fold_in_shared_memory);
}

static void add_scaled(const void *left, void *right, size_t count, void *context)
{
    for (size_t i = 0; i < count; i++)
        ((int *)right)[i] += ((const int *)left)[i] + (int)(intptr_t)context;
}

static tutti_op_t make_sum(intptr_t extra)
{
    tutti_op_t op;

    EXPECT_OK(tutti_op_create(
        &(tutti_user_op_t){sizeof(tutti_user_op_t), NULL, add_scaled, (void *)extra, .commutes = 1},
        &op));
    return op;
}

static void come_and_go(int rank, int size, void *argument)
{
    tutti_op_t ops[100];
    tutti_request_t *request;
    int one = 1, sum;

    (void)size, (void)argument;
    for (int i = 0; i < rank; i++)
        EXPECT_OK(tutti_op_destroy(make_sum(0)));
    for (int i = 0; i < 100; i++)
        ops[i] = make_sum(i);
    EXPECT_OK(
        tutti_request_create(tutti_world(),
                             &(tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLREDUCE, TUTTI_INT32,
                                             ops[7], .src = &one, .dst = &sum, .count = 1},
                             &request));
    for (int i = 0; i < 100; i++) {
        EXPECT_OK(tutti_allreduce(tutti_world(), &one, &sum, 1, TUTTI_INT32, ops[i]));
        EXPECT_EQUAL(sum, 3 + 2 * i);
        EXPECT_OK(tutti_op_destroy(ops[i]));
        EXPECT_ERROR(tutti_allreduce(tutti_world(), &one, &sum, 1, TUTTI_INT32, ops[i]),
                     TUTTI_ERR_INVALID, "has been destroyed");
        EXPECT_STATUS(tutti_op_destroy(ops[i]), TUTTI_ERR_INVALID);
    }
    EXPECT_OK(tutti_request_start(request));
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_EQUAL(sum, 17);
    EXPECT_OK(tutti_request_free(request));
}

TEST(user_ops, keep_their_own_context_and_outlast_their_handles_in_a_request)
{
    run_world(3, come_and_go);
}

static void refuse(int rank, int size, void *argument)
{
    tutti_user_op_t description = {sizeof description, .element_bytes = 8};
    tutti_op_t op;
    int words[4] = {0};

    (void)rank, (void)size, (void)argument;
    EXPECT_ERROR(tutti_op_create(&description, &op), TUTTI_ERR_INVALID, "either a function");
    description.function = add_scaled;
    EXPECT_OK(tutti_op_create(&description, &op));
    EXPECT_ERROR(tutti_scan(tutti_world(), words, words, 3, TUTTI_INT32, op), TUTTI_ERR_INVALID,
                 "3 int32 are no whole number of the op's elements, which have 8 bytes");
    EXPECT_ERROR(tutti_reduce_scatterv(tutti_world(), words, words, (size_t[]){1}, TUTTI_INT32, op),
                 TUTTI_ERR_INVALID, "1 int32 are no whole");
    EXPECT_ERROR(tutti_scan(tutti_world(), words, words, 1, TUTTI_INT32, TUTTI_AVG),
                 TUTTI_ERR_INVALID, "a scan has no op avg");
    EXPECT_OK(tutti_op_destroy(op));
    EXPECT_STATUS(tutti_op_destroy(TUTTI_SUM), TUTTI_ERR_INVALID);
    description.element_bytes = TUTTI_MAX_OP_ELEMENT_BYTES + 1;
    EXPECT_ERROR(tutti_op_create(&description, &op), TUTTI_ERR_INVALID, "the limit is 4096");
}

TEST(user_ops, refuse_what_does_not_fit)
{
    run_world(1, refuse);
}

typedef struct {
    const char *name;
    size_t bytes;
    bool commutes;
    const char *text;
} odd_op_t;

static void differ(int rank, int size, void *argument)
{
    static const odd_op_t usual = {
        "rotate", 2, false,
        "ranks 0,2 passed 4 uint8 with op \"rotate\" (in rank order, on elements of 2 bytes)"};
    const odd_op_t *odd = argument, *own = rank == 1 ? odd : &usual;
    tutti_op_t op = make_op(own->name, &own->bytes, own->commutes);
    uint8_t data[4] = {0};

    (void)size;
    EXPECT_OK(tutti_op_destroy(make_op(usual.name, &usual.bytes, false)));
    EXPECT_OK(tutti_op_destroy(make_op(odd->name, &odd->bytes, false)));
    ranks_meet();
    EXPECT_ERROR(tutti_allreduce(tutti_world(), data, data, 4, TUTTI_UINT8, op), TUTTI_ERR_MISMATCH,
                 odd->text);
    EXPECT_CONTAINS(tutti_last_error(), "the calls differ in the op: ");
    EXPECT_CONTAINS(tutti_last_error(), usual.text);
    EXPECT_OK(tutti_op_destroy(op));
}

TEST(user_ops, that_differ_are_named)
{
    run_world(3, differ,
              .argument = &(odd_op_t){"turn", 2, false, "rank 1 passed 4 uint8 with op \"turn\""});
    run_world(3, differ, .argument = &(odd_op_t){"rotate", 4, false, "on elements of 4 bytes"});
    run_world(3, differ, .argument = &(odd_op_t){"rotate", 2, true, "(commutative, on"});
}

static void fail_on_rank_1(const void *left, void *right, size_t count, void *context, int *done)
{
    (void)left, (void)right, (void)count;
    *done = *(int *)context != 1;
}

static void fold_and_fail(int rank, int size, void *argument)
{
    tutti_op_t op;
    int word = 0;

    (void)size, (void)argument;
    EXPECT_OK(tutti_op_create(&(tutti_user_op_t){sizeof(tutti_user_op_t), .context = &rank,
                                                 .fallible_function = fail_on_rank_1},
                              &op));

    tutti_status_t status = tutti_allreduce(tutti_world(), &word, &word, 1, TUTTI_INT32, op);
    EXPECT(rank != 1 || status != TUTTI_OK);
    expect_failure(tutti_world(), status, TUTTI_ERR_ABORTED,
                   "it failed on rank 1: the op's function has failed");
    EXPECT_OK(tutti_op_destroy(op));
}

TEST(user_ops, that_fail_name_their_rank)
{
    run_world(3, fold_and_fail);
}
