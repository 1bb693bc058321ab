/* A collective layer (CL) turns a team's shape into candidates: ways to write each rank's plan.
 * Every rank must offer the same ones, in the same order. */
#ifndef TUTTI_CL_H
#define TUTTI_CL_H

#include <tutti/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An algorithm as the settings leave it. */
typedef struct {
    const tutti_algorithm_t *algorithm;
    int score;
    int parameter; /* 0 where the user has left it open, or there is none */
    bool stock;    /* it is one of this Tutti's own */
} tutti_cl_algorithm_t;

enum { TUTTI_LEVEL_SOCKET, TUTTI_LEVEL_CACHE /* the last-level one */, TUTTI_LEVELS };

/* A level inside hosts. Each of its groups lies within one host, and within one group of the levels
 * before it. It is all zero unless it divides some such group, and leaves two ranks together. */
typedef struct {
    int groups;
    const int *group_of; /* by rank; the team's groups are numbered as its hosts are */
} tutti_level_t;

/* It outlives the CL's context. */
typedef struct {
    size_t size;
    int ranks, hosts;
    const int *host_of; /* by rank; hosts are numbered in the order of their first ranks */
    const tutti_cl_algorithm_t *algorithms;
    int algorithm_count;
    tutti_level_t levels[TUTTI_LEVELS];
} tutti_shape_t;

typedef struct {
    size_t size;
    const char *name;    /* as TUTTI_TUNE spells it; candidates of one algorithm share it */
    const char *aliases; /* may be NULL */
    tutti_collective_t collective;
    const char *parameter_name; /* NULL if there is none */
    int parameter;
    int score; /* 100 leaves the choice to the cost model, 200 halves the modelled time */
    unsigned claims;
    const char *refusal; /* NULL, or why it cannot serve this team: "needs an even team size" */
    void (*build)(tutti_plan_t *plan, int rank, int size, const void *state);
    const void *state; /* like the strings, valid until the CL's context is closed */
    int parameter_minimum, parameter_maximum; /* what TUTTI_TUNE may put in `parameter` */
    /* NULL, or an algorithm in the plan that is not stock. A team proves such a candidate before it
     * runs, as it does every candidate of a CL that is not stock itself. */
    const char *outside_algorithm;
} tutti_candidate_t;

typedef tutti_status_t (*tutti_offer_fn)(void *selection, const tutti_candidate_t *candidate);

typedef struct {
    tutti_component_t component;

    /* Calls `offer`, which copies its candidate, for each one; a v form has its own. */
    tutti_status_t (*open)(const void *settings, const tutti_shape_t *shape, tutti_offer_fn offer,
                           void *selection, void **context);
    void (*close)(void *context); /* optional */
} tutti_cl_t;

/* NULL if the algorithm serves `collective` on `size` ranks; otherwise why not. */
const char *tutti_algorithm_refusal(const tutti_algorithm_t *algorithm,
                                    tutti_collective_t collective, int size);

/* ---- Embedding: an algorithm's plan as some rounds of a larger one ---- */

/* Where the inner plan's ranks and blocks lie in the outer one. Tables outlive the plan.
 *
 * Inner block b is the `height` rows from row first + b * pitch. Row r is the places from starts[r]
 * up to starts[r + 1], and place p is the outer block table[p]. Without `starts` a row is one
 * place, and without `table` a place is a block. A buffer of one block holds that of its rank. */
typedef struct {
    size_t size;
    tutti_window_t ranks;    /* folds keep this order */
    tutti_buffer_t src, dst; /* the outer buffers for the inner SRC and DST; TMP stays TMP */
    const int *table, *starts;
    int first, pitch, height;
    int filled; /* inner blocks from this one on are empty, and are not sent */
    int widest; /* 0, or tiles are sized as if each inner block had this many places */
    bool final; /* the inner plan's final folds are the outer one's */
} tutti_embedding_t;

/* A claim for a candidate that reduces: only a rank's `final` embedding has messages between hosts,
 * and no two of those fold the same data. TUTTI_COMPRESS then leaves the other stages exact. The
 * checker proves only the first half, so a team takes this claim from a stock CL alone. */
#define TUTTI_FINAL_STAGE_ON_NETWORK 0x10U

/* Builds an inner plan with the parameter of `plan`, which owns it. A mistake spoils `plan`. */
const tutti_plan_t *tutti_plan_nest(tutti_plan_t *plan, const tutti_algorithm_t *algorithm,
                                    int rank, int size, int root);
/* How many blocks its larger buffer has. */
int tutti_plan_blocks(const tutti_plan_t *plan);
/* Adds the inner plan's rounds, at least one, and ends the last. With no embedding the rank sits
 * them out. In a barrier the inner plan's messages are signals. */
void tutti_plan_embed(tutti_plan_t *plan, const tutti_plan_t *inner,
                      const tutti_embedding_t *embedding);
/* Tiles are sized from a sample of the ranks' plans. This has them allow for a rank that sends and
 * receives so many blocks in a round, and writes `inner` blocks of the two INNER buffers. */
void tutti_plan_allow(tutti_plan_t *plan, int sent, int received, int inner);

#ifdef __cplusplus
}
#endif

#endif
