/* What is particular to Level Zero: its loader, its kinds of driver, and the SPIR-V. */
#include "../../components/ec/ze/options.h"
#include "harness/device_ze.h"
#include "subject.h"

#include <dlfcn.h>
#include <unistd.h>

#define POCL_VENDORS SOURCE_DIR "/build-pocl/etc/OpenCL/vendors"
#define EC_SUITE (BUILD_DIR "/tests/conformance/ec")

static const char *const spirv_files[] = {BUILD_DIR "/components/ec/ze/basic.spv",
                                          BUILD_DIR "/components/ec/ze/float64.spv"};

#define STAND_IN_TEST(name, ...)                                                                   \
    static void name(int rank, int size, void *argument);                                          \
    TEST(ze, name)                                                                                 \
    {                                                                                              \
        require_stand_in(&ze_vendor);                                                              \
        run_ranks(1, name, .environment = STRINGS(__VA_ARGS__));                                   \
    }                                                                                              \
    static void name(int rank __attribute__((unused)), int size __attribute__((unused)),           \
                     void *argument __attribute__((unused)))

static int64_t driver_calls(void)
{
    return ze_vendor.controls()->counters().calls;
}

static tutti_allocation_t classify(const subject_t *subject, const void *pointer)
{
    tutti_allocation_t allocation = {0};

    EXPECT_OK(subject->mc->classify(subject->mc_context, pointer, &allocation));
    return allocation;
}

/* ---- The loader ---- */

STAND_IN_TEST(the_validation_layer_refuses_bad_calls_before_the_driver_sees_them, NULL)
{
    ze_host_mem_alloc_desc_t host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory;

    ze_vendor.use(0);

    int64_t before = driver_calls();

    EXPECT_EQUAL(ZE_SYMBOL(zeMemFree)(NULL, &memory), ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
    EXPECT_EQUAL(ZE_SYMBOL(zeMemAllocHost)(ze_vendor.context(), &host, 0, 64, &memory),
                 ZE_RESULT_ERROR_UNSUPPORTED_SIZE);
    EXPECT_EQUAL(driver_calls(), before);
    ze_vendor.release(ze_vendor.allocate(TUTTI_RESIDENCE_PINNED, 1));
    EXPECT_EQUAL(driver_calls(), before + 2);
}

STAND_IN_TEST(classify_neither_loads_nor_starts_the_loader, NULL)
{
    subject_t subject = open_subject(TUTTI_KIND_EC, "ze", NULL);

    EXPECT_EQUAL(classify(&subject, &subject).residence, TUTTI_RESIDENCE_HOST);
    EXPECT(!dlopen("libze_loader.so.1", RTLD_NOW | RTLD_NOLOAD));
    EXPECT(ze_vendor.load());
    EXPECT_EQUAL(classify(&subject, &subject).residence, TUTTI_RESIDENCE_HOST);
    EXPECT_EQUAL(driver_calls(), 0);
    ze_vendor.use(2);

    void *memory = ze_vendor.allocate(TUTTI_RESIDENCE_DEVICE, 100);

    EXPECT_EQUAL(classify(&subject, memory).device, 2);
    ze_vendor.release(memory);
    close_subject(&subject);
    EXPECT_EQUAL(ze_vendor.controls()->counters().contexts, 1);
}

/* ---- Kinds of device and driver ---- */

STAND_IN_TEST(memory_of_a_tile_belongs_to_its_device, NULL)
{
    ze_device_mem_alloc_desc_t description = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    subject_t subject = subject_on_device(&ze_vendor, TUTTI_KIND_MC, 3);
    ze_device_handle_t tile;
    void *memory;

    EXPECT_ZE(zeDeviceGetSubDevices, current_ze_device(), &(uint32_t){1}, &tile);
    EXPECT_ZE(zeMemAllocDevice, ze_vendor.context(), &description, 64, 64, tile, &memory);
    EXPECT_EQUAL(classify(&subject, memory).device, 3);
    ze_vendor.release(memory);
    close_subject(&subject);
}

STAND_IN_TEST(a_device_without_float64_lacks_just_those_datatypes, "STAND_IN_FLOAT64=n")
{
    subject_t subject = subject_on_device(&ze_vendor, TUTTI_KIND_EC, 0);

    for (tutti_dtype_t dtype = 0; tutti_dtype_name(dtype); dtype++) {
        tutti_op_t op = tutti_op_fits(TUTTI_SUM, dtype) ? TUTTI_SUM : TUTTI_MINLOC;

        EXPECT_EQUAL(subject.ec->kernel(subject.ec_context, dtype, op) == NULL,
                     dtype == TUTTI_FLOAT64 || dtype == TUTTI_COMPLEX128 ||
                         dtype == TUTTI_FLOAT64_INT32);
    }
    close_subject(&subject);
}

static void export_often(void)
{
    subject_t subject = subject_on_device(&ze_vendor, TUTTI_KIND_MC, 0);
    void *memory = ze_vendor.allocate(TUTTI_RESIDENCE_DEVICE, 4096);
    tutti_allocation_t allocation = classify(&subject, memory);
    int before = count_descriptors();

    for (int i = 0; i < 10; i++) {
        tutti_ipc_handle_t handle;

        EXPECT_OK(subject.mc->export_memory(subject.mc_context, &allocation, &handle));
        EXPECT_EQUAL(close(handle.descriptor), 0);
        EXPECT_EQUAL(count_descriptors(), before);
    }
    ze_vendor.release(memory);
    close_subject(&subject);
}

STAND_IN_TEST(export_leaves_open_the_descriptor_that_a_driver_keeps, NULL)
{
    export_often();
}

STAND_IN_TEST(export_closes_the_descriptors_that_a_driver_hands_over, "STAND_IN_IPC=fresh")
{
    export_often();
}

STAND_IN_TEST(a_freed_piece_of_a_pool_is_unknown, NULL)
{
    subject_t subject = subject_on_device(&ze_vendor, TUTTI_KIND_MC, 0);
    void *memory = ze_vendor.allocate(TUTTI_RESIDENCE_DEVICE, 4096);

    ze_vendor.release(memory);
    EXPECT_EQUAL(classify(&subject, memory).residence, TUTTI_RESIDENCE_HOST);
    close_subject(&subject);
}

/* That loader aborts in zeDriverGet. */
STAND_IN_TEST(a_loader_that_has_it_is_started_by_init_drivers, NULL)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    putenv((char *)driver_environment(&ze_vendor)[0]);
    EXPECT_THAT(dlopen(IN_BUILD("tests/mocks/ze/late/.libs/libze_loader.so.1"), RTLD_NOW), "%s",
                dlerror());
    config.memory = TUTTI_MEMORY_ZE;
    config.device = 1;
    EXPECT_OK(tutti_init(&config));
    EXPECT_OK(tutti_finalize());
}

/* The stand-in aborts if an event is reset, signalled again or destroyed too early. */
STAND_IN_TEST(events_of_a_busy_stream_are_reused_only_once_it_moves, NULL)
{
    subject_t subject = subject_on_device(&ze_vendor, TUTTI_KIND_MC, 0);
    const stand_in_t *controls = ze_vendor.controls();
    void *stream = ze_vendor.stream_create(), *mark;
    int64_t after_first_round = 0;

    for (int round = 0; round < 3; round++) {
        controls->hold(stream);
        for (int i = 0; i < 100; i++) {
            EXPECT_OK(subject.mc->device.mark(subject.mc_context, stream, &mark));
            EXPECT_STATUS(subject.mc->device.passed(subject.mc_context, mark), TUTTI_IN_PROGRESS);
            subject.mc->device.unmark(subject.mc_context, mark);
        }
        controls->let_go();
        ze_vendor.synchronise(stream);
        after_first_round = after_first_round ?: controls->counters().events;
        EXPECT_EQUAL(controls->counters().events, after_first_round);
    }
    close_subject(&subject);
    EXPECT_EQUAL(controls->counters().events, 0);
    ze_vendor.stream_destroy(stream);
}

/* ---- The SPIR-V ---- */

static void skip_with_a_sanitizer(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    test_skip("the SPIR-V is the same as in the build without a sanitizer");
#endif
}

static void require_program(const char *program, const char *package)
{
    skip_with_a_sanitizer();
    if (run_command(STRINGS("sh", "-c", "command -v \"$0\"", program)).status != 0)
        test_skip("it needs %s, from %s", program, package);
}

TEST(spirv, is_valid)
{
    require_program("spirv-val", "spirv-tools");
    for (int i = 0; i < 2; i++)
        EXPECT_EXIT(run_command(STRINGS("spirv-val", "--target-env", "opencl2.2", spirv_files[i])),
                    0);
}

static void expect_compiled(const char *file, const char *device)
{
    outcome_t outcome =
        run_command(STRINGS("ocloc", "compile", "-spirv_input", "-file", file, "-device", device,
                            "-options", (BUILD_OPTIONS), "-out_dir", scratch_directory()),
                    .deadline = 240);

    EXPECT_EXIT(outcome, 0);
    EXPECT_THAT(!strstr(outcome.out, "spill") && !strstr(outcome.err, "spill"), "%s%s", outcome.out,
                outcome.err);
}

/* Ponte Vecchio has float64, and Arc has not. */
TEST(spirv, compiles_for_intel_gpus_without_a_spill)
{
    require_program("ocloc", "intel-opencl-icd");
    expect_compiled(spirv_files[0], "pvc");
    expect_compiled(spirv_files[1], "pvc");
    expect_compiled(spirv_files[0], "acm-g10");
}

TEST(spirv, passes_the_conformance_suite_on_pocl)
{
    require_stand_in(&ze_vendor);
    skip_with_a_sanitizer();
#if !__has_include(<CL/cl.h>)
    test_skip("it needs OpenCL's headers and loader, from ocl-icd-opencl-dev");
#endif
    if (access(POCL_VENDORS, R_OK) != 0)
        test_skip("it needs PoCL: micromamba create -p ./build-pocl -c conda-forge pocl-cpu=7");

    /* PoCL keeps what it compiles, so a cache that has stayed empty says that it never ran. */
    const char *cache = scratch_text("%s/cache", scratch_directory());
    outcome_t outcome =
        run_command(STRINGS(EC_SUITE, "ec_ze.*"),
                    .environment = STRINGS("STAND_IN_OPENCL=y", ("OCL_ICD_VENDORS=" POCL_VENDORS),
                                           scratch_text("POCL_CACHE_DIR=%s", cache)),
                    .deadline = 500);

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(run_command(STRINGS("find", cache, "-name", "*.so")).out, "fold_float64");
}
