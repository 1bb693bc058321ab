/* How the traffic of tl/tcp and tl/ofi ends: by a close, by a peer that goes, or for want of
 * descriptors or memory. */
#include <fcntl.h>
#include <sys/resource.h>

#include "tl_ends.h"

enum { DESCRIPTOR_LIMIT = 100 };

static void connect_neighbours(end_t *end)
{
    tutti_transfer_t *send = send_to(end, end->next, 0, NULL, 0);

    EXPECT_OK(end_finish(end, recv_from(end, end->previous, 0, NULL, 0)));
    EXPECT_OK(end_finish(end, send));
    end_meet(end);
    ranks_meet();
}

/* ---- Closing ---- */

/* No other end polls, as if it were stopped. */
static void closes_when_waiting_is_futile(end_t *end)
{
    connect_neighbours(end);
    if (end->self == 0) {
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, pattern(50000, 1), 50000)));
        end->futile = true;
        end_close(end, TUTTI_FOREVER);
        EXPECT(end->asked > 0);
    }
    ranks_meet();
    if (end->context)
        end_close(end, 0);
}

/* End 1 takes nothing until end 0 has closed or is waiting to, and first sends it a message. That
 * resets a closed socket, in which most of the bytes would still be. */
static void delivers_before_a_close_though_the_peer_sends(end_t *end)
{
    enum { BYTES = 100000, MESSAGES = 8 };
    char *data = pattern(BYTES, 1), *got = scratch_memory(BYTES);

    connect_neighbours(end);
    for (int i = 0; end->self == 0 && i < MESSAGES; i++)
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, data, BYTES)));
    if (end->self == 1) {
        poll(NULL, 0, 100);
        send_to(end, 0, 2, NULL, 0);
    }
    for (int i = 0; end->self == 1 && i < MESSAGES; i++) {
        EXPECT_OK(end_finish(end, recv_from(end, 0, 1, got, BYTES)));
        assert_memory_equal(got, data, BYTES);
    }
    end_close(end, end->self == 0 ? end->deadline : 0);
}

static void receives_from_a_peer_to_which_sends_fail(end_t *end)
{
    int word = 42, got = 0;

    connect_neighbours(end);
    if (end->self == 0) {
        EXPECT_OK(end_finish(end, send_to(end, 1, 1, &word, sizeof word)));
        end_close(end, 0);
    }
    ranks_meet();
    if (end->self == 1) {
        tutti_transfer_t *came = recv_from(end, 0, 1, &got, sizeof got);
        tutti_transfer_t *never_sent = recv_from(end, 0, 2, NULL, 0);

        for (int i = 0; i < 3; i++) /* the first draws the reset */
            send_to(end, 0, 3, NULL, 0);
        EXPECT_STATUS(end_finish(end, never_sent), TUTTI_ERR_PEER_LOST);
        EXPECT_OK(came->status);
        EXPECT_EQUAL(got, word);
    }
    if (end->context)
        end_close(end, 0);
}

static int find_listener(void)
{
    for (int descriptor = 0, listens; descriptor < DESCRIPTOR_LIMIT; descriptor++)
        if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens,
                       &(socklen_t){sizeof listens}) == 0 &&
            listens)
            return descriptor;
    FAIL("the endpoint has no listening socket");
}

/* The callers say nothing, like peers that are stopped just after their connect. */
static void closes_connections_that_have_only_been_accepted(end_t *end)
{
    struct sockaddr_storage address = {0};
    socklen_t length = sizeof address;
    int callers[3], before = count_descriptors();

    EXPECT_EQUAL(getsockname(find_listener(), (struct sockaddr *)&address, &length), 0);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = socket(address.ss_family, SOCK_STREAM, 0);
        EXPECT_EQUAL(connect(callers[i], (struct sockaddr *)&address, length), 0);
    }
    while (count_descriptors() < before + 2 * (int)COUNT_OF(callers))
        end_progress(end, true);
    end_close(end, 0);
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        EXPECT_EQUAL(poll(&(struct pollfd){callers[i], POLLRDHUP, 0}, 1, 5000), 1);
        close(callers[i]);
    }
}

/* ---- Running out ---- */

static void take_all_descriptors(void)
{
    struct rlimit limit;
    int first = open("/dev/null", O_RDONLY);

    EXPECT_EQUAL(getrlimit(RLIMIT_NOFILE, &limit), 0);
    limit.rlim_cur = DESCRIPTOR_LIMIT;
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &limit), 0);
    while (dup(first) >= 0)
        continue;
}

static void give_back_descriptors(int count)
{
    while (count > 0)
        close(DESCRIPTOR_LIMIT - count--);
}

static void expect_no_descriptors(end_t *end, const tutti_transfer_t *transfer)
{
    EXPECT_ERROR(end_finish(end, transfer), TUTTI_ERR_SYSTEM, "`ulimit -n` is 100");
    tutti_set_error("as on another thread");
    end->tl->explain(end->context, transfer);
    EXPECT_CONTAINS(tutti_last_error(), "`ulimit -n` is 100");
}

/* A receive from a third end fails too, since that may be all that the caller looks at. */
static void names_the_limit_when_it_cannot_connect(end_t *end)
{
    if (end->self == 0) {
        tutti_transfer_t *recv = recv_from(end, 2, 1, NULL, 0);

        take_all_descriptors();
        expect_no_descriptors(end, send_to(end, 1, 1, NULL, 0));
        expect_no_descriptors(end, recv);
        give_back_descriptors(20);
    }
}

/* End 2 only probes. It must get each peer, since a team may reach some in other ways. */
static void names_the_limit_when_it_cannot_accept(end_t *end)
{
    int peer;

    if (end->self != 0)
        take_all_descriptors();
    ranks_meet();
    for (peer = 1; end->self == 0 && peer < ENDS; peer++)
        send_to(end, peer, 1, NULL, 0);
    if (end->self == 1)
        expect_no_descriptors(end, recv_from(end, 0, 1, NULL, 0));
    for (peer = 0; end->self == 2 && peer < 2; peer++) {
        while (end->tl->probe(end->context, 1) != peer)
            end_progress(end, true);
        expect_no_descriptors(end, recv_from(end, peer, 1, NULL, 0));
    }
    if (end->self != 0)
        give_back_descriptors(20);
    end_meet(end);
    end_close(end, 0);
}

static void names_the_limit_when_it_cannot_buffer(end_t *end)
{
    enum { BYTES = 256 << 20 };

    connect_neighbours(end);
    if (end->self == 0) {
        send_to(end, 1, 1, scratch_memory(BYTES), BYTES);
        send_to(end, 1, 2, NULL, 0);
    } else if (end->self == 1) {
        rlim_t mapped = strtoul(read_file("/proc/self/statm"), NULL, 10) * (rlim_t)getpagesize();

        EXPECT_EQUAL(setrlimit(RLIMIT_AS, &(struct rlimit){mapped + BYTES / 4, RLIM_INFINITY}), 0);
        EXPECT_ERROR(end_finish(end, recv_from(end, 0, 2, NULL, 0)), TUTTI_ERR_NO_MEMORY,
                     "`ulimit -v` is");
    }
    end_meet(end);
    end_close(end, 0);
}

static void open_with_few_descriptors(int rank, int size, void *argument)
{
    end_t end;
    int spare = 0;

    take_all_descriptors();
    while (end_open(&end, argument, rank, size) != TUTTI_OK) {
        EXPECT_CONTAINS(tutti_last_error(), "`ulimit -n` is 100");
        EXPECT(++spare < DESCRIPTOR_LIMIT / 2);
        give_back_descriptors(spare);
    }
    EXPECT(spare > 0);
    end_close(&end, 0);
}

static void names_the_limit_when_it_cannot_open(const void *component)
{
    run_ranks(1, open_with_few_descriptors, (void *)component);
    run_ranks(1, open_with_few_descriptors, (void *)component, STRINGS("FI_PROVIDER=tcp"));
}

TEST_GENERATOR(add_endings)
{
    const component_t *list;

    for (int i = 0, count = list_transports(&list); i < count; i++) {
        bool is_ofi = strcmp(list[i].descriptor->name, "ofi") == 0;

        if (!is_ofi && strcmp(list[i].descriptor->name, "tcp") != 0)
            continue;
        if (is_ofi) {
            ADD(closes_when_waiting_is_futile);
            ADD(closes_connections_that_have_only_been_accepted);
        }
        ADD(delivers_before_a_close_though_the_peer_sends);
        ADD(receives_from_a_peer_to_which_sends_fail);
        ADD(names_the_limit_when_it_cannot_connect);
        ADD(names_the_limit_when_it_cannot_accept);
        if (!SANITIZED) /* their allocators abort under `ulimit -v` */
            ADD(names_the_limit_when_it_cannot_buffer);
        test_add(names_the_limit_when_it_cannot_open, &list[i],
                 "%s.names_the_limit_when_it_cannot_open", transport_label(&list[i]));
    }
}
