/* What tests do with devices in the same way for every vendor. */
#include "devices.h"

#include "config.h"

#include <strings.h>

const vendor_t *const vendors[] = {
#ifdef HAVE_CUDA
    &cuda_vendor,
#endif
#ifdef HAVE_ZE
    &ze_vendor,
#endif
    NULL};

const vendor_t *vendor_of(tutti_memory_t memory)
{
    const vendor_t *const *vendor = vendors;

    while (*vendor && (*vendor)->memory != memory)
        vendor++;
    return *vendor;
}

bool real_drivers(void)
{
    const char *value = getenv("TEST_REAL_DRIVERS");

    return value && *value && (strchr("1yYtT", *value) || strcasecmp(value, "on") == 0);
}

static int *counted; /* shared with the process that counts */

static void count_in_rank(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;

    (void)rank, (void)size;
    *counted = vendor->load() ? vendor->count() : 0;
}

static int count_devices(const vendor_t *vendor)
{
    static int known[TUTTI_MEMORY_ZE + 1]; /* one more than the count */

    if (!real_drivers())
        return STAND_IN_DEVICES;
    if (!known[vendor->memory]) {
        counted = scratch_shared(sizeof *counted);
        run_ranks(1, count_in_rank, (void *)vendor);
        known[vendor->memory] = *counted + 1;
    }
    return known[vendor->memory] - 1;
}

void require_devices(const vendor_t *vendor, int count)
{
    if (!vendor)
        test_skip("this build lacks the vendor's toolkit");
    if (count_devices(vendor) < count)
        test_skip("it needs %d %s device%s, and the driver has %d", count, vendor->name,
                  count == 1 ? "" : "s", count_devices(vendor));
}

void require_stand_in(const vendor_t *vendor)
{
    if (real_drivers())
        test_skip("it needs the controls of a stand-in, and the %s driver is real", vendor->name);
}

const char *const *driver_environment(const vendor_t *vendor)
{
    static const char *const nothing[] = {NULL};

    return real_drivers() ? nothing : vendor->environment;
}

int use_device_for_rank(const vendor_t *vendor, int rank)
{
    int count = vendor->count();

    EXPECT_THAT(count > 0, "the %s driver has no device", vendor->name);
    if (!real_drivers() && count > STAND_IN_ISLAND)
        count = STAND_IN_ISLAND;
    vendor->use(rank % count);
    return rank % count;
}

void device_copy(const vendor_t *vendor, void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;

    void *stream = vendor->stream_create();

    vendor->copy(stream, to, from, bytes);
    vendor->synchronise(stream);
    vendor->stream_destroy(stream);
}

void *device_upload(const vendor_t *vendor, const void *host, size_t bytes)
{
    void *memory = vendor->allocate(TUTTI_RESIDENCE_DEVICE, bytes ?: 1);

    device_copy(vendor, memory, host, bytes);
    return memory;
}

void *device_download(const vendor_t *vendor, const void *memory, size_t bytes)
{
    void *host = scratch_memory(bytes ?: 1);

    device_copy(vendor, host, memory, bytes);
    return host;
}

static void skip_for_lack_of_vendors(const void *argument)
{
    (void)argument;
    test_skip("this build has neither CUDA nor Level Zero");
}

void add_device_tests(void (*test)(const void *vendor), const char *suite, const char *name)
{
    if (!vendors[0])
        test_add(skip_for_lack_of_vendors, NULL, "%s.%s", suite, name);
    for (const vendor_t *const *vendor = vendors; *vendor; vendor++)
        test_add(test, *vendor, "%s_%s.%s", suite, (*vendor)->name, name);
}
