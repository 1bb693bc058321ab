/* A stand-in for Intel's Level Zero driver, on the simulated device. The real loader opens it, and
 * its validation layer refuses null handles, null pointers and bad flags, so this checks the rest.
 *
 *   STAND_IN_FLOAT64=n    its devices lack float64
 *   STAND_IN_IPC=fresh    each zeMemGetIpcHandle makes a descriptor, as early drivers did
 *   STAND_IN_IPC=pid      a handle has a pid, from which its descriptor is fetched, as in late ones
 *   STAND_IN_IPC=strange  it has something else that Tutti does not know
 *   STAND_IN_IPC=half     it maps half of the allocation, as for one across two tiles
 *   STAND_IN_OPENCL=y     kernels run from their SPIR-V on OpenCL's first device
 */
#pragma once

#include "../device/folds.h"

#include <level_zero/ze_ddi.h>
#include <stdlib.h>
#include <string.h>

#define FAILURE ZE_RESULT_ERROR_DEVICE_LOST

/* Takes the lock, and gives `verdict`: what the call returns if nothing else is wrong. */
#define BEGIN(name)                                                                                \
    SIM_LOCKED;                                                                                    \
    const ze_result_t verdict = judge(#name)

/* The same, for a call that does nothing when it fails. */
#define ENTER(name)                                                                                \
    BEGIN(name);                                                                                   \
    if (verdict != ZE_RESULT_SUCCESS)                                                              \
    return verdict

/* The same, for one that gives something back even then, unless that is a parent process's. */
#define ENTER_TO_GIVE_BACK(name)                                                                   \
    BEGIN(name);                                                                                   \
    if (verdict == ZE_RESULT_ERROR_UNINITIALIZED)                                                  \
    return verdict

#define REQUIRE(condition, ...) ((condition) ? (void)0 : sim_violation(__VA_ARGS__))

ze_result_t judge(const char *call);
bool variable_is(const char *name, const char *value);

typedef enum { CONTEXT = 0x5A450001, LIST, EVENT_POOL, EVENT, MODULE, KERNEL } kind_t;

/* The start of everything that is created and destroyed, which must outlive its children. */
typedef struct object {
    kind_t kind;
    struct object *parent;
    int children;
} driver_object_t;

void *create_object(kind_t kind, size_t bytes, void *parent);
void *check_object(void *handle, kind_t kind);
void destroy_object(void *handle, kind_t kind);

int ordinal_of(ze_device_handle_t device);
ze_device_handle_t device_at(int ordinal);

struct _ze_command_list_handle_t {
    driver_object_t object;
    int device;
    sim_queue_t *queue;
    sim_point_t last_command;
    bool fenced; /* by a barrier, since that command */
};

/* Around each copy or launch. */
sim_queue_t *begin_command(ze_command_list_handle_t list, uint32_t waits);
void end_command(ze_command_list_handle_t list, ze_event_handle_t signal);

/* Each file fills in its own calls. */
void offer_devices(ze_dditable_t *calls);
void offer_lists(ze_dditable_t *calls);
void offer_memory(ze_dditable_t *calls);
void offer_modules(ze_dditable_t *calls);

/* Has OpenCL run these kernels, a bit for each, in place of the host compiler's build. */
void build_on_opencl(const void *spirv, size_t bytes, unsigned kernels);
