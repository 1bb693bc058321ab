/* Reads a member's own memory through the kernel, in one copy. */
#include <string.h>
#include <sys/uio.h>

#include "shm.h"

/* In another pid namespace, or once the member has died, its pid may be some other process's. So
 * the same call also reads the secret that only the member has at that address. */
bool single_copy_read(void *context, int peer, void *to, uint64_t address, size_t bytes)
{
    shm_member_t *member = ((shm_t *)context)->member_of[peer];
    uint64_t secret = ~member->address.secret;
    struct iovec here[] = {{&secret, sizeof secret}, {to, bytes}};
    struct iovec there[] = {{(void *)(uintptr_t)member->address.secret_at, sizeof secret},
                            {(void *)(uintptr_t)address, bytes}};

    if (member->is_unreadable)
        return false;

    ssize_t got = process_vm_readv((pid_t)member->address.pid, here, 2, there, 2, 0);
    if (secret != member->address.secret) {
        member->is_unreadable = true;
        tutti_log(TUTTI_LOG_INFO, "tl/shm cannot read rank %d's memory by process_vm_readv: %s",
                  peer, got < 0 ? strerror(errno) : "it is in another pid namespace");
        return false;
    }
    return (size_t)got == sizeof secret + bytes && !lending_withdrawn(context, peer);
}
