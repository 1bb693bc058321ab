/* A simulated rank's two buffers: how they lie, and what they start and must end with. */
#pragma once

#include "check/mock_memory.h"
#include "check/scenario.h"

/* In elements. A vector counts as one block. */
typedef struct {
    tutti_layout_t layout; /* TUTTI_LAYOUT_NONE where this rank lacks it */
    int blocks;
    size_t *counts, *offsets;
    size_t start, length; /* in the rank's memory */
} sim_buffer_t;

typedef struct {
    sim_buffer_t src, dst;
    bool in_place;
    size_t length;
    element_t *memory, *wanted;
} sim_buffers_t;

/* Into a zeroed struct. False: out of memory. sim_buffers_free follows in any case. */
bool sim_buffers_make(sim_buffers_t *buffers, const check_scenario_t *scenario, int rank);
void sim_buffers_free(sim_buffers_t *buffers);

/* All but what depends on their memory. */
lowering_call_t sim_buffers_call(const sim_buffers_t *buffers, const check_scenario_t *scenario);

/* Compares the rank's memory with what the first pass predicted. */
tutti_status_t sim_buffers_verify(sim_buffers_t *buffers, const sim_buffers_t *root,
                                  const check_scenario_t *scenario, int rank);
