/* Under NCCL, a kernel spins on the device until the collective is over. A collective that queues
 * device work behind it never ends, so a team with TUTTI_NO_DEVICE_WORK must queue none. */
#include "base/array.h"
#include "buffers.h"
#include "harness/forcing.h"

static const vendor_t *cuda(void)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_CUDA);

    require_devices(vendor, 1);
    require_stand_in(vendor);
    return vendor;
}

static void stall(int rank, int size, void *argument)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_CUDA);
    tutti_team_t *team = join_beside_device(vendor, rank, STRINGS(argument, "log_level=error"), 0);
    exercise_t allgather = {TUTTI_ALLGATHER, 1000, 0, false, 0, 0};

    (void)size;
    exercise_at(team, allgather, on_device(vendor, true));

    /* The caller's stream is idle, so the call starts, and it is the self-copy that is held up. */
    device_call_t made = device_call_make(team, allgather, on_device(vendor, true));
    stand_in_counters_t before = vendor->controls()->counters();

    made.call.timeout = 0.3;
    ranks_meet();
    vendor->controls()->hold_all();
    EXPECT_ERROR(tutti_call(team, &made.call), TUTTI_ERR_TIMEOUT, "allgather");
    EXPECT_CONTAINS(tutti_last_error(), "whose device has not run the work");

    stand_in_counters_t after = vendor->controls()->counters();
    EXPECT(after.copies[DEVICE_TO_DEVICE] + after.launches >
           before.copies[DEVICE_TO_DEVICE] + before.launches);
    EXPECT_OK(tutti_finalize());
    vendor->controls()->let_go();
    drill_free(&made.drill);
}

TEST(deadlock, a_self_copy_on_the_device_stalls_behind_a_spinning_kernel)
{
    cuda();
    run_ranks(2, stall, "self_copy=mc", OVER_CARD);
    run_ranks(2, stall, "self_copy=ec", OVER_CARD);
}

static void exercise_while_held(tutti_team_t *team, const vendor_t *vendor, exercise_t exercise)
{
    device_call_t made =
        device_call_make(team, exercise, on_device(vendor, exercise.seed % 3 == 0));

    vendor->controls()->hold_all();

    stand_in_counters_t before = vendor->controls()->counters();
    EXPECT_OK(tutti_call(team, &made.call));

    stand_in_counters_t after = vendor->controls()->counters();
    before.calls = after.calls; /* it only asks where the pointers lie */
    assert_memory_equal(&before, &after, sizeof after);
    vendor->controls()->let_go();
    device_call_verify_and_free(&made);
}

static void complete(int rank, int size, void *argument)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_CUDA);
    const tutti_algorithm_t *algorithm;

    (void)argument;
    for (int nth = 0; (algorithm = nth_algorithm(nth)); nth++) {
        tutti_team_t *team = join_beside_device(vendor, rank,
                                                STRINGS(forcing(algorithm),
                                                        nth % 2 ? "self_copy=mc" : "self_copy=ec",
                                                        "scratch_size=64k", "log_level=error"),
                                                TUTTI_NO_DEVICE_WORK);

        for (tutti_collective_t form = 0; tutti_collective_name(form); form++)
            for (int i = 0; i < 4 && !tutti_algorithm_refusal(algorithm, form, size); i++)
                exercise_while_held(
                    team, vendor,
                    (exercise_t){form, i < 2 ? 13 : 6001, i % size, i % 2, 0, (uint32_t)(nth + i)});
        EXPECT_OK(tutti_finalize());
    }
}

TEST(deadlock, under_the_constraint_every_algorithm_completes_with_no_device_work)
{
    cuda();
    run_ranks(3, complete, .environment = OVER_CARD);
    run_ranks(4, complete, .environment = STRINGS(CARDS, "TUTTI_TLS=self,shm,card"),
              .placement = "0011");
}

static void refuse(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_beside_device(vendor, rank, NULL, TUTTI_NO_DEVICE_WORK);
    tutti_call_t call = sum_of(ramp_upload(vendor, 8, 0), 8);

    (void)size;
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_UNSUPPORTED,
                 "may do no device work, and tl/wire does not reach cuda memory");
    exercise_all(team, 1000);
    EXPECT_OK(tutti_finalize());
}

TEST(deadlock, under_the_constraint_memory_that_no_transport_reaches_is_refused)
{
    run_ranks(2, refuse, (void *)cuda(), OVER_WIRE);
}
