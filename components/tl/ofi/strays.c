/* The TCP provider never closes a connection that it has accepted, but whose request it has not
 * read when its endpoint closes. Such a socket is then the only one left in the provider's epoll
 * sets. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ofi.h"

struct stray {
    stray_t *next;
    int descriptor;
    ino_t inode;
};

/* Once it is closed, its number may go to any other thread. */
static bool is_open(const stray_t *stray)
{
    struct stat file;

    return fstat(stray->descriptor, &file) == 0 && file.st_ino == stray->inode;
}

/* proc(5) has the format. The kernel lets no set contain itself, and lists no members for a
 * descriptor that is not a set. */
void strays_find(int set, stray_t **strays)
{
    char line[256];

    snprintf(line, sizeof line, "/proc/thread-self/fdinfo/%d", set);

    FILE *members = fopen(line, "re");
    while (members && fgets(line, sizeof line, members)) {
        const char *inode = strstr(line, " ino:");
        int family;

        if (strncmp(line, "tfd:", strlen("tfd:")) != 0 || !inode)
            continue;

        stray_t member = {*strays, (int)strtol(line + strlen("tfd:"), NULL, 10),
                          strtoul(inode + strlen(" ino:"), NULL, 16)};
        stray_t *kept;
        if (!is_open(&member))
            continue;
        if (getsockopt(member.descriptor, SOL_SOCKET, SO_DOMAIN, &family,
                       &(socklen_t){sizeof family}) != 0)
            strays_find(member.descriptor, strays);
        else if (family != AF_UNIX && (kept = malloc(sizeof *kept)))
            *(*strays = kept) = member;
    }
    if (members)
        fclose(members);
}

void strays_close(stray_t *strays)
{
    for (stray_t *stray; (stray = strays); free(stray)) {
        strays = stray->next;
        if (is_open(stray))
            close(stray->descriptor);
    }
}
