/* A rank that cannot join tells the others why, so that none waits out its timeout. It may have run
 * out of descriptors or memory, so this needs neither. */
#include <sys/param.h>

#include "base/limits.h"
#include "base/report.h"
#include "bootstrap/rendezvous.h"

/* How long one peer or one address may take. */
#define ATTEMPT (500 * MILLISECOND)
#define RETRY_AFTER (5 * MILLISECOND)

typedef struct {
    const rendezvous_t *rendezvous;
    tutti_status_t status;
} abort_cause_t;

static int64_t deadline_within(const rendezvous_t *rendezvous, int64_t duration)
{
    int64_t deadline = deadline_after(duration);

    return MIN(deadline, rendezvous->options->deadline);
}

static void send_cause(void *status, stream_t stream)
{
    link_t link = link_on(stream);

    send_failure(&link, *(tutti_status_t *)status, deadline_after(ATTEMPT));
    link_close(&link);
}

void rendezvous_reject_late_ranks(const rendezvous_t *rendezvous, listener_t *listener, int untold,
                                  tutti_status_t status)
{
    int64_t linger = is_local_failure(status) ? LOCAL_FAILURE_LINGER : LINGER;

    listener_pause(listener);
    for (int64_t end = deadline_within(rendezvous, linger); untold > 0 && tutti_now() < end;) {
        if (listener_reject(listener, end, ATTEMPT, send_cause, &status)) {
            untold--;
            end = deadline_within(rendezvous, linger);
        } else {
            sleep_until(deadline_after(RETRY_AFTER));
        }
    }
}

static tutti_status_t tell_all(void *argument)
{
    const abort_cause_t *cause = argument;
    listener_t listener = {0};

    if (rendezvous_listen(cause->rendezvous, &listener))
        rendezvous_reject_late_ranks(cause->rendezvous, &listener, cause->rendezvous->size - 1,
                                     cause->status);
    listener_shutdown(&listener);
    return cause->status;
}

static tutti_status_t tell_root(void *argument)
{
    abort_cause_t *cause = argument;
    const rendezvous_t *rendezvous = cause->rendezvous;
    const address_list_t *list = &rendezvous->addresses;
    int64_t end = deadline_within(rendezvous, LOCAL_FAILURE_LINGER);
    stream_t stream;

    for (int attempt = 0; list->count > 0 && tutti_now() < end; attempt++) {
        if (stream_connect(&stream, &list->items[attempt % list->count], &rendezvous->auth,
                           list->count > 1 ? deadline_after(ATTEMPT) : end)) {
            send_cause(&cause->status, stream);
            break;
        }
        if (rendezvous->kind == ROOT_READY && errno == ECONNREFUSED)
            break;
        sleep_until(deadline_after(RETRY_AFTER));
    }
    return cause->status;
}

tutti_status_t rendezvous_abort(const rendezvous_t *rendezvous, tutti_status_t status)
{
    abort_cause_t cause = {rendezvous, blame_self(rendezvous->rank, status)};

    return with_free_descriptors(rendezvous->rank == 0 ? tell_all : tell_root, &cause, NULL, 0);
}
