/* For contrib/gpu-check: starts each vendor's driver, and prints a line for each that has devices:
 *     cuda hardware 8 NVIDIA H100 80GB HBM3
 * A driver is "hardware" only if it has opened one of the kernel's GPU files, and none of the
 * tests' stand-ins is loaded. Any other is a "stand-in". This needs no build of Tutti. */
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if __has_include(<level_zero/ze_api.h>)
#include <level_zero/ze_api.h>
#endif

enum { NAME_BYTES = 256, MOST_DRIVERS = 8, MOST_DEVICES = 64 };

static int is_stand_in(struct dl_phdr_info *object, size_t size, void *unused)
{
    void *library = dlopen(object->dlpi_name, RTLD_LAZY | RTLD_NOLOAD);

    (void)size, (void)unused;
    return library && dlsym(library, "stand_in_controls");
}

/* /dev/dxg serves every vendor under WSL. */
static bool has_opened(const char *device_file)
{
    glob_t descriptors = {0};
    bool found = false;

    glob("/proc/self/fd/*", 0, NULL, &descriptors);
    for (size_t i = 0; i < descriptors.gl_pathc && !found; i++) {
        char target[NAME_BYTES] = "";

        found = readlink(descriptors.gl_pathv[i], target, sizeof target - 1) > 0 &&
                (strstr(target, device_file) == target || strcmp(target, "/dev/dxg") == 0);
    }
    globfree(&descriptors);
    return found;
}

static void report(const char *vendor, const char *device_file, int count, const char *name)
{
    bool real = has_opened(device_file) && !dl_iterate_phdr(is_stand_in, NULL);

    printf("%s %s %d %s\n", vendor, real ? "hardware" : "stand-in", count, name);
}

/* Declared here, so that a GPU is found where the toolkit is missing too. */
static void probe_cuda(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);

    if (!driver) {
        fprintf(stderr, "cuda: %s\n", dlerror());
        return;
    }

    int (*start)(unsigned) = dlsym(driver, "cuInit");
    int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
    int (*get_name)(char *, int, int) = dlsym(driver, "cuDeviceGetName");
    int count = 0, result = start && get_count ? start(0) ?: get_count(&count) : -1;
    char name[NAME_BYTES] = "unnamed";

    if (count == 0) {
        fprintf(stderr, "cuda: the driver has no device (CUresult %d)\n", result);
        return;
    }
    if (get_name)
        get_name(name, sizeof name, 0);
    report("cuda", "/dev/nvidia", count, name);
}

#if __has_include(<level_zero/ze_api.h>)
#define ZE_SUCCEEDS(function, ...)                                                                 \
    (((__typeof__(function) *)dlsym(loader, #function))(__VA_ARGS__) == ZE_RESULT_SUCCESS)

static void probe_ze(void)
{
    void *loader = dlopen("libze_loader.so.1", RTLD_NOW);
    ze_driver_handle_t drivers[MOST_DRIVERS];
    uint32_t driver_count = MOST_DRIVERS;

    if (!loader) {
        fprintf(stderr, "ze: %s\n", dlerror());
        return;
    }
    if (!ZE_SUCCEEDS(zeInit, ZE_INIT_FLAG_GPU_ONLY) ||
        !ZE_SUCCEEDS(zeDriverGet, &driver_count, drivers))
        driver_count = 0;
    for (uint32_t i = 0; i < driver_count; i++) {
        ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
        ze_device_handle_t devices[MOST_DEVICES];
        uint32_t count = MOST_DEVICES;

        if (ZE_SUCCEEDS(zeDeviceGet, drivers[i], &count, devices) && count > 0 &&
            ZE_SUCCEEDS(zeDeviceGetProperties, devices[0], &properties) &&
            properties.type == ZE_DEVICE_TYPE_GPU) {
            report("ze", "/dev/dri/", (int)count, properties.name);
            return;
        }
    }
    fputs("ze: the loader finds no GPU\n", stderr);
}
#else
static void probe_ze(void)
{
    fputs("ze: cannot look without Level Zero's headers (libze-dev)\n", stderr);
}
#endif

int main(void)
{
    probe_cuda();
    probe_ze();
    return 0;
}
