/* What is particular to tl/ucx: the user's UCX_* variables, UCX's log, and its buffering. */
#include <unistd.h>

#include "harness/exercise.h"

#define ON_UCX "TUTTI_TLS=self,ucx"

static void call_each(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(), 100000);
}

TEST(ucx, keeps_to_one_segment_size_that_the_user_sets)
{
    run_world(2, call_each, .placement = "01",
              .environment = STRINGS(ON_UCX, "UCX_TCP_RX_SEG_SIZE=16k", "UCX_RNDV_THRESH=1k"));
}

static void fail_to_join(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT(tutti_init(NULL) != TUTTI_OK);
    EXPECT_CONTAINS(tutti_last_error(), "UCX_");
}

static outcome_t misuse(const char *setting, const char *logging)
{
    return *run_ranks(2, fail_to_join, .placement = "01",
                      .environment = STRINGS(ON_UCX, setting, logging));
}

TEST(ucx, refuses_bad_variables_in_silence)
{
    for (const char *const *bad = STRINGS("UCX_TLS=nosuch", "UCX_NET_DEVICES=nosuch0",
                                          "UCX_TLS=self,sm", "UCX_RNDV_THRESH=much");
         *bad; bad++) {
        outcome_t outcome = misuse(*bad, NULL);

        EXPECT_TEXT(outcome.out, "");
        EXPECT_TEXT(outcome.err, "");
    }
}

TEST(ucx, logs_where_the_user_asks)
{
    EXPECT_CONTAINS(misuse("UCX_RNDV_THRESH=much", "TUTTI_LOG_LEVEL=info").err, "much");
    EXPECT_CONTAINS(misuse("UCX_RNDV_THRESH=much", "UCX_LOG_LEVEL=warn").out, "much");
}

/* Rank 1 waits for rank 2, and so keeps polling, while rank 0 would send it all that it has. */
static void flood_rank_1(int rank, int size, void *argument)
{
    enum { BYTES = 1 << 20, MESSAGES = 300 };
    void *data = scratch_memory(BYTES);
    size_t before = resident_bytes();

    (void)size, (void)argument;
    if (rank == 2) {
        usleep(500 * 1000);
        EXPECT_OK(tutti_send(tutti_world(), NULL, 0, TUTTI_UINT8, 1, 0));
        return;
    }
    if (rank == 1) {
        EXPECT_OK(tutti_recv(tutti_world(), NULL, 0, TUTTI_UINT8, 2, 0));
        EXPECT(SANITIZED || resident_bytes() < before + (size_t)MESSAGES / 2 * BYTES);
    }
    for (int i = 0; i < MESSAGES; i++)
        EXPECT_OK(rank == 0 ? tutti_send(tutti_world(), data, BYTES, TUTTI_UINT8, 1, 0)
                            : tutti_recv(tutti_world(), data, BYTES, TUTTI_UINT8, 0, 0));
}

TEST(ucx, holds_back_a_sender_that_runs_far_ahead)
{
    run_world(3, flood_rank_1, .placement = "012", .environment = STRINGS(ON_UCX));
}
