/* The process's statistics, and their line, as in docs/trace-formats.md. */
#include "stats/stats.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <tutti/spelling.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/report.h"
#include "base/thread.h"
#include "base/types.h"
#include "bootstrap/exchange.h"
#include "health/recorder/dump.h"
#include "stats/append.h"

typedef struct {
    uint64_t id;
    int rank, size; /* a size of 0: there is none */
} standing_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { UNSET, COUNTING, ENDED } _Atomic state;

/* A forked child that is given the same file takes its parent's path, wherever it has gone. */
static char given[PATH_MAX], path[PATH_MAX];

static meter_t unowned, *meters = &unowned;
static json_t *passed_on;
static standing_t by_launcher, largest_team;
static uint64_t first_tick;
static int64_t first_time;

static void forget_in_child(void)
{
    state = UNSET;
    for (meter_t *meter = meters; meter; meter = meter->next)
        *meter = (meter_t){.next = meter->next};
    meter_forget_pauses();
    json_object_clear(passed_on);
    largest_team.size = 0;
}

FORK_HOOK(stats, FORK_LEAF, .lock = &lock, .in_child = forget_in_child)

/* ---- Counting ---- */

/* Returns 0, or why the file cannot be written. */
static int begin(const char *file, standing_t launched)
{
    if (strcmp(file, given) != 0) {
        snprintf(given, sizeof given, "%s", file);
        tutti_path_absolute(file, path, sizeof path);
    }
    by_launcher = launched;
    first_tick = recorder_tick();
    first_time = tutti_now();

    int error = append_check(path);
    state = error ? ENDED : COUNTING;
    return error;
}

static void warn_of_file(int error)
{
    tutti_log(TUTTI_LOG_WARN,
              "cannot append the statistics to \"%.1024s\": %s; set TUTTI_STATS to a file that "
              "this process may write",
              path, strerror(error));
}

void stats_start(const core_settings_t *settings)
{
    standing_t launched = {0, settings->rank, settings->size};

    if (!settings->stats)
        return;
    if (state == UNSET)
        launcher_place(settings->root, settings->launcher, &launched.rank, &launched.size);
    pthread_mutex_lock(&lock);
    int error = state == UNSET ? begin(settings->stats, launched) : 0;
    pthread_mutex_unlock(&lock);
    if (error)
        warn_of_file(error);
    else if (stats_are_on() && strcmp(settings->stats, given) != 0)
        log_warn_once("TUTTI_STATS is now \"%.512s\", but a process writes one line, to the first "
                      "file that it was given: \"%.512s\"",
                      settings->stats, path);
}

bool stats_are_on(void)
{
    return state == COUNTING;
}

meter_t *stats_add_meter(void)
{
    meter_t *meter = calloc(1, sizeof *meter);

    if (!meter)
        return NULL;
    pthread_mutex_lock(&lock);
    meter->next = meters;
    meters = meter;
    pthread_mutex_unlock(&lock);
    return meter;
}

void stats_note_team(uint64_t id, int rank, int size)
{
    pthread_mutex_lock(&lock);
    if (size > largest_team.size)
        largest_team = (standing_t){id, rank, size};
    pthread_mutex_unlock(&lock);
}

bool stats_pass_on(const char *name)
{
    pthread_mutex_lock(&lock);
    passed_on = passed_on ?: json_object();

    json_t *count = json_object_get(passed_on, name);
    int failed = count ? json_integer_set(count, json_integer_value(count) + 1)
                       : json_object_set_new(passed_on, name, json_integer(1));
    pthread_mutex_unlock(&lock);
    return !failed;
}

void stats_count_call(tutti_collective_t collective, size_t bytes)
{
    unowned.totals[collective][FIGURE_CALLS]++;
    unowned.totals[collective][FIGURE_BYTES] += bytes;
}

double stats_tick_seconds(void)
{
    uint64_t ticks = recorder_tick() - first_tick;

    return (double)(tutti_now() - first_time) / SECOND / (double)MAX(ticks, 1);
}

/* ---- The line ---- */

static uint64_t sum_of(int collective, figure_t figure)
{
    uint64_t sum = 0;

    for (const meter_t *meter = meters; meter; meter = meter->next)
        sum += meter->totals[collective][figure];
    return sum;
}

/* With a `unit` the figures are reals. */
static json_t *by_collective(figure_t figure, double unit)
{
    json_t *object = json_object();

    for (int i = 0; i < collective_count; i++) {
        uint64_t sum = sum_of(i, figure);

        if (sum_of(i, FIGURE_CALLS) > 0 &&
            json_object_set_new(object, collective_info[i].name,
                                unit > 0 ? json_real((double)sum * unit)
                                         : json_integer((json_int_t)sum)) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

static json_t *long_spans(bool of_pauses)
{
    json_int_t count = 0;
    double total = 0, squares = 0, longest = 0;

    for (const meter_t *meter = meters; meter; meter = meter->next) {
        const long_spans_t *spans = of_pauses ? &meter->long_pauses : &meter->long_waits;

        count += (json_int_t)spans->count;
        total += spans->total;
        squares += spans->squares;
        longest = MAX(longest, spans->longest);
    }
    return json_pack("{sI,sf,sf,sf}", "count", count, "total_s", total, "squares", squares,
                     "longest_s", longest);
}

static uint64_t elapsed_ticks(void)
{
    uint64_t first = UINT64_MAX, last = 0;

    for (const meter_t *meter = meters; meter; meter = meter->next) {
        first = MIN(first, meter->first_tick ?: UINT64_MAX);
        last = MAX(last, meter->last_tick);
    }
    return last > first ? last - first : 0;
}

static double run_delay(void)
{
    double delay = 0;

    for (const meter_t *meter = meters; meter; meter = meter->next)
        delay += meter->run_delay;
    return delay;
}

/* A launcher of fewer processes than a team has ranks has only started their parent. */
static standing_t find_standing(void)
{
    if (by_launcher.rank >= 0 && (by_launcher.size < 0 || by_launcher.size >= largest_team.size))
        return (standing_t){0, by_launcher.rank,
                            MAX(MAX(by_launcher.size, largest_team.size), by_launcher.rank + 1)};
    return largest_team.size > 0 ? largest_team : (standing_t){0, 0, 1};
}

/* NULL: out of memory. */
static char *compose(void)
{
    standing_t standing = find_standing();
    double unit = stats_tick_seconds();
    char host[HOST_NAME_MAX + 1] = "", job[sizeof "ffffffffffffffff"];

    gethostname(host, sizeof host - 1);
    snprintf(job, sizeof job, "%016" PRIx64, largest_team.id);

    json_t *line = json_pack(
        "{si,so,so,so,so,so,sf,sf,so,so,si,ss*,so,si}", "rank", standing.rank, "served",
        by_collective(FIGURE_CALLS, 0), "passed_on", json_incref(passed_on) ?: json_object(),
        "bytes", by_collective(FIGURE_BYTES, 0), "waiting_s", by_collective(FIGURE_WAITING, unit),
        "moving_s", by_collective(FIGURE_MOVING, unit), "elapsed_s", (double)elapsed_ticks() * unit,
        "run_delay_s", run_delay(), "long_waits", long_spans(false), "long_pauses",
        long_spans(true), "size", standing.size, "job", largest_team.size > 1 ? job : NULL, "host",
        dump_text(host), "pid", (int)getpid());
    char *text = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(7));

    json_decref(line);
    return text;
}

void stats_write(void)
{
    if (!stats_are_on() || !lock_at_exit(&lock))
        return;

    bool writes = atomic_exchange(&state, ENDED) == COUNTING;
    char *text = writes ? compose() : NULL;
    pthread_mutex_unlock(&lock);

    int error = text ? append_line(path, text) : writes ? ENOMEM : 0;
    if (error)
        warn_of_file(error);
    free(text);
}
