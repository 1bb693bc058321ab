/* Picks the ranks whose plans stand for the team's, and builds them. */
#include "plan/survey.h"

#include <sys/param.h>

#include "base/report.h"

enum {
    /* A candidate's budget, in steps, rounds and peers looked at. */
    BUDGET_BASE = 4096,
    BUDGET_PER_RANK = 16,
    BUDGET_MAX = 65536,
    EMBEDDED_WORK = 8, /* such plans are many, take longer to build, and differ only by host */
    PEERS_LOOKED_AT = 64,
    ALWAYS_SURVEYED = 17 /* teams up to this size are never sampled */
};

static void find_extreme_hosts(survey_t *survey)
{
    int largest = 0;

    for (int rank = 0; rank < survey->ranks; rank++)
        if (survey->host_size[survey_host(survey, rank)]++ == 0)
            survey->first_rank[survey_host(survey, rank)] = rank;
    for (int host = 0; host < survey->hosts; host++)
        if (survey->host_size[host] > survey->host_size[largest])
            largest = host;
    for (int rank = 0; rank < survey->ranks; rank++) {
        int host = survey_host(survey, rank);

        if (host == largest)
            survey->largest_host[survey->largest_size++] = rank;
        if (survey->host_size[host] <
            survey->host_size[survey_host(survey, survey->on_smallest_host)])
            survey->on_smallest_host = rank;
    }
}

tutti_status_t survey_open(survey_t *survey, const tutti_shape_t *shape)
{
    tutti_level_t top = {shape->hosts, shape->host_of};
    int ranks = shape->ranks;

    for (int level = 0; level < TUTTI_LEVELS && top.groups == 1; level++)
        top = shape->levels[level].groups > 0 ? shape->levels[level] : top;
    *survey = (survey_t){.shape = *shape,
                         .ranks = ranks,
                         .hosts = top.groups,
                         .host_of = top.group_of,
                         .host_size = calloc(top.groups, sizeof(int)),
                         .first_rank = calloc(top.groups, sizeof(int)),
                         .largest_host = calloc(ranks, sizeof(int)),
                         .picked = calloc(ranks, sizeof(bool)),
                         .sample = calloc(ranks, sizeof(int))};
    if (!survey->host_size || !survey->first_rank || !survey->largest_host || !survey->picked ||
        !survey->sample) {
        survey_close(survey);
        return out_of_memory();
    }
    find_extreme_hosts(survey);
    return TUTTI_OK;
}

void survey_close(survey_t *survey)
{
    free(survey->host_size);
    free(survey->first_rank);
    free(survey->largest_host);
    free(survey->picked);
    free(survey->sample);
    plan_free(&survey->plan);
    *survey = (survey_t){0};
}

static bool must_look_at(const survey_t *survey, tutti_peers_t peers)
{
    return survey->hosts > 1 && survey->largest_size > 1 && peers.count < survey->ranks - 1 &&
           peers.count <= PEERS_LOOKED_AT && peers.window.count == 0;
}

int survey_local_peers(const survey_t *survey, const tutti_plan_t *plan, tutti_peers_t peers)
{
    int host = survey_host(survey, plan->rank), local = 0;

    if (survey->shape.hosts == 1)
        return peers.count;
    /* An embedded plan runs either within a host or across hosts. */
    if (peers.window.count > 0 && peers.count > 0)
        return survey->host_of[plan_peer(plan, peers, 0)] == host ? peers.count : 0;
    if (!must_look_at(survey, peers))
        return (int)((int64_t)peers.count * (survey->host_size[host] - 1) / (survey->ranks - 1));
    for (int i = 0; i < peers.count; i++)
        local += survey->host_of[plan_peer(plan, peers, i)] == host;
    return local;
}

void survey_crossings(const survey_t *survey, const tutti_plan_t *plan, tutti_peers_t peers,
                      int local, double crossings[TUTTI_LEVELS])
{
    const tutti_shape_t *shape = &survey->shape;
    double within = local; /* the rank's group, in the level before */

    for (int level = 0; level < TUTTI_LEVELS; level++) {
        const int *group_of = shape->levels[level].group_of;
        double together = group_of ? 0 : within;

        if (group_of && peers.count > PEERS_LOOKED_AT)
            together = (double)local * shape->hosts / shape->levels[level].groups;
        else
            for (int i = 0; group_of && i < peers.count; i++)
                together += group_of[plan_peer(plan, peers, i)] == group_of[plan->rank];
        crossings[level] = MAX(within - together, 0);
        within -= crossings[level];
    }
}

/* How many plans like the one just built fit the budget. */
static int affordable_plans(const survey_t *survey)
{
    const tutti_plan_t *plan = &survey->plan;
    int64_t work = 1 + MAX((int64_t)plan->steps.count, plan->rounds), peers = 0;

    for (size_t i = 0; i < plan->steps.count; i++)
        if (must_look_at(survey, plan->steps.items[i].step.peers))
            peers += plan->steps.items[i].step.peers.count;
    work = (work + peers / 8) * (plan->embeds ? EMBEDDED_WORK : 1);
    return (int)(MIN(BUDGET_BASE + BUDGET_PER_RANK * survey->ranks, BUDGET_MAX) / work);
}

static void pick(survey_t *survey, int64_t rank, int quota)
{
    if (rank >= 0 && rank < survey->ranks && !survey->picked[rank] && survey->sample_size < quota) {
        survey->picked[rank] = true;
        survey->sample[survey->sample_size++] = (int)rank;
    }
}

/* The parts of an algorithm are taken by ranks, or by hosts where it is embedded. */
static int count_participants(const survey_t *survey)
{
    return survey->plan.embeds ? survey->hosts : survey->ranks;
}

static void pick_participant(survey_t *survey, int64_t participant, int quota)
{
    if (participant >= 0 && participant < count_participants(survey))
        pick(survey, survey->plan.embeds ? survey->first_rank[participant] : participant, quota);
}

/* Trees and butterflies give their heaviest parts to participants around the powers of their radix.
 */
static void pick_powers(survey_t *survey, int radix, int quota)
{
    int64_t power = 1;

    while (power * radix <= count_participants(survey))
        power *= radix;
    for (; power > 0; power /= radix) {
        pick_participant(survey, power, quota);
        pick_participant(survey, power - 1, quota);
        pick_participant(survey, power + 1, quota);
        pick_participant(survey, count_participants(survey) - power, quota);
    }
}

static void pick_sample(survey_t *survey, int parameter)
{
    int ranks = survey->ranks, quota = ranks <= ALWAYS_SURVEYED ? ranks : affordable_plans(survey);
    const int *largest = survey->largest_host;
    int participants = count_participants(survey);
    const int required[] = {survey->on_smallest_host, largest[0], largest[survey->largest_size / 2],
                            largest[survey->largest_size - 1]};

    survey->sample_size = 0;
    for (int i = 0; i < (participants <= ALWAYS_SURVEYED ? participants : 2); i++)
        pick_participant(survey, i, ranks);
    pick_participant(survey, participants - 1, ranks);
    for (size_t i = 0; i < COUNT_OF(required); i++)
        pick(survey, required[i], ranks);
    if (parameter > 2)
        pick_powers(survey, parameter, quota);
    pick_powers(survey, 2, quota);

    /* Half of the rest goes to the largest host, whose link is the busiest. Steps of a large prime
     * visit every index once, and fall in with no pattern of an algorithm's. */
    const int64_t prime = 1000003;
    int host_quota = (survey->sample_size + quota) / 2;

    for (int i = 0; i < survey->largest_size && survey->sample_size < host_quota; i++)
        pick(survey, largest[i * prime % survey->largest_size], quota);
    for (int i = 0; i < participants && survey->sample_size < quota; i++)
        pick_participant(survey, i * prime % participants, quota);
}

/* A host's first and last ranks lead it or face its neighbours, so they stand for no other. */
static bool inside_largest_host(const survey_t *survey, int rank)
{
    int first = survey->largest_host[0], last = survey->largest_host[survey->largest_size - 1];

    return rank > first && rank < last && survey_host(survey, rank) == survey_host(survey, first);
}

static double share_of(const survey_t *survey, int rank, int sampled_inside)
{
    if (inside_largest_host(survey, rank))
        return (double)(survey->largest_size - 2) / sampled_inside;
    return survey_host(survey, rank) == survey_host(survey, survey->largest_host[0]);
}

/* A root has more to do on a larger host, and rank 0's may be the smallest. */
static tutti_status_t cover_largest_root(survey_t *survey, const tutti_candidate_t *candidate,
                                         plan_outline_t *outline)
{
    const int ends[] = {survey->largest_host[0], survey->largest_host[survey->largest_size - 1]};
    tutti_status_t status = TUTTI_OK;

    for (size_t i = 0; i < COUNT_OF(ends) && status == TUTTI_OK; i++) {
        status = plan_build(&survey->plan, candidate, ends[i], survey->ranks, ends[0]);
        if (status == TUTTI_OK)
            plan_outline_cover(outline, &survey->plan);
    }
    return status;
}

tutti_status_t survey_candidate(survey_t *survey, const tutti_candidate_t *candidate,
                                survey_visit_fn visit, void *context, plan_outline_t *outline)
{
    tutti_status_t status = plan_build(&survey->plan, candidate, 0, survey->ranks, 0);
    int sampled_inside = 0;

    *outline = (plan_outline_t){0};
    if (status != TUTTI_OK)
        return status;
    pick_sample(survey, candidate->parameter);
    for (int i = 0; i < survey->sample_size; i++) {
        sampled_inside += inside_largest_host(survey, survey->sample[i]);
        survey->picked[survey->sample[i]] = false;
    }
    for (int i = 0; i < survey->sample_size && status == TUTTI_OK; i++) {
        int rank = survey->sample[i];

        if (i > 0)
            status = plan_build(&survey->plan, candidate, rank, survey->ranks, 0);
        if (status == TUTTI_OK)
            plan_outline_cover(outline, &survey->plan);
        if (status == TUTTI_OK && visit)
            status = visit(context, &survey->plan, share_of(survey, rank, sampled_inside));
    }
    if (status == TUTTI_OK && survey->plan.embeds && collective_info[candidate->collective].rooted)
        status = cover_largest_root(survey, candidate, outline);
    return status;
}
