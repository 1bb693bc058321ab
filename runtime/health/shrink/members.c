/* One rank's choice of the members of a shrink, and its words where it cannot go on.
 *
 * A rank knows the links of those that it reaches, and so chooses the best set that it is in. All
 * members of the best set of all therefore choose that one. */
#include <stdio.h>

#include "base/hash.h"
#include "health/ward.h"

static bool is_refused(const health_t *health, const position_t *position)
{
    return position->stage == STAGE_REFUSED && position->refusals > health->position->refusals;
}

/* NULL for a rank that cannot be a member. */
static position_t *candidate(const health_t *health, int rank)
{
    if (rank == health->params.rank)
        return health->position;

    position_t *position = survey_reaches(health, rank) ? survey_position(health, rank) : NULL;
    return position && position->stage >= STAGE_PROPOSING ? position : NULL;
}

/* 0 while some rank has yet to tell its links. */
static uint64_t hash_inputs(const health_t *health)
{
    int size = health->params.size;
    uint64_t hash = 0;

    for (int rank = 0; rank < size; rank++) {
        position_t *position = candidate(health, rank);

        if (!position && survey_reaches(health, rank) &&
            !(survey_position(health, rank) && is_refused(health, survey_position(health, rank))))
            return 0;
        for (size_t i = 0; i < set_words(size); i++)
            hash = hash_mix(hash, position ? position_set(position, SET_REACHED, size)[i] : 0);
    }
    return hash | 1;
}

static uint64_t *collect_rows(const health_t *health)
{
    int size = health->params.size;
    size_t words = set_words(size);
    uint64_t *rows = calloc((size_t)size * words, sizeof *rows);

    for (int rank = 0; rows && rank < size; rank++)
        if (candidate(health, rank))
            memcpy(rows + (size_t)rank * words,
                   position_set(candidate(health, rank), SET_REACHED, size), words * sizeof *rows);
    return rows;
}

/* Where the search was cut short, another rank's may have found more. */
static void adopt_better(const health_t *health, const uint64_t *rows, uint64_t *members)
{
    int size = health->params.size;

    for (int rank = 0; rank < size; rank++) {
        position_t *position = candidate(health, rank);
        const uint64_t *its = position ? position_set(position, SET_MEMBERS, size) : NULL;

        if (its && set_has(its, health->params.rank) && quorum_is_better(its, members, size) &&
            quorum_is_connected(rows, its, size))
            memcpy(members, its, set_words(size) * sizeof *members);
    }
}

choice_t choice_make(health_t *health, uint64_t *inputs)
{
    int size = health->params.size;
    uint64_t *members = position_set(health->position, SET_MEMBERS, size);
    uint64_t hash = hash_inputs(health), *rows = hash ? collect_rows(health) : NULL;
    bool chosen =
        rows && (hash == *inputs || quorum_choose(rows, health->params.rank, size, members) >= 0);

    if (chosen)
        adopt_better(health, rows, members);
    else
        memset(members, 0, set_words(size) * sizeof *members);
    free(rows);
    *inputs = hash;
    if (!chosen)
        return hash ? CHOICE_NO_MEMORY : CHOICE_PENDING;
    return quorum_is_met(members, position_set(health->position, SET_GONE, size), size)
               ? CHOICE_MADE
               : CHOICE_NO_MAJORITY;
}

/* ---- Words ---- */

typedef bool (*test_fn)(const health_t *health, int rank);

static int first_that(const health_t *health, test_fn test)
{
    for (int rank = 0; rank < health->params.size; rank++)
        if (rank != health->params.rank && health->peers[rank].fate < FATE_GONE &&
            test(health, rank))
            return rank;
    return -1;
}

static rank_list_t list_those(const health_t *health, test_fn test)
{
    bool *marked = calloc((size_t)health->params.size, sizeof *marked);
    rank_list_t list = {"other ranks"};

    for (int rank = 0; marked && rank < health->params.size; rank++)
        marked[rank] = rank != health->params.rank && health->peers[rank].fate < FATE_GONE &&
                       test(health, rank);
    if (marked && first_that(health, test) >= 0)
        list = rank_list(marked, health->params.size);
    free(marked);
    return list;
}

static bool is_cut(const health_t *health, int rank)
{
    position_t *position = candidate(health, rank);

    return health->peers[rank].cut_off || health->peers[rank].surveyed.link == LINK_CUT ||
           (position && !set_has(position_set(position, SET_REACHED, health->params.size),
                                 health->params.rank));
}

tutti_status_t choice_refuse(health_t *health, const char *reason)
{
    position_t *own = health->position;
    uint32_t refusals = own->refusals + 1;
    bool cut = first_that(health, is_cut) >= 0;

    for (int rank = 0; rank < health->params.size; rank++) {
        const position_t *position = survey_position(health, rank);

        if (position && position->refusals > refusals)
            refusals = position->refusals;
    }
    own->refusals = refusals;
    own->stage = STAGE_REFUSED;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "team \"%s\" cannot shrink here: %s%s%s%s", health->name,
                      reason, cut ? "; " : "", cut ? list_those(health, is_cut).text : "",
                      cut ? " cannot be reached from here" : "");
}

static bool is_silent(const health_t *health, int rank)
{
    return health->peers[rank].surveyed.link != LINK_CUT && survey_is_silent(health, rank);
}

static bool is_away(const health_t *health, int rank)
{
    const position_t *position = survey_position(health, rank);

    return health->peers[rank].surveyed.link != LINK_CUT &&
           (!position || (position->stage < STAGE_SURVEYING && !is_refused(health, position)));
}

/* A rank whose own call has timed out was only waiting too. */
static bool is_absent(const health_t *health, int rank)
{
    const position_t *position = survey_position(health, rank);

    return is_silent(health, rank) ||
           (is_away(health, rank) && (!position || position->status != TUTTI_ERR_TIMEOUT));
}

static bool is_awaited_by_another(const health_t *health, int rank)
{
    for (int other = 0; !survey_reaches(health, rank) && other < health->params.size; other++)
        if (survey_reaches(health, other) && survey_position(health, other) &&
            survey_position(health, other)->awaited == rank)
            return true;
    return false;
}

int choice_first_absent(const health_t *health)
{
    return first_that(health, is_absent);
}

tutti_status_t choice_blame(health_t *health, tutti_status_t status)
{
    static const test_fn tests[] = {is_absent, is_awaited_by_another, is_away, survey_reaches};
    size_t i = 0;
    char first[192] = "";

    while (i + 1 < COUNT_OF(tests) && first_that(health, tests[i]) < 0)
        i++;

    int rank = first_that(health, tests[i]);
    int silent = first_that(health, is_silent);
    rank_list_t awaited = list_those(health, tests[i]);
    if (status == TUTTI_ERR_ABORTED)
        return tutti_fail(status, "team \"%s\" was aborted while its shrink waited for %s",
                          health->name, awaited.text);
    rank = silent >= 0 ? silent : rank;
    if (rank >= 0 && tests[i] != survey_reaches)
        snprintf(first, sizeof first, "rank %d (pid %d on host %s) %s; ", rank,
                 health->peers[rank].contact.pid, health->peers[rank].contact.host,
                 silent >= 0 ? "did not answer (stopped, or cut off)" : "is not in the call");
    return tutti_fail(status,
                      "team \"%s\" cannot shrink: it is still waiting for %s; %severy rank that "
                      "lives must call tutti_team_shrink, or be ended",
                      health->name, awaited.text, first);
}
