/* Bad pointers, failing drivers and failing peers. */
#include <signal.h>
#include <stdatomic.h>

#include "buffers.h"
#include "seed.h"
#include "team/team.h"

enum { COUNT = 3000 };

static void expect_usable(tutti_team_t *team, const vendor_t *vendor)
{
    exercise_at(team, (exercise_t){TUTTI_ALLREDUCE, COUNT, 0, false, 0, 0},
                on_device(vendor, false));
}

static void misuse(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *good = ramp_upload(vendor, MIB, 0), *freed = ramp_upload(vendor, MIB, 0),
            host[4] = {0};
    tutti_call_t call = sum_of(freed, 4);

    (void)size;
    vendor->release(freed);
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID, "has it been freed?");
    EXPECT_ERROR(tutti_send(team, freed, 4, TUTTI_INT32, !rank, 0), TUTTI_ERR_INVALID, "freed");
    call.memory = vendor->memory;
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID, "has it been freed?");
    call.src = call.dst = host;
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID,
                 scratch_text("is not %s memory", vendor->name));

    EXPECT_ERROR(tutti_allreduce(team, good + 1, good + 1, MIB, TUTTI_INT32, TUTTI_SUM),
                 TUTTI_ERR_INVALID, "src is shorter than the count");
    EXPECT_ERROR(tutti_allgather(team, host, good + MIB - 7, 4, TUTTI_INT32), TUTTI_ERR_INVALID,
                 "dst is shorter than the count: it needs 32 bytes");
    EXPECT_ERROR(tutti_recv(team, good, MIB + 1, TUTTI_INT32, !rank, 0), TUTTI_ERR_INVALID,
                 "the buffer is shorter");
    expect_usable(team, vendor);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(pointers, that_are_freed_or_short_are_refused_and_the_team_goes_on)
{
    run_ranks(2, misuse, (void *)vendor);
}

static void use_other_devices(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *local = ramp_upload(vendor, COUNT, 0);

    vendor->use(STAND_IN_ISLAND);
    EXPECT_ERROR(
        tutti_allreduce(team, ramp_upload(vendor, COUNT, 0), local, COUNT, TUTTI_INT32, TUTTI_SUM),
        TUTTI_ERR_INVALID,
        scratch_text("src is on %s device 4, which is unreachable from device %d", vendor->name,
                     rank));
    vendor->use(3);
    EXPECT_OK(tutti_allreduce(team, ramp_upload(vendor, COUNT, rank), local, COUNT, TUTTI_INT32,
                              TUTTI_SUM));
    sum_expect(vendor, local, COUNT, size);
    EXPECT_OK(tutti_finalize());

    tutti_config_t config = TUTTI_CONFIG_INIT;
    config.memory = vendor->memory;
    config.device = rank * 99;
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_INVALID, "99");
}

DEVICE_TEST(pointers, on_another_device_serve_only_if_it_is_within_reach)
{
    require_stand_in(vendor);
    run_ranks(2, use_other_devices, (void *)vendor);
}

/* ---- Driver calls fail in turn: some of them by a seed, or with TEST_EVERYTHING=y each ---- */

typedef struct {
    const vendor_t *vendor;
    _Atomic bool failed; /* in this round, on rank 1 */
    _Atomic bool heard[2];
    char call[64];
    int first, stride;
} injection_t;

/* Goes as far as it can, and ends with a barrier so that no rank misses a late failure. */
static tutti_status_t work(const tutti_config_t *config, int rank, int32_t *memory, int32_t *host)
{
    tutti_status_t status = tutti_init(config);
    tutti_team_t *team = tutti_world();

    if (status == TUTTI_OK)
        status = tutti_allreduce(team, memory, memory, COUNT, TUTTI_INT32, TUTTI_SUM);
    if (status == TUTTI_OK)
        status = tutti_allgather(team, host, rank ? memory : host + 8, 8, TUTTI_INT32);
    if (status == TUTTI_OK)
        status = rank ? tutti_send(team, memory, COUNT, TUTTI_INT32, 0, 0)
                      : tutti_recv(team, memory, COUNT, TUTTI_INT32, 1, 0);
    if (status == TUTTI_OK)
        status = rank ? tutti_recv(team, memory, COUNT, TUTTI_INT32, 0, 0)
                      : tutti_send(team, memory, COUNT, TUTTI_INT32, 1, 0);
    return status == TUTTI_OK ? tutti_barrier(team) : status;
}

static void expect_no_leak(const stand_in_counters_t *before, const stand_in_counters_t *after,
                           const char *call)
{
    EXPECT_THAT(memcmp(&before->device_bytes, &after->device_bytes,
                       offsetof(stand_in_counters_t, queued) -
                           offsetof(stand_in_counters_t, device_bytes)) == 0,
                "something of the driver's has leaked after %s failed", call);
}

/* Nothing depends on a call that gives something back to the driver, so its failure is only logged.
 */
static bool gives_back(const char *call)
{
    return strstr(call, "Free") || strstr(call, "Destroy") || strstr(call, "Close") ||
           strstr(call, "Release") || strstr(call, "Unload") || strstr(call, "Put");
}

static bool staged_instead;

static void watch_for_staging(tutti_log_level_t level, const char *text)
{
    (void)level;
    staged_instead |= strstr(text, "by way of the host") && strstr(text, " gave ");
}

static bool fail_once(injection_t *injection, const tutti_config_t *config, int rank,
                      int32_t *memory, int nth)
{
    const stand_in_t *controls = injection->vendor->controls();
    stand_in_counters_t before = controls->counters();
    int32_t host[24] = {0};
    int descriptors = count_descriptors();

    staged_instead = false;
    controls->fail(NULL, rank == 1 ? nth : 0);

    tutti_status_t status = work(config, rank, memory, host);
    const char *error = scratch_text("%s", tutti_last_error());
    bool mattered = controls->failed() && !gives_back(controls->failed()) && !staged_instead;

    if (tutti_world())
        EXPECT_OK(tutti_finalize());
    if (rank == 1) {
        injection->failed = controls->failed() != NULL;
        snprintf(injection->call, sizeof injection->call, "%s",
                 injection->failed ? controls->failed() : "no call");
    }
    controls->fail(NULL, 0);
    ranks_meet();

    bool failed = injection->failed;
    if (status != TUTTI_OK) {
        EXPECT_CONTAINS(error, injection->vendor->failure);
        EXPECT_CONTAINS(error, "rank 1");
    }
    injection->heard[rank] = status != TUTTI_OK;

    stand_in_counters_t after = controls->counters();
    expect_no_leak(&before, &after, injection->call);
    EXPECT(nth == 0 || count_descriptors() == descriptors);
    ranks_meet();
    EXPECT_THAT(injection->heard[0] == injection->heard[1], "one rank alone heard of %s",
                injection->call);
    EXPECT_THAT(!mattered || status != TUTTI_OK, "%s failed, and nobody heard of it",
                injection->call);
    ranks_meet();
    return failed;
}

static void fail_in_turn(int rank, int size, void *argument)
{
    injection_t *injection = argument;
    tutti_config_t config = TUTTI_CONFIG_INIT;
    int nth = injection->first;

    (void)size;
    use_device_for_rank(injection->vendor, rank);
    tutti_set_log_sink(watch_for_staging);
    config.settings = STRINGS("log_level=info");
    config.device_context = injection->vendor->context();

    int32_t *memory = ramp_upload(injection->vendor, COUNT, 0);
    EXPECT(!fail_once(injection, &config, rank, memory, 0));
    while (fail_once(injection, &config, rank, memory, nth))
        nth += injection->stride;
    EXPECT(nth > 30);
}

DEVICE_TEST(drivers, every_rank_hears_of_a_call_that_fails_and_nothing_leaks)
{
    injection_t *injection = scratch_shared(sizeof *injection);

    require_stand_in(vendor);
    injection->vendor = vendor;
    injection->stride = getenv("TEST_EVERYTHING") ? 1 : 11;
    injection->first = 1 + (int)(sample_seed() % (uint64_t)injection->stride);
    run_ranks(2, fail_in_turn, injection, .deadline = 600);
    run_ranks(2, fail_in_turn, injection, OVER_WIRE, .deadline = 600);
}

/* ---- Peers ---- */

static void differ(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), rank == 2 ? COUNT - 1 : COUNT);

    (void)size;
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_MISMATCH, "rank 2");
    EXPECT_ERROR(tutti_team_synchronize(team), TUTTI_ERR_MISMATCH, "rank 2");
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(peers, that_make_another_call_are_named)
{
    run_ranks(3, differ, (void *)vendor);
    run_ranks(3, differ, (void *)vendor, OVER_WIRE);
}

static void die(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(vendor, MIB, rank), MIB);
    tutti_request_t *request;

    (void)size;
    if (rank == 1) {
        EXPECT_OK(tutti_post(team, &call, &request));
        for (int i = 0; i < 20; i++)
            tutti_request_test(request);
        raise(SIGKILL);
    }
    EXPECT_ERROR(tutti_call(team, &call) ?: tutti_barrier(team), TUTTI_ERR_PEER_LOST, "rank 1");
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(peers, that_die_with_buffers_lent_are_named)
{
    run_ranks(3, die, (void *)vendor, .may_die = 1 << 1);
}

/* The root lends its buffer, gives up, and writes to it before rank 1 has read it. */
static void withdraw(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team =
        join_on_device(vendor, rank, STRINGS("tune=bcast:@tree", "algorithm.bcast.tree.radix=2"));
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    int32_t *other = ramp_upload(vendor, COUNT, 77);
    tutti_request_t *request = NULL;

    (void)size;
    call.collective = TUTTI_BCAST;
    EXPECT_OK(tutti_call(team, &call));
    if (rank > 0) { /* it gets past its stream, and so is in the call, before anything is lent */
        EXPECT_OK(tutti_post(team, &call, &request));
        for (int i = 0; i < 100; i++)
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    }
    ranks_meet();
    if (rank == 0) {
        EXPECT_OK(tutti_post(team, &call, &request));
        for (int i = 0; i < 100; i++)
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        EXPECT_OK(tutti_team_abort(team));
        device_copy(vendor, call.dst, other, COUNT * sizeof *other);
    }
    ranks_meet();
    EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_ABORTED, "rank 0");
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(peers, that_take_a_lent_buffer_back_fail_its_readers_and_theirs)
{
    require_stand_in(vendor);
    run_ranks(2, withdraw, (void *)vendor);
    run_ranks(4, withdraw, (void *)vendor); /* one rank would pass the bytes on */
}

/* ---- A handle that is no longer good when it is imported ---- */

static const tutti_mc_t *real_mc;
static bool exported, exporter_aborts;

static tutti_status_t export_and_say_so(void *context, const tutti_allocation_t *allocation,
                                        tutti_ipc_handle_t *handle)
{
    exported = true;
    return real_mc->export_memory(context, allocation, handle);
}

static tutti_status_t import_too_late(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                                      void **base)
{
    (void)context, (void)handle, (void)bytes, (void)base;
    ranks_meet();
    return tutti_fail(TUTTI_ERR_SYSTEM, "the handle is invalid");
}

static void outlive_a_handle(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=off"));
    device_context_t *device = team_of(team)->engine.interpreter.memory->contexts.host.next;
    tutti_mc_t mc = *(real_mc = device->mc);
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    tutti_request_t *request;

    (void)size;
    mc.export_memory = export_and_say_so;
    mc.import_memory = import_too_late;
    device->mc = &mc;
    call.collective = TUTTI_BCAST;
    EXPECT_OK(tutti_post(team, &call, &request));
    if (rank == 0) {
        while (!exported)
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        if (exporter_aborts)
            EXPECT_OK(tutti_team_abort(team));
        ranks_meet();
    }
    if (exporter_aborts) {
        EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_ABORTED, "rank 0 has aborted");
    } else {
        EXPECT_OK(tutti_request_wait(request));
        ramp_expect(vendor, call.dst, COUNT, 0, 1);
    }
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(peers, whose_handle_cannot_be_imported_send_the_bytes_or_are_named)
{
    exporter_aborts = false;
    run_ranks(2, outlive_a_handle, (void *)vendor);
    exporter_aborts = true;
    run_ranks(2, outlive_a_handle, (void *)vendor);
}
