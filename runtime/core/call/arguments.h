/* Checks a call's arguments. A refusal is local, and changes nothing. */
#pragma once

#include "base/vocabulary.h"
#include "engine/engine.h"

/* A call that has passed, with what does not apply to it cleared. */
typedef struct {
    summary_t summary;
    const void *src;
    void *dst;
    bool in_place;
    /* Of a v form. */
    const size_t *src_counts, *src_offsets, *dst_counts, *dst_offsets;
} arguments_t;

tutti_status_t arguments_check(const engine_params_t *team, const tutti_call_t *call,
                               arguments_t *arguments);
