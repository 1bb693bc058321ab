/* Takes the control thread's callers. One for which there is no room is told so, since it would
 * take silence for a stopped process, and a closed connection for a dead one. */
#include "health/listeners.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/report.h"

static bool hold_spare(listeners_t *listeners)
{
    if (listeners->spare < 0)
        listeners->spare = eventfd(0, EFD_CLOEXEC);
    return listeners->spare >= 0;
}

/* If the name is taken, the job runs all the same, and only `tutti trace --pid` fails. */
tutti_status_t listeners_open(listeners_t *listeners)
{
    struct stat namespace = {0};
    char name[ADDRESS_NAME_MAX];

    stat("/proc/self/ns/pid", &namespace);
    snprintf(name, sizeof name, "tutti-trace-%ju-%d", (uintmax_t) namespace.st_ino, (int)getpid());

    address_t address = address_unix(name);
    *listeners = (listeners_t){.visitors = socket_listen(&address), .spare = -1};
    return hold_spare(listeners) ? TUTTI_OK
                                 : tutti_fail_errno(errno, "cannot start the control thread");
}

tutti_status_t listeners_add_door(listeners_t *listeners, int which, const secret_t *secret,
                                  address_t *address)
{
    int listener = socket_listen(address), error = errno;

    if (listener < 0)
        return tutti_fail_errno(error, "cannot listen for control messages on %s",
                                address_text(address).text);
    return door_open(secret, &listener, 1, &listeners->doors[which]);
}

void listeners_close(listeners_t *listeners, bool in_child)
{
    for (int i = 0; i < DOORS; i++)
        (in_child ? door_abandon : door_close)(listeners->doors[i]);
    if (listeners->visitors >= 0)
        close(listeners->visitors);
    if (listeners->spare >= 0)
        close(listeners->spare);
}

int listeners_descriptor(const listeners_t *listeners, int which, int64_t now)
{
    if (now < listeners->paused_until)
        return -1;
    if (which == VISITORS)
        return listeners->visitors;
    return listeners->doors[which] ? door_descriptor(listeners->doors[which]) : -1;
}

static void turn_away(int fd, int error)
{
    struct {
        frame_t envelope;
        shortage_t shortage;
    } message = {{.type = CONTROL_NO_ROOM, .bytes = sizeof(shortage_t)},
                 shortage_of(error, "cannot accept a connection")};

    socket_write(fd, &message, sizeof message, 0);
    close(fd);
}

static connection_t *admit(listeners_t *listeners, door_t *door, int64_t now)
{
    connection_t *connection = NULL;
    int fd;
    tutti_status_t status = door_admit(door, &fd);

    if (status != TUTTI_OK && listeners->spare >= 0) {
        close(listeners->spare);
        listeners->spare = -1;
        status = door_admit(door, &fd);
    }
    if (status != TUTTI_OK) {
        log_warn_once("the control thread keeps a peer waiting: %s", tutti_last_error());
        listeners->paused_until = now + SHORTAGE_PAUSE;
    }
    if (fd >= 0 && !hold_spare(listeners))
        turn_away(fd, errno);
    else if (fd >= 0 && !(connection = connection_create(fd)))
        turn_away(fd, ENOMEM);
    hold_spare(listeners);
    return connection;
}

static connection_t *receive_visitor(listeners_t *listeners, int64_t now)
{
    static const char refusal[] = "{\"error\": \"only the process's own user may ask\"}\n";
    int fd = socket_accept(listeners->visitors);
    connection_t *connection = NULL;
    struct ucred visitor;

    if (fd < 0) {
        listeners->paused_until = errno == EAGAIN ? 0 : now + SHORTAGE_PAUSE;
        return NULL;
    }
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &visitor, &(socklen_t){sizeof visitor}) == 0 &&
        visitor.uid == geteuid())
        connection = connection_create(fd);
    else
        socket_write(fd, refusal, strlen(refusal), 0);
    if (!connection)
        close(fd);
    return connection;
}

connection_t *listeners_accept(listeners_t *listeners, int which, int64_t now)
{
    return which == VISITORS ? receive_visitor(listeners, now)
                             : admit(listeners, listeners->doors[which], now);
}
