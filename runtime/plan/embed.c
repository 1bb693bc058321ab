/* Embeds an algorithm's plan in a larger one, by passing its peers and blocks through windows. A
 * step stays one step, whatever its size, unless its peers' shares come to differ in length. */
#include <sys/param.h>

#include "base/abi.h"
#include "plan/plan.h"

typedef struct {
    tutti_plan_t *outer;
    const tutti_plan_t *inner;
    tutti_embedding_t map;
} embedder_t;

/* ---- The inner plan ---- */

static void build_algorithm(tutti_plan_t *plan, int rank, int size, const void *algorithm)
{
    ((const tutti_algorithm_t *)algorithm)->build(plan, rank, size);
}

const tutti_plan_t *tutti_plan_nest(tutti_plan_t *plan, const tutti_algorithm_t *algorithm,
                                    int rank, int size, int root)
{
    static const tutti_plan_t empty = {.blocks = 1};
    const tutti_candidate_t candidate = {.collective = algorithm->collective,
                                         .parameter = plan->parameter,
                                         .build = build_algorithm,
                                         .state = algorithm};
    tutti_plan_t *inner = calloc(1, sizeof *inner);

    if (!inner || !array_push(&plan->inner, inner)) {
        free(inner);
        plan->status = TUTTI_ERR_NO_MEMORY;
        return &empty;
    }
    plan->embeds = true;
    plan_write(inner, &candidate, rank, size, root);
    if (inner->status == TUTTI_ERR_NO_MEMORY)
        plan->status = inner->status;
    else if (inner->status != TUTTI_OK)
        plan_fail(plan, "%s, as rank %d of %d: %s", algorithm->component.name, rank, size,
                  inner->mistake);
    return inner;
}

/* ---- Blocks ---- */

static bool holds_own_block(const tutti_plan_t *plan, tutti_buffer_t buffer)
{
    const tutti_collective_info_t *info = &collective_info[plan->collective];

    return buffer < TUTTI_BUFFER_TMP &&
           (buffer == TUTTI_BUFFER_SRC ? info->src : info->dst) == TUTTI_LAYOUT_OWN;
}

static int place_of(const tutti_embedding_t *map, int block, int row)
{
    row += map->first + block * map->pitch;
    return map->starts ? map->starts[row] : row;
}

static int width_of(const tutti_embedding_t *map, int block)
{
    return block < map->filled ? place_of(map, block, map->height) - place_of(map, block, 0) : 0;
}

static bool is_regular(const embedder_t *embedder)
{
    return !embedder->map.starts && embedder->map.filled >= embedder->inner->blocks;
}

static tutti_blocks_t run_in(const int *table, int first, int length, int start, int count)
{
    return (tutti_blocks_t){.start = start, count, 1, 1, {table, first, length}};
}

static tutti_blocks_t scale_run(const embedder_t *embedder, tutti_blocks_t run)
{
    const tutti_embedding_t *map = &embedder->map;
    int blocks = embedder->inner->blocks;

    return (tutti_blocks_t){.start = run.start * map->pitch,
                            .count = run.count * map->height,
                            .stride = run.stride % blocks * map->pitch,
                            .group = MIN(run.group, run.count) * map->height,
                            .window = {map->table, map->first, blocks * map->pitch}};
}

/* Neighbours stay neighbours, also around the end. */
static tutti_blocks_t stretch_run(const embedder_t *embedder, int block, int count)
{
    const tutti_embedding_t *map = &embedder->map;
    int blocks = embedder->inner->blocks, past = block + count;
    int first = place_of(map, 0, 0), length = place_of(map, blocks, 0) - first;
    int start = place_of(map, block, 0);
    int end = past > blocks ? place_of(map, past - blocks, 0) + length : place_of(map, past, 0);

    return run_in(map->table, first, length, start - first, end - start);
}

static tutti_blocks_t list_run(const embedder_t *embedder, tutti_blocks_t run, int first, int count)
{
    const tutti_embedding_t *map = &embedder->map;
    ARRAY(int) list = {0};
    bool listed = true;

    for (int i = first; i < first + count; i++) {
        int block = plan_block(embedder->inner, run, i);

        for (int k = 0; k < width_of(map, block); k++)
            listed &= array_push(
                &list, window_at((tutti_window_t){map->table, place_of(map, block, 0), 0}, k));
    }
    if (listed && array_push(&embedder->outer->lists, list.items))
        return run_in(list.items, 0, (int)list.count, 0, (int)list.count);
    free(list.items);
    embedder->outer->status = TUTTI_ERR_NO_MEMORY;
    return (tutti_blocks_t){0};
}

static tutti_blocks_t find_places(const embedder_t *embedder, tutti_blocks_t run, int first,
                                  int count)
{
    const tutti_embedding_t *map = &embedder->map;
    const tutti_plan_t *inner = embedder->inner;
    int block = holds_own_block(inner, run.buffer) ? inner->rank : plan_block(inner, run, first);
    bool dense = map->pitch == map->height && map->filled >= inner->blocks;

    if (count == 1) {
        int width = width_of(map, block);

        return run_in(map->table, width > 0 ? place_of(map, block, 0) : 0, width, 0, width);
    }
    if (is_regular(embedder) && (dense || run.group == 1))
        return scale_run(embedder, run);
    if (dense && run.stride == run.group)
        return stretch_run(embedder, block, count);
    return list_run(embedder, run, first, count);
}

/* The outer blocks for `count` of a run's, from position `first`. */
static tutti_blocks_t map_blocks(const embedder_t *embedder, tutti_blocks_t run, int first,
                                 int count)
{
    if (count == 0 || embedder->outer->blocks == 0)
        return (tutti_blocks_t){0};

    tutti_blocks_t mapped = find_places(embedder, run, first, count);

    mapped.buffer = run.buffer == TUTTI_BUFFER_SRC   ? embedder->map.src
                    : run.buffer == TUTTI_BUFFER_DST ? embedder->map.dst
                                                     : run.buffer;
    if (holds_own_block(embedder->outer, mapped.buffer))
        mapped.window = (tutti_window_t){0};
    return mapped;
}

/* ---- Steps ---- */

/* Where the inner SRC and DST are one buffer, a rank's own block is in place already. */
static bool copies_onto_itself(const tutti_plan_t *plan, const tutti_step_t *step)
{
    bool idle = step->kind == TUTTI_STEP_COPY && step->from.buffer == step->to.buffer &&
                step->from.count == step->to.count;

    return idle && step->to.count > 0 && step->from.stride == step->to.stride &&
           step->from.group == step->to.group &&
           plan_block(plan, step->from, 0) == plan_block(plan, step->to, 0);
}

/* Embeds one of `shares` equal parts of a step's blocks. */
static void embed_share(const embedder_t *embedder, const tutti_step_t *step, int share, int shares)
{
    int from = step->from.count / shares, to = step->to.count / shares;
    tutti_step_t mapped = {step->kind, step->flags, step->peers,
                           map_blocks(embedder, step->from, share * from, from),
                           map_blocks(embedder, step->to, share * to, to)};
    bool emptied =
        embedder->outer->blocks > 0 && from + to > 0 && mapped.from.count + mapped.to.count == 0;

    if (shares > 1)
        mapped.peers =
            (tutti_peers_t){.start = plan_peer(embedder->inner, step->peers, share), .count = 1};
    mapped.peers.window = embedder->map.ranks;
    if (!embedder->map.final)
        mapped.flags &= ~TUTTI_STEP_FINAL;
    if (!emptied && !copies_onto_itself(embedder->outer, &mapped))
        plan_append(embedder->outer, &mapped, embedder->inner->rank);
}

static void embed_step(const embedder_t *embedder, const tutti_step_t *step)
{
    bool divided = step->kind == TUTTI_STEP_RECV || (step->flags & TUTTI_STEP_SPREAD);
    bool whole = !divided || is_regular(embedder) || embedder->outer->blocks == 0;
    int shares = whole ? 1 : step->peers.count;

    for (int share = 0; share < shares; share++)
        embed_share(embedder, step, share, shares);
}

/* Where blocks differ in width, a sample of the ranks would miss the one that has the widest. */
static void allow_for(plan_outline_t *allowance, const tutti_plan_t *inner, int64_t widest)
{
    plan_outline_t outline = {0};

    plan_outline_cover(&outline, inner);
    allowance->sent = (int)MAX(allowance->sent, MIN(outline.sent * widest, INT32_MAX));
    allowance->received = (int)MAX(allowance->received, MIN(outline.received * widest, INT32_MAX));
    allowance->scratch = (int)MAX(allowance->scratch, MIN(outline.scratch * widest, INT32_MAX));
}

void tutti_plan_allow(tutti_plan_t *plan, int sent, int received, int inner)
{
    plan->allowance.sent = MAX(plan->allowance.sent, sent);
    plan->allowance.received = MAX(plan->allowance.received, received);
    plan->inner_allowance = MAX(plan->inner_allowance, inner);
}

void tutti_plan_embed(tutti_plan_t *plan, const tutti_plan_t *inner,
                      const tutti_embedding_t *embedding)
{
    embedder_t embedder = {plan, inner, {0}};
    int first_round = plan->rounds;

    if (embedding && abi_check_size("tutti_embedding_t", embedding->size, sizeof *embedding)) {
        plan_fail(plan, "%s", tutti_last_error());
        return;
    }
    if (embedding)
        embedder.map = *embedding;
    if (embedding && embedder.map.ranks.count != inner->size)
        plan_fail(plan, "a plan for %d ranks embedded in %d", inner->size,
                  embedder.map.ranks.count);
    for (size_t i = 0; embedding && i < inner->steps.count && plan->status == TUTTI_OK; i++) {
        plan->rounds = first_round + inner->steps.items[i].round;
        embed_step(&embedder, &inner->steps.items[i].step);
    }
    if (embedder.map.widest > 0)
        allow_for(&plan->allowance, inner, embedder.map.widest);
    if (plan->status == TUTTI_OK)
        plan->rounds = first_round + MAX(inner->rounds, 1);
    if (embedder.map.final) {
        plan->network_rounds.first = first_round;
        plan->network_rounds.end = plan->rounds;
    }
}
