/* What the tests of shared allocations have in common. */
#pragma once

#include "harness/exercise.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define FILE_NAME "tutti-buffer"

/* In int32: ragged, and enough for the ranks to vote. */
enum { LARGE = 65536 + 11, FLOATS = 4 * LARGE };

static inline void *allocate(tutti_team_t *team, size_t bytes)
{
    void *memory;

    EXPECT_OK(tutti_mem_alloc(team, bytes, &memory));
    return memory;
}

static inline tutti_ipc_statistics_t statistics_of(tutti_team_t *team)
{
    tutti_ipc_statistics_t statistics = {.size = sizeof statistics};

    EXPECT_OK(tutti_team_ipc_statistics(team, &statistics));
    return statistics;
}

static inline uint64_t imports(tutti_team_t *team)
{
    tutti_ipc_statistics_t statistics = statistics_of(team);

    return statistics.hits + statistics.misses;
}

/* As exercise(), with the buffers somewhere in `memory`. */
static inline void exercise_in(tutti_team_t *team, char *memory, exercise_t exercise)
{
    drill_t drill = drill_make(team, exercise);
    tutti_call_t call = drill.call;

    memory += 100 * (size_t)drill.rank;
    call.src = call.src ? memory + ((const char *)call.src - drill.memory) : NULL;
    call.dst = call.dst ? memory + ((char *)call.dst - drill.memory) : NULL;
    memcpy(memory, drill.memory, drill.bytes);
    EXPECT_OK(tutti_call(team, &call));
    memcpy(drill.memory, memory, drill.bytes);
    drill_verify(&drill);
    drill_free(&drill);
}

static inline size_t bytes_for(int size)
{
    return 5 * sizeof(int32_t) * LARGE * (size_t)size;
}

static inline void sum_in_place(tutti_team_t *team, void *memory, bool lent)
{
    uint64_t before = imports(team);

    exercise_in(team, memory, (exercise_t){TUTTI_ALLREDUCE, LARGE, .in_place = true});
    EXPECT_EQUAL(imports(team) > before, lent);
}

static inline tutti_call_t sum_of(float *values)
{
    return (tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLREDUCE, TUTTI_FLOAT32,  TUTTI_SUM,
                          .src = values,        .dst = values,   .count = FLOATS};
}

static inline void fill(float *values, float value)
{
    for (size_t i = 0; i < FLOATS; i++)
        values[i] = value;
}

static inline void expect_all(const float *values, float value)
{
    for (size_t i = 0; i < FLOATS; i++)
        EXPECT_THAT(values[i] == value, "element %zu is %g, not %g", i, values[i], value);
}

/* Paths and their texts, in turn, in place of the kernel's word on memory. Where a path repeats, a
 * second look gets the next text. */
extern const char *const *_Atomic fake_files;
