/* `tutti tune`: one run looks for candidates that beat the default, and a second, on a new team and
 * new buffers, keeps those that do so again. */
#include "tune.h"

#include <stdlib.h>
#include <sys/param.h>

#include "../commands.h"
#include "../flags.h"
#include "../whole_file.h"

enum { MOST_SIZES = 64, MOST_CELLS = TUTTI_MAX_COLLECTIVES * TUNED_DTYPES * MOST_SIZES };

typedef struct {
    const char *name;
    cell_state_t takes;
    double from, to; /* its part of the time, at first */
    int rounds;
} tune_run_t;

static const tune_run_t runs[] = {{"first run", CELL_UNMEASURED, 0, 0.9, 11},
                                  {"second run", CELL_PROMISING, 0.9, 1, MOST_ROUNDS}};

/* Longer turns than this steady the times no further, unless there is more time to spend. */
static const double AMPLE_TURN_SECONDS = 0.002, TURNS_IN_A_BUDGET = 30000;

typedef struct {
    tune_options_t options;
    cells_t cells;
    job_config_t job_config;
    trials_t trials;
    int rank, size;
} tuner_t;

static bool succeeded(tutti_status_t status)
{
    if (status == TUTTI_OK)
        return true;
    progress_end();
    return complain("%s", tutti_last_error());
}

/* ---- The cells ---- */

/* Every datatype has the sizes of float32. */
static void add_series(tuner_t *tuner, const tutti_collective_info_t *collective,
                       tutti_dtype_t dtype)
{
    cells_t *cells = &tuner->cells;
    bench_case_t row = {.collective = collective,
                        .dtype = TUTTI_FLOAT32,
                        .op = TUTTI_SUM,
                        .memory = tuner->options.memory,
                        .rank = tuner->rank,
                        .size = tuner->size};

    if (!tutti_has_data(collective)) {
        row.memory = TUTTI_MEMORY_HOST;
        cells->items[cells->count++] = (tune_cell_t){.row = row};
        return;
    }
    for (size_t bytes = MAX(tuner->options.minimum, 1); row.count == 0; bytes++)
        case_resize(&row, bytes);
    for (int step = 0; row.bytes <= tuner->options.maximum; step++) {
        tune_cell_t cell = {.row = row, .bytes = row.bytes, .pass = step % 2 ? 2 : step / 2 % 2};

        cell.row.dtype = dtype;
        case_resize(&cell.row, row.bytes);
        if (collective->sized_by_block)
            cell.bytes /= row.size;
        /* One choice serves every alltoallv, so a few sizes will do. */
        if (!collective->pairwise_counts || cell.pass == 0)
            cells->items[cells->count++] = cell;
        case_resize(&row, 2 * row.bytes);
    }
}

static void add_cells(tuner_t *tuner, const tutti_collective_info_t *collective)
{
    for (int i = 0; i < TUNED_DTYPES; i++)
        if (collective->reduces ? tuner->options.dtypes >> tuned_dtypes[i] & 1 : i == 0)
            add_series(tuner, collective, tuned_dtypes[i]);
}

static bool list_cells(tuner_t *tuner)
{
    tuner->cells.items = calloc(MOST_CELLS, sizeof(tune_cell_t));
    if (!tuner->cells.items)
        return complain("rank %d is out of memory", tuner->rank);
    const tutti_collective_info_t *collective;
    for (int i = 0; (collective = bench_collective(i)); i++)
        if (!collective->point_to_point && tuner->options.collectives >> collective->collective & 1)
            add_cells(tuner, collective);
    return true;
}

/* Coarse before fine and small before large, so that a short budget still spans the sizes. */
static int by_turn(const void *left, const void *right)
{
    const tune_cell_t *a = *(tune_cell_t *const *)left, *b = *(tune_cell_t *const *)right;

    if (a->pass != b->pass)
        return a->pass - b->pass;
    if (a->row.bytes != b->row.bytes)
        return a->row.bytes < b->row.bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static const tune_cell_t *measured_below(const cells_t *cells, const tune_cell_t *cell)
{
    for (ptrdiff_t i = cell - cells->items - 1; i >= 0; i--)
        if (same_series(&cells->items[i], cell) && cells->items[i].state >= CELL_UNBEATEN)
            return &cells->items[i];
    return NULL;
}

/* ---- The runs ---- */

static tutti_status_t measure_cells(tuner_t *tuner, const tune_run_t *run, tune_cell_t **queue,
                                    int count)
{
    trials_t *trials = &tuner->trials;
    tutti_status_t status = trials_read_clock(trials);
    double begin = trials->now;

    for (int i = 0; i < count && status == TUTTI_OK && trials->now < trials->end; i++) {
        double done = MAX((double)i / count, (trials->now - begin) / (trials->end - begin));
        double before = trials->now;

        if (tuner->rank == 0)
            progress_show(run->from + done * (run->to - run->from), run->name, queue[i]);
        status = trials_run(trials, queue[i], measured_below(&tuner->cells, queue[i]),
                            (trials->end - trials->now) / (count - i));
        /* Time is set aside for the second run as the need for it shows. */
        if (run->takes == CELL_UNMEASURED && queue[i]->state == CELL_PROMISING)
            trials->end -= 2 * (trials->now - before);
    }
    return status;
}

static bool measure(tuner_t *tuner, const tune_run_t *run)
{
    trials_t *trials = &tuner->trials;
    tune_cell_t *queue[MOST_CELLS];
    int count = 0;

    for (int i = 0; i < tuner->cells.count; i++)
        if (tuner->cells.items[i].state == run->takes)
            queue[count++] = &tuner->cells.items[i];
    if (count == 0)
        return true;
    qsort(queue, count, sizeof(tune_cell_t *), by_turn);
    trials->end = run->to * tuner->options.seconds;
    trials->rounds = run->rounds;
    trials->team = NULL;

    bool measured =
        buffers_open(&trials->buffers, tuner->options.maximum, tuner->options.memory, false) &&
        succeeded(tutti_team_split(trials->buffers.team, 0, tuner->rank, &trials->team)) &&
        succeeded(measure_cells(tuner, run, queue, count));

    if (trials->team)
        tutti_team_destroy(trials->team);
    buffers_close(&trials->buffers);
    return measured;
}

/* Every rank learns how it went on rank 0, and none leaves before rank 0 has spoken. */
static int status_of_leader(bool well, int failure)
{
    if (!succeeded(tutti_bcast(tutti_world(), &well, 1, TUTTI_BOOL, 0)))
        return EXIT_FAILURE;
    return well ? EXIT_SUCCESS : failure;
}

static bool is_ready(tuner_t *tuner)
{
    if (tuner->size == 1)
        return complain("one rank has nothing to tune. Start it as your job is started, for "
                        "example: tutti run -n 2 tutti tune");
    if (tuner->cells.count == 0)
        return complain("-e is too small to hold an element for each of %d ranks", tuner->size);
    return whole_file_check(tuner->options.file, tuner->options.overwrite) &&
           job_config_read(&tuner->job_config);
}

static bool conclude(tuner_t *tuner)
{
    cells_settle(&tuner->cells);
    if (!tuned_file_write(&tuner->options, &tuner->job_config, &tuner->cells))
        return false;
    report_print(&tuner->options, &tuner->cells, tuner->trials.now);
    return true;
}

static int tune(tuner_t *tuner)
{
    bool leads = tuner->rank == 0;
    int status = status_of_leader(!leads || is_ready(tuner), EXIT_USAGE);

    if (status != EXIT_SUCCESS)
        return status;
    if (!succeeded(tutti_barrier(tutti_world())))
        return EXIT_FAILURE;
    tuner->trials = (trials_t){
        .start = seconds_now(),
        .longest_turn = MAX(AMPLE_TURN_SECONDS, tuner->options.seconds / TURNS_IN_A_BUDGET)};
    if (leads)
        progress_begin();
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++)
        if (!measure(tuner, &runs[i]))
            return EXIT_FAILURE;
    progress_end();
    if (!succeeded(trials_read_clock(&tuner->trials)))
        return EXIT_FAILURE;
    return status_of_leader(!leads || conclude(tuner), EXIT_FAILURE);
}

static int tune_main(int argc, char **argv)
{
    tuner_t tuner = {0};

    if (!tune_options_parse(argc, argv, &tuner.options))
        return EXIT_USAGE;
    if (!succeeded(tutti_init(NULL)))
        return EXIT_FAILURE;
    tuner.rank = tutti_team_rank(tutti_world());
    tuner.size = tutti_team_size(tutti_world());

    int status = list_cells(&tuner) ? tune(&tuner) : EXIT_FAILURE;

    free(tuner.cells.items);
    free(tuner.job_config.config_text);
    free(tuner.job_config.environment);
    return succeeded(tutti_finalize()) ? status : EXIT_FAILURE;
}

COMMAND("tune", "measure the algorithms on this team, and write the faster ones to a file",
        tune_main);
