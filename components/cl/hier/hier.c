/* cl/hier: offers each algorithm as the stage between hosts, in a plan that moves data over a
 * host's link only as often as that algorithm would for one rank. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../radices.h"
#include "stages.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { COLLECTIVES = TUTTI_SCATTER + 1, NAME_BYTES = 96 };

/* The stages within a host take one round on a host of any size, so none needs padding. */
static const char algorithm_within[] = "direct";

static const struct {
    tutti_collective_t collective, v_form; /* the same, where it has none */
    tutti_collective_t within[2];
} served[] = {
    {TUTTI_BARRIER, TUTTI_BARRIER, {TUTTI_GATHER, TUTTI_BCAST}},
    {TUTTI_ALLREDUCE, TUTTI_ALLREDUCE, {TUTTI_REDUCE_SCATTER, TUTTI_ALLGATHER}},
    {TUTTI_ALLGATHER, TUTTI_ALLGATHERV, {TUTTI_GATHER, TUTTI_ALLGATHER}},
    {TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV, {TUTTI_REDUCE_SCATTER, TUTTI_SCATTER}},
    {TUTTI_BCAST, TUTTI_BCAST, {TUTTI_BCAST, TUTTI_ALLGATHER}},
};

/* A leader sends the fewest messages, in the fewest rounds. Lanes share the work. */
static const struct {
    const char *prefix, *alias;
    bool shared;
    int most_rounds;
} variants[] = {{"hier_leader", "hier_leader", false, 1}, {"hier", "hier_lanes", true, 16}};

/* A flat ring over ranks in order loads the links almost as lightly. But all ranks move in step
 * with the network, and one connection carries a host's traffic, which the model does not see. */
enum { PREFERENCE_PERCENT = 115 };

typedef struct {
    recipe_t recipe;
    char name[NAME_BYTES];
} entry_t;

typedef struct {
    hosts_t hosts;
    const tutti_algorithm_t *within[COLLECTIVES];
    entry_t entries[]; /* by algorithm and variant */
} hier_t;

typedef struct {
    const tutti_shape_t *shape;
    tutti_offer_fn offer;
    void *selection;
} offering_t;

/* A row of several ranks is one block to the algorithm, so its blocks may differ as in a v form. */
static const char *refusal_of(const recipe_t *recipe, size_t kind, tutti_collective_t form)
{
    int hosts = recipe->hosts->count;

    for (size_t i = 0; i < COUNT_OF(served[kind].within); i++)
        if (!recipe->within[served[kind].within[i]])
            return "needs the `direct` algorithms for its stages within a host";
    if (tutti_algorithm_refusal(recipe->between, recipe->collective, hosts))
        return "does not serve this number of hosts";
    return tutti_algorithm_refusal(recipe->between,
                                   recipe->lanes->widest > 1 ? served[kind].v_form : form, hosts);
}

static tutti_status_t offer_entry(const offering_t *offering, const entry_t *entry,
                                  const tutti_cl_algorithm_t *between, size_t kind, size_t variant)
{
    const tutti_algorithm_t *algorithm = between->algorithm;
    tutti_candidate_t candidate = {
        .size = sizeof candidate,
        .name = entry->name,
        .aliases = variants[variant].alias,
        .collective = served[kind].collective,
        .parameter_name = algorithm->parameter.name,
        .parameter = between->parameter,
        .score = (int)MIN((int64_t)between->score * PREFERENCE_PERCENT / 100, INT_MAX),
        .claims = algorithm->claims & TUTTI_SAME_ORDER,
        .refusal = refusal_of(&entry->recipe, kind, served[kind].collective),
        .build = stages_build,
        .state = &entry->recipe,
        .parameter_minimum = algorithm->parameter.minimum,
        .parameter_maximum = algorithm->parameter.maximum};
    tutti_status_t status =
        offer_radices(candidate, offering->shape->hosts, offering->offer, offering->selection);

    if (status != TUTTI_OK || served[kind].v_form == candidate.collective)
        return status;
    candidate.collective = served[kind].v_form;
    candidate.refusal = refusal_of(&entry->recipe, kind, candidate.collective);
    return offer_radices(candidate, offering->shape->hosts, offering->offer, offering->selection);
}

static tutti_status_t offer_collective(const offering_t *offering, hier_t *hier, size_t kind)
{
    tutti_collective_t collective = served[kind].collective;
    tutti_status_t status = TUTTI_OK;

    for (size_t i = 0; i < offering->shape->algorithm_count * COUNT_OF(variants); i++) {
        const tutti_cl_algorithm_t *between = &offering->shape->algorithms[i / COUNT_OF(variants)];
        size_t variant = i % COUNT_OF(variants);
        bool shared = variants[variant].shared;
        entry_t *entry = &hier->entries[i];

        /* A barrier has no work to share. */
        if (status != TUTTI_OK || between->algorithm->collective != collective ||
            (shared && collective == TUTTI_BARRIER))
            continue;
        entry->recipe = (recipe_t){.collective = collective,
                                   .hosts = &hier->hosts,
                                   .lanes = shared ? &hier->hosts.shared : &hier->hosts.leader,
                                   .most_rounds = variants[variant].most_rounds,
                                   .between = between->algorithm,
                                   .within = hier->within};
        snprintf(entry->name, sizeof entry->name, "%s_%s", variants[variant].prefix,
                 between->algorithm->component.name);
        status = offer_entry(offering, entry, between, kind, variant);
    }
    return status;
}

/* One refusal for each collective stands for all of its candidates. */
static tutti_status_t refuse_all(const offering_t *offering, const char *refusal)
{
    tutti_candidate_t candidate = {.size = sizeof candidate,
                                   .name = "hier",
                                   .aliases = "hier_leader,hier_lanes",
                                   .refusal = refusal};
    tutti_status_t status = TUTTI_OK;

    for (size_t kind = 0; kind < COUNT_OF(served) && status == TUTTI_OK; kind++) {
        candidate.collective = served[kind].collective;
        status = offering->offer(offering->selection, &candidate);
        candidate.collective = served[kind].v_form;
        if (status == TUTTI_OK && served[kind].v_form != served[kind].collective)
            status = offering->offer(offering->selection, &candidate);
    }
    return status;
}

static void close_hier(void *context)
{
    hier_t *hier = context;

    if (hier)
        hosts_free(&hier->hosts);
    free(hier);
}

static tutti_status_t open_hier(const void *settings, const tutti_shape_t *shape,
                                tutti_offer_fn offer, void *selection, void **context)
{
    const offering_t offering = {shape, offer, selection};
    tutti_status_t status = TUTTI_OK;

    (void)settings;
    *context = NULL;
    if (shape->hosts == 1)
        return refuse_all(&offering, "needs more than one host");
    if (shape->hosts == shape->ranks)
        return refuse_all(&offering, "needs a host with more than one rank");

    hier_t *hier =
        calloc(1, sizeof *hier + shape->algorithm_count * COUNT_OF(variants) * sizeof(entry_t));

    if (!hier || !hosts_make(&hier->hosts, shape)) {
        close_hier(hier);
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "cl/hier is out of memory");
    }
    for (int i = 0; i < shape->algorithm_count; i++) {
        const tutti_algorithm_t *algorithm = shape->algorithms[i].algorithm;

        if (strcmp(algorithm->component.name, algorithm_within) == 0 &&
            (unsigned)algorithm->collective < COLLECTIVES)
            hier->within[algorithm->collective] = algorithm;
    }
    for (size_t kind = 0; kind < COUNT_OF(served) && status == TUTTI_OK; kind++)
        status = offer_collective(&offering, hier, kind);
    if (status == TUTTI_OK)
        *context = hier;
    else
        close_hier(hier);
    return status;
}

static const tutti_cl_t descriptor = {
    .component = {TUTTI_COMPONENT(tutti_cl_t, TUTTI_KIND_CL, "hier", 100,
                                  "shared memory within hosts, and an algorithm between them")},
    .open = open_hier,
    .close = close_hier};

TUTTI_MODULE(&descriptor.component);
