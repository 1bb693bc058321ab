/* cl/hier's plans without a job: their proof, their size, and when selection takes them. */
#include <tutti/algorithm.h>

#include "plans/stock.h"
#include "select/scores.h"
#include "unit/selecting.h"

#define BOTH .setting = "cls=basic,hier"

static const tutti_collective_t with_data[] = {TUTTI_ALLREDUCE,       TUTTI_ALLGATHER,
                                               TUTTI_ALLGATHERV,      TUTTI_REDUCE_SCATTER,
                                               TUTTI_REDUCE_SCATTERV, TUTTI_BCAST};

/* ---- Selection ---- */

TEST(choice, large_messages_take_the_hierarchy_and_small_ones_its_leaders)
{
    static const int shapes[][2] = {{4, 2}, {23, 3}, {64, 8}, {128, 2}, {1000, 77}};

    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        selection_t *selection = NULL;
        const choice_t *choice = NULL;

        EXPECT_OK(select_in(&(scenario_t){.ranks = shapes[s][0], .hosts = shapes[s][1], BOTH},
                            &selection));
        for (size_t c = 0; c < COUNT_OF(with_data); c++) {
            EXPECT_OK(selection_choose(selection,
                                       &(selected_call_t){with_data[c], 256 * MIB, TUTTI_INT8,
                                                          .memory = TUTTI_MEMORY_HOST},
                                       &choice));
            EXPECT_THAT(strcmp(choice->cl, "hier") == 0, "%s on %d ranks takes %s",
                        tutti_collective_name(with_data[c]), shapes[s][0], choice->candidate.name);
            EXPECT_OK(selection_choose(
                selection,
                &(selected_call_t){with_data[c], 1, TUTTI_INT8, .memory = TUTTI_MEMORY_HOST},
                &choice));
            EXPECT_CONTAINS(choice->candidate.name, "hier_leader_");
        }
        selection_destroy(selection);
    }
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * MIB, 64, 8, BOTH), "hier_rabenseifner");
}

TEST(choice, crowded_ranks_leave_the_link_to_their_leaders_for_longer)
{
    EXPECT(!strstr(chosen(ALLGATHER, 32 * KIB, 4, 2, BOTH), "leader"));
    EXPECT_CONTAINS(chosen(ALLGATHER, 32 * KIB, 4, 2, .crowded = true, BOTH), "hier_leader_");
}

TEST(choice, tuning_names_the_layer_a_variant_or_a_candidate)
{
    EXPECT_CONTAINS(chosen(BARRIER, 0, 3, 2, .tune = "@hier", BOTH), "hier_leader_");
    EXPECT_CONTAINS(chosen(ALLREDUCE, MIB, 8, 4, .tune = "@hier_leader", BOTH), "hier_leader_");
    EXPECT_TEXT(chosen(ALLREDUCE, 8, 8, 4, .tune = "allreduce:@hier_ring", BOTH), "hier_ring");
    EXPECT_TEXT(chosen(BCAST, 8, 20, 10, .tune = "bcast:@hier_tree/3", BOTH), "hier_tree/3");
    EXPECT(!strstr(chosen(ALLREDUCE, MIB, 8, 4, .setting = "cls=^hier"), "hier"));
    EXPECT(!strstr(chosen(ALLREDUCE, MIB, 8, 4, .tune = "@hier:0", BOTH), "hier"));
}

TEST(choice, a_team_with_no_hierarchy_is_refused_with_the_reason)
{
    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, 4, 1, .setting = "cls=hier"), "needs more than one host");
    EXPECT_CONTAINS(chosen(BCAST, 8, 4, 4, .setting = "cls=hier"), "more than one rank");
    EXPECT_CONTAINS(logged(.tune = "allreduce:@hier", BOTH), "needs more than one host");
    EXPECT_CONTAINS(logged(.ranks = 6, .hosts = 3, .tune = "allgather:@hier_neighbor", BOTH),
                    "number of hosts");
}

/* ---- Large teams ---- */

TEST(plans, stay_short_and_within_the_outline_in_a_large_team)
{
    static const int shapes[][2] = {{1000, 77}, {1024, 128}};

    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        int ranks = shapes[s][0], hosts = shapes[s][1];
        selection_t *selection = NULL;
        tutti_plan_t plan = {0};

        EXPECT_OK(select_in(&(scenario_t){.ranks = ranks, .hosts = hosts, .setting = "cls=hier"},
                            &selection));
        EXPECT_OK(selection_price(selection, ~0U));
        for (int collective = 0; collective < collective_count; collective++) {
            for (size_t i = 0; i < selection_offers(selection)->of[collective].count; i++) {
                const choice_t *choice =
                    &selection_offers(selection)->of[collective].items[i].choice;
                plan_outline_t all = choice->outline;

                for (int rank = 0; rank < ranks && !choice->candidate.refusal; rank += 3) {
                    EXPECT_OK(plan_build(&plan, &choice->candidate, rank, ranks,
                                         collective == TUTTI_BCAST ? 333 : 0));
                    plan_outline_cover(&all, &plan);
                    EXPECT(ranks % hosts != 0 ||
                           plan.steps.count <= 4 * (size_t)(plan.rounds + ranks / hosts));
                }
                EXPECT_THAT(memcmp(&all, &choice->outline, sizeof all) == 0,
                            "%s outgrows its outline", choice->candidate.name);
            }
        }
        plan_free(&plan);
        selection_destroy(selection);
    }
}

/* ---- Algorithms from outside ---- */

static tutti_status_t check_between_hosts(const tutti_algorithm_t *outsider, coverage_t *coverage)
{
    void *module = dlopen(MODULE_DIR "/cl_hier.so", RTLD_NOW);
    tutti_cl_algorithm_t algorithms[TUTTI_MAX_COLLECTIVES + 1] = {{outsider, .score = 100}};
    int count = 1;

    EXPECT_THAT(module, "%s", dlerror());
    for (const tutti_algorithm_t *const *stock = stock_algorithms(); *stock; stock++)
        if (strcmp((*stock)->component.name, "direct") == 0)
            algorithms[count++] = (tutti_cl_algorithm_t){*stock, .score = 100};
    return check_layer(*(const tutti_cl_t *const *)dlsym(module, "tutti_module"), NULL, algorithms,
                       count, outsider->collective, coverage);
}

/* It has TMP in use, and reads SRC after it has written DST, which no stock allreduce does. */
static void build_chain(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(0));
    plan_next_round(plan);
    for (int link = 1; link < size; link++) {
        if (rank == link - 1)
            plan_send(plan, peer(link), rank == 0 ? dst(0) : tmp(0));
        if (rank == link)
            plan_reduce(plan, peer(link - 1), tmp(0), src(0), link == size - 1);
        plan_next_round(plan);
    }
    if (rank == size - 1) {
        plan_send(plan, others(rank, size), tmp(0));
        plan_copy(plan, tmp(0), dst(0));
    } else {
        plan_recv(plan, peer(size - 1), dst(0));
    }
}

static void build_wrong_on_three(tutti_plan_t *plan, int rank, int size)
{
    plan_send(plan, others(rank, size), src(0));
    plan_reduce(plan, others(rank, size), dst(0), size == 3 ? nothing() : src(0), true);
}

static void build_malformed(tutti_plan_t *plan, int rank, int size)
{
    plan_recv(plan, others(rank, size), src(0));
}

#define ALLREDUCE_BY(build_)                                                                       \
    (&(tutti_algorithm_t){.component.name = "outsider",                                            \
                          .collective = TUTTI_ALLREDUCE,                                           \
                          .build = (build_),                                                       \
                          .claims = TUTTI_SAME_ORDER})

TEST(outsider, serves_between_hosts_unchanged)
{
    coverage_t coverage = {0};

    EXPECT_OK(check_between_hosts(ALLREDUCE_BY(build_chain), &coverage));
    EXPECT(coverage.teams > 50 && coverage.largest_run == 64);
}

TEST(outsider, that_claims_to_cross_hosts_in_one_stage_is_held_to_it)
{
    tutti_candidate_t candidate = stock_candidate(TUTTI_ALLREDUCE, "ring");
    tutti_shape_t shape = {sizeof shape, .ranks = 3, .hosts = 2, .host_of = (const int[]){0, 0, 1}};

    candidate.claims |= TUTTI_FINAL_STAGE_ON_NETWORK;
    EXPECT_ERROR(check_candidate(&candidate, &shape, &(coverage_t){0}), TUTTI_ERR_INVALID,
                 "another stage sends to rank 2, on another host");
}

TEST(outsider, that_is_wrong_is_found_with_the_shape_that_shows_it)
{
    EXPECT_ERROR(check_between_hosts(ALLREDUCE_BY(build_wrong_on_three), &(coverage_t){0}),
                 TUTTI_ERR_INVALID, "lacks the contribution of rank 0; the ranks' hosts are 0 0 1");
    EXPECT_ERROR(check_between_hosts(ALLREDUCE_BY(build_malformed), &(coverage_t){0}),
                 TUTTI_ERR_INVALID, "outsider, as rank 0 of 2: a write to block 0 of SRC");
}
