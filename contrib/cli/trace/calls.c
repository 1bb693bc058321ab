/* Finds the first collective whose arguments differ between a team's ranks. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "trace.h"

enum { LINES_SHOWN = 8 };

static const struct {
    const char *verdict, *meaning;
    bool is_fault; /* wrong even where all ranks share it */
    bool is_shown; /* by a form's text */
} aspects[ASPECTS] = {
    [ASPECT_CALL] = {"COLLECTIVE_TYPE_MISMATCH", "the collectives differ", false, true},
    [ASPECT_COUNT] = {"SIZE_OR_SYNTAX_MISMATCH", "the counts differ", false, true},
    [ASPECT_COUNTS] = {"SIZE_OR_SYNTAX_MISMATCH", "the lists of counts differ", false, true},
    [ASPECT_SHAPES] = {"SIZE_OR_SYNTAX_MISMATCH", "the shapes differ", false, false},
    [ASPECT_MISFIT] = {"SIZE_OR_SYNTAX_MISMATCH", "the shapes do not fit it", true, false},
    [ASPECT_DTYPE] = {"COLLECTIVE_DTYPE_MISMATCH", "the datatypes differ", false, true},
    [ASPECT_MIXED_DTYPES] = {"COLLECTIVE_DTYPE_MISMATCH", "it mixes datatypes", true, false},
    [ASPECT_OP] = {"COLLECTIVE_OP_MISMATCH", "the ops differ", false, true},
    [ASPECT_ROOT] = {"COLLECTIVE_ROOT_MISMATCH", "the roots differ", false, true},
    [ASPECT_MEMORY] = {"COLLECTIVE_MEMORY_MISMATCH", "the memory types differ", false, true},
};

/* A rank's part in a call. */
typedef struct {
    int rank;
    const trace_entry_t *entry;
    uintptr_t key;     /* ranks with the same one agree */
    size_t agreeing;   /* how many have it */
    int disagreements; /* pairs of an alltoallv in which it disagrees */
} rank_part_t;

/* One call, on the ranks whose files have it. */
typedef struct {
    trace_team_t *team;
    int64_t number;
    rank_part_t *parts;
    size_t count;
} compared_call_t;

/* ---- Groups of ranks that agree with each other ---- */

static int by_agreement(const void *left, const void *right)
{
    const rank_part_t *a = left, *b = right;

    return COMPARE(b->agreeing, a->agreeing) ?: COMPARE(a->key, b->key) ?: COMPARE(a->rank, b->rank);
}

static int by_rank(const void *left, const void *right)
{
    return COMPARE(((const rank_part_t *)left)->rank, ((const rank_part_t *)right)->rank);
}

/* Puts the largest agreeing group first, and of equal ones that with the lowest rank. */
static void form_groups(compared_call_t *call)
{
    qsort(call->parts, call->count, sizeof(rank_part_t), by_agreement);
    for (size_t first = 0, end = 0; first < call->count; first = end) {
        while (end < call->count && call->parts[end].key == call->parts[first].key)
            end++;
        FOR_EACH (part, call->parts + first, end - first) {
            part->agreeing = end - first;
            part->key = (uintptr_t)call->parts[first].rank;
        }
    }
    qsort(call->parts, call->count, sizeof(rank_part_t), by_agreement);
}

static const char *counts_text(const form_t *form, int size)
{
    const int64_t *counts = form->src_counts ? form->src_counts : form->dst_counts;
    const char *text = "counts";

    for (int rank = 0; counts && rank < MIN(size, 32); rank++)
        text = phrase("%s %" PRId64, text, counts[rank]);
    return counts ? phrase("%s%s", text, size > 32 ? " ..." : "") : NULL;
}

/* `aspect` is ASPECTS where the difference is not in this call. */
static void print_groups(const compared_call_t *call, aspect_t aspect)
{
    size_t first = 0;

    for (int line = 0; first < call->count && line < LINES_SHOWN; line++) {
        const rank_part_t *leader = &call->parts[first];
        const form_t *form = leader->entry->form;
        const char *detail = aspect == ASPECT_COUNTS ? counts_text(form, call->team->dumps->size)
                             : aspect < ASPECTS && !aspects[aspect].is_shown ? form->aspects[aspect]
                                                                             : NULL;
        ranks_t ranks = {0};

        FOR_EACH (part, leader, leader->agreeing)
            ranks_add(&ranks, part->rank);
        printf("    %s: %s%s%s\n", ranks_text(&ranks), form->text, detail ? "; " : "",
               detail ? detail : "");
        first += leader->agreeing;
    }
    if (first < call->count)
        printf("    and %zu more\n", call->count - first);
}

static void report_groups(compared_call_t *call, aspect_t aspect)
{
    bool is_fault = aspect < ASPECTS && aspects[aspect].is_fault;
    ranks_t culprits = {0};

    form_groups(call);
    print_groups(call, aspect);

    rank_part_t largest = call->parts[0];
    if (!is_fault && call->parts[largest.agreeing].agreeing == largest.agreeing) {
        puts("    no culprit can be named, since no side is the majority");
        return;
    }
    qsort(call->parts, call->count, sizeof(rank_part_t), by_rank);
    FOR_EACH (part, call->parts, call->count)
        if (is_fault ? part->entry->form->aspects[aspect] != NULL : part->key != largest.key)
            ranks_add(&culprits, part->rank);
    report_culprits(call->team, &culprits);
}

static bool judge_aspect(compared_call_t *call, aspect_t aspect)
{
    const char *wanted =
        aspects[aspect].is_fault ? NULL : call->parts->entry->form->aspects[aspect];
    bool differs = false;

    FOR_EACH (part, call->parts, call->count) {
        part->key = (uintptr_t)part->entry->form->aspects[aspect];
        differs |= part->key != (uintptr_t)wanted;
    }
    if (differs) {
        report_finding(call->team, aspects[aspect].verdict, "at call #%" PRId64 ", %s",
                       call->number, aspects[aspect].meaning);
        report_groups(call, aspect);
    }
    return differs;
}

static bool judge_history(compared_call_t *call)
{
    bool differs = false;

    FOR_EACH (part, call->parts, call->count) {
        part->key = part->entry->history;
        differs |= part->key != call->parts->key;
    }
    if (differs) {
        report_finding(call->team, "EARLIER_MISMATCH",
                       "call #%" PRId64 " is alike, but an earlier one that has left the recorders "
                       "was not",
                       call->number);
        report_groups(call, ASPECTS);
    }
    return differs;
}

/* ---- alltoallv and its like, which only the pairs can settle ---- */

static void blame_pairs(const compared_call_t *call, int pairs)
{
    ranks_t in_all = {0}, in_some = {0};

    if (pairs > LINES_SHOWN)
        printf("    and %d more pairs\n", pairs - LINES_SHOWN);
    FOR_EACH (part, call->parts, call->count) {
        if (part->disagreements == pairs)
            ranks_add(&in_all, part->rank);
        if (part->disagreements > 0)
            ranks_add(&in_some, part->rank);
    }
    if (in_all.count == 1)
        report_culprits(call->team, &in_all);
    else
        printf("    the culprit is among %s\n", ranks_text(&in_some));
}

/* The elements that a rank has for a peer, or expects from it; -1 where its file does not say. */
static int64_t count_for(const rank_part_t *part, trace_side_t side, int peer)
{
    const form_t *form = part->entry->form;
    const int64_t *counts = side == INPUT ? form->src_counts : form->dst_counts;

    if ((side == INPUT ? form->info->src : form->info->dst) != TUTTI_LAYOUT_OWN)
        return counts ? counts[peer] : -1;

    double own = peer == form->root ? count_elements(form->shapes[side]) : -1;
    return own >= 0 && own < (double)INT64_MAX ? (int64_t)own : -1;
}

static bool judge_pairs(compared_call_t *call)
{
    int pairs = 0;

    FOR_EACH (from, call->parts, call->count) {
        FOR_EACH (to, call->parts, call->count) {
            int64_t sent = count_for(from, INPUT, to->rank);
            int64_t expected = count_for(to, OUTPUT, from->rank);

            if (sent < 0 || expected < 0 || sent == expected)
                continue;
            if (pairs++ == 0)
                report_finding(call->team, aspects[ASPECT_COUNT].verdict,
                               "at call #%" PRId64 ", the counts of %s %s do not pair up",
                               call->number, from->entry->form->info->rooted ? "a" : "an",
                               from->entry->form->info->name);
            if (pairs <= LINES_SHOWN)
                printf("    rank %d sends %" PRId64 " to rank %d, which expects %" PRId64 "\n",
                       from->rank, sent, to->rank, expected);
            from->disagreements++;
            to->disagreements += to != from;
        }
    }
    if (pairs > 0)
        blame_pairs(call, pairs);
    return pairs > 0;
}

/* One that has succeeded everywhere was settled when it ran. */
static bool is_undecided(const compared_call_t *call)
{
    bool unfinished = false, lacks_counts = call->count < (size_t)call->team->dumps->size;

    FOR_EACH (part, call->parts, call->count) {
        const form_t *form = part->entry->form;

        unfinished |= part->entry->status != TUTTI_OK;
        lacks_counts |= !form->src_counts && !form->dst_counts &&
                        (!form->info->rooted || part->rank == form->root);
    }
    return call->parts->entry->form->info->pairwise_counts && unfinished && lacks_counts;
}

/* ---- The calls in order ---- */

/* Moves on to the next call that any file has. False: there is none. */
static bool advance(compared_call_t *call)
{
    const trace_team_t *team = call->team;
    int64_t next = INT64_MAX;

    FOR_EACH (dump, team->dumps, team->count)
        if (dump->calls.length > 0 && dump->calls.total > call->number)
            next = MIN(next, dump->calls.entries->number);
    call->number = MAX(next, call->number + 1);
    call->count = 0;
    FOR_EACH (dump, team->dumps, team->count) {
        const trace_entry_t *entry = ring_entry(&dump->calls, call->number);

        if (entry)
            call->parts[call->count++] = (rank_part_t){.rank = dump->rank, .entry = entry};
    }
    return call->count > 0;
}

/* An all-to-all's datatypes come before its sizes, as they do in PyTorch's torchfrtrace. */
static bool judge_call(compared_call_t *call)
{
    const form_t *form = call->parts->entry->form;
    bool exchanges = tutti_is_all_to_all(form->info);

    for (aspect_t aspect = 0; aspect < ASPECTS; aspect++) {
        if (aspect == ASPECT_COUNT && exchanges && judge_aspect(call, ASPECT_DTYPE))
            return true;
        if (aspect == ASPECT_COUNT && form->info->pairwise_counts && judge_pairs(call))
            return true;
        if (judge_aspect(call, aspect))
            return true;
    }
    return judge_history(call);
}

bool judge_calls(trace_team_t *team)
{
    compared_call_t call = {.team = team, .parts = allocate(team->count, sizeof(rank_part_t))};
    const char *undecided = NULL;

    while (advance(&call)) {
        if (judge_call(&call)) {
            const char *arrivals = arrivals_text(team, call.number);

            if (arrivals)
                printf("    %s\n", arrivals);
            return true;
        }
        if (!undecided && is_undecided(&call))
            undecided = phrase("%s #%" PRId64, call.parts->entry->form->info->name, call.number);
    }
    if (undecided)
        printf("  UNDECIDED: %s has not finished, and not every rank's counts are on file\n",
               undecided);
    return !undecided;
}
