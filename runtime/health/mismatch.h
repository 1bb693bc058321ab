/* Finds the first call on which ranks differ, in the answers to a query, and says how they do. */
#pragma once

#include "health/status.h"
#include "health/verdict.h"

typedef struct {
    uint64_t number;       /* 0: none */
    int entered, majority; /* ranks that have made it; the most of them that agree */
} mismatch_t;

mismatch_t mismatch_find(const peers_t *peers, const rank_status_t *answers);
verdict_t mismatch_describe(const peers_t *peers, const rank_status_t *answers, uint64_t number);
