/* Notes, which may carry a descriptor, as datagrams. A counter in the reader's header says when its
 * socket is worth reading. A job that passes no notes never opens one. */
#include <errno.h>
#include <unistd.h>

#include "shm.h"

typedef struct {
    uint64_t secret; /* the reader's */
    int32_t sender, has_descriptor;
} envelope_t;

/* A datagram counts against its sender's buffer until it is read, so each gets a fresh socket, and
 * a peer that does not read holds up no note to another. */
tutti_status_t mailbox_tell(void *context, int peer, const void *note, size_t bytes, int descriptor)
{
    shm_t *shm = context;
    const member_t *reader = shm->member_of[peer];
    envelope_t envelope = {reader->address.secret, shm->self, descriptor >= 0};
    struct iovec parts[] = {{&envelope, sizeof envelope}, {(void *)note, bytes}};
    int sender = open_socket(SOCK_DGRAM, reader->address.mailbox, connect);
    int reason = sender < 0 || send_with(sender, parts, 2, descriptor) < 0 ? errno : 0;

    if (sender >= 0)
        close(sender);
    atomic_fetch_add(&reader->header->notes, 1);
    wake(shm, reader);
    if (reason == 0 || reason == ECONNREFUSED)
        return TUTTI_OK;
    if (reason == EAGAIN || reason == ETOOMANYREFS)
        return TUTTI_IN_PROGRESS;
    return tutti_fail_errno(reason, "cannot pass a note to rank %d", peer);
}

static bool is_from_member(const shm_t *shm, const envelope_t *envelope)
{
    return envelope->secret == shm->address.secret &&
           (unsigned)envelope->sender < (unsigned)shm->peers && shm->member_of[envelope->sender];
}

tutti_status_t mailbox_hear(void *context, int *peer, void *note, size_t bytes, int *descriptor)
{
    shm_t *shm = context;
    uint32_t announced = atomic_load(&shm->members[shm->self_member].header->notes);
    envelope_t envelope;
    struct iovec parts[] = {{&envelope, sizeof envelope}, {note, bytes}};

    if (shm->mailbox < 0 &&
        (shm->mailbox = open_socket(SOCK_DGRAM, shm->address.mailbox, bind)) < 0)
        return tutti_fail_errno(errno, "cannot open a Unix socket");
    while (announced != shm->notes_heard) {
        ssize_t length = receive_with(shm->mailbox, parts, 2, descriptor);

        if (length < 0 && errno != EAGAIN)
            return tutti_fail_errno(errno, "cannot read a note");
        if (length == (ssize_t)(sizeof envelope + bytes) && is_from_member(shm, &envelope)) {
            *peer = envelope.sender;
            return envelope.has_descriptor && *descriptor < 0
                       ? tutti_fail_errno(EMFILE, "cannot take a descriptor from rank %d", *peer)
                       : TUTTI_OK;
        }
        if (*descriptor >= 0)
            close(*descriptor);
        if (length < 0)
            shm->notes_heard = announced;
    }
    return TUTTI_IN_PROGRESS;
}
