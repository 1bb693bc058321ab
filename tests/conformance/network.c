/* Finds the network TLs, and checks that every call gives the right result over each. */
#include "network.h"

#include "harness/modes.h"
#include "team/team.h"

typedef struct {
    void (*test)(const char *tl);
    const char *tl, *setting;
} network_case_t;

static void run_case(const void *argument)
{
    const network_case_t *test_case = argument;

    setenv("TUTTI_TLS", scratch_text("self,shm,%s", test_case->tl), 1);
    if (test_case->setting)
        putenv((char *)test_case->setting);
    test_case->test(test_case->tl);
}

static int list_components(tutti_kind_t kind, const component_t **list)
{
    static setup_t *setup; /* the tests' arguments live in it */
    int count = 0;

    if (!setup)
        EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, kind, true, list, &count));
    return count;
}

void add_network_tests(void (*test)(const char *tl), const char *name)
{
    static network_case_t cases[256];
    static size_t used;
    const component_t *list = NULL;

    for (int i = 0, count = list_components(TUTTI_KIND_TL, &list); i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;

        for (int mode = 0; mode < TRANSPORT_MODES && !tl->lending.reserve && tl->arm; mode++) {
            if (!takes_mode(tl->component.name, mode, name))
                continue;
            EXPECT(used < COUNT_OF(cases));
            cases[used] = (network_case_t){test, tl->component.name, transport_modes[mode].setting};
            test_add(run_case, &cases[used++], "network_%s%s.%s", tl->component.name,
                     transport_modes[mode].suffix, name);
        }
    }
}

/* Teams that mix shared memory with the network, and one that has the network alone. RDMA is mostly
 * tested in an emulator. */
static void run_on_each_shape(rank_fn body, const char *setting)
{
    static const char *const placements[] = {"01", "0110", "20100", "012"};
    int deadline = DEFAULT_DEADLINE_SECONDS * (getenv("TEST_RDMA") ? 10 : 1);

    for (size_t i = 0; i < COUNT_OF(placements); i++) {
        int size = (int)strlen(placements[i]);

        expect_silence(run_world(size, body, .placement = placements[i],
                                 .environment = STRINGS(setting), .deadline = deadline),
                       size);
    }
}

static void call_everything(int rank, int size, void *argument)
{
    static const size_t counts[] = {0, 1, 257, 3001};

    (void)rank, (void)size, (void)argument;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        exercise_all(tutti_world(), counts[i]);
}

/* The last count takes several tiles of 4 KiB. */
NETWORK_TEST(runs_every_collective)
{
    run_on_each_shape(call_everything, "TUTTI_TL_SHM_SLOT_SIZE=4k");
}

static void call_with_several_tiles(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(),
                 5 * team_of(tutti_world())->target.slot_bytes / 2 / sizeof(int32_t) + 3);
}

NETWORK_TEST(runs_every_collective_in_tiles_of_its_own_size)
{
    run_world(2, call_with_several_tiles, .placement = "01",
              .environment = STRINGS(scratch_text("TUTTI_TLS=self,%s", tl)));
}

/* One team forces the nth algorithm of every collective at once, which saves making one for each.
 * NULL once no collective has so many. */
static const char *tune_for_nth(int nth, int size)
{
    const component_t *list = NULL;
    const char *tune = NULL;
    int count = list_components(TUTTI_KIND_ALGORITHM, &list);

    for (tutti_collective_t form = 0; tutti_collective_name(form); form++) {
        for (int i = 0, seen = 0; i < count; i++) {
            const tutti_algorithm_t *algorithm = (const tutti_algorithm_t *)list[i].descriptor;

            if (!tutti_algorithm_refusal(algorithm, form, size) && seen++ == nth)
                tune = scratch_text("%s%s%s:@%s", tune ? tune : "TUTTI_TUNE=", tune ? "#" : "",
                                    tutti_collective_name(form), algorithm->component.name);
        }
    }
    return tune;
}

static void call_short_and_long(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(), 2);
    exercise_all(tutti_world(), 3001);
}

NETWORK_TEST(runs_every_algorithm)
{
    int nth = 0;

    for (const char *tune; (tune = tune_for_nth(nth, 4)); nth++)
        run_world(4, call_short_and_long, .placement = nth % 2 ? "0100" : "0123",
                  .environment = STRINGS(tune, "TUTTI_TL_SHM_SLOT_SIZE=4k",
                                         scratch_text("TUTTI_TL_%s_SLOT_SIZE=4k", tl),
                                         nth % 3 ? NULL : "TUTTI_SELF_COPY=loopback"));
    EXPECT(nth > 1);
}

static void pass_around(int rank, int size, size_t count)
{
    int32_t *mine = scratch_memory(4 * count + 1), *got = scratch_memory(4 * count + 1);
    int previous = (rank + size - 1) % size;
    tutti_call_t call = {sizeof call, TUTTI_RECV, TUTTI_INT32,   .root = previous,
                         .tag = 7,    .dst = got, .count = count};
    tutti_request_t *request;

    for (size_t i = 0; i < count; i++)
        mine[i] = rank + (int32_t)i;
    EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    EXPECT_OK(tutti_send(tutti_world(), mine, count, TUTTI_INT32, (rank + 1) % size, 7));
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
    for (size_t i = 0; i < count; i++)
        EXPECT_EQUAL(got[i], previous + i);
}

static void send_and_split(int rank, int size, void *argument)
{
    tutti_team_t *part;
    int sum = 0;

    (void)argument;
    for (size_t count = 0; count < 1 << 20; count = 90 * count + 1)
        pass_around(rank, size, count);

    if (rank != 0)
        EXPECT_OK(tutti_send(tutti_world(), &rank, 1, TUTTI_INT32, 0, 8));
    for (int i = 1, got; rank == 0 && i < size; i++, sum += got)
        EXPECT_OK(tutti_recv(tutti_world(), &got, 1, TUTTI_INT32, TUTTI_ANY_PEER, 8));
    EXPECT_EQUAL(sum, rank == 0 ? size * (size - 1) / 2 : 0);

    EXPECT_OK(tutti_team_split(tutti_world(), rank % 2, -rank, &part));
    exercise_all(part, 100);
    exercise_all(tutti_world(), 100);
    EXPECT_OK(tutti_team_destroy(part));
}

NETWORK_TEST(sends_receives_and_splits)
{
    run_on_each_shape(send_and_split, NULL);
}
