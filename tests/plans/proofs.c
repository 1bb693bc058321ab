/* No plan from outside the tree runs unproved, by whichever way it comes to be chosen. */
#include "harness/harness.h"
#include "select/offers.h"

#define DRAFTS_DIR BUILD_DIR "/tests/plans/drafts/.libs"
#define DRAFTS ("TUTTI_COMPONENT_PATH=" DRAFTS_DIR)
#define FAVOURED(name) ("TUTTI_ALGORITHM_" #name "_SCORE=1000000")

#define explain(settings, ...)                                                                     \
    run_command(STRINGS(TUTTI_COMMAND, "explain", "-b", "1m", __VA_ARGS__), .environment = settings)
#define WITH(...) STRINGS(DRAFTS, __VA_ARGS__)

static bool chose(outcome_t outcome, const char *name)
{
    EXPECT_EXIT(outcome, 0);
    return strncmp(outcome.out, scratch_text("%s\n", name), strlen(name) + 1) == 0;
}

static void expect_passed_over(outcome_t outcome, const char *name, const char *finding)
{
    EXPECT(!chose(outcome, name));
    EXPECT_CONTAINS(outcome.out, finding);
    EXPECT_CONTAINS(outcome.err, name);
    EXPECT(strchr(outcome.err, '\n') == strrchr(outcome.err, '\n'));
}

static tutti_status_t gather_ranks(tutti_team_t *team)
{
    int rank = tutti_team_rank(team), all[4] = {-1, -1, -1, -1};
    tutti_status_t status = tutti_allgather(team, &rank, all, 1, TUTTI_INT32);

    for (int peer = 0; status == TUTTI_OK && peer < tutti_team_size(team); peer++)
        EXPECT_EQUAL(all[peer], peer);
    return status;
}

static void gather_in_a_part(int rank, int size, void *wanted)
{
    tutti_team_t *part;

    (void)size;
    EXPECT_OK(gather_ranks(tutti_world()));
    EXPECT_OK(tutti_team_split(tutti_world(), rank == 3, rank, &part));
    for (int call = 0; call < 2 && rank < 3; call++) {
        EXPECT_STATUS(gather_ranks(part), wanted ? TUTTI_ERR_CONFIG : TUTTI_OK);
        if (wanted)
            EXPECT_CONTAINS(tutti_last_error(), wanted);
    }
    EXPECT_OK(tutti_barrier(part));
    EXPECT_OK(tutti_team_destroy(part));
}

TEST(proofs, the_model_passes_over_a_broken_algorithm_with_one_warning)
{
    const outcome_t *ranks =
        run_world(4, gather_in_a_part, .environment = WITH(FAVOURED(ALLGATHER_NOT_FOR_THREE)));

    EXPECT_CONTAINS(ranks[0].err, "a team of 3 does not run allgather by \"not_for_three\"");
    EXPECT_CONTAINS(ranks[0].err, "block 1 of DST was never written");
    EXPECT(strchr(ranks[0].err, '\n') == strrchr(ranks[0].err, '\n'));
    EXPECT_TEXT(ranks[1].err, "");
}

TEST(proofs, asking_for_a_broken_algorithm_is_an_error_on_every_rank)
{
    static const char *const settings[] = {"TUTTI_TUNE=allgather:@not_for_three",
                                           "TUTTI_TUNED_CHOICES=allgather:@not_for_three"};
    static char wanted[] = "asks for allgather by \"not_for_three\", which has a broken plan";

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        run_world(4, gather_in_a_part, .argument = wanted,
                  .environment =
                      WITH("TUTTI_ALGORITHM_ALLGATHER_NOT_FOR_THREE_SCORE=1", settings[i]));
    EXPECT(chose(explain(WITH(FAVOURED(ALLGATHER_NOT_FOR_THREE),
                              "TUTTI_TUNE=allgather:@not_for_three#allgather:@bruck:1"),
                         "allgather", "-n3"),
                 "bruck"));
}

static void gather_in_the_world(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    EXPECT_OK(gather_ranks(tutti_world()));
}

/* Radix 3 is offered only for TUTTI_TUNE's sizes, so only a rank that logs the table proves it. */
TEST(proofs, one_that_only_the_log_needed_changes_no_call)
{
    run_world(4, gather_in_the_world,
              .environment = WITH("TUTTI_ALGORITHM_ALLGATHER_RADIXED_SCORE=1",
                                  "TUTTI_TUNE=allgather:1m-inf:@radixed/3", "TUTTI_LOG_LEVEL=info",
                                  "TUTTI_TUNED_CHOICES=allgather:@radixed/3"));
}

TEST(proofs, cover_the_parameter_the_form_every_root_and_the_claims)
{
    const char *const *radixed =
        WITH(FAVOURED(ALLGATHER_RADIXED), "TUTTI_TUNE=[4]:@radixed/3#[5]:@radixed/4");

    EXPECT_CONTAINS(explain(radixed, "allgather", "-n4").err, "radix 3, team size 4");
    EXPECT(chose(explain(radixed, "allgather", "-n5"), "radixed"));
    EXPECT(chose(explain(WITH(FAVOURED(ALLGATHER_NOT_FOR_V)), "allgather", "-n4"), "not_for_v"));
    expect_passed_over(explain(WITH(FAVOURED(ALLGATHER_NOT_FOR_V)), "allgatherv", "-n4"),
                       "not_for_v", "whose length may differ");
    EXPECT(chose(explain(WITH(FAVOURED(BCAST_ROOTED)), "bcast", "-n20"), "rooted"));
    expect_passed_over(explain(WITH(FAVOURED(BCAST_ROOTED)), "bcast", "-n30"), "rooted", "root 20");
    expect_passed_over(
        explain(WITH(FAVOURED(ALLREDUCE_CHAIN), "TUTTI_REPRODUCIBLE=y"), "allreduce", "-n3"),
        "chain", "claims TUTTI_SINGLE_FOLD");
}

TEST(proofs, cover_the_stages_of_a_hierarchy)
{
    const char *const *between =
        WITH(FAVOURED(ALLGATHER_NOT_FOR_THREE), "TUTTI_TUNE=allgather:@hier_not_for_three",
             "TUTTI_ALGORITHM_GATHER_DIRECT_SCORE=1");
    const char *const *within =
        WITH("TUTTI_TUNE=allgather:@hier_leader_ring", FAVOURED(GATHER_DIRECT));

    EXPECT(chose(explain(between, "allgather", "-n4", "--hosts=2"), "hier_not_for_three"));
    EXPECT_CONTAINS(explain(between, "allgather", "-n6", "--hosts=3").err,
                    "with \"not_for_three\" as a stage");
    EXPECT_CONTAINS(explain(within, "allgather", "-n4", "--hosts=2").err,
                    "with \"direct\" as a stage");
}

/* In a copy of the library and its modules, the drafts take the place of the stock algorithms. */
TEST(proofs, a_stock_name_in_the_stock_folder_is_proved_too)
{
    const char *folder = scratch_directory();

    EXPECT_EXIT(
        run_command(STRINGS("sh", "-ec",
                            "cd \"$0\"; mkdir tutti; cp -L \"$1/.libs/libtutti.so.1\" .\n"
                            "cp \"$2\"/cl_basic.so tutti; cp \"$3/drafts.so\" tutti/algorithms.so",
                            folder, BUILD_DIR, MODULE_DIR, DRAFTS_DIR)),
        0);

    outcome_t outcome =
        explain(STRINGS(scratch_text("LD_LIBRARY_PATH=%s", folder), FAVOURED(GATHER_DIRECT)),
                "gather", "-n2");
    EXPECT_EXIT(outcome, 1);
    EXPECT_CONTAINS(outcome.err, "direct has a broken plan");
}

TEST(proofs, above_the_limit_nothing_runs_unproved)
{
    static const char beyond[] = "takes more work than TUTTI_PROOF_LIMIT allows";

    EXPECT(chose(explain(WITH(FAVOURED(ALLGATHER_SOUND)), "allgather", "-n128"), "sound"));
    expect_passed_over(
        explain(WITH(FAVOURED(ALLGATHER_SOUND), "TUTTI_PROOF_LIMIT=100000"), "allgather", "-n128"),
        "sound", beyond);
    expect_passed_over(explain(WITH(FAVOURED(BCAST_ROOTED)), "bcast", "-n131072"), "rooted",
                       beyond);

    outcome_t forced =
        explain(WITH(FAVOURED(BCAST_ROOTED), "TUTTI_TUNE=@rooted"), "bcast", "-n1000");
    EXPECT_EXIT(forced, 1);
    EXPECT_CONTAINS(forced.err, beyond);
}

TEST(proofs, stock_plans_need_none)
{
    const topology_t topology = {.ranks = 4, .hosts = 2, .host_of = (const int[]){0, 0, 1, 1}};
    offers_t offers = {0};
    setup_t *setup;

    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(offers_open(&offers, setup, &topology));
    for (int collective = 0; collective < collective_count; collective++) {
        EXPECT_EQUAL(offers.of[collective].count > 0, has_plans(collective));
        for (size_t i = 0; i < offers.of[collective].count; i++)
            EXPECT(!offers.of[collective].items[i].unproved);
    }
    EXPECT(!strstr(setup_team_wide(setup), "the build of"));
    offers_close(&offers);
    setup_release(setup);
}

static void join_with_another_build(int rank, int size, void *argument)
{
    (void)size;
    (void)argument;
    if (rank == 1)
        setenv("TUTTI_COMPONENT_PATH", BUILD_DIR "/tests/plans/rebuilt/.libs", 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG,
                 "ranks disagree on the build of algorithm/allgather/sound");
}

TEST(proofs, ranks_with_different_builds_make_no_team)
{
    run_ranks(3, join_with_another_build, .environment = WITH(FAVOURED(ALLGATHER_SOUND)));
}

TEST(proofs, the_tuner_and_info_leave_out_a_broken_algorithm)
{
    const char *const *settings =
        WITH(FAVOURED(ALLGATHER_NOT_FOR_THREE), "TUTTI_ALGORITHM_ALLGATHER_SOUND_SCORE=1");
    const char *file = scratch_text("%s/tuned.cfg", scratch_directory());
    outcome_t tuner = run_command(STRINGS(TUTTI_COMMAND, "run", "-n3", TUTTI_COMMAND, "tune",
                                          "allgather", "-b12", "-e12", "-t200ms", "-o", file),
                                  .environment = settings);
    const char *info = run_command(STRINGS(TUTTI_COMMAND, "info"), .environment = settings).out;

    EXPECT_EXIT(tuner, 0);
    EXPECT_CONTAINS(tuner.err, "does not run allgather by \"not_for_three\"");
    EXPECT(!strstr(read_file(file), "@not_for_three"));
    EXPECT_CONTAINS(info, "which it is: allgather algorithm \"not_for_three\", team size 3");
    EXPECT_CONTAINS(strstr(info, "allgather/sound"), "each team proves it");
}

static void gather_in_another_mood(int rank, int size, void *argument)
{
    (void)size;
    (void)argument;
    if (rank == 1)
        setenv("DRAFT_MOOD", "other", 1);
    EXPECT_OK(tutti_init(NULL));
    EXPECT_STATUS(gather_ranks(tutti_world()), TUTTI_ERR_MISMATCH);
    tutti_finalize();
}

TEST(proofs, ranks_whose_plans_differ_do_not_run_them_together)
{
    run_ranks(3, gather_in_another_mood,
              .environment = WITH(FAVOURED(ALLGATHER_MOODY), "TUTTI_TUNE=@moody"));
}
