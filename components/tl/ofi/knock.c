/* The TCP providers never report a refused connection: they say FI_EAGAIN and try again, for ever.
 * So when a send has waited a while, a connection of our own finds out whether anybody listens. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "ofi.h"

#define FIRST_KNOCK_NS INT64_C(200000000)
#define NEXT_KNOCK_NS INT64_C(2000000000)

/* Each gives an errno value, which is EINPROGRESS until the answer is in. */
static int begin(knock_t *knock, const void *name, size_t bytes)
{
    struct sockaddr_storage address = {0};

    memcpy(&address, name, MIN(bytes, sizeof address));
    knock->socket = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    knock->open = knock->socket >= 0;
    return knock->open && connect(knock->socket, (struct sockaddr *)&address, sizeof address) == 0
               ? 0
               : errno;
}

static int answer(const knock_t *knock)
{
    int error = EINPROGRESS;

    if (poll(&(struct pollfd){knock->socket, POLLOUT, 0}, 1, 0) == 1)
        getsockopt(knock->socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error;
}

void knock_end(knock_t *knock)
{
    if (knock->open)
        close(knock->socket);
    *knock = (knock_t){0};
}

int knock_again(knock_t *knock, const void *name, size_t bytes)
{
    int64_t now = tutti_now();

    if (knock->due == 0)
        knock->due = now + FIRST_KNOCK_NS;
    if (now < knock->due)
        return -FI_EAGAIN;

    int error = knock->open ? answer(knock) : begin(knock, name, bytes);
    if (error != EINPROGRESS) {
        knock_end(knock);
        knock->due = now + NEXT_KNOCK_NS;
    }
    return error == ECONNREFUSED || error == EHOSTUNREACH || error == ENETUNREACH ? -error
                                                                                  : -FI_EAGAIN;
}
