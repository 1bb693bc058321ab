/* No plan from outside the tree runs before the checker has proved it for the team. The verdict
 * depends only on what all ranks know alike, so each rank comes to it alone. */
#pragma once

#include "select/scores.h"

typedef struct {
    offers_t *offers;
    int limit; /* of the work on one proof */
    bool warns;
} prover_t;

/* Refuses an offer for the mistake that tutti_last_error() holds. */
tutti_status_t proofs_refuse_broken(offer_t *offer);

/* Proves each of a priced collective's offers that still needs it. */
tutti_status_t proofs_complete(const prover_t *prover, tutti_collective_t collective);

/* The offer that serves a call, once its collective is priced. Fails if there is none, or if the
 * settings ask for one that has no proof and name nothing else that serves. */
tutti_status_t proofs_find_winner(const prover_t *prover, const score_query_t *query,
                                  rating_t *winner);

/* Warns of the collective's offers that have no proof, once for each algorithm. */
void proofs_warn(const prover_t *prover, tutti_collective_t collective);
