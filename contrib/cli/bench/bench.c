/* `tutti bench`: times a collective over a range of sizes, and checks its results. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "../commands.h"
#include "../flags.h"
#include "../whole_file.h"
#include "bench.h"

typedef struct {
    bench_options_t options;
    bench_buffers_t buffers;
    bench_case_t row;
    int measurements;
    double bus_bandwidth; /* summed over them */
    uint64_t wrong;
    json_t *records;
    FILE *percentiles; /* the second table's rows, in these bytes */
    char *percentile_text;
    size_t percentile_bytes;
    bool tabulates, unrecorded;
} bench_t;

static bool repeat(const bench_t *bench, const tutti_call_t *call, int times)
{
    tutti_call_t placed = buffers_place(&bench->buffers, call);

    for (int i = 0; i < times; i++)
        if (case_call(&bench->row, bench->buffers.team, &placed) != TUTTI_OK)
            return false;
    return true;
}

static bool fill(const bench_t *bench, const tutti_call_t *call, int round)
{
    case_fill(&bench->row, &bench->buffers, call, round);
    return buffers_upload(&bench->buffers, bench->row.bytes) == TUTTI_OK;
}

static bool time_calls(bench_t *bench, const tutti_call_t *call, bench_result_t *result)
{
    tutti_team_t *team = bench->buffers.team;
    tutti_call_t placed = buffers_place(&bench->buffers, call);

    return fill(bench, call, 0) && repeat(bench, call, bench->options.warmups) &&
           timing_measure(&bench->row, &bench->options, team, &placed, &result->times) ==
               TUTTI_OK &&
           case_algorithm(&bench->row, team, &placed, &result->algorithm) == TUTTI_OK;
}

static bool check_calls(const bench_t *bench, const tutti_call_t *call, uint64_t *wrong)
{
    uint64_t mine = 0;

    for (int round = bench->options.checks; round > 0; round--) {
        if (!fill(bench, call, round) || !repeat(bench, call, 1) ||
            buffers_download(&bench->buffers, bench->row.bytes) != TUTTI_OK)
            return false;
        mine += case_count_wrong(&bench->row, &bench->buffers, call, round);
    }
    if (tutti_allreduce(tutti_world(), &mine, wrong, 1, TUTTI_UINT64, TUTTI_SUM) != TUTTI_OK)
        return false;
    *wrong = MAX(*wrong, mine); /* a faulty allreduce must not hide its own fault */
    return true;
}

static bool measure(bench_t *bench, bool in_place, bench_result_t *result)
{
    tutti_call_t call = case_describe(&bench->row, &bench->buffers, in_place);

    if (in_place && bench->row.collective->point_to_point)
        return true;
    if (!time_calls(bench, &call, result) || !check_calls(bench, &call, &result->wrong))
        return false;
    result->measured = true;
    result->checked = bench->options.checks > 0;
    result->bandwidth = (double)bench->row.bytes / result->times.mean;
    result->bus_bandwidth = result->bandwidth * case_bus_factor(&bench->row);
    bench->measurements++;
    bench->bus_bandwidth += result->bus_bandwidth;
    bench->wrong += result->wrong;
    return true;
}

static size_t next_size(const bench_options_t *options, size_t bytes)
{
    size_t next;

    if (options->step)
        return bytes + options->step;
    return __builtin_mul_overflow(bytes, options->factor, &next) ? SIZE_MAX : MAX(next, 1);
}

static bool sweep_sizes(bench_t *bench)
{
    const bench_options_t *options = &bench->options;

    for (size_t bytes = options->minimum; bytes <= options->maximum;
         bytes = next_size(options, bytes)) {
        bench_result_t results[2] = {0};

        case_resize(&bench->row, bytes);
        if (!measure(bench, false, &results[0]) || !measure(bench, true, &results[1]))
            return false;
        if (bench->tabulates) {
            table_row(&bench->row, results);
            table_percentiles_row(bench->percentiles, &bench->row, results);
        }
        if (bench->row.rank == 0 && (*options->file || !bench->tabulates))
            bench->unrecorded = !records_add(bench->records, &bench->row, results);
        if (bench->unrecorded)
            return false;
    }
    return true;
}

static void print_percentiles(const bench_t *bench)
{
    if (!bench->tabulates)
        return;
    fflush(bench->percentiles);
    table_percentiles(bench->percentile_text, bench->percentile_bytes);
    rewind(bench->percentiles);
}

static bool run_cycles(bench_t *bench)
{
    bool endless = bench->options.cycles == 0;

    for (int64_t cycle = 0; endless || cycle < bench->options.cycles; cycle++) {
        if (!sweep_sizes(bench))
            return false;
        if (endless)
            print_percentiles(bench);
    }
    return true;
}

static bool chosen(int option, int value)
{
    return option == EVERY || option == value;
}

static bool sweep_roots(bench_t *bench, int op)
{
    bench_case_t *row = &bench->row;
    bool swept = true;

    if (case_open_op(row, op) != TUTTI_OK)
        return false;
    for (row->root = 0; swept && row->root < row->size; row->root++)
        swept = !chosen(bench->options.root, row->root) || run_cycles(bench);
    case_close_op(row);
    return swept;
}

static bool sweep(bench_t *bench)
{
    const bench_options_t *options = &bench->options;
    bench_case_t *row = &bench->row;

    for (row->dtype = 0; tutti_dtype_name(row->dtype); row->dtype++)
        for (int op = 0; bench_op_name(op); op++)
            if (chosen(options->dtype, row->dtype) && chosen(options->op, op) &&
                bench_op_fits(op, row->collective, row->dtype) && !sweep_roots(bench, op))
                return false;
    return true;
}

static int report_failure(void)
{
    say_problem("%s", tutti_last_error());
    return EXIT_FAILURE;
}

static bool report(const bench_t *bench)
{
    print_percentiles(bench);
    if (bench->tabulates)
        table_end(&(bench_result_t){.checked = bench->options.checks > 0,
                                    .wrong = bench->wrong,
                                    .bus_bandwidth = bench->bus_bandwidth / bench->measurements});
    else if (bench->wrong)
        say_problem("%" PRIu64 " elements were wrong", bench->wrong);
    return records_write(bench->records, &bench->options) && flush_output();
}

static int run(bench_t *bench)
{
    if (bench->tabulates)
        table_begin(&bench->options, bench->row.size);
    if (!sweep(bench))
        return bench->unrecorded ? EXIT_FAILURE : report_failure();

    bool reported = bench->row.rank != 0 || report(bench);

    /* A launcher stops the job when one rank fails, so none leaves before the results are out. */
    if (tutti_barrier(tutti_world()) != TUTTI_OK)
        return report_failure();
    return reported && !bench->wrong ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int prepare_and_run(bench_t *bench)
{
    const bench_options_t *options = &bench->options;
    bool leads = bench->row.rank == 0;
    bool writable = !leads || !*options->file || whole_file_check(options->file, true);

    if (*options->file && tutti_bcast(tutti_world(), &writable, 1, TUTTI_BOOL, 0) != TUTTI_OK)
        return report_failure();
    if (!writable)
        return EXIT_USAGE;
    bench->tabulates = leads && options->format == FORMAT_TABLE;
    bench->percentiles = open_memstream(&bench->percentile_text, &bench->percentile_bytes);
    if (!bench->percentiles) {
        say_problem("there is no memory for the results");
        return EXIT_FAILURE;
    }
    bench->records = json_array();

    int status = buffers_open(&bench->buffers, options->maximum, options->memory, options->shared)
                     ? run(bench)
                     : EXIT_FAILURE;

    buffers_close(&bench->buffers);
    json_decref(bench->records);
    fclose(bench->percentiles);
    free(bench->percentile_text);
    return status;
}

/* In the environment, since no other layer beats what that has already. No thread runs yet. */
static bool set_timeout(const char *text)
{
    return !text || setenv("TUTTI_TIMEOUT", text, 1) == 0 || complain("there is no memory for -T");
}

static int bench_main(int argc, char **argv)
{
    bench_t bench = {0};
    int status = EXIT_USAGE;

    if (!options_parse(argc, argv, &bench.options))
        return EXIT_USAGE;
    if (!set_timeout(bench.options.timeout))
        return EXIT_FAILURE;
    if (tutti_init(NULL) != TUTTI_OK)
        return report_failure();
    bench.row = (bench_case_t){.collective = bench.options.collective,
                               .memory = bench.options.memory,
                               .shared = bench.options.shared,
                               .rank = tutti_team_rank(tutti_world()),
                               .size = tutti_team_size(tutti_world())};
    if (bench.options.root < bench.row.size)
        status = prepare_and_run(&bench);
    else
        say_problem("-r is %d, but the job's last rank is %d", bench.options.root,
                    bench.row.size - 1);
    return tutti_finalize() == TUTTI_OK ? status : report_failure();
}

COMMAND("bench", "measure a collective's latency and bandwidth, and check its results", bench_main);
