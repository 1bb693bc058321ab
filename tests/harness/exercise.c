/* Both buffers lie in one arena, of which a second copy is filled in as the call should leave it.
 */
#include "harness/exercise.h"

enum { ELEMENT = sizeof(uint32_t), MARGIN = 64, FILLER = 0xA5, GAP = 3 };

/* Writes the sum of one block over some ranks. A rank's element is a mix of its place, times an odd
 * factor of the rank's, plus the rank, so a sum takes the sums of both. */
static void write_sum(char *to, size_t count, uint32_t seed, int block, int first_rank, int ranks)
{
    uint32_t factor = 0, term = 0;

    for (int rank = first_rank; rank < first_rank + ranks; rank++) {
        factor += 2 * (uint32_t)rank + 40503U;
        term += (uint32_t)rank;
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t mixed = ((uint32_t)i * 2654435761U + seed) ^ (uint32_t)block << 20;
        uint32_t value = (mixed ^ mixed >> 13) * factor + term;

        memcpy(to + i * ELEMENT, &value, ELEMENT);
    }
}

static bool is(const exercise_t *exercise, tutti_collective_t a, tutti_collective_t b)
{
    return exercise->collective == a || exercise->collective == b;
}

static bool is_v_form(const exercise_t *exercise)
{
    return is(exercise, TUTTI_ALLGATHERV, TUTTI_REDUCE_SCATTERV) ||
           is(exercise, TUTTI_GATHERV, TUTTI_SCATTERV) || exercise->collective == TUTTI_ALLTOALLV;
}

/* Of the block that goes from one rank to another. In place, both directions must be alike. */
static size_t length(const exercise_t *exercise, int from, int to)
{
    size_t count = exercise->count;
    int kind = is(exercise, TUTTI_ALLGATHERV, TUTTI_GATHERV)         ? from
               : is(exercise, TUTTI_REDUCE_SCATTERV, TUTTI_SCATTERV) ? to
               : exercise->in_place                                  ? from + to
                                                                     : 2 * from + to;

    if (!is_v_form(exercise))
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

    scattered |= blocks > 1 && is(exercise, TUTTI_GATHERV, TUTTI_SCATTERV);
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
    if ((exercise->collective == TUTTI_BCAST || is(exercise, TUTTI_SCATTER, TUTTI_SCATTERV)) &&
        drill->rank != exercise->root)
        return 0;
    return is(exercise, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV) ||
                   is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV) ||
                   is(exercise, TUTTI_SCATTER, TUTTI_SCATTERV)
               ? drill->size
               : 1;
}

static int result_blocks(const drill_t *drill)
{
    const exercise_t *exercise = &drill->exercise;

    if (exercise->collective == TUTTI_BARRIER ||
        (exercise->collective == TUTTI_EXSCAN && drill->rank == 0))
        return 0;
    if ((exercise->collective == TUTTI_REDUCE || is(exercise, TUTTI_GATHER, TUTTI_GATHERV)) &&
        drill->rank != exercise->root)
        return 0;
    return is(exercise, TUTTI_ALLGATHER, TUTTI_ALLGATHERV) ||
                   is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV) ||
                   is(exercise, TUTTI_GATHER, TUTTI_GATHERV)
               ? drill->size
               : 1;
}

static void write_result(const drill_t *drill, int block, char *to, size_t count)
{
    const exercise_t *exercise = &drill->exercise;
    uint32_t seed = exercise->seed;

    if (exercise->collective == TUTTI_BCAST)
        write_sum(to, count, seed, 0, exercise->root, 1);
    else if (is(exercise, TUTTI_SCATTER, TUTTI_SCATTERV))
        write_sum(to, count, seed, drill->rank, exercise->root, 1);
    else if (is(exercise, TUTTI_ALLTOALL, TUTTI_ALLTOALLV))
        write_sum(to, count, seed, drill->rank, block, 1);
    else if (is(exercise, TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV))
        write_sum(to, count, seed, drill->rank, 0, drill->size);
    else if (is(exercise, TUTTI_ALLREDUCE, TUTTI_REDUCE))
        write_sum(to, count, seed, 0, 0, drill->size);
    else if (is(exercise, TUTTI_SCAN, TUTTI_EXSCAN))
        write_sum(to, count, seed, 0, 0, drill->rank + (exercise->collective == TUTTI_SCAN));
    else
        write_sum(to, count, seed, 0, block, 1);
}

static void fill(const drill_t *drill, size_t src_at, size_t dst_at)
{
    const tutti_call_t *call = &drill->call;

    memset(drill->memory, FILLER, drill->bytes);
    for (int block = 0; block < source_blocks(drill); block++)
        write_sum(drill->memory + src_at + ELEMENT * call->src_offsets[block],
                  call->src_counts[block], drill->exercise.seed, block, drill->rank, 1);
    memcpy(drill->wanted, drill->memory, drill->bytes);
    for (int block = 0; block < result_blocks(drill); block++)
        write_result(drill, block, drill->wanted + dst_at + ELEMENT * call->dst_offsets[block],
                     call->dst_counts[block]);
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
    drill.memory = with_huge_pages(malloc(2 * drill.bytes), 2 * drill.bytes);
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
    if (is(&exercise, TUTTI_GATHERV, TUTTI_SCATTERV))
        drill.call.count = length(&exercise, drill.rank, drill.rank);
    if (uses_offsets(&drill) && !is_v_form(&exercise))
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
    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
        exercise(team, (exercise_t){nth_collective(i / 2), count, i % tutti_team_size(team), i % 2,
                                    0, (uint32_t)i});
}
