/* Every registered algorithm, in every self-copy mode, in place and not, between real processes. */
#include "harness/exercise.h"
#include "harness/forcing.h"
#include "team/team.h"

enum { MODES = 3, BY_MC = 0, BY_EC = 1, BY_LOOPBACK = 2 };

static const char *const modes[MODES] = {"self_copy=mc", "self_copy=ec", "self_copy=loopback"};

/* With slots of 4 KiB, the last count takes several tiles under any plan. */
static const size_t counts[] = {0, 1, 2, 13, 257, 3001};

static tutti_team_t *join_with(const tutti_algorithm_t *algorithm, const char *mode,
                               unsigned long constraints)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.settings = STRINGS(forcing(algorithm), mode, "tl.shm.slot_size=4k", "log_level=error");
    config.constraints = constraints;
    EXPECT_OK(tutti_init(&config));
    return tutti_world();
}

static const choice_t *choice_for(const tutti_team_t *team, tutti_collective_t collective,
                                  size_t count)
{
    const choice_t *choice;

    EXPECT_OK(selection_choose(
        team_of(team)->selection,
        &(selected_call_t){collective, count, TUTTI_INT32, .memory = TUTTI_MEMORY_AUTO}, &choice));
    return choice;
}

static void run_form(tutti_team_t *team, const tutti_algorithm_t *algorithm,
                     tutti_collective_t collective, int mode)
{
    int size = tutti_team_size(team), turn = mode;

    if (size > 1)
        EXPECT_TEXT(choice_for(team, collective, 257)->candidate.name, algorithm->component.name);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (int in_place = 0; in_place < 2; in_place++, turn++)
            exercise(team, (exercise_t){collective, counts[i], turn % size, in_place,
                                        (size_t)turn % 7, (uint32_t)turn});
}

static void run_modes(int rank, int size, void *argument)
{
    const tutti_algorithm_t *algorithm = argument;

    (void)rank;
    for (int mode = 0; mode < MODES; mode++) {
        tutti_team_t *team = join_with(algorithm, modes[mode], 0);

        for (tutti_collective_t form = 0; tutti_collective_name(form); form++)
            if (!tutti_algorithm_refusal(algorithm, form, size))
                run_form(team, algorithm, form, mode);
        EXPECT_OK(tutti_finalize());
    }
}

static void gives_right_results(const void *algorithm)
{
    static const int sizes[] = {1, 2, 3, 4, 5, 6, 7, 8, 13};

    /* Under a sanitizer a process is slow to start, and the small teams stand for the others. */
    for (size_t i = 0; i < (SANITIZED ? 5 : COUNT_OF(sizes)); i++)
        run_ranks(sizes[i], run_modes, .argument = (void *)algorithm);
}

/* ---- Who moves the bytes ---- */

static size_t moved[MODES];
static tutti_mc_t real_mc;
static tutti_ec_t real_ec;
static tutti_tl_t real_tl;

static tutti_status_t count_mc(void *context, void *to, const void *from, size_t bytes,
                               unsigned hints)
{
    moved[BY_MC] += bytes;
    return real_mc.copy(context, to, from, bytes, hints);
}

static tutti_status_t count_ec(void *context, void *to, const void *from, size_t bytes,
                               unsigned hints)
{
    moved[BY_EC] += bytes;
    return real_ec.copy(context, to, from, bytes, hints);
}

static void count_send(void *context, tutti_transfer_t *transfer)
{
    moved[BY_LOOPBACK] += transfer->bytes;
    real_tl.send(context, transfer);
}

static void install_counters(tutti_team_t *team)
{
    static tutti_mc_t mc;
    static tutti_ec_t ec;
    static tutti_tl_t tl;
    interpreter_t *interpreter = &team_of(team)->engine.interpreter;
    route_t *loopback =
        &team_of(team)->info.routes.routes[team_of(team)->target.route_of[tutti_team_rank(team)]];

    mc = real_mc = *interpreter->mc;
    ec = real_ec = *interpreter->ec;
    tl = real_tl = *loopback->tl;
    EXPECT_TEXT(tl.component.name, "self");
    mc.copy = count_mc;
    ec.copy = count_ec;
    tl.send = count_send;
    interpreter->mc = &mc;
    interpreter->ec = &ec;
    loopback->tl = &tl;
    memset(moved, 0, sizeof moved);
}

/* What the plan copies, but for the rank's own block where the caller has put that in its place. */
static size_t bytes_to_copy(const tutti_team_t *team, exercise_t call)
{
    const tutti_collective_info_t *info = &collective_info[call.collective];
    int rank = tutti_team_rank(team);
    tutti_plan_t plan = {0};
    size_t blocks = 0;

    EXPECT_OK(plan_build(&plan, &choice_for(team, call.collective, call.count)->candidate, rank,
                         tutti_team_size(team), call.root));
    for (size_t i = 0; i < plan.steps.count; i++) {
        const tutti_step_t *step = &plan.steps.items[i].step;

        for (int k = 0; step->kind == TUTTI_STEP_COPY && k < step->to.count; k++) {
            int from = info->src == TUTTI_LAYOUT_OWN ? rank : plan_block(&plan, step->from, k);
            int to = info->dst == TUTTI_LAYOUT_OWN ? rank : plan_block(&plan, step->to, k);

            blocks += !(call.in_place && step->from.buffer == TUTTI_BUFFER_SRC &&
                        step->to.buffer == TUTTI_BUFFER_DST && from == to);
        }
    }

    size_t parts = info->dst == TUTTI_LAYOUT_VECTOR ? (size_t)plan.blocks : 1;
    plan_free(&plan);
    return blocks * call.count * sizeof(int32_t) / parts;
}

static void count_movers(int rank, int size, void *argument)
{
    static const struct {
        const char *mode;
        unsigned long constraints;
        int mover;
    } cases[] = {{"self_copy=ec", 0, BY_EC},
                 {"self_copy=mc", 0, BY_MC},
                 {"self_copy=auto", 0, BY_MC},
                 {"self_copy=loopback", 0, BY_LOOPBACK},
                 {"self_copy=ec", TUTTI_NO_DEVICE_WORK, BY_LOOPBACK}};
    const tutti_algorithm_t *algorithm = argument;
    size_t packed[2] = {0}; /* what the MC moves into and out of messages in every mode */

    (void)rank;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tutti_team_t *team = join_with(algorithm, cases[i].mode, cases[i].constraints);

        install_counters(team);
        for (int in_place = 0; in_place < 2; in_place++) {
            exercise_t call = {algorithm->collective, 3072, size - 1, in_place, 0, 1};
            size_t wanted[MODES] = {0};

            memset(moved, 0, sizeof moved);
            exercise(team, call);
            if (i == 0)
                packed[in_place] = moved[BY_MC];
            wanted[cases[i].mover] = bytes_to_copy(team, call);
            if (algorithm->collective == TUTTI_ALLGATHER)
                EXPECT_EQUAL(wanted[cases[i].mover], in_place ? 0 : call.count * sizeof(int32_t));
            EXPECT_EQUAL(moved[BY_MC], packed[in_place] + wanted[BY_MC]);
            EXPECT_EQUAL(moved[BY_EC], wanted[BY_EC]);
            EXPECT_EQUAL(moved[BY_LOOPBACK], wanted[BY_LOOPBACK]);
        }
        EXPECT_OK(tutti_finalize());
    }
}

static void copies_as_the_mode_says(const void *algorithm)
{
    run_ranks(4, count_movers, .argument = (void *)algorithm);
}

/* ---- Known traps ---- */

static void average(int rank, int size, void *argument)
{
    const tutti_algorithm_t *algorithm = argument;
    const char *collective = tutti_collective_name(algorithm->collective);
    double src[15 * 20], dst[20];

    for (int radix = 2; radix <= (algorithm->parameter.name ? 16 : 2); radix++) {
        tutti_team_t *team =
            join_with(algorithm,
                      algorithm->parameter.name ? scratch_text("algorithm.%s.%s.%s=%d", collective,
                                                               algorithm->component.name,
                                                               algorithm->parameter.name, radix)
                                                : "self_copy=auto",
                      0);
        tutti_call_t call = {sizeof call,   algorithm->collective,
                             TUTTI_FLOAT64, TUTTI_AVG,
                             .root = 3,     .src = src,
                             .dst = dst,    .count = 20};

        for (size_t i = 0; i < COUNT_OF(src); i++)
            src[i] = 2 * rank;
        EXPECT_OK(tutti_call(team, &call));
        for (size_t i = 0;
             i < COUNT_OF(dst) && (algorithm->collective != TUTTI_REDUCE || rank == 3); i++)
            EXPECT_THAT(dst[i] == size - 1, "radix %d gave %g", radix, dst[i]);
        EXPECT_OK(tutti_finalize());
    }
}

static void averages_once_on_15_ranks(const void *algorithm)
{
    run_ranks(15, average, .argument = (void *)algorithm);
}

static void two_doubles(int rank, int size, void *argument)
{
    tutti_team_t *team = join_with(argument, "self_copy=auto", 0);
    double data[2] = {rank + 1, 10 * rank};
    tutti_call_t call = {sizeof call, TUTTI_ALLREDUCE, TUTTI_FLOAT64, TUTTI_SUM,
                         .src = data, .dst = data,     .count = 2};
    tutti_request_t *request;

    EXPECT_OK(tutti_post(team, &call, &request));
    EXPECT_OK(tutti_request_wait(request));
    EXPECT(size == 4 && data[0] == 10 && data[1] == 60);
    EXPECT_OK(tutti_request_free(request));

    float mine[999], sum[999], all[4][999];
    for (size_t i = 0; i < COUNT_OF(mine); i++)
        mine[i] = 1.0F / (float)(3 + i + 7 * (size_t)rank) * (rank % 2 ? 1e4F : -1);
    EXPECT_OK(tutti_allreduce(team, mine, sum, COUNT_OF(sum), TUTTI_FLOAT32, TUTTI_SUM));
    EXPECT_OK(tutti_allgather(team, sum, all, COUNT_OF(sum), TUTTI_FLOAT32));
    for (int peer = 0; peer < size; peer++)
        assert_memory_equal(all[peer], sum, sizeof sum);
    EXPECT_OK(tutti_finalize());
}

static void sums_in_place_without_blocking_to_the_same_bits(const void *algorithm)
{
    run_ranks(4, two_doubles, .argument = (void *)algorithm);
}

#define ADD(test)                                                                                  \
    test_add(test, algorithm, "%s_%s." #test, tutti_collective_name(algorithm->collective),        \
             algorithm->component.name)

TEST_GENERATOR(add_algorithms)
{
    const tutti_algorithm_t *algorithm;

    for (int i = 0; (algorithm = nth_algorithm(i)); i++) {
        ADD(gives_right_results);
        ADD(copies_as_the_mode_says);
        if (collective_info[algorithm->collective].reduces &&
            !collective_info[algorithm->collective].prefix)
            ADD(averages_once_on_15_ranks);
        if (algorithm->collective == TUTTI_ALLREDUCE)
            ADD(sums_in_place_without_blocking_to_the_same_bits);
    }
}

static tutti_kernel_fn find_only_sums(void *context, tutti_dtype_t dtype, tutti_op_t op)
{
    return op == TUTTI_SUM || op == TUTTI_MAX ? real_ec.kernel(context, dtype, op) : NULL;
}

static void reduce_without_band(int rank, int size, void *argument)
{
    static tutti_ec_t ec;
    device_context_t *host = &team_of(tutti_world())->engine.interpreter.memory->contexts.host;
    void *memory;

    (void)rank;
    (void)size;
    (void)argument;
    ec = real_ec = *host->ec;
    ec.kernel = find_only_sums;
    host->ec = &ec;
    exercise(tutti_world(), (exercise_t){TUTTI_ALLREDUCE, 100000, .seed = 1});
    EXPECT_STATUS(tutti_mem_alloc(tutti_world(), 4096, &memory), TUTTI_ERR_UNSUPPORTED);
    EXPECT_CONTAINS(tutti_last_error(), "cannot band uint8");
}

TEST(vote, needs_its_op_of_the_ec_only_once_there_is_shared_memory)
{
    run_world(2, reduce_without_band);
}
