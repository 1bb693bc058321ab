/* What is peculiar to mc/cuda and ec/cuda. */
#include "harness/device_cuda.h"
#include "subject.h"

#define MC(operation, ...) subject->mc->operation(subject->mc_context, __VA_ARGS__)

#define CUDA_TEST(name)                                                                            \
    static void name(const subject_t *subject);                                                    \
    TEST(cuda, name)                                                                               \
    {                                                                                              \
        require_devices(&cuda_vendor, 1);                                                          \
        run_ranks(1, run_attached, name);                                                          \
    }                                                                                              \
    static void name(const subject_t *subject)

static void run_attached(int rank, int size, void *test)
{
    subject_t subject = subject_on_device(&cuda_vendor, TUTTI_KIND_EC, rank);

    (void)size;
    ((subject_test_fn)test)(&subject);
    close_subject(&subject);
}

static CUcontext create_context(void)
{
    CUcontext context;

#if CUDA_VERSION >= 13000
    EXPECT_CUDA(cuCtxCreate, &context, NULL, 0, 0);
#else
    EXPECT_CUDA(cuCtxCreate, &context, 0, 0);
#endif
    return context;
}

static void expect_working(const subject_t *subject)
{
    int32_t values[] = {40, 2};
    char *memory = place(subject, values, sizeof values);
    tutti_fold_t fold = {(const void *[]){memory, memory + 4}, 2, 0, 4, memory, NULL, 0};
    tutti_allocation_t allocation = {0};

    EXPECT_OK(MC(classify, memory, &allocation));
    EXPECT_EQUAL(allocation.residence, TUTTI_RESIDENCE_DEVICE);
    EXPECT_OK(subject->ec->kernel(subject->ec_context, TUTTI_INT32, TUTTI_SUM)(subject->ec_context,
                                                                               &fold));
    fetch_and_release(subject, values, memory, sizeof values);
    EXPECT_EQUAL(values[0], 42);
}

CUDA_TEST(needs_no_current_context_and_leaves_none)
{
    EXPECT_CUDA(cuCtxSetCurrent, NULL);
    expect_working(subject);
    EXPECT(!cuda_vendor.context());
}

CUDA_TEST(works_in_the_users_context_and_marks_a_stream_of_another)
{
    CUcontext context = create_context();
    subject_t other = open_subject(TUTTI_KIND_EC, "cuda", NULL);
    void *stream = cuda_vendor.stream_create(), *mark;

    EXPECT_OK(attach_subject(&other, 0, context));
    EXPECT(other.device.context == context && subject->device.context != context);
    expect_working(&other);
    close_subject(&other);

    EXPECT_OK(MC(device.mark, stream, &mark));
    EXPECT_OK(await_mark(subject, mark));
    MC(device.unmark, mark);
    EXPECT(cuda_vendor.context() == context);
    cuda_vendor.stream_destroy(stream);
    EXPECT_CUDA(cuCtxDestroy, context);
    expect_working(subject);
}

CUDA_TEST(refuses_a_stream_that_is_being_captured)
{
    CUstream stream;
    CUgraph graph;
    void *mark;

    EXPECT_CUDA(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    EXPECT_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    EXPECT_ERROR(MC(device.mark, stream, &mark), TUTTI_ERR_UNSUPPORTED, "CUDA graph");
    EXPECT_ERROR(MC(device.mark, NULL, &mark), TUTTI_ERR_UNSUPPORTED, "CUDA graph");
    EXPECT_CUDA(cuStreamEndCapture, stream, &graph);
    EXPECT_CUDA(cuGraphDestroy, graph);
    cuda_vendor.stream_destroy(stream);
}

CUDA_TEST(works_beside_the_capture_of_another_stream_and_does_not_spoil_it)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    void *stream = cuda_vendor.stream_create();
    CUgraph graph;

    EXPECT_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    expect_working(subject);
    EXPECT_CUDA(cuStreamEndCapture, stream, &graph);
    EXPECT_CUDA(cuGraphDestroy, graph);
    EXPECT_CUDA(cuThreadExchangeStreamCaptureMode, &mode);
    EXPECT_EQUAL(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    cuda_vendor.stream_destroy(stream);
}

CUDA_TEST(shares_neither_pool_memory_nor_with_itself)
{
    void *memory = cuda_vendor.allocate(TUTTI_RESIDENCE_DEVICE, 64), *base;
    tutti_allocation_t plain = {0}, pooled = {0};
    tutti_ipc_handle_t handle;
    CUdeviceptr address;

    EXPECT_OK(MC(classify, memory, &plain));
    EXPECT_OK(MC(export_memory, &plain, &handle));
    EXPECT_ERROR(MC(import_memory, &handle, 64, &base), TUTTI_ERR_UNSUPPORTED, "its own");
    cuda_vendor.release(memory);

    EXPECT_CUDA(cuMemAllocAsync, &address, 64, NULL);
    cuda_vendor.synchronise(NULL);
    EXPECT_OK(MC(classify, (void *)(uintptr_t)address, &pooled));
    EXPECT(pooled.residence == TUTTI_RESIDENCE_DEVICE && !pooled.exportable);
    EXPECT_CUDA(cuMemFree, address);
}

static void fold_beside_a_spinning_kernel(const subject_t *subject)
{
    const stand_in_t *controls = cuda_vendor.controls();
    int64_t before = controls->counters().device_synchronisations;

    controls->hold(NULL);
    expect_working(subject);
    controls->let_go();
    EXPECT_EQUAL(controls->counters().device_synchronisations, before);
}

TEST(cuda, a_first_fold_waits_for_neither_the_default_stream_nor_the_device)
{
    require_stand_in(&cuda_vendor);
    run_ranks(1, run_attached, fold_beside_a_spinning_kernel);
}

static int occurrences(const char *text, const char *part)
{
    int count = 0;

    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

TEST(cuda, ptxas_builds_every_kernel_for_sm_80_and_sm_90_with_no_spill)
{
    const char *log = read_file(BUILD_DIR "/components/ec/cuda/kernels.log");
    int entries = occurrences(log, "Compiling entry function");

    EXPECT_CONTAINS(log, "'fold_bfloat16' for 'sm_80'");
    EXPECT_EQUAL(occurrences(log, "for 'sm_90'"), occurrences(log, "for 'sm_80'"));
    EXPECT_THAT(
        occurrences(log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") ==
            entries,
        "a kernel uses local memory:\n%s", log);
}
