/* Handles that a driver will not open, or opens only in its own way; and one cache for all teams.
 */
#include <sys/prctl.h>

#include "buffers.h"
#include "team/team.h"

enum { COUNT = 300000 };

static void sum_thrice(tutti_team_t *team, const vendor_t *vendor, int rank, int size)
{
    for (int i = 0; i < 3; i++) {
        tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);

        EXPECT_OK(tutti_call(team, &call));
        sum_expect(vendor, call.dst, COUNT, size);
    }
}

static void see_one_device(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);

    vendor->controls()->hide(!rank);
    sum_thrice(team, vendor, rank, size);
    EXPECT_EQUAL(vendor->controls()->counters().handles_opened, 0);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(sharing, ranks_that_see_only_their_own_devices_stage_and_warn_once)
{
    require_stand_in(vendor);

    const outcome_t *outcomes = run_ranks(2, see_one_device, (void *)vendor);
    for (int rank = 0; rank < 2; rank++) {
        const char *warning = strstr(outcomes[rank].err, "by way of the host");

        EXPECT(warning && !strstr(warning + 1, "by way of the host"));
    }
}

static void open_intels_way(int rank, int size, void *argument)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_ZE);
    tutti_team_t *team = join_on_device(vendor, rank, NULL);

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* as those drivers do */
    ranks_meet();
    sum_thrice(team, vendor, rank, size);
    EXPECT_EQUAL(vendor->controls()->counters().handles_open > 0, argument != NULL);
    EXPECT_OK(tutti_finalize());
}

static void run_intels_way(const char *setting, bool maps)
{
    require_devices(vendor_of(TUTTI_MEMORY_ZE), 1);
    require_stand_in(vendor_of(TUTTI_MEMORY_ZE));
    run_ranks(2, open_intels_way, maps ? (void *)setting : NULL, STRINGS(setting));
}

TEST(sharing_ze, a_handle_with_a_pid_is_opened_unchanged)
{
    run_intels_way("STAND_IN_IPC=pid", true);
}

TEST(sharing_ze, a_handle_of_an_unknown_layout_is_not_opened)
{
    run_intels_way("STAND_IN_IPC=strange", false);
}

TEST(sharing_ze, a_handle_of_half_an_allocation_is_not_used)
{
    run_intels_way("STAND_IN_IPC=half", false);
}

/* ---- Two teams ---- */

static void leave_one_idle(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *busy = join_on_device(vendor, rank, NULL), *idle;
    int32_t *kept = ramp_upload(vendor, COUNT, rank), *freed = ramp_upload(vendor, COUNT, rank);

    (void)size;
    EXPECT_OK(tutti_team_split(busy, 0, rank, &idle));
    ramp_broadcast(idle, vendor, kept, COUNT, 0);
    ramp_broadcast(idle, vendor, freed, COUNT, 0);
    ramp_broadcast(busy, vendor, kept, COUNT, 0);
    EXPECT_EQUAL(statistics_of(busy).misses, 0);
    EXPECT_EQUAL(statistics_of(busy).entries, 2 * rank);

    /* The busy team has never carried a handle, and still passes the news on. */
    vendor->release(freed);
    for (int i = 0; i < 4; i++)
        ramp_broadcast(busy, vendor, kept, COUNT, 0);
    EXPECT_EQUAL(statistics_of(idle).entries, rank);

    vendor->release(kept);
    kept = ramp_upload(vendor, COUNT, 7 + rank);
    ramp_broadcast(busy, vendor, kept, COUNT, 7);
    EXPECT_EQUAL(statistics_of(busy).entries, rank);
    EXPECT_EQUAL(statistics_of(busy).bytes > 0, rank);

    EXPECT_OK(tutti_team_destroy(idle));
    ramp_broadcast(busy, vendor, kept, COUNT, 7);
    EXPECT_EQUAL(statistics_of(busy).misses, rank);
    EXPECT_OK(tutti_finalize());
    EXPECT(real_drivers() || vendor->controls()->counters().handles_open == 0);
}

DEVICE_TEST(sharing, an_idle_team_keeps_no_freed_memory_mapped)
{
    run_ranks(2, leave_one_idle, (void *)vendor);
}

/* Rank 1's device has yet to read a mapping when the team that made it goes. */
static void outlive_the_mapper(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *reader = join_on_device(vendor, rank, NULL), *mapper;
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    tutti_request_t *request;

    (void)size;
    EXPECT_OK(tutti_team_split(reader, 0, rank, &mapper));
    ramp_broadcast(mapper, vendor, call.dst, COUNT, 0);
    call.collective = TUTTI_BCAST;
    EXPECT_OK(tutti_post(reader, &call, &request));
    while (statistics_of(reader).hits == 0 && tutti_request_test(request) == TUTTI_IN_PROGRESS)
        continue;
    EXPECT_OK(tutti_team_destroy(mapper));
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
    ramp_expect(vendor, call.dst, COUNT, 0, 1);
    EXPECT_EQUAL(vendor->controls()->counters().handles_open, 0);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(sharing, a_mapping_in_use_outlives_the_team_that_made_it)
{
    require_stand_in(vendor);
    run_ranks(2, outlive_the_mapper, (void *)vendor);
}

/* ---- An MC that blocks as it unmaps ---- */

static const tutti_mc_t *real_mc;
static tutti_team_t *other_team;

static void ask_the_other_team(void *context, void *base, size_t bytes)
{
    EXPECT_EQUAL(statistics_of(other_team).entries, 0); /* which needs the cache's lock */
    other_team = NULL;
    real_mc->unimport_memory(context, base, bytes);
}

static void unmap_slowly(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("ipc_cache_size=0"));
    device_context_t *device = team_of(team)->engine.interpreter.memory->contexts.host.next;
    tutti_mc_t mc = *(real_mc = device->mc);

    (void)size;
    EXPECT_OK(tutti_team_split(team, 0, rank, &other_team));
    mc.unimport_memory = ask_the_other_team;
    device->mc = &mc;
    ramp_broadcast(team, vendor, ramp_upload(vendor, COUNT, rank), COUNT, 0);
    EXPECT_EQUAL(other_team == NULL, rank == 1);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(sharing, a_team_that_unmaps_holds_up_no_other)
{
    run_ranks(2, unmap_slowly, (void *)vendor);
}
