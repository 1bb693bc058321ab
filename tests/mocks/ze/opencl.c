/* Runs the SPIR-V itself, on an OpenCL device that shares the host's addresses: PoCL's CPU. */
#include "stand_in.h"

#include "../../../components/ec/device/launch.h"
#include "../../../components/ec/ze/options.h"

#if __has_include(<CL/cl.h>)

#define CL_TARGET_OPENCL_VERSION 210
#include <CL/cl.h>
#include <dlfcn.h>

/* Only this mode needs OpenCL's library. */
#define CL(name) ((__typeof__(name) *)find(#name))
#define CHECK(error) check(error, __LINE__)
#define NAME(name) #name,

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_kernel built[KERNEL_COUNT];

static void *find(const char *name)
{
    static void *library;

    library = library ?: dlopen("libOpenCL.so.1", RTLD_NOW);

    void *found = library ? dlsym(library, name) : NULL;

    REQUIRE(found, "%s", dlerror());
    return found;
}

static void check(cl_int error, int line)
{
    REQUIRE(error == CL_SUCCESS, "OpenCL gave %d at %s:%d", error, __FILE__, line);
}

static void run(device_kernel_t number, const fold_arguments_t *fold, uint64_t threads)
{
    cl_kernel kernel = built[number];
    size_t total = threads, group = GROUP_THREADS;

    CHECK(CL(clSetKernelArg)(kernel, 0, sizeof *fold, fold));
    for (cl_uint i = 0; i < ADDRESS_COUNT; i++)
        CHECK(CL(clSetKernelArgSVMPointer)(kernel, 1 + i,
                                           (void *)(uintptr_t)((const uint64_t *)fold)[i]));
    CHECK(CL(clEnqueueNDRangeKernel)(queue, kernel, 1, NULL, &total, &group, 0, NULL, NULL));
    CHECK(CL(clFinish)(queue));
}

static void start(void)
{
    cl_platform_id platform;
    cl_int error;

    CHECK(CL(clGetPlatformIDs)(1, &platform, NULL));
    CHECK(CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL));
    context = CL(clCreateContext)(NULL, 1, &device, NULL, NULL, &error);
    CHECK(error);
    queue = CL(clCreateCommandQueueWithProperties)(context, device, NULL, &error);
    CHECK(error);
    sim_fold_runner = run;
}

void build_on_opencl(const void *spirv, size_t bytes, unsigned kernels)
{
    static const char *const names[] = {EACH_KERNEL(NAME)};
    cl_int error;

    if (!context)
        start();

    cl_program program = CL(clCreateProgramWithIL)(context, spirv, bytes, &error);

    CHECK(error);
    CHECK(CL(clBuildProgram)(program, 1, &device, EXACT_DIVISION, NULL, NULL));
    for (int i = 0; i < KERNEL_COUNT; i++)
        if ((kernels >> i & 1) && !built[i]) {
            built[i] = CL(clCreateKernel)(program, names[i], &error);
            CHECK(error);
        }
    CHECK(CL(clReleaseProgram)(program));
}

#else

void build_on_opencl(const void *spirv, size_t bytes, unsigned kernels)
{
    (void)spirv, (void)bytes, (void)kernels;
    sim_violation("it was built without the headers of OpenCL");
}

#endif
