/* Many teams on one network library: it starts once, and threads may drive them all at once. */
#include <pthread.h>

#include "network.h"

enum { TEAMS = 16, THREADS = 4, ROUNDS = 3 };

static int occurrences(const char *text, const char *part)
{
    int count = 0;

    while ((text = strstr(text, part))) {
        count++;
        text++;
    }
    return count;
}

/* Half are split, and half have a setup of their own. The world ends first. */
static void make_many_teams(int rank, int size, void *argument)
{
    tutti_id_t *ids = argument;
    tutti_team_t *teams[TEAMS];

    join_world();
    for (int i = 0; i < TEAMS; i++) {
        if (i % 2 && rank == 0)
            EXPECT_OK(tutti_id_create(&ids[i]));
        ranks_meet();
        EXPECT_OK(i % 2 ? tutti_team_create(NULL, &ids[i], rank, size, &teams[i])
                        : tutti_team_split(tutti_world(), 0, 0, &teams[i]));
    }
    leave_world();
    for (int i = 0; i < TEAMS; i++) {
        exercise(teams[i], (exercise_t){TUTTI_ALLREDUCE, .count = 10});
        EXPECT_OK(tutti_team_destroy(teams[i]));
    }
}

NETWORK_TEST(starts_its_library_once_for_16_teams)
{
    const char *log = run_ranks(2, make_many_teams, scratch_shared(TEAMS * sizeof(tutti_id_t)),
                                .placement = "01", .environment = STRINGS("TUTTI_LOG_LEVEL=info"))
                          ->err;

    EXPECT_EQUAL(occurrences(log, scratch_text("1 other ranks through tl/%s", tl)), TEAMS + 1);
    EXPECT_EQUAL(occurrences(log, "tl/ucx starts UCX") +
                     occurrences(log, "tl/ofi uses the provider") +
                     occurrences(log, "tutti-connect listens"),
                 1);
}

static void sum_often(tutti_team_t *team)
{
    enum { COUNT = 50000 };
    int32_t *values = malloc(COUNT * sizeof *values);

    EXPECT(values);
    for (int round = 0; round < 10; round++) {
        size_t count = round == 5 ? COUNT : 3;

        for (size_t i = 0; i < count; i++)
            values[i] = (int32_t)i + round;
        EXPECT_OK(tutti_allreduce(team, values, values, count, TUTTI_INT32, TUTTI_SUM));
        for (size_t i = 0; i < count; i++)
            EXPECT_EQUAL(values[i], tutti_team_size(team) * ((int32_t)i + round));
    }
    free(values);
}

/* Every other part is aborted, which must cost no other team anything. */
static void *use_a_team(void *team)
{
    for (int round = 0; round < ROUNDS; round++) {
        tutti_team_t *part;

        EXPECT_OK(tutti_team_split(team, 0, 0, &part));
        sum_often(part);
        sum_often(team);
        if (round % 2)
            EXPECT_OK(tutti_team_abort(part));
        tutti_team_destroy(part);
    }
    sum_often(team);
    return NULL;
}

static void use_teams_on_threads(int rank, int size, void *argument)
{
    tutti_team_t *teams[THREADS];
    pthread_t threads[THREADS];

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < THREADS; i++)
        EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &teams[i]));
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, use_a_team, teams[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        EXPECT_OK(tutti_team_destroy(teams[i]));
    }
}

NETWORK_TEST(serves_several_teams_on_several_threads)
{
    run_world(2, use_teams_on_threads, .placement = "01");
}
