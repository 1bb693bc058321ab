/* A rank that cannot join tells the others why, so that none waits out its timeout. It may have run
 * out of descriptors or memory, so this needs neither. */
#include <stdio.h>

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

void rendezvous_send_failure(stream_t stream, tutti_status_t status)
{
    link_t link = link_on(stream);

    send_failure(&link, status, deadline_after(ATTEMPT));
    link_close(&link);
}

static void greet_with_cause(void *argument, stream_t stream)
{
    const abort_cause_t *cause = argument;
    struct iovec greeting = rendezvous_greeting(cause->rendezvous);

    stream_write_pieces(&stream, &greeting, 1, deadline_after(ATTEMPT));
    rendezvous_send_failure(stream, cause->status);
}

void rendezvous_reject_late_ranks(const rendezvous_t *rendezvous, listener_t *listener, int untold,
                                  tutti_status_t status)
{
    int64_t linger = is_local_failure(status) ? LOCAL_FAILURE_LINGER : LINGER;

    listener_pause(listener);
    for (int64_t end = deadline_within(rendezvous, linger); untold > 0 && tutti_now() < end;) {
        if (listener_reject(listener, end, ATTEMPT, greet_with_cause,
                            &(abort_cause_t){rendezvous, status})) {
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

    if (rendezvous_listen(cause->rendezvous, &listener) >= 0)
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
    char text[ERROR_TEXT_MAX]; /* a dial that cannot get the key says why in its place */
    job_difference_t difference;
    stream_t stream;
    dial_t dial;

    snprintf(text, sizeof text, "%s", tutti_last_error());
    for (int attempt = 0;
         (list->count > 0 || rendezvous->candidates.count > 0) && tutti_now() < end; attempt++) {
        rendezvous_init_dial(rendezvous, list, attempt % MAX(rendezvous->port_count, 1), &dial);
        bool is_open = rendezvous_dial(rendezvous, &dial, &stream,
                                       rendezvous->port_count > 1 ? deadline_after(ATTEMPT) : end,
                                       &difference);
        int error = errno;

        tutti_set_error("%s", text);
        if (is_open)
            rendezvous_send_failure(stream, cause->status);
        if (is_open || error == ENOKEY || (rendezvous->kind == ROOT_READY && error == ECONNREFUSED))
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
