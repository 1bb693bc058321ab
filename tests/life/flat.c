/* Teams that come and go leave the process as it was. */
#include "posting.h"

WITHOUT_MALLOC_CACHE;

/* The first rounds fill the table of teams and the libraries' caches. */
enum { RANKS = 3, WARM_UP = 8, ROUNDS = 15 };

/* libfabric 1.17.0 loses a block of 32 bytes for each attempt at a connection, and two ranks that
 * call each other at once make up to three. */
static size_t lost_by_the_library(void)
{
    return strstr(getenv("TUTTI_TLS") ?: "", "ofi") ? (RANKS - 1) * 3 * 32 : 0;
}

static void use(tutti_team_t *team)
{
    int sent[RANKS] = {0}, got[RANKS];

    EXPECT_OK(tutti_alltoall(team, sent, got, 1, TUTTI_INT32));
    EXPECT_OK(tutti_barrier(team));
}

static void expect_flat(void (*round)(void))
{
    heap_watch_t heap = {.lost_each_round = lost_by_the_library()};
    int descriptors = 0, threads = 0, mappings = 0;

    for (int i = -WARM_UP; i <= ROUNDS; i++) {
        round();
        ranks_meet();
        if (i >= 0)
            heap_watch_sample(&heap);
        if (i == 0) {
            descriptors = count_descriptors();
            threads = count_threads();
            mappings = count_mappings("memfd");
        } else if (i == ROUNDS) {
            EXPECT_EQUAL(count_descriptors(), descriptors);
            EXPECT(count_threads() <= threads);
            EXPECT_EQUAL(count_mappings("memfd"), mappings);
        }
        ranks_meet();
    }
    heap_watch_expect_flat(&heap);
}

static void split_and_destroy(void)
{
    tutti_team_t *part = duplicate(tutti_world());

    use(part);
    EXPECT_OK(tutti_team_destroy(part));
}

static void join_and_leave(void)
{
    join_world();
    use(tutti_world());
    leave_world();
}

static void repeat_splits(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    use(tutti_world());
    expect_flat(split_and_destroy);
}

static void repeat_joins(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    expect_flat(join_and_leave);
}

TRANSPORT_TEST(flat, splits_beside_a_living_world)
{
    run_world(RANKS, repeat_splits, .environment = environment);
}

TRANSPORT_TEST(flat, teams_with_no_other_alive)
{
    run_ranks(RANKS, repeat_joins, .environment = environment);
}
