/* The module's setup and handshake: TLS 1.3 with an external PSK and X25519, and nothing else. */
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <string.h>

#include "net/tls/records.h"

/* A library context of its own has none of the providers that a program or openssl.cnf chose. */
static OSSL_LIB_CTX *library;
static SSL_CTX *context;

/* ---- The key ---- */

static SSL_SESSION *key_of(SSL *ssl)
{
    static const unsigned char aes_128_gcm_sha256[] = {0x13, 0x01};
    const tls_session_t *session = SSL_get_app_data(ssl);
    SSL_SESSION *key = SSL_SESSION_new();

    if (key && SSL_SESSION_set1_master_key(key, session->key.bytes, sizeof session->key) &&
        SSL_SESSION_set_cipher(key, SSL_CIPHER_find(ssl, aes_128_gcm_sha256)) &&
        SSL_SESSION_set_protocol_version(key, TLS1_3_VERSION))
        return key;
    SSL_SESSION_free(key);
    return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const unsigned char **identity, size_t *bytes,
                     SSL_SESSION **key)
{
    const tls_session_t *session = SSL_get_app_data(ssl);

    (void)digest;
    *identity = (const unsigned char *)&session->identity;
    *bytes = sizeof session->identity;
    return (*key = key_of(ssl)) != NULL;
}

static int find_key(SSL *ssl, const unsigned char *identity, size_t bytes, SSL_SESSION **key)
{
    const tls_session_t *session = SSL_get_app_data(ssl);

    return session->has_key && bytes == sizeof session->identity &&
           memcmp(identity, &session->identity, bytes) == 0 && (*key = key_of(ssl)) != NULL;
}

/* Pauses the handshake, so that the runtime looks the key up outside OpenSSL. */
static int on_hello(SSL *ssl, int *alert, void *unused)
{
    enum { LENGTHS = 4 }; /* of the list, and of its first identity */
    tls_session_t *session = SSL_get_app_data(ssl);
    const unsigned char *offer;
    size_t bytes;

    (void)unused;
    if (session->has_key)
        return SSL_CLIENT_HELLO_SUCCESS;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_psk, &offer, &bytes) ||
        bytes < LENGTHS + sizeof session->identity)
        session->refusal = EPROTO;
    if (session->refusal != 0) {
        *alert = tls_alert_of(session->refusal);
        return SSL_CLIENT_HELLO_ERROR;
    }
    memcpy(&session->identity, offer + LENGTHS, sizeof session->identity);
    return SSL_CLIENT_HELLO_RETRY;
}

static int refuse_certificate(X509_STORE_CTX *certificates, void *unused)
{
    (void)certificates, (void)unused;
    return 0;
}

/* ---- Starting ---- */

/* openssl.cnf has had its say in a new context, so all that it can change is set here. */
static bool configure(void)
{
    SSL_CTX_clear_options(context, UINT64_MAX);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_cert_verify_callback(context, refuse_certificate, NULL);
    SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
    SSL_CTX_set_psk_use_session_callback(context, offer_key);
    SSL_CTX_set_psk_find_session_callback(context, find_key);
    return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) &&
           SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") &&
           SSL_CTX_set1_groups_list(context, "X25519") &&
           SSL_CTX_set1_sigalgs_list(context, "ed25519") && SSL_CTX_set_num_tickets(context, 0) &&
           SSL_CTX_set_block_padding(context, 0);
}

/* Other threads still run during an exit. So OpenSSL is to stay, unless the program has started it
 * first, and then the runtime must hear of its end. From version 4 on it always stays. */
static bool watch_cleanup(void (*on_cleanup)(void))
{
#if OPENSSL_VERSION_MAJOR < 4
    return OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL) && OPENSSL_atexit(on_cleanup);
#else
    return on_cleanup != NULL;
#endif
}

static const char *start(void (*on_cleanup)(void))
{
    bool started = watch_cleanup(on_cleanup) && (library = OSSL_LIB_CTX_new()) &&
                   (context = SSL_CTX_new_ex(library, NULL, TLS_method())) && configure() &&
                   records_start();
    const char *problem = started ? NULL : ERR_reason_error_string(ERR_peek_error()) ?: "it failed";

    if (!started) {
        SSL_CTX_free(context);
        OSSL_LIB_CTX_free(library);
        context = NULL;
        library = NULL;
    }
    ERR_clear_error();
    return problem;
}

static OSSL_PARAM bytes_named(const char *name, struct iovec bytes)
{
    return OSSL_PARAM_construct_octet_string(name, bytes.iov_base ?: "", bytes.iov_len);
}

static bool derive(struct iovec key, struct iovec salt, struct iovec info, secret_t *secret)
{
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, "SHA256", 0),
        bytes_named(OSSL_KDF_PARAM_KEY, key), bytes_named(OSSL_KDF_PARAM_SALT, salt),
        bytes_named(OSSL_KDF_PARAM_INFO, info), OSSL_PARAM_construct_end()};
    EVP_KDF *hkdf = EVP_KDF_fetch(library, "HKDF", NULL);
    EVP_KDF_CTX *state = hkdf ? EVP_KDF_CTX_new(hkdf) : NULL;
    bool derived = state && EVP_KDF_derive(state, secret->bytes, sizeof *secret, parameters) > 0;

    EVP_KDF_CTX_free(state);
    EVP_KDF_free(hkdf);
    ERR_clear_error();
    return derived;
}

/* ---- Sessions ---- */

static void free_session(tls_session_t *session)
{
    SSL_free(session->ssl);
    OPENSSL_clear_free(session, sizeof *session);
}

static tls_session_t *create(int fd, bool is_client)
{
    tls_session_t *session = OPENSSL_zalloc(sizeof *session);

    if (session && (session->ssl = SSL_new(context)) && SSL_set_app_data(session->ssl, session) &&
        records_attach(session)) {
        session->fd = fd;
        session->allowance = TLS_HANDSHAKE_BYTES_MAX;
        /* A server that asked for a certificate could not take the PSK. */
        SSL_set_verify(session->ssl, is_client ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
        (is_client ? SSL_set_connect_state : SSL_set_accept_state)(session->ssl);
        return session;
    }
    if (session)
        free_session(session);
    ERR_clear_error();
    return NULL;
}

static void destroy(tls_session_t *session)
{
    records_detach(session);
    free_session(session);
}

/* ---- The handshake ---- */

static int error_of_reason(const tls_session_t *session, int reason)
{
    if (reason == ERR_R_MALLOC_FAILURE)
        return ENOMEM;
    if (reason == ERR_R_INTERNAL_ERROR) /* a stranger might bring it about */
        return ECONNRESET;
    if (reason == SSL_R_BINDER_DOES_NOT_VERIFY)
        return EKEYREJECTED;
    if (reason == SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC)
        return EBADMSG;
    for (size_t i = 0; i < sizeof tls_alerts / sizeof *tls_alerts; i++)
        if (reason == SSL_AD_REASON_OFFSET + tls_alerts[i].alert && !SSL_is_server(session->ssl))
            return tls_alerts[i].error;
    /* A peer that has shown the key is neither another program nor another release. */
    return SSL_session_reused(session->ssl) ? EBADMSG : EPROTO;
}

/* A new socket has room for a handshake's writes, so nobody waits for that. */
static int error_of_step(tls_session_t *session)
{
    int reason = records_take_reason();

    if (session->refusal != 0)
        return session->refusal;
    if (reason != 0)
        return error_of_reason(session, reason);
    if (SSL_want_client_hello_cb(session->ssl))
        return EINPROGRESS;
    return session->socket_error != 0 && SSL_want_read(session->ssl) ? session->socket_error
                                                                     : ECONNRESET;
}

/* TLS lets a client finish first. But a listener may yet drop it, which must not pass for the
 * listener's death. So the server's first byte says that the stream is open. If that record is
 * damaged, the stream is open and broken at both ends. But a server that has gone on in the clear
 * would take the alert for data, so its client just fails. */
static bool confirm(tls_session_t *session)
{
    char byte = 0;

    if (SSL_is_server(session->ssl))
        return SSL_write(session->ssl, &byte, 1) == 1;
    session->muted = session->identity.in_clear;
    if (SSL_read(session->ssl, &byte, 1) == 1)
        return true;

    unsigned long error = ERR_peek_error();
    if (session->muted || error == 0 || ERR_COMMON_ERROR(error) ||
        ERR_GET_REASON(error) >= SSL_AD_REASON_OFFSET)
        return false;
    session->failure = EBADMSG;
    return true;
}

/* Until it is done OpenSSL reads no byte ahead, since those that follow may be in the clear. */
static int handshake(tls_session_t *session)
{
    SSL *ssl = session->ssl;

    records_begin_call(session);
    bool shaken = SSL_do_handshake(ssl) == 1;

    if (shaken && !SSL_session_reused(ssl))
        return EPROTO;
    if (shaken && confirm(session)) {
        session->allowance = UINT64_MAX;
        SSL_set_read_ahead(ssl, 1);
        ERR_clear_error();
        return 0;
    }
    if (SSL_session_reused(ssl)) {
        SSL_get_client_random(ssl, (unsigned char *)&session->proof, sizeof session->proof);
        session->proof |= 1;
    }
    return error_of_step(session);
}

const tls_module_t tutti_tls_module = {
    start, derive, create, handshake, records_read, records_write, records_have_input, destroy};
