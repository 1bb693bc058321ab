/* The ways in which a stream can be authenticated. */
#pragma once

#include "net/stream.h"

tutti_status_t secret_create(secret_t *secret);
secret_t secret_from_text(const char *token, const char *job); /* either may be NULL */

/* The client presents the secret. The server only compares a stranger's bytes, and keeps none. */
auth_t auth_by_secret(secret_t secret);

/* For the server of a Unix socket, whose client sends nothing: it must be this process's user.
 * Others are sent the text `rejection`. */
auth_t auth_by_user(const char *rejection);
