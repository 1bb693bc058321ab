/* Opens the CLs on a team's shape, and matches TUTTI_TUNE's names against their candidates. */
#include "select/offers.h"

#include <stdio.h>

#include "base/abi.h"
#include "base/report.h"

typedef struct {
    offers_t *offers;
    const component_t *cl;
} offer_source_t;

static tutti_status_t take_offer(void *context, const tutti_candidate_t *candidate)
{
    const offer_source_t *source = context;

    TRY(abi_check_size("tutti_candidate_t", candidate->size, sizeof *candidate));

    offer_t offer = {.choice = {.candidate = *candidate, .cl = source->cl->descriptor->name}};
    if (!has_plans(candidate->collective) || !candidate->name ||
        (!candidate->build && !candidate->refusal))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "cl/%s offers a candidate without a collective, a name or a plan",
                          offer.choice.cl);
    if (!source->cl->stock) /* the checker proves only half of it */
        offer.choice.candidate.claims &= ~TUTTI_FINAL_STAGE_ON_NETWORK;
    /* The builder writes a lone rank's plan itself. */
    offer.unproved =
        (!source->cl->stock || candidate->outside_algorithm) && source->offers->shape.ranks > 1;
    offer.weight = (double)candidate->score * source->cl->score / (100 * 100);
    return array_push(&source->offers->of[candidate->collective], offer) ? TUTTI_OK
                                                                         : out_of_memory();
}

static tutti_status_t list_algorithms(offers_t *offers, setup_t *setup)
{
    const component_t *found;
    int count;

    TRY(setup_components(setup, TUTTI_KIND_ALGORITHM, false, &found, &count));
    for (int i = 0; i < count; i++) {
        tutti_cl_algorithm_t entry = {(const tutti_algorithm_t *)found[i].descriptor,
                                      .score = found[i].score, .parameter = found[i].parameter,
                                      .stock = found[i].stock};

        if (!array_push(&offers->algorithms, entry))
            return out_of_memory();
    }
    return TUTTI_OK;
}

tutti_status_t offers_open(offers_t *offers, setup_t *setup, const topology_t *topology)
{
    const component_t *cls;
    int count;

    TRY(list_algorithms(offers, setup));
    TRY(setup_components(setup, TUTTI_KIND_CL, false, &cls, &count));
    if (!array_reserve(&offers->cls, (size_t)count))
        return out_of_memory();
    offers->shape = (tutti_shape_t){.size = sizeof(tutti_shape_t),
                                    .ranks = topology->ranks,
                                    .hosts = topology->hosts,
                                    .host_of = topology->host_of,
                                    .algorithms = offers->algorithms.items,
                                    .algorithm_count = (int)offers->algorithms.count};
    TRY(levels_find(&offers->shape, topology->places));
    for (int i = 0; i < count; i++) {
        open_cl_t opened = {(const tutti_cl_t *)cls[i].descriptor, NULL};

        TRY(opened.cl->open(cls[i].settings, &offers->shape, take_offer,
                            &(offer_source_t){offers, &cls[i]}, &opened.context));
        offers->cls.items[offers->cls.count++] = opened;
    }
    return TUTTI_OK;
}

void offers_close(offers_t *offers)
{
    for (int collective = 0; collective < collective_count; collective++) {
        for (size_t i = 0; i < offers->of[collective].count; i++) {
            free(offers->of[collective].items[i].failure);
            free(offers->of[collective].items[i].rules.items);
            free(offers->of[collective].items[i].tuned.items);
        }
        free(offers->of[collective].items);
    }
    for (size_t i = 0; i < offers->cls.count; i++)
        if (offers->cls.items[i].cl->close)
            offers->cls.items[i].cl->close(offers->cls.items[i].context);
    free(offers->cls.items);
    levels_free(&offers->shape);
    free(offers->algorithms.items);
    tune_free(&offers->tune);
    tune_free(&offers->tuned);
    free(offers->tuned_text);
}

/* ---- Names ---- */

static bool is_named(const offer_t *offer, const rule_t *rule)
{
    const tutti_candidate_t *candidate = &offer->choice.candidate;
    tutti_collective_t form = rule_form(rule, candidate->collective);

    if (!(rule->collectives >> form & 1))
        return false;
    if (!rule->algorithm.at)
        return true;
    span_t name = rule_algorithm(rule, form);
    return span_listed(name, candidate->name) || span_listed(name, candidate->aliases) ||
           span_listed(name, offer->choice.cl);
}

static bool takes_parameter(const tutti_candidate_t *candidate, int parameter)
{
    return candidate->parameter_name && parameter >= candidate->parameter_minimum &&
           parameter <= candidate->parameter_maximum;
}

bool offer_is_covered(const offer_t *offer, const rule_t *rule)
{
    if (!is_named(offer, rule))
        return false;
    if (rule->parameter != 0)
        return offer->choice.candidate.parameter == rule->parameter;
    return !offer->on_request || rule->score == 0;
}

/* Of the candidates that the rule names, the first that takes its parameter, or else the nearest.
 */
static const offer_t *find_named(const offers_t *offers, const rule_t *rule, unsigned collectives)
{
    const offer_t *found = NULL;

    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; collectives >> collective & 1 && i < offers->of[collective].count; i++) {
            const offer_t *offer = &offers->of[collective].items[i];

            if (!is_named(offer, rule))
                continue;
            if (!rule->parameter || takes_parameter(&offer->choice.candidate, rule->parameter))
                return offer;
            if (!found || offer->choice.candidate.parameter_name)
                found = offer;
        }
    return found;
}

static tutti_status_t unknown_algorithm(const offers_t *offers, const tune_t *tune,
                                        const rule_t *rule, unsigned collectives)
{
    char names[ERROR_TEXT_MAX / 2] = "";

    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; collectives >> collective & 1 && i < offers->of[collective].count; i++) {
            const char *name = offers->of[collective].items[i].choice.candidate.name;
            size_t used = strlen(names);

            if (!span_listed(span_of(name), names))
                snprintf(names + used, sizeof names - used, "%s%s", used > 0 ? ", " : "", name);
        }
    return tune_mistake(tune, rule->algorithm, "%s has no such algorithm; the enabled ones are: %s",
                        rule->every_collective ? "Tutti"
                                               : collective_info[__builtin_ctz(collectives)].name,
                        names[0] ? names : "none");
}

static tutti_status_t check_name(const offers_t *offers, const rule_t *rule, unsigned collectives)
{
    const tune_t *tune = &offers->tune;
    const offer_t *offer = find_named(offers, rule, collectives);

    if (!offer) {
        /* A line that is right for UCC is no mistake: it gives way, with a warning. */
        for (int collective = 0; collective < collective_count; collective++)
            if (collectives >> collective & 1 &&
                ucc_has_algorithm(collective, rule_algorithm(rule, collective)))
                return TUTTI_OK;
        return unknown_algorithm(offers, tune, rule, collectives);
    }

    const tutti_candidate_t *candidate = &offer->choice.candidate;
    if (!rule->parameter || takes_parameter(candidate, rule->parameter))
        return TUTTI_OK;
    if (!candidate->parameter_name)
        return tune_mistake(tune, rule->algorithm, "it takes no parameter, so leave out \"/%d\"",
                            rule->parameter);
    return tune_mistake(tune, rule->algorithm, "its %s is from %d to %d, not %d",
                        candidate->parameter_name, candidate->parameter_minimum,
                        candidate->parameter_maximum, rule->parameter);
}

tutti_status_t offers_check_rules(const offers_t *offers)
{
    const tune_t *tune = &offers->tune;

    for (size_t i = 0; i < tune->rules.count; i++) {
        const rule_t *rule = &tune->rules.items[i];

        if (!rule->algorithm.at)
            continue;
        if (rule->every_collective)
            TRY(check_name(offers, rule, rule->collectives));
        else
            for (unsigned rest = rule->collectives; rest; rest &= rest - 1)
                TRY(check_name(offers, rule, rest & -rest));
    }
    return TUTTI_OK;
}

/* ---- Binding ---- */

static bool add_requested(offers_t *offers, const rule_t *rule, int collective)
{
    const offer_t *model = find_named(offers, rule, 1U << collective);

    if (!model || !takes_parameter(&model->choice.candidate, rule->parameter))
        return true;
    for (size_t i = 0; i < offers->of[collective].count; i++)
        if (offer_is_covered(&offers->of[collective].items[i], rule))
            return true;

    offer_t variant = *model;
    variant.choice.candidate.parameter = rule->parameter;
    variant.on_request = true;
    return array_push(&offers->of[collective], variant);
}

static bool bind_collective(offers_t *offers, int collective)
{
    const tune_t *tune = &offers->tune;

    for (size_t r = 0; r < tune->rules.count; r++) {
        const rule_t *rule = &tune->rules.items[r];

        if (rule->fits_team && rule->parameter && rule->score > 0 &&
            !add_requested(offers, rule, collective))
            return false;
    }
    for (size_t i = 0; i < offers->of[collective].count; i++)
        for (size_t r = 0; r < tune->rules.count; r++) {
            offer_t *offer = &offers->of[collective].items[i];
            const rule_t *rule = &tune->rules.items[r];

            if (rule->fits_team && offer_is_covered(offer, rule) &&
                !array_push(&offer->rules, rule))
                return false;
        }
    return true;
}

tutti_status_t offers_bind_rules(offers_t *offers)
{
    for (int collective = 0; collective < collective_count; collective++)
        if (!bind_collective(offers, collective))
            return out_of_memory();
    return TUTTI_OK;
}
