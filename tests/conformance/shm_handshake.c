/* How tl/shm hands over a team's segment. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/socket.h>

#include "harness/harness.h"

static bool ends_early;

/* As Linux does when the peer sends and closes in the middle of the call. */
__attribute__((visibility("default"))) ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t (*next)(int, struct msghdr *, int) = dlsym(RTLD_NEXT, "recvmsg");
    int type = 0;

    if (!ends_early || getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        type != SOCK_SEQPACKET)
        return next(fd, message, flags);
    ends_early = false;
    message->msg_controllen = 0;
    return 0;
}

static void join_past_a_false_end(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    ends_early = rank == 1;
    join_world();
    EXPECT(!ends_early);
    leave_world();
}

TEST(shared, the_segment_comes_though_its_socket_seems_to_end_first)
{
    run_ranks(2, join_past_a_false_end, .environment = STRINGS("TUTTI_TLS=self,shm"));
}

static int full_queues;

/* As Linux does while strangers have filled the listener's queue. */
__attribute__((visibility("default"))) int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    int (*next)(int, __CONST_SOCKADDR_ARG, socklen_t) = dlsym(RTLD_NEXT, "connect");
    int type = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        type != SOCK_SEQPACKET || full_queues == 0)
        return next(fd, addr, len);
    full_queues--;
    errno = EAGAIN;
    return -1;
}

static void join_past_a_full_queue(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    full_queues = rank == 0 ? 3 : 0;
    join_world();
    EXPECT_EQUAL(full_queues, 0);
    leave_world();
}

TEST(shared, the_segment_comes_though_strangers_have_filled_the_queue)
{
    run_ranks(2, join_past_a_full_queue, .environment = STRINGS("TUTTI_TLS=self,shm"));
}
