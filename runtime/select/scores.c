/* Ranks a collective's candidates for one call: by TUTTI_TUNE, by measured choices, and then by the
 * cost model. All of their terms are frozen, so this is a few multiplications for each. */
#include "select/scores.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"

/* No rank knows the others' counts in an alltoallv or its like, so it is priced at this for each
 * pair. */
#define NOMINAL_BLOCK_BYTES 16384.0

/* How much faster a plan must be before 8- and 16-bit floats are rounded more than once for it,
 * or a compressed sum more than twice. */
#define ROUNDING_HANDICAP_ONE_HOST 1e9
#define ROUNDING_HANDICAP 2.0

score_query_t query_of(tutti_collective_t collective, size_t bytes, tutti_dtype_t dtype,
                       tutti_memory_t memory)
{
    return (score_query_t){
        .collective = collective,
        .bytes = tutti_has_size(&collective_info[collective]) ? bytes : 0,
        .memory = tutti_has_data(&collective_info[collective]) ? memory : TUTTI_MEMORY_HOST,
        .dtype = tutti_has_data(&collective_info[collective]) ? dtype : TUTTI_FLOAT32,
        .small_float = collective_info[collective].reduces && dtype_info[dtype].small_float};
}

compression_t scores_compression(const offers_t *offers, const score_query_t *query)
{
    const tutti_collective_info_t *info = &collective_info[query->collective];
    size_t blocks = info->sized_by_block ? (size_t)offers->shape.ranks : 1;

    return may_compress(info) && !query->is_no_sum &&
                   query->bytes >= howmany(LEAST_COMPRESSED_BYTES, blocks)
               ? compression_of(offers->compression, query->dtype)
               : (compression_t){0};
}

static double block_bytes(const cost_t *cost, const score_query_t *query)
{
    if (collective_info[query->collective].pairwise_counts)
        return NOMINAL_BLOCK_BYTES;
    if (collective_info[query->collective].sized_by_block)
        return (double)query->bytes;
    return (double)query->bytes / MAX(cost->blocks, 1);
}

static bool holds_call(const rule_t *rule, const score_query_t *query)
{
    return query->bytes >= rule->first && query->bytes <= rule->last &&
           rule->memories >> query->memory & 1 && rule->dtypes >> query->dtype & 1;
}

static bool rounds_again(const rating_t *rating, const score_query_t *query)
{
    bool compressed = rating->cost != &rating->offer->cost;

    return (compressed && rating->cost->folds_on_network > 1) ||
           (query->small_float && !(rating->offer->choice.candidate.claims & TUTTI_SINGLE_FOLD));
}

/* A choice that names no datatype was measured on float32, which is no reason to round a small
 * float more than once. */
static const rule_t *tuned_choice(const rating_t *rating, const score_query_t *query)
{
    const offer_t *offer = rating->offer;

    for (size_t i = 0; i < offer->tuned.count; i++)
        if (holds_call(offer->tuned.items[i], query) &&
            (offer->tuned.items[i]->names_dtypes || !rounds_again(rating, query)))
            return offer->tuned.items[i];
    return NULL;
}

/* The first rule that holds the call says whether the candidate is disabled. One that names no
 * algorithm prefers none to another, so a preference may come from a later rule. */
static void apply_rules(rating_t *rating, const score_query_t *query)
{
    bool decided = false;

    for (size_t i = 0; i < rating->offer->rules.count; i++) {
        const rule_t *rule = rating->offer->rules.items[i];

        if (!holds_call(rule, query))
            continue;
        if (rule->score == 0)
            rating->disabled = !decided;
        else if (rule->algorithm.at)
            rating->rule = rule;
        if (rule->score == 0 || rule->algorithm.at)
            return;
        decided = true;
    }
}

rating_t rating_of(const offers_t *offers, const offer_t *offer, const score_query_t *query)
{
    const tutti_candidate_t *candidate = &offer->choice.candidate;
    rating_t rating = {.offer = offer,
                       .refusal = candidate->refusal,
                       .cost = scores_compression(offers, query).format
                                   ? &offer->compressed_costs[query->dtype == TUTTI_FLOAT32]
                                   : &offer->cost};

    if (rating.refusal && !offer->failure)
        return rating;

    apply_rules(&rating, query);
    rating.tuned = tuned_choice(&rating, query);
    if (offer->failure)
        return rating;
    if (rating.disabled)
        rating.refusal = "is disabled by TUTTI_TUNE";
    else if (offer->on_request && !rating.rule)
        rating.refusal = "serves only the calls for which TUTTI_TUNE names it";
    else if (query->in_rank_order && offers->shape.ranks > 1 &&
             !(candidate->claims & (TUTTI_SINGLE_FOLD | TUTTI_RANK_ORDER)))
        rating.refusal = "does not fold in rank order, as the op needs";

    rating.block_bytes = block_bytes(rating.cost, query);
    rating.modelled_ns = cost_ns(rating.cost, rating.block_bytes);
    rating.handicap = 1;
    if (rounds_again(&rating, query))
        rating.handicap = offers->shape.hosts == 1 ? ROUNDING_HANDICAP_ONE_HOST : ROUNDING_HANDICAP;
    rating.weighted_ns = rating.modelled_ns / offer->weight * rating.handicap;
    return rating;
}

bool rating_beats(const rating_t *a, const rating_t *b)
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

rating_t scores_winner(const offers_t *offers, const score_query_t *query)
{
    const offer_t *items = offers->of[query->collective].items;
    rating_t best = {.refusal = "none"};

    for (size_t i = 0; i < offers->of[query->collective].count; i++) {
        rating_t rating = rating_of(offers, &items[i], query);

        if (rating_beats(&rating, &best))
            best = rating;
    }
    return best;
}

tutti_status_t scores_refuse(const offers_t *offers, const score_query_t *query)
{
    const offer_t *items = offers->of[query->collective].items;
    char reasons[ERROR_TEXT_MAX] = "";
    bool tuned_away = false;

    for (size_t i = 0; i < offers->of[query->collective].count; i++) {
        rating_t rating = rating_of(offers, &items[i], query);
        const char *name = items[i].choice.candidate.name;
        size_t used = strlen(reasons);

        tuned_away |= rating.disabled;
        if (i == 0 || strcmp(name, items[i - 1].choice.candidate.name) != 0)
            snprintf(reasons + used, sizeof reasons - used, "%s%s %s", i > 0 ? "; " : "", name,
                     rating.refusal);
    }
    return tutti_fail(tuned_away ? TUTTI_ERR_CONFIG : TUTTI_ERR_UNSUPPORTED,
                      "no algorithm serves %s of %zu bytes on %d ranks: %s",
                      collective_info[query->collective].name, query->bytes, offers->shape.ranks,
                      reasons[0] ? reasons
                                 : "none is offered; see TUTTI_CLS and what `tutti info` lists");
}

/* ---- The table, for people ---- */

static const offer_t *winner_at(const offers_t *offers, score_query_t query, size_t bytes)
{
    query.bytes = bytes;
    return scores_winner(offers, &query).offer;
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
static size_t next_change(const offers_t *offers, score_query_t query, size_t bytes)
{
    const size_t largest_shown = (size_t)1 << 40;
    const offer_t *winner = winner_at(offers, query, bytes);
    size_t high = bytes;

    do {
        bytes = high;
        high = next_probe(&offers->tune, bytes, bytes + bytes / 8 + 1);
        high = next_probe(&offers->tuned, bytes, high);
        if (high > largest_shown)
            return 0;
    } while (winner_at(offers, query, high) == winner);
    while (high - bytes > 1) {
        size_t middle = bytes + (high - bytes) / 2;

        *(winner_at(offers, query, middle) == winner ? &bytes : &high) = middle;
    }
    return high;
}

void scores_log(const offers_t *offers, tutti_collective_t collective)
{
    score_query_t query = query_of(collective, 0, TUTTI_FLOAT32, TUTTI_MEMORY_HOST);
    char line[ERROR_TEXT_MAX] = "";
    size_t bytes = 0;

    do {
        const offer_t *winner = winner_at(offers, query, bytes);
        const tutti_candidate_t *candidate = winner ? &winner->choice.candidate : NULL;
        size_t used = strlen(line);
        char parameter[16] = "";

        if (candidate && candidate->parameter_name)
            snprintf(parameter, sizeof parameter, "/%d", candidate->parameter);
        snprintf(line + used, sizeof line - used, "%s %s%s from %zu", used > 0 ? "," : "",
                 candidate ? candidate->name : "nothing", parameter, bytes);
        bytes =
            tutti_has_size(&collective_info[collective]) ? next_change(offers, query, bytes) : 0;
    } while (bytes > 0);
    tutti_log(TUTTI_LOG_INFO, "%s on %d ranks:%s bytes", collective_info[collective].name,
              offers->shape.ranks, line);
}
