/* Two jobs of one user never mix, though they have one key and one address. Ranks of one job join,
 * though their launchers' variables differ. */
#include "joining.h"

#define NO_HAND "TUTTI_RANK TUTTI_SIZE "
#define TORCH NO_HAND "RANK=$R WORLD_SIZE=2 "
#define STEP "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=$R SLURM_STEP_NUM_TASKS=2 "
#define AGENTS TORCH "LOCAL_WORLD_SIZE=1 GROUP_WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none "
#define LONG_NAME "0123456789012345678901234567890123456789012345678901234567890123456789"

static const struct {
    const char *name, *placement;
    meeting_t meeting;
} cases[] = {
    {"parts_steps_and_jobs_of_srun",
     "01",
     {NO_HAND STEP,
      .wrong = {{"SLURM_STEP_ID=1", "is named SLURM_JOB_ID=7 SLURM_STEP_ID=1; if they"},
                {"SLURM_JOB_ID=8", "another job"}}}},
    {"parts_runs_of_torchrun",
     "01",
     {TORCH "TORCHELASTIC_RUN_ID=" LONG_NAME,
      .wrong = {{"TORCHELASTIC_RUN_ID=" LONG_NAME "x", "another job"}}}},
    {"parts_restarts_of_one_agent",
     "00",
     {TORCH "GROUP_WORLD_SIZE=1 TORCHELASTIC_RESTART_COUNT=1",
      .wrong = {{"TORCHELASTIC_RESTART_COUNT=0", "RESTART_COUNT=0"}}}},
    {"parts_jobs_of_paddle",
     "00",
     {NO_HAND "PADDLE_TRAINER_ID=$R PADDLE_TRAINERS_NUM=2 PADDLE_JOB_ID=a",
      .wrong = {{"PADDLE_JOB_ID=b", "PADDLE_JOB_ID=b"}}}},
    {"parts_namespaces_of_pmix",
     "00",
     {NO_HAND "OMPI_COMM_WORLD_RANK=$R OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=a",
      .wrong = {{"PMIX_NAMESPACE=b", "PMIX_NAMESPACE=b"}}}},
    {"parts_jobs_of_flux",
     "00",
     {NO_HAND "FLUX_TASK_RANK=$R FLUX_JOB_SIZE=2 FLUX_JOB_ID=a",
      .wrong = {{"FLUX_JOB_ID=b", "FLUX_JOB_ID=b"}}}},
    {"parts_steps_around_a_script",
     "01",
     {TORCH STEP, .wrong = {{"SLURM_STEP_ID=1", "it has SLURM_JOB_ID=7 SLURM_STEP_ID=0, and this "
                                                "rank SLURM_JOB_ID=7 SLURM_STEP_ID=1; if they"}}}},
    {"parts_steps_around_torchrun",
     "01",
     {AGENTS STEP, .wrong = {{"SLURM_STEP_ID=1", "SLURM_STEP_ID=1"}}}},
    {"parts_allocations",
     "01",
     {AGENTS "SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=2", .wrong = {{"SLURM_JOB_ID=8", "JOB_ID=8"}}}},
    {"parts_allocations_on_one_node",
     "00",
     {"SLURM_JOB_ID=7 SLURM_JOB_NUM_NODES=1", .wrong = {{"SLURM_JOB_ID=8", "JOB_ID=8"}}}},
    {"parts_names_given_by_hand", "00", {"TUTTI_JOB=a", .wrong = {{"TUTTI_JOB", "has no name"}}}},

    {"joins_a_step_for_each_host",
     "01",
     {.common = AGENTS STEP "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_STEP_ID=$R"}},
    {"joins_an_allocation_for_each_agent",
     "00",
     {.common = AGENTS "SLURM_JOB_ID=$R SLURM_JOB_NUM_NODES=1"}},
    {"joins_an_allocation_for_each_host",
     "01",
     {.common = "SLURM_JOB_ID=$R SLURM_JOB_NUM_NODES=1"}},
    {"joins_a_rank_started_by_ssh", "01", {TORCH, .root = STEP}},
    {"joins_agents_that_restarted_unequally",
     "01",
     {.common = AGENTS "TORCHELASTIC_RUN_ID=a TORCHELASTIC_RESTART_COUNT=$R SLURM_JOB_ID=$R"}},
    {"joins_torchrun_and_a_rank_by_hand", "01", {TORCH, .root = AGENTS}},
    {"joins_what_the_user_calls_one_job",
     "01",
     {.common = TORCH STEP "SLURM_JOB_ID=$R TUTTI_JOB=a"}},
};

static void run_case(const void *argument)
{
    __typeof__(cases[0]) *self = argument;
    const char *root;
    int fd = reserve_port("127.0.0.1", &root);

    run_ranks(2, meet, (void *)&self->meeting, STRINGS(root), .placement = self->placement);
    close(fd);
}

TEST_GENERATOR(add_cases)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        test_add(run_case, &cases[i], "job_name.%s", cases[i].name);
}

/* Ranks 0 and 1 are one job, and 2 and 3 another. Whichever rank 0 is second takes another port. */
static void sum_in_two_jobs(int rank, int size, void *variable)
{
    int job = rank / 2, sum = job + 1;

    (void)size;
    apply_variables(TORCH "TUTTI_ROOT MASTER_ADDR=127.0.0.1 MASTER_PORT=$P", rank % 2);
    apply_variables(variable, job);
    if (rank % 2 == 1)
        sleep_until(deadline_after(job ? 20 * MILLISECOND : 100 * MILLISECOND));
    else
        sleep_until(deadline_after(job * 10 * MILLISECOND));
    EXPECT_OK(tutti_init(NULL));
    EXPECT_OK(tutti_allreduce(tutti_world(), &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM));
    EXPECT_EQUAL(sum, 2 * (job + 1));
    EXPECT_OK(tutti_finalize());
}

TEST(job_name, lets_a_rank_pass_over_the_port_of_another_job)
{
    const char *root;
    int fd = reserve_port("127.0.0.1", &root);

    run_ranks(4, sum_in_two_jobs, "TORCHELASTIC_RUN_ID=$R", STRINGS(root), .placement = "0101");
    run_ranks(4, sum_in_two_jobs, "SLURM_JOB_ID=$R", STRINGS(root), .placement = "0101");
    close(fd);
}

/* Two jobs that differ in nothing: a rank of either would join whichever rank 0 it found first. */
static void be_one_of_two_roots(int rank, int size, void *variables)
{
    (void)size;
    apply_variables(TORCH "TUTTI_ROOT MASTER_ADDR=127.0.0.1 MASTER_PORT=$P", 0);
    apply_variables(variables, rank);
    ranks_meet();
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, "two processes joined as rank 0");
    EXPECT_CONTAINS(tutti_last_error(), "MASTER_PORT, or TUTTI_JOB");
}

TEST(job_name, fails_both_of_two_jobs_that_nothing_tells_apart)
{
    const char *root;
    int fd = reserve_port("127.0.0.1", &root);

    for (char *const *variables = (char *[]){"", "TUTTI_IFACE=lo", "LOCAL_WORLD_SIZE=2",
                                             "TUTTI_ROOT=127.0.0.1:$P", NULL};
         *variables; variables++)
        run_ranks(2, be_one_of_two_roots, *variables, STRINGS(root));
    close(fd);
}
