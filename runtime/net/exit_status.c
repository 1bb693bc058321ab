/* A process's status is in /proc until its parent reaps it, and from then on in its pidfd. Before
 * Linux 6.16 a socket gives no pidfd by then, so a quick parent leaves the status unknown. */
#include "net/exit_status.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* From the kernel's ABI, since the headers may be older than the kernel. */
typedef struct {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
} process_info_t;

enum { PEER_PIDFD = 77, INFO_EXIT = 0x8, EXIT_CODE_FIELD = 52 };

#define GET_PROCESS_INFO _IOWR(0xFF, 11, process_info_t)

static int unreaped_status(int fd)
{
    struct ucred peer = {0};
    char text[2048];

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    snprintf(text, sizeof text, "/proc/%d/stat", (int)peer.pid);

    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;

    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';

    const char *field = strrchr(text, ')'); /* the end of the second, the name */
    for (int number = 2; field && number < EXIT_CODE_FIELD; number++)
        field = strchr(field + 1, ' ');
    return field ? (int)strtol(field, NULL, 10) : -1;
}

int stream_peer_exit_status(const stream_t *stream)
{
    int fd = stream_descriptor(stream);
    process_info_t info = {.mask = INFO_EXIT};
    int status = unreaped_status(fd);
    int process;

    if (getsockopt(fd, SOL_SOCKET, PEER_PIDFD, &process, &(socklen_t){sizeof process}) != 0)
        return status;
    if (ioctl(process, GET_PROCESS_INFO, &info) == 0 && (info.mask & INFO_EXIT))
        status = info.exit_code;
    close(process);
    return status;
}
