/* MPI programs that are wrong, and what their users then read. */
#include "mpi/mpirun.h"

typedef struct {
    const char *name, *part, *setting;
    const char *texts[3];
} case_t;

static const case_t cases[] = {
    {"names_unequal_counts",
     "unequal_counts",
     NULL,
     {"MPI_Allreduce #1 on MPI_COMM_WORLD: the calls differ in the count",
      "rank 2 passed 998 MPI_INT (3992 bytes) at program_", "passed 1000 MPI_INT"}},
    {"names_unequal_counts_that_the_root_cannot_see",
     "unequal_broadcast",
     NULL,
     {"MPI_Bcast #1", "rank 2 passed 998 MPI_INT", "passed 1000 MPI_INT"}},
    {"names_unequal_counts_of_a_pair",
     "unequal_pair",
     NULL,
     {"MPI_Gatherv #1", "rank 2", "1000 MPI_INT"}},
    {"names_a_rank_whose_two_counts_differ",
     "unequal_own_block",
     NULL,
     {"MPI_Allgather on MPI_COMM_WORLD, rank 2: it sends 998 MPI_INT", "expects 1000 MPI_INT"}},
    {"names_another_collective", "unlike_collectives", NULL, {"rank 2 called MPI_Barrier"}},
    {"names_another_root", "unlike_roots", NULL, {"rank 2 passed 1 MPI_INT (4 bytes) with root 2"}},
    {"names_a_second_root_at_a_free",
     "second_root_before_free",
     NULL,
     {"the calls differ in the root", "with root 2"}},
    {"names_a_rank_that_would_pass_a_call_on",
     "type_that_is_passed_on",
     NULL,
     {"rank 2 called a reduction of a type that is left to MPI"}},
    {"returns_a_skip_from_finalize",
     "skip_found_in_finalize",
     NULL,
     {"rank 2 called MPI_Finalize", "on rank 2 of 4, MPI_Finalize() == "}},
    {"names_another_op", "unlike_ops", NULL, {"rank 2 passed 1 MPI_INT (4 bytes) with op max"}},
    {"names_a_skipped_call", "skipped_call", NULL, {"rank 2 called MPI_Finalize"}},
    {"names_a_call_that_is_skipped_before_a_free",
     "skipped_before_free",
     NULL,
     {"communicator \"rows\"", "rank 1 (global rank 2"}},
    {"names_an_absent_rank_if_a_timeout_is_set",
     "absent_rank",
     "TUTTI_TIMEOUT=2s",
     {"MPI_Allreduce #2 on MPI_COMM_WORLD timed out", "never entered it"}},
    {"refuses_a_bad_setting", "one_sum", "TUTTI_TIMEOUT=soon", {"TUTTI_TIMEOUT is \"soon\""}},
};

static void ends_the_job(flavour_t *flavour, const void *argument)
{
    const case_t *one = argument;
    outcome_t job = mpirun(flavour, 4, program_of(flavour), one->part, STRINGS(one->setting));

    EXPECT_THAT(job.status != 0, "the job succeeded: %s", job.err);
    for (int i = 0; i < 3 && one->texts[i]; i++)
        EXPECT_CONTAINS(job.err, one->texts[i]);
    EXPECT_THAT(!strstr(job.err, "tutti_"), "it speaks of C's functions: %s", job.err);
}

TEST_GENERATOR(for_each_case)
{
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        add_for_each_mpi(ends_the_job, &cases[i], cases[i].name);
}

MPI_TEST(gives_a_bad_argument_to_the_handler_with_mpis_class)
{
    outcome_t job = mpirun(flavour, 2, program_of(flavour), "bad_arguments", NULL);

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.err, "MPI_Bcast on MPI_COMM_WORLD, rank 1: the root 2 is out of range");
}

MPI_TEST(goes_on_after_a_mismatch_that_the_program_handles)
{
    outcome_t job = mpirun(flavour, 4, program_of(flavour), "handled_mismatch", NULL);

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.err, "on a communicator from MPI_Comm_dup: the calls differ in the count");
}

MPI_TEST(fails_the_communicator_where_a_ranks_two_counts_differ)
{
    EXPECT_EXIT(mpirun(flavour, 4, program_of(flavour), "going_on_after_own_block", NULL), 0);
}

MPI_TEST(names_a_rank_that_exits_without_finalizing)
{
    EXPECT_CONTAINS(mpirun(flavour, 2, program_of(flavour), "exiting", NULL).err,
                    "rank 1 exits without calling MPI_Finalize");
}

MPI_TEST(only_warns_of_a_late_rank)
{
    outcome_t job =
        mpirun(flavour, 2, program_of(flavour), "late_rank", STRINGS("TUTTI_STALL_WARNING=100ms"));

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.err, "warning: MPI_Allreduce #2 on MPI_COMM_WORLD");
}

/* The other rank is in a collective, and sees this one die. */
MPI_TEST(leaves_the_exit_status_to_mpi_abort)
{
    outcome_t job = mpirun(flavour, 2, program_of(flavour), "aborting", NULL);

    EXPECT_THAT(job.status != 0 && !strstr(job.err, "MPI_Comm_call_errhandler"), "it printed: %s",
                job.err);
}
