/* Has the checker prove a candidate from outside the tree when it would first be chosen. */
#include "select/proofs.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/report.h"
#include "check/check.h"

__attribute__((format(printf, 2, 3))) static tutti_status_t refuse(offer_t *offer,
                                                                   const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&offer->failure, format, arguments);
    va_end(arguments);
    if (length < 0) {
        offer->failure = NULL;
        return out_of_memory();
    }
    offer->choice.candidate.refusal = offer->failure;
    return TUTTI_OK;
}

tutti_status_t proofs_refuse_broken(offer_t *offer)
{
    const tutti_candidate_t *candidate = &offer->choice.candidate;

    if (candidate->outside_algorithm && strcmp(candidate->outside_algorithm, candidate->name) != 0)
        return refuse(offer, "has a broken plan, with \"%s\" as a stage (%s)",
                      candidate->outside_algorithm, tutti_last_error());
    return refuse(offer, "has a broken plan (%s)", tutti_last_error());
}

static bool needs_proof(const offer_t *offer)
{
    return offer->unproved && !offer->choice.candidate.refusal;
}

static tutti_status_t prove(const prover_t *prover, offer_t *offer)
{
    proof_t proof = {.work_left = prover->limit};
    tutti_status_t status =
        check_for_team(&offer->choice.candidate, &prover->offers->shape, &proof);

    /* Only this rank ran out of memory, so that must not change its table. */
    if (status == TUTTI_ERR_NO_MEMORY)
        return status;
    if (status != TUTTI_OK)
        return proofs_refuse_broken(offer);
    if (proof.work_left < 0)
        return refuse(offer,
                      "is from outside the tree, and its proof for %d ranks takes more work than "
                      "TUTTI_PROOF_LIMIT allows",
                      prover->offers->shape.ranks);
    offer->unproved = false;
    offer->choice.fingerprint = proof.fingerprint;
    return TUTTI_OK;
}

tutti_status_t proofs_complete(const prover_t *prover, tutti_collective_t collective)
{
    for (size_t i = 0; i < prover->offers->of[collective].count; i++)
        if (needs_proof(&prover->offers->of[collective].items[i]))
            TRY(prove(prover, &prover->offers->of[collective].items[i]));
    return TUTTI_OK;
}

/* One algorithm has many offers: for each parameter, for the v form and in each hierarchy. */
static void mark_as_warned(offers_t *offers, const tutti_candidate_t *warned)
{
    for (int form = 0; form < collective_count; form++) {
        if (collective_info[form].plain != collective_info[warned->collective].plain)
            continue;
        for (size_t i = 0; i < offers->of[form].count; i++) {
            const tutti_candidate_t *other = &offers->of[form].items[i].choice.candidate;

            if (strcmp(other->outside_algorithm ?: other->name,
                       warned->outside_algorithm ?: warned->name) == 0)
                offers->of[form].items[i].warned = true;
        }
    }
}

void proofs_warn(const prover_t *prover, tutti_collective_t collective)
{
    for (size_t i = 0; prover->warns && i < prover->offers->of[collective].count; i++) {
        const offer_t *offer = &prover->offers->of[collective].items[i];

        if (!offer->failure || offer->warned)
            continue;
        log_warn_once("a team of %d does not run %s by \"%s\", which %s",
                      prover->offers->shape.ranks, collective_info[collective].name,
                      offer->choice.candidate.name, offer->failure);
        mark_as_warned(prover->offers, &offer->choice.candidate);
    }
}

/* An offer that the settings name comes before a winner that they do not, so it has had its proof
 * on every rank, whatever else a rank has had proved. */
static tutti_status_t check_named(const prover_t *prover, const score_query_t *query,
                                  const rating_t *winner)
{
    for (size_t i = 0; !winner->rule && i < prover->offers->of[query->collective].count; i++) {
        const offer_t *offer = &prover->offers->of[query->collective].items[i];

        if (!offer->failure)
            continue;

        rating_t rating = rating_of(prover->offers, offer, query);
        const tune_t *source = rating.rule ? &prover->offers->tune : &prover->offers->tuned;
        bool is_tuned = rating.tuned && !rating.disabled && !offer->on_request;

        if (rating.rule || (is_tuned && !winner->tuned))
            return tutti_fail(TUTTI_ERR_CONFIG, "%s, from %s, asks for %s by \"%s\", which %s",
                              source->variable, source->origin,
                              collective_info[query->collective].name, offer->choice.candidate.name,
                              offer->failure);
    }
    return TUTTI_OK;
}

tutti_status_t proofs_find_winner(const prover_t *prover, const score_query_t *query,
                                  rating_t *winner)
{
    offer_t *items = prover->offers->of[query->collective].items;

    while ((*winner = scores_winner(prover->offers, query)).offer && needs_proof(winner->offer))
        TRY(prove(prover, &items[winner->offer - items]));
    TRY(check_named(prover, query, winner));
    if (!winner->offer)
        return scores_refuse(prover->offers, query);
    proofs_warn(prover, query->collective);
    return TUTTI_OK;
}
