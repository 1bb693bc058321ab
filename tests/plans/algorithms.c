/* The stock algorithms: right, small, and frugal in a team of any size. */
#include <glob.h>

#include "plans/stock.h"

static const char *source_of(const tutti_algorithm_t *algorithm)
{
    return read_file(scratch_text(SOURCE_DIR "/components/cl/algorithms/%s/%s.c",
                                  tutti_collective_name(algorithm->collective),
                                  algorithm->component.name));
}

/* `tutti check` goes further, but takes too long under a sanitizer. */
static void is_proved_on_small_teams(const void *algorithm)
{
    coverage_t coverage = {0};

    EXPECT_OK(check_algorithm(algorithm, 8, &coverage));
    EXPECT_EQUAL(coverage.largest_run, 8);
}

static void is_short_and_knows_only_the_plan(const void *algorithm)
{
    const char *source = source_of(algorithm), *include = strstr(source, "#include");
    int lines = 0;

    for (const char *at = source; *at; at++)
        lines += *at == '\n';
    EXPECT_THAT(lines < 80, "it has %d lines", lines);
    EXPECT(strncmp(source, "/* ", 3) == 0);
    EXPECT(include && include == strstr(source, "#include <tutti/algorithm.h>"));
    EXPECT(!strstr(include + 1, "#include"));
    for (const char *const *word =
             STRINGS("in-place", "in_place", "loopback", "memory", "memcpy", "dtype");
         *word; word++)
        EXPECT_THAT(!strcasestr(source, *word), "it speaks of %s", *word);
}

static void expect_frugal(const tutti_candidate_t *candidate, int size)
{
    int steps_per_round = 4 + 2 * candidate->parameter, rounds = -1;
    const int ranks[] = {0, size / 2, size - 1};
    tutti_plan_t plan = {0};

    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        EXPECT_OK(plan_build(&plan, candidate, ranks[i], size, size - 1));
        rounds = i == 0 ? plan.rounds : rounds;
        EXPECT_EQUAL(plan.rounds, rounds);
        EXPECT(plan.steps.count <= (size_t)steps_per_round * rounds);
    }
    plan_free(&plan);
    if (tutti_filter_allows("direct,one_shot,two_shot,scatter_gather", candidate->name))
        EXPECT(rounds <= 2);
    else if (tutti_filter_allows("^ring,neighbor,pairwise", candidate->name))
        EXPECT(rounds <= 2 * __builtin_ctz(TUTTI_MAX_TEAM_SIZE));
}

static void has_steps_in_step_with_its_rounds(const void *argument)
{
    const tutti_algorithm_t *algorithm = argument;
    tutti_candidate_t candidate = check_candidate_of(algorithm, algorithm->collective);

    expect_frugal(&candidate, 100000);
    candidate.parameter = algorithm->parameter.maximum;
    expect_frugal(&candidate, TUTTI_MAX_TEAM_SIZE);
}

TEST_GENERATOR(for_each_algorithm)
{
    for (const tutti_algorithm_t *const *stock = stock_algorithms(); *stock; stock++) {
        const char *collective = tutti_collective_name((*stock)->collective);
        const char *name = (*stock)->component.name;

#define ADD(test) test_add(test, *stock, "algorithm." #test "/%s/%s", collective, name)
        ADD(is_proved_on_small_teams);
        ADD(is_short_and_knows_only_the_plan);
        ADD(has_steps_in_step_with_its_rounds);
    }
}

TEST(algorithms, every_file_is_in_the_module)
{
    size_t count = 0;
    glob_t files;

    while (stock_algorithms()[count])
        count++;
    EXPECT_EQUAL(glob(SOURCE_DIR "/components/cl/algorithms/*/*.c", 0, NULL, &files), 0);
    EXPECT_EQUAL(files.gl_pathc, count);
    globfree(&files);
}

TEST(algorithms, each_reduction_has_a_single_fold_for_any_size)
{
    bool served[TUTTI_MAX_COLLECTIVES] = {0};

    for (const tutti_algorithm_t *const *stock = stock_algorithms(); *stock; stock++)
        served[(*stock)->collective] |= ((*stock)->claims & TUTTI_SINGLE_FOLD) &&
                                        !(*stock)->restrictions && !(*stock)->max_size;
    for (int collective = 0; collective < collective_count; collective++)
        EXPECT(served[collective_info[collective].plain] == collective_info[collective].reduces);
}
