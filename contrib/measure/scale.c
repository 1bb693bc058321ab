/* A row of contrib/measure/bench-scale's tables, printed by rank 0 of the job that runs it.
 *
 *   scale          start-up, memory, and the times of small calls
 *   scale model    rows that set the cost model's choices against every candidate's time
 *   scale BYTES    the times of large calls, and the memory that they take beyond their buffers */
#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <tutti/explain.h>

enum { BATCHES = 5, FAR_BEHIND = 3 /* times the choice's modelled time: not worth a run */ };

/* The first is long enough to get past the faults of a first lap through the slots. */
static const double BATCH_SECONDS = 0.03, PAIRED_BATCH_SECONDS = 0.002;

static void check(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "scale: %s\n", tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double over_ranks(double value, tutti_op_t op)
{
    check(tutti_allreduce(tutti_world(), &value, &value, 1, TUTTI_FLOAT64, op));
    return value;
}

static double mebibytes_in(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    char line[256];
    double found = 0;

    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            found = strtod(line + strlen(field), NULL) / 1024;
    if (file)
        fclose(file);
    return found;
}

/* The process's own pages, its share of those that it shares, and its page tables. */
static double memory_now(void)
{
    return mebibytes_in("/proc/self/smaps_rollup", "Pss_Anon:") +
           mebibytes_in("/proc/self/smaps_rollup", "Pss_Shmem:") +
           mebibytes_in("/proc/self/status", "VmPTE:");
}

static double memory_since(double before)
{
    check(tutti_barrier(tutti_world()));
    return over_ranks(memory_now() - before, TUTTI_AVG);
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = -3; /* the two dots, and the folder itself */

    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

/* The root moves on, so that calls cannot overlap and hide their latency. */
static double time_batch(tutti_call_t *call, int calls)
{
    check(tutti_barrier(tutti_world()));

    double start = now();
    for (int i = 0; i < calls; i++) {
        call->root = call->collective == TUTTI_BCAST ? i % tutti_team_size(tutti_world()) : 0;
        check(tutti_call(tutti_world(), call));
    }
    return over_ranks((now() - start) / calls, TUTTI_MAX);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double values[BATCHES])
{
    qsort(values, BATCHES, sizeof *values, ascending);
    return values[BATCHES / 2];
}

/* The first call also warms up. */
static int calls_for_a_batch(tutti_call_t *call, double seconds)
{
    time_batch(call, 1);
    return 2 + (int)(seconds / time_batch(call, 1));
}

/* `bytes` is the whole buffer's. */
static tutti_call_t in_place(tutti_collective_t collective, char *buffer, size_t bytes)
{
    bool whole = collective == TUTTI_ALLREDUCE || collective == TUTTI_BCAST;
    size_t count = bytes / (whole ? 1 : (size_t)tutti_team_size(tutti_world())) / sizeof(float);
    size_t own = (size_t)tutti_team_rank(tutti_world()) * count * sizeof(float);

    return (tutti_call_t){sizeof(tutti_call_t),
                          collective,
                          TUTTI_FLOAT32,
                          TUTTI_SUM,
                          .src = buffer + (collective == TUTTI_ALLGATHER ? own : 0),
                          .dst = buffer + (collective == TUTTI_REDUCE_SCATTER ? own : 0),
                          .count = count};
}

/* The median over batches of the slowest rank's mean. */
static double time_call(tutti_collective_t collective, char *buffer, size_t bytes)
{
    tutti_call_t call = in_place(collective, buffer, bytes);
    int calls = calls_for_a_batch(&call, BATCH_SECONDS);
    double times[BATCHES];

    time_batch(&call, calls);
    calls = calls_for_a_batch(&call, BATCH_SECONDS);
    for (int i = 0; i < BATCHES; i++)
        times[i] = time_batch(&call, calls);
    return median(times);
}

static void print_cell(int decimals, double value)
{
    if (tutti_team_rank(tutti_world()) == 0)
        printf(" %.*f |", decimals, value);
}

static void measure_small(char *buffer, size_t bytes, double memory_before)
{
    size_t ranks = (size_t)tutti_team_size(tutti_world());

    print_cell(0, over_ranks(count_descriptors(), TUTTI_MAX));
    print_cell(2, memory_since(memory_before));
    print_cell(1, 1e6 * time_call(TUTTI_BARRIER, buffer, 0));
    print_cell(1, 1e6 * time_call(TUTTI_ALLREDUCE, buffer, 8));
    print_cell(1, 1e6 * time_call(TUTTI_ALLGATHER, buffer, 8 * ranks));
    print_cell(1, 1e6 * time_call(TUTTI_ALLTOALL, buffer, 8 * ranks));
    print_cell(0, 1e6 * time_call(TUTTI_ALLREDUCE, buffer, bytes));
    print_cell(2, memory_since(memory_before));
}

static void measure_large(char *buffer, size_t bytes, double memory_before)
{
    print_cell(1, 1e3 * time_call(TUTTI_ALLREDUCE, buffer, bytes));
    print_cell(1, 1e3 * time_call(TUTTI_ALLGATHER, buffer, bytes));
    print_cell(1, 1e3 * time_call(TUTTI_REDUCE_SCATTER, buffer, bytes));
    print_cell(1, 1e3 * time_call(TUTTI_ALLTOALL, buffer, bytes));
    print_cell(2, memory_since(memory_before));
}

typedef struct {
    char text[64];
} name_t;

static name_t name_of(const tutti_verdict_t *verdict)
{
    name_t name;

    snprintf(name.text, sizeof name.text, verdict->parameter_name ? "%s/%d" : "%s", verdict->name,
             verdict->parameter);
    return name;
}

static double time_under(const tutti_verdict_t *verdict, tutti_call_t *call)
{
    char choice[128];

    snprintf(choice, sizeof choice, "%s:@%s", tutti_collective_name(call->collective),
             name_of(verdict).text);
    check(tutti_team_prefer(tutti_world(), choice));
    return time_batch(call, calls_for_a_batch(call, PAIRED_BATCH_SECONDS));
}

/* In pairs, since a machine's speed drifts. 0 as soon as the median cannot pass `to_beat`. */
static double lead_over(const tutti_verdict_t *chosen, const tutti_verdict_t *other,
                        tutti_call_t *call, double to_beat)
{
    double ratios[BATCHES];

    for (int i = 0, short_of_it = 0; i < BATCHES; i++) {
        ratios[i] = time_under(chosen, call);
        ratios[i] /= time_under(other, call);
        short_of_it += ratios[i] <= to_beat;
        if (short_of_it > BATCHES / 2)
            return 0;
    }
    return median(ratios);
}

static void compare_candidates(tutti_collective_t collective, char *buffer, size_t bytes)
{
    tutti_call_t call = in_place(collective, buffer, bytes);
    tutti_question_t question = {
        sizeof question, collective, TUTTI_FLOAT32,
        .bytes = collective == TUTTI_REDUCE_SCATTER ? call.count * sizeof(float) : bytes};
    tutti_explanation_t *explanation;

    check(tutti_team_prefer(tutti_world(), NULL));
    check(tutti_team_explain(tutti_world(), &question, &explanation));

    const tutti_verdict_t *chosen = tutti_explanation_verdict(explanation, 0), *best = chosen;
    const tutti_verdict_t *other;
    double taken = time_call(collective, buffer, bytes), best_lead = 1;

    for (int i = 1; (other = tutti_explanation_verdict(explanation, i)); i++) {
        if (other->refusal || other->modelled_ns > FAR_BEHIND * chosen->modelled_ns)
            continue;

        double lead = lead_over(chosen, other, &call, best_lead);
        best = lead > best_lead ? other : best;
        best_lead = lead > best_lead ? lead : best_lead;
    }
    if (tutti_team_rank(tutti_world()) == 0)
        printf("| %s | %s of %zu | `%s` | %.1f | %.1f | `%s` | %.2f |\n",
               tutti_team_layout(tutti_world()), tutti_collective_name(collective), bytes,
               name_of(chosen).text, chosen->modelled_ns / 1e3, 1e6 * taken, name_of(best).text,
               best_lead);
    tutti_explanation_free(explanation);
}

static void check_model(char *buffer, size_t bytes)
{
    static const tutti_collective_t collectives[] = {
        TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCE_SCATTER, TUTTI_ALLTOALL, TUTTI_BCAST};
    size_t sizes[] = {8 * (size_t)tutti_team_size(tutti_world()), bytes / 32, bytes};

    compare_candidates(TUTTI_BARRIER, buffer, 0);
    for (size_t i = 0; i < sizeof collectives / sizeof *collectives; i++)
        for (size_t k = 0; k < sizeof sizes / sizeof *sizes; k++)
            compare_candidates(collectives[i], buffer, sizes[k]);
}

int main(int argc, char **argv)
{
    bool models = argc > 1 && strcmp(argv[1], "model") == 0;
    size_t bytes = argc > 1 && !models ? strtoull(argv[1], NULL, 10) : 1 << 20;
    char *buffer = malloc(bytes);

    if (!buffer) {
        fprintf(stderr, "scale: there is no memory for %zu bytes\n", bytes);
        return EXIT_FAILURE;
    }
    explicit_bzero(buffer, bytes);

    double memory_before = memory_now();
    check(tutti_init(NULL));
    if (models)
        check_model(buffer, bytes);
    else
        (argc > 1 ? measure_large : measure_small)(buffer, bytes, memory_before);
    check(tutti_finalize());
    free(buffer);
    return EXIT_SUCCESS;
}
