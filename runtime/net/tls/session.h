/* A stream that goes by TLS. Only runtime/net includes this. */
#pragma once

#include "net/stream.h"

/* The version of all that streams carry, in a word that shows the host's byte order. */
#define STREAM_PROTOCOL ((uint64_t)0x032b6f7474757400)

enum { TLS_FIRST_BYTE = 22 }; /* of a client */

/* Turns the stream over to TLS, and takes the handshake's first step. */
bool tls_begin(stream_t *stream);

/* Tells a client of `error` without OpenSSL. Returns false, with that errno. */
bool tls_refuse(stream_t *stream, int error);

/* What a server of `auth` demands of this client. Returns 0, or the errno of its refusal. */
int auth_find(const auth_t *auth, const identity_t *identity, bool in_clear, auth_t *found);
