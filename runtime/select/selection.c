/* Makes a team's selection: collects the candidates, refuses the unfit, and prices the rest. */
#include "select/selection.h"

#include "base/report.h"
#include "select/proofs.h"
#include "select/tuned.h"

struct selection {
    setup_t *setup;
    topology_t topology;
    int *host_of;
    char layout[LAYOUT_MAX];
    offers_t offers;
    prover_t prover;
};

static const char not_available[] = "is not available";

static tutti_status_t parse_tune(setup_t *setup, int ranks, tune_t *tune)
{
    const core_settings_t *core = setup_core(setup);
    tutti_status_t status =
        tune_parse(tune, "TUTTI_TUNE", core->tune, setup_origin(setup, "tune"), ranks);

    for (size_t i = 0; i < tune->rules.count; i++)
        tune->rules.items[i].covers_v_forms = core->tune_v_forms;
    return status;
}

/* The names are those that the CLs offer to two hosts of two ranks, so one TUTTI_TUNE is valid for
 * every team of a job. */
tutti_status_t selection_validate(setup_t *setup)
{
    const topology_t sample = {.ranks = 4, .hosts = 2, .host_of = (const int[]){0, 0, 1, 1}};
    offers_t offers = {0};
    tutti_status_t status = parse_tune(setup, sample.ranks, &offers.tune);

    if (status == TUTTI_OK && offers.tune.rules.count > 0)
        status = offers_open(&offers, setup, &sample);
    if (status == TUTTI_OK)
        status = offers_check_rules(&offers);
    offers_close(&offers);
    return status == TUTTI_OK ? tuned_validate(setup) : status;
}

static const char *refusal_of(const selection_t *selection, const tutti_candidate_t *candidate)
{
    if (candidate->refusal)
        return candidate->refusal;
    if (candidate->score <= 0)
        return "has a score of 0";
    if (tutti_replicates_fold(&collective_info[candidate->collective]) &&
        !(candidate->claims & TUTTI_SAME_ORDER))
        return "does not promise every rank the same bits (TUTTI_SAME_ORDER)";
    if (setup_core(selection->setup)->reproducible && selection->topology.ranks > 1 &&
        collective_info[candidate->collective].reduces && !(candidate->claims & TUTTI_SINGLE_FOLD))
        return "folds in several steps, which TUTTI_REPRODUCIBLE rules out";
    return NULL;
}

static tutti_status_t price_offer(const selection_t *selection, survey_t *survey, offer_t *offer)
{
    tutti_candidate_t *candidate = &offer->choice.candidate;

    candidate->refusal = refusal_of(selection, candidate);
    if (candidate->refusal)
        return TUTTI_OK;

    size_t scratch_bytes = setup_core(selection->setup)->scratch_size;
    tutti_status_t status = cost_survey(survey, &selection->topology, scratch_bytes, candidate,
                                        &(compression_t){0}, &offer->choice.outline, &offer->cost);

    for (int wide = 0; wide < 2 && status == TUTTI_OK; wide++) {
        compression_t compression =
            compression_of(selection->offers.compression, wide ? TUTTI_FLOAT32 : TUTTI_FLOAT16);

        if (compression.format && may_compress(&collective_info[candidate->collective]))
            status =
                cost_survey(survey, &selection->topology, scratch_bytes, candidate, &compression,
                            &offer->choice.outline, &offer->compressed_costs[wide]);
    }
    /* Only this rank ran out of memory, so that must not change its table. */
    if (status == TUTTI_OK || status == TUTTI_ERR_NO_MEMORY)
        return status;
    return proofs_refuse_broken(offer);
}

tutti_status_t selection_price(selection_t *selection, unsigned collectives)
{
    collectives &= ~selection->offers.priced;
    if (collectives == 0)
        return TUTTI_OK;

    survey_t survey;
    tutti_status_t status = survey_open(&survey, &selection->offers.shape);

    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; i < selection->offers.of[collective].count; i++)
            if (status == TUTTI_OK && collectives >> collective & 1)
                status =
                    price_offer(selection, &survey, &selection->offers.of[collective].items[i]);
    survey_close(&survey);
    selection->offers.priced |= status == TUTTI_OK ? collectives : 0;
    return status;
}

/* NULL if a candidate of the rule's serves the collective; otherwise why none does. A plan that
 * has no proof gets a warning of its own. */
static const char *why_unserved(const selection_t *selection, const rule_t *rule, int collective)
{
    const char *refusal = not_available;

    for (size_t i = 0; i < selection->offers.of[collective].count && refusal; i++) {
        const offer_t *offer = &selection->offers.of[collective].items[i];

        if (offer_is_covered(offer, rule))
            refusal = offer->failure ? NULL : offer->choice.candidate.refusal;
    }
    return refusal;
}

static void warn(const selection_t *selection, const char *calls, span_t name, const char *refusal)
{
    log_warn_once("TUTTI_TUNE asks for %s by \"%.*s\", which %s; a team of %d takes the next best",
                  calls, (int)name.length, name.at, refusal, selection->topology.ranks);
}

/* A section for every collective applies where its name exists, and needs no second warning for a
 * v form. */
static void warn_if_unserved(const selection_t *selection, const rule_t *rule, unsigned collectives)
{
    bool exists = false;

    for (int collective = 0; collective < collective_count; collective++) {
        const char *refusal = why_unserved(selection, rule, collective);
        bool excused = rule->every_collective &&
                       (refusal == not_available || collective_info[collective].uneven);

        exists |= refusal != not_available;
        if (refusal && !excused && (collectives & rule->collectives) >> collective & 1)
            warn(selection, collective_info[collective].name, rule_algorithm(rule, collective),
                 refusal);
    }
    if (rule->every_collective && !exists)
        warn(selection, "collectives", rule->algorithm, not_available);
}

static unsigned named_collectives(const tune_t *tune)
{
    unsigned named = 0;

    for (size_t i = 0; i < tune->rules.count; i++)
        named |= tune->rules.items[i].algorithm.at ? tune->rules.items[i].collectives : 0;
    return named;
}

static tutti_status_t report(selection_t *selection, unsigned collectives)
{
    bool verbose = setup_core(selection->setup)->log_level >= TUTTI_LOG_INFO;
    tutti_status_t status = selection_price(
        selection, collectives & (verbose ? ~0U : named_collectives(&selection->offers.tune)));

    if (status != TUTTI_OK)
        return status;
    /* Every algorithm gives a lone rank the same plan. */
    for (size_t i = 0; i < selection->offers.tune.rules.count && selection->topology.ranks > 1;
         i++) {
        const rule_t *rule = &selection->offers.tune.rules.items[i];

        if (rule->fits_team && rule->algorithm.at && rule->score > 0)
            warn_if_unserved(selection, rule, collectives);
    }
    for (int collective = 0; collective < collective_count && status == TUTTI_OK; collective++) {
        if (!(collectives >> collective & 1))
            continue;
        if (verbose && (status = proofs_complete(&selection->prover, collective)) == TUTTI_OK)
            scores_log(&selection->offers, collective);
        proofs_warn(&selection->prover, collective);
    }
    return status;
}

static tutti_status_t fill(selection_t *selection, const topology_t *topology, bool logs)
{
    selection->host_of = calloc(topology->ranks, sizeof(int));
    if (!selection->host_of)
        return out_of_memory();
    if (topology->host_of)
        memcpy(selection->host_of, topology->host_of, topology->ranks * sizeof(int));
    selection->topology = *topology;
    selection->topology.host_of = selection->host_of;
    if (topology->hosts > 1)
        selection->offers.compression = setup_core(selection->setup)->compress;

    TRY(parse_tune(selection->setup, topology->ranks, &selection->offers.tune));
    TRY(offers_open(&selection->offers, selection->setup, &selection->topology));
    TRY(offers_bind_rules(&selection->offers));
    TRY(tuned_name_layout(&selection->topology, selection->layout));
    return tuned_adopt(&selection->offers, selection->setup, selection->layout, logs);
}

tutti_status_t selection_create_for(setup_t *setup, const topology_t *topology, bool logs,
                                    unsigned collectives, selection_t **selection)
{
    selection_t *made = calloc(1, sizeof *made);

    if (!made)
        return out_of_memory();
    made->setup = setup_retain(setup);
    made->prover = (prover_t){&made->offers, setup_core(setup)->proof_limit, logs};

    tutti_status_t status = fill(made, topology, logs);
    if (status == TUTTI_OK && logs)
        status = report(made, collectives);
    if (status != TUTTI_OK) {
        selection_destroy(made);
        return status;
    }
    *selection = made;
    return TUTTI_OK;
}

tutti_status_t selection_create(setup_t *setup, const topology_t *topology, bool logs,
                                selection_t **selection)
{
    return selection_create_for(setup, topology, logs, collectives_with_plans(), selection);
}

void selection_destroy(selection_t *selection)
{
    if (!selection)
        return;
    offers_close(&selection->offers);
    free(selection->host_of);
    setup_release(selection->setup);
    free(selection);
}

static score_query_t query_for(const selection_t *selection, const selected_call_t *call)
{
    size_t bytes =
        message_bytes(call->collective, call->count, call->dtype, selection->topology.ranks);
    score_query_t query = query_of(call->collective, bytes, call->dtype, call->memory);

    query.in_rank_order = call->in_rank_order;
    query.is_no_sum = call->is_no_sum;
    return query;
}

compression_t selection_compression(const selection_t *selection, const selected_call_t *call)
{
    score_query_t query = query_for(selection, call);

    return scores_compression(&selection->offers, &query);
}

tutti_status_t selection_choose(selection_t *selection, const selected_call_t *call,
                                const choice_t **choice)
{
    score_query_t query = query_for(selection, call);
    rating_t winner;

    TRY(selection_price(selection, 1U << call->collective));
    TRY(proofs_find_winner(&selection->prover, &query, &winner));
    *choice = &winner.offer->choice;
    return TUTTI_OK;
}

tutti_status_t selection_rate_all(selection_t *selection, const score_query_t *query,
                                  rating_t *winner)
{
    TRY(selection_price(selection, 1U << query->collective));
    TRY(proofs_complete(&selection->prover, query->collective));
    return proofs_find_winner(&selection->prover, query, winner);
}

const char *selection_layout(const selection_t *selection)
{
    return selection->layout;
}

tutti_status_t selection_prefer(selection_t *selection, const char *choices, const char *origin)
{
    return tuned_replace(&selection->offers, choices, origin);
}

offers_t *selection_offers(selection_t *selection)
{
    return &selection->offers;
}
