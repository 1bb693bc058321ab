/* `tutti check`, as a user runs it. */
#include "plans/stock.h"

#define CARELESS_DIR BUILD_DIR "/tests/plans/.libs"

static const char diagnosis[] = "BROKEN  allgather algorithm \"careless\", team size 64, rank 0, "
                                "round 38: the plan ends, and block 1 of DST was never written\n";

TEST(check, proves_every_stock_algorithm_up_to_1024_ranks_and_the_hierarchy)
{
    if (SANITIZED)
        test_skip("it takes a minute under a sanitizer, where the small teams stand for it");

    outcome_t outcome = run_command(STRINGS(TUTTI_COMMAND, "check"), .deadline = 300);
    const char *at = outcome.out;

    EXPECT_EXIT(outcome, 0);
    for (const tutti_algorithm_t *const *stock = stock_algorithms(); *stock; stock++) {
        EXPECT_CONTAINS(at, "teams of up to 1024 ranks");
        at = strstr(at, "teams of up to 1024 ranks") + 1;
    }
    for (const char *const *name =
             STRINGS("barrier", "allreduce", "allgather", "reduce_scatter", "bcast");
         *name; name++)
        EXPECT_CONTAINS(at, scratch_text("ok      %-14s hier ", *name));
}

TEST(check, names_where_a_module_breaks)
{
    outcome_t outcome = run_tutti("check", CARELESS_DIR "/careless.so");

    EXPECT_EXIT(outcome, 1);
    EXPECT_TEXT(outcome.out, diagnosis);
    EXPECT_TEXT(outcome.err, "tutti check: broken algorithms: 1 of 1\n");
}

TEST(check, takes_a_path_without_a_slash)
{
    outcome_t outcome =
        run_command(STRINGS("env", "-C", (CARELESS_DIR), TUTTI_COMMAND, "check", "careless.so"));

    EXPECT_TEXT(outcome.out, diagnosis);
}

static void expect_refusal(const char *path, const char *why)
{
    outcome_t outcome = run_tutti("check", path);

    EXPECT_EXIT(outcome, 1);
    EXPECT_CONTAINS(outcome.err, path);
    EXPECT_CONTAINS(outcome.err, why);
}

TEST(check, refuses_what_is_no_module_of_algorithms)
{
    expect_refusal("missing.so", "No such file");
    expect_refusal(scratch_directory(), "not a regular file");
    expect_refusal(scratch_file("ring.c", "int ring;\n"), "no shared library");
    expect_refusal(MODULE_DIR "/mc_cpu.so", "holds no algorithm");
    EXPECT_EXIT(run_tutti("check", "--fast"), 2);
}
