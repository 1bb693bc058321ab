/* Ending a team while its handle is still held, or other threads are still in it. */
#include <pthread.h>

#include "posting.h"
#include "team/team.h"

static void expect_stale(tutti_team_t *stale)
{
    tutti_team_t *other;
    tutti_request_t *request;
    void *memory;
    int value = 0;
    tutti_call_t call = sum_of(&value);

    EXPECT(tutti_team_rank(stale) == -1 && tutti_team_size(stale) == -1);
    EXPECT_ERROR(tutti_barrier(stale), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_post(stale, &call, &request), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_synchronize(stale), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_split(stale, 0, 0, &other), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_shrink(stale, &other), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_mem_alloc(stale, 1, &memory), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_abort(stale), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_destroy(stale), TUTTI_ERR_STATE, "destroyed");
}

static void hold_stale_handles(int rank, int size, void *argument)
{
    tutti_team_t *old_world = tutti_world(), *old_part = duplicate(old_world);
    int reuses = 0;

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_team_destroy(old_part));
    for (int round = 0; round < 20; round++) {
        leave_world();
        join_world();

        tutti_team_t *part = duplicate(tutti_world());
        reuses += team_of(part) == team_of(old_part) || team_of(tutti_world()) == team_of(old_part);
        expect_stale(old_world);
        expect_stale(old_part);
        EXPECT_OK(tutti_barrier(part));
        EXPECT_OK(tutti_barrier(tutti_world()));
        EXPECT_OK(tutti_team_destroy(part));
    }
    EXPECT(reuses > 0);
    EXPECT_ERROR(tutti_barrier((tutti_team_t *)(MOST_TEAMS - 1UL)), TUTTI_ERR_INVALID,
                 "no team's handle");
}

TEST(ending, a_stale_handle_never_acts_on_a_later_team)
{
    run_world(1, hold_stale_handles);
}

/* ---- From another thread ---- */

typedef struct {
    tutti_team_t *team;
    tutti_status_t (*call)(tutti_team_t *team);
    tutti_status_t status;
    pthread_t thread;
} errand_t;

static void *run_errand(void *argument)
{
    errand_t *errand = argument;

    errand->status = errand->call(errand->team);
    return NULL;
}

static void begin(errand_t *errand)
{
    EXPECT_EQUAL(pthread_create(&errand->thread, NULL, run_errand, errand), 0);
}

static tutti_status_t outcome_of(const errand_t *errand)
{
    pthread_join(errand->thread, NULL);
    return errand->status;
}

static tutti_status_t shrink(tutti_team_t *team)
{
    return tutti_team_shrink(team, &team);
}

static tutti_status_t split(tutti_team_t *team)
{
    return tutti_team_split(team, 0, 0, &team);
}

static tutti_status_t allocate(tutti_team_t *team)
{
    void *memory;

    return tutti_mem_alloc(team, 4096, &memory);
}

static bool is_inside(tutti_team_t *team)
{
    engine_t *engine = &team_of(team)->engine;

    engine_lock(engine);
    bool inside = engine_is_busy(engine) || engine->health_holders > 0;
    engine_unlock(engine);
    return inside;
}

/* Rank 1 never makes the call. */
static void destroy_under_a_call(int rank, int size, void *argument)
{
    static tutti_status_t (*const calls[])(tutti_team_t *) = {shrink, split, allocate,
                                                              tutti_barrier};

    (void)size, (void)argument;
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        errand_t errand = {duplicate(tutti_world()), .call = calls[i]};

        if (rank == 0) {
            for (begin(&errand); !is_inside(errand.team);)
                poll(NULL, 0, 1);
            EXPECT_OK(tutti_team_destroy(errand.team));
            EXPECT_STATUS(outcome_of(&errand), TUTTI_ERR_ABORTED);
        }
        ranks_meet();
        if (rank == 1)
            tutti_team_destroy(errand.team);
    }
}

TEST(ending, a_team_ends_the_calls_that_other_threads_are_in)
{
    run_world(2, destroy_under_a_call);
}

/* The lock stands for any thread that is busy with the team, such as one that closes it. */
static void abort_under_the_lock(int rank, int size, void *argument)
{
    engine_t *engine = &team_of(tutti_world())->engine;
    errand_t errand = {tutti_world(), .call = tutti_team_abort};

    (void)argument;
    if (rank == 0) {
        tutti_request_t *request = post(tutti_world(), sum_of(&size));

        engine_lock(engine);
        begin(&errand);
        EXPECT_OK(outcome_of(&errand));
        engine_unlock(engine);
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
    expect_failure(tutti_world(), tutti_recv(tutti_world(), NULL, 0, TUTTI_UINT8, 0, 0),
                   TUTTI_ERR_ABORTED, "rank 0 has aborted it");
}

TEST(ending, an_abort_waits_for_no_other_thread)
{
    run_world(2, abort_under_the_lock);
}

static _Atomic tutti_status_t destroyed = TUTTI_IN_PROGRESS;

static void destroy_own_team(tutti_status_t status, void *team)
{
    EXPECT_OK(status);
    destroyed = tutti_team_destroy(team);
}

/* That team is the last to hold the progress thread, on which the callback runs. */
static void destroy_in_a_callback(int rank, int size, void *argument)
{
    (void)argument;
    for (int round = 0; round < 2; round++) {
        join_world();

        tutti_team_t *team = duplicate(tutti_world());
        tutti_call_t call = sum_of(&size);

        leave_world();
        destroyed = TUTTI_IN_PROGRESS;
        call.callback = destroy_own_team;
        call.context = team;
        if (rank == 1)
            ranks_meet();

        tutti_request_t *request = post(team, call);
        if (rank == 0)
            ranks_meet();
        while (destroyed == TUTTI_IN_PROGRESS)
            poll(NULL, 0, 1);
        EXPECT_OK(destroyed);
        finish(request);
    }
}

TEST(ending, a_callback_may_destroy_its_team)
{
    run_ranks(2, destroy_in_a_callback, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}
