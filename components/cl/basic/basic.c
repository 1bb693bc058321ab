/* cl/basic: each algorithm as it stands, over the whole team. */
#include <limits.h>
#include <sys/param.h>
#include <tutti/cl.h>
#include <tutti/collectives.h>

#include "../radices.h"

/* Several algorithms come to the same plan on a small team. A few percent give such a tie to the
 * plainest of them; more on one host, where fewer rounds also suffer less from a late rank. */
enum { PLAIN_PERCENT = 103, PLAIN_PERCENT_ON_ONE_HOST = 115 };
static const char plain_algorithms[] = "direct,one_shot,two_shot";

static void build(tutti_plan_t *plan, int rank, int size, const void *state)
{
    const tutti_algorithm_t *algorithm = state;

    algorithm->build(plan, rank, size);
}

static tutti_candidate_t candidate_of(const tutti_cl_algorithm_t *entry,
                                      tutti_collective_t collective, const tutti_shape_t *shape)
{
    const tutti_algorithm_t *algorithm = entry->algorithm;
    bool plain = tutti_filter_allows(plain_algorithms, algorithm->component.name);
    int plain_percent = shape->hosts == 1 ? PLAIN_PERCENT_ON_ONE_HOST : PLAIN_PERCENT;
    int64_t score = (int64_t)entry->score * (plain ? plain_percent : 100) / 100;

    return (tutti_candidate_t){
        .size = sizeof(tutti_candidate_t),
        .name = algorithm->component.name,
        .aliases = algorithm->aliases,
        .collective = collective,
        .parameter_name = algorithm->parameter.name,
        .parameter = entry->parameter,
        .score = (int)MIN(score, INT_MAX),
        .claims = algorithm->claims,
        .refusal = tutti_algorithm_refusal(algorithm, collective, shape->ranks),
        .build = build,
        .state = algorithm,
        .parameter_minimum = algorithm->parameter.minimum,
        .parameter_maximum = algorithm->parameter.maximum,
        .outside_algorithm = entry->stock ? NULL : algorithm->component.name};
}

static tutti_status_t open_basic(const void *settings, const tutti_shape_t *shape,
                                 tutti_offer_fn offer, void *selection, void **context)
{
    tutti_status_t status = TUTTI_OK;

    (void)settings;
    *context = NULL;
    for (int i = 0; i < shape->algorithm_count && status == TUTTI_OK; i++) {
        const tutti_cl_algorithm_t *entry = &shape->algorithms[i];
        const tutti_collective_info_t *form;

        for (int row = 0; status == TUTTI_OK && (form = tutti_collective_info(row)); row++)
            if (form->plain == entry->algorithm->collective)
                status = offer_radices(candidate_of(entry, form->collective, shape), shape->ranks,
                                       offer, selection);
    }
    return status;
}

static const tutti_cl_t basic = {
    .component = {TUTTI_COMPONENT(tutti_cl_t, TUTTI_KIND_CL, "basic", 100,
                                  "each algorithm over the whole team")},
    .open = open_basic};

TUTTI_MODULE(&basic.component);
