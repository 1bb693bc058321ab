/* What teams make of a file from `tutti tune`. Users keep such files, so every release must go on
 * reading tuned-0.1.cfg as it is. */
#include <tutti/explain.h>

#include "unit/selecting.h"

#define SAMPLE SOURCE_DIR "/tests/unit/tuned-0.1.cfg"
#define WITH_SAMPLE ("config_file=" SAMPLE)

static const char *sample_with(const char *line)
{
    return scratch_text("config_file=%s",
                        scratch_file("more.cfg", scratch_text("%s%s\n", read_file(SAMPLE), line)));
}

TEST(tuned, reads_a_file_of_release_0_1)
{
    EXPECT_TEXT(chosen(ALLGATHER, 23, .setting = WITH_SAMPLE), "bruck");
    EXPECT_TEXT(chosen(ALLGATHER, 24, .setting = WITH_SAMPLE), chosen(ALLGATHER, 24));
    EXPECT_TEXT(chosen(ALLREDUCE, 12 * KIB - 1, .setting = WITH_SAMPLE),
                chosen(ALLREDUCE, 12 * KIB - 1));
    EXPECT_TEXT(chosen(ALLREDUCE, 12 * KIB, .setting = WITH_SAMPLE), "ring");
    EXPECT_TEXT(chosen(ALLREDUCE, 48 * KIB, .setting = WITH_SAMPLE), "knomial/4");
    EXPECT_TEXT(chosen(ALLTOALLV, 0, .setting = WITH_SAMPLE), "pairwise");
    EXPECT_TEXT(chosen(BARRIER, 0, .setting = WITH_SAMPLE), "dissemination/2");
}

TEST(tuned, leaves_other_teams_and_calls_alone)
{
    const scenario_t others[] = {{.ranks = 3},
                                 {.ranks = 1},
                                 {.ranks = 40},
                                 {.hosts = 2},
                                 {.crowded = true},
                                 {.memory = TUTTI_MEMORY_CUDA},
                                 {.dtype = TUTTI_BFLOAT16},
                                 {.dtype = TUTTI_FLOAT8_E4M3}};

    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        scenario_t scenario = others[i];

        scenario.collective = TUTTI_ALLREDUCE;
        scenario.count = 16 * KIB;

        const char *usual = chosen_in(&scenario);
        scenario.setting = WITH_SAMPLE;
        EXPECT_TEXT(chosen_in(&scenario), usual);
        EXPECT(strcmp(usual, "ring") != 0);
    }
    EXPECT_TEXT(logged(.ranks = 3, .setting = WITH_SAMPLE), "");
}

TEST(tuned, takes_a_small_floats_own_choice_first)
{
    const char *setting = "tuned_choices=allreduce:0-64:@two_shot#allreduce:0-1k:bfloat16:@ring";

    EXPECT_TEXT(chosen(ALLREDUCE, 8, .dtype = TUTTI_BFLOAT16, .setting = setting), "ring");
    EXPECT_TEXT(chosen(ALLREDUCE, 8, .dtype = TUTTI_FLOAT16, .setting = setting), "two_shot");
    EXPECT_TEXT(chosen(ALLREDUCE, 32, .dtype = TUTTI_FLOAT32, .setting = setting), "one_shot");
}

TEST(tuned, gives_way_to_reproducibility_in_silence)
{
    const char *setting = sample_with("reproducible = true;");

    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB, .setting = setting),
                chosen(ALLREDUCE, 16 * KIB, .setting = "reproducible=y"));
    EXPECT_TEXT(chosen(ALLGATHER, 1, .setting = setting), "bruck");
    EXPECT_TEXT(logged(.setting = setting), "");
}

TEST(tuned, comes_after_the_users_own_rules_and_keeps_the_rest)
{
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB, .setting = WITH_SAMPLE, .tune = "allreduce:@dbt:1"),
                "double_binary_tree");
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB, .setting = WITH_SAMPLE, .tune = "@ring:0"),
                chosen(ALLREDUCE, 16 * KIB));
    EXPECT_TEXT(chosen(ALLREDUCE, 16 * KIB, .setting = WITH_SAMPLE, .tune = "allgather:@ring"),
                "ring");
    EXPECT_TEXT(
        chosen(ALLREDUCE, 16 * KIB, .setting = sample_with("algorithm.allreduce.ring.score = 0;")),
        chosen(ALLREDUCE, 16 * KIB));
}

TEST(tuned, skips_algorithms_that_are_not_here)
{
    const char *setting = "tuned_choices=allreduce:@hier_ring#allreduce:@gone#allreduce:@ring/7#"
                          "allreduce:@knomial/999999#allgather:@ring";

    EXPECT_TEXT(chosen(ALLREDUCE, 8, .setting = setting), chosen(ALLREDUCE, 8));
    EXPECT_TEXT(chosen(ALLGATHER, 8, .setting = setting), "ring");
    EXPECT_TEXT(logged(.setting = setting), "");
}

TEST(tuned, takes_a_layout_as_people_type_it)
{
    const char *file =
        scratch_file("typed.cfg", "TUNED_LAYOUT = \" 5 Ranks on  2 HOSTS,up to 3 on "
                                  "each, crowded\"\r\ntuned_choices = \"@Ring\"\r\n");

    EXPECT_TEXT(chosen(ALLREDUCE, 8, .ranks = 5, .hosts = 2, .crowded = true,
                       .setting = scratch_text("config_file=%s", file)),
                "ring");
}

TEST(tuned, names_a_mistake_in_its_choices)
{
    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, .setting = "tuned_choices=allreduce:4k-1k:@ring"),
                    "TUTTI_TUNED_CHOICES, from tutti_config_t: \"4k-1k\" at character 11");
    EXPECT_CONTAINS(chosen(ALLREDUCE, 8, .setting = "tuned_choices=allreduce:@ring:0"),
                    "scores belong in TUTTI_TUNE");
}

static void expect_layout(int rank, int size, void *wanted)
{
    (void)rank;
    (void)size;
    EXPECT_CONTAINS(tutti_team_layout(tutti_world()), wanted);
}

TEST(tuned, tells_interleaved_hosts_from_blocks)
{
    run_world(3, expect_layout, .argument = "3 ranks on 2 hosts, up to 2 on each, interleaved",
              .placement = "010");
}

static const char *winner_on(tutti_team_t *team)
{
    tutti_question_t question = {sizeof question, TUTTI_ALLREDUCE, TUTTI_INT32, .bytes = 4};
    tutti_explanation_t *explanation;

    EXPECT_OK(tutti_team_explain(team, &question, &explanation));

    const char *name = scratch_text("%s", tutti_explanation_verdict(explanation, 0)->name);
    tutti_explanation_free(explanation);
    return name;
}

static void change_choices(int rank, int size, void *argument)
{
    tutti_team_t *team = tutti_world();
    int one = 1, sum = 0;

    (void)argument;
    EXPECT_OK(tutti_allreduce(team, &one, &sum, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_team_prefer(team, "allreduce:0-8:@ring"));
    EXPECT_ERROR(tutti_team_prefer(team, rank ? "@bruck" : NULL), TUTTI_ERR_CONFIG, "different");
    EXPECT_TEXT(winner_on(team), "ring");
    sum = 0;
    EXPECT_OK(tutti_allreduce(team, &one, &sum, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_EQUAL(sum, size);
    EXPECT_ERROR(tutti_team_prefer(team, "8-0"), TUTTI_ERR_CONFIG, "from low to high");
    EXPECT(strcmp(winner_on(team), "ring") != 0);
    EXPECT_OK(tutti_barrier(team));
}

TEST(tuned, a_live_team_takes_other_choices_even_for_a_cached_call)
{
    const outcome_t *ranks = run_world(
        3, change_choices, .environment = STRINGS("TUTTI_LOG_LEVEL=debug", "TUTTI_CHECK=strict"));

    EXPECT_CONTAINS(ranks[1].err, "int32 runs as ring");
}
