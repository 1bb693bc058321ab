/* Device memory and streams as a user's program has them, through the vendor's API and not through
 * Tutti. The driver is a stand-in, or with TEST_REAL_DRIVERS=y the machine's own.
 *
 * No driver survives a fork. So a test calls require_*() itself, and all else in its ranks. */
#pragma once

#include "harness.h"
#include "mocks/device/controls.h"

#include <tutti/mc.h>

#undef fail /* CMocka's would take the place of the control */

#define VIRTUAL_PIECE ((size_t)2 << 20)

/* An operation that fails ends the rank. */
typedef struct {
    const char *name; /* "cuda" or "ze", as the components have it */
    tutti_memory_t memory;
    const char *failure;            /* the driver's name for what a stand-in's failed call gives */
    const char *const *environment; /* gives a command the stand-in; see driver_environment() */

    /* Loads the driver without starting it, so that Tutti finds this one. False if there is none.
     * The operations below do so themselves. */
    bool (*load)(void);
    int (*count)(void);                  /* starts the driver; 0 if that fails */
    const stand_in_t *(*controls)(void); /* NULL on a real driver */

    /* Starts the driver, and makes this the device of the calling thread's later operations. */
    void (*use)(int device);
    void *(*context)(void); /* for tutti_config_t's device_context */

    void *(*allocate)(tutti_residence_t residence, size_t bytes); /* pinned, managed or device */
    void (*release)(void *memory);
    /* Virtual memory that only this device may use, and that is never released. `layout` has an x
     * for each VIRTUAL_PIECE that is mapped, and a dot for a hole. */
    void *(*map_pieces)(const char *layout);

    /* A stream is as in tutti_call_t, and one that is created waits for no other. */
    void *(*stream_create)(void);
    void (*stream_destroy)(void *stream);
    void (*copy)(void *stream, void *to, const void *from, size_t bytes); /* only queues it */
    void (*synchronise)(void *stream);
} vendor_t;

extern const vendor_t cuda_vendor, ze_vendor;
extern const vendor_t *const vendors[]; /* those of this build, ending with NULL */

const vendor_t *vendor_of(tutti_memory_t memory); /* NULL for the host's, or if it is not built */
bool real_drivers(void);

/* These skip the test, and say why. */
void require_devices(const vendor_t *vendor, int count);
void require_stand_in(const vendor_t *vendor);

/* For a command's or a job's `environment`: nothing, with real drivers. */
const char *const *driver_environment(const vendor_t *vendor);

/* use(), for a device that ranks share where there are too few, or too few that reach each other.
 * Gives that device. */
int use_device_for_rank(const vendor_t *vendor, int rank);

/* A copy between any two kinds of memory that is over on return, and drives no other stream. */
void device_copy(const vendor_t *vendor, void *to, const void *from, size_t bytes);
void *device_upload(const vendor_t *vendor, const void *host, size_t bytes);     /* to release */
void *device_download(const vendor_t *vendor, const void *memory, size_t bytes); /* scratch */

/* One test for each vendor, such as staging_cuda.overlaps_copies. It has `vendor`, and a device. */
#define DEVICE_TEST(suite, name)                                                                   \
    static void suite##_##name(const vendor_t *vendor);                                            \
    static void run_##suite##_##name(const void *vendor)                                           \
    {                                                                                              \
        require_devices(vendor, 1);                                                                \
        suite##_##name(vendor);                                                                    \
    }                                                                                              \
    TEST_GENERATOR(add_##suite##_##name)                                                           \
    {                                                                                              \
        add_device_tests(run_##suite##_##name, #suite, #name);                                     \
    }                                                                                              \
    static void suite##_##name(const vendor_t *vendor)

void add_device_tests(void (*test)(const void *vendor), const char *suite, const char *name);
