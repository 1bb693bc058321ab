/* Accepts the control thread's streams, or rejects them with the cause. */
#include "health/control/acceptor.h"

#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "health/control/control.h"
#include "net/link.h"

#define ACCEPT_PAUSE (100 * MILLISECOND)

static bool reserve_fd(acceptor_t *acceptor)
{
    if (acceptor->reserved_fd < 0)
        acceptor->reserved_fd = eventfd(0, EFD_CLOEXEC);
    return acceptor->reserved_fd >= 0;
}

/* The peer would take silence for a stopped process, and a bare close for a dead one. */
static void reject(const acceptor_t *acceptor, stream_t stream, int error)
{
    shortage_t shortage = shortage_of(error, "cannot accept a connection");
    link_t link = link_on(stream);
    char text[sizeof shortage.text + 16];

    if (stream.auth == &acceptor->trace_auth) {
        snprintf(text, sizeof text, "{\"error\": \"it %s\"}", shortage.text);
        stream_write_all(&link.stream, text, strlen(text), 0);
    } else {
        link_send_until(&link, &(frame_t){CONTROL_REJECT, .bytes = sizeof shortage}, &shortage, 0);
    }
    link_close(&link);
}

static void on_listener(watcher_t *watcher)
{
    acceptor_t *acceptor = WATCHER_OWNER(watcher, acceptor_t, watcher);
    stream_t stream;
    tutti_status_t status = listener_accept(&acceptor->listener, &stream);

    if (status != TUTTI_OK && acceptor->reserved_fd >= 0) {
        close(acceptor->reserved_fd);
        acceptor->reserved_fd = -1;
        status = listener_accept(&acceptor->listener, &stream);
    }
    /* The listener stays readable while it can accept nothing. */
    watcher->fd = status == TUTTI_OK ? acceptor->listener.descriptor : -1;
    watcher->due = status == TUTTI_OK ? TUTTI_FOREVER : deadline_after(ACCEPT_PAUSE);
    if (status != TUTTI_OK)
        log_warn_once("the control thread keeps a peer waiting: %s", tutti_last_error());
    if (stream.state == STREAM_OPEN && !reserve_fd(acceptor))
        reject(acceptor, stream, errno);
    else if (stream.state == STREAM_OPEN &&
             !acceptor->take(&stream, stream.auth == &acceptor->trace_auth))
        reject(acceptor, stream, ENOMEM);
    reserve_fd(acceptor);
}

/* If the name is taken, the job runs all the same, and only `tutti trace --pid` fails. */
static void listen_for_trace_clients(acceptor_t *acceptor)
{
    struct stat namespace = {0};
    char name[ADDRESS_NAME_MAX];

    stat("/proc/self/ns/pid", &namespace);
    snprintf(name, sizeof name, "tutti-trace-%ju-%d", (uintmax_t) namespace.st_ino, (int)getpid());

    address_t address = address_unix(name);
    acceptor->trace_auth = auth_by_user("{\"error\": \"only the process's own user may ask\"}\n");
    listener_bind(&acceptor->listener, &address, &acceptor->trace_auth);
}

tutti_status_t acceptor_open(acceptor_t *acceptor, accept_fn take, secret_t secret,
                             address_t *address)
{
    *acceptor = (acceptor_t){take, .watcher = WATCHER(on_listener),
                             .peer_auth = auth_by_secret(secret), .reserved_fd = -1};
    if (!reserve_fd(acceptor))
        return tutti_fail_errno(errno, "cannot start the control thread");
    listen_for_trace_clients(acceptor);
    if (!listener_bind(&acceptor->listener, address, &acceptor->peer_auth))
        return tutti_fail_errno(errno, "cannot listen for control messages");
    TRY(listener_start(&acceptor->listener));
    acceptor->watcher.fd = acceptor->listener.descriptor;
    return TUTTI_OK;
}

void acceptor_close(acceptor_t *acceptor, bool in_child)
{
    (in_child ? listener_close : listener_shutdown)(&acceptor->listener);
    if (acceptor->take && acceptor->reserved_fd >= 0)
        close(acceptor->reserved_fd);
}
