/* What every transport must do, with no team around it. Ends that the transport does not join, as
 * under tl/self, each talk to themselves. */
#include "tl_ends.h"

static void carries_any_length_at_any_alignment(end_t *end)
{
    for (size_t bytes = 0; bytes < 9 << 20; bytes = 3 * bytes + 1) {
        char *got = (char *)scratch_memory(bytes + 2) + 1;
        tutti_transfer_t *recv = recv_from(end, end->previous, bytes, got, bytes);

        EXPECT_OK(
            end_finish(end, send_to(end, end->next, bytes,
                                    bytes ? pattern(bytes, (size_t)end->self) : NULL, bytes)));
        EXPECT_OK(end_finish(end, recv));
        EXPECT_EQUAL(recv->received, bytes);
        assert_memory_equal(got, pattern(bytes, (size_t)end->previous), bytes + 1);
    }
}

static void reaches_the_end_itself(end_t *end)
{
    end->next = end->previous = end->self;
    carries_any_length_at_any_alignment(end);
}

/* More than any queue holds, of mixed lengths, and half of the receives come late. */
static void keeps_the_order_of_a_pair(end_t *end)
{
    enum { MESSAGES = 3000, LONG = 300000 };
    tutti_transfer_t *sends[MESSAGES], *recvs[MESSAGES];
    char *data = pattern(LONG + MESSAGES, 0);

    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = i % 200 == 7 ? LONG : (size_t)i % 97;

        sends[i] = send_to(end, end->next, 5, data + i, bytes);
        if (i < MESSAGES / 2)
            recvs[i] = recv_from(end, end->previous, 5, scratch_memory(bytes + 9), bytes + 9);
    }
    end_meet(end);
    for (int i = MESSAGES / 2; i < MESSAGES; i++)
        recvs[i] = recv_from(end, end->previous, 5, scratch_memory(sends[i]->bytes + 9),
                             sends[i]->bytes + 9);
    for (int i = 0; i < MESSAGES; i++) {
        EXPECT_OK(end_finish(end, sends[i]));
        EXPECT_OK(end_finish(end, recvs[i]));
        EXPECT_EQUAL(recvs[i]->received, sends[i]->bytes);
        assert_memory_equal(recvs[i]->buffer, data + i, sends[i]->bytes);
    }
}

static void matches_on_every_bit_of_the_tag_and_on_the_peer(end_t *end)
{
    tutti_transfer_t *sends[2 * TUTTI_TL_TAG_BITS];
    int words[2 * TUTTI_TL_TAG_BITS], ways = end->next == end->self ? 1 : 2, got;

    for (int i = 0; i < ways * TUTTI_TL_TAG_BITS; i++) {
        words[i] = 1000 * end->self + i / ways;
        sends[i] = send_to(end, i % ways ? end->previous : end->next, UINT64_C(1) << i / ways,
                           &words[i], sizeof got);
    }
    for (int i = ways * TUTTI_TL_TAG_BITS - 1; i >= 0; i--) {
        int peer = i % ways ? end->previous : end->next;

        EXPECT_OK(end_finish(end, recv_from(end, peer, UINT64_C(1) << i / ways, &got, sizeof got)));
        EXPECT_EQUAL(got, 1000 * peer + i / ways);
    }
    for (int i = 0; i < ways * TUTTI_TL_TAG_BITS; i++)
        EXPECT_OK(end_finish(end, sends[i]));
}

static void refuses_a_message_longer_than_its_receive(end_t *end)
{
    for (size_t bytes = 10; bytes <= 1000000; bytes *= 10) {
        for (int late = 0; late < 2; late++) {
            char *got = scratch_memory(2 * bytes);
            tutti_transfer_t *recv = late ? NULL : recv_from(end, end->previous, 1, got, bytes - 1);

            end_meet(end);
            tutti_transfer_t *send = send_to(end, end->next, 1, pattern(2 * bytes, 1), 2 * bytes);
            while (late && end->tl->probe(end->context, 1) < 0)
                end_progress(end, true);
            if (late)
                recv = recv_from(end, end->previous, 1, got, bytes - 1);
            EXPECT_STATUS(end_finish(end, recv), TUTTI_ERR_MISMATCH);
            EXPECT(recv->received == 2 * bytes || recv->received == SIZE_MAX);
            assert_memory_equal(got + bytes - 1, scratch_memory(bytes + 1), bytes + 1);
            end_finish(end, send); /* its status may go either way */
        }
    }
}

static void probes_without_taking(end_t *end)
{
    int word = end->self, got = -1, peer;
    tutti_transfer_t *send = send_to(end, end->next, 77, &word, sizeof word);

    while ((peer = end->tl->probe(end->context, 77)) < 0)
        end_progress(end, false);
    EXPECT_EQUAL(peer, end->previous);
    EXPECT_EQUAL(end->tl->probe(end->context, 78), -1);
    EXPECT_OK(end_finish(end, recv_from(end, peer, 77, &got, sizeof got)));
    EXPECT_EQUAL(got, peer);
    EXPECT_EQUAL(end->tl->probe(end->context, 77), -1);
    EXPECT_OK(end_finish(end, send));
}

static void delivers_what_was_sent_before_a_close(end_t *end)
{
    enum { BYTES = 20000 };
    char *got = scratch_memory(BYTES);

    if (end->self == 0) {
        EXPECT_OK(end_finish(end, send_to(end, end->next, 3, pattern(BYTES, 3), BYTES)));
    }
    if (end->previous == 0) {
        EXPECT_OK(end_finish(end, recv_from(end, 0, 3, got, BYTES)));
        assert_memory_equal(got, pattern(BYTES, 3), BYTES);
    }
    end_close(end, end->deadline);
}

static void closes_with_transfers_pending(end_t *end)
{
    enum { BYTES = 4 << 20 };
    char *got = scratch_memory(BYTES);
    int descriptors;

    recv_from(end, end->previous, 1, got, BYTES);
    send_to(end, end->next, 2, pattern(BYTES, 2), BYTES);
    end_meet(end);
    descriptors = count_descriptors();
    end_close(end, 0);
    EXPECT(count_descriptors() <= descriptors);
    assert_memory_equal(got, scratch_memory(BYTES), BYTES);
}

/* Nobody polls between the sends and the close. */
static void closes_with_messages_unread(end_t *end)
{
    tutti_transfer_t *send = send_to(end, end->next, 1, NULL, 0);

    EXPECT_OK(end_finish(end, recv_from(end, end->previous, 1, NULL, 0)));
    EXPECT_OK(end_finish(end, send));
    end_meet(end);
    ranks_meet();
    for (int i = 0; end->self == 0 && i < 50; i++)
        send_to(end, end->next, 2, NULL, 0);
    ranks_meet();
    if (end->self == 0)
        ranks_meet();
    end_close(end, 0);
    if (end->self != 0)
        ranks_meet();
}

/* The sleep is far longer than the sender's pause, so only a wake-up ends the test in time. */
static void wakes_a_sleeper(end_t *end)
{
    int word = 42, got = 0;

    for (int sender = 0; sender < ENDS; sender++) {
        tutti_transfer_t *recv =
            end->previous == sender ? recv_from(end, sender, 9, &got, 4) : NULL;

        end_meet(end);
        if (end->self == sender) {
            poll(NULL, 0, 20);
            EXPECT_OK(end_finish(end, send_to(end, end->next, 9, &word, 4)));
        }
        for (int sleeps = 0; recv && recv->status == TUTTI_IN_PROGRESS;) {
            struct pollfd watched = {end->tl->arm(end->context), POLLIN, 0};
            bool moved = end->tl->progress(end->context, true);

            if (!moved && recv->status == TUTTI_IN_PROGRESS)
                sleeps = poll(&watched, 1, watched.fd < 0 || sleeps == 0 ? 1 : 60000) > 0
                             ? 0
                             : sleeps + 1;
            EXPECT(tutti_now() < end->deadline);
        }
    }
    EXPECT_EQUAL(got, word);
}

TEST_GENERATOR(add_transports)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;

        ADD(carries_any_length_at_any_alignment);
        ADD(reaches_the_end_itself);
        ADD(keeps_the_order_of_a_pair);
        ADD(matches_on_every_bit_of_the_tag_and_on_the_peer);
        ADD(refuses_a_message_longer_than_its_receive);
        ADD(probes_without_taking);
        ADD(delivers_what_was_sent_before_a_close);
        ADD(closes_with_transfers_pending);
        ADD(closes_with_messages_unread);
        if (tl->arm)
            ADD(wakes_a_sleeper);
    }
}
