/* Whatever goes wrong on a stream-ordered team, its streams run on, and the program hears of it. */
#include <signal.h>

#include "ordered.h"

typedef enum { MISMATCH, DEATH, ABSENCE, ABORT } fault_t;
typedef enum { BY_CALL, BY_WAIT, BY_SYNCHRONIZE, BY_DESTROY } report_t;

static const struct {
    tutti_status_t status;
    const char *text;
} verdicts[] = {[MISMATCH] = {TUTTI_ERR_MISMATCH, "rank 1 passed 100002 int32"},
                [DEATH] = {TUTTI_ERR_PEER_LOST, "rank 1"},
                [ABSENCE] = {TUTTI_ERR_TIMEOUT, "rank 1"},
                [ABORT] = {TUTTI_ERR_ABORTED, "rank 1 has aborted"}};

static fault_t fault;

/* Each of the ranks that are not guilty hears of it in a way of its own. */
static void suffer(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(SMALL_SCRATCH));
    tutti_call_t call = sum_of(ramp_upload(cuda, LARGE_COUNT, rank), LARGE_COUNT);
    report_t report = rank - (rank > 1);
    tutti_request_t *request = NULL;

    (void)size, (void)argument;
    call.stream = cuda->stream_create();
    call.timeout = fault == ABSENCE ? 1 : 0;
    for (int i = 0; rank != 1 && i < 3; i++)
        EXPECT_OK(report == BY_WAIT && i == 2 ? tutti_post(team, &call, &request)
                                              : tutti_call(team, &call));
    ranks_meet();
    if (rank == 1) {
        call.count--;
        if (fault == DEATH)
            EXPECT(raise(SIGKILL) == 0);
        if (fault != ABSENCE)
            EXPECT_OK(fault == ABORT ? tutti_team_abort(team) : tutti_call(team, &call));
        cuda->synchronise(call.stream);
        ranks_meet();
        tutti_finalize();
        return;
    }
    cuda->synchronise(call.stream);
    EXPECT_ERROR(report == BY_CALL          ? tutti_call(team, &call)
                 : report == BY_WAIT        ? tutti_request_wait(request)
                 : report == BY_SYNCHRONIZE ? tutti_team_synchronize(team)
                                            : tutti_finalize(),
                 verdicts[fault].status, verdicts[fault].text);
    if (fault != DEATH)
        ranks_meet();
    EXPECT_OK(tutti_request_free(request));
    if (report != BY_DESTROY)
        tutti_finalize();
    expect_nothing_held();
}

static void expect_streams_freed(fault_t kind)
{
    fault = kind;

    const outcome_t *ranks = run_ranks(5, suffer, .may_die = kind == DEATH ? 1 << 1 : 0,
                                       .environment = STRINGS("TUTTI_TIMEOUT=60"));
    EXPECT_CONTAINS(ranks[0].err, "the streams of rank 0 run on with undefined results");
}

ORDERED_TEST(a_mismatch_frees_the_stream_and_is_reported)
{
    expect_streams_freed(MISMATCH);
}

ORDERED_TEST(a_death_frees_the_stream_and_is_reported)
{
    expect_streams_freed(DEATH);
}

ORDERED_TEST(a_timeout_frees_the_stream_and_is_reported)
{
    expect_streams_freed(ABSENCE);
}

ORDERED_TEST(an_abort_frees_the_stream_and_is_reported)
{
    expect_streams_freed(ABORT);
}

static void destroy_first(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(cuda, COUNT, rank), COUNT - rank);
    tutti_request_t *request;

    (void)size;
    if (!argument) {
        EXPECT_OK(tutti_call(team, &call));
        EXPECT_ERROR(tutti_finalize(), TUTTI_ERR_MISMATCH, "allreduce #1");
    } else if (rank == 0) {
        EXPECT_OK(tutti_post(team, &call, &request));
        tutti_finalize();
        EXPECT_ERROR(tutti_request_test(request), TUTTI_ERR_ABORTED, "destroyed");
        EXPECT_OK(tutti_request_free(request));
    }
    cuda->synchronise(NULL);
    ranks_meet();
    if (argument && rank == 1)
        tutti_finalize();
    expect_nothing_held();
}

ORDERED_TEST(a_destroy_waits_for_calls_that_have_returned_and_aborts_requests)
{
    run_ranks(2, destroy_first);
    run_ranks(2, destroy_first, "a request");
}

/* The peer makes no call, and stays until the destroy is over. */
static void leave_behind(int rank, int size, void *abandons)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, COUNT, rank);
    void *stream = cuda->stream_create();
    tutti_request_t *recv = message(team, TUTTI_RECV, memory, COUNT, 1 - rank, stream);

    (void)size;
    capture_begin(stream);
    enqueue_sum(team, memory, COUNT, stream);

    CUgraphExec graph = capture_end(stream);
    if (!abandons)
        enqueue_sum(team, memory, COUNT, stream);
    if (rank == 1) {
        ranks_meet();
    } else if (abandons) {
        EXPECT_CUDA(cuGraphLaunch, graph, stream);
        EXPECT_OK(tutti_team_abandon(team));
    } else {
        EXPECT_OK(tutti_request_start(recv));
    }
    tutti_finalize();
    cuda->synchronise(stream);
    if (rank == 0) {
        EXPECT_STATUS(tutti_request_test(recv), abandons ? TUTTI_OK : TUTTI_ERR_ABORTED);
        ranks_meet();
    }
    EXPECT_OK(tutti_request_free(recv));
    EXPECT_CUDA(cuGraphExecDestroy, graph);
}

ORDERED_TEST(a_destroy_waits_neither_behind_a_request_nor_after_an_abandon)
{
    run_ranks(2, leave_behind, .environment = STRINGS("TUTTI_TIMEOUT=600"));
    run_ranks(2, leave_behind, "abandons", .environment = STRINGS("TUTTI_TIMEOUT=600"));
}

static void fault_on_device(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    void *stream = cuda->stream_create();

    (void)size;
    if (rank == 1)
        cuda->controls()->hold(stream);
    enqueue_sum(team, ramp_upload(cuda, COUNT, 0), COUNT, stream);
    if (rank == 1)
        cuda->controls()->fail("cuEventQuery", 1);
    EXPECT_ERROR(argument ? tutti_finalize() : tutti_team_synchronize(team), TUTTI_ERR_SYSTEM,
                 "the device of rank 1 has failed: cuEventQuery");
    if (!argument)
        tutti_finalize();
    cuda->controls()->let_go();
    cuda->synchronise(stream);
}

ORDERED_TEST(a_thread_that_waits_finds_a_device_that_has_faulted)
{
    require_stand_in(cuda);
    run_ranks(2, fault_on_device);
    run_ranks(2, fault_on_device, "in the destroy");
}

static void never_arrive(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    tutti_call_t call =
        on_stream(sum_of(ramp_upload(cuda, COUNT, 0), COUNT), cuda->stream_create());
    tutti_request_t *request;

    (void)size, (void)argument;
    if (rank == 1)
        cuda->controls()->hold(call.stream);
    call.timeout = rank == 1 ? 1 : 0;
    EXPECT_OK(tutti_post(team, &call, &request));
    if (rank == 1) {
        EXPECT_OK(tutti_request_extend(request, 2));
        EXPECT_STATUS(tutti_request_wait_for(request, 1.2), TUTTI_IN_PROGRESS);
        EXPECT_ERROR(tutti_request_diagnose(request), TUTTI_ERR_TIMEOUT, "the stream of rank 1");
    }
    EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_TIMEOUT,
                 "the stream of rank 1 has not run the work that its allreduce waits for");
    EXPECT_OK(tutti_request_free(request));
    tutti_finalize();
    cuda->controls()->let_go();
    cuda->synchronise(call.stream);
}

ORDERED_TEST(a_stream_that_never_gets_to_the_call_times_out)
{
    require_stand_in(cuda);
    run_ranks(2, never_arrive);
}

static void diagnose(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(cuda, COUNT, rank), COUNT);
    tutti_request_t *request;

    (void)argument;
    if (rank == 1)
        ranks_meet();
    EXPECT_OK(tutti_post(team, &call, &request));
    if (rank == 0) {
        do
            EXPECT_STATUS(tutti_request_diagnose(request), TUTTI_ERR_TIMEOUT);
        while (strstr(tutti_last_error(), "the stream of rank 0"));
        EXPECT_CONTAINS(tutti_last_error(), "rank 1");
        ranks_meet();
    }
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
    sum_expect(cuda, call.dst, COUNT, size);
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(a_diagnosis_names_the_absent_rank)
{
    run_ranks(2, diagnose);
}

/* Whether the nth call of the driver's, in a call or in a capture, was one that could fail. */
static bool fail_nth(int nth, void *memory, void *stream, bool captures)
{
    tutti_team_t *team = join_ordered(cuda, 0, STRINGS(SMALL_SCRATCH, "log_level=off"));
    tutti_call_t call = on_stream(sum_of(memory, 20000), stream);
    CUgraph graph;

    if (captures)
        capture_begin(stream);
    cuda->controls()->fail(NULL, nth);

    tutti_status_t status = tutti_call(team, &call);
    const char *failed = cuda->controls()->failed();

    cuda->controls()->fail(NULL, 0);
    EXPECT_THAT(!failed == (status == TUTTI_OK), "%s failed in silence", failed);
    if (failed) {
        EXPECT_CONTAINS(tutti_last_error(), cuda->failure);
        EXPECT_STATUS(tutti_barrier(team), status);
    }
    if (captures) {
        EXPECT_CUDA(cuStreamEndCapture, stream, &graph);
        EXPECT_CUDA(cuGraphDestroy, graph);
    }
    cuda->synchronise(stream);
    EXPECT_OK(tutti_finalize());
    return failed;
}

static void fail_each(int rank, int size, void *argument)
{
    (void)size;
    use_device_for_rank(cuda, rank);

    void *memory = ramp_upload(cuda, 20000, 0), *stream = cuda->stream_create();
    int nth = 1;

    while (fail_nth(nth, memory, stream, argument))
        nth++;
    EXPECT(nth > 50);
}

ORDERED_TEST(any_call_of_the_driver_may_fail)
{
    require_stand_in(cuda);
    run_ranks(1, fail_each);
    run_ranks(1, fail_each, "in a capture");
}

static void refuse(int rank, int size, void *argument)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)argument;
    config.device = use_device_for_rank(cuda, rank);
    config.memory = TUTTI_MEMORY_CUDA;
    config.constraints = rank == 0 ? TUTTI_STREAM_ORDERED : 0;
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_CONFIG, "ranks disagree on TUTTI_STREAM_ORDERED");

    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, COUNT, rank), on_host = 0;
    tutti_call_t call = sum_of(memory, 1 << 24);
    tutti_request_t *request;

    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID, "shorter than the count");
    EXPECT_ERROR(tutti_request_create(team, &call, &request), TUTTI_ERR_INVALID, "shorter than");
    call = sum_of(&on_host, 1);
    call.memory = TUTTI_MEMORY_CUDA;
    EXPECT_ERROR(tutti_post(team, &call, &request), TUTTI_ERR_INVALID, "is not cuda memory");
    if (cuda->controls()) {
        cuda->use(3);
        call = on_stream(sum_of(memory, COUNT), cuda->stream_create());
        EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID, "not of the team's context");
        cuda->use(config.device);
    }
    enqueue_sum(team, memory, COUNT, NULL);
    EXPECT_OK(tutti_finalize());
    sum_expect(cuda, memory, COUNT, size);
}

ORDERED_TEST(mistakes_are_refused_and_leave_the_team_usable)
{
    run_ranks(2, refuse);
}

PROCESS_TEST(ordered_cuda, needs_a_team_on_a_device)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.constraints = TUTTI_STREAM_ORDERED;
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_INVALID, "set the config's memory and device");
}

static void refuse_ze(int rank, int size, void *vendor)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)size;
    config.device = use_device_for_rank(vendor, rank);
    config.memory = TUTTI_MEMORY_ZE;
    config.constraints = TUTTI_STREAM_ORDERED;
    EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_UNSUPPORTED, "mc/ze cannot serve");
}

TEST(ordered_ze, is_refused)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_ZE);

    require_devices(vendor, 1);
    run_ranks(2, refuse_ze, (void *)vendor);
}
