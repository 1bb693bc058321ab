/* Reads and writes a session's records. A short transfer goes between OpenSSL's own buffer and the
 * socket. A long one borrows a buffer for several records, and so makes fewer system calls. */
#include "net/tls/records.h"

#include <openssl/err.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

enum {
    RECORD = SSL3_RT_MAX_PLAIN_LENGTH,
    BATCH = 16 * RECORD,
    OVERHEAD = 1024, /* of a batch's records, with a key update and an alert */
    SPARES = 16      /* each stripe of a message holds one */
};

/* ---- Buffers. A session holds one only while there are bytes in it. ---- */

struct ciphertext {
    size_t start, end;
    char bytes[BATCH + OVERHEAD];
};

static ciphertext_t *_Atomic spares[SPARES];
static atomic_int sessions;

/* Without memory, records go one by one. */
static ciphertext_t *borrow(void)
{
    ciphertext_t *buffer = NULL;

    for (int i = 0; !buffer && i < SPARES; i++)
        buffer = atomic_exchange(&spares[i], NULL);
    if (buffer || (buffer = malloc(sizeof *buffer)))
        buffer->start = buffer->end = 0;
    return buffer;
}

static void give_back(ciphertext_t **buffer)
{
    for (int i = 0; *buffer && i < SPARES; i++)
        *buffer = atomic_exchange(&spares[i], *buffer);
    free(*buffer);
    *buffer = NULL;
}

/* ---- The socket. OpenSSL takes each failure for "not yet", so that a session which has met its
 * end in one direction still works in the other. ---- */

static size_t note_result(tls_session_t *session, ssize_t result)
{
    if (result <= 0)
        session->socket_error = result == 0 || errno == EPIPE ? ECONNRESET : errno;
    return (size_t)MAX(result, 0);
}

static size_t receive(tls_session_t *session, void *buffer, size_t bytes)
{
    size_t got = 0;

    if (session->allowance == 0)
        session->socket_error = EPROTO;
    else
        got = note_result(session,
                          recv(session->fd, buffer, MIN(bytes, session->allowance), MSG_DONTWAIT));
    session->allowance -= got;
    return got;
}

static size_t transmit(tls_session_t *session, const void *buffer, size_t bytes)
{
    return note_result(session, send(session->fd, buffer, bytes, MSG_DONTWAIT | MSG_NOSIGNAL));
}

static int bio_read(BIO *bio, char *buffer, size_t room, size_t *got)
{
    tls_session_t *session = BIO_get_data(bio);
    ciphertext_t *input = session->input;

    if (input && input->end == 0)
        input->end = receive(session, input->bytes, sizeof input->bytes);
    if (input) {
        *got = MIN(room, input->end - input->start);
        memcpy(buffer, input->bytes + input->start, *got);
        input->start += *got;
        if (input->start == input->end)
            give_back(&session->input);
    } else {
        *got = receive(session, buffer, room);
    }
    BIO_clear_retry_flags(bio);
    if (*got == 0)
        BIO_set_retry_read(bio);
    return *got > 0 ? 1 : -1;
}

static int bio_write(BIO *bio, const char *buffer, size_t bytes, size_t *put)
{
    tls_session_t *session = BIO_get_data(bio);
    ciphertext_t *output = session->output;

    if (session->muted) {
        *put = bytes;
    } else if (output) {
        *put = MIN(bytes, sizeof output->bytes - output->end);
        memcpy(output->bytes + output->end, buffer, *put);
        output->end += *put;
    } else {
        *put = transmit(session, buffer, bytes);
    }
    BIO_clear_retry_flags(bio);
    if (*put == 0)
        BIO_set_retry_write(bio);
    return *put > 0 ? 1 : -1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *method;

bool records_start(void)
{
    if (!method)
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tutti");
    return method && BIO_meth_set_read_ex(method, bio_read) &&
           BIO_meth_set_write_ex(method, bio_write) && BIO_meth_set_ctrl(method, bio_control);
}

bool records_attach(tls_session_t *session)
{
    BIO *bio = BIO_new(method);

    if (!bio)
        return false;
    BIO_set_data(bio, session);
    BIO_set_init(bio, 1);
    SSL_set_bio(session->ssl, bio, bio);
    sessions++;
    return true;
}

void records_detach(tls_session_t *session)
{
    free(session->input);
    free(session->output);
    if (--sessions == 0)
        for (int i = 0; i < SPARES; i++)
            free(atomic_exchange(&spares[i], NULL));
}

/* ---- Failures ---- */

void records_begin_call(tls_session_t *session)
{
    if (ERR_peek_error())
        ERR_clear_error();
    session->socket_error = 0;
}

int records_take_reason(void)
{
    int reason = 0;

    for (unsigned long error; (error = ERR_get_error());) {
        if (ERR_GET_REASON(error) == ERR_R_MALLOC_FAILURE)
            reason = ERR_R_MALLOC_FAILURE;
        else if (reason == 0 || reason == ERR_R_INTERNAL_ERROR)
            reason = ERR_GET_LIB(error) == ERR_LIB_SSL && !ERR_COMMON_ERROR(error)
                         ? ERR_GET_REASON(error)
                         : ERR_R_INTERNAL_ERROR;
    }
    return reason;
}

static bool flush(tls_session_t *session)
{
    ciphertext_t *output = session->output;

    session->socket_error = EAGAIN; /* after a short send */
    if (output->start < output->end)
        output->start +=
            transmit(session, output->bytes + output->start, output->end - output->start);
    if (output->start == output->end)
        give_back(&session->output);
    return !session->output;
}

/* OpenSSL has written an alert, by which the peer knows a fault of TLS from this end's death. */
static int error_of_call(tls_session_t *session)
{
    int reason = records_take_reason();

    if (reason == 0 && session->socket_error != 0)
        return session->socket_error;
    if (reason == 0 || reason == ERR_R_MALLOC_FAILURE || reason == ERR_R_INTERNAL_ERROR)
        session->failure = ENOMEM;
    else
        session->failure = reason == SSL_R_TLSV1_ALERT_INTERNAL_ERROR ? EREMOTEIO : EBADMSG;
    if (session->output)
        flush(session);
    return session->failure;
}

static ssize_t fail(int error)
{
    errno = error;
    return -1;
}

/* ---- Reading ---- */

bool records_have_input(const tls_session_t *session)
{
    return session->failure != 0 ||
           (!session->starved && (session->input || SSL_has_pending(session->ssl)));
}

ssize_t records_read(tls_session_t *session, void *buffer, size_t bytes)
{
    size_t done = 0, got;
    int error = session->failure;

    while (error == 0 && done < bytes && (done == 0 || records_have_input(session))) {
        if (!session->input && bytes - done > RECORD)
            session->input = borrow();
        records_begin_call(session);
        if (SSL_read_ex(session->ssl, (char *)buffer + done, bytes - done, &got))
            done += got;
        else
            error = error_of_call(session);
        session->starved = error != 0;
    }
    if (session->input && session->input->end == 0)
        give_back(&session->input);
    return done > 0 ? (ssize_t)done : fail(error);
}

/* ---- Writing ---- */

/* The bytes of the pieces from `offset` on: in place if one piece has them all. */
static const char *gather(const struct iovec *piece, size_t offset, size_t bytes, char *staging)
{
    for (; offset >= piece->iov_len; piece++)
        offset -= piece->iov_len;
    if (piece->iov_len - offset >= bytes)
        return (const char *)piece->iov_base + offset;
    for (size_t done = 0; done < bytes; piece++, offset = 0) {
        size_t part = MIN(bytes - done, piece->iov_len - offset);

        if (part > 0)
            memcpy(staging + done, (const char *)piece->iov_base + offset, part);
        done += part;
    }
    return staging;
}

/* A record that is blocked has been encrypted, and OpenSSL only wants to hear its length again. */
static int write_record(tls_session_t *session, const struct iovec *pieces, size_t bytes)
{
    char staging[RECORD];
    const char *plain =
        session->blocked ? staging : gather(pieces, session->unreported, bytes, staging);
    size_t put;

    records_begin_call(session);
    if (!SSL_write_ex(session->ssl, plain, bytes, &put)) {
        session->blocked = bytes;
        return error_of_call(session);
    }
    session->blocked = 0;
    session->unreported += put;
    session->records++;
    return 0;
}

/* Keys change only in a batch, which cannot block: OpenSSL would read nothing meanwhile. */
static int encrypt(tls_session_t *session, const struct iovec *pieces, size_t bytes)
{
    bool worn = session->records >= TLS_RECORDS_PER_KEY;
    int error = 0;

    if (bytes > RECORD || worn)
        session->output = borrow();
    if (!session->output)
        return write_record(session, pieces, MIN(bytes, RECORD));
    if (worn && SSL_key_update(session->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
        session->records = 0;
    while (error == 0 && session->unreported < MIN(bytes, BATCH))
        error = write_record(session, pieces, MIN(bytes - session->unreported, RECORD));
    return error;
}

/* A peer that has closed may have sent an alert first. */
static int cause_of_reset(tls_session_t *session)
{
    records_begin_call(session);
    if (SSL_peek(session->ssl, &(char){0}, 1) != 1)
        error_of_call(session);
    session->starved = false;
    return session->failure ?: ECONNRESET;
}

/* Bytes count as taken only once they have left, so that the caller has nothing to flush. */
ssize_t records_write(tls_session_t *session, const struct iovec *pieces, int count)
{
    size_t bytes = 0;
    int error = session->failure;

    for (int i = 0; i < count; i++)
        bytes += pieces[i].iov_len;
    if (error == 0 && session->blocked)
        error = write_record(session, NULL, session->blocked);
    else if (error == 0 && session->unreported == 0 && bytes > 0)
        error = encrypt(session, pieces, bytes);
    if (error == 0 && session->output && !flush(session))
        error = session->socket_error;
    if (error != 0)
        return fail(error == ECONNRESET ? cause_of_reset(session) : error);
    bytes = MIN(bytes, session->unreported);
    session->unreported -= bytes;
    return (ssize_t)bytes;
}
