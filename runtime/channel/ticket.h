/* What a tutti_ticket_t holds. It may travel in the open, so none of that is secret. */
#pragma once

#include <tutti/channel.h>

#include "base/hash.h"
#include "base/report.h"
#include "key/key.h"
#include "net/link.h"
#include "settings/core_settings.h"

/* The first term of the checksum, and so also the protocol's version. */
#define TICKET_SEED UINT64_C(0x7475747469630005)

typedef struct {
    candidates_t candidates;
    secret_t nonce;
    uint64_t loopback_key, listener;
    int64_t device;
    uint64_t zeros[2], checksum;
} ticket_fields_t;

_Static_assert(sizeof(ticket_fields_t) == sizeof(tutti_ticket_t), "a ticket has no padding");

static inline uint64_t ticket_checksum(const ticket_fields_t *fields)
{
    return hash_bytes(TICKET_SEED, fields, offsetof(ticket_fields_t, checksum));
}

address_t ticket_local_address(const secret_t *nonce);

tutti_status_t ticket_open_credentials(const core_settings_t *settings, const secret_t *nonce,
                                       credentials_t *credentials);

/* Sets the dialer's addresses and its auth, which needs `credentials` to stay. */
tutti_status_t ticket_open_dialer(const core_settings_t *settings, const ticket_fields_t *fields,
                                  credentials_t *credentials, dialer_t *dialer);
