/* Runs one test on every registered EC or MC, and on each instruction set that it offers. */
#pragma once

#include "harness/devices.h"

#include <tutti/ec.h>

/* The component under test, open. An EC comes with the MC of its type of memory. */
typedef struct {
    const tutti_mc_t *mc;
    const tutti_ec_t *ec; /* NULL in a test of an MC */
    void *mc_context, *ec_context;
    const vendor_t *vendor; /* NULL for host memory */
    tutti_device_t device;  /* what a vendor's components are attached to */
    struct setup *setup;
} subject_t;

typedef enum { ON_ANY, ON_HOST, ON_DEVICES } subject_scope_t;

typedef void (*subject_test_fn)(const subject_t *subject);

void add_subject_tests(tutti_kind_t kind, subject_scope_t scope, subject_test_fn test,
                       const char *name);

/* Names are like ec_cpu_avx2.sums_wrap and mc_cpu.copies_any_size. A test of a device runs in
 * a rank of its own, attached to device 0, and so cannot skip. */
#define SUBJECT_TEST(kind, scope, name)                                                            \
    static void name(const subject_t *subject);                                                    \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        add_subject_tests(kind, scope, name, #name);                                               \
    }                                                                                              \
    static void name(const subject_t *subject)

#define EC_TEST(name) SUBJECT_TEST(TUTTI_KIND_EC, ON_ANY, name)
#define MC_TEST(name) SUBJECT_TEST(TUTTI_KIND_MC, ON_ANY, name)
#define HOST_EC_TEST(name) SUBJECT_TEST(TUTTI_KIND_EC, ON_HOST, name)
#define HOST_MC_TEST(name) SUBJECT_TEST(TUTTI_KIND_MC, ON_HOST, name)
#define DEVICE_EC_TEST(name) SUBJECT_TEST(TUTTI_KIND_EC, ON_DEVICES, name)
#define DEVICE_MC_TEST(name) SUBJECT_TEST(TUTTI_KIND_MC, ON_DEVICES, name)

/* For tests that do these steps themselves. Opening touches no driver; `setting` may be NULL. */
subject_t open_subject(tutti_kind_t kind, const char *name, const char *setting);
tutti_status_t attach_subject(subject_t *subject, int ordinal, void *context);
void close_subject(subject_t *subject);

/* A vendor's component, open and attached, on a device that the test uses too. */
subject_t subject_on_device(const vendor_t *vendor, tutti_kind_t kind, int ordinal);

/* Waits for a mark to pass, or for the subject's queue to be idle. */
tutti_status_t await_mark(const subject_t *subject, void *mark);
tutti_status_t drain(const subject_t *subject);

/* The subject's memory, filled from `host`. fetch_and_release() copies it back. */
char *place(const subject_t *subject, const void *host, size_t bytes);
void fetch_and_release(const subject_t *subject, void *host, char *memory, size_t bytes);

/* A page of zeroes between two that fault when touched. */
char *fenced_page(size_t *bytes);

/* The same sequence in every test. */
uint64_t next_random(void);

/* Checks the EC's copy, or else the MC's, at many sizes and alignments, with and without hints. */
void check_copies(const subject_t *subject);
