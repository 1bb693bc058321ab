/* Ranks a collective's candidates for one call: by TUTTI_TUNE, by measured choices, and then by the
 * cost model. All of their terms are frozen, so this is a few multiplications for each. */
#include "select/scores.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"

/* No rank knows the others' counts in an alltoallv, so it is priced at this for each pair. */
#define NOMINAL_BLOCK_BYTES 16384.0

/* How much faster a plan must be before 8- and 16-bit floats are rounded more than once for it. */
#define ROUNDING_HANDICAP_ONE_HOST 1e9
#define ROUNDING_HANDICAP 2.0

static bool has_size(tutti_collective_t collective)
{
    return collective != TUTTI_BARRIER && collective != TUTTI_ALLTOALLV;
}

query_t query_of(tutti_collective_t collective, size_t bytes, tutti_dtype_t dtype,
                 tutti_memory_t memory)
{
    return (query_t){.collective = collective,
                     .bytes = has_size(collective) ? bytes : 0,
                     .memory = collective == TUTTI_BARRIER ? TUTTI_MEMORY_HOST : memory,
                     .small_float =
                         collective_info[collective].reduces && dtype_info[dtype].small_float};
}

static double block_bytes(const cost_t *cost, const query_t *query)
{
    if (query->collective == TUTTI_ALLTOALLV)
        return NOMINAL_BLOCK_BYTES;
    if (query->collective == TUTTI_REDUCE_SCATTER)
        return (double)query->bytes;
    return (double)query->bytes / MAX(cost->blocks, 1);
}

static bool holds_call(const rule_t *rule, const query_t *query)
{
    return query->bytes >= rule->first && query->bytes <= rule->last &&
           rule->memories >> query->memory & 1;
}

/* Choices are measured on float32, which is no reason to round a small float more than once. */
static const rule_t *tuned_choice(const offer_t *offer, const query_t *query)
{
    if (query->small_float && !(offer->choice.candidate.claims & TUTTI_SINGLE_FOLD))
        return NULL;
    for (size_t i = 0; i < offer->tuned.count; i++)
        if (holds_call(offer->tuned.items[i], query))
            return offer->tuned.items[i];
    return NULL;
}

/* The first rule that holds the call says whether the candidate is disabled. One that names no
 * algorithm prefers none to another, so a preference may come from a later rule. */
static void apply_rules(standing_t *standing, const query_t *query)
{
    bool decided = false;

    for (size_t i = 0; i < standing->offer->rules.count; i++) {
        const rule_t *rule = standing->offer->rules.items[i];

        if (!holds_call(rule, query))
            continue;
        if (rule->score == 0)
            standing->disabled = !decided;
        else if (rule->algorithm.at)
            standing->rule = rule;
        if (rule->score == 0 || rule->algorithm.at)
            return;
        decided = true;
    }
}

standing_t standing_of(const selection_t *selection, const offer_t *offer, const query_t *query)
{
    const tutti_candidate_t *candidate = &offer->choice.candidate;
    standing_t standing = {.offer = offer, .refusal = candidate->refusal};

    if (standing.refusal && !offer->failure)
        return standing;

    apply_rules(&standing, query);
    standing.tuned = tuned_choice(offer, query);
    if (offer->failure)
        return standing;
    if (standing.disabled)
        standing.refusal = "is disabled by TUTTI_TUNE";
    else if (offer->on_request && !standing.rule)
        standing.refusal = "serves only the calls for which TUTTI_TUNE names it";

    standing.block_bytes = block_bytes(&offer->cost, query);
    standing.modelled_ns = cost_ns(&offer->cost, standing.block_bytes);
    standing.weighted_ns = standing.modelled_ns / offer->weight;
    if (query->small_float && !(candidate->claims & TUTTI_SINGLE_FOLD))
        standing.weighted_ns *=
            selection->topology.hosts == 1 ? ROUNDING_HANDICAP_ONE_HOST : ROUNDING_HANDICAP;
    return standing;
}

bool standing_beats(const standing_t *a, const standing_t *b)
{
    if (a->refusal || b->refusal)
        return !a->refusal;
    if (a->rule == b->rule && a->tuned != b->tuned)
        return a->tuned && (!b->tuned || a->tuned < b->tuned);
    if (a->rule == b->rule)
        return a->weighted_ns < b->weighted_ns;
    if (!a->rule || !b->rule)
        return a->rule;
    return a->rule->score != b->rule->score ? a->rule->score > b->rule->score : a->rule < b->rule;
}

standing_t scores_winner(const selection_t *selection, const query_t *query)
{
    const offer_t *offers = selection->offers.of[query->collective].items;
    standing_t best = {.refusal = "none"};

    for (size_t i = 0; i < selection->offers.of[query->collective].count; i++) {
        standing_t standing = standing_of(selection, &offers[i], query);

        if (standing_beats(&standing, &best))
            best = standing;
    }
    return best;
}

tutti_status_t scores_refuse(const selection_t *selection, const query_t *query)
{
    const offer_t *offers = selection->offers.of[query->collective].items;
    char reasons[ERROR_TEXT_MAX] = "";
    bool tuned_away = false;

    for (size_t i = 0; i < selection->offers.of[query->collective].count; i++) {
        standing_t standing = standing_of(selection, &offers[i], query);
        const char *name = offers[i].choice.candidate.name;
        size_t used = strlen(reasons);

        tuned_away |= standing.disabled;
        if (i == 0 || strcmp(name, offers[i - 1].choice.candidate.name) != 0)
            snprintf(reasons + used, sizeof reasons - used, "%s%s %s", i > 0 ? "; " : "", name,
                     standing.refusal);
    }
    return tutti_fail(
        tuned_away ? TUTTI_ERR_CONFIG : TUTTI_ERR_UNSUPPORTED,
        "no algorithm serves %s of %zu bytes on %d ranks: %s",
        collective_info[query->collective].name, query->bytes, selection->topology.ranks,
        reasons[0] ? reasons : "none is offered; see TUTTI_CLS and what `tutti info` lists");
}

/* ---- The table, for people ---- */

static const offer_t *winner_at(const selection_t *selection, query_t query, size_t bytes)
{
    query.bytes = bytes;
    return scores_winner(selection, &query).offer;
}

/* The next size at which to look for another winner: `next`, or a rule's edge before it. */
static size_t next_probe(const tune_t *tune, size_t bytes, size_t next)
{
    for (size_t i = 0; i < tune->rules.count; i++) {
        const rule_t *rule = &tune->rules.items[i];

        if (rule->first > bytes)
            next = MIN(next, rule->first);
        else if (rule->last >= bytes && rule->last < next)
            next = rule->last + 1;
    }
    return next;
}

/* The first size past `bytes` that has another winner, or 0. */
static size_t next_change(const selection_t *selection, query_t query, size_t bytes)
{
    const size_t largest_shown = (size_t)1 << 40;
    const offer_t *winner = winner_at(selection, query, bytes);
    size_t high = bytes;

    do {
        bytes = high;
        high = next_probe(&selection->tune, bytes, bytes + bytes / 8 + 1);
        high = next_probe(&selection->tuned, bytes, high);
        if (high > largest_shown)
            return 0;
    } while (winner_at(selection, query, high) == winner);
    while (high - bytes > 1) {
        size_t middle = bytes + (high - bytes) / 2;

        *(winner_at(selection, query, middle) == winner ? &bytes : &high) = middle;
    }
    return high;
}

void scores_log(const selection_t *selection, tutti_collective_t collective)
{
    query_t query = {.collective = collective, .memory = TUTTI_MEMORY_HOST};
    char line[ERROR_TEXT_MAX] = "";
    size_t bytes = 0;

    do {
        const offer_t *winner = winner_at(selection, query, bytes);
        const tutti_candidate_t *candidate = winner ? &winner->choice.candidate : NULL;
        size_t used = strlen(line);
        char parameter[16] = "";

        if (candidate && candidate->parameter_name)
            snprintf(parameter, sizeof parameter, "/%d", candidate->parameter);
        snprintf(line + used, sizeof line - used, "%s %s%s from %zu", used > 0 ? "," : "",
                 candidate ? candidate->name : "nothing", parameter, bytes);
        bytes = has_size(collective) ? next_change(selection, query, bytes) : 0;
    } while (bytes > 0);
    tutti_log(TUTTI_LOG_INFO, "%s on %d ranks:%s bytes", collective_info[collective].name,
              selection->topology.ranks, line);
}
