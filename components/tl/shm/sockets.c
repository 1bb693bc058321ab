/* Opens named sockets, and passes descriptors over them. */
#include "sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} control_buffer_t;

unix_address_t unix_address_of(socket_name_t name)
{
    unix_address_t target = {.address.sun_family = AF_UNIX};
    int length = snprintf(target.address.sun_path + 1, sizeof target.address.sun_path - 1,
                          "tutti-shm-%016" PRIx64 "%016" PRIx64, name.random[0], name.random[1]);

    target.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return target;
}

int open_socket(int type, socket_name_t name,
                int (*attach)(int, __CONST_SOCKADDR_ARG, socklen_t length))
{
    unix_address_t target = unix_address_of(name);
    int descriptor = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (descriptor >= 0 && attach(descriptor, (struct sockaddr *)&target.address, target.length)) {
        int reason = errno;

        close(descriptor);
        errno = reason;
        return -1;
    }
    return descriptor;
}

ssize_t send_with(int socket, struct iovec *parts, size_t count, int descriptor)
{
    control_buffer_t control = {.header = {.cmsg_len = CMSG_LEN(sizeof descriptor),
                                           .cmsg_level = SOL_SOCKET,
                                           .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = count,
                             .msg_control = &control,
                             .msg_controllen = descriptor >= 0 ? sizeof control : 0};

    memcpy(CMSG_DATA(&control.header), &descriptor, sizeof descriptor);
    return sendmsg(socket, &message, MSG_NOSIGNAL);
}

/* There is room for one descriptor only; the kernel closes any more. */
ssize_t receive_with(int socket, struct iovec *parts, size_t count, int *descriptor)
{
    control_buffer_t control = {0};
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = count,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof *descriptor)};
    ssize_t bytes = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);

    /* Linux looks at the queue and then for a close, so it may give an end ahead of a message that
     * came in between. A second end is true. */
    if (bytes == 0) {
        message.msg_controllen = CMSG_LEN(sizeof *descriptor);
        bytes = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    }
    *descriptor = -1;
    if (bytes >= 0 && message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    return bytes;
}
