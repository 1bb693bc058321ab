/* Survivors go on in a new team. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "failing.h"

typedef struct {
    uint64_t first, second; /* who dies at the start, and who during the shrink */
    int delay;              /* of the second, in microseconds; negative: it never calls shrink */
} losses_t;

static void *die_later(void *delay)
{
    usleep((useconds_t) * (int *)delay);
    raise(SIGKILL);
    return NULL;
}

/* Those left must all see the same members, in their old order. */
static tutti_status_t check_members(tutti_team_t *team, int rank, int size, uint64_t lost)
{
    int members[16], count = 0;
    tutti_status_t status = tutti_allgather(team, &rank, members, 1, TUTTI_INT32);

    if (status != TUTTI_OK || tutti_team_size(team) > size - __builtin_popcountll(lost)) {
        while (status == TUTTI_OK)
            status = tutti_barrier(team);
        return status;
    }
    for (int peer = 0; peer < size; peer++)
        if (!(lost >> peer & 1))
            EXPECT_EQUAL(members[count++], peer);
    EXPECT_EQUAL(tutti_team_size(team), count);
    return TUTTI_OK;
}

static void survive(int rank, int size, void *argument)
{
    losses_t *losses = argument;
    tutti_team_t *team = tutti_world(), *survivors;
    tutti_status_t status;
    pthread_t thread;

    if (losses->first >> rank & 1)
        raise(SIGKILL);
    EXPECT_STATUS(tutti_barrier(team), TUTTI_ERR_PEER_LOST);
    if (losses->second >> rank & 1 && losses->delay < 0)
        die_later(&(int){100000});
    if (losses->second >> rank & 1)
        EXPECT_EQUAL(pthread_create(&thread, NULL, die_later, &losses->delay), 0);
    do {
        EXPECT_OK(tutti_team_shrink(team, &survivors));
        if (team != tutti_world())
            EXPECT_OK(tutti_team_destroy(team));
        team = survivors;
        status = check_members(team, rank, size, losses->first | losses->second);
        EXPECT(status == TUTTI_OK || (status == TUTTI_ERR_PEER_LOST && losses->delay >= 0));
    } while (status != TUTTI_OK);
    exercise_all(team, 1000);
    EXPECT_OK(tutti_team_destroy(team));
}

static void lose(int size, losses_t losses, const void *environment)
{
    run_world(size, survive, .argument = &losses, .environment = environment,
              .may_die = losses.first | losses.second);
}

TRANSPORT_TEST(shrink, keeps_the_order_of_the_survivors)
{
    lose(4, (losses_t){0x2, 0, -1}, environment);
    lose(2, (losses_t){0x1, 0, -1}, environment);
}

TRANSPORT_TEST(shrink, leaves_out_a_rank_that_dies_instead_of_coming)
{
    lose(5, (losses_t){0x1, 0x2, -1}, environment);
}

TEST(shrink, serves_sixteen_ranks)
{
    lose(16, (losses_t){0x0101, 0x0800, -1}, NULL);
}

TEST(shrink, survives_the_leader_or_a_member_dying_at_any_moment)
{
    for (int delay = 100; delay < 40000; delay = delay * 3 / 2) {
        lose(5, (losses_t){0x10, 0x1, delay}, NULL);
        lose(5, (losses_t){0x10, 0x4, delay}, NULL);
    }
}

static void shrink_whole(int rank, int size, void *argument)
{
    tutti_team_t *team;

    (void)argument;
    for (int round = 0; round < 3; round++) {
        if (round == 2 && rank == 1)
            EXPECT_OK(tutti_team_abort(tutti_world()));
        EXPECT_OK(tutti_team_shrink(tutti_world(), &team));
        EXPECT(tutti_team_rank(team) == rank && tutti_team_size(team) == size);
        exercise_all(team, 10);
        EXPECT_OK(tutti_team_destroy(team));
    }
}

TEST(shrink, with_nobody_lost_gives_a_fresh_team)
{
    run_world(1, shrink_whole);
    run_world(4, shrink_whole);
}

static void stay_away(int rank, int size, void *argument)
{
    tutti_config_t config = {.size = sizeof config, .settings = STRINGS("timeout=3s")};
    tutti_team_t *team;

    (void)size;
    (void)argument;
    ranks_meet();
    EXPECT_OK(tutti_init(&config));
    if (rank == 0)
        EXPECT_ERROR(tutti_team_shrink(tutti_world(), &team), TUTTI_ERR_TIMEOUT,
                     "waiting for rank 1;");
    ranks_meet();
    if (rank == 0) {
        EXPECT_OK(tutti_team_shrink(tutti_world(), &team));
        EXPECT_EQUAL(tutti_team_size(team), 1);
        EXPECT_OK(tutti_team_destroy(team));
    }
    EXPECT_OK(tutti_finalize());
}

TEST(shrink, waits_for_a_live_rank_but_not_for_one_that_has_left)
{
    run_ranks(2, stay_away, .environment = STRINGS("TUTTI_TIMEOUT"));
}

static void *abort_until(void *done)
{
    for (; !*(_Atomic bool *)done; poll(NULL, 0, 10))
        EXPECT_OK(tutti_team_abort(tutti_world()));
    return NULL;
}

static void abort_the_wait(int rank, int size, void *argument)
{
    _Atomic bool done = false;
    tutti_team_t *team;
    pthread_t thread;

    (void)argument;
    if (rank == 0) {
        EXPECT_EQUAL(pthread_create(&thread, NULL, abort_until, &done), 0);
        EXPECT_ERROR(tutti_team_shrink(tutti_world(), &team), TUTTI_ERR_ABORTED, "for rank 1");
        done = true;
        pthread_join(thread, NULL);
    }
    ranks_meet();
    EXPECT_OK(tutti_team_shrink(tutti_world(), &team));
    EXPECT_EQUAL(tutti_team_size(team), size);
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(shrink, is_freed_by_an_abort_and_can_be_tried_again)
{
    run_world(2, abort_the_wait);
}

static void *shrink_and_count(void *refusals)
{
    tutti_team_t *team;
    tutti_status_t status = tutti_team_shrink(tutti_world(), &team);

    if (status == TUTTI_OK)
        EXPECT_OK(tutti_team_destroy(team));
    else
        EXPECT_STATUS(status, TUTTI_ERR_STATE);
    *(_Atomic int *)refusals += status != TUTTI_OK;
    return NULL;
}

static void shrink_twice_at_once(int rank, int size, void *refusals)
{
    pthread_t thread;

    (void)size;
    if (rank == 0)
        EXPECT_EQUAL(pthread_create(&thread, NULL, shrink_and_count, refusals), 0);
    for (int64_t deadline = deadline_after(20 * SECOND); rank == 1 && !*(_Atomic int *)refusals;
         poll(NULL, 0, 2))
        EXPECT(tutti_now() < deadline);
    shrink_and_count(refusals);
    if (rank == 0)
        pthread_join(thread, NULL);
    EXPECT_EQUAL(*(_Atomic int *)refusals, 1);
}

TEST(shrink, refuses_a_second_thread)
{
    run_world(2, shrink_twice_at_once, .argument = scratch_shared(sizeof(int)));
}

static void *abort_later(void *delay)
{
    usleep((useconds_t) * (int *)delay);
    EXPECT_OK(tutti_team_abort(tutti_world()));
    return NULL;
}

static void abort_at_some_stage(int rank, int size, void *argument)
{
    (void)argument;
    for (int delay = 50, aborter = 0; delay < 20000; delay = delay * 4 / 3, aborter++) {
        tutti_team_t *team;
        pthread_t thread;

        ranks_meet();
        if (rank == aborter % size)
            EXPECT_EQUAL(pthread_create(&thread, NULL, abort_later, &delay), 0);

        tutti_status_t status = tutti_team_shrink(tutti_world(), &team);
        if (rank == aborter % size)
            pthread_join(thread, NULL);
        if (rank == aborter % size && status == TUTTI_ERR_ABORTED)
            status = tutti_team_shrink(tutti_world(), &team);
        EXPECT_OK(status);
        EXPECT_EQUAL(tutti_team_size(team), size);
        EXPECT_OK(tutti_barrier(team));
        EXPECT_OK(tutti_team_destroy(team));
    }
}

TEST(shrink, can_be_tried_again_after_an_abort_at_any_stage)
{
    run_world(3, abort_at_some_stage);
}

TEST(shrink, the_example_trains_through_a_loss)
{
    outcome_t outcome =
        run_tutti("run", "-n", "4", "--keep-going", (BUILD_DIR "/contrib/examples/survive"));

    EXPECT_CONTAINS(outcome.out, "rank 1 (pid");
    EXPECT_CONTAINS(outcome.out, "3 ranks have learnt y = 3.000 x + 2.000");
}
