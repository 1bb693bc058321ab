/* Decides whether measured choices are for a team, and gives each candidate those that name it. */
#include "select/tuned.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "settings/spelling.h"

static tutti_status_t parse_choices(tune_t *tune, const char *text, const char *origin, int ranks)
{
    tutti_status_t status = tune_parse(tune, "TUTTI_TUNED_CHOICES", text, origin, ranks);

    for (size_t i = 0; status == TUTTI_OK && i < tune->rules.count; i++) {
        const rule_t *rule = &tune->rules.items[i];

        if (!rule->algorithm.at || rule->score != TUNE_FORCED)
            status = tune_mistake(tune, rule->section,
                                  "a choice names an algorithm, as in allreduce:0-4k:@ring; scores "
                                  "belong in TUTTI_TUNE");
    }
    if (status != TUTTI_OK)
        tune_free(tune);
    return status;
}

tutti_status_t tuned_validate(const setup_t *setup)
{
    tune_t tune;
    tutti_status_t status = parse_choices(&tune, setup_core(setup)->tuned_choices,
                                          setup_origin(setup, "tuned_choices"), 1);

    tune_free(&tune);
    return status;
}

/* Users' files hold these words, so they never change. */
tutti_status_t tuned_name_layout(const topology_t *topology, char name[LAYOUT_MAX])
{
    int *ranks_on = calloc(topology->ranks, sizeof *ranks_on);
    int largest = 0, runs = 0;

    if (!ranks_on)
        return out_of_memory();
    for (int rank = 0; rank < topology->ranks; rank++) {
        int count = ++ranks_on[topology->host_of[rank]];

        largest = MAX(largest, count);
        runs += rank == 0 || topology->host_of[rank] != topology->host_of[rank - 1];
    }
    free(ranks_on);
    name += sprintf(name, "%d ranks on %d host%s", topology->ranks, topology->hosts,
                    topology->hosts == 1 ? "" : "s");
    if (largest * topology->hosts != topology->ranks)
        name += sprintf(name, ", up to %d on each", largest);
    sprintf(name, "%s%s", runs > topology->hosts ? ", interleaved" : "",
            topology->crowded ? ", crowded" : "");
    return TUTTI_OK;
}

/* As loosely as ranks compare the setting, so that they all come to one answer. */
static bool same_layout(const char *given, const char *ours)
{
    for (;; given++, ours++) {
        given += strspn(given, BLANKS);
        ours += strspn(ours, BLANKS);
        if (!*ours || ascii_lower(*given) != *ours)
            return !*given && !*ours;
    }
}

tutti_status_t tuned_adopt(offers_t *offers, const setup_t *setup, const char *layout, bool logs)
{
    const core_settings_t *core = setup_core(setup);
    const char *origin = setup_origin(setup, "tuned_choices");

    if (!core->tuned_choices)
        return TUTTI_OK;
    if (!core->tuned_layout || same_layout(core->tuned_layout, layout))
        return tuned_replace(offers, core->tuned_choices, origin);
    if (logs)
        tutti_log(TUTTI_LOG_INFO,
                  "the choices in %s were tuned for \"%.100s\", so \"%s\" skips them", origin,
                  core->tuned_layout, layout);
    return TUTTI_OK;
}

/* By the exact name: an alias or a CL's name would stand for plans that nobody measured. */
static bool names_offer(const rule_t *rule, const offer_t *offer)
{
    return rule->fits_team && span_listed(rule->algorithm, offer->choice.candidate.name) &&
           offer_is_covered(offer, rule);
}

static void drop_choices(offers_t *offers)
{
    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; i < offers->of[collective].count; i++)
            offers->of[collective].items[i].tuned.count = 0;
}

static bool bind_choices(offers_t *offers)
{
    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; i < offers->of[collective].count; i++)
            for (size_t r = 0; r < offers->tuned.rules.count; r++) {
                offer_t *offer = &offers->of[collective].items[i];
                const rule_t *rule = &offers->tuned.rules.items[r];

                if (names_offer(rule, offer) && !array_push(&offer->tuned, rule))
                    return false;
            }
    return true;
}

tutti_status_t tuned_replace(offers_t *offers, const char *text, const char *origin)
{
    drop_choices(offers);
    tune_free(&offers->tuned);
    free(offers->tuned_text);
    offers->tuned_text = strdup(text);
    if (!offers->tuned_text)
        return out_of_memory();
    TRY(parse_choices(&offers->tuned, offers->tuned_text, origin, offers->shape.ranks));
    if (bind_choices(offers))
        return TUTTI_OK;
    drop_choices(offers);
    return out_of_memory();
}
