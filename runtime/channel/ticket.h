/* What a tutti_ticket_t holds. */
#pragma once

#include <tutti/channel.h>

#include "base/hash.h"
#include "net/stream.h"

/* The first term of the checksum, and so also the protocol's version. */
#define TICKET_SEED UINT64_C(0x7475747469630003)

typedef struct {
    address_t address;
    secret_t secret;
    uint64_t loopback_key, listener;
    int64_t device;
    uint64_t zeros[2], checksum;
} ticket_fields_t;

_Static_assert(sizeof(ticket_fields_t) == sizeof(tutti_ticket_t), "a ticket has no padding");

static inline uint64_t ticket_checksum(const ticket_fields_t *fields)
{
    return hash_bytes(TICKET_SEED, fields, offsetof(ticket_fields_t, checksum));
}
