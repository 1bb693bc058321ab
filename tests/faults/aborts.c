/* Ranks that abort a team. */
#include <pthread.h>

#include "failing.h"

enum { LARGE = 1 << 20 };

static void *abort_soon(void *team)
{
    poll(NULL, 0, 50);
    EXPECT_OK(tutti_team_abort(team));
    return NULL;
}

/* Rank 2 stays out, so nothing but the abort can end the others' calls. */
static void abort_a_blocked_call(int rank, int size, void *argument)
{
    const char *text = "team \"world\": rank 1 has aborted it";
    char *buffer = scratch_memory(LARGE);
    pthread_t thread;

    (void)size;
    (void)argument;
    if (rank == 1)
        EXPECT_EQUAL(pthread_create(&thread, NULL, abort_soon, tutti_world()), 0);
    if (rank != 2)
        EXPECT_ERROR(tutti_allreduce(tutti_world(), buffer, buffer, LARGE, TUTTI_INT8, TUTTI_SUM),
                     TUTTI_ERR_ABORTED, text);
    if (rank == 1)
        pthread_join(thread, NULL);
    ranks_meet();
    expect_failure(tutti_world(), TUTTI_OK, TUTTI_ERR_ABORTED, text);
    EXPECT_OK(tutti_team_abort(tutti_world()));
}

TRANSPORT_TEST(abort, frees_a_blocked_call_and_tells_the_peers)
{
    run_world(3, abort_a_blocked_call, .environment = environment);
}

TEST(abort, an_unwritable_trace_folder_does_not_hide_the_error)
{
    const outcome_t *outcomes = run_world(
        3, abort_a_blocked_call,
        .environment = STRINGS(scratch_text("TUTTI_TRACE_DIR=%s/x", scratch_file("file", ""))));

    EXPECT_CONTAINS(outcomes[0].err, "Not a directory");
}

static void abort_a_part(int rank, int size, void *argument)
{
    tutti_team_t *part;

    (void)size;
    (void)argument;

    int descriptors = count_descriptors();
    EXPECT_OK(tutti_team_split(tutti_world(), rank / 2, 0, &part));
    if (rank == 3)
        EXPECT_OK(tutti_team_abort(part));
    if (rank >= 2)
        expect_failure(part, TUTTI_OK, TUTTI_ERR_ABORTED, "team \"world/1.1\": rank 1 has aborted");
    else
        exercise_all(part, 100);
    EXPECT_OK(tutti_team_destroy(part));
    exercise_all(tutti_world(), 100);
    EXPECT_EQUAL(count_descriptors(), descriptors);
    ranks_meet();
}

TEST(abort, spares_other_teams)
{
    run_world(4, abort_a_part);
}
