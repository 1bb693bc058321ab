/* Inside the module: the bytes between a session and its socket. */
#pragma once

#include <openssl/ssl.h>

#include "net/tls/module.h"

bool records_start(void);

/* Gives the session's `ssl` its socket. A failed attach needs no detach. */
bool records_attach(tls_session_t *session);
void records_detach(tls_session_t *session);

/* Before each call of OpenSSL's that may use the socket. */
void records_begin_call(tls_session_t *session);

/* Empties the thread's queue of errors. Returns 0 for none, ERR_R_MALLOC_FAILURE, the first SSL_R_
 * reason, or else ERR_R_INTERNAL_ERROR, which a failed allocation often gives too. */
int records_take_reason(void);

ssize_t records_read(tls_session_t *session, void *buffer, size_t bytes);
ssize_t records_write(tls_session_t *session, const struct iovec *pieces, int count);
bool records_have_input(const tls_session_t *session);
