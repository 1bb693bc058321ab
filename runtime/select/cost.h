/* The cost model: what a candidate's plans take on a topology, for any size of block. Every rank
 * must come to the same bits, so it uses only the four operations that IEEE 754 rounds exactly,
 * and is compiled without fused multiply-adds. */
#pragma once

#include "lower/compression.h"
#include "plan/survey.h"
#include "select/topology.h"

/* Nanoseconds: fixed + per_byte * the bytes of one block. */
typedef struct {
    double fixed, per_byte;
} linear_t;

typedef struct {
    int rounds, blocks;
    int folds_on_network; /* rounds with one */
    double blocks_sent;   /* by the rank that sends most, counting each peer */
    linear_t first_tile;  /* through every round */
    double tile_bytes;    /* of one block */
    double next_byte_ns;  /* for each byte of a block past the first tile */
} cost_t;

tutti_status_t cost_survey(survey_t *survey, const topology_t *topology, size_t scratch_bytes,
                           const tutti_candidate_t *candidate, const compression_t *compression,
                           plan_outline_t *outline, cost_t *cost);

static inline double cost_ns(const cost_t *cost, double block_bytes)
{
    double first = block_bytes < cost->tile_bytes ? block_bytes : cost->tile_bytes;

    return cost->first_tile.fixed + cost->first_tile.per_byte * first +
           cost->next_byte_ns * (block_bytes - first);
}
