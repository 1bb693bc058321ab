/* What joining costs each rank, in writes to sockets, descriptors and heap. */
#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "bootstrap/tree.h"
#include "harness/harness.h"

enum { RANKS_MAX = 80 };

typedef struct {
    size_t writes, bytes, descriptors, heap;
} joining_cost_t;

static joining_cost_t cost;

typedef struct {
    atomic_int connected;
    joining_cost_t costs[RANKS_MAX];
} shared_t;

static shared_t *shared;
static int joiners;

/* Rank 0's heap is at its largest if all are connected at once, so no hello goes before that. */
static void hold_first_hello(const struct iovec *head)
{
    static bool held;

    if (held || head->iov_len != sizeof(frame_t) || ((frame_t *)head->iov_base)->type != TREE_HELLO)
        return;
    held = true;
    for (shared->connected++; shared->connected < joiners;) /* the ranks' deadline bounds it */
        usleep(10 * 1000);
}

static size_t larger(size_t one, size_t other)
{
    return one > other ? one : other;
}

/* Takes the C library's place. Every step of joining writes, so this also sees the peaks. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (joiners > 0)
        hold_first_hello(message->msg_iov);
    cost.writes++;
    for (size_t i = 0; i < message->msg_iovlen; i++)
        cost.bytes += message->msg_iov[i].iov_len;
    cost.heap = larger(cost.heap, mallinfo2().uordblks);
    cost.descriptors = larger(cost.descriptors, (size_t)count_descriptors());
    return syscall(SYS_sendmsg, fd, message, flags);
}

static void join_and_count(int rank, int size, void *argument)
{
    join_options_t options = {rank, size, getenv("TUTTI_ROOT"), .deadline = TUTTI_FOREVER};
    size_t descriptors = (size_t)count_descriptors(), heap = mallinfo2().uordblks;
    exchange_t *exchange;

    shared = argument;
    joiners = size - 1;
    EXPECT_OK(exchange_from_launcher(&options, &exchange));
    exchange->close(exchange);
    shared->costs[rank] =
        (joining_cost_t){cost.writes, cost.bytes, cost.descriptors - descriptors, cost.heap - heap};
}

static void show(int size, const char *who, joining_cost_t of)
{
    print_message(
        "%2d ranks, %-15s %3zu writes, %5zu bytes, %2zu descriptors, %5zu bytes of heap\n", size,
        who, of.writes, of.bytes, of.descriptors, of.heap);
}

TEST(joining, costs_rank_0_a_few_writes_for_each_rank_and_others_a_bounded_number)
{
    for (int size = 8; size <= RANKS_MAX; size *= 10) {
        shared_t *results = scratch_shared(sizeof *results);
        joining_cost_t *costs = results->costs, busiest = {0};

        run_ranks(size, join_and_count, results);
        for (int rank = 1; rank < size; rank++)
            if (costs[rank].writes > busiest.writes)
                busiest = costs[rank];
        show(size, "rank 0:", costs[0]);
        show(size, "busiest other:", busiest);
        EXPECT(costs[0].writes >= (size_t)size && costs[0].writes <= 4 * (size_t)size);
        EXPECT(busiest.writes <= 4 * FAN_OUT);
        EXPECT(SANITIZED || costs[0].heap < 16384);
    }
}
