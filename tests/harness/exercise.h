/* Runs any collective on data that every rank can work out, and checks all that it promises: the
 * result, an untouched source, and untouched bytes around and between the blocks. */
#pragma once

#include "harness/harness.h"

/* All but send and recv. */
enum { COLLECTIVE_KINDS = TUTTI_EXSCAN + 1 - 2 };

static inline tutti_collective_t nth_collective(int nth)
{
    return nth % COLLECTIVE_KINDS + (nth % COLLECTIVE_KINDS >= TUTTI_SEND ? 2 : 0);
}

typedef struct {
    tutti_collective_t collective;
    size_t count; /* of int32; a v form's blocks vary around it, and some are empty */
    int root;
    bool in_place;
    size_t misalignment; /* in bytes */
    uint32_t seed;
} exercise_t;

/* A call with its buffers. */
typedef struct {
    exercise_t exercise;
    tutti_call_t call;
    int rank, size;
    size_t *arrays;
    char *memory, *wanted;
    size_t bytes;
} drill_t;

drill_t drill_make(tutti_team_t *team, exercise_t exercise);
void drill_verify(const drill_t *drill); /* after the call */
void drill_free(drill_t *drill);

/* All three, around a blocking call that must succeed. */
void exercise(tutti_team_t *team, exercise_t exercise);

/* Each collective once, in place and not. */
void exercise_all(tutti_team_t *team, size_t count);
