/* A strict stand-in for libcuda.so.1, on the simulated device. It has the calls that Tutti and its
 * tests make, under just the symbols that cuda.h gives them. */
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "../../../components/mc/cuda/versions.h"
#include "../device/device.h"

/* Handles point into tables, so that the use of a dead one shows. */
struct CUstream_st {
    CUcontext context; /* NULL where the slot is free */
    sim_queue_t *queue;
    bool blocking;
    CUgraph capture; /* that it is in, or NULL */
    int lane;        /* there */
};

struct CUevent_st {
    CUcontext context; /* NULL where the slot is free */
    unsigned uses;     /* of the slot */
    sim_point_t point;
    uint64_t capture; /* the id of the one that it was last recorded in, or 0 */
    int node;         /* there */
};

struct CUctx_st {
    int users, device;
    struct CUstream_st legacy;
};

enum {
    NEEDS_CONTEXT = 1,
    GIVES_BACK = 2, /* when told to fail, it still does its work */
    ASKS = 4,       /* a forked child may call it, and hears that the driver has not started */
    UNSAFE = 8      /* during a capture it fails and spoils that, unless the thread is relaxed */
};

#define INJECTED CUDA_ERROR_ECC_UNCORRECTABLE

/* `symbol` may end in _v2, which the name that tests use does not. */
CUresult begin_call(const char *symbol, unsigned traits);

/* Opens every call. One that gives something back ends with `return verdict`. */
#define CALL(traits)                                                                               \
    SIM_LOCKED;                                                                                    \
    const CUresult verdict = begin_call(__func__, traits);                                         \
    if (verdict != CUDA_SUCCESS && !(verdict == INJECTED && ((traits)&GIVES_BACK)))                \
    return verdict

#define REQUIRE(condition, error)                                                                  \
    if (!(condition))                                                                              \
    return error

#define POINTER(address) ((void *)(uintptr_t)(address))

CUcontext current_context(void); /* or NULL */
bool is_device(CUdevice device);

bool spoils_capture(void); /* for a call that is UNSAFE */

/* The stream behind a handle; NULL for a default stream while no context is current. */
CUstream find_stream(CUstream handle);
#define FIND_STREAM(handle)                                                                        \
    CUstream stream = find_stream(handle);                                                         \
    REQUIRE(stream, CUDA_ERROR_INVALID_CONTEXT)

/* Its queue, ready for more work: the legacy stream and blocking ones wait for each other. */
sim_queue_t *queue_for_work(CUstream stream);
