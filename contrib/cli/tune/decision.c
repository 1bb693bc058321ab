/* Decides from measured times what is faster beyond the noise, and words that as rules. Times are
 * compared only within a round, so drift cancels. The sign test assumes nothing of the noise. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "tune.h"

static const double SMALLEST_GAIN = 1.03, CHANCE_OF_LUCK = 0.01, HOPELESS_RATIO = 5;

enum { ROUNDS_OF_GRACE = 3, SMALLEST_CELL_BYTES = 4 };

/* Each round starts further on, and every other runs backwards, so that no candidate always follows
 * the same one or comes later than another. */
int candidate_at(int round, int place, int count)
{
    int turned = (place + round / 2) % count;

    return round % 2 ? count - 1 - turned : turned;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static double median_seconds(timed_candidate_t candidate)
{
    qsort(candidate.seconds, candidate.rounds, sizeof(double), ascending);
    return candidate.seconds[(candidate.rounds - 1) / 2];
}

/* What is left of them after the handicap. */
static void sort_gains(const timed_candidate_t *usual, const timed_candidate_t *other,
                       double gains[MOST_ROUNDS])
{
    for (int round = 0; round < other->rounds; round++)
        gains[round] = usual->seconds[round] / other->seconds[round] / MAX(other->handicap, 1);
    qsort(gains, other->rounds, sizeof *gains, ascending);
}

/* The most rounds that a winner may lose: a coin loses that few with CHANCE_OF_LUCK at most. It is
 * -1 where even a clean sweep could be luck. */
static int losses_allowed(int rounds)
{
    double exactly = 1.0 / (1 << rounds), at_most = exactly;
    int losses = -1;

    while (at_most <= CHANCE_OF_LUCK) {
        losses++;
        exactly *= (double)(rounds - losses) / (losses + 1);
        at_most += exactly;
    }
    return losses;
}

bool is_far_slower(const timed_candidate_t *usual, const timed_candidate_t *other)
{
    double gains[MOST_ROUNDS];

    sort_gains(usual, other, gains);
    return gains[other->rounds - 1] < (other->rounds < ROUNDS_OF_GRACE ? 1 / HOPELESS_RATIO : 1);
}

/* The median gain, or 0 unless it is surely above the smallest that counts. */
static double sure_gain(const timed_candidate_t *usual, const timed_candidate_t *other)
{
    double gains[MOST_ROUNDS];
    int losses = losses_allowed(other->rounds);

    sort_gains(usual, other, gains);
    return losses >= 0 && gains[losses] > SMALLEST_GAIN ? gains[(other->rounds - 1) / 2] : 0;
}

void cell_judge(tune_cell_t *cell, const timed_candidate_t *candidates, int count)
{
    const timed_candidate_t *best = NULL;

    cell->gain = 0;
    for (int i = 1; i < count; i++) {
        double gain = sure_gain(&candidates[0], &candidates[i]);

        if (gain > cell->gain) {
            cell->gain = gain;
            best = &candidates[i];
        }
    }
    memcpy(cell->usual, candidates[0].name, sizeof cell->usual);
    cell->usual_seconds = median_seconds(candidates[0]);
    if (!best) {
        cell->state = CELL_UNBEATEN;
        return;
    }
    cell->state = cell->state == CELL_PROMISING ? CELL_KEPT : CELL_PROMISING;
    cell->handicap = best->handicap;
    cell->gain *= MAX(best->handicap, 1);
    cell->better_seconds = median_seconds(*best);
    memcpy(cell->better, best->name, sizeof cell->better);
}

/* ---- Rules ---- */

/* The algorithm that its rule names, or NULL if it needs none. */
static const char *choice_of(const tune_cell_t *cell)
{
    return cell->state == CELL_KEPT ? cell->better : cell->keeps_usual ? cell->usual : NULL;
}

static bool keeps_the_same(const tune_cell_t *cell, const tune_cell_t *other)
{
    return same_series(cell, other) && other->compressed == cell->compressed && choice_of(other) &&
           strcmp(choice_of(other), choice_of(cell)) == 0;
}

static bool is_changed_for_float32(const cells_t *cells, const tune_cell_t *cell)
{
    for (const tune_cell_t *other = cells->items; other < cells->items + cells->count; other++)
        if (other->row.collective == cell->row.collective && other->row.dtype == TUTTI_FLOAT32 &&
            other->bytes == cell->bytes)
            return other->state == CELL_KEPT && !other->compressed;
    return false;
}

void cells_settle(cells_t *cells)
{
    for (tune_cell_t *cell = cells->items; cell < cells->items + cells->count; cell++)
        for (int i = 0; i < cells->count && cell->state == CELL_KEPT; i++)
            if (!tutti_has_size(cell->row.collective) && same_series(cell, &cells->items[i]) &&
                !keeps_the_same(cell, &cells->items[i]))
                cell->state = CELL_UNBEATEN;
    for (tune_cell_t *cell = cells->items; cell < cells->items + cells->count; cell++)
        cell->keeps_usual = cell->state == CELL_UNBEATEN && is_changed_for_float32(cells, cell);
}

const char *size_text(size_t bytes, char text[SIZE_TEXT_MAX])
{
    static const char *const units[] = {"", "k", "m", "g"};
    size_t unit = 0;

    for (; bytes > 0 && bytes % 1024 == 0 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1024;
    snprintf(text, SIZE_TEXT_MAX, "%zu%s", bytes, units[unit]);
    return text;
}

/* Cells double in size, and each speaks for the sizes up to halfway to its neighbours. */
bool cells_next_rule(const cells_t *cells, int *next, char rule[RULE_MAX])
{
    char from[SIZE_TEXT_MAX], to[SIZE_TEXT_MAX], range[2 * SIZE_TEXT_MAX + 1] = "";

    while (*next < cells->count && !choice_of(&cells->items[*next]))
        ++*next;
    if (*next == cells->count)
        return false;

    const tune_cell_t *first = &cells->items[*next], *last = first;
    bool typed = first->row.dtype != TUTTI_FLOAT32 || first->compressed;

    while (++*next < cells->count && keeps_the_same(first, &cells->items[*next]))
        last++;
    if (tutti_has_size(first->row.collective))
        snprintf(range, sizeof range, "%s-%s:",
                 size_text(first->bytes > SMALLEST_CELL_BYTES ? first->bytes / 4 * 3 : 0, from),
                 size_text(last->bytes / 2 * 3, to));
    snprintf(rule, RULE_MAX, "%s:%s%s%s%s:@%s", first->row.collective->name, range,
             tutti_memory_name(first->row.memory), typed ? ":" : "",
             typed ? tutti_dtype_name(first->row.dtype) : "", choice_of(first));
    return true;
}
