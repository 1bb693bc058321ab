/* A CL whose candidates are odd in the ways that selection and `tutti explain` must cope with. */
#include <tutti/algorithm.h>
#include <tutti/cl.h>

static void build_signals(tutti_plan_t *plan, int rank, int size, const void *state)
{
    (void)state;
    plan_send(plan, others(rank, size), nothing());
    plan_recv(plan, others(rank, size), nothing());
}

static void build_broken_at_the_last_rank(tutti_plan_t *plan, int rank, int size, const void *state)
{
    (void)state;
    plan_copy(plan, src(0), rank == size - 1 ? src(0) : dst(0));
}

static tutti_status_t open_odd(const void *settings, const tutti_shape_t *shape,
                               tutti_offer_fn offer, void *selection, void **context)
{
    const size_t size = sizeof(tutti_candidate_t);
    const tutti_candidate_t candidates[] = {
        {size, "<b>&\"", "markup", TUTTI_BARRIER, .score = 1, .build = build_signals},
        {size, "disorderly", NULL, TUTTI_ALLREDUCE, .score = 10000, .build = build_signals},
        {size, "broken", NULL, TUTTI_ALLGATHER, .score = 10000,
         .build = build_broken_at_the_last_rank},
        {size, "far", NULL, TUTTI_BCAST, .score = 1, .build = build_signals},
    };
    size_t count = sizeof candidates / sizeof *candidates - (shape->hosts == 1);
    tutti_status_t status = TUTTI_OK;

    (void)settings;
    *context = NULL;
    for (size_t i = 0; i < count && status == TUTTI_OK; i++)
        status = offer(selection, &candidates[i]);
    return status;
}

static const tutti_cl_t odd = {
    .component = {TUTTI_COMPONENT(tutti_cl_t, TUTTI_KIND_CL, "odd", 100, "for tests")},
    .open = open_odd};

TUTTI_MODULE(&odd.component);
