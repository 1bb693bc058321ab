/* From a ticket's nonce to the key, and to the socket that the senders of its host take. */
#include "channel/ticket.h"

#include <inttypes.h>
#include <stdio.h>
#include <tutti/tl.h>

address_t ticket_local_address(const secret_t *nonce)
{
    char name[ADDRESS_NAME_MAX];

    snprintf(name, sizeof name, "tutti-channels-%016" PRIx64, hash_bytes(0, nonce, sizeof *nonce));
    return address_unix(name);
}

/* The processes of one job may have unlike launchers, or none, so the key is the user's. */
tutti_status_t ticket_open_credentials(const core_settings_t *settings, const secret_t *nonce,
                                       credentials_t *credentials)
{
    key_options_t key = key_options_of_user(
        (key_options_t){settings->token, settings->token_file, settings->trust_network},
        settings->launcher);
    key_scope_t scope = {.nonce = *nonce};

    key_scope_name(&scope, "channels", settings->job);
    return credentials_open(credentials, &key, &scope, true);
}

tutti_status_t ticket_open_dialer(const core_settings_t *settings, const ticket_fields_t *fields,
                                  credentials_t *credentials, dialer_t *dialer)
{
    TRY(ticket_open_credentials(settings, &fields->nonce, credentials));
    dialer->auth = credentials->auth;
    if (fields->loopback_key == tutti_loopback_key())
        dialer->address = ticket_local_address(&fields->nonce);
    else
        dialer->candidates = fields->candidates;
    return TUTTI_OK;
}
