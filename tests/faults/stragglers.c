/* Every timeout names the ranks at which the waits end. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "processes.h"

/* Rank 3 is stopped, and rank 2 makes no call, until the others are done. */
static void among_absent_ranks(int rank, int size, void *body)
{
    static const int waiters = 2;
    _Atomic pid_t *done = &pids[size];

    pids[rank] = getpid();
    ranks_meet();
    if (rank == 3)
        raise(SIGSTOP);
    if (rank < waiters) {
        await_state(pids[3], "(stopped)");
        (*(void (**)(int))body)(rank);
        if (++*done == waiters)
            kill(pids[3], SIGCONT);
    }
    ranks_meet();
}

static void run_among_absent_ranks(void (*body)(int rank), const char *timeout)
{
    pids = scratch_shared(5 * sizeof *pids);
    run_world(4, among_absent_ranks, .argument = &body, .environment = STRINGS(timeout));
}

static tutti_status_t pass_word(tutti_collective_t kind, int peer, double timeout)
{
    enum { COUNT = 16 << 20 }; /* more than any transport takes unreceived */
    void *buffer = scratch_memory(COUNT);

    return tutti_call(tutti_world(),
                      &(tutti_call_t){sizeof(tutti_call_t), kind, TUTTI_UINT8,
                                      .src = kind == TUTTI_SEND ? buffer : NULL,
                                      .dst = kind == TUTTI_RECV ? buffer : NULL, .count = COUNT,
                                      .root = peer, .timeout = timeout});
}

static void expect_stopped_rank(tutti_status_t status)
{
    EXPECT_ERROR(status, TUTTI_ERR_TIMEOUT, scratch_text("rank 3 (pid %d on host ", pids[3]));
    EXPECT_CONTAINS(tutti_last_error(), "did not answer");
}

static void wait_in_a_chain(int rank)
{
    expect_stopped_rank(pass_word(TUTTI_RECV, rank + 1, rank == 0 ? 0.8 : 0));
    EXPECT_CONTAINS(tutti_last_error(), scratch_text("rank 2 (pid %d on host ", pids[2]));
    EXPECT_CONTAINS(tutti_last_error(), "now waiting in recv for rank 2");
}

TEST(stragglers, a_recv_follows_the_waits_to_their_end)
{
    run_among_absent_ranks(wait_in_a_chain, NULL);
}

static void wait_for_any(int rank)
{
    expect_stopped_rank(pass_word(TUTTI_RECV, TUTTI_ANY_PEER, rank == 0 ? 0.8 : 0));
    EXPECT_CONTAINS(tutti_last_error(), scratch_text("rank 2 (pid %d on host ", pids[2]));
    EXPECT(!strstr(tutti_last_error(), "rank 1 "));
}

TEST(stragglers, a_recv_from_any_peer_names_those_who_do_not_wait)
{
    run_among_absent_ranks(wait_for_any, NULL);
}

static void shrink_without_two(int rank)
{
    tutti_team_t *team;

    poll(NULL, 0, 200 * rank);
    EXPECT_ERROR(tutti_team_shrink(tutti_world(), &team), TUTTI_ERR_TIMEOUT,
                 "waiting for ranks 2-3;");
    EXPECT_CONTAINS(tutti_last_error(), scratch_text("rank 3 (pid %d on host ", pids[3]));
    EXPECT_CONTAINS(tutti_last_error(), "did not answer");
}

TEST(stragglers, a_shrink_names_the_same_ranks_to_all)
{
    run_among_absent_ranks(shrink_without_two, "TUTTI_TIMEOUT=3s");
}
