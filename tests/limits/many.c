/* Many teams within one limit, and a short rank deep in the tree of a large one. */
#include <sys/resource.h>
#include <unistd.h>

#include "bootstrap/rendezvous.h"
#include "shortages.h"

static void hold_many_teams(int rank, int size, void *argument)
{
    enum { MOST_TEAMS = 2000, USUAL_HARD_LIMIT = 4096 };
    static tutti_team_t *teams[MOST_TEAMS];
    int count = getenv("TEST_EVERYTHING") ? MOST_TEAMS : MOST_TEAMS / 10;
    struct rlimit limit;

    (void)rank, (void)size, (void)argument;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = USUAL_HARD_LIMIT;
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);

    int before = count_descriptors();
    for (int i = 0; i < count; i++)
        EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &teams[i]));
    EXPECT(count_descriptors() - before <= count + 2);
    for (int i = 0; i < count; i++)
        EXPECT_OK(tutti_barrier(teams[i]));
    for (int i = 0; i < count; i++)
        EXPECT_OK(tutti_team_destroy(teams[i]));
}

TEST(many, teams_on_one_host_take_a_descriptor_each)
{
    run_world(2, hold_many_teams, .deadline = 240, .environment = STRINGS("TUTTI_TRACE_LENGTH=16"));
}

typedef struct {
    int short_rank;
    long available;
    bool failed;
} shortage_trial_t;

/* Rank 0 hangs joiners in order of arrival, so rank 1, which is first, gets the late ones. */
static void join_deep(int rank, int size, void *argument)
{
    shortage_trial_t *trial = argument;
    join_options_t options = {.rank = rank,
                              .size = size,
                              .root = getenv("TUTTI_ROOT"),
                              .deadline = deadline_after(30 * SECOND)};
    exchange_t *exchange;

    if (rank == trial->short_rank)
        shortages[FEW_DESCRIPTORS].begin(trial->available);
    ranks_meet();
    usleep(rank < 2 ? 0 : rank <= FAN_OUT ? 30 * 1000 : 60 * 1000);

    tutti_status_t status = exchange_from_launcher(&options, &exchange);
    if (status == TUTTI_OK) {
        exchange->close(exchange);
    } else {
        trial->failed = true;
        EXPECT_CONTAINS(tutti_last_error(), scratch_text("rank %d cannot join", trial->short_rank));
        EXPECT_CONTAINS(tutti_last_error(), shortages[FEW_DESCRIPTORS].limit);
    }
    ranks_meet();
    shortages[FEW_DESCRIPTORS].end();
}

static bool try_deep(const void *short_rank, long available)
{
    shortage_trial_t *trial = scratch_shared(sizeof *trial);

    *trial = (shortage_trial_t){*(const int *)short_rank, available, false};
    run_ranks(FAN_OUT + 4, join_deep, trial);
    return trial->failed;
}

TEST(many, ranks_hear_of_a_short_root_inner_rank_or_leaf)
{
    static const int short_ranks[] = {0, 1, FAN_OUT + 3};

    for (size_t i = 0; i < sizeof short_ranks / sizeof *short_ranks; i++)
        sweep_amounts(&shortages[FEW_DESCRIPTORS], try_deep, &short_ranks[i], i);
}
