/* All that an algorithm's file includes: short names for the plan builder, and its descriptor.
 * tutti/plan.h has the rules. */
#ifndef TUTTI_ALGORITHM_H
#define TUTTI_ALGORITHM_H

#include <tutti/plan.h>

/* ---- Arithmetic ---- */

static inline int smaller(int a, int b)
{
    return a < b ? a : b;
}

/* The largest power of `radix` that is at most `limit`. */
static inline int power_within(int radix, int limit)
{
    int power = 1;

    while (power <= limit / radix)
        power *= radix;
    return power;
}

/* How far `rank` lies after `root`, around the team. */
static inline int distance_from(int root, int rank, int size)
{
    return (rank - root + size) % size;
}

/* ---- Peers ---- */

static inline tutti_peers_t peers_by(int start, int count, int stride)
{
    return (tutti_peers_t){start, count, stride, 0, {0}};
}

static inline tutti_peers_t peers(int start, int count)
{
    return peers_by(start, count, 1);
}

static inline tutti_peers_t peer(int rank)
{
    return peers(rank, 1);
}

/* Everyone else, from the next rank on. */
static inline tutti_peers_t others(int rank, int size)
{
    return peers(rank + 1, size - 1);
}

/* The rest of a group of `members` ranks, `stride` apart, in which `rank` has place `place`. */
static inline tutti_peers_t group_around(int rank, int place, int members, int stride)
{
    return (tutti_peers_t){
        place == 0 ? rank + stride : rank - place * stride, members - 1, stride, place, {0}};
}

/* ---- Blocks ---- */

static inline tutti_blocks_t src(int block)
{
    return (tutti_blocks_t){TUTTI_BUFFER_SRC, block, 1, 1, 1, {0}};
}

static inline tutti_blocks_t dst(int block)
{
    return (tutti_blocks_t){TUTTI_BUFFER_DST, block, 1, 1, 1, {0}};
}

static inline tutti_blocks_t tmp(int block)
{
    return (tutti_blocks_t){TUTTI_BUFFER_TMP, block, 1, 1, 1, {0}};
}

/* `count` blocks in all from `first` on: `group` in a row, with a new row every `stride`. */
static inline tutti_blocks_t grouped(tutti_blocks_t first, int count, int stride, int group)
{
    return (tutti_blocks_t){first.buffer, first.start, count, stride, group, {0}};
}

static inline tutti_blocks_t strided(tutti_blocks_t first, int count, int stride)
{
    return grouped(first, count, stride, 1);
}

static inline tutti_blocks_t run(tutti_blocks_t first, int count)
{
    return strided(first, count, 1);
}

static inline tutti_blocks_t nothing(void)
{
    return run(dst(0), 0);
}

/* ---- Steps ---- */

static inline void plan_send(tutti_plan_t *plan, tutti_peers_t to, tutti_blocks_t blocks)
{
    tutti_plan_add(plan, &(tutti_step_t){TUTTI_STEP_SEND, 0, to, blocks, nothing()});
}

static inline void plan_spread(tutti_plan_t *plan, tutti_peers_t to, tutti_blocks_t blocks)
{
    tutti_plan_add(plan,
                   &(tutti_step_t){TUTTI_STEP_SEND, TUTTI_STEP_SPREAD, to, blocks, nothing()});
}

static inline void plan_recv(tutti_plan_t *plan, tutti_peers_t from, tutti_blocks_t blocks)
{
    tutti_plan_add(plan, &(tutti_step_t){TUTTI_STEP_RECV, 0, from, nothing(), blocks});
}

static inline void plan_reduce(tutti_plan_t *plan, tutti_peers_t from, tutti_blocks_t into,
                               tutti_blocks_t own, bool final)
{
    unsigned flags = final ? TUTTI_STEP_FINAL : 0;

    tutti_plan_add(plan, &(tutti_step_t){TUTTI_STEP_REDUCE, flags, from, own, into});
}

static inline void plan_copy(tutti_plan_t *plan, tutti_blocks_t from, tutti_blocks_t to)
{
    tutti_plan_add(plan, &(tutti_step_t){TUTTI_STEP_COPY, 0, peers(0, 0), from, to});
}

#define plan_next_round tutti_plan_next_round
#define plan_split tutti_plan_split
#define plan_root tutti_plan_root
#define plan_parameter tutti_plan_parameter

/* ---- The descriptor ----
 * TUTTI_ALGORITHM(ALLGATHER, ring, "one line on the idea", .build = build, ...);
 * On its own the file is a whole module. With TUTTI_BUNDLE defined, it adds its descriptor to a
 * linker section instead, from which a module of many algorithms takes its list. */

#ifdef TUTTI_BUNDLE
#define TUTTI_EXPORT_ALGORITHM(descriptor)                                                         \
    __attribute__((used, section("tutti_bundle"))) static const tutti_component_t *const bundled = \
        (descriptor)
#else
#define TUTTI_EXPORT_ALGORITHM(descriptor) TUTTI_MODULE(descriptor)
#endif

#define TUTTI_ALGORITHM(collective_, name_, summary_, ...)                                         \
    static const tutti_algorithm_t tutti_algorithm = {                                             \
        .component = {TUTTI_COMPONENT(tutti_algorithm_t, TUTTI_KIND_ALGORITHM, #name_, 100,        \
                                      summary_)},                                                  \
        .collective = TUTTI_##collective_,                                                         \
        __VA_ARGS__};                                                                              \
    TUTTI_EXPORT_ALGORITHM(&tutti_algorithm.component)

#endif
