/* What the CLs offer a team, and which of the offers the rules of TUTTI_TUNE name. */
#pragma once

#include "loader/setup.h"
#include "select/choice.h"
#include "select/cost.h"
#include "select/tune.h"

typedef struct {
    choice_t choice; /* its candidate's refusal also tells of what selection found */
    double weight;   /* 1 leaves the modelled time as it is */
    bool on_request; /* it exists for a rule that gives its parameter, and serves no other */
    bool unproved;   /* it is from outside the tree, and may not run yet */
    bool warned;     /* of its failure, or that of another offer of its algorithm */
    cost_t cost;
    cost_t compressed_costs[2];  /* of 16-bit floats and of float32, where those are compressed */
    char *failure;               /* why its plan did not build or has no proof, or NULL */
    ARRAY(const rule_t *) rules; /* those that cover it, in their order of precedence */
    ARRAY(const rule_t *) tuned; /* the measured choices that name it, likewise */
} offer_t;

typedef struct {
    const tutti_cl_t *cl;
    void *context;
} open_cl_t;

typedef struct offers {
    tutti_shape_t shape;
    ARRAY(tutti_cl_algorithm_t) algorithms;
    ARRAY(open_cl_t) cls;
    ARRAY(offer_t) of[TUTTI_MAX_COLLECTIVES];
    tutti_compression_t compression; /* none on one host */
    unsigned priced;                 /* a bit for each collective whose offers have their cost */
    tune_t tune;                     /* TUTTI_TUNE */
    tune_t tuned;                    /* the measured choices */
    char *tuned_text;
} offers_t;

/* `offers` is zeroed but for its `tune`, stays in place, and needs closing even after a failure.
 * The setup and the topology's `host_of` outlive it. */
tutti_status_t offers_open(offers_t *offers, setup_t *setup, const topology_t *topology);
void offers_close(offers_t *offers);

/* Whether the rule is about this candidate, at some size and memory type. */
bool offer_is_covered(const offer_t *offer, const rule_t *rule);

/* Fails on a rule's algorithm or parameter that does not exist. */
tutti_status_t offers_check_rules(const offers_t *offers);

/* Adds candidates for the parameters that rules ask for, and gives each candidate its rules. */
tutti_status_t offers_bind_rules(offers_t *offers);
