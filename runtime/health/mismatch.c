/* Puts failures into words: what happened, to whom, and what to do. A text names only the ranks
 * that it is about. */
#include <inttypes.h>

#include "base/types.h"
#include "health/verdict.h"

enum { MOST_DEATHS = 8 };

/* ---- Lost ranks ---- */

static void add_loss(verdict_t *verdict, const health_t *health, int rank)
{
    const peer_t *peer = &health->peers[rank];

    text_add_process(verdict, health, rank);
    text_add(verdict, peer->fate < FATE_ENDED ? " cannot be reached over the network"
                                              : " has died or exited without finalizing");
    if (peer->fate < FATE_ENDED && peer->witness != health->params.rank)
        text_add(verdict, " from rank %d", peer->witness);
}

verdict_t verdict_on_deaths(const health_t *health)
{
    verdict_t verdict = text_begin(health, NULL, TUTTI_ERR_PEER_LOST);
    group_t rest = group_make(health);
    int named = 0;

    for (int rank = 0; rank < health->params.size; rank++) {
        const peer_t *peer = &health->peers[rank];

        if (!peer->was_lost)
            continue;
        if (peer->fate < FATE_ENDED) {
            verdict.subject = ON_CUT;
            verdict.cut = (death_t){rank, FATE_UNREACHABLE, peer->witness};
        }
        if (named == MOST_DEATHS) {
            group_add(&rest, rank);
        } else {
            text_add(&verdict, named++ ? ", " : ": ");
            add_loss(&verdict, health, rank);
        }
    }
    text_add(&verdict, "%s", rest.count ? ", and also lost: " : "");
    text_add_group(&verdict, &rest, false);
    text_add(&verdict, "; tutti_team_shrink lets the others go on");
    return verdict;
}

verdict_t verdict_on_numbers(const health_t *health, const stall_t *stall, int leaver,
                             uint64_t fewer, int other, uint64_t more)
{
    verdict_t verdict =
        verdict_of(health, stall, TUTTI_ERR_MISMATCH, "the numbers of calls differ: ");

    verdict.subject = ON_NUMBERS;
    text_add_process(&verdict, health, leaver);
    text_add(&verdict,
             " has finalized or destroyed the team after %" PRIu64
             " call%s, and rank %d has made %" PRIu64
             "; if a call was skipped, earlier results may be mixed from different calls",
             fewer, fewer == 1 ? "" : "s", other, more);
    return verdict;
}

/* A rank may have left because of a death, so that comes first. */
verdict_t verdict_on_leaver(const health_t *health, const stall_t *stall, int rank)
{
    const peer_t *peer = &health->peers[rank];

    if (health->lost_at)
        return verdict_on_deaths(health);
    if (peer->farewell && peer->farewell->is_orderly && peer->farewell->finished < stall->number)
        return verdict_on_numbers(health, stall, rank, peer->farewell->finished,
                                  health->params.rank, health->recorder.calls.started);

    verdict_t verdict = text_begin(health, stall, TUTTI_ERR_PEER_LOST);
    text_add(&verdict, ": ");
    text_add_process(&verdict, health, rank);
    text_add(&verdict,
             peer->fate == FATE_LEFT ? " has finalized or destroyed the team" : " has ended");
    if (peer->farewell && peer->farewell->started > 0)
        text_add(&verdict, " (its last call was %s #%" PRIu64 ")",
                 tutti_collective_name(peer->farewell->latest.collective), peer->farewell->started);
    text_add(&verdict, ", but this call needs it");
    return verdict;
}

/* ---- Unlike calls ---- */

static const glimpse_t *glimpse_at(const report_t *report, uint64_t number)
{
    uint64_t age = report->window_end - number;

    return age < report->window_length ? &report->window[age] : NULL;
}

typedef struct {
    const glimpse_t *glimpse;
    int members;
} party_t;

/* Sorts the ranks that have made a call by its signature, largest party last. Returns how many
 * parties there are; those past MOST_GROUPS go uncounted. */
static int find_parties(const report_t *reports, int size, uint64_t number, party_t *parties)
{
    int count = 0;

    for (int rank = 0; rank < size; rank++) {
        const glimpse_t *glimpse = glimpse_at(&reports[rank], number);
        int i = 0;

        while (glimpse && i < count && parties[i].glimpse->signature != glimpse->signature)
            i++;
        if (!glimpse || i == MOST_GROUPS)
            continue;
        if (i == count) {
            memmove(parties + 1, parties, (size_t)count++ * sizeof *parties);
            parties[i = 0] = (party_t){glimpse, 0};
        }
        for (parties[i].members++; i + 1 < count && parties[i].members > parties[i + 1].members;
             i++) {
            party_t larger = parties[i];

            parties[i] = parties[i + 1];
            parties[i + 1] = larger;
        }
    }
    return count;
}

difference_t verdict_find_difference(const health_t *health, const report_t *reports)
{
    uint64_t last = reports[health->params.rank].window_end;
    party_t parties[MOST_GROUPS];

    for (uint64_t number = last > WINDOW ? last - WINDOW + 1 : 1; number <= last; number++) {
        int count = find_parties(reports, health->params.size, number, parties);
        difference_t difference = {number, 0, count > 0 ? parties[count - 1].members : 0};

        for (int rank = 0; count > 1 && rank < health->params.size; rank++)
            difference.entered +=
                glimpse_at(&reports[rank], number) || reports[rank].finished >= number;
        if (count > 1)
            return difference;
    }
    return (difference_t){0};
}

typedef enum {
    IN_COLLECTIVE,
    IN_DTYPE,
    IN_OP,
    IN_ROOT,
    IN_COUNT,
    IN_COUNTS,
    IN_MEMORY,
    IN_HISTORY,
    IN_PLAN
} field_t;

static unsigned differing_fields(const summary_t *a, const summary_t *b)
{
    if (a->collective != b->collective)
        return 1U << IN_COLLECTIVE;
    return (unsigned)(a->dtype != b->dtype) << IN_DTYPE | (unsigned)(a->op != b->op) << IN_OP |
           (unsigned)(a->root != b->root) << IN_ROOT |
           (unsigned)(a->memory != b->memory) << IN_MEMORY |
           (unsigned)(a->count != b->count || a->detail != b->detail)
               << (collective_info[a->collective].uneven ? IN_COUNTS : IN_COUNT);
}

static void add_call(verdict_t *verdict, const summary_t *call, unsigned fields)
{
    static const char *const memories[] = {"any", "host", "cuda", "ze"};
    const collective_info_t *info = &collective_info[call->collective];

    text_add(verdict, fields & 1U << IN_COLLECTIVE ? " called %s" : " passed", info->name);
    if (fields & 1U << IN_COLLECTIVE)
        return;
    if (call->collective == TUTTI_ALLTOALLV)
        text_add(verdict, " %s", tutti_dtype_name(call->dtype));
    else if (call->collective != TUTTI_BARRIER)
        text_add(verdict, " %" PRIu64 " %s%s", call->count, tutti_dtype_name(call->dtype),
                 info->uneven ? " in all" : "");
    if (fields & 1U << IN_COUNTS)
        text_add(verdict, " (counts with checksum %04x)", (unsigned)(call->detail & 0xffff));
    if (fields & 1U << IN_OP)
        text_add(verdict, " with op %s", tutti_op_name(call->op));
    if (fields & 1U << IN_ROOT)
        text_add(verdict, " with root %d", call->root);
    if (fields & 1U << IN_MEMORY)
        text_add(verdict, " in %s memory", memories[call->memory % COUNT_OF(memories)]);
}

static void add_fields(verdict_t *verdict, unsigned fields)
{
    static const char *const names[] = {
        "the collective",  "the datatype",    "the op",
        "the root",        "the count",       "the counts",
        "the memory type", "an earlier call", "the algorithm's plan"};
    const char *separator = ": the calls differ in ";

    for (size_t field = 0; field < COUNT_OF(names); field++) {
        if (fields >> field & 1) {
            text_add(verdict, "%s%s", separator, names[field]);
            separator = " and ";
        }
    }
}

/* Besides the call's summary, a signature covers the calls before it, and the plan of an algorithm
 * from outside the tree. */
static field_t find_hidden_field(const report_t *reports, int size, uint64_t number)
{
    party_t parties[MOST_GROUPS];

    for (int rank = 0; number > 1 && rank < size; rank++)
        if (glimpse_at(&reports[rank], number) && !glimpse_at(&reports[rank], number - 1))
            return IN_HISTORY;
    return find_parties(reports, size, number - 1, parties) > 1 ? IN_HISTORY : IN_PLAN;
}

verdict_t verdict_on_difference(const health_t *health, const report_t *reports, uint64_t number)
{
    party_t parties[MOST_GROUPS];
    int size = health->params.size, count = find_parties(reports, size, number, parties);

    if (count < 1)
        return verdict_of(health, NULL, TUTTI_ERR_MISMATCH, "the ranks' calls differ");

    const summary_t *usual = &parties[count - 1].glimpse->summary;
    verdict_t verdict =
        text_begin(health, &(stall_t){.summary = *usual, .number = number}, TUTTI_ERR_MISMATCH);
    group_t absent = group_make(health);
    unsigned fields = 0;

    for (int i = 0; i < count; i++)
        fields |= differing_fields(&parties[i].glimpse->summary, usual);
    fields = fields ? fields : 1U << find_hidden_field(reports, size, number);
    add_fields(&verdict, fields);
    for (int i = 0; i < count; i++) {
        group_t party = group_make(health);

        for (int rank = 0; rank < size; rank++)
            if (glimpse_at(&reports[rank], number) &&
                glimpse_at(&reports[rank], number)->signature == parties[i].glimpse->signature)
                group_add(&party, rank);
        text_add(&verdict, i == 0 ? ": " : ", ");
        text_add_group(&verdict, &party, false);
        if (fields < 1U << IN_HISTORY)
            add_call(&verdict, &parties[i].glimpse->summary, fields);
        else if (i == 0)
            text_add(&verdict, fields == 1U << IN_PLAN ? " built one" : " made one");
        else
            text_add(&verdict, " another");
    }
    for (int rank = 0; rank < size; rank++)
        if (reports[rank].started < number)
            group_add(&absent, rank);
    text_add(&verdict, "%s", absent.count ? "; not there yet: " : "");
    text_add_group(&verdict, &absent, false);
    text_add(&verdict,
             fields == 1U << IN_PLAN
                 ? "; an algorithm's plan may depend on nothing but its arguments"
                 : "; every rank must make the same calls, in the same order, and skip none");
    return verdict;
}
