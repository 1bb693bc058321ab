/* Connects to a peer's listener without blocking, and at long intervals. */
#include "connect_check.h"

#include <errno.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#define FIRST_CHECK_NS INT64_C(200000000)
#define NEXT_CHECK_NS INT64_C(2000000000)

/* Each gives an errno value, which is EINPROGRESS until the answer is in. */
static int begin(connect_check_t *check, const void *name, size_t bytes)
{
    struct sockaddr_storage address = {0};

    memcpy(&address, name, MIN(bytes, sizeof address));
    check->socket = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    check->open = check->socket >= 0;
    return check->open && connect(check->socket, (struct sockaddr *)&address, sizeof address) == 0
               ? 0
               : errno;
}

static int result_of(const connect_check_t *check)
{
    int error = EINPROGRESS;

    if (poll(&(struct pollfd){check->socket, POLLOUT, 0}, 1, 0) == 1)
        getsockopt(check->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

void connect_check_end(connect_check_t *check)
{
    if (check->open)
        close(check->socket);
    *check = (connect_check_t){0};
}

int connect_check_poll(connect_check_t *check, const void *name, size_t bytes)
{
    int64_t now = tutti_now();

    if (check->due == 0)
        check->due = now + FIRST_CHECK_NS;
    if (now < check->due)
        return -FI_EAGAIN;

    int error = check->open ? result_of(check) : begin(check, name, bytes);
    if (error != EINPROGRESS) {
        connect_check_end(check);
        check->due = now + NEXT_CHECK_NS;
    }
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH ? -error
                                                                                  : -FI_EAGAIN;
}
