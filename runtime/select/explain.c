/* Makes the selection that a team of some shape would have, and lays out one call's ranking. */
#include <sys/param.h>
#include <tutti/explain.h>
#include <tutti/tl.h>

#include "base/abi.h"
#include "base/report.h"
#include "select/scores.h"
#include "select/selection.h"
#include "topology/places.h"
#include "transport/order.h"
#include "transport/route.h"

enum { BEST_MODELLED_SCORE = 1000 };

/* For a link that no transport here can describe. */
static const link_cost_t typical_tcp = {
    .latency_ns = 10000, .message_ns = 4000, .byte_ns = 0.4, .slot_bytes = 512 << 10, .depth = 2};

struct tutti_explanation {
    selection_t *selection;
    const offer_t *winner;
    int count;
    bool owns_selection;
    tutti_verdict_t verdicts[];
};

/* ---- The team ---- */

static bool ask_transport(setup_t *setup, const component_t *component, tutti_tl_params_t params,
                          link_cost_t *link)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;
    tutti_tl_traits_t traits;

    if (transport_query(setup, component, params, &traits) != TUTTI_OK)
        return false;
    *link = (link_cost_t){traits.latency_ns,  traits.message_ns, traits.byte_ns,
                          traits.slot_bytes,  traits.depth,      tl->lending.reserve != NULL,
                          traits.core_byte_ns};
    return true;
}

/* The first attempt that opens, of those that leave the process and, as wanted, the host. */
static bool find_link(const transport_order_t *order, bool remote, int peers, link_cost_t *link)
{
    for (size_t i = 0; i < order->attempts.count; i++) {
        const attempt_t *attempt = &order->attempts.items[i];
        const tutti_tl_t *tl = (const tutti_tl_t *)attempt->component->descriptor;
        tutti_tl_params_t params = {.peers = peers};

        if (remote ? !tl->arm || tl->lending.reserve : !tl->lending.reserve)
            continue;
        for (size_t port = 0; port < (attempt->rdma ? order->ports.usable.count : 1); port++) {
            params.rdma = attempt->rdma ? &order->ports.usable.items[port].names : NULL;
            if (ask_transport(order->setup, attempt->component, params, link))
                return true;
        }
    }
    return false;
}

/* In the order that a team would take. The slots of a transport that lends may grow with the team.
 */
static tutti_status_t find_links(setup_t *setup, topology_t *topology)
{
    transport_order_t order = {.setup = setup};
    tutti_status_t status = transport_order_list(&order, false);
    bool lends = find_link(&order, false, topology->ranks, &topology->local);

    topology->remote = typical_tcp;
    if (status == TUTTI_OK && (topology->hosts > 1 || !lends) &&
        !find_link(&order, true, 1, &topology->remote)) {
        status = transport_order_list(&order, true);
        find_link(&order, true, 1, &topology->remote);
    }
    if (!lends)
        topology->local = topology->remote;
    transport_order_free(&order);
    return status;
}

/* Of the ranks from `first` on that share its host. Returns the end of those. */
static int place_ranks(const core_settings_t *core, const tutti_question_t *question,
                       const int *host_of, int first, place_t *places)
{
    int sockets = MAX(question->sockets, 1), caches = sockets * MAX(question->caches, 1), count = 0;

    while (first + count < question->ranks && host_of[first + count] == host_of[first])
        count++;
    for (int i = 0; i < count; i++)
        places[first + i] = places_are_wanted(core, count, question->crowded)
                                ? (place_t){{[TUTTI_LEVEL_SOCKET] = (int16_t)(i * sockets / count),
                                             [TUTTI_LEVEL_CACHE] = (int16_t)(i * caches / count)}}
                                : no_place;
    return first + count;
}

static tutti_status_t select_for(setup_t *setup, const tutti_question_t *question,
                                 selection_t **selection)
{
    int *host_of = calloc(question->ranks, sizeof *host_of);
    place_t *places = calloc(question->ranks, sizeof *places);
    topology_t topology = {.ranks = question->ranks,
                           .hosts = question->hosts,
                           .host_of = host_of,
                           .places = places,
                           .crowded = question->crowded,
                           .link_rate = setup_core(setup)->link_rate};

    if (!host_of || !places) {
        free(host_of);
        free(places);
        return out_of_memory();
    }
    for (int rank = 0; rank < question->ranks; rank++)
        host_of[rank] = (int)((int64_t)rank * question->hosts / question->ranks);
    for (int rank = 0; rank < question->ranks;)
        rank = place_ranks(setup_core(setup), question, host_of, rank, places);

    tutti_status_t status = selection_validate(setup);
    if (status == TUTTI_OK)
        status = find_links(setup, &topology);
    if (status == TUTTI_OK)
        status =
            selection_create_for(setup, &topology, true, 1U << question->collective, selection);
    free(host_of);
    free(places);
    return status;
}

static tutti_status_t check_call(const tutti_question_t *question,
                                 tutti_explanation_t **explanation)
{
    if (!explanation)
        return tutti_fail(TUTTI_ERR_INVALID, "`explanation` is NULL");
    if (!question)
        return tutti_fail(TUTTI_ERR_INVALID, "the question is NULL");
    TRY(abi_check_size("tutti_question_t", question->size, sizeof *question));
    if (!has_plans(question->collective))
        return tutti_fail(TUTTI_ERR_INVALID, "only collectives have plans to explain");
    if ((unsigned)question->dtype >= DTYPE_COUNT || !tutti_memory_name(question->memory))
        return tutti_fail(TUTTI_ERR_INVALID, "the datatype or the memory type is unknown");
    return TUTTI_OK;
}

static tutti_status_t check_team(const tutti_question_t *question)
{
    if (question->ranks < 1 || question->ranks > TUTTI_MAX_TEAM_SIZE)
        return tutti_fail(TUTTI_ERR_INVALID, "a team has from 1 to %d ranks, not %d",
                          TUTTI_MAX_TEAM_SIZE, question->ranks);
    if (question->hosts < 1 || question->hosts > question->ranks)
        return tutti_fail(TUTTI_ERR_INVALID, "%d ranks cannot fill %d hosts", question->ranks,
                          question->hosts);
    if (question->sockets < 0 || question->caches < 0 ||
        (int64_t)MAX(question->sockets, 1) * MAX(question->caches, 1) > CPU_SETSIZE)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "a host has from 1 to %d caches in all, not %d sockets with %d each",
                          CPU_SETSIZE, question->sockets ?: 1, question->caches ?: 1);
    return TUTTI_OK;
}

/* ---- The ranking ---- */

static int by_rating(const void *left, const void *right)
{
    const rating_t *a = left, *b = right;

    if (rating_beats(a, b) || rating_beats(b, a))
        return rating_beats(a, b) ? -1 : 1;
    return (a->offer > b->offer) - (a->offer < b->offer);
}

static int score_of(const rating_t *rating, double fastest_ns)
{
    if (!rating->rule && rating->tuned)
        return BEST_MODELLED_SCORE + 1;
    if (!rating->rule)
        return MAX((int)(BEST_MODELLED_SCORE * (fastest_ns / rating->weighted_ns)), 1);
    return rating->rule->score == TUNE_FORCED ? TUNE_FORCED
                                              : BEST_MODELLED_SCORE + rating->rule->score;
}

static tutti_verdict_t verdict_of(const rating_t *rating, const compression_t *compression,
                                  double fastest_ns)
{
    const offer_t *offer = rating->offer;
    tutti_verdict_t verdict = {.name = offer->choice.candidate.name,
                               .cl = offer->choice.cl,
                               .parameter_name = offer->choice.candidate.parameter_name,
                               .parameter = offer->choice.candidate.parameter,
                               .refusal = rating->refusal};

    if (!rating->refusal) {
        verdict.score = score_of(rating, fastest_ns);
        verdict.rounds = rating->cost->rounds;
        verdict.blocks = rating->cost->blocks;
        verdict.bytes_sent = rating->cost->blocks_sent * rating->block_bytes;
        verdict.modelled_ns = rating->modelled_ns;
        verdict.handicap = rating->handicap;
        verdict.compression = compression->format ? compression_names[compression->format] : NULL;
        verdict.error_bound = compression_error(compression, rating->cost->folds_on_network + 1);
    }
    return verdict;
}

tutti_status_t selection_explain(selection_t *selection, const tutti_question_t *question,
                                 tutti_explanation_t **explanation)
{
    TRY(check_call(question, explanation));

    const offers_t *offers = selection_offers(selection);
    score_query_t query =
        query_of(question->collective, question->bytes, question->dtype, question->memory);
    size_t count = offers->of[query.collective].count;
    rating_t winner;

    query.is_no_sum = question->op != TUTTI_SUM && question->op != TUTTI_AVG;
    TRY(selection_rate_all(selection, &query, &winner));

    rating_t *ratings = calloc(count, sizeof *ratings);
    tutti_explanation_t *made = calloc(1, sizeof *made + count * sizeof *made->verdicts);
    double fastest_ns = winner.weighted_ns;
    compression_t compression = scores_compression(offers, &query);

    if (!ratings || !made) {
        free(ratings);
        free(made);
        return out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        ratings[i] = rating_of(offers, &offers->of[query.collective].items[i], &query);
        if (!ratings[i].refusal)
            fastest_ns = MIN(fastest_ns, ratings[i].weighted_ns);
    }
    qsort(ratings, count, sizeof *ratings, by_rating);
    *made = (tutti_explanation_t){selection, winner.offer, (int)count, false};
    for (size_t i = 0; i < count; i++)
        made->verdicts[i] = verdict_of(&ratings[i], &compression, fastest_ns);
    free(ratings);
    *explanation = made;
    return TUTTI_OK;
}

tutti_status_t tutti_explain(const tutti_config_t *config, const tutti_question_t *question,
                             tutti_explanation_t **explanation)
{
    setup_t *setup;
    selection_t *selection = NULL;

    TRY(check_call(question, explanation));
    TRY(check_team(question));
    TRY(setup_create(config, &setup));

    tutti_status_t status = select_for(setup, question, &selection);
    setup_release(setup);
    if (status == TUTTI_OK)
        status = selection_explain(selection, question, explanation);
    if (status == TUTTI_OK)
        (*explanation)->owns_selection = true;
    else
        selection_destroy(selection);
    return status;
}

void tutti_explanation_free(tutti_explanation_t *explanation)
{
    if (explanation && explanation->owns_selection)
        selection_destroy(explanation->selection);
    free(explanation);
}

const tutti_verdict_t *tutti_explanation_verdict(const tutti_explanation_t *explanation, int index)
{
    return explanation && index >= 0 && index < explanation->count ? &explanation->verdicts[index]
                                                                   : NULL;
}

tutti_status_t tutti_explanation_plan(const tutti_explanation_t *explanation, int rank, int root,
                                      tutti_step_fn visit, void *context)
{
    if (!explanation || !visit)
        return tutti_fail(TUTTI_ERR_INVALID, "the explanation or the callback is NULL");

    const tutti_candidate_t *candidate = &explanation->winner->choice.candidate;
    int ranks = selection_offers(explanation->selection)->shape.ranks;
    tutti_plan_t plan = {0};

    if (rank < 0 || rank >= ranks || root < 0 || root >= ranks)
        return tutti_fail(TUTTI_ERR_INVALID, "rank %d and root %d are not both in a team of %d",
                          rank, root, ranks);

    tutti_status_t status = plan_build(&plan, candidate, rank, ranks,
                                       collective_info[candidate->collective].rooted ? root : 0);
    for (size_t i = 0; status == TUTTI_OK && i < plan.steps.count; i++)
        visit(context, plan.steps.items[i].round, &plan.steps.items[i].step);
    plan_free(&plan);
    return status;
}
