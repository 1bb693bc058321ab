/* A message that is held up on the network while its sender runs on. */
#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <tutti/component.h>
#include <unistd.h>

#include "harness/harness.h"

enum { RANKS = 8, MORE_THAN_ARE_KEPT = 700 };

static _Thread_local int64_t deaf_until;

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    if (tutti_now() >= deaf_until)
        return syscall(SYS_recvfrom, fd, buf, n, flags, NULL, NULL);
    errno = EAGAIN;
    return -1;
}

static void scatter(void)
{
    static const size_t counts[RANKS] = {1, 1, 1, 1, 1, 1, 1, 1}, offsets[RANKS];
    int sent = 7, received;

    EXPECT_OK(tutti_scatterv(tutti_world(), &sent, counts, offsets, &received, 1, TUTTI_INT32, 0));
}

/* The root forgets the counts of the call that the last rank is in, and later is slow itself. */
static void run_ahead_and_pause(int rank, int size, void *argument)
{
    (void)argument;
    scatter();
    EXPECT_OK(tutti_barrier(tutti_world()));
    scatter();
    ranks_meet();
    if (rank == size - 1)
        deaf_until = tutti_now() + 500000000;
    for (int i = 0; i < MORE_THAN_ARE_KEPT; i++)
        scatter();
    if (rank == 0)
        sleep(6);
    scatter();
}

TEST(late_bytes, of_a_scatterv_make_no_later_wait_a_mismatch)
{
    if (SANITIZED)
        test_skip("the sanitizer has a recv of its own");
    run_world(RANKS, run_ahead_and_pause, .placement = "00001111");
}
