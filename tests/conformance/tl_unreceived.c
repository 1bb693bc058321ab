/* What every transport must do past messages that nobody receives. */
#include "tl_ends.h"

enum { UNRECEIVED_TAG = 1, WANTED_TAG = 2, MOST_UNRECEIVED = 2000 };

typedef struct {
    int count;
    size_t bytes;
} pile_t;

typedef struct {
    pile_t pile;
    char *buffer;
    tutti_transfer_t *sends[MOST_UNRECEIVED];
} sent_t;

static sent_t *send_pile(end_t *end, pile_t pile)
{
    sent_t *sent = scratch_memory(sizeof *sent);

    *sent = (sent_t){pile, .buffer = scratch_memory(pile.bytes)};
    for (int i = 0; end->self == 0 && i < pile.count; i++)
        sent->sends[i] = send_to(end, end->next, UNRECEIVED_TAG, sent->buffer, pile.bytes);
    return sent;
}

static void clear_pile(end_t *end, const sent_t *sent)
{
    for (int i = 0; end->previous == 0 && i < sent->pile.count; i++) {
        tutti_transfer_t *recv = recv_from(end, 0, UNRECEIVED_TAG, sent->buffer, sent->pile.bytes);

        EXPECT_OK(end_finish(end, recv));
        EXPECT_EQUAL(recv->received, sent->pile.bytes);
    }
    for (int i = 0; end->self == 0 && i < sent->pile.count; i++)
        EXPECT_OK(end_finish(end, sent->sends[i]));
    end_meet(end);
}

/* It never says that it is idle, so no transport's allowance for idle buffering helps. */
static void get_past(end_t *end, pile_t pile, bool probes)
{
    int word = 42, got = 0;
    const sent_t *sent = send_pile(end, pile);
    tutti_transfer_t *send = end->self == 0 ? send_to(end, end->next, WANTED_TAG, &word, 4) : NULL;

    if (end->previous == 0) {
        while (probes && end->tl->probe(end->context, WANTED_TAG) != 0)
            end_progress(end, false);

        tutti_transfer_t *recv = recv_from(end, 0, WANTED_TAG, &got, sizeof got);
        while (recv->status == TUTTI_IN_PROGRESS)
            end_progress(end, false);
        EXPECT_OK(recv->status);
        EXPECT_EQUAL(got, word);
    }
    if (send)
        EXPECT_OK(end_finish(end, send));
    clear_pile(end, sent);
}

static void gets_past_unreceived_messages(end_t *end)
{
    for (int probes = 0; probes < 2; probes++) {
        get_past(end, (pile_t){MOST_UNRECEIVED, 100}, probes);
        get_past(end, (pile_t){3, 300000}, probes);
    }
}

/* Over 64 MiB, which is more than a socket or a ring holds, in long messages and in short ones. */
static void gets_past_a_flood(end_t *end)
{
    get_past(end, (pile_t){9, 8 << 20}, false);
    get_past(end, (pile_t){9, 8 << 20}, true);
    get_past(end, (pile_t){MOST_UNRECEIVED, 36 << 10}, true);
}

/* End 1 does not even poll until end 2 has its message. */
static void serve_a_third_end(end_t *end, pile_t pile)
{
    int word = 42, got = 0;

    ranks_meet();

    const sent_t *sent = send_pile(end, pile);
    if (end->self == 0)
        EXPECT_OK(end_finish(end, send_to(end, 2, WANTED_TAG, &word, sizeof word)));
    if (end->self == 2) {
        EXPECT_OK(end_finish(end, recv_from(end, 0, WANTED_TAG, &got, sizeof got)));
        EXPECT_EQUAL(got, word);
    }
    ranks_meet();
    clear_pile(end, sent);
}

static void serves_a_third_end_past_one_that_takes_nothing(end_t *end)
{
    get_past(end, (pile_t){1, 1}, false); /* it makes the connection */
    if (end->next == end->self)
        return;
    serve_a_third_end(end, (pile_t){100, 100});
    serve_a_third_end(end, (pile_t){8, 300000});
}

/* The second half's messages come before their receives, which are then posted last to first. */
static void matches_thousands_of_tags_in_any_order(end_t *end)
{
    enum { TAGS = 2000 };
    tutti_transfer_t *sends[TAGS], *recvs[TAGS];
    int words[TAGS], got[TAGS];

    for (int tag = TAGS / 2; tag-- > 0;)
        recvs[tag] = recv_from(end, end->previous, (uint64_t)tag, &got[tag], sizeof *got);
    for (int tag = 0; tag < TAGS; tag++) {
        words[tag] = tag;
        sends[tag] = send_to(end, end->next, (uint64_t)tag, &words[tag], sizeof *words);
    }
    while (end->tl->probe(end->context, TAGS - 1) < 0)
        end_progress(end, true);
    for (int tag = TAGS; tag-- > TAGS / 2;)
        recvs[tag] = recv_from(end, end->previous, (uint64_t)tag, &got[tag], sizeof *got);
    for (int tag = 0; tag < TAGS; tag++) {
        EXPECT_OK(end_finish(end, sends[tag]));
        EXPECT_OK(end_finish(end, recvs[tag]));
        EXPECT_EQUAL(got[tag], tag);
    }
}

TEST_GENERATOR(add_unreceived)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++) {
        ADD(gets_past_unreceived_messages);
        ADD(gets_past_a_flood);
        ADD(serves_a_third_end_past_one_that_takes_nothing);
        ADD(matches_thousands_of_tags_in_any_order);
    }
}
