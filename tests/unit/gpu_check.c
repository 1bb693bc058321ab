/* contrib/gpu-check, as far as it goes without a GPU. */
#include <unistd.h>

#include "harness/devices.h"

#define GPU_CHECK (SOURCE_DIR "/contrib/gpu-check")
#define NO_GPU "CUDA_VISIBLE_DEVICES=-1", "ZE_ENABLE_ALT_DRIVERS=/nowhere"

/* The probe is built without a sanitizer, and so cannot load a stand-in that has one. */
static void require_plain_stand_in(const vendor_t *vendor)
{
    require_stand_in(vendor);
    if (SANITIZED)
        test_skip("the probe of gpu-check cannot load a stand-in that has a sanitizer");
}

/* A build folder whose command is this build's. */
static const char *build_option(void)
{
    EXPECT_EQUAL(symlink(TUTTI_COMMAND, scratch_text("%s/tutti", scratch_directory())), 0);
    return scratch_text("--build=%s", scratch_directory());
}

static outcome_t check_stand_in(const vendor_t *vendor, const char *const *options)
{
    const char *arguments[16] = {"env", NO_GPU, "STAND_IN_DEVICES=1"}, **next = arguments + 4;

    for (const char *const *entry = driver_environment(vendor); *entry; entry++)
        *next++ = *entry;
    *next++ = GPU_CHECK;
    while (*options)
        *next++ = *options++;
    return run_command(arguments);
}

TEST(gpu_check, says_that_there_is_no_gpu)
{
    outcome_t check = run_command(STRINGS(GPU_CHECK, build_option()), STRINGS(NO_GPU));

    EXPECT_EXIT(check, 3);
    EXPECT_CONTAINS(check.err, "there is no GPU here");
    EXPECT_TEXT(check.out, "");
}

TEST(gpu_check, refuses_bad_arguments)
{
    for (const char *const *bad =
             STRINGS("--fast", "--only=bench,tea", "--only=,", "--seconds=1m", "--part=4",
                     "--bundle", "--bundle=/nowhere/bundle", "--peers=gloo");
         *bad; bad++)
        EXPECT_EXIT(run_command(STRINGS(GPU_CHECK, *bad)), 2);
}

DEVICE_TEST(gpu_check, takes_no_stand_in_for_a_gpu)
{
    require_plain_stand_in(vendor);

    outcome_t check = check_stand_in(vendor, STRINGS(build_option()));

    EXPECT_EXIT(check, 3);
    EXPECT_CONTAINS(check.err, scratch_text("%s: the driver is a stand-in", vendor->name));
}

TEST(gpu_check, rehearses_without_a_word_of_hardware)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_ZE);

    require_devices(vendor, 1);
    require_plain_stand_in(vendor);

    outcome_t check = check_stand_in(vendor, STRINGS(build_option(), "--rehearse", "--only=Bench"));

    EXPECT_EXIT(check, 4);
    EXPECT_CONTAINS(check.out, "ze: a STAND-IN driver");
    EXPECT_CONTAINS(check.out, "allreduce is right");
    EXPECT(!strstr(check.out, "hardware") && !strstr(check.out, "PASSED"));
    EXPECT_CONTAINS(read_file(scratch_text("%s/gpu-check/ze-2.csv", scratch_directory())), ",ze\n");
}

TEST(gpu_check, fails_a_step_that_runs_out_of_time)
{
    const vendor_t *vendor = vendors[0];

    require_devices(vendor, 1);
    require_plain_stand_in(vendor);

    outcome_t check = check_stand_in(vendor, STRINGS(build_option(), "--rehearse", "--seconds=1"));

    EXPECT_EXIT(check, 1);
    EXPECT_CONTAINS(check.out, "out of time");
}

/* ---- The bundle ---- */

/* In a mount namespace that hides the checkout and the build, with no build tool on the PATH. */
static const char run_alone[] =
    "cd \"$1\" && mkdir tools && for tool in bash cat dirname env grep gzip lscpu "
    "mkdir mktemp nproc realpath rm sed sh tail tar tee timeout tr true uname unshare; do "
    "ln -s \"$(type -P $tool)\" tools; done && "
    "ln -s \"$(python3 -c 'import os, sys; print(os.path.realpath(sys.executable))')\" "
    "tools/python3 && "
    "mkdir 'a place' && tar -xf bundle.tar.gz -C 'a place' && "
    "mount -t tmpfs none \"$2\" && mount -t tmpfs none \"$3\" && export PATH=$PWD/tools && "
    "{ a\\ place/*/gpu-check 2>&1; echo \"without a GPU: $?\"; } && "
    "{ a\\ place/*/gpu-check --rehearse --part 1 --only first,driver; echo \"part 1: $?\"; } && "
    "{ a\\ place/*/gpu-check --rehearse --part 3; echo \"part 3: $?\"; } && "
    "tar -tf gpu-check-logs.tar.gz";

TEST(gpu_check, writes_a_bundle_that_runs_elsewhere_without_build_tools)
{
    const char *place = scratch_directory();

    require_devices(vendor_of(TUTTI_MEMORY_CUDA), 1);
    require_plain_stand_in(vendor_of(TUTTI_MEMORY_CUDA));
    if (run_command(STRINGS("unshare", "--mount", "--net", "true")).status != 0)
        test_skip("it needs the right to make namespaces");
    EXPECT_EXIT(run_command(STRINGS((SOURCE_DIR "/contrib/gpu/bundle"),
                                    scratch_text("%s/bundle.tar.gz", place), BUILD_DIR),
                            .deadline = 300),
                0);

    outcome_t alone = run_command(
        STRINGS("unshare", "--mount", "bash", "-c", run_alone, "sh", place, BUILD_DIR, SOURCE_DIR),
        STRINGS("CUDA_VISIBLE_DEVICES=-1", "STAND_IN_DEVICES=2", "LD_LIBRARY_PATH", "PYTHON"),
        .deadline = 300);

    EXPECT_EXIT(alone, 0);
    for (const char *const *part =
             STRINGS("there is no GPU here", "without a GPU: 3", "part 1: 4", "part 3: 4",
                     "/cuda-first.log", "/cuda-driver.log", "/cuda-bench.log", "/race.txt");
         *part; part++)
        EXPECT_CONTAINS(alone.out, *part);
}
