/* `tutti explain`, and the calls behind it. */
#include <tutti/explain.h>

#include "base/array.h"
#include "unit/selecting.h"

#define explain(...) run_tutti("explain", __VA_ARGS__)
#define explain_with(variables, ...)                                                               \
    run_command(STRINGS(TUTTI_COMMAND, "explain", __VA_ARGS__), .environment = (variables))

static const char *winner_of(outcome_t outcome)
{
    EXPECT_EXIT(outcome, 0);
    return scratch_text("%.*s", (int)strcspn(outcome.out, "\n"), outcome.out);
}

TEST(explain, prints_the_winner_the_candidates_and_the_plan)
{
    outcome_t outcome = explain("allgather", "--ranks", "5", "--bytes", "5 KiB", "--rank", "2");

    EXPECT_TEXT(winner_of(outcome), "direct");
    EXPECT_CONTAINS(outcome.out, "modelled time");
    EXPECT_CONTAINS(outcome.out, "1000       1       4 KiB");
    EXPECT_CONTAINS(outcome.out, "refused: it needs an even team size");
    EXPECT_CONTAINS(outcome.out, "send src[0] to ranks 3-4,0-1");
    EXPECT_TEXT(outcome.err, "");
}

TEST(explain, agrees_with_selection)
{
    for (size_t bytes = 64; bytes < 16 * KIB; bytes *= 3)
        EXPECT_TEXT(winner_of(explain("allreduce", "-n", "3", "-b", scratch_text("%zu", bytes))),
                    chosen(ALLREDUCE, bytes, .ranks = 3));
}

TEST(explain, honours_its_options)
{
    EXPECT_TEXT(winner_of(explain("AllReduce", "-n", "4", "-b", "4k")), "two_shot");
    EXPECT_TEXT(winner_of(explain("allreduce", "-n", "4", "-b", "4k", "--crowded")), "one_shot");
    EXPECT_TEXT(winner_of(explain("alltoall", "-n", "16", "-b", "64", "--hosts", "16")), "bruck");
    EXPECT_CONTAINS(winner_of(explain("allreduce", "-n", "64", "-b", "128", "--dtype", "bfloat16")),
                    "_shot");
    EXPECT_CONTAINS(explain("bcast", "-n", "4", "-b", "8", "--root", "3").out, "from rank 3");
}

TEST(explain, shows_a_host_with_sockets_and_caches)
{
#define ON_TWO_SOCKETS(ranks) "allreduce", "-n", ranks, "-b", "16m", "--sockets", "2"
    outcome_t outcome = explain(ON_TWO_SOCKETS("64"), "--caches", "4");
    outcome_t vast = explain(ON_TWO_SOCKETS("64"), "--caches", "513");

    EXPECT_CONTAINS(winner_of(outcome), "hier_");
    EXPECT_CONTAINS(outcome.out, "1 host of 2 sockets with 4 caches each:");
    EXPECT_CONTAINS(outcome.out, "ranks 8,16,24 into");
    EXPECT_CONTAINS(explain(ON_TWO_SOCKETS("8")).out, "or levels inside it");
    EXPECT_CONTAINS(explain(ON_TWO_SOCKETS("64"), "--crowded").out, "or levels inside it");
    EXPECT_CONTAINS(explain_with(STRINGS("TUTTI_HOST_LEVELS=always"), ON_TWO_SOCKETS("8")).out,
                    "hier_ring");
    EXPECT_EXIT(vast, 1);
    EXPECT_CONTAINS(vast.err, "from 1 to 1024 caches");
}

TEST(explain, takes_the_links_rate)
{
    outcome_t fast = explain("allreduce", "-n", "8", "--hosts", "8", "-b", "8k");
    outcome_t slow = explain_with(STRINGS("TUTTI_LINK_RATE=100mbit"), "allreduce", "-n", "8",
                                  "--hosts", "8", "-b", "8k");

    EXPECT_TEXT(winner_of(fast), "knomial");
    EXPECT_TEXT(winner_of(slow), "rabenseifner");
}

TEST(explain, honours_the_settings)
{
    const char *const *tuned = STRINGS("TUTTI_TUNE=allgather:0-4k:host:@knomial/3");
    outcome_t wrong = explain_with(STRINGS("TUTTI_TUNE=@brook"), "barrier", "-n", "2");

    EXPECT_TEXT(winner_of(explain_with(tuned, "allgather", "-n", "8", "-b", "4095")), "knomial");
    EXPECT_TEXT(winner_of(explain_with(tuned, "allgather", "-n", "8", "-b", "4k")), "direct");
    EXPECT_TEXT(winner_of(explain_with(tuned, "allgather", "-n", "8", "-b", "8", "--memory=cuda")),
                "direct");
    EXPECT_EXIT(wrong, 1);
    EXPECT_CONTAINS(wrong.err, "TUTTI_ERR_CONFIG: TUTTI_TUNE, from the environment: \"brook\"");
    EXPECT_TEXT(wrong.out, "");
}

TEST(explain, keeps_its_output_short_for_the_largest_team)
{
    outcome_t outcome = explain_with(STRINGS("TUTTI_TUNE=@ring"), "allgather", "--ranks", "131072",
                                     "--bytes", "1g", "--hosts", "1000");

    EXPECT_TEXT(winner_of(outcome), "ring");
    EXPECT_CONTAINS(outcome.out, "131071");
    EXPECT_CONTAINS(outcome.out, "more steps");
    EXPECT(count_lines(outcome.out) < 150);
}

TEST(explain, draws_a_team_round_by_round)
{
    outcome_t outcome =
        explain_with(STRINGS("TUTTI_TUNE=@ring"), "allgather", "-n", "3", "-b", "12", "--draw");

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(outcome.out,
                    "round 1     0  1  2\n  rank 0    \\  *  .   send dst[2] to rank 1");
}

TEST(explain, draws_a_picture_in_which_names_stay_text)
{
    const char *path = scratch_file("plan.svg", "");
    int arrows = 0;

    EXPECT_EXIT(explain_with(STRINGS(WITH_ODD_CANDIDATES, "TUTTI_TUNE=@markup"), "barrier", "-n",
                             "3", "--svg", path),
                0);
    const char *picture = read_file(path);
    for (const char *at = picture; (at = strstr(at, "<line")); at++)
        arrows++;
    EXPECT_EQUAL(arrows, 6);
    EXPECT_CONTAINS(picture, "barrier by &#60;b&#62;&#38;&#34; on 3 ranks");
    EXPECT_CONTAINS(explain("barrier", "-n", "3", "--svg", "/dev/full").err, "cannot write");
}

TEST(explain, refuses_bad_arguments)
{
    static const char *const lines[][2] = {
        {"--ranks=0", "from 1 to 131072"}, {"--ranks=131073", "from 1 to 131072"},
        {"--ranks=4x", "not \"4x\""},      {"--ranks=99999999999999999999", "from 1 to"},
        {"--bytes=-1", "takes a size"},    {"--bytes=", "takes a size"},
        {"--bytes=4kk", "takes a size"},   {"--bytes=99999999999t", "takes a size"},
        {"--hosts=21", "as many ranks"},   {"--root=20", "below --ranks"},
        {"--rank=20", "below --ranks"},    {"--dtype=real", "float32"},
        {"--draw", "up to 16 ranks"},      {"--colour", "--help"},
        {"bcast", "name one collective"}};

    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        outcome_t outcome = explain("allreduce", "--ranks", "20", "--bytes", "8", lines[i][0]);

        EXPECT_EXIT(outcome, 2);
        EXPECT_CONTAINS(outcome.err, lines[i][1]);
        EXPECT_TEXT(outcome.out, "");
    }
    EXPECT_CONTAINS(explain("send", "-n", "2", "-b", "8").err, "choose from: barrier allreduce");
    EXPECT_CONTAINS(explain("bcast", "-n", "2").err, "--bytes is missing");
    EXPECT_CONTAINS(explain("bcast", "-b", "2").err, "--ranks is missing");
}

TEST(explain, the_library_refuses_a_bad_question)
{
    tutti_question_t question = {.size = sizeof question, .ranks = TUTTI_MAX_TEAM_SIZE + 1};
    tutti_explanation_t *explanation = NULL;

    EXPECT_ERROR(tutti_explain(NULL, NULL, &explanation), TUTTI_ERR_INVALID, "NULL");
    EXPECT_ERROR(tutti_explain(NULL, &question, &explanation), TUTTI_ERR_INVALID, "131072");
    question.ranks = 2;
    EXPECT_ERROR(tutti_explain(NULL, &question, &explanation), TUTTI_ERR_INVALID, "0 hosts");
    question.collective = TUTTI_SEND;
    EXPECT_ERROR(tutti_explain(NULL, &question, &explanation), TUTTI_ERR_INVALID, "collectives");
    EXPECT(explanation == NULL);
}
