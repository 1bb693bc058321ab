/* What every transport must do, with no team around it. Ends that the transport does not join, as
 * under tl/self, each talk to themselves. */
#include <poll.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <tutti/tl.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "core/setup/setup.h"
#include "harness/harness.h"

enum { ENDS = 3, PATIENCE_SECONDS = 50 };

typedef struct {
    char addresses[ENDS][TUTTI_TL_ADDRESS_MAX];
    size_t lengths[ENDS];
    uint64_t domains[ENDS];
    _Atomic int arrivals;
} board_t;

typedef struct {
    const tutti_tl_t *tl;
    void *context;
    tutti_tl_traits_t traits;
    board_t *board;
    int self, next, previous, meetings;
    int64_t deadline;
} end_t;

typedef struct {
    const component_t *component;
    void (*body)(end_t *end);
    board_t *board;
} trial_t;

static void progress(end_t *end, bool idle)
{
    EXPECT_THAT(tutti_now() < end->deadline, "end %d has waited too long", end->self);
    if (!end->tl->progress(end->context, idle))
        sched_yield();
}

static void meet(end_t *end)
{
    end->board->arrivals++;
    for (end->meetings++; end->board->arrivals < end->meetings * ENDS;)
        progress(end, true);
}

static tutti_status_t finish(end_t *end, const tutti_transfer_t *transfer)
{
    for (int polls = 0; transfer->status == TUTTI_IN_PROGRESS; polls++)
        progress(end, polls > 100);
    return transfer->status;
}

static tutti_transfer_t *start(end_t *end, bool send, int peer, uint64_t tag, void *buffer,
                               size_t bytes)
{
    tutti_transfer_t *transfer = scratch_memory(sizeof *transfer);

    memset(transfer, 0xEE, sizeof *transfer);
    transfer->buffer = buffer;
    transfer->bytes = bytes;
    transfer->tag = tag;
    transfer->peer = peer;
    (send ? end->tl->send : end->tl->recv)(end->context, transfer);
    return transfer;
}

#define send_to(end, ...) start(end, true, __VA_ARGS__)
#define recv_from(end, ...) start(end, false, __VA_ARGS__)

static char *pattern(size_t bytes, size_t seed)
{
    char *data = scratch_memory(bytes + 1);

    for (size_t i = 0; i < bytes; i++)
        data[i] = (char)((i * 2654435761U + seed * 40503U) >> 11);
    return data;
}

static void run_end(int rank, int size, void *argument)
{
    const trial_t *trial = argument;
    board_t *board = trial->board;
    end_t end = {(const tutti_tl_t *)trial->component->descriptor, .traits.size = sizeof end.traits,
                 .board = board, .self = rank,
                 .deadline = deadline_after(PATIENCE_SECONDS * SECOND)};
    tutti_tl_params_t params = {sizeof params,     trial->component->settings, rank, size, 1,
                                .interfaces = "lo"};
    tutti_tl_address_t addresses[ENDS];

    EXPECT_OK(end.tl->open(&params, &end.traits, &end.context));
    EXPECT(end.traits.slot_bytes > 0 && end.traits.depth >= 1 &&
           end.traits.depth <= TUTTI_TL_MAX_DEPTH);
    board->lengths[rank] = end.tl->address(end.context, board->addresses[rank]);
    ranks_meet();
    for (int peer = 0; peer < size; peer++)
        addresses[peer] = (tutti_tl_address_t){board->addresses[peer], board->lengths[peer]};
    EXPECT_OK(end.tl->connect(end.context, addresses, end.deadline, &board->domains[rank]));
    ranks_meet();

    bool joined = board->domains[0] == board->domains[1];
    EXPECT(board->domains[rank] != 0 && joined == (board->domains[0] == board->domains[2]));
    end.next = joined ? (rank + 1) % size : rank;
    end.previous = joined ? (rank + size - 1) % size : rank;
    trial->body(&end);
    if (end.context) {
        meet(&end);
        end.tl->close(end.context, end.deadline);
    }
}

static void carries_any_length_at_any_alignment(end_t *end)
{
    for (size_t bytes = 0; bytes < 9 << 20; bytes = 3 * bytes + 1) {
        char *got = (char *)scratch_memory(bytes + 2) + 1;
        tutti_transfer_t *recv = recv_from(end, end->previous, bytes, got, bytes);

        EXPECT_OK(finish(end, send_to(end, end->next, bytes,
                                      bytes ? pattern(bytes, (size_t)end->self) : NULL, bytes)));
        EXPECT_OK(finish(end, recv));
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
    meet(end);
    for (int i = MESSAGES / 2; i < MESSAGES; i++)
        recvs[i] = recv_from(end, end->previous, 5, scratch_memory(sends[i]->bytes + 9),
                             sends[i]->bytes + 9);
    for (int i = 0; i < MESSAGES; i++) {
        EXPECT_OK(finish(end, sends[i]));
        EXPECT_OK(finish(end, recvs[i]));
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

        EXPECT_OK(finish(end, recv_from(end, peer, UINT64_C(1) << i / ways, &got, sizeof got)));
        EXPECT_EQUAL(got, 1000 * peer + i / ways);
    }
    for (int i = 0; i < ways * TUTTI_TL_TAG_BITS; i++)
        EXPECT_OK(finish(end, sends[i]));
}

static void refuses_a_message_longer_than_its_receive(end_t *end)
{
    for (size_t bytes = 10; bytes <= 1000000; bytes *= 10) {
        for (int late = 0; late < 2; late++) {
            char *got = scratch_memory(2 * bytes);
            tutti_transfer_t *recv = late ? NULL : recv_from(end, end->previous, 1, got, bytes - 1);

            meet(end);
            tutti_transfer_t *send = send_to(end, end->next, 1, pattern(2 * bytes, 1), 2 * bytes);
            while (late && end->tl->probe(end->context, 1) < 0)
                progress(end, true);
            if (late)
                recv = recv_from(end, end->previous, 1, got, bytes - 1);
            EXPECT_STATUS(finish(end, recv), TUTTI_ERR_MISMATCH);
            EXPECT(recv->received == 2 * bytes || recv->received == SIZE_MAX);
            assert_memory_equal(got + bytes - 1, scratch_memory(bytes + 1), bytes + 1);
            finish(end, send); /* its status may go either way */
        }
    }
}

static void probes_without_taking(end_t *end)
{
    int word = end->self, got = -1, peer;
    tutti_transfer_t *send = send_to(end, end->next, 77, &word, sizeof word);

    while ((peer = end->tl->probe(end->context, 77)) < 0)
        progress(end, false);
    EXPECT_EQUAL(peer, end->previous);
    EXPECT_EQUAL(end->tl->probe(end->context, 78), -1);
    EXPECT_OK(finish(end, recv_from(end, peer, 77, &got, sizeof got)));
    EXPECT_EQUAL(got, peer);
    EXPECT_EQUAL(end->tl->probe(end->context, 77), -1);
    EXPECT_OK(finish(end, send));
}

static void delivers_what_was_sent_before_a_close(end_t *end)
{
    enum { BYTES = 20000 };
    char *got = scratch_memory(BYTES);

    if (end->self == 0) {
        EXPECT_OK(finish(end, send_to(end, end->next, 3, pattern(BYTES, 3), BYTES)));
    }
    if (end->previous == 0) {
        EXPECT_OK(finish(end, recv_from(end, 0, 3, got, BYTES)));
        assert_memory_equal(got, pattern(BYTES, 3), BYTES);
    }
    end->tl->close(end->context, end->deadline);
    end->context = NULL;
}

static void closes_with_transfers_pending(end_t *end)
{
    enum { BYTES = 4 << 20 };
    char *got = scratch_memory(BYTES);
    int descriptors;

    recv_from(end, end->previous, 1, got, BYTES);
    send_to(end, end->next, 2, pattern(BYTES, 2), BYTES);
    meet(end);
    descriptors = count_descriptors();
    end->tl->close(end->context, 0);
    end->context = NULL;
    EXPECT(count_descriptors() <= descriptors);
    assert_memory_equal(got, scratch_memory(BYTES), BYTES);
}

/* The sleep is far longer than the sender's pause, so only a wake-up ends the test in time. */
static void wakes_a_sleeper(end_t *end)
{
    int word = 42, got = 0;

    for (int turn = 0; turn < ENDS; turn++) {
        tutti_transfer_t *recv = end->previous == turn ? recv_from(end, turn, 9, &got, 4) : NULL;

        meet(end);
        if (end->self == turn) {
            poll(NULL, 0, 20);
            EXPECT_OK(finish(end, send_to(end, end->next, 9, &word, 4)));
        }
        for (int naps = 0; recv && recv->status == TUTTI_IN_PROGRESS;) {
            struct pollfd watched = {end->tl->arm(end->context), POLLIN, 0};
            bool moved = end->tl->progress(end->context, true);

            if (!moved && recv->status == TUTTI_IN_PROGRESS)
                naps =
                    poll(&watched, 1, watched.fd < 0 || naps == 0 ? 1 : 60000) > 0 ? 0 : naps + 1;
            EXPECT(tutti_now() < end->deadline);
        }
    }
    EXPECT_EQUAL(got, word);
}

/* ---- Lending ---- */

static bool lend(end_t *end, const int *readers, int count, size_t bytes, uint64_t tag)
{
    void *slot = end->tl->lending.reserve(end->context, readers, count, bytes);

    if (!slot)
        return false;
    memset(slot, (int)(tag % 251), bytes);
    end->tl->lending.publish(end->context, tag);
    return true;
}

static bool borrow(end_t *end, int peer, size_t bytes, uint64_t wanted)
{
    uint64_t tag;
    const unsigned char *data = end->tl->lending.peek(end->context, peer, bytes, &tag);

    if (!data)
        return false;
    EXPECT_EQUAL(tag, wanted);
    EXPECT(data == end->tl->lending.peek(end->context, peer, bytes, &tag));
    EXPECT(bytes == 0 || (data[0] == wanted % 251 && memcmp(data, data + 1, bytes - 1) == 0));
    end->tl->lending.release(end->context, peer);
    return true;
}

static size_t loan_bytes(const end_t *end, uint64_t number)
{
    return number % 64 == 0 ? number * 7919 % end->traits.slot_bytes : number % 131;
}

/* Every other message goes to both peers. They run far past any ring, or stamp, that could wrap. */
static void lends_in_order_to_several_readers(end_t *end)
{
    enum { MESSAGES = 70000 };
    const int readers[] = {end->next, end->previous};
    uint64_t sent = 0, from_previous = 0, from_next = 1;

    while (sent < MESSAGES || from_previous < MESSAGES || from_next < MESSAGES) {
        uint64_t before = sent + from_previous + from_next;

        if (sent < MESSAGES)
            sent += lend(end, readers, 1 + (int)(sent % 2), loan_bytes(end, sent), sent);
        from_previous += borrow(end, end->previous, loan_bytes(end, from_previous), from_previous);
        from_next += borrow(end, end->next, loan_bytes(end, from_next), from_next) ? 2 : 0;
        if (sent + from_previous + from_next == before)
            progress(end, false);
    }
}

static void knows_what_its_readers_and_writers_have_done(end_t *end)
{
    const tutti_tl_lending_t *lending = &end->tl->lending;

    EXPECT(lending->returned(end->context, end->next));
    EXPECT(lend(end, &end->next, 1, 40, UINT64_MAX));
    EXPECT(!lending->returned(end->context, end->next));
    meet(end);
    EXPECT(borrow(end, end->previous, 40, UINT64_MAX));
    EXPECT(!lending->withdrawn(end->context, end->previous));
    meet(end);
    EXPECT(lending->returned(end->context, end->next));
    while (end->self > 0 && !lending->withdrawn(end->context, end->previous))
        progress(end, true);
    end->tl->close(end->context, 0);
    end->context = NULL;
}

/* There are more than any socket's queue holds. Every other one carries a descriptor. */
static void passes_notes_with_descriptors(end_t *end)
{
    enum { NOTES = 1500 };
    const tutti_tl_lending_t *lending = &end->tl->lending;
    int mine = memfd_create("note", MFD_CLOEXEC), sent = 0, heard = 0, note, peer, descriptor;

    EXPECT(mine >= 0 && ftruncate(mine, end->self) == 0);
    EXPECT_STATUS(lending->hear(end->context, &peer, &note, sizeof note, &descriptor),
                  TUTTI_IN_PROGRESS);
    meet(end);

    int descriptors = count_descriptors();
    while (sent < NOTES || heard < NOTES) {
        tutti_status_t status = TUTTI_OK;

        while (sent < NOTES && (status = lending->tell(end->context, end->next, &sent, sizeof sent,
                                                       sent % 2 ? mine : -1)) == TUTTI_OK)
            sent++;
        EXPECT(status >= TUTTI_OK);
        for (; lending->hear(end->context, &peer, &note, sizeof note, &descriptor) == TUTTI_OK;
             heard++) {
            EXPECT(peer == end->previous && note == heard && (descriptor >= 0) == note % 2);
            EXPECT(descriptor < 0 ||
                   (lseek(descriptor, 0, SEEK_END) == peer && close(descriptor) == 0));
        }
        progress(end, false);
    }
    EXPECT_EQUAL(count_descriptors(), descriptors);
    close(mine);
}

static void lends_what_it_promises_and_then_names_its_creditor(end_t *end)
{
    size_t bytes = TUTTI_LEND_SLOTS * end->traits.slot_bytes / TUTTI_LEND_MESSAGES;

    for (int lap = 0; lap < 20; lap++, bytes = bytes * 7 / 10) {
        uint64_t lent = 0;

        while (lend(end, &end->next, 1, bytes, lent))
            EXPECT(++lent < 100000);
        EXPECT(lent >= TUTTI_LEND_MESSAGES);
        EXPECT_EQUAL(end->tl->lending.creditor(end->context), end->next);
        meet(end);
        for (lent = 0; borrow(end, end->previous, bytes, lent);)
            lent++;
        EXPECT(lent >= TUTTI_LEND_MESSAGES);
        meet(end);
    }
}

static void lends_past_a_message_that_nobody_receives(end_t *end)
{
    enum { BYTES = 8 << 20 };

    send_to(end, end->next, 1, scratch_memory(BYTES), BYTES);
    EXPECT(lend(end, &end->next, 1, 1000, 6));
    while (!borrow(end, end->previous, 1000, 6))
        progress(end, false);
    ranks_meet();
    end->tl->close(end->context, 0);
    end->context = NULL;
}

/* Stays where it is if there is no such core. */
static bool move_to_nth_core(int nth)
{
    cpu_set_t cores;

    EXPECT_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &cores) && nth-- == 0) {
            CPU_ZERO(&cores);
            CPU_SET(core, &cores);
            return sched_setaffinity(0, sizeof cores, &cores) == 0;
        }
    }
    return false;
}

static int times_given_way(end_t *end, int peer, uint64_t first_place, int places)
{
    int times = 0;

    for (int i = 0; i < places; i++)
        times += end->tl->lending.gives_way(end->context, peer, first_place + (uint64_t)i);
    return times;
}

/* Ends 0 and 1 share a core. End 1 stands at place 0, so that the places before it wrap. */
static void gives_way_only_to_an_end_that_needs_the_core(end_t *end)
{
    enum { PLACES = 1000 };
    cpu_set_t cores;

    EXPECT_EQUAL(sched_getaffinity(0, sizeof cores, &cores), 0);
    EXPECT_EQUAL(move_to_nth_core(end->self / 2), end->self / 2 < CPU_COUNT(&cores));
    end->tl->lending.gives_way(end->context, end->next, 0);
    meet(end);
    if (end->self != 0)
        return;
    EXPECT_EQUAL(times_given_way(end, 1, (uint64_t)-PLACES, PLACES), PLACES);
    EXPECT_EQUAL(times_given_way(end, 2, 1, PLACES), PLACES);

    int times = times_given_way(end, 2, (uint64_t)-PLACES, PLACES);
    EXPECT(CPU_COUNT(&cores) > 1 ? times > 0 && times < PLACES / 4 : times == PLACES);
}

static void keeps_short_messages_to_a_few_pages(end_t *end)
{
    enum { BYTES = 1000, MESSAGES = 300 };
    int readers[] = {end->next, end->previous};
    const char *lowest = NULL, *highest = NULL;

    for (uint64_t tag = 0; tag < MESSAGES; tag++) {
        const char *message;

        EXPECT(lend(end, readers, 2, BYTES, tag));
        while (!(message = end->tl->lending.peek(end->context, end->next, BYTES, &(uint64_t){0})))
            progress(end, false);
        lowest = lowest ? MIN(lowest, message) : message;
        highest = highest ? MAX(highest, message) : message;
        for (int i = 0; i < 2; i++)
            while (!borrow(end, readers[i], BYTES, tag))
                progress(end, false);
    }
    EXPECT(highest - lowest < 64 << 10);
}

/* As on a host whose cores differ in their caches. */
static void joins_ends_whose_slots_differ(const void *argument)
{
    const tutti_tl_t *tl = (const tutti_tl_t *)((const component_t *)argument)->descriptor;
    size_t slot_sizes[2] = {4 << 10, 256 << 10};
    tutti_tl_address_t addresses[2];
    end_t ends[2] = {{.tl = tl}, {.tl = tl}};

    for (int i = 0; i < 2; i++) {
        tutti_tl_params_t params = {sizeof params, &slot_sizes[i], i, 2, 1, .interfaces = "lo"};
        char *address = scratch_memory(TUTTI_TL_ADDRESS_MAX);

        EXPECT_OK(tl->open(&params, &ends[i].traits, &ends[i].context));
        EXPECT_EQUAL(ends[i].traits.slot_bytes, slot_sizes[i]);
        addresses[i] = (tutti_tl_address_t){address, tl->address(ends[i].context, address)};
    }
    for (int i = 0; i < 2; i++)
        EXPECT_OK(tl->connect(ends[i].context, addresses, deadline_after(SECOND), &(uint64_t){0}));
    for (int i = 0; i < 2; i++) {
        EXPECT(lend(&ends[i], &(int){1 - i}, 1, slot_sizes[i], 7));
        EXPECT(borrow(&ends[1 - i], i, slot_sizes[i], 7));
    }
    for (int i = 0; i < 2; i++)
        tl->close(ends[i].context, 0);
}

static void run_trial(const void *argument)
{
    trial_t trial = *(const trial_t *)argument;

    trial.board = scratch_shared(sizeof *trial.board);
    run_ranks(ENDS, run_end, .argument = &trial);
}

static void add(const component_t *component, void (*body)(end_t *), const char *name)
{
    static trial_t trials[256];
    static size_t count;

    EXPECT(count < COUNT_OF(trials));
    trials[count] = (trial_t){component, body, NULL};
    test_add(run_trial, &trials[count++], "tl_%s.%s", component->descriptor->name, name);
}

/* A small send buffer stands in for the hundreds of sleepers that fill the usual one. */
static void wake_a_crowd(const void *argument)
{
    enum { CROWD = 24 };
    const component_t *component = argument;
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;
    tutti_tl_address_t addresses[CROWD];
    struct pollfd bells[CROWD];
    void *ends[CROWD];
    int readers[CROWD];

    for (int i = 0; i < CROWD; i++) {
        tutti_tl_params_t params = {sizeof params,     component->settings, i, CROWD, 1,
                                    .interfaces = "lo"};
        char *address = scratch_memory(TUTTI_TL_ADDRESS_MAX);

        EXPECT_OK(
            tl->open(&params, &(tutti_tl_traits_t){.size = sizeof(tutti_tl_traits_t)}, &ends[i]));
        addresses[i] = (tutti_tl_address_t){address, tl->address(ends[i], address)};
    }
    for (int i = 0; i < CROWD; i++) {
        EXPECT_OK(tl->connect(ends[i], addresses, deadline_after(SECOND), &(uint64_t){0}));
        bells[i] = (struct pollfd){tl->arm(ends[i]), POLLIN, 0};
        readers[i] = i;
    }
    EXPECT_EQUAL(setsockopt(bells[0].fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    EXPECT(tl->lending.reserve(ends[0], readers + 1, CROWD - 1, 0));
    tl->lending.publish(ends[0], 0);
    EXPECT_EQUAL(poll(bells + 1, CROWD - 1, 0), CROWD - 1);
    for (int i = 0; i < CROWD; i++)
        tl->close(ends[i], 0);
}

#define ADD(body) add(&list[i], body, #body)

TEST_GENERATOR(add_transports)
{
    static setup_t *setup; /* the tests' arguments live in it */
    const component_t *list = NULL;
    int count = 0;

    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;

        ADD(carries_any_length_at_any_alignment);
        ADD(reaches_the_end_itself);
        ADD(keeps_the_order_of_a_pair);
        ADD(matches_on_every_bit_of_the_tag_and_on_the_peer);
        ADD(refuses_a_message_longer_than_its_receive);
        ADD(probes_without_taking);
        ADD(delivers_what_was_sent_before_a_close);
        ADD(closes_with_transfers_pending);
        if (tl->arm)
            ADD(wakes_a_sleeper);
        if (strcmp(tl->component.name, "shm") == 0) {
            ADD(keeps_short_messages_to_a_few_pages);
            test_add(wake_a_crowd, &list[i], "tl_shm.wakes_a_crowd");
            test_add(joins_ends_whose_slots_differ, &list[i],
                     "tl_shm.joins_ends_whose_slots_differ");
        }
        if (tl->lending.gives_way)
            ADD(gives_way_only_to_an_end_that_needs_the_core);
        if (tl->lending.reserve) {
            ADD(lends_in_order_to_several_readers);
            ADD(lends_what_it_promises_and_then_names_its_creditor);
            ADD(knows_what_its_readers_and_writers_have_done);
            ADD(passes_notes_with_descriptors);
            ADD(lends_past_a_message_that_nobody_receives);
        }
    }
}
