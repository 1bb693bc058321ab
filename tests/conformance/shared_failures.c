/* Calls on shared memory that fail. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared_memory.h"

static _Atomic bool *trapped;
static char *trap;

static void hold_the_fold(int signal)
{
    (void)signal;
    *trapped = true;
    ranks_meet();
    mprotect(trap, (size_t)getpagesize(), PROT_READ | PROT_WRITE);
}

/* Rank 1 stops inside the fold that writes to rank 0's buffer, until rank 0's call has failed. */
static void fail_under_a_writer(int rank, int size, void *unused)
{
    tutti_team_t *team = tutti_world(), *survivors;
    float *values = allocate(team, bytes_for(size));
    tutti_call_t call = sum_of(values);
    tutti_request_t *request;

    (void)unused;
    fill(values, 1);
    if (rank == 1) {
        trap = (char *)values + 3 * MIB / 4;
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_the_fold}, NULL);
        EXPECT(mprotect(trap, (size_t)getpagesize(), PROT_NONE) == 0);
        EXPECT_STATUS(tutti_call(team, &call), TUTTI_ERR_ABORTED);
    } else {
        EXPECT_OK(tutti_post(team, &call, &request));
        while (!*trapped)
            EXPECT_STATUS(tutti_request_wait_for(request, 0.001), TUTTI_IN_PROGRESS);
        EXPECT_OK(tutti_team_abort(team));
        EXPECT_STATUS(tutti_request_wait(request), TUTTI_ERR_ABORTED);
        EXPECT_OK(tutti_request_free(request));
        EXPECT(values[5 * MIB / 8 / sizeof(float)] == 2); /* so rank 1 does write here */
        fill(values, 7);
        ranks_meet();
    }
    ranks_meet();
    if (rank == 0)
        expect_all(values, 7);

    EXPECT_OK(tutti_team_shrink(team, &survivors));
    fill(values, 3);
    EXPECT_OK(tutti_call(survivors, &call));
    expect_all(values, 6);
    sum_in_place(survivors, (char *)values + 3 * MIB / 2, true);
    EXPECT_OK(tutti_team_destroy(survivors));
    EXPECT_OK(tutti_mem_free(team, values));
}

TEST(shared, is_out_of_a_peers_reach_once_a_call_has_failed)
{
    trapped = scratch_shared(sizeof *trapped);
    run_world(2, fail_under_a_writer, .environment = STRINGS("TUTTI_TUNE=allreduce:@two_shot"));
}

static void differ(int rank, int size, void *small)
{
    float *values = allocate(tutti_world(), bytes_for(size));
    tutti_call_t call = sum_of(values);

    if (rank == 1)
        call.count = small ? 1 : FLOATS - 1;
    EXPECT_ERROR(tutti_call(tutti_world(), &call), TUTTI_ERR_MISMATCH, "rank 1 passed");
    EXPECT_OK(tutti_mem_free(tutti_world(), values));
}

TEST(shared, does_not_hide_a_mismatch)
{
    run_world(3, differ);
    run_world(3, differ, .argument = "small");
}
