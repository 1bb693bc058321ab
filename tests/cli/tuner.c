/* `tutti tune`: its decisions on made-up times, and the command, mostly on a simulated clock. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../contrib/cli/tune/tune.h"
#include "harness/harness.h"
#include "select/tune.h"

#define SIMULATED_TUTTI (BUILD_DIR "/tests/mocks/simulated_tutti")
#define TUNE(ranks, ...)                                                                           \
    STRINGS(TUTTI_COMMAND, "run", "-n", ranks, SIMULATED_TUTTI, "tune", __VA_ARGS__)
#define FAST_RING "SIMULATED_FAST=allreduce:@ring"

/* ---- Decisions ---- */

typedef struct {
    double speed, noise, drift; /* of the last candidate; as a part of a time; from turn to turn */
    int rounds, count;
    unsigned short seed[3];
} machine_t;

static void run_once(tune_cell_t *cell, machine_t *machine)
{
    timed_candidate_t candidates[8] = {{.name = "usual"}};
    double pace = 1;

    for (int round = 0; round < machine->rounds; round++)
        for (int place = 0; place < machine->count; place++) {
            int i = candidate_at(round, place, machine->count);
            double hiccup = erand48(machine->seed) < machine->noise / 10 ? 20 : 1;

            pace *= 1 + machine->drift;
            candidates[i].seconds[candidates[i].rounds++] =
                pace * hiccup * (1 + machine->noise * erand48(machine->seed)) /
                (i == machine->count - 1 ? machine->speed : 1);
        }
    strcpy(candidates[machine->count - 1].name, "last");
    cell_judge(cell, candidates, machine->count);
}

static int kept_of_a_thousand(double speed, double noise, double drift)
{
    machine_t machine = {speed, noise, drift, .seed = {1, 2, 3}};
    int kept = 0;

    for (int i = 0; i < 1000; i++) {
        tune_cell_t cell = {0};

        machine.rounds = 11;
        machine.count = 8;
        run_once(&cell, &machine);
        machine.rounds = MOST_ROUNDS;
        machine.count = 2;
        if (cell.state == CELL_PROMISING)
            run_once(&cell, &machine);
        kept += cell.state == CELL_KEPT;
    }
    return kept;
}

TEST(tuner, keeps_nothing_that_is_within_the_noise)
{
    EXPECT_EQUAL(kept_of_a_thousand(1, 0.05, 0), 0);
    EXPECT_EQUAL(kept_of_a_thousand(1, 1, 0), 0);
    EXPECT_EQUAL(kept_of_a_thousand(1.02, 0, 0), 0);
    EXPECT_EQUAL(kept_of_a_thousand(0.8, 0.3, 0), 0);
}

TEST(tuner, is_not_fooled_by_drift)
{
    EXPECT_EQUAL(kept_of_a_thousand(1, 0.01, -0.1), 0);
    EXPECT_EQUAL(kept_of_a_thousand(1, 0.01, 0.1), 0);
    EXPECT_EQUAL(kept_of_a_thousand(1.2, 0, 0.01), 1000);
}

TEST(tuner, finds_a_real_gain_through_noise_and_hiccups)
{
    EXPECT_EQUAL(kept_of_a_thousand(1.05, 0, 0), 1000);
    EXPECT(kept_of_a_thousand(1.3, 0.2, 0) > 950);
}

TEST(tuner, needs_enough_rounds_to_rule_out_luck)
{
    tune_cell_t cell = {0};

    run_once(&cell, &(machine_t){2, .rounds = FEWEST_ROUNDS - 1, .count = 3});
    EXPECT_EQUAL(cell.state, CELL_UNBEATEN);
    run_once(&cell, &(machine_t){2, .rounds = FEWEST_ROUNDS, .count = 3});
    EXPECT_EQUAL(cell.state, CELL_PROMISING);
    EXPECT_TEXT(cell.better, "last");
    run_once(&cell, &(machine_t){1.25, .rounds = FEWEST_ROUNDS, .count = 2});
    EXPECT(cell.state == CELL_KEPT && cell.gain == 1.25);
}

TEST(tuner, gives_up_only_on_what_is_far_or_always_behind)
{
    const timed_candidate_t usual = {.seconds = {1, 1, 1}, .rounds = 3};

    EXPECT(is_far_slower(&usual, &(timed_candidate_t){.seconds = {6}, .rounds = 1}));
    EXPECT(!is_far_slower(&usual, &(timed_candidate_t){.seconds = {2, 9}, .rounds = 2}));
    EXPECT(is_far_slower(&usual, &(timed_candidate_t){.seconds = {2, 9, 1.1}, .rounds = 3}));
    EXPECT(!is_far_slower(&usual, &(timed_candidate_t){.seconds = {2, 9, 0.9}, .rounds = 3}));
}

TEST(tuner, asks_more_of_a_plan_that_rounds_a_small_float_again)
{
    for (int usual = 19; usual <= 22; usual += 3) {
        timed_candidate_t pair[] = {{.rounds = 7}, {.rounds = 7, .handicap = 2}};
        tune_cell_t cell = {0};

        for (int round = 0; round < 7; round++) {
            pair[0].seconds[round] = usual;
            pair[1].seconds[round] = 10;
        }
        cell_judge(&cell, pair, 2);
        EXPECT_EQUAL(cell.state, usual > 20 ? CELL_PROMISING : CELL_UNBEATEN);
        EXPECT(cell.gain == (usual > 20 ? 2.2 : 0));
    }
}

/* A letter is a kept algorithm, and '?' one that had no second run. Sizes double from 4. */
static const char *rules_for(tutti_collective_t collective, const char *winners)
{
    cells_t cells = {scratch_memory(strlen(winners) * sizeof(tune_cell_t)), (int)strlen(winners)};
    const char *rules = "";
    char rule[RULE_MAX];

    for (int i = 0; i < cells.count; i++)
        cells.items[i] = (tune_cell_t){.row.collective = tutti_collective_info(collective),
                                       .row.dtype = TUTTI_FLOAT32,
                                       .row.memory = TUTTI_MEMORY_HOST,
                                       .bytes = (size_t)4 << i,
                                       .state = winners[i] == '?' ? CELL_PROMISING : CELL_KEPT,
                                       .better = {winners[i]}};
    cells_settle(&cells);
    for (int next = 0; cells_next_rule(&cells, &next, rule);)
        rules = scratch_text("%s%s#", rules, rule);
    return rules;
}

TEST(tuner, words_only_what_was_confirmed)
{
    EXPECT_TEXT(rules_for(TUTTI_BCAST, "aab?b?????c"),
                "bcast:0-12:host:@a#bcast:12-24:host:@b#bcast:48-96:host:@b#bcast:3k-6k:host:@c#");
    EXPECT_TEXT(rules_for(TUTTI_BARRIER, "a"), "barrier:host:@a#");
    EXPECT_TEXT(rules_for(TUTTI_ALLTOALLV, "aaa"), "alltoallv:host:@a#");
    EXPECT_TEXT(rules_for(TUTTI_ALLTOALLV, "aa?"), "");
    EXPECT_TEXT(rules_for(TUTTI_ALLTOALLV, "abb"), "");
}

/* Neighbouring sizes never have the same winner, so each takes a rule of its own. */
TEST(tuner, writes_no_more_than_a_job_reads)
{
    enum { SIZES = 29 /* up to 1 GiB */ };
    static const tutti_dtype_t dtypes[] = {TUTTI_FLOAT32, TUTTI_BFLOAT16, TUTTI_FLOAT16,
                                           TUTTI_FLOAT8_E4M3, TUTTI_FLOAT8_E5M2};
    const tutti_collective_info_t *info;
    cells_t cells = {scratch_memory(sizeof(tune_cell_t[TUTTI_MAX_COLLECTIVES][5][SIZES])), 0};
    char rule[RULE_MAX], *text = scratch_memory(1 << 20), *end = text;
    tune_t tune;

    for (int row = 0; (info = tutti_collective_info(row)); row++)
        for (int i = 0; !info->point_to_point && i < (info->reduces ? 5 : 1) * SIZES; i++) {
            tune_cell_t *cell = &cells.items[cells.count++];

            *cell = (tune_cell_t){.row = {.collective = info,
                                          .dtype = dtypes[i / SIZES],
                                          .memory = TUTTI_MEMORY_HOST},
                                  .bytes = (size_t)4 << i % SIZES,
                                  .state = CELL_KEPT};
            sprintf(cell->better, "hier_leader_knomial/%d", 2 + i % 2);
        }
    cells_settle(&cells);
    for (int next = 0; cells_next_rule(&cells, &next, rule);)
        end += sprintf(end, "%s#", rule);
    EXPECT_OK(tune_parse(&tune, "TUTTI_TUNED_CHOICES", text, "the test", 4));
    EXPECT(tune.rules.count > 20 * SIZES);
    tune_free(&tune);
}

/* ---- The command ---- */

static const char *output(void)
{
    return scratch_text("%s/tuned.cfg", scratch_directory());
}

static const char *files_left(void)
{
    return run_command(STRINGS("ls", "-A", scratch_directory())).out;
}

#define tune_allreduce(...)                                                                        \
    run_command(TUNE("2", "allreduce", "-d", "float32", "-b", "512", "-e", "4k", "-o", output(),   \
                     "--overwrite"),                                                               \
                .environment = STRINGS(__VA_ARGS__))

TEST(tuner, writes_a_confirmed_gain_that_a_job_then_takes)
{
    outcome_t tune = tune_allreduce(FAST_RING, "TUTTI_SELF_COPY=ec", "TUTTI_TOKEN=secret");
    outcome_t job = run_command(
        STRINGS(TUTTI_COMMAND, "run", "-n", "2", TUTTI_COMMAND, "bench", "allreduce", "-e", "8"),
        .environment =
            STRINGS(scratch_text("TUTTI_CONFIG_FILE=%s", output()), "TUTTI_LOG_LEVEL=info"));

    EXPECT_EXIT(tune, 0);
    EXPECT_CONTAINS(tune.out,
                    "Changed 2. The gain in the second run is 2.00 on those, and 1.41 on");
    EXPECT_CONTAINS(tune.err, "%  first run: allreduce 512\n");
    EXPECT_CONTAINS(read_file(output()), "[\n    \"allreduce:768-3k:host:@ring\"\n];");
    EXPECT_CONTAINS(read_file(output()), "# Environment: TUTTI_SELF_COPY=ec\n");
    EXPECT(!strstr(read_file(output()), "TOKEN"));
    EXPECT_TEXT(files_left(), "tuned.cfg\n");
    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.err, "ring from 768, ");
}

/* The fast counts have other sizes in each datatype. */
TEST(tuner, gives_each_small_float_its_own_choices)
{
    outcome_t tune = run_command(TUNE("2", "allreduce", "-b", "256", "-e", "2k", "-o", output()),
                                 .environment = STRINGS("SIMULATED_FAST=allreduce:@two_shot"));
    outcome_t job = run_command(
        STRINGS(TUTTI_COMMAND, "explain", "allreduce", "-n", "2", "-b", "2k", "--dtype", "bf16"),
        .environment = STRINGS(scratch_text("TUTTI_CONFIG_FILE=%s", output())));

    EXPECT_EXIT(tune, 0);
    EXPECT_CONTAINS(read_file(output()), "\"allreduce:768-3k:host:@two_shot\"");
    EXPECT_CONTAINS(read_file(output()), "\"allreduce:384-1536:host:float16:@two_shot\"");
    EXPECT_CONTAINS(read_file(output()), "\"allreduce:192-768:host:float8_e5m2:@two_shot\"");
    EXPECT_CONTAINS(job.out, "one_shot               basic    1001");
}

TEST(tuner, keeps_what_it_finds_for_a_compressed_sum_from_other_datatypes)
{
    tune_cell_t items[2] = {{.bytes = 16 << 10}, {.bytes = 32 << 10, .compressed = true}};
    char rule[RULE_MAX];
    int next = 0;

    for (tune_cell_t *cell = items; cell != items + 2; cell++) {
        cell->row = (bench_case_t){tutti_collective_info(TUTTI_ALLREDUCE), TUTTI_FLOAT32,
                                   .memory = TUTTI_MEMORY_HOST};
        cell->state = CELL_KEPT;
        strcpy(cell->better, "ring");
    }
    EXPECT(cells_next_rule(&(cells_t){items, 2}, &next, rule));
    EXPECT_TEXT(rule, "allreduce:12k-24k:host:@ring");
    EXPECT(cells_next_rule(&(cells_t){items, 2}, &next, rule));
    EXPECT_TEXT(rule, "allreduce:24k-48k:host:float32:@ring");
}

TEST(tuner, rounds_a_small_float_once_on_a_host)
{
    EXPECT_EXIT(run_command(TUNE("2", "allreduce", "-d", "BF16, half", "-b", "1k", "-e", "1k", "-o",
                                 output()),
                            .environment = STRINGS(FAST_RING)),
                0);
    EXPECT_CONTAINS(read_file(output()), "tuned_choices = [\n];");
}

TEST(tuner, drops_a_gain_that_the_second_run_does_not_show)
{
    outcome_t tune = tune_allreduce("SIMULATED_LUCKY=allreduce:@ring");

    EXPECT_CONTAINS(tune.err, "second run");
    EXPECT_CONTAINS(tune.out, "Changed none");
    EXPECT_CONTAINS(read_file(output()), "tuned_choices = [\n];");
    EXPECT_EXIT(run_command(STRINGS(TUTTI_COMMAND, "explain", "barrier", "--ranks", "2"),
                            .environment = STRINGS(scratch_text("TUTTI_CONFIG_FILE=%s", output()))),
                0);
}

TEST(tuner, leaves_to_the_user_what_tutti_tune_decides)
{
    outcome_t tune = tune_allreduce(FAST_RING, "TUTTI_TUNE=allreduce:0-2k:@two_shot");

    EXPECT_CONTAINS(tune.out, "In 2 there was no choice");
    EXPECT_CONTAINS(read_file(output()), "\"allreduce:1536-3k:host:@ring\"");
}

TEST(tuner, keeps_the_users_settings_and_replaces_its_own)
{
    const char *own = "# mine\r\ntimeout = 90s # no last newline";
    const char *mine = scratch_file("mine.cfg", own);
    struct stat file;

    EXPECT_EQUAL(chmod(mine, 0600), 0);
    EXPECT_EXIT(tune_allreduce(FAST_RING, scratch_text("TUTTI_CONFIG_FILE=%s", mine)), 0);
    EXPECT(stat(output(), &file) == 0 && (file.st_mode & ACCESSPERMS) == 0600);
    scratch_file("tuned.cfg", scratch_text("%sreproducible = false;\n", read_file(output())));
    EXPECT_EXIT(tune_allreduce(scratch_text("TUTTI_CONFIG_FILE=%s", output())), 0);
    EXPECT_CONTAINS(read_file(output()), scratch_text("%s\nreproducible = false;\n# Begin", own));
    EXPECT(!strstr(read_file(output()), "@ring"));

    scratch_file("mine.cfg", "tuned_choices = \"@ring\";");
    EXPECT_CONTAINS(tune_allreduce(scratch_text("TUTTI_CONFIG_FILE=%s", mine)).err,
                    "remove those settings first");
}

TEST(tuner, stays_within_its_time_on_a_slow_team)
{
    outcome_t tune = run_command(TUNE("2", "-t", "2s", "-o", output()));

    EXPECT_EXIT(tune, 0);
    EXPECT_CONTAINS(tune.out, ", in 2 s.");
    EXPECT_CONTAINS(tune.out, "the time was too short");
    EXPECT(!strstr(tune.out, "Measured 0 "));
}

TEST(tuner, tunes_every_collective_on_the_real_clock)
{
    outcome_t tune = run_tutti("run", "-n", "3", TUTTI_COMMAND, "tune", "-t", "700ms", "-b", "1k",
                               "-e", "1k", "-o", output());

    EXPECT_EXIT(tune, 0);
    EXPECT_CONTAINS(tune.out, " of 40 cases for 3 ranks on 1 host");
    EXPECT_EXIT(run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "3", TUTTI_COMMAND, "bench",
                                    "allreduce", "-b", "1k", "-e", "1k"),
                            .environment = STRINGS(scratch_text("TUTTI_CONFIG_FILE=%s", output()))),
                0);
}

TEST(tuner, refuses_an_existing_file_before_it_measures)
{
    outcome_t tune = run_command(TUNE("2", "-o", scratch_file("tuned.cfg", "precious")));

    EXPECT_EXIT(tune, 2);
    EXPECT_CONTAINS(tune.err, "exists; name another file, or pass --overwrite");
    EXPECT(!strstr(tune.err, "first run"));
    EXPECT_TEXT(read_file(output()), "precious");
}

TEST(tuner, leaves_no_trace_of_a_run_that_was_cut_short)
{
    EXPECT(tune_allreduce("SIMULATED_END=death").status != 0);
    EXPECT_TEXT(files_left(), "");
    scratch_file("tuned.cfg", "precious");
    EXPECT_EXIT(tune_allreduce("SIMULATED_END=interrupt"), 130);
    EXPECT_TEXT(files_left(), "tuned.cfg\n");
    EXPECT_TEXT(read_file(output()), "precious");
}

TEST(tuner, draws_a_bar_on_the_launchers_terminal)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    char shown[4096] = "";

    if (terminal < 0 || unlockpt(terminal) != 0)
        test_skip("there are no pseudo-terminals here");
    EXPECT_EXIT(run_command(STRINGS("sh", "-c", "exec \"$@\" 2>\"$0\"", ptsname(terminal),
                                    TUTTI_COMMAND, "run", "-n", "2", SIMULATED_TUTTI, "tune",
                                    "allreduce", "-dfloat", "-e", "8", "-o", output()),
                            .environment = STRINGS("TERM=xterm")),
                0);
    for (ssize_t used = 0, more; (more = read(terminal, shown + used, 4095 - used)) > 0;)
        used += more;
    close(terminal);
    EXPECT_CONTAINS(shown, "\r[##########              ]  45%  first run: allreduce 8");
    EXPECT(!strchr(shown, '\n'));
}

TEST(tuner, refuses_bad_arguments)
{
    static const char *const cases[][3] = {
        {"-t", "0", "a time such as"},
        {"-t", "soon", "a time such as"},
        {"-t", "inf", "at most 24h"},
        {"-b2k", "-e1k", "more than -e"},
        {"bcast,send", "-t1", "\"send\""},
        {"-dhalf,int8", "-t1", "\"int8\""},
        {"--fast", "-t1", "tutti tune --help"},
        {"All_Reduce, ", "-t 1 MIN", "tutti run -n 2 tutti tune"}};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        outcome_t tune = run_tutti("tune", cases[i][0], cases[i][1]);

        EXPECT_EXIT(tune, 2);
        EXPECT_CONTAINS(tune.err, cases[i][2]);
    }
    EXPECT_CONTAINS(run_command(TUNE("2", "--overwrite", "-o", scratch_directory())).err, "folder");
    EXPECT_CONTAINS(run_command(TUNE("2", "alltoall", "-e", "4")).err, "-e is too small");
}
