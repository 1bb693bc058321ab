/* TUTTI_COMPRESS between real processes: the manual's bound on the error under every candidate, the
 * same bits on all ranks, what stays exact, and what goes over the link. */
#include <math.h>
#include <sys/param.h>

#include "harness/devices.h"
#include "harness/exercise.h"
#include "harness/hosts.h"
#include "reference.h"
#include "select/scores.h"
#include "team/team.h"

#define MIB ((size_t)1 << 20)

enum { GROUP = 32, LEAST_BYTES = 32 << 10, MOST_RANKS = 8 };

typedef struct {
    const char *name;
    double unit; /* the manual's u */
} format_t;

static const format_t int8 = {"int8", 1.0 / 254}, fp8 = {"fp8", 1.0 / 28},
                      bf16 = {"bf16", 1.0 / 256};

typedef enum { NORMAL, VARYING_SCALE, OUTLIERS, HALFWAY, NOT_FINITE, SHAPES } shape_t;

typedef struct {
    const format_t *format;
    tutti_collective_t collective;
    tutti_dtype_t dtype;
    tutti_op_t op;
    shape_t shape;
    size_t count; /* of the whole source */
    bool in_place;
    uint64_t seed;
    const vendor_t *vendor; /* NULL for host memory */
} sum_t;

/* ---- Inputs ---- */

static double uniform(uint64_t seed)
{
    return ((double)(hash_mix(seed, 1) >> 11) + 0.5) * 0x1p-53;
}

static double normal(uint64_t seed)
{
    return sqrt(-2 * log(uniform(seed))) * cos(2 * M_PI * uniform(~seed));
}

static double draw(const sum_t *sum, int rank, size_t at)
{
    uint64_t seed = hash_mix(hash_mix(sum->seed, at), (uint64_t)rank);
    double decades = sum->dtype == TUTTI_FLOAT16 ? 3 : 24;

    switch (sum->shape) {
    case VARYING_SCALE:
        return normal(seed) * pow(10, decades * (uniform(sum->seed + at / 100) - 0.5));
    case OUTLIERS:
        return seed % 50 == 0 ? 300 * normal(seed) : seed % 3 == 0 ? 0 : normal(seed);
    case HALFWAY: /* every rank is off by nearly the most, and the same way */
        return at % GROUP == 0 ? 1 : 1 - 0.99 * sum->format->unit;
    case NOT_FINITE:
        return seed % 997 == 0 ? (const double[]){INFINITY, -INFINITY, NAN}[seed % 3]
                               : normal(seed);
    default:
        return normal(seed);
    }
}

/* Every rank's, which each draws for itself. */
static char *draw_inputs(const sum_t *sum, int size)
{
    size_t width = tutti_dtype_size(sum->dtype);
    char *inputs = malloc(size * sum->count * width);

    for (int rank = 0; rank < size; rank++)
        for (size_t at = 0; at < sum->count; at++)
            set_element(inputs, width, rank * sum->count + at,
                        reference_encode(sum->dtype, draw(sum, rank, at)));
    return inputs;
}

static double value_at(const sum_t *sum, const char *values, size_t at)
{
    return reference_decode(sum->dtype, get_element(values, tutti_dtype_size(sum->dtype), at));
}

/* ---- One call ---- */

typedef struct {
    size_t first, count; /* the rank's part of the result */
    size_t counts[MOST_RANKS];
} share_t;

/* Of a v form's blocks one is empty, and the last is the longest by far. */
static share_t share_of(const sum_t *sum, int rank, int size)
{
    share_t share = {.count = sum->collective == TUTTI_REDUCE && rank != size - 1 ? 0 : sum->count};
    size_t left = sum->count;

    for (int i = 0; tutti_has_rank_blocks(&collective_info[sum->collective]) && i < size; i++) {
        share.counts[i] = sum->collective == TUTTI_REDUCE_SCATTER ? sum->count / size
                          : i == size - 1                         ? left
                                                                  : (size_t)i * 77;
        if (i == rank) {
            share.first = sum->count - left;
            share.count = share.counts[i];
        }
        left -= share.counts[i];
    }
    return share;
}

/* Returns the rank's part of the result, to free. */
static char *run_sum(const sum_t *sum, const char *input, const share_t *share)
{
    tutti_team_t *team = tutti_world();
    size_t width = tutti_dtype_size(sum->dtype), bytes = sum->count * width;
    char *host = memcpy(calloc(2, bytes), input, bytes);
    char *memory = sum->vendor ? device_upload(sum->vendor, host, 2 * bytes) : host;
    size_t output = sum->in_place ? share->first * width : bytes;
    tutti_call_t call = {sizeof call,
                         sum->collective,
                         sum->dtype,
                         sum->op,
                         .src = memory,
                         .dst = memory + output,
                         .root = tutti_team_size(team) - 1};

    if (sum->collective == TUTTI_REDUCE_SCATTERV)
        call.src_counts = share->counts;
    else
        call.count = sum->collective == TUTTI_REDUCE_SCATTER ? share->count : sum->count;
    EXPECT_OK(tutti_call(team, &call));
    if (sum->vendor) {
        device_copy(sum->vendor, host, memory, 2 * bytes);
        sum->vendor->release(memory);
    }
    return memmove(host, host + output, share->count * width);
}

static void expect_same_bits(const char *result, size_t bytes)
{
    uint64_t hash = hash_bytes(0, result, bytes), all[MOST_RANKS];

    EXPECT_OK(tutti_allgather(tutti_world(), &hash, all, 1, TUTTI_UINT64));
    for (int rank = 0; rank < tutti_team_size(tutti_world()); rank++)
        EXPECT_THAT(all[rank] == hash, "rank %d has other bits", rank);
}

/* The manual's M, for the group at `first`. */
static double largest_in_group(const sum_t *sum, const char *inputs, int size, size_t first,
                               size_t end)
{
    double total = 0;

    for (int rank = 0; rank < size; rank++) {
        double largest = 0;

        for (size_t at = first; at < MIN(first + GROUP, end); at++)
            if (isfinite(value_at(sum, inputs, rank * sum->count + at)))
                largest = fmax(largest, fabs(value_at(sum, inputs, rank * sum->count + at)));
        total += largest;
    }
    return total;
}

static tutti_verdict_t winner_for(const sum_t *sum)
{
    tutti_team_t *team = tutti_world();
    size_t bytes = sum->count * tutti_dtype_size(sum->dtype);
    tutti_question_t question = {
        sizeof question, sum->collective, sum->dtype, .op = sum->op,
        .bytes = sum->collective == TUTTI_REDUCE_SCATTER ? bytes / tutti_team_size(team) : bytes};
    tutti_explanation_t *explanation;

    EXPECT_OK(tutti_team_explain(team, &question, &explanation));

    tutti_verdict_t verdict = *tutti_explanation_verdict(explanation, 0);

    tutti_explanation_free(explanation);
    return verdict;
}

typedef struct {
    double worst;    /* as a part of the bound */
    double relative; /* the root mean square of the errors, over that of the sums */
} errors_t;

static errors_t check_sum(const sum_t *sum)
{
    int rank = tutti_team_rank(tutti_world()), size = tutti_team_size(tutti_world());
    size_t width = tutti_dtype_size(sum->dtype);
    share_t share = share_of(sum, rank, size);
    tutti_verdict_t winner = winner_for(sum);
    char *inputs = draw_inputs(sum, size),
         *result = run_sum(sum, inputs + rank * sum->count * width, &share);
    /* An exact sum is rounded too. */
    double rounding = size * (sum->dtype == TUTTI_FLOAT32   ? 0x1p-23
                              : sum->dtype == TUTTI_FLOAT16 ? 0x1p-11
                                                            : 0x1p-8);
    double divisor = sum->op == TUTTI_AVG ? size : 1, squares = 0, error_squares = 0, bound = 0,
           worst = 0;

    EXPECT_TEXT(winner.compression, sum->format->name);
    EXPECT(winner.error_bound <= pow(1 + sum->format->unit, size) - 1 + 1e-12);
    for (size_t i = 0, at = share.first; i < share.count; i++, at++) {
        double exact = 0, actual = value_at(sum, result, i);

        if (i % GROUP == 0)
            bound = (winner.error_bound + rounding) *
                    largest_in_group(sum, inputs, size, at, share.first + share.count) / divisor;
        for (int from = 0; from < size; from++)
            exact += value_at(sum, inputs, from * sum->count + at) / divisor;
        EXPECT_THAT(isfinite(exact) ? fabs(actual - exact) <= bound : !isfinite(actual),
                    "%s of %zu %s by %s/%d, shape %d: element %zu is %g, and not within %g of %g",
                    tutti_collective_name(sum->collective), sum->count,
                    tutti_dtype_name(sum->dtype), winner.name, winner.parameter, sum->shape, i,
                    actual, bound, exact);
        squares += exact * exact;
        error_squares += (actual - exact) * (actual - exact);
        worst = fmax(worst, fabs(actual - exact) / bound);
    }
    if (sum->collective == TUTTI_ALLREDUCE)
        expect_same_bits(result, sum->count * width);
    free(inputs);
    free(result);
    return (errors_t){worst, sqrt(error_squares / squares)};
}

/* ---- Every candidate ---- */

typedef struct {
    const format_t *format;
    const char *placement;
    const vendor_t *vendor; /* of the odd ranks' buffers, and in some calls of all */
} team_case_t;

static sum_t draw_sum(const team_case_t *team, tutti_collective_t collective, uint64_t turn)
{
    static const tutti_dtype_t dtypes[] = {TUTTI_FLOAT32, TUTTI_FLOAT32, TUTTI_FLOAT16,
                                           TUTTI_BFLOAT16};
    uint64_t seed = hash_mix(turn, strlen(team->placement));
    size_t size = strlen(team->placement);
    int rank = tutti_team_rank(tutti_world());
    sum_t sum = {team->format,
                 collective,
                 team->format == &bf16 ? TUTTI_FLOAT32 : dtypes[seed % 4],
                 seed >> 8 & 1 ? TUTTI_SUM : TUTTI_AVG,
                 turn % SHAPES,
                 .in_place = hash_mix(seed, (uint64_t)rank) >> 9 & 1,
                 .seed = seed,
                 .vendor = rank % 2 || seed >> 10 & 1 ? team->vendor : NULL};

    sum.count = LEAST_BYTES / tutti_dtype_size(sum.dtype) + (seed >> 16) % 3000;
    sum.count = collective == TUTTI_REDUCE_SCATTER ? roundup(sum.count, size) : sum.count;
    return sum;
}

static void try_candidates(int rank, int size, void *argument)
{
    static const tutti_collective_t collectives[] = {TUTTI_ALLREDUCE, TUTTI_REDUCE,
                                                     TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV};
    const team_case_t *subject = argument;
    uint64_t turn = 0;

    (void)size;
    if (subject->vendor)
        use_device_for_rank(subject->vendor, rank);
    join_world();

    team_t *team = team_of(tutti_world());

    EXPECT_OK(selection_price(team->selection, ~0U));
    for (size_t c = 0; c < COUNT_OF(collectives); c++)
        for (size_t i = 0; i < selection_offers(team->selection)->of[collectives[c]].count; i++) {
            offer_t *offer = &selection_offers(team->selection)->of[collectives[c]].items[i];
            sum_t sum = draw_sum(subject, collectives[c], turn);
            double weight = offer->weight;

            if (offer->choice.candidate.refusal)
                continue;
            offer->weight = 1e9;
            cache_clear(&team->cache);
            EXPECT_TEXT(winner_for(&sum).name, offer->choice.candidate.name);
            check_sum(&sum);
            offer->weight = weight;
            turn++;
        }
    EXPECT(turn >= 15);
    leave_world();
}

/* With so little scratch, a call takes several tiles. */
static void every_candidate_keeps_the_bound(const void *argument)
{
    const team_case_t *subject = argument;

    run_ranks((int)strlen(subject->placement), try_candidates, (void *)subject,
              .placement = subject->placement, .deadline = 200,
              .environment = STRINGS(scratch_text("TUTTI_COMPRESS=%s", subject->format->name),
                                     "TUTTI_SCRATCH_SIZE=64k"));
}

TEST_GENERATOR(add_teams)
{
    static const team_case_t cases[] = {
        {&int8, "012", NULL}, {&int8, "01101", NULL}, {&fp8, "0112", NULL}, {&bf16, "01", NULL}};

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        test_add(every_candidate_keeps_the_bound, &cases[i],
                 "compression.every_candidate_keeps_the_bound_in_%s_on_hosts_%s",
                 cases[i].format->name, cases[i].placement);
}

DEVICE_TEST(compression, ranks_on_devices_and_on_the_host_get_the_same_bits)
{
    every_candidate_keeps_the_bound(&(team_case_t){&int8, "011", vendor});
}

/* ---- The chosen candidate ---- */

static void measure_errors(int rank, int size, void *argument)
{
    sum_t sum = {&int8, TUTTI_ALLREDUCE, TUTTI_FLOAT32, TUTTI_SUM, .count = 100001};

    (void)rank, (void)size, (void)argument;
    for (sum.shape = NORMAL; sum.shape <= VARYING_SCALE; sum.shape++) {
        double error = check_sum(&sum).relative;

        EXPECT_THAT(error > 0.001 && error < 0.01, "the error is %g of the sum", error);
    }
    EXPECT(fabs(winner_for(&sum).error_bound - (pow(1 + int8.unit, 2) - 1)) < 1e-12);
    sum.shape = HALFWAY;
    EXPECT(check_sum(&sum).worst > 0.3);
}

TEST(compression, int8_is_rounded_twice_and_is_off_by_under_one_percent)
{
    run_world(3, measure_errors, .placement = "012", .environment = STRINGS("TUTTI_COMPRESS=int8"));
    run_world(6, measure_errors, .placement = "001223",
              .environment = STRINGS("TUTTI_COMPRESS= INT8"));
}

/* Small whole numbers, whose sums are exact in any order and are not after compression. */
static bool sums_exactly(tutti_collective_t collective, tutti_dtype_t dtype, tutti_op_t op,
                         size_t bytes)
{
    size_t width = tutti_dtype_size(dtype), count = bytes / width;
    int rank = tutti_team_rank(tutti_world()), size = tutti_team_size(tutti_world());
    int ranks = op == TUTTI_MAX ? 1 : tutti_folded_ranks(&collective_info[collective], rank, size);
    char *data = scratch_memory(bytes);
    bool exact = true;

    for (size_t i = 0; i < count; i++)
        set_element(data, width, i, reference_encode(dtype, (double)(i % 41)));
    EXPECT_OK(tutti_call(tutti_world(), &(tutti_call_t){sizeof(tutti_call_t), collective, dtype, op,
                                                        .src = data, .dst = data, .count = count}));
    for (size_t i = 0; i < count; i++)
        exact &= reference_decode(dtype, get_element(data, width, i)) == (double)(ranks * (i % 41));
    return exact;
}

static void check_what_is_exact(int rank, int size, void *networked)
{
    (void)rank, (void)size;
    EXPECT_EQUAL(sums_exactly(TUTTI_ALLREDUCE, TUTTI_FLOAT32, TUTTI_SUM, LEAST_BYTES), !networked);
    EXPECT(sums_exactly(TUTTI_ALLREDUCE, TUTTI_FLOAT32, TUTTI_SUM, LEAST_BYTES - 4));
    EXPECT(sums_exactly(TUTTI_ALLREDUCE, TUTTI_FLOAT32, TUTTI_MAX, MIB));
    EXPECT(sums_exactly(TUTTI_ALLREDUCE, TUTTI_FLOAT64, TUTTI_SUM, MIB));
    EXPECT(sums_exactly(TUTTI_SCAN, TUTTI_FLOAT32, TUTTI_SUM, MIB));
    for (int collective = 0; collective < collective_count; collective++)
        if (has_plans(collective))
            exercise(tutti_world(), (exercise_t){collective, .count = 20001});
}

TEST(compression, leaves_short_calls_and_all_but_sums_of_floats_exact)
{
    run_world(3, check_what_is_exact, "on a network", STRINGS("TUTTI_COMPRESS=int8"),
              .placement = "012");
}

TEST(compression, leaves_a_team_on_one_host_exact)
{
    run_world(3, check_what_is_exact, NULL, STRINGS("TUTTI_COMPRESS=int8"));
}

static void scatter_at_the_threshold(int rank, int size, void *argument)
{
    size_t least = LEAST_BYTES / sizeof(float) / size;

    (void)argument;
    for (size_t count = least - 1; count <= least; count++) {
        float *data = scratch_memory(LEAST_BYTES), *own = data + rank * count;

        for (size_t i = 0; i < size * count; i++)
            data[i] = (float)(i % count % 41);
        EXPECT_OK(tutti_reduce_scatter(tutti_world(), data, own, count, TUTTI_FLOAT32, TUTTI_SUM));
        EXPECT_EQUAL(own[1] == (float)size, size * count * 4 < LEAST_BYTES);
    }
}

TEST(compression, measures_a_reduce_scatter_by_its_source)
{
    run_world(2, scatter_at_the_threshold, NULL, STRINGS("TUTTI_COMPRESS=int8"), .placement = "01");
}

/* A stage within a host stores its sum as the datatype, which may not hold it. */
TEST(compression, small_floats_still_prefer_a_single_fold)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.settings = STRINGS("compress=int8", "tune=@hier_two_shot");
    for (int small = 0; small < 2; small++) {
        tutti_question_t question = {
            sizeof question, TUTTI_ALLREDUCE, small ? TUTTI_FLOAT16 : TUTTI_FLOAT32,
            .bytes = MIB,    .ranks = 4,      .hosts = 2};
        tutti_explanation_t *explanation;

        EXPECT_OK(tutti_explain(&config, &question, &explanation));
        EXPECT_TEXT(tutti_explanation_verdict(explanation, 0)->compression, "int8");
        EXPECT(tutti_explanation_verdict(explanation, 0)->handicap == 1 + small);
        tutti_explanation_free(explanation);
    }
}

static void count_bytes(int rank, int size, void *hosts)
{
    float *data = scratch_memory(4 * MIB);

    EXPECT_OK(tutti_barrier(tutti_world()));

    uint64_t before = hosts_traffic(hosts, rank).sent;

    ranks_meet();
    EXPECT_OK(tutti_allreduce(tutti_world(), data, data, MIB, TUTTI_FLOAT32, TUTTI_AVG));
    ranks_meet();

    double share =
        (double)(hosts_traffic(hosts, rank).sent - before) / (2.0 * (size - 1) / size * 4 * MIB);

    EXPECT_THAT(share > 34.0 / 128 && share < 0.29, "it sent %g of an exact call's bytes", share);
}

TEST(compression, int8_puts_little_over_a_quarter_of_the_bytes_on_the_link)
{
    const hosts_t *hosts = hosts_make(3, AF_INET);

    run_world(3, count_bytes, (void *)hosts, STRINGS("TUTTI_COMPRESS=int8"), .placement = "012",
              .hosts = hosts);
}

/* ---- Settings ---- */

PROCESS_TEST(compression, is_refused_beside_reproducible)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.settings = STRINGS("compress=fp8", "reproducible=y");
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_CONFIG, "TUTTI_COMPRESS=fp8");
    EXPECT_CONTAINS(tutti_last_error(), "TUTTI_REPRODUCIBLE");
}

static void differ(int rank, int size, void *argument)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)size, (void)argument;
    config.settings = STRINGS(rank == 0 ? "compress=int8" : "compress=none");
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_CONFIG, "TUTTI_COMPRESS");
}

TEST(compression, is_team_wide)
{
    run_ranks(2, differ, .placement = "01");
}

static void lack_the_kernel(int rank, int size, void *argument)
{
    float *data = scratch_memory(LEAST_BYTES);

    (void)size, (void)argument;
    join_world();

    interpreter_t *interpreter = &team_of(tutti_world())->engine.interpreter;
    static tutti_ec_t lacking;

    lacking = *interpreter->ec;
    lacking.fold_compressed = rank == 1 ? NULL : lacking.fold_compressed;
    interpreter->ec = interpreter->memory->contexts.host.ec = &lacking;
    EXPECT(tutti_allreduce(tutti_world(), data, data, LEAST_BYTES / 4, TUTTI_FLOAT32, TUTTI_SUM) <
           0);
    EXPECT_CONTAINS(tutti_last_error(), "ec/cpu cannot compress");
    tutti_finalize();
}

TEST(compression, an_executor_that_cannot_fails_the_call_on_every_rank)
{
    run_ranks(2, lack_the_kernel, .environment = STRINGS("TUTTI_COMPRESS=int8"), .placement = "01");
}

TEST(compression, explain_prices_it_and_bench_allows_for_it)
{
    const char *const *setting = STRINGS("TUTTI_COMPRESS=int8");
    outcome_t explained = run_command(STRINGS(TUTTI_COMMAND, "explain", "allreduce", "--ranks", "4",
                                              "--hosts", "4", "--bytes", "16MiB"),
                                      .environment = setting);

    EXPECT_EXIT(explained, 0);
    EXPECT_CONTAINS(explained.out, "as a sum in int8");
    EXPECT_CONTAINS(explained.out, "6.38 MiB"); /* 34 / 128 of 24 MiB */

    outcome_t timed = run_command(
        STRINGS(TUTTI_COMMAND, "run", "-n", "2", "sh", "-c",
                "TUTTI_HOST_ID=$TUTTI_RANK exec \"$0\" bench allreduce -b 16k -e 128k -n 1 -w 0",
                TUTTI_COMMAND),
        .environment = setting);

    EXPECT_EXIT(timed, 0);
    EXPECT_CONTAINS(timed.out, "0 OK");
}
