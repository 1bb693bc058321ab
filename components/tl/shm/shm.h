/* A context of tl/shm. segment.h shows what its members share. */
#pragma once

#include "fifo.h"
#include "lending.h"

typedef struct {
    shm_member_t **member_of; /* by peer; NULL for those elsewhere */
    shm_lending_t lending;
    shm_fifos_t fifos;

    shm_address_t address;
    int self, peers;
    shm_member_t *members;
    int member_count, self_member;
    size_t slot_bytes;
    void *segment;
    size_t segment_bytes;
    int listener, wakeup, ipc_socket;
    int ipc_error;  /* why that socket does not listen */
    int ipc_caller; /* accepted, and yet to send */
    uint32_t ipc_received;
} shm_t;

/* handshake.c */
tutti_status_t handshake_listen(shm_t *shm);
/* The first member hands a new segment to the others, which take it. Both give its descriptor. */
tutti_status_t handshake_give(shm_t *shm, int64_t deadline, int *segment);
tutti_status_t handshake_take(shm_t *shm, int64_t deadline, int *segment);

int wakeup_arm(void *context);

/* There is no fence between the caller's store and this load, since one would cost every message.
 * A member that fell asleep just then finds the store after its first, short sleep. */
static inline void wake(const shm_t *shm, const shm_member_t *member)
{
    if (__builtin_expect(atomic_load_explicit(&member->header->asleep, memory_order_relaxed), 0))
        wakeup_send(shm->wakeup, member);
}
