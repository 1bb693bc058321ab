/* Any text as TUTTI_TUNE: it is refused as a bad setting, or its rules bind to the candidates of a
 * team, and what is disabled or refused never wins. */
#include <assert.h>

#include "select/scores.h"

static const topology_t topology = {.ranks = 6, .hosts = 1, .host_of = (const int[6]){0}};

static void check_winner(const offers_t *offers, tutti_collective_t collective, size_t bytes)
{
    score_query_t query = query_of(collective, bytes, TUTTI_FLOAT32, TUTTI_MEMORY_AUTO);
    rating_t winner = scores_winner(offers, &query);

    if (!winner.offer) {
        assert(scores_refuse(offers, &query) == TUTTI_ERR_CONFIG);
        return;
    }
    assert(!winner.disabled && !winner.offer->choice.candidate.refusal);
    assert(!winner.rule || (winner.rule->score > 0 && winner.rule->fits_team &&
                            offer_is_covered(winner.offer, winner.rule)));
}

static tutti_status_t check(offers_t *offers, setup_t *setup, const char *text)
{
    tutti_status_t status =
        tune_parse(&offers->tune, "TUTTI_TUNE", text, "the fuzzer", topology.ranks);

    if (status == TUTTI_OK)
        status = offers_open(offers, setup, &topology);
    if (status == TUTTI_OK)
        status = offers_check_rules(offers);
    if (status == TUTTI_OK)
        status = offers_bind_rules(offers);
    for (size_t i = 0; status == TUTTI_OK && i < offers->tune.rules.count; i++) {
        const rule_t *rule = &offers->tune.rules.items[i];

        assert(rule->first <= rule->last);
        if (rule->collectives)
            check_winner(offers, __builtin_ctz(rule->collectives), rule->last);
    }
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static setup_t *setup;

    if (!setup && setup_create(NULL, &setup) != TUTTI_OK)
        abort();

    offers_t offers = {0};
    char *text = strndup((const char *)data, size);
    tutti_status_t status = check(&offers, setup, text);

    assert(status == TUTTI_OK ||
           (status == TUTTI_ERR_CONFIG && strstr(tutti_last_error(), "the fuzzer")));
    offers_close(&offers);
    free(text);
    return 0;
}
