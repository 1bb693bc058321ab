/* The life of teams on devices: several at once, split, shrunk, on threads, and cut short. */
#include <pthread.h>
#include <signal.h>

#include "buffers.h"

enum { COUNT = 40001, THREADS = 3 };

static void exercise_each(tutti_team_t *team, const vendor_t *vendor)
{
    for (int i = 0; i < COLLECTIVE_KINDS; i++)
        exercise_at(team,
                    (exercise_t){nth_collective(i), COUNT, i % tutti_team_size(team), i % 2, 0,
                                 (uint32_t)i},
                    on_device(vendor, i % 3 == 0));
}

/* Each rank waits first for the team that its neighbour waits for last. */
static void cross(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *teams[2] = {join_on_device(vendor, rank, NULL)};
    tutti_request_t *requests[2];
    tutti_call_t calls[2];

    EXPECT_OK(tutti_team_split(teams[0], 0, -rank, &teams[1]));
    for (int round = 0; round < 4; round++) {
        for (int i = 0, which = rank % 2; i < 2; i++, which = !which) {
            calls[which] = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
            EXPECT_OK(tutti_post(teams[which], &calls[which], &requests[which]));
        }
        for (int i = 0, which = rank % 2; i < 2; i++, which = !which) {
            EXPECT_OK(tutti_request_wait(requests[which]));
            EXPECT_OK(tutti_request_free(requests[which]));
            sum_expect(vendor, calls[which].dst, COUNT, size);
        }
        vendor->release(calls[round % 2].dst);
        vendor->release(calls[!(round % 2)].dst);
    }
    exercise_each(teams[1], vendor);
    EXPECT_OK(tutti_team_destroy(teams[1]));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(teams, run_side_by_side_also_when_strict_and_with_a_progress_thread)
{
    run_ranks(3, cross, (void *)vendor);
    run_ranks(3, cross, (void *)vendor, STRINGS("TUTTI_CHECK=strict", "TUTTI_PROGRESS_THREAD=y"));
}

static void keep_left(const void *left, void *right, size_t count, void *context)
{
    (void)context;
    memcpy(right, left, count * sizeof(float));
}

static void fold_by_a_users_op(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    tutti_user_op_t description = {.size = sizeof description, .function = keep_left};

    (void)size;
    EXPECT_OK(tutti_op_create(&description, &call.op));
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_UNSUPPORTED, "host");
    EXPECT_OK(tutti_op_destroy(call.op));
    exercise_each(team, vendor);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(teams, refuse_a_users_op_on_a_device_and_go_on)
{
    run_ranks(2, fold_by_a_users_op, (void *)vendor);
}

static void survive(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL), *survivors;
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);

    (void)size;
    EXPECT_OK(tutti_call(team, &call));
    ranks_meet();
    if (rank == 1)
        raise(SIGKILL);
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_PEER_LOST, "rank 1");
    EXPECT_OK(tutti_team_shrink(team, &survivors));
    exercise_each(survivors, vendor);
    EXPECT(statistics_of(survivors).misses > 0);
    EXPECT_OK(tutti_team_destroy(survivors));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(teams, go_on_without_a_rank_whose_memory_they_had_mapped)
{
    run_ranks(3, survive, (void *)vendor, .may_die = 1 << 1);
}

typedef struct {
    const vendor_t *vendor;
    const tutti_id_t *id;
    int rank;
} thread_rank_t;

static void *run_member(void *argument)
{
    const thread_rank_t *member = argument;
    const vendor_t *vendor = member->vendor;
    tutti_config_t config = TUTTI_CONFIG_INIT;
    tutti_team_t *team;

    config.memory = vendor->memory;
    config.device = use_device_for_rank(vendor, member->rank);
    config.device_context = vendor->context();
    EXPECT_OK(tutti_team_create(&config, member->id, member->rank, THREADS, &team));

    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, member->rank), COUNT);
    EXPECT_OK(tutti_call(team, &call));
    sum_expect(vendor, call.dst, COUNT, THREADS);
    EXPECT_OK(tutti_team_destroy(team));
    return NULL;
}

static void run_threads(int rank, int size, void *vendor)
{
    thread_rank_t members[THREADS];
    pthread_t threads[THREADS];
    tutti_id_t id;

    (void)size;
    use_device_for_rank(vendor, rank);
    EXPECT_OK(tutti_id_create(&id));
    for (int i = 0; i < THREADS; i++) {
        members[i] = (thread_rank_t){vendor, &id, i};
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, run_member, &members[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

DEVICE_TEST(teams, may_have_threads_of_one_process_for_ranks)
{
    run_ranks(1, run_threads, (void *)vendor);
}

/* Rank 0 leaves after more and more polls, with a collective and a long message under way. */
static void cut_short(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;

    (void)size;
    use_device_for_rank(vendor, rank);

    tutti_call_t calls[] = {sum_of(ramp_upload(vendor, COUNT, rank), COUNT),
                            sum_of(ramp_upload(vendor, 2 * MIB, rank), 2 * MIB)};
    stand_in_counters_t before = vendor->controls()->counters();

    calls[1].collective = rank ? TUTTI_SEND : TUTTI_RECV;
    calls[1].root = !rank;
    calls[0].stream = calls[1].stream = vendor->stream_create();
    for (int polls = 0; polls < 10; polls = 2 * polls + 1) {
        tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=off"));
        tutti_request_t *requests[2];

        for (int i = 0; i < 2; i++)
            EXPECT_OK(tutti_post(team, &calls[i], &requests[i]));
        ranks_meet();
        for (int i = 0; i < polls; i++)
            tutti_request_test(requests[0]);
        if (rank == 1)
            EXPECT(tutti_team_synchronize(team) != TUTTI_ERR_TIMEOUT);
        EXPECT_OK(tutti_finalize());
        for (int i = 0; i < 2; i++)
            EXPECT_OK(tutti_request_free(requests[i]));

        stand_in_counters_t after = vendor->controls()->counters();
        EXPECT_EQUAL(after.device_bytes, before.device_bytes);
        EXPECT_EQUAL(after.pinned_bytes, before.pinned_bytes);
        EXPECT_EQUAL(after.handles_open, before.handles_open);
        EXPECT_EQUAL(after.events, before.events);
        ranks_meet();
    }
    vendor->synchronise(calls[0].stream);
    vendor->stream_destroy(calls[0].stream);
}

DEVICE_TEST(teams, that_are_destroyed_with_requests_running_leak_nothing)
{
    require_stand_in(vendor);
    run_ranks(2, cut_short, (void *)vendor);
    run_ranks(2, cut_short, (void *)vendor, OVER_WIRE);
}
