/* The inside of a selection: how its candidates stand for one call. */
#pragma once

#include <tutti/explain.h>

#include "select/offers.h"

enum { LAYOUT_MAX = 96 };

struct selection {
    setup_t *setup;
    topology_t topology;
    int *host_of;
    tune_t tune;
    offers_t offers;
    unsigned priced; /* a bit for each collective */
    bool speaks;
    char layout[LAYOUT_MAX];
    tune_t tuned;
    char *tuned_text;
};

/* It speaks only of the collectives whose bits are set. */
tutti_status_t selection_create_for(setup_t *setup, const topology_t *topology, bool speak,
                                    unsigned collectives, selection_t **selection);

/* Comes before any standing of those collectives, and does nothing the second time. */
tutti_status_t selection_price(selection_t *selection, unsigned collectives);

typedef struct {
    tutti_collective_t collective;
    size_t bytes; /* as message_bytes gives them */
    tutti_memory_t memory;
    bool small_float;
} query_t;

/* Leaves out what does not count for the collective. */
query_t query_of(tutti_collective_t collective, size_t bytes, tutti_dtype_t dtype,
                 tutti_memory_t memory);

typedef struct {
    const offer_t *offer;
    const char *refusal; /* NULL if it may serve the call */
    const rule_t *rule;  /* that names it and gives it a score above 0, or NULL */
    const rule_t *tuned; /* the measured choice that names it for this call, or NULL */
    bool disabled;       /* by a rule */
    double block_bytes, modelled_ns;
    double weighted_ns; /* after its components' scores, and the preference for a single fold */
} standing_t;

standing_t standing_of(const selection_t *selection, const offer_t *offer, const query_t *query);

/* A tie goes to `b`, which is the earlier offer. */
bool standing_beats(const standing_t *a, const standing_t *b);

/* The best standing, whose offer is NULL if nothing serves the call. */
standing_t scores_winner(const selection_t *selection, const query_t *query);

/* Fails, with the reason why nothing serves the call. */
tutti_status_t scores_refuse(const selection_t *selection, const query_t *query);

/* The explanation borrows the selection. The question's team counts for nothing. */
tutti_status_t selection_explain(selection_t *selection, const tutti_question_t *question,
                                 tutti_explanation_t **explanation);

/* Logs the winners of one collective, by range of sizes. */
void scores_log(const selection_t *selection, tutti_collective_t collective);
