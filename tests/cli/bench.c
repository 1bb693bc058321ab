/* `tutti bench`: its sizes, its arithmetic, its check and its refusals. */
#include <jansson.h>
#include <math.h>

#include "harness/harness.h"

#define FAULTY_TUTTI (BUILD_DIR "/tests/mocks/faulty_tutti")
#define COUNTING_TUTTI (BUILD_DIR "/tests/cli/counting_tutti")
#define ONCE "-n", "1", "-w", "0"
#define run_bench(ranks, ...) run_tutti("run", "-n", ranks, TUTTI_COMMAND, "bench", __VA_ARGS__)

enum { SIZE, COUNT, TYPE, OP, ROOT, TIME, ALGBW, BUSBW, WRONG, IN_PLACE_WRONG = 12, COLUMNS };

/* One column of the table, with a blank between its cells. */
static const char *column(outcome_t bench, int wanted)
{
    char *lines = scratch_text("%s", bench.out), *cells = scratch_memory(strlen(lines) + 2);
    char *end = cells;

    for (char *line; (line = strsep(&lines, "\n"));) {
        int index = 0;

        if (*line == '#' || !*line)
            continue;
        for (char *cell; (cell = strtok_r(line, " ", &line));)
            if (index++ == wanted)
                end += sprintf(end, " %s", cell);
        EXPECT_EQUAL(index, COLUMNS);
    }
    return cells + 1;
}

static void expect_all_right(outcome_t bench)
{
    EXPECT_EXIT(bench, 0);
    EXPECT_CONTAINS(bench.out, "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : ");
    EXPECT_TEXT(bench.err, "");
}

static void is_right(const void *collective)
{
    outcome_t bench = run_bench("3", collective, "-b", "0", "-e", "72K", "-f", "42", "-r", "all",
                                "-n", "2", "-w", "1");

    expect_all_right(bench);
    EXPECT_CONTAINS(column(bench, WRONG), "0 0 0 0");
}

TEST(bench, works_on_shared_memory)
{
    outcome_t bench = run_bench("2", "allreduce", "-m", " Shared", "-b", "1M", "-e", "1M", ONCE);

    expect_all_right(bench);
    EXPECT_CONTAINS(bench.out, "# In shared memory");
    EXPECT_CONTAINS(run_tutti("bench", "bcast", "-m", "shared", "-e", "8", "--csv").out,
                    ",shared\n");
}

/* Past the first period of the inputs, and in the smallest block of a v form. */
static void catches_one_wrong_element(const void *collective)
{
    outcome_t bench = run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "2", FAULTY_TUTTI, "bench",
                                          collective, "-b", "64K", "-e", "64K", "-r", "1", ONCE),
                                  .environment = STRINGS("FAULTY_ELEMENT=3000"));

    EXPECT_EXIT(bench, 1);
    EXPECT_TEXT(column(bench, WRONG), "1");
    EXPECT_TEXT(column(bench, IN_PLACE_WRONG), strcmp(collective, "sendrecv") != 0 ? "1" : "N/A");
    EXPECT_CONTAINS(bench.out, "FAILED");
}

TEST_GENERATOR(for_each_collective)
{
    for (tutti_collective_t collective = TUTTI_ALLREDUCE; tutti_collective_name(collective);
         collective++) {
        const char *name =
            collective == TUTTI_SEND ? "sendrecv" : tutti_collective_name(collective);

        if (collective == TUTTI_RECV)
            continue;
        test_add(is_right, name, "bench.is_right/%s", name);
        test_add(catches_one_wrong_element, name, "bench.catches_one_wrong_element/%s", name);
    }
}

static void knows_every_datatype_and_op(const void *ranks)
{
    outcome_t bench =
        run_bench(ranks, "allreduce", "-d", "all", "-o", "all", "-b", "1K", "-e", "1K", ONCE);

    expect_all_right(bench);
    EXPECT_CONTAINS(column(bench, TYPE), "int8 uint8");
    EXPECT_CONTAINS(column(bench, OP), "sum prod min max avg band bor bxor land lor lxor");
    EXPECT_CONTAINS(column(bench, OP), "minloc maxloc user user_ordered minloc");
}

/* Nine ranks are more than a float8_e5m2 can count. */
TEST_GENERATOR(for_each_team_size)
{
    for (const char *const *ranks = STRINGS("1", "3", "9"); *ranks; ranks++)
        test_add(knows_every_datatype_and_op, *ranks, "bench.knows_every_datatype_and_op/%s",
                 *ranks);
}

TEST(bench, catches_a_wrong_element_of_every_datatype_and_op)
{
    outcome_t bench = run_tutti("run", "-n", "3", FAULTY_TUTTI, "bench", "allreduce", "-d", "all",
                                "-o", "all", "-b", "64", "-e", "64", ONCE);

    EXPECT_EXIT(bench, 1);
    EXPECT_CONTAINS(column(bench, WRONG), "1 1 1");
    EXPECT(!strchr(column(bench, WRONG), '0') && !strchr(column(bench, IN_PLACE_WRONG), '0'));
}

TEST(bench, says_when_it_checked_nothing)
{
    outcome_t bench = run_tutti("bench", "allreduce", "-e", "8", "-c", "0");

    EXPECT_TEXT(column(bench, WRONG), "N/A");
    EXPECT(!strstr(bench.out, "OK"));
}

TEST(bench, has_one_row_for_a_barrier)
{
    outcome_t bench = run_bench("2", "barrier", "-d", "all");

    EXPECT_EXIT(bench, 0);
    EXPECT_TEXT(column(bench, SIZE), "0");
    EXPECT(strtod(column(bench, TIME), NULL) > 0);
}

TEST(bench, steps_through_sizes_as_told)
{
    EXPECT_TEXT(column(run_tutti("bench", "bcast", "-e", "40"), SIZE), "8 16 32");
    EXPECT_TEXT(column(run_tutti("bench", "-b1k", "-e", "3 KiB", "-i", "1KB", "bcast"), SIZE),
                "1024 2048 3072");
    EXPECT_TEXT(column(run_tutti("bench", "All_Reduce", "--minbytes=0.5K", "--maxbytes", "9k",
                                 "--stepfactor=4", "--datatype=double", "-g", "1"),
                       COUNT),
                "64 256 1024");
}

TEST(bench, derives_its_bandwidths_from_the_time)
{
    outcome_t bench = run_bench("3", "allgather", "-b", "1000000", "-e", "1000000", ONCE);
    double algbw = 999996 / strtod(column(bench, TIME), NULL) / 1000;

    EXPECT_TEXT(column(bench, SIZE), "999996");
    EXPECT_TEXT(column(bench, COUNT), "83333");
    EXPECT(fabs(strtod(column(bench, ALGBW), NULL) - algbw) < 0.01 + algbw / 100);
    EXPECT(fabs(strtod(column(bench, BUSBW), NULL) - algbw * 2 / 3) < 0.01 + algbw / 100);
}

TEST(bench, alone_says_how_to_get_more_ranks)
{
    outcome_t bench = run_tutti("bench", "alltoall", "-e", "8");

    expect_all_right(bench);
    EXPECT_CONTAINS(bench.out, "tutti run -n 2 tutti bench alltoall");
}

TEST(bench, prints_json_that_agrees_with_its_csv_file)
{
    const char *path = scratch_file("old results.CSV", "replaced");
    outcome_t bench = run_bench("3", "allgather", "-b", "1000", "-e", "2000", "--json", "-J", path);
    json_t *all = json_loads(bench.out, 0, NULL), *results = json_object_get(all, "results");
    json_t *last = json_array_get(results, 3);
    double time = json_real_value(json_object_get(last, "time_us"));
    double bus = json_real_value(json_object_get(last, "busbw_gb_s"));
    const char *csv = read_file(path), *line = "\nallgather,3,1992,166,float32,,,true,";

    EXPECT_EXIT(bench, 0);
    EXPECT_EQUAL(json_array_size(results), 4);
    EXPECT_EQUAL(json_integer_value(json_object_get(last, "bytes")), 1992);
    EXPECT(json_is_true(json_object_get(last, "in_place")));
    EXPECT(json_is_null(json_object_get(last, "op")));
    EXPECT(fabs(1992 / time / 1000 * 2 / 3 / bus - 1) < 1e-4);
    EXPECT_CONTAINS(csv, "collective,ranks,bytes,count,datatype,op,root,in_place,time_us,"
                         "algbw_gb_s,busbw_gb_s,wrong,memory\nallgather,3,996,83,float32,,,false,");
    EXPECT_CONTAINS(csv, line);
    EXPECT(strtod(strstr(csv, line) + strlen(line), NULL) == time);
    json_decref(all);
}

TEST(bench, keeps_its_table_beside_a_file)
{
    const char *path = scratch_text("%s/results.json", scratch_directory());

    expect_all_right(run_bench("2", "sendrecv", "-e", "8", "--output_file", path));
    EXPECT_CONTAINS(read_file(path), "\"in_place\": false");
    EXPECT(!strstr(read_file(path), "\"in_place\": true"));
}

TEST(bench, counts_wrong_elements_in_csv)
{
    outcome_t bench = run_tutti("run", "-n", "2", FAULTY_TUTTI, "bench", "reduce", "-r", "1", "-b",
                                "64", "-e", "64", "--csv", ONCE);

    EXPECT_EXIT(bench, 1);
    EXPECT_CONTAINS(bench.out, ",1,host\nreduce,2,64,16,float32,sum,1,true,");
    EXPECT_CONTAINS(bench.err, "2 elements were wrong");
    EXPECT(!strchr(bench.out, '#'));
}

TEST(bench, takes_every_flag_of_nccl_tests_at_its_default)
{
    expect_all_right(run_bench("2", "all_reduce_perf", "-e8", "-t1", "-g1", "-m1", "-N1", "-p0",
                               "-z0", "-y0", "-T0", "-G0", "-C0", "-S0", "-a1", "-R0", "-x0", "-D0",
                               "-V16", "-M0", "-u0", "-I0", "-K0"));
    expect_all_right(run_bench("2", "sendrecv", "-e64K", "-f64", "--nthreads=1", "--agg_iters=3",
                               "--blocking=0", "--parallel_init=1", "--timeout=60", "--average=0",
                               "--memory=0"));
    EXPECT_TEXT(column(run_tutti("bench", "bcast", "-e16", "--run_cycles=2"), SIZE), "8 16 8 16");
}

/* Out of place and in place, five iterations each. Three barriers belong to every such run. */
TEST(bench, posts_and_waits_as_its_flags_say)
{
    static const char *const cases[][3] = {
        {"-m1", "-z2", "10 calls, 0 posts, 0 at once, 3 barriers\n"},
        {"-m4", "-z2", "0 calls, 40 posts, 4 at once, 3 barriers\n"},
        {"-m4", "-z0", "0 calls, 40 posts, 20 at once, 3 barriers\n"},
        {"-m4", "-z1", "40 calls, 0 posts, 0 at once, 43 barriers\n"},
        {"-m4", "-z3", "0 calls, 40 posts, 4 at once, 13 barriers\n"}};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        EXPECT_TEXT(run_command(STRINGS(COUNTING_TUTTI, "bench", "allreduce", "-e8", "-n5", "-w0",
                                        "-c0", cases[i][0], cases[i][1]))
                        .err,
                    cases[i][2]);
}

/* The mean, the median and the 99th percentile by the made-up clock, out of place. */
static const char *simulated_times(const char *ranks, const char *call_ns, const char *flag)
{
    outcome_t bench =
        run_command(STRINGS(TUTTI_COMMAND, "run", "-n", ranks, COUNTING_TUTTI, "bench", "allreduce",
                            "-e8", "-n200", "-w0", "-c0", "--json", flag),
                    .environment = STRINGS(scratch_text("CALL_NS=%s", call_ns)));
    json_t *all = json_loads(bench.out, 0, NULL);
    json_t *first = json_array_get(json_object_get(all, "results"), 0);
    const char *times = "";

    EXPECT_EXIT(bench, 0);
    for (const char *const *key = STRINGS("time_us", "median_us", "p99_us"); *key; key++) {
        json_t *time = json_object_get(first, *key);

        times = json_is_null(time) ? scratch_text("%s null", times)
                                   : scratch_text("%s %.3f", times, json_real_value(time));
    }
    json_decref(all);
    return times + 1;
}

TEST(bench, keeps_the_clock_out_of_the_times_of_short_calls)
{
    EXPECT_TEXT(simulated_times("1", "100", "-z2"), "0.120 0.100 1.100");
}

TEST(bench, takes_percentiles_as_its_flags_say)
{
    EXPECT_TEXT(simulated_times("1", "100", "-m4"), "0.100 0.100 0.100");
    EXPECT_TEXT(simulated_times("1", "100", "-z0"), "0.100 null null");
    EXPECT_TEXT(simulated_times("1", "100", "-z1"), "0.220 0.200 1.200");
    EXPECT_CONTAINS(simulated_times("1", "100", "-z3"), " 0.100 1.100");
    EXPECT_TEXT(simulated_times("2", "100", "-a3"), "0.240 0.200 2.200");
    EXPECT_TEXT(simulated_times("2", "100", "-a0"), "0.120 0.100 1.100");
}

/* The 50th call is the slow one, and the last. */
TEST(bench, takes_the_median_of_two_calls_between_them)
{
    outcome_t bench = run_command(
        STRINGS(COUNTING_TUTTI, "bench", "allreduce", "-e8", "-w48", "-n2", "--csv", "-I1"));

    EXPECT_CONTAINS(bench.out, ",6000.0,11000.0\n");
}

/* Rank 1's calls are long enough to bear the clock, and rank 0's are not. */
TEST(bench, repeats_its_calls_on_all_ranks_or_none)
{
    EXPECT_TEXT(simulated_times("2", "2000", "-a3"), "4.800 4.000 44.000");
}

TEST(bench, gives_percentiles_in_comments_and_on_request_in_csv)
{
    outcome_t bench = run_command(STRINGS(COUNTING_TUTTI, "bench", "allreduce", "-e8", "-n100"),
                                  .environment = STRINGS("TUTTI_TUNE=@ring"));

    EXPECT_TEXT(column(bench, SIZE), "8");
    EXPECT_CONTAINS(bench.out, "median        p99     median        p99  algorithm\n"
                               "#           8            2     float32    sum    -1"
                               "    1000.00   11000.00    1000.00   11000.00  ring\n#\n# Out of");
    bench =
        run_command(STRINGS(COUNTING_TUTTI, "bench", "allreduce", "-e8", "-n100", "--csv", "-I1"),
                    .environment = STRINGS("TUTTI_TUNE=@ring"));
    EXPECT_CONTAINS(bench.out, ",wrong,memory,algorithm,median_us,p99_us\n");
    EXPECT_CONTAINS(bench.out, ",0,host,ring,1000.0,11000.0\n");
    EXPECT_CONTAINS(run_tutti("bench", "sendrecv", "-e8").out, "N/A        N/A  none\n");
}

/* The log tells what each call was lowered from. The rules change their choice between a block's
 * size and that of all three. */
static void names_what_ran(const void *collective)
{
    outcome_t bench =
        run_command(STRINGS(TUTTI_COMMAND, "run", "-n", "3", TUTTI_COMMAND, "bench", collective,
                            "-b1200", "-e1200", "-dint32", "--csv", "-I1", ONCE),
                    .environment = STRINGS(
                        "TUTTI_LOG_LEVEL=debug", "TUTTI_TUNE_V_FORMS=y",
                        "TUTTI_TUNE=allreduce,allgather,reduce_scatter:1k-inf:@ring#"
                        "alltoall:0-1k:@bruck#bcast,reduce,gather,scatter:1k-2k:@knomial/2"));
    char name[64], ran[64];
    const char *logged =
        strstr(bench.err, scratch_text("rank 0: %s of ", (const char *)collective));

    EXPECT_EXIT(bench, 0);
    EXPECT(logged && strstr(bench.out, ",host,"));
    EXPECT_EQUAL(sscanf(strstr(logged, "runs as"), "runs as %63[^,]", ran), 1);
    EXPECT_EQUAL(sscanf(strstr(bench.out, ",host,"), ",host,%63[^,/]", name), 1);
    EXPECT_TEXT(name, ran);
}

TEST_GENERATOR(for_each_way_to_count_a_size)
{
    for (const char *const *name = STRINGS("allreduce", "allgather", "allgatherv", "reduce_scatter",
                                           "reduce_scatterv", "alltoall", "alltoallv", "gather");
         *name; name++)
        test_add(names_what_ran, *name, "bench.names_what_ran/%s", *name);
}

TEST(bench, refuses_bad_arguments)
{
    static const char *const cases[][3] = {{"-b", "12x", "a size such as"},
                                           {"-b", "-8", "a size such as"},
                                           {"-b", "nan", "a size such as"},
                                           {"-i", "0", "a size such as"},
                                           {"-e", "9000000T", "too large"},
                                           {"-b2K", "-e1K", "more than -e"},
                                           {"-n", "0", "whole number from 1"},
                                           {"-w", "99999999999", "whole number from 0"},
                                           {"-f", "1.5", "whole number"},
                                           {"-d", "float3", "choose from: int8"},
                                           {"-o", "band", "float32 has no op"},
                                           {"-r", "1", "last rank is 0"},
                                           {"-m", "auto", "choose from: shared host cuda ze"},
                                           {"-g", "8", "tutti run -n"},
                                           {"-t", "2", "tutti run -n"},
                                           {"-z", "4", "from 0 to 3"},
                                           {"--agg_iters", "0", "from 1"},
                                           {"-G", "10", "CUDA graph"},
                                           {"--memory", "1", "no report"},
                                           {"-u", "1", "--unalign) can only be 0"},
                                           {"-N0", "--csv", "never ends"},
                                           {"--fast", "-n1", "--help"},
                                           {"bcast", "-n1", "one collective"},
                                           {"--csv", "--json", "choose one"},
                                           {"-J", "out.txt", "ends in .csv or .json"},
                                           {"-J", "no/such/folder.csv", "No such file"}};

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        outcome_t bench = run_tutti("bench", "reduce", cases[i][0], cases[i][1]);

        EXPECT_EXIT(bench, 2);
        EXPECT_CONTAINS(bench.err, cases[i][2]);
        EXPECT_TEXT(bench.out, "");
    }
    EXPECT_CONTAINS(run_tutti("bench", "allreduse").err, "no collective \"allreduse\"");
}
