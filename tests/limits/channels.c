/* Channels whose ends run out, and the bounds on what a channel has sent unreceived. */
#include <sys/resource.h>
#include <tutti/channel.h>
#include <unistd.h>

#include "shortages.h"

#define MIB ((size_t)1 << 20)

enum { SENDER, RECEIVER };

typedef struct {
    const char *tl;
    const limit_kind_t *shortage;
    int short_end;
    bool from_start; /* or else once the receiver listens */
} subject_t;

typedef struct {
    const subject_t *subject;
    long amount;
    tutti_ticket_t ticket;
    bool too_little, unopened;
} board_t;

static tutti_network_t *network;
static tutti_listener_t *listener;

static tutti_status_t open_network(int end, board_t *board)
{
    tutti_status_t status = tutti_network_open(NULL, &network);

    return status == TUTTI_OK && end == RECEIVER
               ? tutti_listener_open(network, 0, &board->ticket, &listener)
               : status;
}

static void close_network(void)
{
    ranks_meet();
    tutti_listener_close(listener);
    tutti_network_close(network);
}

static tutti_status_t open_channel(int end, const board_t *board, tutti_channel_t **channel)
{
    tutti_status_t status =
        end == SENDER ? tutti_channel_connect(network, 0, &board->ticket, channel) : TUTTI_OK;

    if (status != TUTTI_OK)
        return status;
    do
        status = end == SENDER ? tutti_channel_ready(*channel)
                               : tutti_listener_accept(listener, channel);
    while (status == TUTTI_IN_PROGRESS);
    return status;
}

static tutti_status_t finish(tutti_channel_t *channel, int slot)
{
    tutti_status_t status;

    while ((status = tutti_channel_test(channel, slot, &(size_t){0})) == TUTTI_IN_PROGRESS)
        usleep(50);
    return status;
}

static tutti_status_t pass(tutti_channel_t *channel, void *buffer, size_t bytes)
{
    int slot;
    tutti_status_t status = tutti_channel_post(channel, buffer, bytes, NULL, &slot);

    return status == TUTTI_OK ? finish(channel, slot) : status;
}

static void run_ends(rank_fn body, board_t *board)
{
    run_ranks(2, body, board, .placement = "01", .deadline = 40,
              .environment = STRINGS(scratch_text("TUTTI_TLS=%s", board->subject->tl)));
}

/* ---- Running out ---- */

/* Neither end closes before both have their answer. */
static void talk_while_short(int end, int size, void *argument)
{
    board_t *board = argument;
    const subject_t *subject = board->subject;
    void *buffer = scratch_memory(MIB);
    tutti_channel_t *channel = NULL;

    (void)size;
    if (end == subject->short_end && subject->from_start)
        subject->shortage->begin(board->amount);

    tutti_status_t status = open_network(end, board);
    if (status != TUTTI_OK)
        board->unopened = true;
    if (end == subject->short_end && !subject->from_start)
        subject->shortage->begin(board->amount);
    ranks_meet();
    if (!board->unopened)
        status = open_channel(end, board, &channel);
    for (int i = 0; i < 3 && status == TUTTI_OK && !board->unopened; i++)
        status = pass(channel, buffer, MIB >> 8 * i);
    ranks_meet();
    if ((end == subject->short_end && subject->shortage->end()) || status != TUTTI_OK)
        board->too_little = true;
    EXPECT_THAT(status == TUTTI_OK || strstr(tutti_last_error(), subject->shortage->limit),
                "with %ld, it hears %s: %s", board->amount, tutti_status_name(status),
                tutti_last_error());
    tutti_channel_close(channel);
    close_network();
}

static bool try_amount(const void *subject, long amount)
{
    board_t *board = scratch_shared(sizeof *board);

    *board = (board_t){subject, .amount = amount};
    run_ends(talk_while_short, board);
    return board->too_little;
}

static void run_sweep(const void *argument)
{
    const subject_t *subject = argument;

    sweep_amounts(subject->shortage, try_amount, subject, (uint64_t)subject->short_end);
}

/* ---- Bounds ---- */

static void run_ahead(int end, int size, void *argument)
{
    enum { BYTES = 100 << 10, LONG_BYTES = 7 << 20, FITTING = 1 + (1 << 20) / BYTES };
    char *buffer = scratch_memory(LONG_BYTES + 2 * MIB);
    tutti_channel_t *held, *other;
    int slots[2];

    (void)size;
    EXPECT_OK(open_network(end, argument));
    ranks_meet();
    EXPECT_OK(open_channel(end, argument, &held));
    EXPECT_OK(open_channel(end, argument, &other));
    if (end == SENDER) {
        EXPECT_OK(tutti_channel_post(held, buffer, LONG_BYTES, NULL, &slots[0]));
        for (int i = 0; i < FITTING; i++)
            EXPECT_OK(tutti_channel_post(held, buffer, BYTES, NULL, &slots[1]));
    }
    for (int i = 0; i < 100; i++)
        EXPECT_OK(pass(other, buffer, BYTES));
    if (end == SENDER)
        EXPECT_STATUS(tutti_channel_test(held, slots[1], &(size_t){0}), TUTTI_IN_PROGRESS);
    ranks_meet();
    for (int i = 0; end == RECEIVER && i <= FITTING; i++)
        EXPECT_OK(pass(held, buffer, i == 0 ? LONG_BYTES : BYTES));
    if (end == SENDER)
        EXPECT_OK(finish(held, slots[1]));

    /* One that is too long to go unasked, for a receive that is too short to grant anything. */
    tutti_status_t status = pass(other, buffer, end == SENDER ? LONG_BYTES + 2 * MIB : 1);
    EXPECT_STATUS(status, end == SENDER ? TUTTI_OK : TUTTI_ERR_MISMATCH);
    ranks_meet();
    tutti_channel_close(held);
    tutti_channel_close(other);
    close_network();
}

static void holds_back_one_channel_alone(const void *subject)
{
    board_t *board = scratch_shared(sizeof *board);

    board->subject = subject;
    run_ends(run_ahead, board);
}

static size_t peak_bytes(void)
{
    struct rusage usage;

    EXPECT_EQUAL(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_maxrss << 10;
}

/* The answer that opens the second channel follows the grants, and its byte the long messages. */
static void close_after_granting(int end, int size, void *argument)
{
    enum { MESSAGES = 24, BYTES = 16 << 20 };
    char *buffer = memset(scratch_memory(BYTES), 1, BYTES);
    tutti_channel_t *closed, *other;

    (void)size;
    EXPECT_OK(open_network(end, argument));
    ranks_meet();
    EXPECT_OK(open_channel(end, argument, &closed));
    for (int i = 0; end == RECEIVER && i < MESSAGES; i++)
        EXPECT_OK(tutti_channel_post(closed, buffer, BYTES, NULL, &(int){0}));
    ranks_meet();
    EXPECT_OK(open_channel(end, argument, &other));

    size_t before = peak_bytes();
    for (int i = 0; end == SENDER && i < MESSAGES; i++)
        EXPECT_OK(tutti_channel_post(closed, buffer, BYTES, NULL, &(int){0}));
    ranks_meet();
    if (end == RECEIVER)
        tutti_channel_close(closed);
    ranks_meet();
    EXPECT_OK(pass(other, &(char){0}, 1));
    EXPECT_THAT(SANITIZED || peak_bytes() - before < (size_t)MESSAGES / 2 * BYTES,
                "it has buffered %zu MiB", (peak_bytes() - before) / MIB);
    ranks_meet();
    if (end == SENDER)
        tutti_channel_close(closed);
    tutti_channel_close(other);
    close_network();
}

static void drops_what_comes_for_a_closed_receiver(const void *subject)
{
    board_t *board = scratch_shared(sizeof *board);

    board->subject = subject;
    run_ends(close_after_granting, board);
}

/* ---- A peer that never comes ---- */

static void accept_in_vain(int end, int size, void *argument)
{
    tutti_channel_t *channel = NULL;

    (void)size;
    if (end == RECEIVER)
        setenv("TUTTI_TIMEOUT", "50ms", 1);
    EXPECT_OK(open_network(end, argument));
    if (end == RECEIVER)
        EXPECT_ERROR(open_channel(end, argument, &channel), TUTTI_ERR_TIMEOUT,
                     "no peer has connected");
    ranks_meet();
    if (end == SENDER)
        EXPECT_OK(open_channel(end, argument, &channel));
    ranks_meet();
    if (end == RECEIVER)
        EXPECT_OK(open_channel(end, argument, &channel));
    tutti_channel_close(channel);
    close_network();
}

static void times_an_accept_out_and_goes_on(const void *subject)
{
    board_t *board = scratch_shared(sizeof *board);

    board->subject = subject;
    run_ends(accept_in_vain, board);
}

/* An ordinary run takes a part of the sweeps, and TEST_EVERYTHING=y all. */
TEST_GENERATOR(for_each_network)
{
    static subject_t subjects[64];
    subject_t *next = subjects;

    for (const char *const *tl = swept_transports() + 1; *tl; tl++) {
        *next = (subject_t){.tl = *tl};
        test_add(holds_back_one_channel_alone, next, "channels.hold_back_one_alone/%s", *tl);
        test_add(drops_what_comes_for_a_closed_receiver, next,
                 "channels.drop_what_comes_for_a_closed_receiver/%s", *tl);
        test_add(times_an_accept_out_and_goes_on, next++,
                 "channels.time_an_accept_out_and_go_on/%s", *tl);
        for (int i = 0; i < 3 * SHORTAGES; i++, next++) {
            *next = (subject_t){*tl, &shortages[i / 3], i % 3 == 0 ? SENDER : RECEIVER, i % 3 == 2};
            if (getenv("TEST_EVERYTHING") || i < 2 || (next - subjects) % 7 == 0)
                test_add(run_sweep, next, "channels.%s/%s/%s", next->shortage->name, *tl,
                         (const char *[]){"sender", "receiver", "listener"}[i % 3]);
        }
    }
}
