/* A rank that cannot join tells the others why, so that none waits out its timeout. It may have run
 * out of descriptors or memory, so this needs neither. */
#include <sys/param.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/report.h"
#include "bootstrap/rendezvous.h"

/* How long one caller or one address may take. */
#define ATTEMPT (500 * MILLISECOND)
#define KNOCK_EVERY (5 * MILLISECOND)

typedef struct {
    const rendezvous_t *rendezvous;
    tutti_status_t status;
    const int *listeners;
    int listener_count, untold;
    int64_t patience;
} notice_t;

static int64_t deadline_within(const notice_t *notice, int64_t duration)
{
    int64_t deadline = deadline_after(duration);

    return MIN(deadline, notice->rendezvous->options->deadline);
}

static bool tell_caller(const notice_t *notice, int listener)
{
    int fd = socket_accept(listener);

    if (fd < 0) {
        poll_until(NULL, 0, deadline_after(KNOCK_EVERY));
        return false;
    }
    bool known = door_hear_knock(fd, &notice->rendezvous->secret, deadline_after(ATTEMPT));

    if (known)
        send_failure(fd, notice->status, deadline_after(ATTEMPT));
    close(fd);
    return known;
}

static tutti_status_t tell_callers(void *argument)
{
    notice_t *notice = argument;
    struct pollfd polls[DOOR_LISTENERS];
    int64_t end = deadline_within(notice, notice->patience);

    for (int i = 0; i < notice->listener_count; i++)
        polls[i] = (struct pollfd){notice->listeners[i], POLLIN, 0};
    while (notice->untold > 0 && tutti_now() < end &&
           poll_until(polls, notice->listener_count, end) > 0) {
        for (int i = 0; i < notice->listener_count; i++) {
            if (polls[i].revents && tell_caller(notice, polls[i].fd)) {
                notice->untold--;
                end = deadline_within(notice, notice->patience);
            }
        }
    }
    return notice->status;
}

void rendezvous_reject_late_ranks(const rendezvous_t *rendezvous, const int *listeners, int count,
                                  int untold, tutti_status_t status)
{
    notice_t notice = {rendezvous, status,
                       listeners,  count,
                       untold,     is_local_failure(status) ? LOCAL_FAILURE_LINGER : LINGER};

    with_spare_descriptors(tell_callers, &notice, listeners, count);
}

static tutti_status_t listen_and_tell(void *argument)
{
    notice_t *notice = argument;
    int listener = rendezvous_listen(notice->rendezvous);

    if (listener >= 0) {
        rendezvous_reject_late_ranks(notice->rendezvous, &listener, 1, notice->rendezvous->size - 1,
                                     notice->status);
        socket_stop_listening(listener);
    }
    return notice->status;
}

static tutti_status_t tell_root(void *argument)
{
    const notice_t *notice = argument;
    const rendezvous_t *rendezvous = notice->rendezvous;
    int64_t end = deadline_within(notice, LOCAL_FAILURE_LINGER);

    for (int attempt = 0; tutti_now() < end; attempt++) {
        int fd = door_knock(&rendezvous->addresses.items[attempt % rendezvous->addresses.count],
                            &rendezvous->secret,
                            rendezvous->addresses.count > 1 ? deadline_after(ATTEMPT) : end);

        if (fd >= 0) {
            send_failure(fd, notice->status, deadline_after(ATTEMPT));
            close(fd);
            break;
        }
        if (rendezvous->kind == ROOT_READY && errno == ECONNREFUSED)
            break;
        poll_until(NULL, 0, deadline_after(KNOCK_EVERY));
    }
    return notice->status;
}

tutti_status_t rendezvous_abort(const rendezvous_t *rendezvous, tutti_status_t status)
{
    notice_t notice = {rendezvous, blame_self(rendezvous->rank, status), NULL, 0, 0, 0};

    return with_spare_descriptors(rendezvous->rank == 0 ? listen_and_tell : tell_root, &notice,
                                  NULL, 0);
}
