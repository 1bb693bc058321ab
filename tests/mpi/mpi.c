/* Legal MPI programs under `tutti exec`. Each part of program/ checks its own results, and says how
 * many of its calls Tutti must have served. */
#include "mpi/mpirun.h"

typedef struct {
    const char *name, *parts;
    int ranks;
    bool is_slow;
} case_t;

static const case_t cases[] = {
    {"moves_any_types_whose_signatures_match", "moves", 3, false},
    {"moves_odd_types",
     "empty_types columns odd_extents overlapping_source packed_and_pairs handles_that_come_back "
     "one_swap",
     3, false},
    {"moves_over_2_gib", "over_2_gib", 2, true},
    {"folds_each_op_on_each_type", "ops_on_c_types ops_on_fortran_types", 3, false},
    {"folds_users_ops_in_rank_order", "user_ops huge_elements", 3, false},
    {"passes_on_what_it_does_not_serve", "nonblocking neighbours sum_of_characters", 4, false},
    {"bears_persistent_calls_files_and_children", "persistent file children", 3, false},
    {"serves_each_kind_of_communicator", "kinds_of_communicator intercommunicator", 4, false},
    {"decides_alike_on_ranks_with_unlike_histories", "unlike_histories", 4, false},
    {"makes_a_team_during_an_idup", "calls_during_idup", 3, false},
    {"makes_few_teams_for_short_lived_communicators", "short_lived", 2, false},
    {"leaves_the_program_its_descriptors", "many_alive", 2, false},
    {"runs_no_attribute_callback_and_meets_no_wildcard", "attributes wildcards", 3, false},
    {"serves_callbacks_in_finalize", "collectives_in_finalize", 3, false},
    {"keeps_mpi_moving", "mpi_moves looping_until_done", 2, false},
    {"delivers_what_a_rank_left_behind", "leaving_early", 2, false},
    {"lets_several_callers_block_at_once", "threads", 2, false},
};

/* Where the program cannot know how many, the statistics have at least those that it counted. */
static void expect_counted(int rank, const char *key)
{
    json_t *counted = line_of("calls", rank), *line = line_of("stats", rank), *calls;
    bool may_be_more = json_is_true(json_object_get(counted, "more"));
    const char *name;

    json_object_foreach(json_object_get(counted, key), name, calls) EXPECT_THAT(
        calls_in(line, key, name) >= json_integer_value(calls), "rank %d has %ld %s of %s, not %ld",
        rank, calls_in(line, key, name), key, name, calls_in(counted, key, name));
    json_object_foreach(json_object_get(line, key), name, calls)
        EXPECT_THAT(may_be_more || calls_in(counted, key, name) == json_integer_value(calls),
                    "rank %d has %ld %s of %s, not %ld", rank, calls_in(line, key, name), key, name,
                    calls_in(counted, key, name));
    json_decref(counted);
    json_decref(line);
}

static void runs_right(flavour_t *flavour, const void *argument)
{
    const case_t *one = argument;

    if (one->is_slow && !getenv("TEST_EVERYTHING"))
        test_skip("it takes 9 GB and 10 s; set TEST_EVERYTHING=y");

    outcome_t job = mpirun(flavour, one->ranks, program_of(flavour), one->parts, NULL);

    EXPECT_EXIT(job, 0);
    EXPECT_THAT(!strstr(job.err, "tutti"), "it printed: %s", job.err);
    for (int rank = 0; rank < one->ranks; rank++) {
        expect_counted(rank, "served");
        expect_counted(rank, "passed_on");
    }
}

TEST_GENERATOR(for_each_case)
{
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        add_for_each_mpi(runs_right, &cases[i], cases[i].name);
}

MPI_TEST(serves_ranks_on_several_hosts)
{
    const char *script = scratch_file(
        "on_hosts",
        "export TUTTI_HOST_ID=$((${PMI_RANK:-$OMPI_COMM_WORLD_RANK} / 2)); exec \"$@\"");
    outcome_t job =
        mpirun(flavour, 4, "sh", scratch_text("'%s' '%s' moves", script, program_of(flavour)),
               STRINGS("TUTTI_IFACE=lo", "TUTTI_LOG_LEVEL=info"));

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.err, "tcp");
    expect_counted(3, "served");
}

MPI_TEST(passes_on_all_calls_of_one_rank)
{
    EXPECT_EXIT(mpirun(flavour, 1, program_of(flavour), "one_sum", NULL), 0);
    expect_statistics(1, "{}", "{\"allreduce\":1}");
}

MPI_TEST(passes_on_the_calls_of_a_session)
{
    outcome_t job = mpirun(flavour, 2, program_of(flavour), "session", NULL);

    if (strstr(job.err, "the part's name"))
        test_skip("this MPI has no sessions");
    EXPECT_EXIT(job, 0);
    expect_statistics(2, "{}", "{\"allreduce\":3}");
}

MPI_TEST(goes_on_without_a_team_on_all_ranks_with_one_warning)
{
    const char *program = compile(flavour->compiler, "short",
                                  "-rdynamic \"$here/loading/sum.c\" \"$here/loading/no_memfd.c\"");
    outcome_t job = mpirun(flavour, 2, program, "", NULL);
    const char *warning = strstr(job.err, "MPI keeps the collectives of MPI_COMM_WORLD");

    EXPECT_EXIT(job, 0);
    EXPECT_THAT(warning && !strstr(warning + 1, "MPI keeps"), "it printed: %s", job.err);
    expect_statistics(2, "{}", "{\"allreduce\":1}");
}
