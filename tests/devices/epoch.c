/* The turn of an epoch, where handle caches are known to hang, leak or go stale. EPOCH_STEPS sets
 * the number of steps before it. */
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "buffers.h"

static const size_t buckets[] = {70000, 1000, 33333, 4096, 250, 16000};
enum { BUCKETS = COUNT_OF(buckets), SETTLED_AFTER = 20 };

static bool is_ordered;

static void step(tutti_team_t *team, const vendor_t *vendor, int number)
{
    int rank = tutti_team_rank(team), size = tutti_team_size(team);
    tutti_request_t *requests[BUCKETS];
    int32_t *gradients[BUCKETS];

    for (int i = 0; i < BUCKETS; i++) {
        gradients[i] = ramp_upload(vendor, buckets[i], rank + number + i);

        tutti_call_t call = sum_of(gradients[i], buckets[i]);
        EXPECT_OK(tutti_post(team, &call, &requests[i]));
    }
    for (int i = 0; i < BUCKETS; i++) {
        EXPECT_OK(tutti_request_wait(requests[i]));
        EXPECT_OK(tutti_request_free(requests[i]));
        ramp_expect(vendor, gradients[i], buckets[i], size * (size - 1) / 2 + size * (number + i),
                    size);
        vendor->release(gradients[i]);
    }
}

/* As a data loader's worker: it finds the team closed to it, and must leave the parent's alone. */
static void fork_worker(tutti_team_t *team)
{
    pid_t worker = fork();
    int status;

    if (worker == 0)
        _exit(tutti_barrier(team) == TUTTI_ERR_STATE ? 0 : 1);
    EXPECT(waitpid(worker, &status, 0) == worker && status == 0);
}

static void validate(tutti_team_t *team, const vendor_t *vendor, int round)
{
    int rank = tutti_team_rank(team), size = tutti_team_size(team);
    int32_t *loss = ramp_upload(vendor, 1, round + rank);
    int32_t *weights = ramp_upload(vendor, 1024, round * (rank + 1));

    EXPECT_OK(tutti_allreduce(team, loss, loss, 1, TUTTI_INT32, TUTTI_MAX));
    EXPECT_OK(tutti_bcast(team, weights, 1024, TUTTI_FLOAT32, 0));
    if (is_ordered)
        vendor->synchronise(NULL);
    ramp_expect(vendor, loss, 1, round + size - 1, 1);
    ramp_expect(vendor, weights, 1024, round, 1);
    vendor->release(loss);
    vendor->release(weights);
}

static void train(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    const char *wanted = getenv("EPOCH_STEPS");
    int steps = wanted ? (int)strtol(wanted, NULL, 10) : 200, descriptors = 0;
    tutti_team_t *team =
        (is_ordered ? join_ordered : join_on_device)(vendor, rank, STRINGS("ipc_cache_entries=8"));
    const stand_in_t *controls = vendor->controls();
    stand_in_counters_t settled = {0};

    for (int number = 0; number < steps + 10; number++) {
        if (number == SETTLED_AFTER) {
            descriptors = count_descriptors();
            settled = controls ? controls->counters() : settled;
        }
        if (number == steps && rank == 0)
            poll(NULL, 0, 700); /* far past the point at which the others ask after it */
        step(team, vendor, number);
    }
    EXPECT_EQUAL(count_descriptors(), descriptors);
    fork_worker(team);
    for (int round = 0; round < 50; round++)
        validate(team, vendor, round);

    tutti_ipc_statistics_t cache = statistics_of(team);
    EXPECT(cache.entries <= 8);
    EXPECT(is_ordered ? cache.misses == 0
                      : cache.evictions + cache.invalidations >= (uint64_t)steps);
    EXPECT(count_descriptors() <= descriptors);
    if (controls) {
        stand_in_counters_t now = controls->counters();

        EXPECT(now.handles_open <= 8 && now.peak_handles_open <= 8 + 2 * (size - 1));
        EXPECT_EQUAL(now.device_bytes, settled.device_bytes);
        EXPECT_EQUAL(now.pinned_bytes, settled.pinned_bytes);
        EXPECT(now.events <= settled.events + BUCKETS);
        EXPECT_EQUAL(now.stale_uses, 0);
    }
    EXPECT_OK(tutti_finalize());
    EXPECT(!controls || controls->counters().handles_open == 0);
}

static void turn(const vendor_t *vendor, bool ordered)
{
    is_ordered = ordered;
    run_ranks(3, train, (void *)vendor, .deadline = getenv("EPOCH_STEPS") ? 3600 : 120);
}

DEVICE_TEST(epoch, turns_with_right_results_and_flat_resources)
{
    turn(vendor, false);
}

TEST(epoch_cuda, turns_on_a_stream_ordered_team)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_CUDA);

    require_devices(vendor, 1);
    turn(vendor, true);
}
