/* The plan builder. A plan is one rank's part in a collective: rounds of steps over blocks.
 *
 * Rounds are team-wide: what is sent in a round is received in that round, and every rank's plan
 * has the same number of them. Steps read the values from before their round, and a round's writes
 * are disjoint. A pair's messages in one round match in the order of their steps.
 *
 *   collective          blocks of SRC     blocks of DST
 *   barrier             none              none
 *   allreduce           n                 n                  n is 1, or as plan_split says
 *   reduce              n                 n, at the root
 *   scan, exscan        n                 n, but none on an exscan's rank 0
 *   bcast               none              n, which the root holds from the start
 *   allgather(v)        1                 size
 *   gather(v)           1                 size, at the root
 *   reduce_scatter(v)   size              1
 *   scatter(v)          size, at the root 1
 *   alltoall(v)         size              size
 *
 * TMP has n or `size` blocks, of which only those in use take memory. Block i of TMP is as long as
 * block i of the larger buffer. Blocks may differ in length, so data keeps its index wherever it
 * goes; only alltoall's blocks are all alike. alltoallv, gatherv and scatterv have no TMP. */
#ifndef TUTTI_PLAN_H
#define TUTTI_PLAN_H

#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tutti_plan tutti_plan_t;

/* A part of the team, or of a buffer. Indices count modulo `count`, and index i stands for
 * table[first + i], or for first + i without a table. Only embedding (tutti/cl.h) makes windows: in
 * an algorithm's steps they are zero, which means the whole. */
typedef struct {
    const int *table;
    int first, count;
} tutti_window_t;

/* Peer i is start + i * stride, modulo the team's size. It is never the rank itself, for which
 * a `gap` above 0 leaves room: from that index on, the peers lie one stride further. */
typedef struct {
    int start, count, stride, gap;
    tutti_window_t window;
} tutti_peers_t;

typedef enum {
    TUTTI_BUFFER_SRC,
    TUTTI_BUFFER_DST,
    TUTTI_BUFFER_TMP,
    TUTTI_BUFFER_INNER_SRC, /* two more like TMP, for what an embedded plan takes and gives */
    TUTTI_BUFFER_INNER_DST
} tutti_buffer_t;

/* Block i is start + i / group * stride + i % group, modulo the buffer's block count. */
typedef struct {
    tutti_buffer_t buffer;
    int start, count, stride, group;
    tutti_window_t window;
} tutti_blocks_t;

typedef enum {
    TUTTI_STEP_SEND,   /* `from` goes to each peer */
    TUTTI_STEP_RECV,   /* `to` is filled in equal shares, the first by the first peer */
    TUTTI_STEP_REDUCE, /* `to` = each peer's message and `from`, if any, folded in rank order */
    TUTTI_STEP_COPY    /* `to` = `from` */
} tutti_step_kind_t;

#define TUTTI_STEP_SPREAD 0x1U /* SEND: `from` goes out in equal shares, one to each peer */
#define TUTTI_STEP_FINAL 0x2U  /* REDUCE: this fold completes the result; a scan needs none */

/* A SEND or RECV with no peers does nothing, and neither does a COPY of no blocks. */
typedef struct {
    tutti_step_kind_t kind;
    unsigned flags;
    tutti_peers_t peers;
    tutti_blocks_t from, to;
} tutti_step_t;

/* A mistake spoils the plan, and is reported when the plan is finished. */
void tutti_plan_add(tutti_plan_t *plan, const tutti_step_t *step);
void tutti_plan_next_round(tutti_plan_t *plan);
/* Cuts the data into n blocks, before the first step. */
void tutti_plan_split(tutti_plan_t *plan, int blocks);
int tutti_plan_root(const tutti_plan_t *plan);
int tutti_plan_parameter(const tutti_plan_t *plan);

/* What an algorithm claims, and the checker proves. */
#define TUTTI_SAME_ORDER 0x1U  /* every rank ends with the same bits; an allreduce must claim it */
#define TUTTI_SINGLE_FOLD 0x2U /* each element is folded in one step, so in rank order */
#define TUTTI_RANK_ORDER 0x4U  /* each fold joins adjacent runs of ranks, the lower on the left */
#define TUTTI_SINGLE_HOP 0x8U  /* no rank passes a block on; gatherv and scatterv need that */

#define TUTTI_ONLY_EVEN_SIZES 0x1U
#define TUTTI_ONLY_POWER_OF_TWO_SIZES 0x2U
#define TUTTI_ONLY_EQUAL_BLOCKS 0x4U /* it does not serve the collective's v form */

typedef struct {
    tutti_component_t component;   /* a score of 100 leaves the choice to the cost model */
    tutti_collective_t collective; /* never a v form: an algorithm serves that too */
    /* The team has 2 ranks or more: the builder writes the plan of a lone rank itself. */
    void (*build)(tutti_plan_t *plan, int rank, int size);
    unsigned claims;
    unsigned restrictions;
    int max_size;        /* 0: any */
    const char *aliases; /* other names that TUTTI_TUNE accepts, with commas; may be NULL */
    struct {
        const char *name; /* "radix", say, which becomes a setting; NULL if there is none */
        int minimum, maximum;
    } parameter;
} tutti_algorithm_t;

#ifdef __cplusplus
}
#endif

#endif
