/* Asks a running process about its teams, over the socket that its control thread listens on. */
#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <tutti/component.h>
#include <unistd.h>

#include "trace.h"

typedef struct {
    int pid, own_pid;     /* as we see it, and as it sees itself */
    bool stopped, nested; /* nested: in a PID namespace below ours */
    int socket;
    double timeout;
    int64_t deadline;
    bool late;
} target_t;

/* Each of these returns NULL, or what is wrong. */

static const char *inspect(target_t *target)
{
    FILE *status = fopen(phrase("/proc/%d/status", target->pid), "re");
    char *line = NULL;
    size_t room = 0;

    if (!status)
        return errno == ENOENT ? "there is no such process" : strerror(errno);
    while (getline(&line, &room, status) > 0) {
        const char *last_tab = strrchr(line, '\t');

        target->stopped |= strncasecmp(line, "State:\tT", strlen("State:\tT")) == 0;
        if (last_tab && strncmp(line, "NSpid:", strlen("NSpid:")) == 0) {
            target->own_pid = (int)strtol(last_tab, NULL, 10);
            target->nested = last_tab != strchr(line, '\t');
        }
    }
    free(line);
    fclose(status);
    return NULL;
}

static const char *silence(const target_t *target)
{
    if (target->stopped)
        return "it is stopped, and cannot answer; ask another of the job's processes, or continue "
               "this one with `kill -CONT`";
    return phrase("it has not answered within %g s; ask another of the job's processes",
                  target->timeout);
}

static const char *check_listener(const target_t *target)
{
    struct ucred listener;
    socklen_t length = sizeof listener;

    if (getsockopt(target->socket, SOL_SOCKET, SO_PEERCRED, &listener, &length) != 0)
        return strerror(errno);
    if (listener.pid != target->pid)
        return phrase("its socket is held by another process, %d, whose answer cannot be trusted",
                      (int)listener.pid);
    return NULL;
}

static const char *reach(target_t *target)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval limit = {.tv_sec = (time_t)ceil(target->timeout)};
    struct stat space;

    /* Not everyone may look at a process's namespace, but anyone may look at their own. */
    if (stat(target->nested ? phrase("/proc/%d/ns/pid", target->pid) : "/proc/self/ns/pid",
             &space) != 0)
        return phrase("%s; only its own user may ask it", strerror(errno));

    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tutti-trace-%ju-%d",
                          (uintmax_t)space.st_ino, target->own_pid);
    target->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (target->socket < 0 ||
        setsockopt(target->socket, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0)
        return strerror(errno);
    if (TEMP_FAILURE_RETRY(connect(target->socket, (struct sockaddr *)&address,
                                   offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0)
        return check_listener(target);
    if (errno == ECONNREFUSED)
        return "it has no team of Tutti's. Name one of the ranks, not their launcher; if they have "
               "a network namespace of their own, as in a container, ask from inside it";
    return errno == EAGAIN ? silence(target) : strerror(errno);
}

static size_t receive(void *buffer, size_t room, void *context)
{
    target_t *target = context;
    struct pollfd readable = {.fd = target->socket, .events = POLLIN};

    for (int64_t left; (left = target->deadline - tutti_now()) > 0;) {
        if (poll(&readable, 1, (int)(left / 1000000) + 1) > 0) {
            ssize_t got = TEMP_FAILURE_RETRY(read(target->socket, buffer, room));

            return got < 0 ? 0 : (size_t)got;
        }
    }
    target->late = true;
    return 0;
}

json_t *ask_process(int pid, double timeout, const char **problem)
{
    target_t target = {.pid = pid,
                       .own_pid = pid,
                       .socket = -1,
                       .timeout = timeout,
                       .deadline = tutti_now() + (int64_t)(timeout * 1e9)};
    json_t *answer = NULL;

    *problem = inspect(&target) ?: reach(&target) ?: target.stopped ? silence(&target) : NULL;
    if (!*problem && !(answer = document_load(receive, &target, problem))) {
        inspect(&target);
        *problem = target.late ? silence(&target) : phrase("its answer is unusable: %s", *problem);
    }
    if (target.socket >= 0)
        close(target.socket);
    return answer;
}
