/* `tutti bench` and `tutti tune` on device memory. */
#include "harness/devices.h"

#define ONCE "-n", "1", "-w", "0"
#define run_on_devices(vendor, ranks, ...)                                                         \
    run_command(STRINGS(TUTTI_COMMAND, "run", "-n", ranks, TUTTI_COMMAND, __VA_ARGS__, "--memory", \
                        (vendor)->name),                                                           \
                .environment = driver_environment(vendor))

/* One for each way to lay the buffers out. */
DEVICE_TEST(bench, checks_results_on_devices)
{
    for (const char *const *name =
             STRINGS("allreduce", "allgatherv", "reduce_scatter", "alltoall", "bcast", "sendrecv");
         *name; name++) {
        outcome_t bench = run_on_devices(vendor, "2", "bench", *name, "-b", "0", "-e", "100K", "-i",
                                         "50001", ONCE);

        EXPECT_EXIT(bench, 0);
        EXPECT_CONTAINS(bench.out, scratch_text("# In %s memory", vendor->name));
        EXPECT_CONTAINS(bench.out, "Out of bounds values : 0 OK");
    }
}

DEVICE_TEST(bench, names_the_memory_in_records)
{
    const char *path = scratch_text("%s/results.json", scratch_directory());
    outcome_t bench =
        run_on_devices(vendor, "1", "bench", "allreduce", "-e", "8", "--csv", "-J", path, ONCE);

    EXPECT_EXIT(bench, 0);
    EXPECT_CONTAINS(bench.out, scratch_text(",0,%s\n", vendor->name));
    EXPECT_CONTAINS(read_file(path), scratch_text("\"memory\": \"%s\"", vendor->name));
}

/* Only buffers on devices are lent by IPC, and the cache speaks only of what it has opened. */
DEVICE_TEST(bench, really_runs_on_devices)
{
    setenv("TUTTI_LOG_LEVEL", "info", true);

    outcome_t bench = run_on_devices(vendor, "2", "bench", "allreduce", "-b", "1M", "-e1M", ONCE);

    unsetenv("TUTTI_LOG_LEVEL");
    EXPECT_EXIT(bench, 0);
    EXPECT_CONTAINS(bench.err, "rank 1's IPC handle cache had");
}

DEVICE_TEST(bench, says_that_there_is_no_device)
{
    require_stand_in(vendor);
    setenv("STAND_IN_DEVICES", "0", true);

    outcome_t bench = run_on_devices(vendor, "2", "bench", "allreduce");

    unsetenv("STAND_IN_DEVICES");
    EXPECT_EXIT(bench, 1);
    EXPECT_CONTAINS(bench.err, scratch_text("cannot use %s memory", vendor->name));
    EXPECT_CONTAINS(bench.err, "no device");
}

TEST(bench_devices, says_that_no_component_serves_the_memory)
{
    outcome_t bench = run_command(STRINGS(TUTTI_COMMAND, "bench", "allreduce", "-m", " CUDA "),
                                  .environment = STRINGS("TUTTI_MCS=cpu"));

    EXPECT_EXIT(bench, 1);
    EXPECT_CONTAINS(bench.err, "no MC serves cuda memory");
    EXPECT_TEXT(bench.out, "");
}

DEVICE_TEST(tuner, measures_on_devices)
{
    const char *path = scratch_text("%s/tuned.cfg", scratch_directory());
    outcome_t tune = run_on_devices(vendor, "2", "tune", "allreduce", "barrier", "-b", "4K", "-e",
                                    "4K", "-t", "200ms", "-o", path);

    EXPECT_EXIT(tune, 0);
    EXPECT_CONTAINS(read_file(path), scratch_text(", in %s memory", vendor->name));
    EXPECT(!strstr(read_file(path), "k:host:"));
}
