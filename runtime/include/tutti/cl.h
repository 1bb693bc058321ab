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
} tutti_cl_algorithm_t;

/* It outlives the CL's context. */
typedef struct {
    size_t size;
    int ranks, hosts;
    const int *host_of; /* by rank; hosts are numbered in the order of their first ranks */
    const tutti_cl_algorithm_t *algorithms;
    int algorithm_count;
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

#ifdef __cplusplus
}
#endif

#endif
