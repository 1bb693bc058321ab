/* The tables that the loader asks a driver for, and what all of its objects have in common. */
#include "stand_in.h"

ze_result_t judge(const char *call)
{
    sim_verdict_t verdict = sim_call(call);

    return verdict == SIM_FORKED ? ZE_RESULT_ERROR_UNINITIALIZED
           : verdict == SIM_FAIL ? FAILURE
                                 : ZE_RESULT_SUCCESS;
}

bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);

    return actual && strcmp(actual, value) == 0;
}

void *create_object(kind_t kind, size_t bytes, void *parent)
{
    driver_object_t *object = calloc(1, bytes);

    REQUIRE(object, "the host is out of memory");
    *object = (driver_object_t){kind, parent, 0};
    if (parent)
        object->parent->children++;
    return object;
}

void *check_object(void *handle, kind_t kind)
{
    REQUIRE(handle && ((driver_object_t *)handle)->kind == kind,
            "the handle %p is destroyed, or of another kind than %#x", handle, kind);
    return handle;
}

void destroy_object(void *handle, kind_t kind)
{
    driver_object_t *object = check_object(handle, kind);

    REQUIRE(object->children == 0, "an object of kind %#x is destroyed before %d made from it",
            kind, object->children);
    if (object->parent)
        object->parent->children--;
    explicit_bzero(object, sizeof *object);
    free(object);
}

static ze_dditable_t all_calls(void)
{
    ze_dditable_t calls = {0};

    offer_devices(&calls);
    offer_lists(&calls);
    offer_memory(&calls);
    offer_modules(&calls);
    return calls;
}

#define TABLE(name)                                                                                \
    __attribute__((visibility("default"))) ze_result_t zeGet##name##ProcAddrTable(                 \
        ze_api_version_t version, __typeof__(all_calls().name) *table)                             \
    {                                                                                              \
        (void)version;                                                                             \
        *table = all_calls().name;                                                                 \
        return ZE_RESULT_SUCCESS;                                                                  \
    }

/* The loader refuses a driver that lacks one of these. Their calls stay NULL. */
#define EMPTY_TABLE(name)                                                                          \
    __attribute__((visibility("default")))                                                         \
    ze_result_t name##ProcAddrTable(ze_api_version_t version, void *table)                         \
    {                                                                                              \
        (void)version, (void)table;                                                                \
        return ZE_RESULT_SUCCESS;                                                                  \
    }

TABLE(CommandList)
TABLE(CommandQueue)
TABLE(Context)
TABLE(DeviceExp)
TABLE(Device)
TABLE(Driver)
TABLE(EventExp)
TABLE(EventPool)
TABLE(Event)
TABLE(FabricEdgeExp)
TABLE(FabricVertexExp)
TABLE(Fence)
TABLE(Global)
TABLE(ImageExp)
TABLE(Image)
TABLE(KernelExp)
TABLE(Kernel)
TABLE(Mem)
TABLE(ModuleBuildLog)
TABLE(Module)
TABLE(PhysicalMem)
TABLE(Sampler)
TABLE(VirtualMem)

EMPTY_TABLE(zesGetDevice)
EMPTY_TABLE(zesGetDiagnostics)
EMPTY_TABLE(zesGetDriver)
EMPTY_TABLE(zesGetEngine)
EMPTY_TABLE(zesGetFabricPort)
EMPTY_TABLE(zesGetFan)
EMPTY_TABLE(zesGetFirmware)
EMPTY_TABLE(zesGetFrequency)
EMPTY_TABLE(zesGetLed)
EMPTY_TABLE(zesGetMemory)
EMPTY_TABLE(zesGetPerformanceFactor)
EMPTY_TABLE(zesGetPower)
EMPTY_TABLE(zesGetPsu)
EMPTY_TABLE(zesGetRas)
EMPTY_TABLE(zesGetScheduler)
EMPTY_TABLE(zesGetStandby)
EMPTY_TABLE(zesGetTemperature)
EMPTY_TABLE(zetGetCommandList)
EMPTY_TABLE(zetGetContext)
EMPTY_TABLE(zetGetDebug)
EMPTY_TABLE(zetGetDevice)
EMPTY_TABLE(zetGetKernel)
EMPTY_TABLE(zetGetMetricGroupExp)
EMPTY_TABLE(zetGetMetricGroup)
EMPTY_TABLE(zetGetMetric)
EMPTY_TABLE(zetGetMetricQueryPool)
EMPTY_TABLE(zetGetMetricQuery)
EMPTY_TABLE(zetGetMetricStreamer)
EMPTY_TABLE(zetGetModule)
EMPTY_TABLE(zetGetTracerExp)
