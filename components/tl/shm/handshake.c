/* Hands the segment's descriptor from a host's first member to the others. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm.h"

enum { HANDSHAKE = SOCK_SEQPACKET, PATIENCE_MS = 50 };

tutti_status_t handshake_listen(shm_t *shm)
{
    shm_address_t *address = &shm->address;

    address->user = geteuid();
    address->pid = (uint64_t)getpid();
    address->secret_at = (uintptr_t)&address->secret;
    if (getentropy(&address->name, sizeof address->name) != 0 ||
        getentropy(&address->ipc_name, sizeof address->ipc_name) != 0 ||
        getentropy(&address->secret, sizeof address->secret) != 0 ||
        (shm->wakeup = open_socket(SOCK_DGRAM, address->name, bind)) < 0 ||
        (shm->listener = open_socket(HANDSHAKE, address->name, bind)) < 0 ||
        listen(shm->listener, MAX_MEMBERS) != 0)
        return tutti_fail_errno(errno, "cannot open a Unix socket");
    return TUTTI_OK;
}

/* A member that does not get the segment finds that out itself, and goes without this transport. */
static tutti_status_t give_to(const shm_address_t *member, int segment, int64_t deadline)
{
    struct iovec secret = {(void *)&member->secret, sizeof member->secret};
    int connection;

    /* Anybody can fill the member's queue, which it empties. */
    while ((connection = open_socket(HANDSHAKE, member->name, connect)) < 0 && errno == EAGAIN &&
           tutti_now() < deadline)
        poll(NULL, 0, 1);
    if (connection < 0)
        return tutti_is_shortage(errno)
                   ? tutti_fail_errno(errno, "cannot hand out the shared memory")
                   : TUTTI_OK;
    /* The kernel limits how many descriptors one user has in flight. */
    while (tutti_is_own_user(connection) && send_with(connection, &secret, 1, segment) < 0 &&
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
            tutti_status_t status = tutti_is_own_user(connection)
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
