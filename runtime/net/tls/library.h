/* Loads OpenSSL's module, and keeps a fork and OpenSSL's end away from the threads that are in it.
 */
#pragma once

#include "net/tls/module.h"

/* Before each handshake, for which it also makes room. A failure has errno too: ENOMEM or the like
 * for a shortage, and otherwise ENOKEY. */
tutti_status_t tls_library_load(void);

/* The same, but it fails unless there is room in reserve for a later handshake. */
tutti_status_t tls_library_prepare(void);

/* Around every call of a module that has been loaded. No lock is taken in between. NULL, which
 * needs no leave, has errno ESHUTDOWN: the process is exiting, and has ended OpenSSL. */
const tls_module_t *tls_library_enter(void);
void tls_library_leave(void); /* keeps errno */
