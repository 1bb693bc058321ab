/* The module that links OpenSSL, so that libtutti need not. It is no component, and calls nothing
 * of the runtime's. Only net/tls includes this. */
#pragma once

#include <errno.h>

#include "net/stream.h"

/* The PSK's identity. The handshake covers it, so that no byte of it can be changed on the way. */
typedef struct {
    uint64_t protocol, in_clear;
    identity_t identity;
} psk_identity_t;

typedef struct ciphertext ciphertext_t;

typedef struct tls_session {
    /* Set by the runtime: by a client at once, and by a server after EINPROGRESS. */
    psk_identity_t identity;
    secret_t key;
    bool has_key;
    int refusal; /* in place of a key: an errno of `tls_alerts` */

    uint32_t proof; /* as in stream_t */

    /* The module's own. */
    struct ssl_st *ssl;
    int fd;
    int socket_error;   /* of the call under way */
    int failure;        /* after which nothing passes */
    uint64_t allowance; /* the bytes that it may yet receive */
    bool starved;       /* the last read has used up all whole records */
    bool muted;         /* what OpenSSL writes is dropped */
    ciphertext_t *input, *output;
    size_t blocked;    /* the plain bytes of a record that waits in OpenSSL, */
    size_t unreported; /* and of those that wait in `output`, or have left */
    uint32_t records;  /* written under the present key */
} tls_session_t;

/* A handshake takes some 300 bytes each way. OpenSSL would read a hello of 128 KiB from a stranger,
 * in one step and in records of one byte. */
enum { TLS_HANDSHAKE_BYTES_MAX = 4096 };

/* AES-GCM keeps its margin for 2^24.5 records (RFC 8446, 5.5), and OpenSSL does not count them. */
enum { TLS_RECORDS_PER_KEY = 1 << 23 };

/* The alerts of RFC 8446 by which a server says why it gives up. */
static const struct {
    int error;
    unsigned char alert;
} tls_alerts[] = {
    {EKEYREJECTED, 51}, /* decrypt_error */
    {EKEYREJECTED, 47}, /* illegal_parameter, which OpenSSL 3.0 sends in its place */
    {ENXIO, 115},       /* unknown_psk_identity */
    {EPROTO, 70},       /* protocol_version */
    {EPROTOTYPE, 71},   /* insufficient_security */
    {EUSERS, 42},       /* bad_certificate */
    {EREMOTEIO, 49},    /* access_denied */
    {EBADMSG, 20},      /* bad_record_mac */
    {ECONNRESET, 80},   /* internal_error, as for want of memory */
};

static inline unsigned char tls_alert_of(int error)
{
    size_t i = 0;

    while (i + 1 < sizeof tls_alerts / sizeof *tls_alerts && tls_alerts[i].error != error)
        i++;
    return tls_alerts[i].alert;
}

typedef struct {
    /* Returns the problem, or NULL. `on_cleanup` is called if the program ends OpenSSL. */
    const char *(*start)(void (*on_cleanup)(void));
    /* HKDF with SHA-256. */
    bool (*derive)(struct iovec key, struct iovec salt, struct iovec info, secret_t *secret);
    tls_session_t *(*create)(int fd, bool is_client);
    /* 0 when done, or else the errno. EINPROGRESS: a server has read `identity`. */
    int (*handshake)(tls_session_t *session);
    ssize_t (*read)(tls_session_t *session, void *buffer, size_t bytes);
    ssize_t (*write)(tls_session_t *session, const struct iovec *pieces, int count);
    bool (*has_input)(const tls_session_t *session);
    void (*destroy)(tls_session_t *session);
} tls_module_t;
