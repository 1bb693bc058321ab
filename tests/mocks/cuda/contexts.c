/* The CUDA stand-in's start, errors, devices and contexts. */
#include "stand_in.h"

#include <string.h>

enum { MAX_CONTEXTS = 2 * STAND_IN_MAX_DEVICES, MAX_DEPTH = 16, MAX_NAMES = 128 };

static struct CUctx_st contexts[MAX_CONTEXTS]; /* the primary ones come first */
static __thread CUcontext stack[MAX_DEPTH];
static __thread int depth;

static const char *plain_name(const char *symbol)
{
    static struct {
        const char *symbol;
        char name[48];
    } names[MAX_NAMES];
    int i = 0;

    while (names[i].symbol && names[i].symbol != symbol)
        i++;
    if (!names[i].symbol) {
        names[i].symbol = symbol;
        memcpy(names[i].name, symbol, strcspn(symbol, "_"));
    }
    return names[i].name;
}

CUresult begin_call(const char *symbol, unsigned traits)
{
    sim_verdict_t verdict = sim_call(plain_name(symbol));

    if (verdict == SIM_FORKED && !(traits & ASKS))
        sim_violation("%s is called after a fork, which CUDA does not survive", symbol);
    REQUIRE(verdict != SIM_FORKED, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(verdict != SIM_FAIL, INJECTED);
    REQUIRE(sim_started() || strcmp(symbol, "cuInit") == 0, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(!sim_started() || sim_device_count() > 0, CUDA_ERROR_NO_DEVICE);
    REQUIRE(!(traits & NEEDS_CONTEXT) || current_context(), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(!(traits & UNSAFE) || !spoils_capture(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned Flags)
{
    CALL(ASKS);
    REQUIRE(Flags == 0, CUDA_ERROR_INVALID_VALUE);
    sim_start();
    return sim_device_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
#define NAME(result)                                                                               \
    case CUDA_##result:                                                                            \
        *pStr = "CUDA_" #result;                                                                   \
        return CUDA_SUCCESS
    switch (error) {
        NAME(SUCCESS);
        NAME(ERROR_ALREADY_MAPPED);
        NAME(ERROR_CAPTURED_EVENT);
        NAME(ERROR_ECC_UNCORRECTABLE);
        NAME(ERROR_ILLEGAL_STATE);
        NAME(ERROR_INVALID_CONTEXT);
        NAME(ERROR_INVALID_DEVICE);
        NAME(ERROR_INVALID_HANDLE);
        NAME(ERROR_INVALID_IMAGE);
        NAME(ERROR_INVALID_VALUE);
        NAME(ERROR_NOT_FOUND);
        NAME(ERROR_NOT_INITIALIZED);
        NAME(ERROR_NOT_READY);
        NAME(ERROR_NO_DEVICE);
        NAME(ERROR_OUT_OF_MEMORY);
        NAME(ERROR_PEER_ACCESS_ALREADY_ENABLED);
        NAME(ERROR_PEER_ACCESS_UNSUPPORTED);
        NAME(ERROR_STREAM_CAPTURE_IMPLICIT);
        NAME(ERROR_STREAM_CAPTURE_INVALIDATED);
        NAME(ERROR_STREAM_CAPTURE_ISOLATION);
        NAME(ERROR_STREAM_CAPTURE_MERGE);
        NAME(ERROR_STREAM_CAPTURE_UNSUPPORTED);
    default:
        *pStr = NULL;
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    CUresult result = cuGetErrorName(error, pStr);

    if (result == CUDA_SUCCESS)
        *pStr = "from the stand-in";
    return result;
}

/* ---- Devices ---- */

bool is_device(CUdevice device)
{
    return device >= 0 && device < sim_device_count();
}

CUresult cuDeviceGetCount(int *count)
{
    CALL(ASKS);
    *count = sim_device_count();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    CALL(0);
    REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    CALL(0);
    REQUIRE(is_device(dev), CUDA_ERROR_INVALID_DEVICE);
    if (attrib == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID ||
        attrib == CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID) {
        *pi = 0;
    } else if (attrib == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) {
        *pi = STAND_IN_FIRST_BUS + dev;
    } else {
        REQUIRE(attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ||
                    attrib == CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS,
                CUDA_ERROR_INVALID_VALUE);
        *pi = 1;
    }
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *canAccessPeer, CUdevice dev, CUdevice peerDev)
{
    CALL(0);
    REQUIRE(is_device(dev) && is_device(peerDev), CUDA_ERROR_INVALID_DEVICE);
    *canAccessPeer = dev != peerDev && sim_can_reach(dev, peerDev);
    return CUDA_SUCCESS;
}

/* ---- Contexts ---- */

static bool is_context(CUcontext context)
{
    return (uintptr_t)context - (uintptr_t)contexts < sizeof contexts && context->users > 0;
}

CUcontext current_context(void)
{
    return depth > 0 && is_context(stack[depth - 1]) ? stack[depth - 1] : NULL;
}

static CUcontext retain(CUcontext context, CUdevice device)
{
    if (context->users++ == 0) {
        context->device = device;
        context->legacy = (struct CUstream_st){context, sim_queue_create(device), .blocking = true};
        sim_counters.contexts++;
    }
    return context;
}

/* What the context still holds stays in the counters, so that a leak shows. */
static void release(CUcontext context)
{
    if (--context->users > 0)
        return;
    sim_stall();
    sim_queue_destroy(context->legacy.queue);
    sim_counters.contexts--;
    for (int peer = 0; peer < sim_device_count(); peer++)
        if (context == &contexts[context->device])
            sim_set_peer_access(context->device, peer, false);
}

static void push(CUcontext context)
{
    if (depth == MAX_DEPTH)
        sim_violation("%d contexts are pushed, and never popped", depth);
    stack[depth++] = context;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    CALL(0);
    REQUIRE(is_device(dev), CUDA_ERROR_INVALID_DEVICE);
    *pctx = retain(&contexts[dev], dev);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    CALL(GIVES_BACK);
    if (!is_device(dev) || !is_context(&contexts[dev]))
        sim_violation("the primary context of device %d is released, but not retained", dev);
    release(&contexts[dev]);
    return verdict;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *pctx, CUctxCreateParams *ctxCreateParams __attribute__((unused)),
                     unsigned flags, CUdevice dev)
#else
CUresult cuCtxCreate(CUcontext *pctx, unsigned flags, CUdevice dev)
#endif
{
    CALL(0);
    REQUIRE(is_device(dev) && flags == 0, CUDA_ERROR_INVALID_VALUE);
    for (int i = STAND_IN_MAX_DEVICES; i < MAX_CONTEXTS; i++)
        if (!is_context(&contexts[i])) {
            push(*pctx = retain(&contexts[i], dev));
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxDestroy(CUcontext ctx)
{
    CALL(GIVES_BACK);
    REQUIRE(is_context(ctx) && ctx >= &contexts[STAND_IN_MAX_DEVICES], CUDA_ERROR_INVALID_CONTEXT);
    depth -= current_context() == ctx;
    release(ctx);
    return verdict;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
    CALL(0);
    REQUIRE(is_context(ctx), CUDA_ERROR_INVALID_CONTEXT);
    push(ctx);
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
    CALL(GIVES_BACK);
    REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    depth--;
    if (pctx)
        *pctx = stack[depth];
    return verdict;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    CALL(0);
    REQUIRE(!ctx || is_context(ctx), CUDA_ERROR_INVALID_CONTEXT);
    depth -= depth > 0;
    if (ctx)
        push(ctx);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx)
{
    CALL(ASKS);
    *pctx = depth > 0 ? stack[depth - 1] : NULL;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    CALL(NEEDS_CONTEXT);
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    CALL(NEEDS_CONTEXT);
    sim_synchronise_device(current_context()->device);
    return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peerContext, unsigned Flags)
{
    CALL(NEEDS_CONTEXT);
    int device = current_context()->device;

    REQUIRE(is_context(peerContext), CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(Flags == 0, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(device != peerContext->device && sim_can_reach(device, peerContext->device),
            CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(!sim_set_peer_access(device, peerContext->device, true),
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    return CUDA_SUCCESS;
}
