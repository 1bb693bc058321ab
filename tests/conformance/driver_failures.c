/* Each call that a device's MC and EC make of the driver fails in turn. */
#include "subject.h"

#include <unistd.h>

enum { BYTES = 4096, INPUTS = 20 };

typedef struct {
    subject_t subject;
    void *context, *stream, *memory, *pinned, *mark;
} driver_objects_t;

static tutti_status_t fold(const driver_objects_t *life)
{
    const subject_t *subject = &life->subject;
    const void *inputs[INPUTS];

    for (int i = 0; i < INPUTS; i++)
        inputs[i] = life->memory;
    return subject->ec->kernel(subject->ec_context, TUTTI_INT32, TUTTI_SUM)(
        subject->ec_context, &(tutti_fold_t){inputs, INPUTS, 0, BYTES, life->pinned, NULL, 0});
}

static tutti_status_t live(driver_objects_t *life)
{
    subject_t *subject = &life->subject;
    const tutti_mc_t *mc = subject->mc;
    void *context = subject->mc_context;
    tutti_allocation_t allocation = {0};
    tutti_ipc_handle_t handle;
    tutti_status_t status;
    int count;

    if ((status = mc->device.count(context, &count)) ||
        (status = attach_subject(subject, 0, life->context)) ||
        (status = mc->device.reach(context, 1)) ||
        (status = mc->allocate(context, BYTES, &life->memory)) ||
        (status = mc->device.allocate_pinned(context, BYTES, &life->pinned)) ||
        (status = mc->classify(context, life->memory, &allocation)) ||
        (status = mc->export_memory(context, &allocation, &handle)))
        return status;
    if (handle.descriptor >= 0)
        close(handle.descriptor);
    if ((status = mc->device.mark(context, life->stream, &life->mark)))
        return status;
    status = await_mark(subject, life->mark);
    mc->device.unmark(context, life->mark);
    status = status ?: mc->copy(context, life->memory, life->pinned, BYTES, 0);
    status = status ?: fold(life) ?: drain(subject);
    return status;
}

static void expect_same_holdings(stand_in_counters_t now, stand_in_counters_t before,
                                 const char *call)
{
#define EXPECT_SAME(counter)                                                                       \
    EXPECT_THAT(now.counter == before.counter, "after %s fails, " #counter " is %jd, not %jd",     \
                call, (intmax_t)now.counter, (intmax_t)before.counter)
    EXPECT_SAME(device_bytes);
    EXPECT_SAME(pinned_bytes);
    EXPECT_SAME(contexts);
    EXPECT_SAME(queues);
    EXPECT_SAME(events);
    EXPECT_SAME(modules);
}

/* Gives the call that failed, or NULL if there are fewer than `nth`. */
static const char *fail_one_call(const vendor_t *vendor, void *stream, int nth)
{
    const stand_in_t *controls = vendor->controls();
    driver_objects_t life = {open_subject(TUTTI_KIND_EC, vendor->name, NULL),
                             .context = vendor->context(), .stream = stream};

    controls->fail(NULL, nth);

    tutti_status_t status = live(&life);
    const char *call = controls->failed();

    EXPECT_THAT(!status == !call, "%s failed, and the status is %s: %s", call ?: "nothing",
                tutti_status_name(status), tutti_last_error());
    if (call)
        EXPECT_CONTAINS(tutti_last_error(), vendor->failure);
    if (call && life.pinned)
        EXPECT_OK(drain(&life.subject));
    close_subject(&life.subject);
    call = controls->failed();
    controls->fail(NULL, 0);
    vendor->synchronise(stream);
    EXPECT(vendor->context() == life.context);
    return call;
}

static void fail_each_call(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    int nth = 1;

    (void)size;
    vendor->use(rank);

    void *stream = vendor->stream_create();
    stand_in_counters_t before = vendor->controls()->counters();
    int descriptors = count_descriptors();

    for (const char *call; (call = fail_one_call(vendor, stream, nth)); nth++) {
        expect_same_holdings(vendor->controls()->counters(), before, call);
        EXPECT_EQUAL(count_descriptors(), descriptors);
    }
    EXPECT(nth > 30);
    vendor->stream_destroy(stream);
}

DEVICE_TEST(driver, every_failure_carries_the_drivers_name_for_it_and_leaks_nothing)
{
    require_stand_in(vendor);
    run_ranks(1, fail_each_call, (void *)vendor);
}
