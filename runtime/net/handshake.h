/* The ways in which a stream can be authenticated, and their secrets. */
#pragma once

#include "net/stream.h"

tutti_status_t secret_create(secret_t *secret);

/* HKDF, which loads OpenSSL. The key and the nonce may be empty, and `job` NULL. */
tutti_status_t secret_derive(const void *key, size_t key_bytes, const char *job, const void *nonce,
                             size_t nonce_bytes, secret_t *secret);

/* Both ends prove the secret, as the pre-shared key of TLS 1.3. But where the kernel shows that
 * both ends of a Unix socket are one user's, they only compare it, and need no OpenSSL. */
auth_t auth_by_secret(secret_t secret);

/* Loads OpenSSL, which otherwise the first stream that needs it does, on whatever thread. After
 * this, a process that runs out of memory can still shake hands, and tell its peers. */
tutti_status_t handshake_prepare(void);

/* For either end of a Unix socket whose other end has no handshake: that must be this process's
 * user. Others are sent the text `rejection`. */
auth_t auth_by_user(const char *rejection);
