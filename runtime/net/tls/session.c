/* The operations of a stream that goes by TLS, and the key that its handshake takes. */
#include "net/tls/session.h"

#include <poll.h>
#include <string.h>

#include "base/report.h"
#include "net/tls/library.h"

static bool fail(int error)
{
    errno = error;
    return false;
}

/* ---- Bytes ---- */

static ssize_t read_records(stream_t *stream, void *buffer, size_t bytes)
{
    const tls_module_t *module = tls_library_enter();
    ssize_t got = module ? module->read(stream->tls, buffer, bytes) : -1;

    if (module)
        tls_library_leave();
    return got;
}

static ssize_t write_records(stream_t *stream, const struct iovec *pieces, int count)
{
    const tls_module_t *module = tls_library_enter();
    ssize_t put = module ? module->write(stream->tls, pieces, count) : -1;

    if (module)
        tls_library_leave();
    return put;
}

static bool has_input(const stream_t *stream)
{
    const tls_module_t *module = tls_library_enter();
    bool has = !module || module->has_input(stream->tls);

    if (module)
        tls_library_leave();
    return has;
}

/* A forked child finds the session either whole or gone. */
static void end_session(stream_t *stream)
{
    const tls_module_t *module = tls_library_enter();
    tls_session_t *session = stream->tls;

    stream->tls = NULL;
    stream->ops = &stream_ops_clear;
    if (module && session)
        module->destroy(session);
    if (module)
        tls_library_leave();
}

/* ---- The key ---- */

int auth_find(const auth_t *auth, const identity_t *identity, bool in_clear, auth_t *found)
{
    *found = *auth;
    found->identity = *identity;
    if (auth->find ? !auth->find(auth->context, found)
                   : memcmp(identity, &auth->identity, sizeof *identity) != 0)
        return ENXIO;
    return found->in_clear == in_clear ? 0 : EPROTOTYPE;
}

static int get_key(const auth_t *auth, secret_t *key)
{
    *key = auth->secret;
    if (!auth->derive)
        return 0;

    tutti_status_t status = auth->derive(auth->context, key);
    return status == TUTTI_OK ? 0 : status == TUTTI_ERR_NO_MEMORY ? ENOMEM : ENOKEY;
}

/* A server's lack of a key must not let a stranger end its job. */
static int refusal_for(int error)
{
    if (error != ENOKEY)
        return error;
    log_warn_once("a connection is refused: %s", tutti_last_error());
    return EREMOTEIO;
}

static int find_key(const auth_t *auth, const psk_identity_t *offer, secret_t *key)
{
    auth_t found;

    if (offer->protocol != STREAM_PROTOCOL)
        return EPROTO;
    return auth_find(auth, &offer->identity, offer->in_clear, &found)
               ?: refusal_for(get_key(&found, key));
}

/* ---- The handshake ---- */

bool tls_refuse(stream_t *stream, int error)
{
    const unsigned char fatal_alert[] = {21, 3, 3, 0, 2, 2, tls_alert_of(error)};

    stream_write_all(stream, fatal_alert, sizeof fatal_alert, 0);
    return fail(error);
}

/* `key` and `refusal` are what the step before has asked for, and `offer` what this one asks about.
 * The session is touched only inside the library, whose end may take it away. */
static int step(stream_t *stream, const secret_t *key, int refusal, psk_identity_t *offer)
{
    const tls_module_t *module = tls_library_enter();
    tls_session_t *session = stream->tls;

    if (!module)
        return errno;
    if (key) {
        session->identity = *offer;
        session->key = *key;
        session->refusal = refusal;
        session->has_key = refusal == 0;
    }
    errno = module->handshake(session);
    *offer = session->identity;
    stream->proof = session->proof;
    tls_library_leave();
    return errno;
}

static bool go_on(stream_t *stream, const secret_t *first_key, psk_identity_t offer)
{
    int error = step(stream, first_key, 0, &offer);

    if (error == EINPROGRESS) {
        secret_t key = {0};
        int refusal = find_key(stream->auth, &offer, &key);

        error = step(stream, &key, refusal, &offer);
    }
    if (error != 0)
        return fail(error);
    stream->identity = offer.identity;
    if (offer.in_clear)
        end_session(stream);
    return true;
}

static bool shake_hands(stream_t *stream)
{
    return go_on(stream, NULL, (psk_identity_t){0});
}

static bool create_session(stream_t *stream)
{
    static const stream_ops_t ops = {shake_hands, read_records, write_records, has_input,
                                     end_session};
    const tls_module_t *module = tls_library_enter();

    if (!module)
        return false;
    stream->tls = module->create(stream->fd, stream->is_client);
    stream->ops = &ops;
    stream->events = POLLIN;
    tls_library_leave();
    return stream->tls || fail(ENOMEM);
}

bool tls_begin(stream_t *stream)
{
    const auth_t *auth = stream->auth;
    secret_t key;

    if (tls_library_load() != TUTTI_OK)
        return stream->is_client ? false : tls_refuse(stream, refusal_for(errno));
    if (!stream->is_client)
        return create_session(stream) && shake_hands(stream);
    errno = get_key(auth, &key);
    return errno == 0 && create_session(stream) &&
           go_on(stream, &key, (psk_identity_t){STREAM_PROTOCOL, auth->in_clear, auth->identity});
}
