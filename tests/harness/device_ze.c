/* The tests' operations on Level Zero. A process has one context, as it does under SYCL. */
#include "device_ze.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

enum { MOST_DEVICES = 64, MOST_GROUPS = 16 };

static char drivers_setting[PATH_MAX];
static const char *const environment[] = {drivers_setting, "ZE_ENABLE_VALIDATION_LAYER=1",
                                          "ZE_ENABLE_PARAMETER_VALIDATION=1", NULL};
static void *loader;
static ze_driver_handle_t driver;
static ze_device_handle_t devices[MOST_DEVICES];
static ze_context_handle_t shared_context;
static __thread int current;

__attribute__((constructor)) static void find_stand_in(void)
{
    snprintf(drivers_setting, sizeof drivers_setting,
             "ZE_ENABLE_ALT_DRIVERS=%s/tests/mocks/ze/.libs/stand_in.so", build_directory());
}

static bool load(void)
{
    if (loader)
        return true;
    for (const char *const *entry = environment; *entry && !real_drivers(); entry++)
        putenv((char *)*entry);
    loader = dlopen("libze_loader.so.1", RTLD_NOW);
    return loader;
}

void *find_ze_symbol(const char *symbol)
{
    EXPECT_THAT(load(), "%s", dlerror());

    void *found = dlsym(loader, symbol);

    EXPECT_THAT(found, "%s", dlerror());
    return found;
}

static int count(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint32_t known;

    pthread_mutex_lock(&lock);
    if (!known && ZE_SYMBOL(zeInit)(ZE_INIT_FLAG_GPU_ONLY) == ZE_RESULT_SUCCESS) {
        ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};

        known = MOST_DEVICES;
        EXPECT_ZE(zeDriverGet, &(uint32_t){1}, &driver);
        EXPECT_ZE(zeDeviceGet, driver, &known, devices);
        EXPECT_ZE(zeContextCreate, driver, &description, &shared_context);
    }
    pthread_mutex_unlock(&lock);
    return (int)known;
}

static const stand_in_t *controls(void)
{
    if (real_drivers())
        return NULL;

    void *library = load() ? dlopen(strchr(drivers_setting, '=') + 1, RTLD_NOW) : NULL;

    EXPECT_THAT(library, "%s", dlerror());
    return dlsym(library, STAND_IN_SYMBOL);
}

static void use(int ordinal)
{
    EXPECT_THAT(ordinal < count(), "Level Zero has no device %d", ordinal);
    current = ordinal;
}

ze_device_handle_t current_ze_device(void)
{
    return devices[current];
}

static void *context(void)
{
    return shared_context;
}

static void *allocate(tutti_residence_t residence, size_t bytes)
{
    ze_device_mem_alloc_desc_t device = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    ze_host_mem_alloc_desc_t host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *memory;

    if (residence == TUTTI_RESIDENCE_PINNED)
        EXPECT_ZE(zeMemAllocHost, context(), &host, bytes, 64, &memory);
    else if (residence == TUTTI_RESIDENCE_MANAGED)
        EXPECT_ZE(zeMemAllocShared, context(), &device, &host, bytes, 64, devices[current],
                  &memory);
    else
        EXPECT_ZE(zeMemAllocDevice, context(), &device, bytes, 64, devices[current], &memory);
    return memory;
}

static void release(void *memory)
{
    EXPECT_ZE(zeMemFree, context(), memory);
}

static void *map_pieces(const char *layout)
{
    ze_physical_mem_desc_t description = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC,
                                          .size = VIRTUAL_PIECE};
    void *start;

    /* The address is a hint, which older validation layers demand. */
    EXPECT_ZE(zeVirtualMemReserve, context(), (void *)((uintptr_t)1 << 40),
              strlen(layout) * VIRTUAL_PIECE, &start);
    for (char *piece = start; *layout; piece += VIRTUAL_PIECE) {
        ze_physical_mem_handle_t physical;

        if (*layout++ != 'x')
            continue;
        EXPECT_ZE(zePhysicalMemCreate, context(), devices[current], &description, &physical);
        EXPECT_ZE(zeVirtualMemMap, context(), piece, VIRTUAL_PIECE, physical, 0,
                  ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE);
    }
    return start;
}

static void *stream_create(void)
{
    ze_command_queue_group_properties_t groups[MOST_GROUPS] = {0};
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_command_list_handle_t list;

    for (int i = 0; i < MOST_GROUPS; i++)
        groups[i].stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;
    EXPECT_ZE(zeDeviceGetCommandQueueGroupProperties, devices[current], &(uint32_t){MOST_GROUPS},
              groups);
    while (!(groups[queue.ordinal].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE))
        EXPECT(++queue.ordinal < MOST_GROUPS);
    EXPECT_ZE(zeCommandListCreateImmediate, context(), devices[current], &queue, &list);
    return list;
}

static void stream_destroy(void *stream)
{
    EXPECT_ZE(zeCommandListDestroy, stream);
}

static void copy(void *stream, void *to, const void *from, size_t bytes)
{
    EXPECT_ZE(zeCommandListAppendBarrier, stream, NULL, 0, NULL);
    EXPECT_ZE(zeCommandListAppendMemoryCopy, stream, to, from, bytes, NULL, 0, NULL);
}

static void synchronise(void *stream)
{
    ze_event_pool_desc_t one = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                .count = 1};
    ze_event_desc_t flushing = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                .signal = ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_pool_handle_t pool;
    ze_event_handle_t event;

    EXPECT_ZE(zeEventPoolCreate, context(), &one, 0, NULL, &pool);
    EXPECT_ZE(zeEventCreate, pool, &flushing, &event);
    EXPECT_ZE(zeCommandListAppendBarrier, stream, event, 0, NULL);
    EXPECT_ZE(zeEventHostSynchronize, event, UINT64_MAX);
    EXPECT_ZE(zeEventDestroy, event);
    EXPECT_ZE(zeEventPoolDestroy, pool);
}

const vendor_t ze_vendor = {
    .name = "ze",
    .memory = TUTTI_MEMORY_ZE,
    .failure = "ZE_RESULT_ERROR_DEVICE_LOST",
    .environment = environment,
    .load = load,
    .count = count,
    .controls = controls,
    .use = use,
    .context = context,
    .allocate = allocate,
    .release = release,
    .map_pieces = map_pieces,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .copy = copy,
    .synchronise = synchronise,
};
