/* How a team's offers rank for one call, once its collective is priced. */
#pragma once

#include "select/offers.h"

typedef struct score_query {
    tutti_collective_t collective;
    size_t bytes; /* as message_bytes gives them */
    tutti_memory_t memory;
    tutti_dtype_t dtype;
    bool small_float;
    bool in_rank_order; /* the op does not commute */
    bool is_no_sum;     /* nor an average */
} score_query_t;

/* Leaves out what does not count for the collective. */
score_query_t query_of(tutti_collective_t collective, size_t bytes, tutti_dtype_t dtype,
                       tutti_memory_t memory);

compression_t scores_compression(const offers_t *offers, const score_query_t *query);

typedef struct rating {
    const offer_t *offer;
    const char *refusal; /* NULL if it may serve the call */
    const rule_t *rule;  /* that names it and gives it a score above 0, or NULL */
    const rule_t *tuned; /* the measured choice that names it for this call, or NULL */
    bool disabled;       /* by a rule */
    const cost_t *cost;  /* the offer's, for this call */
    double block_bytes, modelled_ns;
    double handicap;    /* as in tutti_verdict_t */
    double weighted_ns; /* after that and its components' scores */
} rating_t;

rating_t rating_of(const offers_t *offers, const offer_t *offer, const score_query_t *query);

/* A tie goes to `b`, which is the earlier offer. */
bool rating_beats(const rating_t *a, const rating_t *b);

/* The best rating, whose offer is NULL if nothing serves the call. */
rating_t scores_winner(const offers_t *offers, const score_query_t *query);

/* Fails, with the reason why nothing serves the call. */
tutti_status_t scores_refuse(const offers_t *offers, const score_query_t *query);

/* Logs the winners of one collective, by range of sizes. */
void scores_log(const offers_t *offers, tutti_collective_t collective);
