/* A finished plan, as lowering, the checker and the cost model read it. */
#pragma once

#include <tutti/cl.h>

#include "base/array.h"
#include "base/types.h"

/* The most messages that a rank may send to one peer in one round. */
enum { PLAN_MESSAGES_PER_PAIR = 4 };
enum { PLAN_BUFFERS = TUTTI_BUFFER_INNER_DST + 1 };

typedef struct {
    tutti_step_t step; /* starts lie in range; no step is one that does nothing */
    int round;
    int self; /* the rank's own index among the step's peers, which orders a fold */
} plan_step_t;

/* The most that any rank's plan needs, for any root. Tiles are sized from it, so every rank must
 * come to the same one. */
typedef struct {
    int sent;     /* blocks in one round; what goes alike to several peers counts once */
    int received; /* blocks in one round, from all peers together */
    int scratch;  /* blocks of TMP and its like in use */
} plan_outline_t;

struct tutti_plan {
    tutti_collective_t collective;
    int rank, size, root, parameter;
    int blocks; /* of TMP, and of the larger buffer */
    int rounds;
    ARRAY(plan_step_t) steps; /* in the order of their rounds */
    struct {
        int first, end;
    } network_rounds; /* all, unless the candidate claims TUTTI_FINAL_STAGE_ON_NETWORK */
    bool embeds;
    plan_outline_t allowance;    /* what an embedded plan may take on a rank that is not surveyed */
    int inner_allowance;         /* likewise, of INNER_SRC and INNER_DST */
    ARRAY(tutti_plan_t *) inner; /* while it is being built */
    ARRAY(int *) lists;          /* of blocks that no run describes */
    tutti_status_t status;
    char mistake[160];
};

/* Writes one rank's plan into `plan`, which is zeroed or holds an earlier one. */
tutti_status_t plan_build(tutti_plan_t *plan, const tutti_candidate_t *candidate, int rank,
                          int size, int root);
void plan_free(tutti_plan_t *plan);

/* For embedding. plan_write leaves a mistake in the plan alone; plan_fail returns false. */
void plan_write(tutti_plan_t *plan, const tutti_candidate_t *candidate, int rank, int size,
                int root);
void plan_append(tutti_plan_t *plan, const tutti_step_t *step, int self);
bool plan_fail(tutti_plan_t *plan, const char *format, ...) __attribute__((format(printf, 2, 3)));

const char *plan_buffer_name(tutti_buffer_t buffer);

/* How many blocks this rank has in a buffer. */
int plan_buffer_blocks(const tutti_plan_t *plan, tutti_buffer_t buffer);

static inline int wrap_index(int64_t index, int modulus)
{
    if (index >= 0 && index < modulus)
        return (int)index;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no step names a buffer that has no block */
    index %= modulus;
    return (int)(index < 0 ? index + modulus : index);
}

static inline int window_at(tutti_window_t window, int index)
{
    return window.table ? window.table[window.first + index] : window.first + index;
}

/* Of peer i, in the peers' window. */
static inline int plan_peer_index(const tutti_plan_t *plan, tutti_peers_t peers, int i)
{
    int64_t strides = i + (peers.gap > 0 && i >= peers.gap);

    return wrap_index(peers.start + strides * peers.stride, peers.window.count ?: plan->size);
}

static inline int plan_peer(const tutti_plan_t *plan, tutti_peers_t peers, int i)
{
    return window_at(peers.window, plan_peer_index(plan, peers, i));
}

static inline int plan_block(const tutti_plan_t *plan, tutti_blocks_t blocks, int i)
{
    int64_t index = blocks.start + (int64_t)(i / blocks.group) * blocks.stride + i % blocks.group;
    int count = blocks.window.count ?: plan_buffer_blocks(plan, blocks.buffer);

    return window_at(blocks.window, wrap_index(index, count));
}

/* Or else the first of a later round, or the end of the steps. */
const plan_step_t *plan_first_step_of(const tutti_plan_t *plan, int round);

static inline bool plan_round_is_on_network(const tutti_plan_t *plan, int round)
{
    return round >= plan->network_rounds.first && round < plan->network_rounds.end;
}

/* Whether a round writes one block of TMP at most, which only the next round reads, as in a ring.
 * Two places by turns then hold all of TMP. */
bool plan_passes_scratch_on(const tutti_plan_t *plan);

/* Widens `outline` to cover `plan`, in time proportional to its steps. */
void plan_outline_cover(plan_outline_t *outline, const tutti_plan_t *plan);
