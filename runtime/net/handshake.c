/* Makes secrets, and chooses a stream's handshake by who is at its other end. */
#include "net/handshake.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <tutti/tl.h>
#include <unistd.h>

#include "base/report.h"
#include "net/tls/library.h"
#include "net/tls/session.h"

/* The same in all releases, so that every server answers. */
static const uint64_t HELLO = 0x01216f7474757400;

/* Between one user's processes. A Unix socket delivers so few bytes in one piece. */
typedef struct {
    uint64_t hello, protocol, in_clear;
    identity_t identity;
    secret_t secret;
} credentials_t;

typedef struct {
    uint64_t protocol;
    int64_t error;
} answer_t;

/* ---- Secrets ---- */

tutti_status_t secret_create(secret_t *secret)
{
    if (TEMP_FAILURE_RETRY(getrandom(secret, sizeof *secret, 0)) != sizeof *secret)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot get random bytes: %s", strerror(errno));
    return TUTTI_OK;
}

tutti_status_t secret_derive(const void *key, size_t key_bytes, const char *job, const void *nonce,
                             size_t nonce_bytes, secret_t *secret)
{
    TRY(tls_library_load());

    const tls_module_t *module = tls_library_enter();
    bool derived = module && module->derive((struct iovec){(void *)key, key_bytes},
                                            (struct iovec){(void *)job, job ? strlen(job) : 0},
                                            (struct iovec){(void *)nonce, nonce_bytes}, secret);

    if (module)
        tls_library_leave();
    return derived ? TUTTI_OK : tutti_fail_errno(module ? ENOMEM : errno, "cannot derive a key");
}

/* ---- One user's processes. They can read each other's memory, and so hide nothing. ---- */

static bool fail(int error)
{
    errno = error;
    return false;
}

static bool read_answer(stream_t *stream)
{
    answer_t answer;
    ssize_t got = stream_read(stream, &answer, sizeof answer);

    if (got < 0)
        return false;
    if (got != sizeof answer || answer.protocol != STREAM_PROTOCOL)
        return fail(EPROTO);
    return answer.error == 0 ||
           fail(stream_was_refused((int)answer.error) ? (int)answer.error : EPROTO);
}

static bool present_secret(stream_t *stream)
{
    static const stream_ops_t ops = {read_answer, .read = stream_read_clear,
                                     .write = stream_write_clear};
    const auth_t *auth = stream->auth;
    credentials_t mine = {HELLO, STREAM_PROTOCOL, auth->in_clear, auth->identity, auth->secret};

    stream->ops = &ops;
    stream->events = POLLIN;
    stream->identity = auth->identity;
    return stream_write_all(stream, &mine, sizeof mine, 0) && read_answer(stream);
}

static int judge(const auth_t *auth, const credentials_t *theirs)
{
    auth_t found;

    return auth_find(auth, &theirs->identity, theirs->in_clear, &found)
               ?: memcmp(&found.secret, &theirs->secret, sizeof found.secret) ? EKEYREJECTED
                                                                              : 0;
}

static bool compare_secret(stream_t *stream, bool is_own_user)
{
    credentials_t theirs = {0};
    answer_t answer = {STREAM_PROTOCOL, EPROTO};
    ssize_t got = stream_read(stream, &theirs, sizeof theirs);

    if (theirs.hello != HELLO)
        return fail(EPROTO);
    if (!is_own_user)
        answer.error = EUSERS;
    else if (got == sizeof theirs && theirs.protocol == STREAM_PROTOCOL)
        answer.error = judge(stream->auth, &theirs);
    stream->identity = theirs.identity;

    bool sent = stream_write_all(stream, &answer, sizeof answer, 0);
    return answer.error ? fail((int)answer.error) : sent;
}

/* ---- The choice ---- */

typedef enum { PEER_BY_TCP, PEER_OWN_USER, PEER_OTHER_USER } peer_t;

/* From the kernel's ABI, since the headers may be older than the kernel. */
#define OVERFLOW_UID 65534
#define INITIAL_USER_NAMESPACE 0xeffffffd

static struct ucred peer_credentials(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};

    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

/* A user namespace shows one uid for all the users that it does not map. Where that is this
 * process's too, the right to signal the peer tells them apart. */
bool tutti_is_own_user(int socket)
{
    struct ucred peer = peer_credentials(socket);
    struct stat users;

    return peer.uid == geteuid() &&
           (peer.uid != OVERFLOW_UID || (peer.pid > 0 && kill(peer.pid, 0) == 0) ||
            (stat("/proc/self/ns/user", &users) == 0 && users.st_ino == INITIAL_USER_NAMESPACE));
}

static peer_t peer_of(stream_t *stream)
{
    int family = AF_UNIX;

    getsockopt(stream->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (family != AF_UNIX)
        return PEER_BY_TCP;
    if (tutti_is_own_user(stream->fd))
        return PEER_OWN_USER;
    stream->peer_user = peer_credentials(stream->fd).uid;
    return PEER_OTHER_USER;
}

/* The server follows the client's first byte, since a client sees the user that it was when it
 * began to listen. Until then a stranger has cost it no memory. */
static bool begin(stream_t *stream)
{
    peer_t peer = peer_of(stream);
    bool barred = peer == PEER_OTHER_USER && stream->auth->same_user_only;
    unsigned char first = 0;

    if (stream->is_client && barred)
        return fail(EUSERS);
    if (stream->is_client)
        return peer == PEER_OWN_USER ? present_secret(stream) : tls_begin(stream);

    ssize_t got = recv(stream->fd, &first, 1, MSG_PEEK | MSG_DONTWAIT);
    if (got < 0)
        return false;
    if (got == 0)
        return fail(barred ? EUSERS : ECONNRESET);
    if (first == TLS_FIRST_BYTE)
        return barred ? tls_refuse(stream, EUSERS) : tls_begin(stream);
    return peer == PEER_BY_TCP ? fail(EPROTO) : compare_secret(stream, peer == PEER_OWN_USER);
}

auth_t auth_by_secret(secret_t secret)
{
    static const stream_ops_t ops = {begin, .read = stream_read_clear, .write = stream_write_clear};

    return (auth_t){&ops, .secret = secret};
}

tutti_status_t handshake_prepare(void)
{
    return tls_library_prepare();
}

static bool check_user(stream_t *stream)
{
    if (peer_of(stream) == PEER_OWN_USER)
        return true;
    stream_write_all(stream, stream->auth->rejection, strlen(stream->auth->rejection), 0);
    return fail(EUSERS);
}

auth_t auth_by_user(const char *rejection)
{
    static const stream_ops_t ops = {check_user, .read = stream_read_clear,
                                     .write = stream_write_clear};

    return (auth_t){&ops, .rejection = rejection};
}
