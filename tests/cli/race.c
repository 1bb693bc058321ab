/* The race's loop, on Tutti and on the floor: it runs, checks results, and fails on a wrong one. */
#include <sched.h>

#include "harness/harness.h"

#define ON_FLOOR (BUILD_DIR "/tests/cli/race_floor")
#define ON_TUTTI TUTTI_COMMAND, "run", "-n", "3", (BUILD_DIR "/tests/cli/race_tutti")
#define ALL "allreduce,allgather,reduce_scatter,alltoall,bcast"
#define MISALIGNED_AND_BRIEF "4", "brief"

static void require_two_cores(void)
{
    cpu_set_t cpus;

    EXPECT_EQUAL(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    if (CPU_COUNT(&cpus) < 2)
        test_skip("the race's floor needs two cores");
}

static void expect_rows(outcome_t race, int wanted)
{
    int rows = 0;

    EXPECT_EXIT(race, 0);
    EXPECT_TEXT(race.err, "");
    for (const char *line = race.out; *line; line = strchr(line, '\n') + 1, rows++)
        EXPECT(strtod(strchr(strchr(line, ' ') + 1, ' '), NULL) > 0);
    EXPECT_EQUAL(rows, wanted);
}

TEST(race, runs_on_tutti)
{
    expect_rows(run_command(STRINGS(ON_TUTTI, ALL, "8,4100", MISALIGNED_AND_BRIEF)), 10);
}

static void expect_floor(const char *way, const char *collectives, const char *sizes, int rows)
{
    expect_rows(
        run_command(STRINGS(ON_FLOOR, collectives, sizes, MISALIGNED_AND_BRIEF), STRINGS(way)),
        rows);
}

/* In a cell, in a buffer, in odd halves that just fit, with a last piece that fits a cell, and
 * round the ring. */
TEST(race, has_a_floor_that_is_right)
{
    require_two_cores();
    expect_floor("FLOOR_STREAMING", ALL, "56,60,131068,131076", 20);
    expect_floor("FLOOR_STREAMING", "bcast", "16800004", 1);
    expect_floor("FLOOR_STREAMING=1", ALL, "4100", 5);
    expect_floor("FLOOR_SINGLE_COPY=1", "allgather,alltoall,bcast", "4100", 3);
}

static void expect_wrong(outcome_t race, const char *message)
{
    EXPECT_EXIT(race, 1);
    EXPECT_CONTAINS(race.err, message);
    EXPECT_TEXT(race.out, "");
}

TEST(race, fails_on_a_wrong_result)
{
    char *names = scratch_text(ALL);

    for (const char *name; (name = strsep(&names, ","));)
        expect_wrong(
            run_command(STRINGS(ON_TUTTI, name, "12", MISALIGNED_AND_BRIEF), STRINGS("FAULTY=1")),
            scratch_text("rank 2: wrong %s result", name));
}

TEST(race, fails_on_a_block_in_the_place_of_another)
{
    expect_wrong(run_command(STRINGS(ON_TUTTI, "alltoall", "65536", MISALIGNED_AND_BRIEF),
                             STRINGS("MISPLACED=1")),
                 "rank 2: wrong alltoall result");
}

TEST(race, ends_both_ranks_of_a_floor_that_is_wrong)
{
    require_two_cores();
    expect_wrong(run_command(STRINGS(ON_FLOOR, "allgather", "12", MISALIGNED_AND_BRIEF),
                             STRINGS("FAULTY=1")),
                 "rank 1: wrong allgather result at 5 of 6");
}
