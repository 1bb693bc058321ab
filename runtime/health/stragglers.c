/* Finds the ranks that a stalled call is waiting for in the end, and says where they stand. */
#include <inttypes.h>

#include "health/verdict.h"

typedef struct {
    const health_t *health;
    const report_t *reports;
    const stall_t *stall;
    bool *laggards, *seen; /* by rank */
} inquiry_t;

static bool is_present(const inquiry_t *inquiry, int rank)
{
    return inquiry->health->peers[rank].fate == FATE_PRESENT;
}

static bool is_silent(const inquiry_t *inquiry, int rank)
{
    return is_present(inquiry, rank) && inquiry->reports[rank].question.serial == 0;
}

static bool is_waiting(const inquiry_t *inquiry, int rank)
{
    return is_present(inquiry, rank) && !is_silent(inquiry, rank) &&
           inquiry->reports[rank].waits_in >= 0;
}

/* Those that stand alike go into one group. */
static bool stand_alike(const inquiry_t *inquiry, int a, int b)
{
    const report_t *reports = inquiry->reports;

    return is_silent(inquiry, a) == is_silent(inquiry, b) &&
           inquiry->health->peers[a].fate == inquiry->health->peers[b].fate &&
           reports[a].started == reports[b].started && reports[a].waits_in == reports[b].waits_in &&
           reports[a].waits_for == reports[b].waits_for;
}

static const char *omission_of(const inquiry_t *inquiry, int rank)
{
    const stall_t *stall = inquiry->stall;

    if (stall->number > 0)
        return inquiry->reports[rank].started < stall->number ? "never entered it"
               : inquiry->reports[rank].finished >= stall->number
                   ? "finished it, but nothing more comes from there"
                   : "entered it, but did not wait for it or test it";
    if (stall->peer >= 0 && stall->peer != rank)
        return "did not come";
    return stall->summary.collective == TUTTI_SEND ? "did not receive it" : "did not send it";
}

static void add_standing(verdict_t *verdict, const inquiry_t *inquiry, int rank)
{
    const report_t *report = &inquiry->reports[rank];

    if (!is_present(inquiry, rank)) {
        text_add(verdict, inquiry->health->peers[rank].was_lost
                              ? " died or exited without finalizing"
                              : " left the team");
        return;
    }
    if (is_silent(inquiry, rank)) {
        text_add(verdict, " did not answer (stopped, or cut off)");
        return;
    }
    text_add(verdict, " %s", omission_of(inquiry, rank));
    if (report->started == 0)
        text_add(verdict, " (no call so far");
    else
        text_add(verdict, " (last call: %s #%" PRIu64,
                 tutti_collective_name(report->latest.collective), report->started);
    if (report->waits_in >= 0)
        text_add(verdict, "; now waiting in %s", tutti_collective_name(report->waits_in));
    if (report->waits_in >= 0 && report->waits_for >= 0)
        text_add(verdict, " for rank %d", report->waits_for);
    text_add(verdict, ")");
}

/* Marks the ranks that have not entered a collective, and returns how many. One that is still
 * inside an earlier call is only waiting too, if another is outside. */
static int mark_outsiders(const inquiry_t *inquiry, uint64_t number)
{
    const report_t *reports = inquiry->reports;
    int count = 0;

    for (int inside = 0; inside < 2 && count == 0; inside++) {
        for (int rank = 0; rank < inquiry->health->params.size; rank++) {
            if (reports[rank].started < number &&
                (inside || reports[rank].started == reports[rank].finished) &&
                (reports[rank].question.serial > 0 || is_present(inquiry, rank))) {
                inquiry->laggards[rank] = true;
                count++;
            }
        }
    }
    return count;
}

/* A recv from any peer waits for all who are not waiting themselves, and those that were lost. */
static void mark_possible_senders(const inquiry_t *inquiry)
{
    for (int rank = 0; rank < inquiry->health->params.size; rank++)
        inquiry->laggards[rank] |= inquiry->health->peers[rank].was_lost ||
                                   (rank != inquiry->health->params.rank &&
                                    is_present(inquiry, rank) && !is_waiting(inquiry, rank));
}

/* Follows those who wait to one who does not. */
static void mark_end_of_waits(const inquiry_t *inquiry, int rank)
{
    for (; rank >= 0 && is_waiting(inquiry, rank); rank = inquiry->reports[rank].waits_for) {
        const report_t *report = &inquiry->reports[rank];

        if (inquiry->seen[rank])
            return;
        inquiry->seen[rank] = true;
        if (report->waits_in < TUTTI_SEND && inquiry->stall->number == 0)
            mark_outsiders(inquiry, report->finished + 1);
    }
    if (rank >= 0)
        inquiry->laggards[rank] = true;
    else
        mark_possible_senders(inquiry);
}

static int count_laggards(const inquiry_t *inquiry)
{
    int count = 0;

    for (int rank = 0; rank < inquiry->health->params.size; rank++)
        count += inquiry->laggards[rank];
    return count;
}

static void find_laggards(const inquiry_t *inquiry)
{
    const stall_t *stall = inquiry->stall;
    int self = inquiry->health->params.rank, size = inquiry->health->params.size;

    if (stall->number > 0 && (mark_outsiders(inquiry, stall->number) > 0 || stall->peer < 0))
        return;
    mark_end_of_waits(inquiry, stall->peer);
    if (stall->number > 0)
        return;
    inquiry->laggards[self] = false;

    bool all_wait = count_laggards(inquiry) == 0;
    for (int rank = 0; rank < size; rank++)
        inquiry->laggards[rank] |=
            rank == stall->peer || is_silent(inquiry, rank) ||
            (all_wait && rank != self && (stall->peer < 0 || inquiry->seen[rank]));
}

/* Takes `first` and those that stand alike, or all that are left, from the laggards. */
static void add_laggards(verdict_t *verdict, const inquiry_t *inquiry, int first, int *groups)
{
    group_t group = group_make(inquiry->health);
    bool is_rest = *groups == MOST_GROUPS,
         stands_alone = inquiry->stall->number == 0 && first == inquiry->stall->peer;

    for (int rank = 0; rank < inquiry->health->params.size; rank++) {
        if (inquiry->laggards[rank] &&
            (stands_alone ? rank == first : is_rest || stand_alike(inquiry, first, rank))) {
            inquiry->laggards[rank] = false;
            group_add(&group, rank);
        }
    }
    text_add(verdict, "%s", (*groups)++ > 0 ? ", " : "");
    text_add_group(verdict, &group, true);
    if (is_rest)
        text_add(verdict, " did not come either");
    else
        add_standing(verdict, inquiry, first);
}

verdict_t verdict_on_absence(const health_t *health, const report_t *reports, const stall_t *stall,
                             const char *what, int64_t duration)
{
    int size = health->params.size, groups = 0;
    bool *flags = calloc(2 * (size_t)size, sizeof *flags);
    inquiry_t inquiry = {health, reports, stall, flags, flags ? flags + size : NULL};
    verdict_t verdict = text_begin(health, stall, TUTTI_ERR_TIMEOUT);

    text_add(&verdict, " %s %.4g s: ", what, (double)duration / SECOND);
    if (!flags) {
        text_add(&verdict, "rank %d has no memory to find out why", health->params.rank);
        return verdict;
    }
    find_laggards(&inquiry);
    if (stall->peer < 0 && (stall->number == 0 || count_laggards(&inquiry) == 0))
        text_add(&verdict, "no rank has sent it%s", count_laggards(&inquiry) ? ": " : "");
    else if (count_laggards(&inquiry) == 0)
        text_add(&verdict,
                 "all ranks have entered it, but nothing comes from rank %d; check the network",
                 stall->peer);
    else if (stall->number == 0)
        add_laggards(&verdict, &inquiry, stall->peer, &groups);
    for (int silent = 1; silent >= 0; silent--)
        for (int rank = 0; rank < size; rank++)
            if (flags[rank] && (!silent || is_silent(&inquiry, rank)))
                add_laggards(&verdict, &inquiry, rank, &groups);
    free(flags);
    return verdict;
}
