/* What is particular to tl/ofi: its choice of provider, and its way with each kind of them. */
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "ofi_alone.h"

#define OFI "TUTTI_TLS=self,ofi", "TUTTI_IFACE=lo"
#define STRICT "FI_PROVIDER=strict,net,tcp", STRICT_PATH

/* The flood is left out: it asks nothing more of the provider, and would take 45,000 fragments. So
 * are tl_ending.c's trials, which are about the sockets of the unlayered TCP provider. */
static void expect_conformance(const char *const *environment)
{
    outcome_t outcome = run_command(
        STRINGS(BUILD_DIR "/tests/conformance/tl",
                "tl_ofi.*-*flood:*is_futile:*been_accepted:*peer_sends:*sends_fail:*the_limit*"),
        .environment = environment, .deadline = 300);

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(outcome.out, "tl_ofi.keeps_the_order_of_a_pair");
}

TEST(ofi, conforms_under_a_provider_that_demands_all_it_may)
{
    expect_conformance(STRINGS(STRICT));
}

/* In 1.17 this is tcp under ofi_rxm, the layer that verbs needs too. It gets as few buffers as over
 * verbs, since filling in its usual 4,096 for each endpoint would take most of the time. */
TEST(ofi, conforms_under_the_provider_named_tcp)
{
    expect_conformance(STRINGS("FI_PROVIDER=tcp", "FI_OFI_RXM_MSG_RX_SIZE=128"));
}

/* The mock aborts if two threads are in one domain, unless it has granted FI_THREAD_COMPLETION. */
TEST(ofi, keeps_a_domain_for_each_team_where_the_provider_serializes_one)
{
    outcome_t outcome = run_command(STRINGS(BUILD_DIR "/tests/conformance/tl", "tl_ofi.*threads"),
                                    .environment = STRINGS(STRICT, "STRICT_SERIAL_DOMAIN=1"));

    EXPECT_EXIT(outcome, 0);
    EXPECT_CONTAINS(outcome.out, "1 passed");
}

/* Of the providers that need no hardware, these share a domain. The first is ofi_rxd over udp. */
TEST(ofi, runs_on_several_threads_in_one_domain_of_a_real_provider)
{
    for (const char *const *name = STRINGS("FI_PROVIDER=udp", "FI_PROVIDER=shm"); *name; name++) {
        outcome_t outcome =
            run_command(STRINGS(BUILD_DIR "/tests/conformance/tl", "tl_ofi.*threads"),
                        .environment = STRINGS(*name));

        EXPECT_EXIT(outcome, 0);
        EXPECT_CONTAINS(outcome.out, "1 passed");
    }
}

static void run_collectives(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(), 3);
    exercise_all(tutti_world(), 5000);
}

TEST(ofi, prefers_an_unknown_provider_that_is_named_and_runs_collectives_on_it)
{
    const outcome_t *outcomes =
        run_world(3, run_collectives, .environment = STRINGS(OFI, STRICT, "TUTTI_LOG_LEVEL=info"));

    EXPECT_CONTAINS(outcomes[0].err,
                    "uses the provider strict on lo, with one domain for all teams");
}

static void send_just_over_whole_fragments(int rank, int size, void *argument)
{
    enum { FRAGMENT = 5000, MOST = 2 * FRAGMENT + 140 };
    unsigned char *bytes = scratch_memory(MOST);

    (void)size, (void)argument;
    for (size_t count = 2 * FRAGMENT - 2; count <= MOST; count++) {
        for (size_t i = 0; i < count; i++)
            bytes[i] = rank == 0 ? (unsigned char)(i % 251 + count) : 0;
        EXPECT_OK(rank == 0 ? tutti_send(tutti_world(), bytes, count, TUTTI_UINT8, 1, 0)
                            : tutti_recv(tutti_world(), bytes, count, TUTTI_UINT8, 0, 0));
        for (size_t i = 0; i < count; i++)
            EXPECT_EQUAL(bytes[i], (unsigned char)(i % 251 + count));
    }
}

TEST(ofi, sends_no_fragment_so_short_that_a_close_could_lose_it)
{
    run_world(2, send_just_over_whole_fragments, .environment = STRINGS(OFI, STRICT));
}

/* Each rank hears from more senders than it has receive slots for fragments, and each of those has
 * more receivers than send slots. */
static void exchange_with_all(int rank, int size, void *argument)
{
    enum { WORDS = 4000, ROUNDS = 4 };
    int32_t(*buffers)[WORDS] = scratch_memory(2 * (size_t)size * sizeof *buffers);
    tutti_request_t **requests = scratch_memory(2 * (size_t)size * sizeof *requests);

    (void)argument;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 2 * size; i++) {
            tutti_call_t call = {sizeof call,       i < size ? TUTTI_RECV : TUTTI_SEND,
                                 TUTTI_INT32,       .root = (rank + i) % size,
                                 .src = buffers[i], .dst = buffers[i],
                                 .count = WORDS};

            for (int word = 0; word < WORDS; word++)
                buffers[i][word] = i < size ? -1 : word + rank + round;
            EXPECT_OK(tutti_post(tutti_world(), &call, &requests[i]));
        }
        for (int i = 0; i < 2 * size; i++) {
            EXPECT_OK(tutti_request_wait(requests[i]));
            EXPECT_OK(tutti_request_free(requests[i]));
            for (int word = 0; i < size && word < WORDS; word++)
                EXPECT_EQUAL(buffers[i][word], word + (rank + i) % size + round);
        }
        exercise(tutti_world(), (exercise_t){TUTTI_ALLTOALL, .count = WORDS});
    }
}

TEST(ofi, has_more_senders_than_slots_and_waits_in_no_circle)
{
    run_world(8, exchange_with_all, .environment = STRINGS(OFI, STRICT));
}

static void barrier(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_barrier(tutti_world()));
}

TEST(ofi, takes_the_unlayered_tcp_provider_by_default)
{
    const char *log = run_world(2, barrier,
                                .environment = STRINGS(OFI, "FI_PROVIDER=net,tcp,udp,shm,sockets",
                                                       "TUTTI_LOG_LEVEL=info"))
                          ->err;

    EXPECT_THAT(strstr(log, "provider net on lo") || strstr(log, "provider tcp on lo"), "%s", log);
    EXPECT_CONTAINS(log, "with a domain for each team");
}

static void expect_refusal(int rank, int size, void *reason)
{
    (void)rank, (void)size;
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, reason);
}

TEST(ofi, names_the_variable_when_no_provider_is_left)
{
    run_ranks(2, expect_refusal, "FI_PROVIDER is nosuch",
              .environment = STRINGS(OFI, "FI_PROVIDER=nosuch"));
}

TEST(ofi, takes_no_slow_or_one_host_provider_unasked)
{
    run_ranks(2, expect_refusal, "no provider",
              .environment = STRINGS(OFI, "FI_PROVIDER=^net,tcp,verbs,efa,cxi,opx,psm2,ucx"));
}

static void join_with_own_provider(int rank, int size, void *argument)
{
    (void)argument;
    if (rank == 1)
        unsetenv("FI_PROVIDER_PATH");
    expect_refusal(rank, size, "no transport reaches");
}

TEST(ofi, does_not_join_unlike_providers)
{
    run_ranks(2, join_with_own_provider, .environment = STRINGS(OFI, STRICT));
}

static void look_at_variables(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT(!getenv("FI_TCP_STAGING_SBUF_SIZE"));
    EXPECT_TEXT(getenv("FI_NET_STAGING_SBUF_SIZE"), "512");
}

TEST(ofi, leaves_the_environment_as_it_was)
{
    run_world(2, look_at_variables,
              .environment =
                  STRINGS(OFI, "FI_TCP_STAGING_SBUF_SIZE", "FI_NET_STAGING_SBUF_SIZE=512"));
}

/* Rank 0's send waits long enough for it to ask whether rank 1 is there. */
static void send_to_a_stopped_peer(int rank, int size, void *argument)
{
    pid_t *stopped = argument;
    tutti_request_t *request;

    (void)size;
    if (rank == 1)
        *stopped = getpid();
    ranks_meet();
    while (rank == 0 && !strstr(read_file(scratch_text("/proc/%d/stat", *stopped)), ") T "))
        poll(NULL, 0, 1);
    if (rank == 1)
        raise(SIGSTOP);
    EXPECT_OK(tutti_post(tutti_world(),
                         &(tutti_call_t){sizeof(tutti_call_t), .collective = TUTTI_BARRIER},
                         &request));
    for (int turn = 0; rank == 0 && turn < 30; turn++, poll(NULL, 0, 10))
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    if (rank == 0)
        kill(*stopped, SIGCONT);
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

TEST(ofi, does_not_take_a_slow_peer_for_a_dead_one)
{
    run_world(2, send_to_a_stopped_peer, scratch_shared(sizeof(pid_t)),
              .environment = STRINGS(OFI));
}

/* ---- A send that has completed arrives, though its socket was full at the time ---- */

enum { WORDS = 500, STILL_MS = 100, DESCRIPTORS = 64 };

typedef struct {
    bool sender_stays; /* outside Tutti, until all has arrived */
    _Atomic int sent;
    _Atomic bool draining, done;
} flood_t;

static long bytes_in_sockets(void)
{
    long total = 0;

    for (int descriptor = 0, bytes; descriptor < DESCRIPTORS; descriptor++)
        total += ioctl(descriptor, TIOCOUTQ, &bytes) == 0 ? bytes : 0;
    return total;
}

/* It stops after a send that the kernel has not taken, or that had to wait for the receiver. */
static void send_until_full(flood_t *flood)
{
    int words[WORDS] = {0};
    long before, now = 0;

    do {
        words[WORDS - 1] = flood->sent;
        EXPECT_OK(tutti_send(tutti_world(), words, WORDS, TUTTI_INT32, 1, 0));
        flood->sent++;
        before = now;
        now = bytes_in_sockets();
    } while (!flood->draining && (now == 0 || now != before));
    flood->done = true;
}

static void receive_late(flood_t *flood)
{
    int words[WORDS];

    for (int seen = -1; seen != flood->sent; poll(NULL, 0, STILL_MS))
        seen = flood->sent;
    flood->draining = true;
    for (int received = 0; !flood->done || received < flood->sent;) {
        if (received < flood->sent) {
            EXPECT_OK(tutti_recv(tutti_world(), words, WORDS, TUTTI_INT32, 0, 0));
            EXPECT_EQUAL(words[WORDS - 1], received++);
        } else {
            sched_yield();
        }
    }
}

static void flood_a_late_peer(int rank, int size, void *argument)
{
    flood_t *flood = argument;

    barrier(rank, size, NULL);
    (rank == 0 ? send_until_full : receive_late)(flood);
    if (flood->sender_stays)
        ranks_meet();
}

TEST(ofi, keeps_no_part_of_a_completed_send)
{
    flood_t *flood = scratch_shared(sizeof *flood);

    flood->sender_stays = true;
    run_world(2, flood_a_late_peer, flood, .environment = STRINGS(OFI, "FI_PROVIDER=net,tcp"));
}

TEST(ofi, empties_a_staging_buffer_that_the_user_asked_for_when_it_closes)
{
    run_world(2, flood_a_late_peer, scratch_shared(sizeof(flood_t)),
              .environment = STRINGS(OFI, "FI_PROVIDER=net,tcp", "FI_NET_STAGING_SBUF_SIZE=9000",
                                     "FI_TCP_STAGING_SBUF_SIZE=9000"));
}
