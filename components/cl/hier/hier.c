/* cl/hier: offers each algorithm as the stage between hosts, in a plan that moves data over a
 * host's link only as often as that algorithm would for one rank. Sockets and caches are levels
 * below that, and on one host the outermost of them stands for the hosts. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../radices.h"
#include "stages.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

enum { NAME_BYTES = 96 };

/* The other stages take one round on any number of ranks, so none needs padding. */
static const char one_round_algorithm[] = "direct";

#define BIT(collective) (1U << TUTTI_##collective)

/* The collectives for which stages.c has stages. */
static const struct {
    tutti_collective_t collective, between;
    const char *infix;
    unsigned direct; /* the collectives of the other stages */
} served[] = {
    {TUTTI_BARRIER, TUTTI_BARRIER, "", BIT(GATHER) | BIT(BCAST)},
    {TUTTI_ALLREDUCE, TUTTI_ALLREDUCE, "", BIT(REDUCE_SCATTER) | BIT(ALLGATHER)},
    {TUTTI_ALLGATHER, TUTTI_ALLGATHER, "", BIT(GATHER) | BIT(ALLGATHER)},
    {TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTER, "", BIT(REDUCE_SCATTER) | BIT(SCATTER)},
    {TUTTI_BCAST, TUTTI_BCAST, "", BIT(BCAST) | BIT(ALLGATHER)},
    {TUTTI_BCAST, TUTTI_ALLGATHER, "deal_", BIT(BCAST) | BIT(SCATTER) | BIT(ALLGATHER)},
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
    hier_scheme_t scheme;
    char name[NAME_BYTES];
    const char *outside_algorithm;
} hier_entry_t;

typedef struct {
    host_map_t hosts;
    const tutti_algorithm_t *direct[TUTTI_MAX_COLLECTIVES];
    unsigned outside_direct; /* a bit for each of those that is not stock */
    size_t entry_count;
    hier_entry_t entries[];
} hier_t;

typedef struct {
    const tutti_shape_t *shape;
    tutti_offer_fn offer;
    void *selection;
} hier_offering_t;

/* Or the collective itself, where it has none. */
static tutti_collective_t v_form_of(tutti_collective_t collective)
{
    const tutti_collective_info_t *form;

    for (int row = 0; (form = tutti_collective_info(row)); row++)
        if (form->uneven && form->plain == collective)
            return form->collective;
    return collective;
}

/* The algorithm's blocks may differ in length, as in a v form, where they are rows of several ranks
 * or shares of a vector. */
static const char *refusal_of(const hier_scheme_t *scheme, size_t kind, tutti_collective_t form)
{
    int inter_size = scheme_inter_size(scheme);

    for (int collective = 0; collective < TUTTI_MAX_COLLECTIVES; collective++)
        if (served[kind].direct >> collective & 1 && !scheme->direct[collective])
            return "needs the `direct` algorithms for its other stages";
    if (inter_size < 2 ||
        tutti_algorithm_refusal(scheme->between, served[kind].between, inter_size))
        return scheme->hosts->inside ? "does not serve this number of sockets or caches"
                                     : "does not serve this number of hosts";
    if (scheme_deals(scheme) || scheme->lanes->widest > 1)
        form = v_form_of(served[kind].between);
    return tutti_algorithm_refusal(scheme->between, form, inter_size);
}

static tutti_status_t offer_entry(const hier_offering_t *offering, const hier_entry_t *entry,
                                  const tutti_cl_algorithm_t *between, size_t kind, size_t variant)
{
    const tutti_algorithm_t *algorithm = between->algorithm;
    int inter_size = scheme_inter_size(&entry->scheme);
    tutti_candidate_t candidate = {
        .size = sizeof candidate,
        .name = entry->name,
        .aliases = variants[variant].alias,
        .collective = served[kind].collective,
        .parameter_name = algorithm->parameter.name,
        .parameter = between->parameter,
        .score = (int)MIN((int64_t)between->score * PREFERENCE_PERCENT / 100, INT_MAX),
        .claims =
            (algorithm->claims & TUTTI_SAME_ORDER) |
            (tutti_collective_info(served[kind].collective)->reduces ? TUTTI_FINAL_STAGE_ON_NETWORK
                                                                     : 0),
        .refusal = refusal_of(&entry->scheme, kind, served[kind].collective),
        .build = stages_build,
        .state = &entry->scheme,
        .parameter_minimum = algorithm->parameter.minimum,
        .parameter_maximum = algorithm->parameter.maximum,
        .outside_algorithm = entry->outside_algorithm};
    tutti_status_t status =
        offer_radices(candidate, inter_size, offering->offer, offering->selection);

    candidate.collective = v_form_of(served[kind].collective);
    if (status != TUTTI_OK || candidate.collective == served[kind].collective)
        return status;
    candidate.refusal = refusal_of(&entry->scheme, kind, candidate.collective);
    return offer_radices(candidate, inter_size, offering->offer, offering->selection);
}

static tutti_status_t offer_collective(const hier_offering_t *offering, hier_t *hier, size_t kind)
{
    tutti_collective_t collective = served[kind].collective;
    tutti_status_t status = TUTTI_OK;

    for (size_t i = 0; i < offering->shape->algorithm_count * COUNT_OF(variants); i++) {
        const tutti_cl_algorithm_t *between = &offering->shape->algorithms[i / COUNT_OF(variants)];
        size_t variant = i % COUNT_OF(variants);
        bool shared = variants[variant].shared;

        /* A barrier has no work to share, and dealing is for large messages. */
        if (status != TUTTI_OK || between->algorithm->collective != served[kind].between ||
            (shared ? !tutti_has_data(tutti_collective_info(collective))
                    : served[kind].between != collective))
            continue;

        hier_entry_t *entry = &hier->entries[hier->entry_count++];

        entry->scheme =
            (hier_scheme_t){.collective = collective,
                            .hosts = &hier->hosts,
                            .lanes = shared ? &hier->hosts.shared : &hier->hosts.single,
                            .most_rounds = hier->hosts.inside ? 1 : variants[variant].most_rounds,
                            .between = between->algorithm,
                            .direct = hier->direct};
        if (!between->stock)
            entry->outside_algorithm = between->algorithm->component.name;
        else if (hier->outside_direct & served[kind].direct)
            entry->outside_algorithm = one_round_algorithm;
        snprintf(entry->name, sizeof entry->name, "%s_%s%s", variants[variant].prefix,
                 served[kind].infix, between->algorithm->component.name);
        status = offer_entry(offering, entry, between, kind, variant);
    }
    return status;
}

/* One refusal for each collective stands for all of its candidates. */
static tutti_status_t refuse_all(const hier_offering_t *offering, const char *refusal)
{
    tutti_candidate_t candidate = {.size = sizeof candidate,
                                   .name = "hier",
                                   .aliases = "hier_leader,hier_lanes",
                                   .refusal = refusal};
    tutti_status_t status = TUTTI_OK;

    for (size_t kind = 0; kind < COUNT_OF(served) && status == TUTTI_OK; kind++) {
        if (served[kind].between != served[kind].collective)
            continue;
        candidate.collective = served[kind].collective;
        status = offering->offer(offering->selection, &candidate);
        candidate.collective = v_form_of(served[kind].collective);
        if (status == TUTTI_OK && candidate.collective != served[kind].collective)
            status = offering->offer(offering->selection, &candidate);
    }
    return status;
}

static void close_hier(void *context)
{
    hier_t *hier = context;

    if (hier)
        host_map_free(&hier->hosts);
    free(hier);
}

static tutti_status_t open_hier(const void *settings, const tutti_shape_t *shape,
                                tutti_offer_fn offer, void *selection, void **context)
{
    const hier_offering_t offering = {shape, offer, selection};
    tutti_status_t status = TUTTI_OK;

    (void)settings;
    *context = NULL;
    if (host_map_top(shape).groups == 1)
        return refuse_all(&offering, "needs more than one host, or levels inside it");
    if (shape->hosts == shape->ranks)
        return refuse_all(&offering, "needs a host with more than one rank");

    size_t most_entries = shape->algorithm_count * COUNT_OF(variants) * COUNT_OF(served);
    hier_t *hier = calloc(1, sizeof *hier + most_entries * sizeof(hier_entry_t));

    if (!hier || !host_map_make(&hier->hosts, shape)) {
        close_hier(hier);
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "cl/hier is out of memory");
    }
    for (int i = 0; i < shape->algorithm_count; i++) {
        const tutti_algorithm_t *algorithm = shape->algorithms[i].algorithm;

        if (strcmp(algorithm->component.name, one_round_algorithm) == 0) {
            hier->direct[algorithm->collective] = algorithm;
            hier->outside_direct |= (unsigned)!shape->algorithms[i].stock << algorithm->collective;
        }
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
                                  "caches, sockets and hosts, with any algorithm at the top")},
    .open = open_hier,
    .close = close_hier};

TUTTI_MODULE(&descriptor.component);
