/* What a transport that lends must do besides, and what is particular to tl/shm. */
#include "tl_ends.h"

static bool lend(end_t *end, const int *readers, int count, size_t bytes, uint64_t tag)
{
    void *slot = end->tl->lending.reserve(end->context, readers, count, bytes);

    if (!slot)
        return false;
    memset(slot, (int)(tag % 251), bytes);
    end->tl->lending.publish(end->context, tag);
    return true;
}

static bool read_lent(end_t *end, int peer, size_t bytes, uint64_t wanted)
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

static size_t lent_bytes(const end_t *end, uint64_t number)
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
            sent += lend(end, readers, 1 + (int)(sent % 2), lent_bytes(end, sent), sent);
        from_previous +=
            read_lent(end, end->previous, lent_bytes(end, from_previous), from_previous);
        from_next += read_lent(end, end->next, lent_bytes(end, from_next), from_next) ? 2 : 0;
        if (sent + from_previous + from_next == before)
            end_progress(end, false);
    }
}

static void knows_what_its_readers_and_writers_have_done(end_t *end)
{
    const tutti_tl_lending_t *lending = &end->tl->lending;

    EXPECT(lending->returned(end->context, end->next));
    EXPECT(lend(end, &end->next, 1, 40, UINT64_MAX));
    EXPECT(!lending->returned(end->context, end->next));
    end_meet(end);
    EXPECT(read_lent(end, end->previous, 40, UINT64_MAX));
    EXPECT(!lending->withdrawn(end->context, end->previous));
    end_meet(end);
    EXPECT(lending->returned(end->context, end->next));
    while (end->self > 0 && !lending->withdrawn(end->context, end->previous))
        end_progress(end, true);
    end_close(end, 0);
}

/* There are more than any socket's queue holds. Every other one carries a descriptor. */
static void passes_ipc_messages_with_descriptors(end_t *end)
{
    enum { MESSAGES = 1500 };
    const tutti_tl_lending_t *lending = &end->tl->lending;
    int mine = memfd_create("message", MFD_CLOEXEC), sent = 0, received = 0, message, peer,
        descriptor;

    EXPECT(mine >= 0 && ftruncate(mine, end->self) == 0);
    EXPECT_STATUS(lending->hear(end->context, &peer, &message, sizeof message, &descriptor),
                  TUTTI_IN_PROGRESS);
    end_meet(end);

    int descriptors = count_descriptors();
    while (sent < MESSAGES || received < MESSAGES) {
        tutti_status_t status = TUTTI_OK;

        while (sent < MESSAGES &&
               (status = lending->tell(end->context, end->next, &sent, sizeof sent,
                                       sent % 2 ? mine : -1)) == TUTTI_OK)
            sent++;
        EXPECT(status >= TUTTI_OK);
        for (;
             lending->hear(end->context, &peer, &message, sizeof message, &descriptor) == TUTTI_OK;
             received++) {
            EXPECT(peer == end->previous && message == received &&
                   (descriptor >= 0) == message % 2);
            EXPECT(descriptor < 0 ||
                   (lseek(descriptor, 0, SEEK_END) == peer && close(descriptor) == 0));
        }
        end_progress(end, false);
    }
    EXPECT_EQUAL(count_descriptors(), descriptors);
    close(mine);
}

/* Anybody can list abstract names, and take one whose end has gone. */
static void tells_nothing_to_another_user_at_a_closed_ends_name(end_t *end)
{
    const tutti_tl_lending_t *lending = &end->tl->lending;
    struct sockaddr_storage name;
    socklen_t length = sizeof name;
    int fd = dup(STDERR_FILENO), note = 0, type = 0;

    close(fd);
    lending->hear(end->context, &(int){0}, &note, sizeof note, &(int){0});
    EXPECT_EQUAL(getsockname(fd, (struct sockaddr *)&name, &length), 0);
    EXPECT_EQUAL(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}), 0);
    if (end->self == 1) {
        end_close(end, 0);
        EXPECT_EQUAL(seteuid(4242), 0);
        fd = socket(AF_UNIX, type | SOCK_NONBLOCK, 0);
        EXPECT_EQUAL(bind(fd, (struct sockaddr *)&name, length), 0);
        listen(fd, 1);
        EXPECT_EQUAL(seteuid(0), 0);
    }
    ranks_meet();
    if (end->self == 0)
        EXPECT_OK(lending->tell(end->context, 1, &note, sizeof note, STDERR_FILENO));
    ranks_meet();
    if (end->self == 1) {
        int caller = accept(fd, NULL, NULL);

        EXPECT(recv(caller >= 0 ? caller : fd, &note, sizeof note, 0) <= 0);
        close(caller);
        close(fd);
    } else {
        end_close(end, 0);
    }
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
        end_meet(end);
        for (lent = 0; read_lent(end, end->previous, bytes, lent);)
            lent++;
        EXPECT(lent >= TUTTI_LEND_MESSAGES);
        end_meet(end);
    }
}

static void lends_past_a_message_that_nobody_receives(end_t *end)
{
    enum { BYTES = 8 << 20 };

    send_to(end, end->next, 1, scratch_memory(BYTES), BYTES);
    EXPECT(lend(end, &end->next, 1, 1000, 6));
    while (!read_lent(end, end->previous, 1000, 6))
        end_progress(end, false);
    ranks_meet();
    end_close(end, 0);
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
    end_meet(end);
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
            end_progress(end, false);
        lowest = lowest ? MIN(lowest, message) : message;
        highest = highest ? MAX(highest, message) : message;
        for (int i = 0; i < 2; i++)
            while (!read_lent(end, readers[i], BYTES, tag))
                end_progress(end, false);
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
        EXPECT(read_lent(&ends[1 - i], i, slot_sizes[i], 7));
    }
    for (int i = 0; i < 2; i++)
        tl->close(ends[i].context, 0);
}

/* A small send buffer stands in for the hundreds of sleepers that fill the usual one. */
static void wake_many_sleepers(const void *argument)
{
    enum { SLEEPERS = 24 };
    const component_t *component = argument;
    const tutti_tl_t *tl = (const tutti_tl_t *)component->descriptor;
    tutti_tl_address_t addresses[SLEEPERS];
    struct pollfd wakeups[SLEEPERS];
    void *ends[SLEEPERS];
    int readers[SLEEPERS];

    for (int i = 0; i < SLEEPERS; i++) {
        tutti_tl_params_t params = {sizeof params,     component->settings, i, SLEEPERS, 1,
                                    .interfaces = "lo"};
        char *address = scratch_memory(TUTTI_TL_ADDRESS_MAX);

        EXPECT_OK(
            tl->open(&params, &(tutti_tl_traits_t){.size = sizeof(tutti_tl_traits_t)}, &ends[i]));
        addresses[i] = (tutti_tl_address_t){address, tl->address(ends[i], address)};
    }
    for (int i = 0; i < SLEEPERS; i++) {
        EXPECT_OK(tl->connect(ends[i], addresses, deadline_after(SECOND), &(uint64_t){0}));
        wakeups[i] = (struct pollfd){tl->arm(ends[i]), POLLIN, 0};
        readers[i] = i;
    }
    EXPECT_EQUAL(setsockopt(wakeups[0].fd, SOL_SOCKET, SO_SNDBUF, &(int){1}, sizeof(int)), 0);
    EXPECT(tl->lending.reserve(ends[0], readers + 1, SLEEPERS - 1, 0));
    tl->lending.publish(ends[0], 0);
    EXPECT_EQUAL(poll(wakeups + 1, SLEEPERS - 1, 0), SLEEPERS - 1);
    for (int i = 0; i < SLEEPERS; i++)
        tl->close(ends[i], 0);
}

TEST_GENERATOR(add_lending_transports)
{
    static setup_t *setup; /* the tests' arguments live in it */
    const component_t *list = NULL;
    int count = 0;

    EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;

        if (strcmp(tl->component.name, "shm") == 0) {
            ADD(keeps_short_messages_to_a_few_pages);
            test_add(wake_many_sleepers, &list[i], "tl_shm.wakes_many_sleepers");
            test_add(joins_ends_whose_slots_differ, &list[i],
                     "tl_shm.joins_ends_whose_slots_differ");
        }
        if (tl->lending.gives_way)
            ADD(gives_way_only_to_an_end_that_needs_the_core);
        if (tl->lending.reserve) {
            ADD(lends_in_order_to_several_readers);
            ADD(lends_what_it_promises_and_then_names_its_creditor);
            ADD(knows_what_its_readers_and_writers_have_done);
            ADD(passes_ipc_messages_with_descriptors);
            if (geteuid() == 0 && strcmp(list[i].descriptor->name, "shm") == 0)
                ADD(tells_nothing_to_another_user_at_a_closed_ends_name);
            ADD(lends_past_a_message_that_nobody_receives);
        }
    }
}
