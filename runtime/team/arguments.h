/* Checks a call's arguments. A refusal is local, and changes nothing. */
#pragma once

#include "engine/prepared.h"
#include "engine/team_info.h"

typedef enum { BUFFERS_APART, BUFFERS_IN_PLACE, BUFFERS_OVERLAP, BUFFERS_MISSING } buffers_t;

static inline buffers_t footprint_classify(const footprint_t *footprint, const void *src,
                                           const void *dst)
{
    uintptr_t distance = (uintptr_t)src - (uintptr_t)dst;

    if ((footprint->src_bytes > 0 && !src) || (footprint->dst_bytes > 0 && !dst))
        return BUFFERS_MISSING;
    if (footprint->src_bytes == 0 || footprint->dst_bytes == 0 ||
        (distance >= footprint->dst_bytes && -distance >= footprint->src_bytes))
        return BUFFERS_APART;
    return distance == footprint->in_place_distance ? BUFFERS_IN_PLACE : BUFFERS_OVERLAP;
}

/* A call that has passed, with what does not apply to it cleared. */
typedef struct {
    summary_t summary;
    footprint_t footprint;
    bool in_place;
    /* Of a v form. An even call may have offsets alone. */
    const size_t *src_counts, *src_offsets, *dst_counts, *dst_offsets;
    user_op_t *user_op;
} arguments_t;

/* Of a call that has a user's op. */
static inline size_t arguments_fold_bytes(const arguments_t *arguments)
{
    return arguments->user_op->given.element_bytes ?: dtype_info[arguments->summary.dtype].bytes;
}

enum { ARGUMENT_ARRAYS = 4 };

/* In the order in which a prepared call keeps them. */
static inline const size_t *arguments_array(const arguments_t *arguments, int i)
{
    return (const size_t *[]){arguments->src_counts, arguments->dst_counts, arguments->src_offsets,
                              arguments->dst_offsets}[i];
}

/* Whatever it returns, the caller has a hold on `user_op`, unless that is NULL. */
tutti_status_t arguments_check(const team_info_t *team, const tutti_call_t *call,
                               arguments_t *arguments);
