/* A job across hosts, in which one byte of one send is changed. */
#include <stdatomic.h>
#include <sys/socket.h>

#include "harness/hosts.h"

typedef struct {
    int rank, send; /* whose, and which */
    atomic_int sends;
    tutti_status_t statuses[2];
    char errors[2][1024];
} board_t;

static board_t *changing;

/* TLS writes with this call, and its last byte belongs to a binder or a tag. */
ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (!changing || changing->sends++ != changing->send)
        return sendto(fd, buf, n, flags, NULL, 0);

    char last = (char)(((const char *)buf)[n - 1] ^ 1);
    struct iovec pieces[] = {{(void *)buf, n - 1}, {&last, 1}};

    return sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = 2}, flags);
}

static void live(int rank, int size, void *argument)
{
    board_t *board = argument;
    int sum = rank + 1;

    (void)size;
    changing = rank == board->rank ? board : NULL;

    tutti_status_t status = tutti_init(NULL);
    for (int i = 0; i < 2 && status == TUTTI_OK; i++)
        status = tutti_allreduce(tutti_world(), &sum, &sum, 1, TUTTI_INT32, TUTTI_SUM);
    EXPECT(status != TUTTI_OK || sum == 6);
    board->statuses[rank] = status;
    snprintf(board->errors[rank], sizeof *board->errors, "%s", tutti_last_error());
    ranks_meet();
    if (tutti_world())
        tutti_finalize();
}

static bool names_the_change(const board_t *board, int rank)
{
    return board->statuses[rank] != TUTTI_OK && strstr(board->errors[rank], "were changed on");
}

/* If it is in the last message of tutti_init, the sender has a team, which the other then leaves.
 * And where both have dialled, the one that is turned away for it may be the first to speak. */
static bool is_right(const board_t *board, int rank)
{
    return board->statuses[rank] == TUTTI_OK || names_the_change(board, rank) ||
           strstr(board->errors[rank], "its connection with this process has failed before") ||
           (names_the_change(board, !rank) && strstr(board->errors[rank], "destroyed the team"));
}

TEST(changed_byte, leaves_the_result_right_or_is_named)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);
    int failures = 0, recoveries = 0;

    for (int rank = 0; rank < 2; rank++) {
        for (int place = 0;; place++) {
            board_t *board = scratch_shared(sizeof *board);

            *board = (board_t){rank, .send = place};
            run_ranks(2, live, board, .hosts = hosts, .placement = "01",
                      .environment = STRINGS("TUTTI_TLS=self,tcp", "TUTTI_TIMEOUT=10s",
                                             "TUTTI_TOKEN=a token of sixteen bytes"));
            if (board->sends <= place)
                break;
            for (int i = 0; i < 2; i++)
                EXPECT_THAT(is_right(board, i), "after send %d of rank %d, rank %d hears: %s",
                            place, rank, i, board->errors[i]);
            failures += board->statuses[0] != TUTTI_OK;
            recoveries += board->statuses[0] == TUTTI_OK;
        }
    }
    EXPECT(failures > 0 && recoveries > 0);
}
