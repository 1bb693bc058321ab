/* The score table: which candidate serves a call. It is a pure function of what all ranks know
 * alike, and changed only by a tuner, on all ranks at once. A collective is priced at its first
 * use. */
#pragma once

#include <tutti/explain.h>

#include "loader/setup.h"
#include "lower/compression.h"
#include "select/choice.h"
#include "select/topology.h"

typedef struct selection selection_t;

/* Parses TUTTI_TUNE and checks its names, so that a mistake shows before any rank waits. */
tutti_status_t selection_validate(setup_t *setup);

/* With `logs`, it warns once of each forced algorithm that cannot serve the team. */
tutti_status_t selection_create(setup_t *setup, const topology_t *topology, bool logs,
                                selection_t **selection);
/* The same, but it logs only of the collectives whose bits are set. */
tutti_status_t selection_create_for(setup_t *setup, const topology_t *topology, bool logs,
                                    unsigned collectives, selection_t **selection);
void selection_destroy(selection_t *selection);

typedef struct {
    tutti_collective_t collective;
    size_t count; /* for allgatherv and reduce_scatterv the sum; for other v forms ignored */
    tutti_dtype_t dtype;
    tutti_memory_t memory;
    bool in_rank_order; /* its op does not commute */
    bool is_no_sum;     /* nor an average */
} selected_call_t;

/* All ranks find alike. */
compression_t selection_compression(const selection_t *selection, const selected_call_t *call);

/* The choice lives as long as the selection. One from outside the tree is proved first. */
tutti_status_t selection_choose(selection_t *selection, const selected_call_t *call,
                                const choice_t **choice);

/* As TUTTI_TUNED_LAYOUT has it. */
const char *selection_layout(const selection_t *selection);

/* Replaces the measured choices, with none after a failure. `choices` is copied. */
tutti_status_t selection_prefer(selection_t *selection, const char *choices, const char *origin);

/* The explanation borrows the selection. The question's team counts for nothing. */
tutti_status_t selection_explain(selection_t *selection, const tutti_question_t *question,
                                 tutti_explanation_t **explanation);

/* ---- For a look at all candidates; select/scores.h has the types ---- */

struct score_query;
struct rating;

struct offers *selection_offers(selection_t *selection);

/* Prices the collectives whose bits are set, and does nothing the second time. */
tutti_status_t selection_price(selection_t *selection, unsigned collectives);

/* As selection_choose, but it first proves every candidate of the collective. */
tutti_status_t selection_rate_all(selection_t *selection, const struct score_query *query,
                                  struct rating *winner);
