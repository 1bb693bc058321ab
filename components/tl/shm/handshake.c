/* The sockets of tl/shm, all abstract: one over which the segment's descriptor is handed on, and
 * one that wakes a sleeping member. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm.h"

enum { HANDSHAKE = SOCK_SEQPACKET, WAKEUP = SOCK_DGRAM, PATIENCE_MS = 50 };

typedef struct {
    struct sockaddr_un address;
    socklen_t length;
} unix_address_t;

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} control_buffer_t;

/* Each type of socket has names of its own, so both take the same one. */
static unix_address_t unix_address_of(socket_name_t name)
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

    *descriptor = -1;
    if (bytes >= 0 && message.msg_controllen > 0 && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(descriptor, CMSG_DATA(&control.header), sizeof *descriptor);
    return bytes;
}

tutti_status_t handshake_listen(shm_t *shm)
{
    shm_address_t *address = &shm->address;

    address->user = geteuid();
    if (getentropy(&address->name, sizeof address->name) != 0 ||
        getentropy(&address->ipc_name, sizeof address->ipc_name) != 0 ||
        getentropy(&address->secret, sizeof address->secret) != 0 ||
        (shm->wakeup = open_socket(WAKEUP, address->name, bind)) < 0 ||
        (shm->listener = open_socket(HANDSHAKE, address->name, bind)) < 0 ||
        listen(shm->listener, MAX_MEMBERS) != 0)
        return tutti_fail_errno(errno, "cannot open a Unix socket");
    return TUTTI_OK;
}

static bool is_same_user(int connection)
{
    struct ucred peer;
    socklen_t length = sizeof peer;

    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           peer.uid == geteuid();
}

/* A member that does not get the segment finds that out itself, and goes without this transport. */
static tutti_status_t give_to(const shm_address_t *member, int segment, int64_t deadline)
{
    int connection = open_socket(HANDSHAKE, member->name, connect);
    struct iovec secret = {(void *)&member->secret, sizeof member->secret};

    if (connection < 0)
        return tutti_is_shortage(errno)
                   ? tutti_fail_errno(errno, "cannot hand out the shared memory")
                   : TUTTI_OK;
    /* The kernel limits how many descriptors one user has in flight. */
    while (is_same_user(connection) && send_with(connection, &secret, 1, segment) < 0 &&
           errno == ETOOMANYREFS && tutti_now() < deadline)
        poll(NULL, 0, 1);
    close(connection);
    return TUTTI_OK;
}

tutti_status_t handshake_give(shm_t *shm, int64_t deadline, int *segment)
{
    struct rlimit limit;

    /* Growing a file past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < shm->segment_bytes)
        return tutti_fail(TUTTI_ERR_SYSTEM, "%zu bytes of shared memory exceed `ulimit -f`",
                          shm->segment_bytes);
    *segment = memfd_create("tutti-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*segment < 0 || ftruncate(*segment, (off_t)shm->segment_bytes) != 0 ||
        fcntl(*segment, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return tutti_fail_errno(errno, "cannot make %zu bytes of shared memory",
                                shm->segment_bytes);

    tutti_status_t status = TUTTI_OK;
    for (int i = 1; status == TUTTI_OK && i < shm->member_count; i++)
        status = give_to(&shm->members[i].address, *segment, deadline);
    return status;
}

/* Gives the descriptor that comes with the right secret, or -1. The kernel drops one for which the
 * process has no room. */
static tutti_status_t receive_segment(const shm_t *shm, int connection, int64_t deadline,
                                      int *segment)
{
    uint64_t secret = 0;
    struct iovec body = {&secret, sizeof secret};

    while (receive_with(connection, &body, 1, segment) < 0) {
        if (errno != EAGAIN || tutti_now() >= deadline)
            return TUTTI_OK;
        poll(&(struct pollfd){connection, POLLIN, 0}, 1, PATIENCE_MS);
    }
    if (secret == shm->address.secret)
        return *segment >= 0 ? TUTTI_OK : tutti_fail_errno(EMFILE, "cannot take the shared memory");
    if (*segment >= 0)
        close(*segment);
    *segment = -1;
    return TUTTI_OK;
}

/* The first member listens until it has served everyone, so if it does not, nothing more comes.
 * Where there is no descriptor to ask with, the next accept says so. */
static bool may_still_give(const shm_t *shm)
{
    int probe = open_socket(HANDSHAKE, shm->members[0].address.name, connect);

    if (probe < 0)
        return errno == EAGAIN || tutti_is_shortage(errno);
    close(probe);
    return true;
}

tutti_status_t handshake_take(shm_t *shm, int64_t deadline, int *segment)
{
    *segment = -1;
    for (bool may_come = true;;) {
        for (int connection; (connection = accept4(shm->listener, NULL, NULL,
                                                   SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;) {
            tutti_status_t status = is_same_user(connection)
                                        ? receive_segment(shm, connection, deadline, segment)
                                        : TUTTI_OK;

            close(connection);
            if (status != TUTTI_OK || *segment >= 0)
                return status;
        }
        if (tutti_is_shortage(errno))
            return tutti_fail_errno(errno, "cannot take the shared memory");
        if (!may_come || tutti_now() >= deadline)
            return tutti_fail(may_come ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_SYSTEM,
                              "rank %d handed over no shared memory", shm->members[0].peer);
        if (poll(&(struct pollfd){shm->listener, POLLIN, 0}, 1, PATIENCE_MS) <= 0)
            may_come = may_still_give(shm);
    }
}

int wakeup_arm(void *context)
{
    shm_t *shm = context;
    char byte;

    while (recv(shm->wakeup, &byte, sizeof byte, 0) >= 0)
        continue;
    atomic_store(&shm->members[shm->self_member].header->asleep, 1);
    return shm->wakeup;
}

/* A wakeup counts against its sender's buffer until it is read, and a few hundred fill that. One
 * that fails even from a fresh socket is for a member that is gone, or wakes when its sleep runs
 * out. */
void wakeup_send(const shm_t *shm, const shm_member_t *member)
{
    if (!atomic_exchange(&member->header->asleep, 0))
        return;

    unix_address_t target = unix_address_of(member->address.name);
    if (sendto(shm->wakeup, "", 1, MSG_NOSIGNAL, (struct sockaddr *)&target.address,
               target.length) >= 0 ||
        errno != EAGAIN)
        return;

    int fresh = open_socket(WAKEUP, member->address.name, connect);
    if (fresh >= 0) {
        send(fresh, "", 1, MSG_NOSIGNAL);
        close(fresh);
    }
}
