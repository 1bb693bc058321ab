/* Asks what selection would do for a team, without making one, and tries other choices on a live
 * team. `tutti explain` and `tutti tune` are built on it. */
#ifndef TUTTI_EXPLAIN_H
#define TUTTI_EXPLAIN_H

#include <tutti/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    size_t size; /* sizeof(tutti_question_t) */
    tutti_collective_t collective;
    tutti_dtype_t dtype;
    tutti_memory_t memory;
    size_t bytes;     /* the message size, as TUTTI_TUNE counts it */
    int ranks, hosts; /* ranks fill the hosts in order, as evenly as they can */
    bool crowded;     /* ranks outnumber cores */
    /* Of each host, and the last-level caches of each socket; 0 is 1. Pinned ranks fill them as
     * they do the hosts. */
    int sockets, caches;
    tutti_op_t op; /* it decides only whether TUTTI_COMPRESS applies */
} tutti_question_t;

typedef struct {
    const char *name, *cl;
    const char *parameter_name; /* NULL if there is none */
    int parameter;
    const char *refusal; /* NULL, or why it cannot serve; what follows is then 0 */
    int score;           /* the highest wins; INT_MAX where TUTTI_TUNE forces it */
    int rounds, blocks;  /* `blocks` is the count of TMP, and of the larger buffer */
    double bytes_sent;   /* by the rank that sends most */
    double modelled_ns;
    double handicap;         /* 1, or how much faster it must be since it rounds again */
    const char *compression; /* as TUTTI_COMPRESS names it; NULL for an exact call */
    double error_bound;      /* of that, as a part of the sum of the ranks' largest magnitudes */
} tutti_verdict_t;

typedef struct tutti_explanation tutti_explanation_t;

/* Reads the settings as a team would; `config` may be NULL. Fails if nothing serves the call. */
tutti_status_t tutti_explain(const tutti_config_t *config, const tutti_question_t *question,
                             tutti_explanation_t **explanation);
void tutti_explanation_free(tutti_explanation_t *explanation);

/* The candidates from the winner down; NULL past the last. */
const tutti_verdict_t *tutti_explanation_verdict(const tutti_explanation_t *explanation, int index);

typedef void (*tutti_step_fn)(void *context, int round, const tutti_step_t *step);

/* Visits the steps of one rank's plan under the winner, in order. */
tutti_status_t tutti_explanation_plan(const tutti_explanation_t *explanation, int rank, int root,
                                      tutti_step_fn visit, void *context);

/* ---- Live teams ---- */

/* As TUTTI_TUNED_LAYOUT has it: "8 ranks on 2 hosts". It lives as long as the team; NULL for NULL.
 */
const char *tutti_team_layout(const tutti_team_t *team);

/* Ignores the question's ranks, hosts, sockets, caches and crowding. Free the explanation before
 * the team. */
tutti_status_t tutti_team_explain(tutti_team_t *team, const tutti_question_t *question,
                                  tutti_explanation_t **explanation);

/* Collective, while the team has no request. Its later calls take `choices` in place of
 * TUTTI_TUNED_CHOICES; NULL is none. Ranks that differ in them all get TUTTI_ERR_CONFIG. */
tutti_status_t tutti_team_prefer(tutti_team_t *team, const char *choices);

#ifdef __cplusplus
}
#endif

#endif
