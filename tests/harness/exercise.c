/* Both buffers lie in one arena, of which a second copy is filled in as the call should leave it.
 */
#include "harness/exercise.h"

enum { ELEMENT = sizeof(uint32_t), MARGIN = 64, FILLER = 0xA5, GAP = 3 };

static uint32_t datum(const exercise_t *exercise, int rank, int block, size_t index)
{
    uint32_t mixed = ((uint32_t)index * 2654435761U + exercise->seed) ^ (uint32_t)block << 20;

    return (mixed ^ mixed >> 13) * (2 * (uint32_t)rank + 40503U) + (uint32_t)rank;
}

static bool is(const exercise_t *exercise, tutti_collective_t a, tutti_collective_t b)
{
    return exercise->collective == a || exercise->collective == b;
}

/* Of the block that goes from one rank to another. In place, both directions must be alike. */
static size_t length(const exercise_t *exercise, int from, int to)
{
    size_t count = exercise->count;
    int kind = exercise->collective == TUTTI_ALLGATHERV        ? from
               : exercise->collective == TUTTI_REDUCE_SCATTERV ? to
               : exercise->in_place                            ? from + to
                                                               : 2 * from + to;

    if (exercise->collective < TUTTI_ALLGATHERV)
        return count;
    return (size_t[]){count, count / 3 + 1, 0, 2 * count + 1, count / 2}[kind % 5];
}

/* By the seed, some ranks give offsets where a collective does not demand them. */
static bool uses_offsets(const drill_t *drill)
{
    return drill->exercise.seed > 0 && (drill->exercise.seed + (uint32_t)drill->rank) % 3 == 0;
}

/* A v form's offsets run backwards, with gaps. Returns the buffer's length. */
static size_t lay_out(const drill_t *drill, bool source, int blocks, size_t *counts,
                      size_t *offsets)
{
    const exercise_t *exercise = &drill->exercise;
    bool scattered = blocks == drill->size && is(exercise, TUTTI_ALLGATHERV, TUTTI_ALLTOALLV) &&
                     (!source || exercise->collective == TUTTI_ALLTOALLV);
    size_t end = 0;

    scattered |= uses_offsets(drill) && blocks > 1 && exercise->collective != TUTTI_ALLTOALL;
    for (int i = 0; i < blocks; i++) {
        int block = scattered ? blocks - 1 - i : i, peer = blocks == 1 ? drill->rank : block;

        counts[block] =
            source ? length(exercise, drill->rank, peer) : length(exercise, peer, drill->rank);
        offsets[block] = end;
        end += counts[block] + (scattered ? GAP : 0);
    }
    return end;
}

static int source_blocks(const drill_t *drill)
{
    const exercise_t *exercise = &drill->exercise;

    if (exercise->collective == TUTTI_BARRIER)
        return 0;
    if (is(exercise, TUTTI_BCAST, TUTTI_SCATTER) && drill->rank != exercise->root)
        return 0;
    return is(exercise, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV) ||
                   is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV) ||
                   exercise->collective == TUTTI_SCATTER
               ? drill->size
               : 1;
}

static int result_blocks(const drill_t *drill)
{
    const exercise_t *exercise = &drill->exercise;

    if (exercise->collective == TUTTI_BARRIER)
        return 0;
    if (is(exercise, TUTTI_REDUCE, TUTTI_GATHER) && drill->rank != exercise->root)
        return 0;
    return is(exercise, TUTTI_ALLGATHER, TUTTI_ALLGATHERV) ||
                   is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV) ||
                   exercise->collective == TUTTI_GATHER
               ? drill->size
               : 1;
}

static uint32_t result(const drill_t *drill, int block, size_t index)
{
    const exercise_t *exercise = &drill->exercise;
    bool scattered = is(exercise, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV);
    uint32_t sum = 0;

    if (is(exercise, TUTTI_BCAST, TUTTI_SCATTER))
        return datum(exercise, exercise->root,
                     exercise->collective == TUTTI_BCAST ? 0 : drill->rank, index);
    if (is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV))
        return datum(exercise, block, drill->rank, index);
    if (!scattered && !is(exercise, TUTTI_ALLREDUCE, TUTTI_REDUCE))
        return datum(exercise, block, 0, index);
    for (int rank = 0; rank < drill->size; rank++)
        sum += datum(exercise, rank, scattered ? drill->rank : 0, index);
    return sum;
}

static void put(char *buffer, size_t index, uint32_t value)
{
    memcpy(buffer + index * ELEMENT, &value, ELEMENT);
}

static void fill(const drill_t *drill, size_t src_at, size_t dst_at)
{
    const tutti_call_t *call = &drill->call;

    memset(drill->memory, FILLER, drill->bytes);
    for (int block = 0; block < source_blocks(drill); block++)
        for (size_t i = 0; i < call->src_counts[block]; i++)
            put(drill->memory + src_at, call->src_offsets[block] + i,
                datum(&drill->exercise, drill->rank, block, i));
    memcpy(drill->wanted, drill->memory, drill->bytes);
    for (int block = 0; block < result_blocks(drill); block++)
        for (size_t i = 0; i < call->dst_counts[block]; i++)
            put(drill->wanted + dst_at, call->dst_offsets[block] + i, result(drill, block, i));
}

drill_t drill_make(tutti_team_t *team, exercise_t exercise)
{
    drill_t drill = {exercise, .rank = tutti_team_rank(team), .size = tutti_team_size(team)};
    size_t size = (size_t)drill.size, *arrays = drill.arrays = calloc(4 * size, sizeof *arrays);
    int sources = source_blocks(&drill), results = result_blocks(&drill);

    EXPECT(arrays != NULL);
    size_t src_bytes = ELEMENT * lay_out(&drill, true, sources, arrays, arrays + size);
    size_t dst_bytes =
        ELEMENT * lay_out(&drill, false, results, arrays + 2 * size, arrays + 3 * size);
    size_t src_at = MARGIN + exercise.misalignment, dst_at = src_at + src_bytes + MARGIN;

    drill.bytes = dst_at + dst_bytes + MARGIN;
    if ((exercise.in_place || exercise.collective == TUTTI_BCAST) && sources > 0 && results > 0) {
        if (sources > results)
            dst_at = src_at + ELEMENT * arrays[size + (size_t)drill.rank];
        else
            src_at =
                dst_at + (sources < results ? ELEMENT * arrays[3 * size + (size_t)drill.rank] : 0);
    }
    drill.memory = malloc(2 * drill.bytes);
    EXPECT(drill.memory != NULL);
    drill.wanted = drill.memory + drill.bytes;
    drill.call = (tutti_call_t){.size = sizeof drill.call,
                                .collective = exercise.collective,
                                .dtype = TUTTI_INT32,
                                .op = TUTTI_SUM,
                                .root = exercise.root,
                                .src = src_bytes > 0 ? drill.memory + src_at : NULL,
                                .dst = dst_bytes > 0 ? drill.memory + dst_at : NULL,
                                .count = exercise.count,
                                .src_counts = arrays,
                                .src_offsets = arrays + size,
                                .dst_counts = arrays + 2 * size,
                                .dst_offsets = arrays + 3 * size};
    fill(&drill, src_at, dst_at);
    if (uses_offsets(&drill) && exercise.collective < TUTTI_ALLGATHERV)
        drill.call.src_counts = drill.call.dst_counts = NULL;
    return drill;
}

void drill_verify(const drill_t *drill)
{
    const exercise_t *exercise = &drill->exercise;
    size_t at = 0;

    if (memcmp(drill->memory, drill->wanted, drill->bytes) == 0)
        return;
    while (drill->memory[at] == drill->wanted[at])
        at++;
    FAIL("%s of %zu%s, root %d, on rank %d of %d: byte %td from dst is wrong",
         tutti_collective_name(exercise->collective), exercise->count,
         exercise->in_place ? " in place" : "", exercise->root, drill->rank, drill->size,
         drill->memory + at - (drill->call.dst ? (char *)drill->call.dst : drill->memory));
}

void drill_free(drill_t *drill)
{
    free(drill->arrays);
    free(drill->memory);
}

void exercise(tutti_team_t *team, exercise_t exercise)
{
    drill_t drill = drill_make(team, exercise);

    EXPECT_OK(tutti_call(team, &drill.call));
    drill_verify(&drill);
    drill_free(&drill);
}

void exercise_all(tutti_team_t *team, size_t count)
{
    for (int i = 0; i < 2 * (TUTTI_ALLTOALLV + 1); i++)
        exercise(team,
                 (exercise_t){i / 2, count, i % tutti_team_size(team), i % 2, 0, (uint32_t)i});
}
