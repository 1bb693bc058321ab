/* What every memory component of a device must do. Names here begin with the vendor's too. */
#include "subject.h"

#include <sys/socket.h>
#include <unistd.h>

enum { BYTES = 100000 };

#define MC(operation, ...) subject->mc->operation(subject->mc_context, __VA_ARGS__)

static tutti_allocation_t classified(const subject_t *subject, const void *pointer)
{
    tutti_allocation_t allocation = {0};

    EXPECT_OK(MC(classify, pointer, &allocation));
    return allocation;
}

static char *random_bytes(void)
{
    char *bytes = scratch_memory(BYTES);

    for (size_t i = 0; i < BYTES; i++)
        bytes[i] = (char)next_random();
    return bytes;
}

static void expect_holds(const vendor_t *vendor, const void *memory, const void *wanted)
{
    assert_memory_equal(device_download(vendor, memory, BYTES), wanted, BYTES);
}

/* ---- Classifying ---- */

DEVICE_MC_TEST(classifies_any_byte_of_each_kind_of_memory)
{
    for (tutti_residence_t kind = TUTTI_RESIDENCE_PINNED; kind <= TUTTI_RESIDENCE_DEVICE; kind++) {
        char *memory = subject->vendor->allocate(kind, BYTES);
        tutti_allocation_t first = classified(subject, memory);
        tutti_allocation_t last = classified(subject, memory + BYTES - 1);

        EXPECT_EQUAL(last.residence, kind);
        EXPECT(last.base == memory && last.bytes >= BYTES && last.id == first.id);
        EXPECT_EQUAL(last.exportable, kind == TUTTI_RESIDENCE_DEVICE);
        EXPECT(kind == TUTTI_RESIDENCE_MANAGED ||
               last.device == (kind == TUTTI_RESIDENCE_DEVICE ? 0 : -1));
        subject->vendor->release(memory);
        EXPECT_EQUAL(classified(subject, memory).residence, TUTTI_RESIDENCE_HOST);
        memory = subject->vendor->allocate(kind, BYTES);
        EXPECT(classified(subject, memory).id != first.id);
        subject->vendor->release(memory);
    }
    EXPECT_EQUAL(classified(subject, subject).residence, TUTTI_RESIDENCE_HOST);
    EXPECT(!classified(subject, scratch_memory(1)).base && !classified(subject, NULL).base);
}

static void classify_before_attaching(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    subject_t opened = open_subject(TUTTI_KIND_MC, vendor->name, NULL), *subject = &opened;

    (void)size;
    EXPECT_EQUAL(classified(subject, &rank).residence, TUTTI_RESIDENCE_HOST);
    EXPECT_EQUAL(count_mappings("libcuda.so") + count_mappings("libze_loader"), 0);
    EXPECT(vendor->load());
    EXPECT_EQUAL(classified(subject, &rank).residence, TUTTI_RESIDENCE_HOST);

    int device = use_device_for_rank(vendor, 1);
    void *memory = vendor->allocate(TUTTI_RESIDENCE_DEVICE, BYTES);

    EXPECT_EQUAL(classified(subject, memory).residence, TUTTI_RESIDENCE_DEVICE);
    EXPECT_EQUAL(classified(subject, memory).device, device);
    vendor->release(memory);
    close_subject(subject);
}

DEVICE_TEST(mc, loads_no_driver_and_notices_when_the_program_does)
{
    run_ranks(1, classify_before_attaching, (void *)vendor);
}

/* ---- Copies and marks ---- */

DEVICE_MC_TEST(copies_between_any_two_kinds_of_memory_in_order)
{
    const vendor_t *vendor = subject->vendor;

    for (int pair = 0; pair < 16; pair++) {
        tutti_residence_t from = pair / 4, to = pair % 4;
        char *wanted = random_bytes(), *actual = scratch_memory(BYTES);
        void *source = from ? vendor->allocate(from, BYTES) : scratch_memory(BYTES);
        void *target = to ? vendor->allocate(to, BYTES) : scratch_memory(BYTES);

        EXPECT_OK(MC(copy, source, wanted, BYTES, 0));
        EXPECT_OK(MC(copy, target, source, BYTES, 0));
        EXPECT_OK(MC(copy, actual, target, BYTES, 0));
        EXPECT_OK(drain(subject));
        assert_memory_equal(actual, wanted, BYTES);
        if (from)
            vendor->release(source);
        if (to)
            vendor->release(target);
    }
}

DEVICE_MC_TEST(a_mark_passes_after_the_work_on_the_callers_stream)
{
    const vendor_t *vendor = subject->vendor;
    char *wanted = random_bytes(), *memory = device_upload(vendor, wanted, BYTES);
    void *stream = vendor->stream_create(), *pinned, *mark;

    EXPECT_OK(MC(device.allocate_pinned, BYTES, &pinned));
    EXPECT_EQUAL(classified(subject, pinned).residence, TUTTI_RESIDENCE_PINNED);
    vendor->copy(stream, pinned, memory, BYTES);
    EXPECT_OK(MC(device.mark, stream, &mark));
    EXPECT_OK(await_mark(subject, mark));
    assert_memory_equal(pinned, wanted, BYTES);
    MC(device.unmark, mark);

    EXPECT_OK(MC(device.mark, NULL, &mark));
    EXPECT_OK(await_mark(subject, mark));
    MC(device.unmark, mark);
    MC(release, pinned);
    vendor->synchronise(stream);
    vendor->stream_destroy(stream);
    vendor->release(memory);
}

static void work_beside_a_held_stream(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    subject_t opened = subject_on_device(vendor, TUTTI_KIND_MC, rank), *subject = &opened;
    void *stream = vendor->stream_create(), *mark, *abandoned;
    char *wanted = random_bytes(), *actual = scratch_memory(BYTES);

    (void)size;
    vendor->controls()->hold(stream);
    EXPECT_OK(MC(device.mark, stream, &mark));
    EXPECT_OK(MC(device.mark, stream, &abandoned));
    MC(device.unmark, abandoned);
    fetch_and_release(subject, actual, place(subject, wanted, BYTES), BYTES);
    assert_memory_equal(actual, wanted, BYTES);
    for (int poll = 0; poll < 20; poll++)
        EXPECT_STATUS(MC(device.passed, mark), TUTTI_IN_PROGRESS);
    vendor->controls()->let_go();
    EXPECT_OK(await_mark(subject, mark));
    MC(device.unmark, mark);
    vendor->synchronise(stream);
    vendor->stream_destroy(stream);
    close_subject(subject);
}

DEVICE_TEST(mc, a_spinning_kernel_holds_up_its_own_stream_alone)
{
    require_stand_in(vendor);
    run_ranks(1, work_beside_a_held_stream, (void *)vendor);
}

/* ---- The pool ---- */

static void churn(const subject_t *subject, size_t bytes)
{
    void *memory, *pinned;

    EXPECT_OK(MC(allocate, bytes, &memory));
    EXPECT_OK(MC(device.allocate_pinned, bytes, &pinned));
    EXPECT_EQUAL(classified(subject, memory).residence, TUTTI_RESIDENCE_DEVICE);
    EXPECT_OK(drain(subject));
    MC(release, memory);
    MC(release, pinned);
}

static void use_the_pool(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    const char *setting = scratch_text("mc.%s.pool_size=1m", vendor->name);
    subject_t opened = open_subject(TUTTI_KIND_MC, vendor->name, setting), *subject = &opened;
    const stand_in_t *controls = vendor->controls();
    void *memory;

    (void)size;
    EXPECT_OK(attach_subject(subject, rank, NULL));

    stand_in_counters_t empty = controls->counters();

    churn(subject, BYTES);

    stand_in_counters_t warm = controls->counters();

    for (int i = 0; i < 50; i++)
        churn(subject, BYTES - i);
    EXPECT_EQUAL(controls->counters().allocations, warm.allocations);
    EXPECT_EQUAL(controls->counters().events, warm.events);
    EXPECT_EQUAL(controls->counters().device_synchronisations, warm.device_synchronisations);

    for (size_t bytes = 4 << 20; bytes > 0; bytes = bytes * 3 / 4) {
        churn(subject, bytes);
        warm = controls->counters();
        EXPECT(warm.device_bytes + warm.pinned_bytes - empty.device_bytes - empty.pinned_bytes <=
               1 << 20);
    }

    /* All of the device is to be had, whatever the pool holds. */
    controls->set_capacity(empty.device_bytes + (3 << 20) + 1);
    EXPECT_OK(MC(allocate, (3 << 20) + 1, &memory));
    EXPECT_ERROR(MC(allocate, 777, &memory), TUTTI_ERR_NO_MEMORY, "777");
    close_subject(subject);
    EXPECT_EQUAL(controls->counters().device_bytes + controls->counters().pinned_bytes, 0);
}

DEVICE_TEST(mc, the_pool_reuses_within_its_bound_and_yields_when_memory_is_short)
{
    require_stand_in(vendor);
    run_ranks(1, use_the_pool, (void *)vendor);
}

/* ---- Other devices and other processes ---- */

static void reach_devices(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    subject_t opened = open_subject(TUTTI_KIND_MC, vendor->name, NULL), *subject = &opened;
    int count = 0;

    (void)size;
    EXPECT(vendor->load());
    EXPECT_OK(MC(device.count, &count));
    EXPECT_EQUAL(count, STAND_IN_DEVICES);
    EXPECT_STATUS(attach_subject(subject, count, NULL), TUTTI_ERR_INVALID);
    EXPECT_OK(attach_subject(subject, rank, NULL));
    for (int device = 0; device < 2 * count; device++)
        EXPECT_STATUS(MC(device.reach, device % count),
                      device % count < STAND_IN_ISLAND ? TUTTI_OK : TUTTI_ERR_UNSUPPORTED);
    close_subject(subject);
    EXPECT_EQUAL(vendor->controls()->counters().contexts, 0);
}

DEVICE_TEST(mc, reaches_just_the_devices_with_peer_access)
{
    require_stand_in(vendor);
    run_ranks(1, reach_devices, (void *)vendor);
}

static int sockets[2];

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} rights_t;

static void send_handle(tutti_ipc_handle_t handle)
{
    rights_t rights = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&handle, sizeof handle},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = handle.descriptor < 0 ? 0 : sizeof rights};

    memcpy(CMSG_DATA(&rights.header), &handle.descriptor, sizeof(int));
    EXPECT_EQUAL(sendmsg(sockets[0], &message, 0), sizeof handle);
}

static tutti_ipc_handle_t receive_handle(void)
{
    tutti_ipc_handle_t handle;
    rights_t rights;
    struct msghdr message = {.msg_iov = &(struct iovec){&handle, sizeof handle},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};

    EXPECT_EQUAL(recvmsg(sockets[1], &message, 0), sizeof handle);
    if (handle.descriptor >= 0)
        memcpy(&handle.descriptor, CMSG_DATA(&rights.header), sizeof(int));
    return handle;
}

static void lend(const subject_t *subject, const char *before, const char *after, int importers)
{
    char *memory = device_upload(subject->vendor, before, BYTES);
    tutti_allocation_t allocation = classified(subject, memory + 1);
    tutti_ipc_handle_t handle;

    EXPECT_OK(MC(export_memory, &allocation, &handle));
    for (int i = 0; i < importers; i++)
        send_handle(handle);
    if (handle.descriptor >= 0)
        close(handle.descriptor);
    ranks_meet();
    expect_holds(subject->vendor, memory, after);
    subject->vendor->release(memory);
}

/* On a stand-in, each call of the import first fails once. */
static void import_and_check(const subject_t *subject, const tutti_ipc_handle_t *handle,
                             const char *before, const char *after)
{
    const stand_in_t *controls = subject->vendor->controls();
    char *actual = scratch_memory(BYTES);
    void *base;

    for (int nth = 1;; nth++) {
        if (controls)
            controls->fail(NULL, nth);

        tutti_status_t status = MC(import_memory, handle, BYTES, &base);

        if (!controls || !controls->failed()) {
            EXPECT_OK(status);
            break;
        }
        EXPECT_ERROR(status, TUTTI_ERR_SYSTEM, subject->vendor->failure);
        EXPECT_EQUAL(controls->counters().handles_open, 0);
    }
    if (controls)
        controls->fail(NULL, 0);
    EXPECT_OK(MC(copy, actual, base, BYTES, 0));
    EXPECT_OK(MC(copy, base, after, BYTES, 0));
    EXPECT_OK(drain(subject));
    assert_memory_equal(actual, before, BYTES);
    MC(unimport_memory, base, BYTES);
    EXPECT(!controls || controls->counters().handles_open == 0);
}

/* Rank 2 is out of reach. Each round's memory lies where the last round's did. */
static void share(int rank, int size, void *vendor)
{
    int device = rank == 2 ? STAND_IN_ISLAND : real_drivers() ? 0 : rank, descriptors = 0;
    subject_t opened = subject_on_device(vendor, TUTTI_KIND_MC, device), *subject = &opened;
    void *base;

    for (int round = 0; round < 3; round++) {
        const char *before = random_bytes(), *after = random_bytes();

        if (rank == 0) {
            lend(subject, before, after, size - 1);
        } else {
            tutti_ipc_handle_t handle = receive_handle();

            if (rank == 1)
                import_and_check(subject, &handle, before, after);
            else
                EXPECT_STATUS(MC(import_memory, &handle, BYTES, &base), TUTTI_ERR_UNSUPPORTED);
            if (handle.descriptor >= 0)
                close(handle.descriptor);
            ranks_meet();
        }
        descriptors = descriptors ?: count_descriptors();
        EXPECT_EQUAL(count_descriptors(), descriptors);
    }
    close_subject(subject);
}

DEVICE_TEST(mc, another_process_maps_what_it_can_reach_and_leaks_nothing)
{
    EXPECT_EQUAL(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, sockets), 0);
    run_ranks(real_drivers() ? 2 : 3, share, (void *)vendor);
    close(sockets[0]);
    close(sockets[1]);
}
