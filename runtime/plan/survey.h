/* A survey learns about all ranks' plans by building some of them, at root 0: all in a small team,
 * and in a large one a sample that depends only on the team's shape and the candidate.
 * Where an algorithm is embedded between hosts, the sample is one of hosts. On one host, the
 * groups of its outermost level stand for hosts. */
#pragma once

#include "plan/plan.h"

typedef struct {
    tutti_shape_t shape;
    int ranks, hosts;
    const int *host_of;
    int *host_size;    /* by host */
    int *first_rank;   /* by host */
    int *largest_host; /* its ranks, in order */
    int largest_size;
    int on_smallest_host; /* a rank */
    bool *picked;         /* by rank; all false between surveys */
    int *sample, sample_size;
    tutti_plan_t plan;
} survey_t;

/* The shape's tables outlive the survey; `host_of` may be NULL for one host. */
tutti_status_t survey_open(survey_t *survey, const tutti_shape_t *shape);
void survey_close(survey_t *survey);

static inline int survey_host(const survey_t *survey, int rank)
{
    return survey->host_of ? survey->host_of[rank] : 0;
}

/* How many of a step's peers share the rank's host; an estimate for a very large set. */
int survey_local_peers(const survey_t *survey, const tutti_plan_t *plan, tutti_peers_t peers);

/* Of those `local` peers, how many lie in another socket, and how many in another cache of the
 * rank's own socket; again an estimate for a very large set. */
void survey_crossings(const survey_t *survey, const tutti_plan_t *plan, tutti_peers_t peers,
                      int local, double crossings[TUTTI_LEVELS]);

/* The plan stands for `share` ranks of the largest host, which is 0 for a rank elsewhere. */
typedef tutti_status_t (*survey_visit_fn)(void *context, const tutti_plan_t *plan, double share);

/* Finds the outline that selection gives a candidate. `visit` may be NULL. */
tutti_status_t survey_candidate(survey_t *survey, const tutti_candidate_t *candidate,
                                survey_visit_fn visit, void *context, plan_outline_t *outline);
