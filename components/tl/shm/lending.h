/* The sender's side of lending, and the operations of tutti_tl_lending_t on a shm_t. */
#pragma once

#include <tutti/tl.h>

#include "member.h"

/* A message among the slots that one reader may still hold. */
typedef struct {
    shm_member_t *reader;
    uint64_t number; /* of its cell */
    size_t start;
} slot_use_t;

/* A stretch of the slots that messages go round. */
typedef struct {
    size_t offset, bytes, next;
    slot_use_t *uses; /* a ring too, oldest first */
    uint32_t uses_begun, uses_ended;
} slot_ring_t;

typedef struct {
    unsigned cell_mask;

    /* The message between reserve and publish. */
    const int *readers;
    shm_member_t *first; /* of them */
    int reader_count;
    uint32_t position;
    _Alignas(16) unsigned char short_message[CELL_PAYLOAD];

    char *slots;
    size_t pingpong_bytes;
    slot_ring_t short_ring, long_ring;
    uint32_t use_mask;
    int creditor;
} shm_lending_t;

void *lending_reserve(void *context, const int *readers, int count, size_t bytes);
void lending_publish(void *context, uint64_t tag);
const void *lending_peek(void *context, int peer, size_t bytes, uint64_t *tag);
void lending_release(void *context, int peer);
int lending_creditor(void *context);
bool lending_returned(void *context, int peer);
bool lending_withdrawn(void *context, int peer);

/* single_copy.c */
bool single_copy_read(void *context, int peer, void *to, uint64_t address, size_t bytes);

/* yield.c */
bool yield_is_due(void *context, int peer, uint64_t place);

/* ipc.c */
tutti_status_t ipc_send(void *context, int peer, const void *message, size_t bytes, int descriptor);
tutti_status_t ipc_receive(void *context, int *peer, void *message, size_t bytes, int *descriptor);
