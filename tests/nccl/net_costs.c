/* What connections and messages cost in memory and descriptors. */
#include <dlfcn.h>
#include <unistd.h>

#include "host.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static _Thread_local size_t allocations;
static _Thread_local bool counts;

#if !SANITIZED
/* glibc lets a program stand in front of its allocator. */
void *real_malloc(size_t bytes) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");

/* OpenSSL allocates for each record, which Tutti cannot help. */
static void count_allocation(const void *caller)
{
    static _Thread_local const void *openssl; /* spares the slow look-up */
    Dl_info place;

    if (!counts || caller == openssl)
        return;
    if (dladdr(caller, &place) && strstr(place.dli_fname, "/libcrypto"))
        openssl = caller;
    else
        allocations++;
}

void *malloc(size_t size)
{
    count_allocation(__builtin_return_address(0));
    return real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count_allocation(__builtin_return_address(0));
    return real_calloc(nmemb, size);
}
#endif

WITHOUT_MALLOC_CACHE;

static ptrdiff_t heap_bytes(void)
{
    return (ptrdiff_t)heap_in_use();
}

/* The service thread frees a channel a moment after its close. */
static ptrdiff_t growth_since(ptrdiff_t heap, ptrdiff_t bound)
{
    for (int64_t deadline = deadline_after(10 * SECOND);
         heap_bytes() - heap > bound && tutti_now() < deadline;)
        usleep(1000);
    return heap_bytes() - heap;
}

/* In every other batch the sender has closed all before the receiver accepts any, which is the
 * deepest backlog. With a batch of 0 the ranks never wait for each other. */
static void connect_and_close(int rank, int rounds, int batch)
{
    handle_t handle;
    void *listener, *comm, *region;

    EXPECT_SUCCESS(net.listen(net_context, 0, &handle, &listener));
    handle = share_handles(&handle)[1];
    for (int round = 0; round < rounds; round++) {
        void *unused;

        if (batch && round % batch == 0)
            ranks_meet();
        if (batch && round % (2 * batch) == 0 && rank == 1)
            ranks_meet();
        EXPECT_SUCCESS(net.listen(net_context, 0, &(handle_t){0}, &unused));
        if (rank == 0)
            EXPECT_SUCCESS(await_connection(&handle, &comm));
        else
            comm = await_acceptance(listener);
        EXPECT_SUCCESS(
            net.register_memory(comm, &handle, sizeof handle, NCCL_POINTER_HOST, &region));
        pass_message(comm, 100);
        EXPECT_SUCCESS(net.deregister_memory(comm, region));
        close_pair(comm);
        EXPECT_SUCCESS(net.close_listener(unused));
        if (batch && round % (2 * batch) == batch - 1 && rank == 0)
            ranks_meet();
    }
    EXPECT_SUCCESS(net.close_listener(listener));
}

enum { PACED = 10, WARM_UP = 60, CONNECTIONS = 1000 };

/* The receiver's transport buffers a message for each connection by which the sender is ahead, and
 * keeps those buffers for later ones. After the warm-up it has all that a paced sender needs. */
static void stay_flat(int rank, int size, void *argument)
{
    enum { SLACK = 4 << 10, BUFFERED_MESSAGE = 1500 };
    int batch = *(int *)argument;
    ptrdiff_t bound = SLACK + (batch == PACED || rank == 0 ? 0 : CONNECTIONS * BUFFERED_MESSAGE);
    int at_first = count_descriptors(), threads = count_threads();
    void *kept = connect_pair();

    connect_and_close(rank, 2 * WARM_UP, WARM_UP);

    int descriptors = count_descriptors();
    ptrdiff_t heap = heap_bytes();

    connect_and_close(rank, CONNECTIONS, batch);

    ptrdiff_t growth = growth_since(heap, bound);
    printf("descriptors %+d, heap %+td bytes\n", count_descriptors() - descriptors, growth);
    EXPECT(count_descriptors() <= descriptors);
    EXPECT(growth <= bound);
    ranks_meet();
    close_pair(kept);
    host_close();
    EXPECT_EQUAL(count_descriptors(), at_first);
    EXPECT(count_threads() <= threads + SANITIZED);
}

VARIANT_TEST(nccl_net, stays_flat_over_1000_connections, 11)
{
    const outcome_t *outcomes = run_hosts(variant, "01", stay_flat, &(int){PACED});

    printf("%s%s", outcomes[0].out, outcomes[1].out);
}

VARIANT_TEST(nccl_net, keeps_at_most_1500_bytes_for_each_of_1000_unpaced_connections, 11)
{
    for (int batch = 0; batch <= CONNECTIONS; batch += CONNECTIONS) {
        const outcome_t *outcomes = run_hosts(variant, "01", stay_flat, &batch);

        printf("%s%s", outcomes[0].out, outcomes[1].out);
    }
}

/* One rank ends the plugin and starts it again, and so is a new peer to the other each time. That
 * one holds the last peer's descriptors until it has seen it go. */
static void meet_new_peers(int rank, int size, void *leaving_rank)
{
    enum { FIRST_ROUNDS = 2, ROUNDS = 12 };
    /* libfabric 1.17.0 loses 32 bytes for each attempt at a connection. */
    heap_watch_t heap = {.lost_each_round = strstr(getenv("TUTTI_TLS") ?: "", "ofi") ? 3 * 32 : 0};
    int descriptors = 0;

    for (int round = -FIRST_ROUNDS; round <= ROUNDS; round++) {
        void *comm = connect_pair();

        pass_message(comm, 100);
        ranks_meet();
        descriptors = round == 0 ? count_descriptors() : descriptors;
        for (int64_t deadline = deadline_after(10 * SECOND);
             round > 0 && count_descriptors() > descriptors + 2; usleep(1000))
            EXPECT(tutti_now() < deadline);
        if (round >= 0)
            heap_watch_sample(&heap);
        ranks_meet();
        close_pair(comm);
        ranks_meet();
        if (rank == *(int *)leaving_rank) {
            EXPECT_SUCCESS(net.finalize(net_context));
            EXPECT_SUCCESS(host_init());
        }
        ranks_meet();
    }
    heap_watch_expect_flat(&heap);
}

VARIANT_TEST(nccl_net, stays_flat_while_peers_come_and_go, 11)
{
    for (int leaving_rank = 0; leaving_rank < 2; leaving_rank++)
        run_hosts(variant, "01", meet_new_peers, &leaving_rank);
}

static void hold_many(int rank, int size, void *argument)
{
    void *comms[100];
    int at_first = count_descriptors();
    size_t resident = resident_bytes();
    int64_t began = tutti_now();

    pass_message(comms[0] = connect_pair(), MIB);
    printf("the first: %d descriptors, %zu KiB resident, %.1f ms; ", count_descriptors() - at_first,
           (resident_bytes() - resident) / KIB, (double)(tutti_now() - began) / MILLISECOND);

    int descriptors = count_descriptors();
    ptrdiff_t heap = heap_bytes();

    for (size_t i = 1; i < COUNT_OF(comms); i++)
        pass_message(comms[i] = connect_pair(), i);
    printf("each other: %td bytes\n", (heap_bytes() - heap) / 99);
    /* The first message's seven stripes may open only now, and so may UCX's way back. */
    EXPECT(count_descriptors() <= descriptors + (getenv("TUTTI_TL_TCP_STRIPING") ? 7 : 2));
    EXPECT(heap_bytes() - heap < (ptrdiff_t)(99 * 16 * KIB));
    ranks_meet();
    for (size_t i = 0; i < COUNT_OF(comms); i++)
        close_pair(comms[i]);

    /* The transport goes too, after a while. The receiver keeps its port and Unix socket. */
    while (count_descriptors() > at_first + (rank == 0 ? 1 : 4))
        usleep(5000);
    pass_message(comms[0] = connect_pair(), 1);
    close_pair(comms[0]);
}

VARIANT_TEST(nccl_net, shares_one_transport_among_the_connections_to_a_peer, 12)
{
    const outcome_t *outcomes = run_hosts(variant, "01", hold_many);

    printf("%s%s", outcomes[0].out, outcomes[1].out);
}

static void stream(void *comm, char *buffer, size_t bytes, int messages)
{
    void *requests[8];

    for (int i = 0; i < messages + 8; i++) {
        if (i >= 8)
            EXPECT_SUCCESS(await(net.test, requests[i % 8], NULL));
        if (i < messages)
            requests[i % 8] = post_either(comm, buffer, bytes);
    }
}

/* A transport's pools grow to the deepest backlog that they have seen, which is at most 32. */
static void count_allocations(int rank, int size, void *argument)
{
    char *buffer = scratch_memory(256 * KIB);
    void *comm = connect_pair();

    stream(comm, buffer, 256 * KIB, 50);
    stream(comm, buffer, 100, 50);
    counts = true;
    stream(comm, buffer, 256 * KIB, 500);
    stream(comm, buffer, 100, 2000);
    printf("%zu allocations\n", allocations);
    EXPECT(allocations <= 100);
    close_pair(comm);
}

VARIANT_TEST(nccl_net, allocates_nothing_for_each_message, 12)
{
    if (SANITIZED)
        test_skip("the sanitizer has its own allocator");

    const outcome_t *outcomes = run_hosts(variant, "01", count_allocations);
    printf("%s%s", outcomes[0].out, outcomes[1].out);
}

static void run_ahead(int rank, int size, void *argument)
{
    void *comm = connect_pair(), *request = NULL;
    int done;

    for (int i = 0; rank == 0 && i < 32; i++)
        pass_message(comm, 8);
    if (rank == 0)
        request = post_send(comm, NULL, 0, NULL);
    for (int i = 0; rank == 0 && i < 50; i++, usleep(500)) {
        EXPECT_SUCCESS(net.test(request, &done, NULL));
        EXPECT(!done);
    }
    ranks_meet();
    for (int i = 0; rank == 1 && i < 33; i++)
        pass_message(comm, i < 32 ? 8 : 0);
    if (rank == 0)
        EXPECT_SUCCESS(await(net.test, request, NULL));
    close_pair(comm);
}

VARIANT_TEST(nccl_net, holds_a_sender_32_messages_ahead_of_its_receiver, 12)
{
    run_hosts(variant, "01", run_ahead);
}
