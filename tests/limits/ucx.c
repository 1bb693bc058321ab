/* tl/ucx at the end of a sender's life, ahead of its receiver, and out of descriptors. */
#include <sys/resource.h>

#include "conformance/tl_ends.h"

static size_t message_bytes;

static void run_on_ucx(void (*body)(end_t *end))
{
    ends_trial_t trial = {.body = body, .board = scratch_shared(sizeof *trial.board)};
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++)
        if (strcmp(list[i].descriptor->name, "ucx") == 0)
            trial.component = &list[i];
    EXPECT(trial.component);
    run_ranks(ENDS, run_end, &trial);
}

static void connect_neighbours(end_t *end)
{
    const tutti_transfer_t *send = send_to(end, end->next, 0, NULL, 0);

    EXPECT_OK(end_finish(end, recv_from(end, end->previous, 0, NULL, 0)));
    EXPECT_OK(end_finish(end, send));
    end_meet(end);
}

/* The reader is slow, so the socket is full when the last segment is due. */
static void send_and_exit(end_t *end)
{
    char *sent = pattern(message_bytes, 1), *got = scratch_memory(message_bytes);

    connect_neighbours(end);
    if (end->self == 0)
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, sent, message_bytes)));
    if (end->self == 1) {
        const tutti_transfer_t *receive = recv_from(end, 0, 1, got, message_bytes);

        for (; receive->status == TUTTI_IN_PROGRESS; usleep(1000))
            end_progress(end, true);
        EXPECT_OK(receive->status);
        EXPECT(memcmp(got, sent, message_bytes) == 0);
    }
    _exit(0);
}

TEST(ucx, delivers_a_send_whose_process_ends_with_no_close)
{
    for (message_bytes = 2 << 20; message_bytes < 8 << 20; message_bytes += message_bytes / 6)
        run_on_ucx(send_and_exit);
}

/* No receive is posted until all have completed. */
static void send_far_ahead(end_t *end)
{
    enum { BYTES = 40 << 10, MESSAGES = 2000 };
    char *data = scratch_memory(BYTES);

    for (int i = 0; end->self == 0 && i < MESSAGES; i++)
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, data, BYTES)));
    end_meet(end);
    for (int i = 0; end->self == 1 && i < MESSAGES; i++)
        EXPECT_OK(end_finish(end, recv_from(end, 0, 1, data, BYTES)));
}

TEST(ucx, completes_every_short_send_without_its_receive)
{
    run_on_ucx(send_far_ahead);
}

/* End 1 only probes. It must get each peer, since a team may reach some in other ways. */
static void probe_without_descriptors(end_t *end, bool connects)
{
    enum { LIMIT = 100 };

    if (end->self == 1) {
        EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
        while (dup(STDERR_FILENO) >= 0)
            continue;
    }
    ranks_meet();
    if (end->self == (connects ? 1 : 0))
        send_to(end, end->next, 1, NULL, 0);
    for (int peer = 0; end->self == 1 && peer < ENDS; peer += 2) {
        while (end->tl->probe(end->context, 1) != peer)
            end_progress(end, true);
        EXPECT_ERROR(end_finish(end, recv_from(end, peer, 1, NULL, 0)), TUTTI_ERR_SYSTEM,
                     "`ulimit -n` is 100");
    }
    end_meet(end);
    _exit(0);
}

static void probe_and_fail_to_accept(end_t *end)
{
    probe_without_descriptors(end, false);
}

static void probe_and_fail_to_connect(end_t *end)
{
    probe_without_descriptors(end, true);
}

TEST(ucx, names_the_limit_to_a_caller_that_only_probes)
{
    run_on_ucx(probe_and_fail_to_accept);
    run_on_ucx(probe_and_fail_to_connect);
}
