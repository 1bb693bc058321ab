/* Send and recv by IPC, within a host. */
#include <sys/resource.h>

#include "buffers.h"
#include "team/team.h"

enum { COUNT = 300000 };

static tutti_request_t *post(tutti_team_t *team, bool sends, int peer, void *memory, size_t count)
{
    tutti_call_t call = sum_of(memory, count);
    tutti_request_t *request;

    call.collective = sends ? TUTTI_SEND : TUTTI_RECV;
    call.root = peer;
    EXPECT_OK(tutti_post(team, &call, &request));
    return request;
}

static void end(tutti_request_t *request)
{
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

/* Rank 0 sends, and rank 1 answers. No offer of the team's is overdue from then on. */
static tutti_request_t *start_accepted(tutti_team_t *team, int rank, void *memory, size_t count)
{
    team_of(team)->engine.messages.patience = TUTTI_FOREVER;

    tutti_request_t *request = post(team, rank == 0, !rank, memory, count);
    ranks_meet();
    for (int i = 0; rank == 1 && i < 100; i++)
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    ranks_meet();
    return request;
}

static void avoid_the_host(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, 10 * MIB, rank ? -1 : 0);

    (void)size;
    for (size_t count = 1; count < 10 * MIB; count *= 20) {
        stand_in_counters_t before = vendor->controls()->counters();

        end(start_accepted(team, rank, memory + (rank ? 0 : 7), count));

        stand_in_counters_t after = vendor->controls()->counters();
        EXPECT_EQUAL(after.allocations, before.allocations);
        for (direction_t way = HOST_TO_HOST; way <= DEVICE_TO_DEVICE; way++)
            EXPECT_EQUAL(after.copied_bytes[way] - before.copied_bytes[way],
                         rank == 1 && way == DEVICE_TO_DEVICE ? count * sizeof *memory : 0);
        ramp_expect(vendor, memory, count, rank ? 7 : 0, 1);
        ramp_expect(vendor, memory + count, 1, (int32_t)count - rank, 1);
    }
    EXPECT_EQUAL(statistics_of(team).misses, rank);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(offers, a_message_is_copied_once_from_device_to_device)
{
    require_stand_in(vendor);
    run_ranks(2, avoid_the_host, (void *)vendor);
}

static void receive_late(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, 9 * MIB, rank), *got = ramp_upload(vendor, 9 * MIB, -1);

    (void)size;
    for (int i = 0; rank == 0 && i < 100; i++)
        EXPECT_OK(tutti_send(team, memory + i, 100, TUTTI_INT32, 1, 0));
    ranks_meet();
    for (int i = 0; rank == 1 && i < 100; i++) {
        EXPECT_OK(tutti_recv(team, got, 100, TUTTI_INT32, 0, 0));
        ramp_expect(vendor, got, 100, i, 1);
    }

    /* Beyond the credit, so that each is granted. */
    EXPECT_OK(tutti_send(team, memory, 9 * MIB, TUTTI_INT32, !rank, 1));
    EXPECT_OK(tutti_recv(team, got, 9 * MIB, TUTTI_INT32, !rank, 1));
    ramp_expect(vendor, got, 9 * MIB, !rank, 1);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(offers, a_send_still_ends_before_its_receive_is_posted)
{
    run_ranks(2, receive_late, (void *)vendor);
}

static void answer_and_leave(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int64_t patience = team_of(team)->engine.messages.patience;

    (void)size;
    for (int copies = 0; copies < 2; copies++) {
        int32_t *memory = ramp_upload(vendor, 100, rank);
        tutti_request_t *request = start_accepted(team, rank, memory, 100);

        while (copies &&
               (rank == 0 ? request->message.offer != OFFER_LENT : statistics_of(team).misses == 0))
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        team_of(team)->engine.messages.patience = patience;
        ranks_meet();
        if (rank == 0) {
            end(request);
            device_copy(vendor, memory, scratch_memory(400), 400);
        }
        ranks_meet();
        if (rank == 1) {
            end(request);
            ramp_expect(vendor, memory, 100, 0, 1);
        }
    }
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(offers, a_short_send_ends_though_its_receiver_answers_and_leaves)
{
    require_stand_in(vendor);
    run_ranks(2, answer_and_leave, (void *)vendor);
}

static void send_hundreds(int rank, int size, void *argument)
{
    enum { MANY = 600 };
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, MANY, rank ? -1 : 0);
    tutti_request_t *requests[MANY];

    (void)size;
    team_of(team)->engine.messages.patience = TUTTI_FOREVER;
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){128, 128}), 0);
    for (int i = 0; i < MANY; i++)
        requests[i] = post(team, rank == 0, !rank, memory + i, 1);
    for (int i = 0; i < MANY; i++)
        end(requests[i]);
    ramp_expect(vendor, memory, MANY, 0, 1);
    EXPECT_EQUAL(statistics_of(team).hits, rank * (MANY - 1));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(offers, hundreds_at_once_take_few_descriptors)
{
    run_ranks(2, send_hundreds, (void *)vendor);
}

static void fail_to_map(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=error"));
    int32_t *memory = ramp_upload(vendor, COUNT, rank);

    (void)size;
    vendor->controls()->hide(!rank);
    end(start_accepted(team, rank, memory, COUNT));
    ramp_expect(vendor, memory, COUNT, 0, 1);
    EXPECT_EQUAL(statistics_of(team).misses, rank);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(offers, a_message_whose_handle_does_not_open_is_staged)
{
    require_stand_in(vendor);
    run_ranks(2, fail_to_map, (void *)vendor);
}

/* Rank 1 has queued its copy when the sender gives up, and writes to its buffer again. */
static void abort_while_read(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=off"));
    tutti_request_t *request = start_accepted(team, rank, ramp_upload(vendor, COUNT, rank), COUNT);

    (void)size;
    if (rank == 1)
        vendor->controls()->hold_all();
    while (rank == 0 ? request->message.offer != OFFER_LENT : statistics_of(team).entries == 0)
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    ranks_meet();
    if (rank == 0) {
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        EXPECT_OK(tutti_team_abort(team));
        EXPECT_STATUS(tutti_request_wait(request), TUTTI_ERR_ABORTED);
    }
    ranks_meet();
    vendor->controls()->let_go();
    EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_ABORTED, "rank 0 has aborted");
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
    EXPECT_EQUAL(vendor->controls()->counters().handles_open, 0);
}

DEVICE_TEST(offers, a_receive_fails_if_its_sender_did_while_it_read)
{
    require_stand_in(vendor);
    run_ranks(2, abort_while_read, (void *)vendor);
}
