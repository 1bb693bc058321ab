/* The cost model's choices, and what rules candidates out. */
#include "select/scores.h"
#include "unit/selecting.h"

TEST(selection, direct_plans_win_on_a_small_host)
{
    static const tutti_collective_t collectives[] = {
        TUTTI_BARRIER, TUTTI_ALLGATHER,  TUTTI_REDUCE_SCATTER, TUTTI_ALLTOALL,
        TUTTI_BCAST,   TUTTI_ALLGATHERV, TUTTI_ALLTOALLV,      TUTTI_REDUCE_SCATTERV};

    for (int team = 0; team < 2 * 7; team++) {
        scenario_t scenario = {.ranks = 2 + team / 2, .crowded = team % 2};
        selection_t *selection = NULL;
        const choice_t *choice;

        EXPECT_OK(select_in(&scenario, &selection));
        for (size_t i = 0; i < COUNT_OF(collectives); i++)
            for (size_t count = 0; count < 256 * MIB; count += count / 2 + 1) {
                EXPECT_OK(selection_choose(selection,
                                           &(selected_call_t){collectives[i], count, TUTTI_INT8,
                                                              .memory = TUTTI_MEMORY_AUTO},
                                           &choice));
                EXPECT_THAT(strcmp(choice->candidate.name, "direct") == 0,
                            "%s of %zu on %d ranks takes %s", tutti_collective_name(collectives[i]),
                            count, scenario.ranks, choice->candidate.name);
            }
        selection_destroy(selection);
    }
}

TEST(selection, allreduce_on_a_host_goes_from_one_shot_to_two_shot)
{
    for (int ranks = 2; ranks <= 8; ranks++) {
        EXPECT_TEXT(chosen(ALLREDUCE, 0, .ranks = ranks), "one_shot");
        EXPECT_TEXT(chosen(ALLREDUCE, 256, .ranks = ranks), "one_shot");
        EXPECT_TEXT(chosen(ALLREDUCE, 32 * KIB, .ranks = ranks), "two_shot");
        EXPECT_TEXT(chosen(ALLREDUCE, 64 * MIB, .ranks = ranks), "two_shot");
    }
    EXPECT_TEXT(chosen(ALLREDUCE, 8 * KIB, .ranks = 2), "one_shot");
}

TEST(selection, crowded_ranks_keep_to_fewer_rounds_for_longer)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB), "two_shot");
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB, .crowded = true), "one_shot");
    EXPECT_TEXT(chosen(ALLREDUCE, MIB, .crowded = true), "two_shot");
}

TEST(selection, a_large_reduce_on_two_ranks_streams_to_the_root)
{
    EXPECT_TEXT(chosen(REDUCE, 16 * MIB, .ranks = 2), "direct");
}

TEST(selection, networks_take_few_rounds_when_small_and_few_bytes_when_large)
{
    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, .ranks = 64, .hosts = 64), "knomial");
    EXPECT_TEXT(chosen(ALLREDUCE, MIB, .ranks = 64, .hosts = 64), "rabenseifner");
    EXPECT_TEXT(chosen(ALLREDUCE, 1024 * MIB, .ranks = 64, .hosts = 64), "ring");
    EXPECT_TEXT(chosen(ALLTOALL, 8, .ranks = 64, .hosts = 64), "bruck");
    EXPECT_CONTAINS(chosen(BARRIER, 0, .ranks = 64, .hosts = 64), "dissemination");
    EXPECT_CONTAINS(chosen(BCAST, 8, .ranks = 64, .hosts = 64), "tree");
    EXPECT_TEXT(chosen(BCAST, 64 * MIB, .ranks = 64, .hosts = 64), "scatter_allgather");
}

TEST(selection, a_hosts_ranks_share_its_link)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 3 * MIB, .ranks = 64, .hosts = 64), "rabenseifner");
    EXPECT_TEXT(chosen(ALLREDUCE, 3 * MIB, .ranks = 64, .hosts = 4), "ring");
}

TEST(selection, small_floats_are_rounded_once_on_a_host_unless_forced)
{
    EXPECT_CONTAINS(chosen(ALLREDUCE, 64, .ranks = 64, .dtype = TUTTI_INT16), "knomial");
    EXPECT_CONTAINS(chosen(ALLREDUCE, 64, .ranks = 64, .dtype = TUTTI_BFLOAT16), "_shot");
    EXPECT_TEXT(chosen(REDUCE_SCATTER, 1, .ranks = 64, .dtype = TUTTI_FLOAT8_E4M3), "direct");
    EXPECT_TEXT(chosen(ALLREDUCE, 64, .dtype = TUTTI_FLOAT16, .tune = "@ring"), "ring");
    EXPECT_CONTAINS(chosen(ALLREDUCE, 4, .ranks = 256, .hosts = 256, .dtype = TUTTI_FLOAT16),
                    "knomial");
}

TEST(selection, reproducible_admits_only_single_folds)
{
    const char *on = "reproducible=y";

    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, .ranks = 64, .hosts = 64, .setting = on), "_shot");
    EXPECT_TEXT(chosen(REDUCE_SCATTERV, 8, .ranks = 64, .hosts = 64, .setting = on), "direct");
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .tune = "allreduce:@ring", .setting = on), "one_shot");
    EXPECT_TEXT(chosen(ALLGATHER, 8, .tune = "@ring", .setting = on), "ring");
    EXPECT_CONTAINS(logged(.tune = "allreduce:@ring", .setting = on), "TUTTI_REPRODUCIBLE");
}

TEST(selection, score_settings_weigh_the_modelled_time)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .setting = "algorithm.allreduce.ring.score=10000"), "ring");
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .setting = "algorithm.allreduce.ring.score=110"), "one_shot");
}

TEST(selection, unfit_candidates_are_refused_with_their_reasons)
{
    const char *odd = WITH_ODD_CANDIDATES;

    EXPECT_TEXT(chosen(ALLREDUCE, 8, .setting = odd), "one_shot");
    EXPECT_TEXT(chosen(ALLGATHER, 8, .ranks = 1000, .tune = "@broken#@ring:1", .setting = odd),
                "ring");
    EXPECT_CONTAINS(logged(.tune = "@disorderly", .setting = odd), "TUTTI_SAME_ORDER");
    EXPECT_CONTAINS(logged(.tune = "@broken", .setting = odd), "rank 3, round 0: a write to");
}

TEST(selection, without_a_cl_a_call_is_unsupported)
{
    EXPECT_CONTAINS(chosen(BCAST, 8, .setting = "cl.basic.score=0"),
                    "TUTTI_ERR_UNSUPPORTED: no algorithm serves bcast");
}

TEST(selection, a_lone_rank_and_the_largest_count_are_served)
{
    for (int collective = 0; collective < collective_count; collective++) {
        scenario_t alone = {collective, 8, .ranks = 1, .setting = "reproducible=y"};

        if (!has_plans(collective))
            continue;
        EXPECT(!strstr(chosen_in(&alone), "TUTTI_ERR"));
        EXPECT(!strstr(chosen_in(&(scenario_t){collective, SIZE_MAX, .dtype = TUTTI_COMPLEX128}),
                       "TUTTI_ERR"));
    }
}

static const char *radices_offered(const scenario_t *scenario)
{
    selection_t *selection = NULL;
    const char *radices = "";

    EXPECT_OK(select_in(scenario, &selection));
    for (size_t i = 0; i < selection_offers(selection)->of[TUTTI_ALLGATHERV].count; i++) {
        const offer_t *offer = &selection_offers(selection)->of[TUTTI_ALLGATHERV].items[i];

        if (strcmp(offer->choice.candidate.name, "knomial") == 0)
            radices = scratch_text("%s/%d", radices, offer->choice.candidate.parameter);
    }
    selection_destroy(selection);
    return radices;
}

TEST(selection, an_open_radix_is_offered_without_duplicates)
{
    EXPECT_TEXT(radices_offered(&(scenario_t){.ranks = 2}), "/2");
    EXPECT_TEXT(radices_offered(&(scenario_t){.ranks = 4}), "/2/4");
    EXPECT_TEXT(radices_offered(&(scenario_t){.ranks = 30}), "/2/4/8");
    EXPECT_TEXT(radices_offered(&(scenario_t){.setting = "algorithm.allgather.knomial.radix=3"}),
                "/3");
}

TEST(selection, the_table_is_logged_at_info_and_not_before)
{
    const char *log = logged(.tune = "allgather:100-4k:@knomial/3", .setting = "log_level=info");

    EXPECT_CONTAINS(
        log, "allgather on 4 ranks: direct from 0, knomial/3 from 100, direct from 4096 bytes");
    EXPECT_CONTAINS(log, "barrier on 4 ranks: direct from 0 bytes");
    EXPECT_TEXT(logged(.tune = "allgather:@ring"), "");
}
