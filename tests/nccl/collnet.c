/* NCCL's CollNet table. */
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "harness/devices.h"
#include "harness/hosts.h"
#include "host.h"
#include "team/team.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#undef run_hosts
#define run_hosts(variant, placement_, ...)                                                        \
    run_with_collnet(variant, &(job_t){.placement = (placement_), .body = __VA_ARGS__})

static const outcome_t *run_with_collnet(const variant_t *variant, job_t *job)
{
    setenv("NCCL_COLLNET_ENABLE", "1", 1);

    const outcome_t *outcome = run_host_job(variant, job);

    unsetenv("NCCL_COLLNET_ENABLE");
    return outcome;
}

enum {
    INT8,
    UINT8,
    INT32,
    UINT32,
    INT64,
    UINT64,
    HALF,
    FLOAT,
    DOUBLE,
    BFLOAT16,
    E4M3,
    E5M2,
    TYPES
};
enum { SUM, PROD, MAXIMUM, MINIMUM, AVERAGE, OPS };

typedef struct {
    int rank, size;
    void *comm;
} group_t;

static const variant_t over_tcp = {"tcp", 12};

static nccl_result_t try_to_join(group_t *group, int garbled)
{
    handle_t handle;
    void *listener, *handles[8];
    int descriptors = count_descriptors();

    EXPECT_SUCCESS(collnet.listen(collnet_context, 0, &handle, &listener));

    handle_t *all = share_handles(&handle);
    for (int i = 0; i < group->size; i++) {
        handles[i] = &all[i];
        all[i].bytes[40] ^= (char)(i == garbled);
        memset(all[i].bytes + 120, 0x5A, 8); /* NCCL 2.22 carries no more */
    }

    nccl_result_t result =
        collnet.connect(handles, group->size, group->rank, listener, &group->comm);
    if (result != NCCL_SUCCESS) /* NCCL would not close the listener now */
        EXPECT_EQUAL(count_descriptors(), descriptors);
    EXPECT_SUCCESS(collnet.close_listener(listener));
    return result;
}

static void join(void *group)
{
    EXPECT_SUCCESS(try_to_join(group, -1));
}

static void leave(void *group)
{
    EXPECT_SUCCESS(collnet.close(((group_t *)group)->comm));
}

static nccl_result_t allreduce(const group_t *group, void *src, void *dst, size_t count, int type,
                               int op)
{
    void *request;

    return collnet.allreduce(group->comm, src, dst, count, type, op, NULL, NULL, &request)
               ?: await(collnet.test, request, NULL);
}

/* ---- Every datatype and op ---- */

/* The bits of a small whole number, which every type holds exactly. */
static uint64_t encode(int type, int value)
{
    static const struct {
        int exponent_bits, fraction_bits;
    } floats[] = {[HALF] = {5, 10},    [FLOAT] = {8, 23}, [DOUBLE] = {11, 52},
                  [BFLOAT16] = {8, 7}, [E4M3] = {4, 3},   [E5M2] = {5, 2}};
    int exponent = floats[type].exponent_bits, fraction = floats[type].fraction_bits;
    uint64_t magnitude = (uint64_t)abs(value);
    int top = 63 - __builtin_clzll(magnitude);

    if (exponent == 0)
        return (uint64_t)value;
    return (uint64_t)(value < 0) << (exponent + fraction) |
           (uint64_t)((1 << (exponent - 1)) - 1 + top) << fraction |
           ((magnitude ^ UINT64_C(1) << top) << fraction) >> top;
}

/* Rank 0 gives -2 and rank 1 gives 6, which tells signed from unsigned. */
static void reduce_everything(void *argument)
{
    static const size_t widths[TYPES] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    const group_t *group = argument;
    int supported;

    for (int type = 0; type < TYPES; type++) {
        bool wraps = type == UINT8 || type == UINT32 || type == UINT64;
        const int wanted[OPS] = {4, -12, wraps ? -2 : 6, wraps ? 6 : -2, 2};

        for (int op = 0; op < OPS; op++) {
            uint64_t src = encode(type, group->rank == 0 ? -2 : 6), dst = 0;

            EXPECT_SUCCESS(collnet.can_reduce(type, op, &supported));
            EXPECT_EQUAL(supported, 1);
            EXPECT_SUCCESS(allreduce(group, &src, &dst, 1, type, op));
            EXPECT_THAT(dst == (encode(type, wanted[op]) & UINT64_MAX >> (64 - 8 * widths[type])),
                        "type %d and op %d gave %#jx", type, op, (uintmax_t)dst);
        }
    }
    for (int i = 0; i < 4; i++) {
        EXPECT_SUCCESS(
            collnet.can_reduce((int[]){TYPES, -1, 0, 0}[i], (int[]){0, 0, OPS, -1}[i], &supported));
        EXPECT_EQUAL(supported, 0);
    }
}

/* ---- Windows ---- */

enum { PER_RANK = 3001, GAP = 64 };

static int32_t element(int rank, size_t index)
{
    return (int32_t)index * 7 + rank * 100003;
}

/* Cuts a window into from one to four parts, with gaps, at bytes that differ from rank to rank. */
static int cut(char *memory, size_t bytes, int style, nccl_part_t *parts)
{
    int count = 1 + style % 4;

    for (int i = 0; i < count; i++) {
        size_t from = bytes * (size_t)(i * i) / (size_t)(count * count);
        size_t to = bytes * (size_t)((i + 1) * (i + 1)) / (size_t)(count * count);

        parts[i] = (nccl_part_t){NULL, memory + from + (count == 2 ? 0 : i * GAP), to - from};
    }
    return count;
}

static void copy_parts(const nccl_part_t *parts, int count, char *whole, bool into_parts)
{
    for (int i = 0; i < count; whole += parts[i++].bytes)
        memcpy(into_parts ? parts[i].address : whole, into_parts ? whole : parts[i].address,
               parts[i].bytes);
}

/* In elements. With one part, every other window is in place. */
static void try_window(const group_t *group, size_t start, size_t length, int style)
{
    size_t first = MIN(MAX(start, (size_t)group->rank * PER_RANK), start + length);
    size_t owned = MIN(MAX(start, (size_t)(group->rank + 1) * PER_RANK), start + length) - first;
    int32_t *whole = calloc(4 * (length + GAP), 4), *apart = whole + length + 1;
    int32_t *memory = apart + length + 1, *own = style % 8 == 4 ? memory + (first - start) : apart;
    nccl_part_t parts[4];
    int count = cut((char *)memory, 4 * length, style, parts), bytes;
    void *request;

    EXPECT(whole);
    for (size_t i = 0; i < owned; i++)
        own[i] = element(group->rank, first + i);
    EXPECT_SUCCESS(collnet.allgather(group->comm, own, count, parts, 4 * PER_RANK, 4 * start,
                                     4 * length, NULL, &request));
    EXPECT_SUCCESS(await(collnet.test, request, &bytes));
    EXPECT_EQUAL(bytes, 4 * length);
    copy_parts(parts, count, (char *)whole, false);
    for (size_t i = 0; i < length; i++) {
        EXPECT_EQUAL(whole[i], element((int)((start + i) / PER_RANK), start + i));
        whole[i] = element(group->rank, start + i);
    }
    EXPECT_EQUAL(*((char *)parts[count - 1].address + parts[count - 1].bytes), 0);

    copy_parts(parts, count, (char *)whole, true);
    EXPECT_SUCCESS(collnet.reduce_scatter(group->comm, count, parts, own, 4 * PER_RANK, 4 * start,
                                          4 * length, INT32, SUM, NULL, &request));
    EXPECT_SUCCESS(await(collnet.test, request, NULL));
    for (size_t i = 0; i < owned; i++)
        EXPECT_EQUAL(own[i], group->size * element(0, first + i) +
                                 element(group->size * (group->size - 1) / 2, 0));
    EXPECT_EQUAL(apart[owned], 0);
    free(whole);
}

static void try_windows(void *argument)
{
    const group_t *group = argument;
    size_t all = (size_t)group->size * PER_RANK;
    const size_t windows[][2] = {{0, all},          {0, 1},       {all - 1, 1},        {5, 0},
                                 {PER_RANK - 3, 7}, {1, all - 2}, {PER_RANK, PER_RANK}};

    for (int style = 0; style < 5; style++)
        for (size_t i = 0; i < COUNT_OF(windows); i++)
            try_window(group, windows[i][0], windows[i][1], style + group->rank);
}

static void fill_the_queue(void *argument)
{
    const group_t *group = argument;
    int32_t values[NCCL_MOST_REQUESTS + 1];
    void *requests[NCCL_MOST_REQUESTS + 1];

    for (int i = 0; i <= NCCL_MOST_REQUESTS; i++) {
        values[i] = i;
        EXPECT_SUCCESS(collnet.allreduce(group->comm, &values[i], &values[i], 1, INT32, SUM, NULL,
                                         NULL, &requests[i]));
    }
    EXPECT(!requests[NCCL_MOST_REQUESTS]);
    for (int i = NCCL_MOST_REQUESTS; i-- > 0;) {
        EXPECT_SUCCESS(await(collnet.test, requests[i], NULL));
        EXPECT_EQUAL(values[i], i * group->size);
    }
}

static void join_and_leave(void *argument)
{
    group_t other = *(const group_t *)argument;

    join(&other);
    leave(&other);
}

static void call_everything(int rank, int size, void *argument)
{
    group_t group = {rank, size, NULL};
    void *region, *flush = &flush;

    EXPECT_EQUAL(host_properties(true, 0).pointers, NCCL_POINTER_HOST);
    EXPECT_EQUAL(host_properties(true, 0).largest_collective, 512 * MIB);
    run_proxy(join, NULL, &group);
    EXPECT_CONTAINS(take_info_log(),
                    scratch_text("CollNet has joined a team of %d as rank %d", size, rank));

    /* A comm begins with its team. */
    EXPECT_EQUAL(team_of(*(tutti_team_t **)group.comm)->constraints, TUTTI_NO_DEVICE_WORK);
    EXPECT_SUCCESS(collnet.register_memory(group.comm, &group, 8, NCCL_POINTER_HOST, &region));
    if (size == 2)
        run_proxy(NULL, reduce_everything, &group);
    run_proxy(join_and_leave, try_windows, &group);
    run_proxy(NULL, fill_the_queue, &group);
    EXPECT_SUCCESS(collnet.flush(group.comm, &group, 8, region, &flush));
    EXPECT(!flush);
    EXPECT_SUCCESS(collnet.deregister_memory(group.comm, region));
    run_proxy(leave, NULL, &group);
}

VARIANT_TEST(nccl_collnet, reduces_and_gathers, 8, 11)
{
    run_hosts(variant, "01", call_everything);
}

VARIANT_TEST(nccl_collnet, reduces_and_gathers_between_hosts, 12)
{
    run_hosts(variant, "0120", call_everything, .hosts = hosts_make(3, AF_INET));
}

/* NCCL's proxy calls no more once its last request has ended, though the socket may be full. */
static void send_and_fall_silent(int rank, int size, void *argument)
{
    group_t group = {rank, size, NULL};
    nccl_part_t part = {NULL, scratch_memory(MIB), MIB};
    void *request;

    join(&group);
    for (size_t bytes = 250 * KIB; bytes <= MIB; bytes *= 2) {
        EXPECT_SUCCESS(
            collnet.allgather(group.comm, part.address, 1, &part, MIB, 0, bytes, NULL, &request));
        EXPECT_SUCCESS(await(collnet.test, request, NULL));
        ranks_meet();
    }
    leave(&group);
}

VARIANT_TEST(nccl_collnet, delivers_though_the_sender_calls_no_more, 12)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_shape(hosts, "200mbit");
    run_hosts(variant, "01", send_and_fall_silent, .hosts = hosts, .deadline = 10);
}

/* ---- Under NCCL's kernel, which spins on the device until the call is over ---- */

static void reduce_under_a_kernel(int rank, int size, void *argument)
{
    const vendor_t *cuda = vendor_of(TUTTI_MEMORY_CUDA);
    group_t group = {rank, size, NULL};

    use_device_for_rank(cuda, rank);
    join(&group);

    /* NCCL's host buffers are pinned. A team is the first member of a comm. */
    int32_t *src = cuda->allocate(TUTTI_RESIDENCE_PINNED, 2 * KIB * sizeof *src), *dst = src + KIB;
    tutti_team_t *team = *(tutti_team_t **)group.comm;
    tutti_call_t declared = {
        sizeof declared, TUTTI_ALLREDUCE, TUTTI_INT32,  TUTTI_SUM,
        .src = src,      .dst = dst,      .count = KIB, .memory = TUTTI_MEMORY_CUDA,
        .timeout = 2};
    stand_in_counters_t before = cuda->controls()->counters();

    for (size_t i = 0; i < KIB; i++)
        src[i] = rank + 1;
    cuda->controls()->hold_all();
    EXPECT_SUCCESS(allreduce(&group, src, dst, KIB, INT32, SUM));
    EXPECT_EQUAL(dst[KIB - 1], 3);

    /* On any other team this would queue its copies behind the kernel, and time out. */
    EXPECT_ERROR(tutti_call(team, &declared), TUTTI_ERR_UNSUPPORTED, "may do no device work");
    leave(&group);

    stand_in_counters_t after = cuda->controls()->counters();
    before.calls = after.calls;
    assert_memory_equal(&before, &after, sizeof after);
    cuda->controls()->let_go();
}

TEST(nccl, collnet_ends_its_calls_while_a_kernel_holds_the_device)
{
    require_devices(vendor_of(TUTTI_MEMORY_CUDA), 1);
    require_stand_in(vendor_of(TUTTI_MEMORY_CUDA));
    run_hosts(&over_tcp, "01", reduce_under_a_kernel);
}

/* ---- Settings ---- */

static void expect_algorithm(int rank, int size, void *name)
{
    group_t group = {rank, size, NULL};

    join(&group);
    take_info_log();
    EXPECT_SUCCESS(allreduce(&group, &rank, &rank, 1, INT32, SUM));
    EXPECT_EQUAL(rank, 1);
    EXPECT_CONTAINS(take_info_log(), name);
    leave(&group);
}

TEST(nccl_collnet, obeys_tuning_from_the_environment_and_from_a_file)
{
    const char *file = scratch_file("tutti.cfg", "tune = \"allreduce:@rabenseifner\";\n");

    run_hosts(&over_tcp, "00", expect_algorithm, "runs as double_binary_tree",
              STRINGS("TUTTI_LOG_LEVEL=debug", "TUTTI_TUNE=allreduce:@double_binary_tree"));
    run_hosts(&over_tcp, "00", expect_algorithm, "runs as rabenseifner",
              STRINGS("TUTTI_LOG_LEVEL=debug", scratch_text("TUTTI_CONFIG_FILE=%s", file)));
}

static void expect_window_algorithms(int rank, int size, void *names)
{
    group_t group = {rank, size, NULL};

    join(&group);
    take_info_log();
    try_window(&group, 1, 2 * PER_RANK - 2, 0);

    const char *log = take_info_log();
    for (const char *const *name = names; *name; name++)
        EXPECT_CONTAINS(log, *name);
    leave(&group);
}

/* Number 3 is UCC's bruck for allgather, and nothing for allgatherv. */
TEST(nccl_collnet, tunes_windows_by_the_names_of_nccls_collectives)
{
    run_hosts(&over_tcp, "00", expect_window_algorithms,
              (void *)STRINGS("runs as bruck", "runs as ring"),
              STRINGS("TUTTI_LOG_LEVEL=debug", "TUTTI_TUNE=allgather:@3#reduce_scatter:@ring"));
    run_hosts(&over_tcp, "00", expect_window_algorithms, (void *)STRINGS("runs as sparbit"),
              STRINGS("TUTTI_LOG_LEVEL=debug", "TUTTI_TUNE=allgather:@bruck#allgatherv:@sparbit"));
}

/* ---- Faults ---- */

static void give_bad_input(int rank, int size, void *argument)
{
    group_t group = {rank, size, NULL};
    int descriptors = count_descriptors();
    int32_t values[8] = {0};
    nccl_part_t part = {NULL, values, 16};
    void *made;

    EXPECT_REFUSAL(try_to_join(&group, 1), NCCL_INVALID_ARGUMENT, "handle of rank 1 is garbled");
    join(&group);
    EXPECT_REFUSAL(allreduce(&group, values, values, 1, TYPES, SUM), NCCL_INVALID_ARGUMENT,
                   "datatype 12");
    EXPECT_REFUSAL(allreduce(&group, values, values, 1, INT32, OPS), NCCL_INVALID_ARGUMENT, "op 5");
    EXPECT_REFUSAL(allreduce(&group, values, values, (size_t)-1, INT32, SUM), NCCL_INVALID_ARGUMENT,
                   "count");
    EXPECT_REFUSAL(allreduce(&group, NULL, values, 1, INT32, SUM), NCCL_INVALID_ARGUMENT, "NULL");
    EXPECT_REFUSAL(collnet.register_memory(group.comm, values, 4, NCCL_POINTER_CUDA, &made),
                   NCCL_INVALID_ARGUMENT, "host memory");
    EXPECT_REFUSAL(collnet.allgather(group.comm, values + 4, 1, &part, 8, 4, 16, NULL, &made),
                   NCCL_INVALID_ARGUMENT, "outside");
    EXPECT_REFUSAL(collnet.allgather(group.comm, values + 4, 1, &part, 16, 0, 20, NULL, &made),
                   NCCL_INVALID_ARGUMENT, "16 of the window's 20");
    EXPECT_REFUSAL(
        collnet.reduce_scatter(group.comm, 1, &part, values + 4, 16, 2, 8, INT32, SUM, NULL, &made),
        NCCL_INVALID_ARGUMENT, "splits elements");
    EXPECT_REFUSAL(
        collnet.reduce_scatter(group.comm, 1, &part, values + 4, 16, 0, 8, -1, SUM, NULL, &made),
        NCCL_INVALID_ARGUMENT, "datatype -1");
    EXPECT_SUCCESS(allreduce(&group, values, values, 1, INT32, SUM));
    EXPECT_REFUSAL(allreduce(&group, values, values, 1 + (size_t)rank, INT32, SUM),
                   NCCL_INVALID_USAGE, "passed 2 int32");
    leave(&group);
    EXPECT_EQUAL(count_descriptors(), descriptors);
}

VARIANT_TEST(nccl_collnet, refuses_bad_input_in_one_line, 8)
{
    run_hosts(variant, "01", give_bad_input);
}

typedef enum { DIES, CLOSES, ABORTS } rank_ending_t;

/* With a call in flight that the others have not made yet. NCCL's abort deregisters, frees the
 * memory, and only then closes. */
static void quit(group_t *group, char *buffer, rank_ending_t ending)
{
    void *request, *region, *idle;

    EXPECT_SUCCESS(
        collnet.allreduce(group->comm, buffer, buffer, MIB, UINT8, SUM, NULL, NULL, &request));
    EXPECT_SUCCESS(collnet.register_memory(group->comm, group, 8, NCCL_POINTER_HOST, &idle));
    EXPECT_SUCCESS(collnet.deregister_memory(group->comm, idle));
    EXPECT_SUCCESS(collnet.test(request, &(int){0}, NULL));
    if (ending == ABORTS) {
        EXPECT_SUCCESS(
            collnet.register_memory(group->comm, buffer, MIB, NCCL_POINTER_HOST, &region));
        EXPECT_SUCCESS(collnet.deregister_memory(group->comm, region));
    } else {
        leave(group);
    }
    seal(buffer, MIB);
    ranks_meet();
    if (ending == ABORTS) {
        EXPECT_REFUSAL(await(collnet.test, request, NULL), NCCL_REMOTE_ERROR, "aborted");
        leave(group);
    }
}

static void lose_the_last_rank(int rank, int size, void *argument)
{
    rank_ending_t ending = *(rank_ending_t *)argument;
    group_t group = {rank, size, NULL};
    char *buffer = map_buffer(MIB);

    join(&group);
    ranks_meet();
    if (rank == size - 1 && ending == DIES)
        raise(SIGKILL);
    if (rank == size - 1) {
        quit(&group, buffer, ending);
        return;
    }
    if (ending != DIES)
        ranks_meet();

    int64_t began = tutti_now();
    EXPECT_REFUSAL(allreduce(&group, buffer, buffer, MIB, UINT8, SUM), NCCL_REMOTE_ERROR, "rank 2");
    printf("%.0f ms\n", (double)(tutti_now() - began) / MILLISECOND);
    EXPECT_NCCL(allreduce(&group, buffer, buffer, 1, UINT8, SUM), NCCL_REMOTE_ERROR);
    leave(&group);
}

VARIANT_TEST(nccl_collnet, names_a_rank_that_dies, 12)
{
    printf(
        "it showed after %s",
        run_hosts(variant, "012", lose_the_last_rank, &(rank_ending_t){DIES}, .may_die = 4)->out);
}

VARIANT_TEST(nccl_collnet, closes_with_a_request_in_flight, 12)
{
    run_hosts(variant, "012", lose_the_last_rank, &(rank_ending_t){CLOSES});
}

VARIANT_TEST(nccl_collnet, leaves_memory_alone_once_it_is_deregistered, 12)
{
    run_hosts(variant, "012", lose_the_last_rank, &(rank_ending_t){ABORTS});
}
