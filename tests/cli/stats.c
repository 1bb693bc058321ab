/* `tutti stats`, on lines that are written here, and on one real job. */
#include <unistd.h>

#include "harness/harness.h"

#define MINIMAL "{\"rank\":0,\"served\":{\"allreduce\":12},\"passed_on\":{}}"
#define EXPECT_LACKS(text, part) EXPECT_THAT(!strstr(text, part), "\"%s\" is in:\n%s", part, text)

/* Runs of blanks in its output become one. */
static outcome_t stats_of(const char *text, int status)
{
    outcome_t outcome = run_tutti("stats", scratch_file("stats", text));
    char *squeezed = scratch_text("%s", outcome.out), *end = squeezed;

    EXPECT_EXIT(outcome, status);
    for (const char *at = outcome.out; *at; at++)
        if (at[0] != ' ' || at[1] != ' ')
            *end++ = *at;
    *end = '\0';
    outcome.out = squeezed;
    return outcome;
}

/* A process with `waits` equal waits, and maybe one more. Its work comes in `parts` equal pauses,
 * or in short ones, beside one `pause`. Times are in seconds. */
typedef struct {
    int calls, waits, parts;
    double wait, one_wait, moving, work, run_delay, pause;
} sketch_t;

static const char *line_of(const char *job, int rank, int size, sketch_t of)
{
    double waiting = of.waits * of.wait + of.one_wait, part = of.parts ? of.work / of.parts : 0;

    return scratch_text(
        "{\"rank\":%d,\"size\":%d,\"job\":\"%s\",\"host\":\"node\",\"pid\":7,\"served\":{"
        "\"allreduce\":%d},\"bytes\":{\"allreduce\":2048},\"waiting_s\":{\"allreduce\":%g},"
        "\"moving_s\":{\"allreduce\":%g},\"elapsed_s\":%g,\"run_delay_s\":%g,\"long_waits\":{"
        "\"total_s\":%g,\"squares\":%g,\"longest_s\":%g},\"long_pauses\":{\"total_s\":%g,"
        "\"squares\":%g,\"longest_s\":%g}}\n",
        rank, size, job, of.calls ?: 100, waiting, of.moving,
        waiting + of.moving + of.work + of.pause + of.run_delay, of.run_delay, waiting,
        of.waits * of.wait * of.wait + of.one_wait * of.one_wait,
        of.one_wait > of.wait ? of.one_wait : of.wait, of.parts * part + of.pause,
        of.parts * part * part + of.pause * of.pause, of.pause > part ? of.pause : part);
}

/* Of a job in which the ranks of the mask are like `odd`. */
static const char *report_on(int size, unsigned odd_ranks, sketch_t odd, sketch_t usual)
{
    const char *text = "";

    for (int rank = size; rank-- > 0;)
        text = scratch_text("%s%s", text,
                            line_of("a", rank, size, odd_ranks >> rank & 1 ? odd : usual));
    return stats_of(text, 0).out;
}

static const sketch_t slow = {.work = 2}, kept_waiting = {.waits = 100, .wait = 0.01, .work = 1};

/* ---- The tables ---- */

TEST(stats, shows_where_the_time_went)
{
    EXPECT_TEXT(report_on(2, 2, (sketch_t){.moving = 0.5, .work = 1.5},
                          (sketch_t){.waits = 100, .wait = 0.01, .moving = 0.5, .work = 0.5}),
                "job a, 2 processes, 2.0 s from the first call to the last\n"
                " call, all ranks served bytes waiting moving\n"
                " allreduce 200 4.0 KiB 1.0 s 25% 1.0 s 25%\n\n"
                " rank served bytes waiting moving elsewhere\n"
                " 0 100 2.0 KiB 1.0 s 50% 500.0 ms 25% 500.0 ms 25%\n"
                " 1 100 2.0 KiB 0 us 0% 500.0 ms 25% 1.5 s 75%\n\n"
                " late: rank 1 (pid 7 on node) keeps the others waiting, for about 990.0 ms or 50% "
                "of their time\n");
}

TEST(stats, takes_the_least_that_a_line_has_and_ignores_what_it_does_not_know)
{
    EXPECT_TEXT(stats_of(MINIMAL "\n{\"rank\":1,\"served\":{\"allreduce\":3},\"passed_on\":{"
                                 "\"allreduce\":2,\"scan\":1},\"new\":[null]}",
                         0)
                    .out,
                "2 processes\n call, all ranks served passed on\n allreduce 15 2\n scan 0 1\n\n"
                " rank served passed on\n 0 12 0\n 1 3 3\n");
}

TEST(stats, tells_runs_apart_by_their_jobs_or_by_a_rank_that_comes_again)
{
    const char *out =
        stats_of(scratch_text("%s%s%s%s" MINIMAL "\n" MINIMAL "\n", line_of("a", 0, 2, slow),
                              line_of("b", 0, 3, slow), line_of("b", 1, 3, slow),
                              line_of("a", 1, 2, kept_waiting)),
                 0)
            .out;

    EXPECT_CONTAINS(out, "Run 1 of 4: job a, 2 processes");
    EXPECT_CONTAINS(out, "of their time\n\nRun 2 of 4: job b, 2 processes");
    EXPECT_CONTAINS(out, "note: no line from rank 2;");
    EXPECT_CONTAINS(out, "Run 4 of 4: 1 process\n");
}

TEST(stats, joins_several_files_and_its_input)
{
    outcome_t outcome = run_command(
        STRINGS(TUTTI_COMMAND, "stats", scratch_file("first", line_of("a", 0, 2, slow)), "-"),
        .input = line_of("a", 1, 2, kept_waiting));

    EXPECT_CONTAINS(outcome.out, "late: rank 0 ");
}

/* Work that grew with the square of the ranks or of the runs would miss the deadline. */
TEST(stats, takes_a_large_file)
{
    enum { LINES = 40000 };
    FILE *file = fopen(scratch_file("stats", ""), "w");

    for (int i = 0; i < LINES; i++)
        fprintf(file, "{\"rank\":%d,\"served\":{\"barrier\":1}}\n", i < LINES / 2 ? i : 0);
    fclose(file);

    const char *out = run_tutti("stats", scratch_text("%s/stats", scratch_directory())).out;
    EXPECT_CONTAINS(out, "Run 1 of 20001: 20000 processes\n");
    EXPECT_CONTAINS(out, "(19936 more, between");
}

/* ---- Who is named ---- */

TEST(stats, names_each_straggler_of_a_minority)
{
    const char *out = report_on(5, 1 << 1 | 1 << 3, slow, kept_waiting);

    EXPECT_CONTAINS(out, "\n\n late: rank 1 (");
    EXPECT_CONTAINS(out, "time\n late: rank 3 (");
    EXPECT_LACKS(out, "rank 4");
}

TEST(stats, names_a_straggler_of_few_calls_or_one_that_also_starts_late)
{
    sketch_t also_at_the_start = kept_waiting;

    also_at_the_start.one_wait = 60;
    EXPECT_CONTAINS(report_on(3, 4, slow, also_at_the_start), "late: rank 2 ");
    EXPECT_CONTAINS(report_on(3, 4, slow, (sketch_t){.waits = 5, .wait = 0.4}), "late: rank 2 ");
}

TEST(stats, a_long_setup_hides_no_straggler)
{
    sketch_t late = slow, waiting = kept_waiting;

    late.pause = waiting.pause = 60;
    EXPECT_CONTAINS(report_on(2, 1, late, waiting), "late: rank 0 ");
}

TEST(stats, one_long_pause_of_another_rank_hides_no_straggler)
{
    sketch_t late = slow, waiting = kept_waiting;

    late.one_wait = waiting.pause = 5;
    EXPECT_CONTAINS(report_on(2, 1, late, waiting), "late: rank 0 ");
}

TEST(stats, names_a_straggler_where_all_wait_for_the_network_too)
{
    EXPECT_CONTAINS(report_on(4, 4,
                              (sketch_t){.waits = 100, .wait = 0.03, .parts = 100, .work = 1.5},
                              (sketch_t){.waits = 100, .wait = 0.04, .parts = 100, .work = 0.5}),
                    "late: rank 2 ");
}

/* Only the root waits, as in a gather of small blocks. */
TEST(stats, names_the_one_slow_sender_to_a_root)
{
    sketch_t usual = {.parts = 100, .work = 0.2}, late = {.parts = 100, .work = 2};

    for (int is_alone = 0; is_alone < 2; is_alone++) {
        const char *text = line_of("a", 0, 4, (sketch_t){.waits = 100, .wait = 0.02});

        for (int rank = 1; rank < 4; rank++)
            text = scratch_text("%s%s", text,
                                line_of("a", rank, 4, is_alone && rank != 2 ? usual : late));
        EXPECT_CONTAINS(stats_of(text, 0).out,
                        is_alone ? "\n\n late: rank 2 " : "\n\n No rank stands out");
    }
}

static void nobody_is_named(const void *argument)
{
    const sketch_t *sketches = argument;

    for (int size = 2; size <= 4; size += 2)
        EXPECT_CONTAINS(report_on(size, 1, sketches[0], sketches[1]), "\n\n No rank stands out");
}

/* Rank 0 is the first sketch, and is cleared by one rule alone. */
TEST_GENERATOR(add_innocents)
{
    static const struct {
        const char *name;
        sketch_t sketches[2];
    } cases[] = {
        {"one_wait", {{.work = 5}, {.one_wait = 5}}},
        {"tiny_totals", {{.work = 0.01}, {.waits = 50, .wait = 0.0002}}},
        {"a_small_share", {{.work = 100}, {.waits = 100, .wait = 0.05, .work = 95}}},
        {"chance", {{.work = 1}, {.waits = 6, .wait = 0.05, .work = 0.7}}},
        {"waiting_in_turn",
         {{.waits = 400, .wait = 0.01, .work = 6}, {.waits = 600, .wait = 0.01, .work = 4}}},
        {"moving_more", {{.moving = 1, .work = 1}, {.waits = 100, .wait = 0.01, .work = 1}}},
        {"lacking_a_core", {{.work = 1, .run_delay = 1}, {.waits = 100, .wait = 0.01, .work = 1}}},
        {"work_that_nobody_waits_for", {{.parts = 100, .work = 3}, {.parts = 100, .work = 1}}},
        {"a_few_long_pauses", {{.parts = 3, .work = 3}, {.waits = 3, .wait = 1}}},
        {"standing_aside", {{.calls = 2, .work = 2}, {.waits = 100, .wait = 0.01, .work = 1}}}};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        test_add(nobody_is_named, cases[i].sketches, "stats.names_nobody_for_%s", cases[i].name);
}

/* Rank 2 naps before the first `naps` calls. */
static void nap_and_meet(int rank, int size, void *naps)
{
    (void)size;
    for (int i = 0; i < 12; i++) {
        if (rank == 2 && i < *(const int *)naps)
            usleep(360 * 1000 / *(const int *)naps);
        EXPECT_OK(tutti_barrier(tutti_world()));
    }
}

TEST(stats, names_the_straggler_of_a_real_job_and_not_a_rank_that_is_only_late_to_start)
{
    for (int naps = 1; naps <= 12; naps += 11) {
        const char *path = scratch_file("stats", "");

        run_world(4, nap_and_meet, &naps,
                  .environment = STRINGS(scratch_text("TUTTI_STATS=%s", path)));
        EXPECT_CONTAINS(run_tutti("stats", path).out,
                        naps == 1 ? "\n\n  No rank stands out" : "\n\n  late: rank 2 (pid ");
    }
}

/* ---- Files as they come ---- */

TEST(stats, takes_a_byte_order_mark_crlf_blank_lines_and_a_cut_last_line)
{
    outcome_t outcome = stats_of("\xef\xbb\xbf" MINIMAL "\r\n\r\n \t\n{\"rank\":1,\"serv", 0);

    EXPECT_TEXT(outcome.out, stats_of(MINIMAL, 0).out);
    EXPECT_CONTAINS(outcome.err, "line 4: the last line is cut off");
}

TEST(stats, names_each_bad_line_and_uses_the_rest)
{
    static const char *const lines[][2] = {
        {"hello", "it is not JSON"},
        {"{\"rank\":1,\"serv", "it is not JSON"},
        {"[1]", "it is no object with"},
        {"{\"rank\":1}", "it is no object with"},
        {"{\"rank\":-1,\"served\":{}}", "\"rank\" does not hold a whole number"},
        {"{\"rank\":2,\"size\":2,\"served\":{}}", "\"rank\" does not hold a number below"},
        {"{\"rank\":1,\"served\":[]}", "\"served\" does not hold an object"},
        {"{\"rank\":1,\"served\":{\"bcast\":\"1\"}}", "\"bcast\" does not hold a number"},
        {"{\"rank\":1,\"served\":{},\"elapsed_s\":1e300}", "\"elapsed_s\" does not hold a number"},
        {"{\"rank\":1,\"served\":{},\"host\":1}", "\"host\" does not hold text"}};

    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        outcome_t outcome = stats_of(scratch_text("\n%s\n" MINIMAL "\n", lines[i][0]), 2);

        EXPECT_CONTAINS(outcome.err, scratch_text("/stats\", line 2: %s", lines[i][1]));
        EXPECT_CONTAINS(outcome.out, "1 process\n");
    }
}

TEST(stats, says_why_it_has_nothing_to_show)
{
    static const char *const paths[][2] = {{"/dev/null", "there is no line in \"/dev/null\""},
                                           {"/dev/zero", "line 1: it is longer than 1 MiB"},
                                           {"/", "cannot read \"/\": Is a directory"},
                                           {"/dev/null/x", "cannot read \"/dev/null/x\""},
                                           {NULL, "name the file"}};

    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        outcome_t outcome = run_tutti("stats", paths[i][0]);

        EXPECT_EXIT(outcome, 2);
        EXPECT_CONTAINS(outcome.err, paths[i][1]);
    }
}

TEST(stats, text_from_the_file_stays_text)
{
    outcome_t outcome =
        stats_of("{\"rank\":0,\"job\":\"\\u001b[2J\",\"served\":{\"%s\\n\\u202e\":1}}\n"
                 "{\"rank\":0,\"served\":{\"\\u001b\":null}}\n\x1b[2J\n",
                 2);

    EXPECT_CONTAINS(outcome.out, "job \\x1b[2J, ");
    EXPECT_CONTAINS(outcome.out, " %s\\x0a\\xe2\\x80\\xae 1\n");
    EXPECT_LACKS(outcome.err, "\x1b");
}
