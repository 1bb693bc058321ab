/* Finds the members of epoll sets, through /proc. */
#include "leaked_sockets.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct leaked_socket {
    leaked_socket_t *next;
    int descriptor;
    ino_t inode;
};

/* Once it is closed, its number may go to any other thread. */
static bool is_open(const leaked_socket_t *leaked_socket)
{
    struct stat file;

    return fstat(leaked_socket->descriptor, &file) == 0 && file.st_ino == leaked_socket->inode;
}

/* proc(5) has the format. The kernel lets no set contain itself, and lists no members for a
 * descriptor that is not a set. */
void leaked_sockets_find(int set, leaked_socket_t **sockets)
{
    char line[256];

    snprintf(line, sizeof line, "/proc/thread-self/fdinfo/%d", set);

    FILE *members = fopen(line, "re");
    while (members && fgets(line, sizeof line, members)) {
        const char *inode = strstr(line, " ino:");
        int family;

        if (strncmp(line, "tfd:", strlen("tfd:")) != 0 || !inode)
            continue;

        leaked_socket_t member = {*sockets, (int)strtol(line + strlen("tfd:"), NULL, 10),
                                  strtoul(inode + strlen(" ino:"), NULL, 16)};
        leaked_socket_t *kept;
        if (!is_open(&member))
            continue;
        if (getsockopt(member.descriptor, SOL_SOCKET, SO_DOMAIN, &family,
                       &(socklen_t){sizeof family}) != 0)
            leaked_sockets_find(member.descriptor, sockets);
        else if (family != AF_UNIX && (kept = malloc(sizeof *kept)))
            *(*sockets = kept) = member;
    }
    if (members)
        fclose(members);
}

void leaked_sockets_close(leaked_socket_t *sockets)
{
    for (leaked_socket_t *leaked_socket; (leaked_socket = sockets); free(leaked_socket)) {
        sockets = leaked_socket->next;
        if (is_open(leaked_socket))
            close(leaked_socket->descriptor);
    }
}
