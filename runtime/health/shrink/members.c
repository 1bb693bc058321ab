/* A rank knows the links of those that it reaches, and so chooses the best set that it is in. All
 * members of the best set of all therefore choose that one. */
#include "health/shrink/members.h"

#include <stdio.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/report.h"

static bool is_refused(const shrink_view_t *view, const shrink_status_t *its)
{
    return its->stage == STAGE_REFUSED && its->refusals > view->own->refusals;
}

/* NULL for a rank that cannot be a member. */
static shrink_status_t *candidate(const shrink_view_t *view, int rank)
{
    if (rank == view->peers->rank)
        return view->own;

    shrink_status_t *its = view_reaches(view, rank) ? view_status(view, rank) : NULL;
    return its && its->stage >= STAGE_PROPOSING ? its : NULL;
}

/* 0 while some rank has yet to tell its links. */
static uint64_t hash_inputs(const shrink_view_t *view)
{
    int size = view->peers->size;
    uint64_t hash = 0;

    for (int rank = 0; rank < size; rank++) {
        shrink_status_t *its = candidate(view, rank);

        if (rank != view->peers->rank && !its && view_reaches(view, rank) &&
            !(view_status(view, rank) && is_refused(view, view_status(view, rank))))
            return 0;
        for (size_t i = 0; i < set_words(size); i++)
            hash = hash_mix(hash, its ? view_set(view, its, SET_REACHED)[i] : 0);
    }
    return hash | 1;
}

static uint64_t *collect_rows(const shrink_view_t *view)
{
    int size = view->peers->size;
    size_t words = set_words(size);
    uint64_t *rows = calloc((size_t)size * words, sizeof *rows);

    for (int rank = 0; rows && rank < size; rank++)
        if (candidate(view, rank))
            memcpy(rows + (size_t)rank * words, view_set(view, candidate(view, rank), SET_REACHED),
                   words * sizeof *rows);
    return rows;
}

/* Where the search was cut short, another rank's may have found more. */
static void adopt_better(const shrink_view_t *view, const uint64_t *rows, uint64_t *members)
{
    int size = view->peers->size;

    for (int rank = 0; rank < size; rank++) {
        shrink_status_t *its = candidate(view, rank);
        const uint64_t *chosen = its ? view_set(view, its, SET_MEMBERS) : NULL;

        if (chosen && set_has(chosen, view->peers->rank) &&
            quorum_is_better(chosen, members, size) && quorum_is_connected(rows, chosen, size))
            memcpy(members, chosen, set_words(size) * sizeof *members);
    }
}

members_result_t members_choose(shrink_view_t *view, uint64_t *inputs)
{
    int size = view->peers->size;
    uint64_t *members = view_set(view, view->own, SET_MEMBERS);
    uint64_t hash = hash_inputs(view), *rows = hash ? collect_rows(view) : NULL;
    bool chosen =
        rows && (hash == *inputs || quorum_choose(rows, view->peers->rank, size, members) >= 0);

    if (chosen)
        adopt_better(view, rows, members);
    else
        memset(members, 0, set_words(size) * sizeof *members);
    free(rows);
    *inputs = hash;
    if (!chosen)
        return hash ? MEMBERS_NO_MEMORY : MEMBERS_PENDING;
    return quorum_is_met(members, view_set(view, view->own, SET_GONE), size) ? MEMBERS_CHOSEN
                                                                             : MEMBERS_NO_MAJORITY;
}

/* ---- Words ---- */

typedef bool (*rank_test_fn)(const shrink_view_t *view, int rank);

/* Marks the other ranks that are not gone and pass the test. Returns the first, or -1. */
static int mark_those(const shrink_view_t *view, rank_test_fn test)
{
    const peers_t *peers = view->peers;
    int first = -1;

    for (int rank = peers->size; rank-- > 0;) {
        peers->marks[rank] = rank != peers->rank && !peer_is_gone(peers, rank) && test(view, rank);
        first = peers->marks[rank] ? rank : first;
    }
    return first;
}

static bool is_cut(const shrink_view_t *view, int rank)
{
    shrink_status_t *its = candidate(view, rank);

    return view->peers->ranks[rank].cut_off || view->ranks[rank].reach == REACH_CUT ||
           (its && !set_has(view_set(view, its, SET_REACHED), view->peers->rank));
}

tutti_status_t members_refuse(shrink_view_t *view, const char *reason)
{
    shrink_status_t *own = view->own;
    uint32_t refusals = own->refusals + 1;
    bool cut = mark_those(view, is_cut) >= 0;

    FOR_EACH_RANK (view->peers, rank) {
        const shrink_status_t *its = view_status(view, rank);

        if (its && its->refusals > refusals)
            refusals = its->refusals;
    }
    own->refusals = refusals;
    own->stage = STAGE_REFUSED;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "%s cannot shrink here: %s%s%s%s",
                      view->peers->wording.title, reason, cut ? "; " : "",
                      cut ? rank_list(view->peers->marks, view->peers->size).text : "",
                      cut ? " cannot be reached from here" : "");
}

static bool is_silent(const shrink_view_t *view, int rank)
{
    return view->ranks[rank].reach != REACH_CUT && view_is_silent(view, rank);
}

static bool is_away(const shrink_view_t *view, int rank)
{
    const shrink_status_t *its = view_status(view, rank);

    return view->ranks[rank].reach != REACH_CUT &&
           (!its || (its->stage < STAGE_PROBING && !is_refused(view, its)));
}

/* A rank whose own call has timed out was only waiting too. */
static bool is_absent(const shrink_view_t *view, int rank)
{
    const shrink_status_t *its = view_status(view, rank);

    return is_silent(view, rank) ||
           (is_away(view, rank) && (!its || its->result != TUTTI_ERR_TIMEOUT));
}

static bool is_awaited_by_another(const shrink_view_t *view, int rank)
{
    for (int other = 0; !view_reaches(view, rank) && other < view->peers->size; other++)
        if (view_reaches(view, other) && view_status(view, other) &&
            view_status(view, other)->awaited == rank)
            return true;
    return false;
}

int members_first_absent(const shrink_view_t *view)
{
    return mark_those(view, is_absent);
}

tutti_status_t members_blame(const shrink_view_t *view, tutti_status_t status)
{
    static const rank_test_fn tests[] = {is_absent, is_awaited_by_another, is_away, view_reaches};
    const peers_t *peers = view->peers;
    int silent = mark_those(view, is_silent), rank = -1;
    size_t tried = 0;
    char first[224] = "";

    while (rank < 0 && tried < COUNT_OF(tests))
        rank = mark_those(view, tests[tried++]);

    rank_list_t awaited =
        rank < 0 ? (rank_list_t){"other ranks"} : rank_list(peers->marks, peers->size);
    if (status == TUTTI_ERR_ABORTED)
        return tutti_fail(status, "%s was aborted while its shrink waited for %s",
                          peers->wording.title, awaited.text);
    if (tests[tried - 1] != view_reaches)
        snprintf(first, sizeof first, "%s %s; ", peer_name(peers, silent >= 0 ? silent : rank).text,
                 silent >= 0 ? "did not answer (stopped, or cut off)" : "is not in the call");
    return tutti_fail(status,
                      "%s cannot shrink: it is still waiting for %s; %severy rank that "
                      "lives must call %s, or be ended",
                      peers->wording.title, awaited.text, first,
                      team_term(&peers->wording, "tutti_team_shrink"));
}
