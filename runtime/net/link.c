/* Dials a link, and reads and writes its frames. */
#include "net/link.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"

#define REDIAL_AFTER (20 * MILLISECOND)
#define PING_AFTER (100 * MILLISECOND)
#define MEMORY_RETRY_EVERY (100 * MILLISECOND)

link_t link_on(stream_t stream)
{
    return (link_t){stream, .state = LINK_OPEN};
}

link_t link_to(dialer_t *dialer)
{
    dialer->dial_at = dialer->failing_since = tutti_now();
    return (link_t){.dialer = dialer, .state = LINK_DIALING};
}

void link_free_body(link_t *link)
{
    if (link->owns_body)
        free(link->body);
    link->owns_body = false;
    link->body = NULL;
}

void link_close(link_t *link)
{
    if (link->dialer)
        dial_close(&link->dialer->dial);
    stream_close(&link->stream);
    link_free_body(link);
    free(link->output.items);
    *link = (link_t){0};
}

static void fail(link_t *link, int error)
{
    link->state = LINK_FAILED;
    link->error = error;
}

/* After a read or write that has failed with errno. */
static void go_down(link_t *link)
{
    if (stream_has_broken(errno))
        fail(link, errno);
    else
        link->state = errno == ECONNRESET ? LINK_ENDED : LINK_UNREACHABLE;
}

/* ---- Dialling ---- */

/* Only a refusal shows that the process is gone. A busy listener that has dropped the connection
 * shows nothing, and nor does a route that is missing for a moment. */
static void dial_failed(link_t *link, int error)
{
    dialer_t *dialer = link->dialer;
    int64_t now = tutti_now();
    bool overdue = now - dialer->failing_since >= dialer->timeout;

    dialer->dial_at = now + REDIAL_AFTER;
    if (error == ECONNREFUSED || stream_was_refused(error))
        link->state = LINK_ENDED;
    else if (tutti_is_shortage(error) || error == ENOKEY || error == EREMOTEIO ||
             error == ESHUTDOWN || (error == EBADMSG && overdue))
        fail(link, error);
    else if (error == ECONNRESET || error == EAGAIN)
        dialer->failing_since = now;
    else if (overdue)
        link->state = LINK_UNREACHABLE;
}

void dialer_init_dial(const dialer_t *dialer, dial_t *dial)
{
    if (dialer->candidates.count > 0)
        dial_init(dial, &dialer->candidates, &dialer->auth, dialer->timeout);
    else
        dial_init_list(dial, &(address_list_t){{dialer->address}, 1}, &dialer->auth,
                       dialer->timeout);
}

static void dial(link_t *link)
{
    dialer_t *dialer = link->dialer;

    if (dialer->starts_afresh)
        dial_close(&dialer->dial);
    dialer->starts_afresh = false;
    if (!dialer->dial.is_running && tutti_now() < dialer->dial_at)
        return;
    if (!dialer->dial.is_running)
        dialer_init_dial(dialer, &dialer->dial);
    if (dial_progress(&dialer->dial, &link->stream))
        link->state = LINK_OPEN;
    else if (errno != EAGAIN)
        dial_failed(link, errno);
}

bool link_redial(link_t *link)
{
    bool connecting = link->dialer && dial_is_connecting(&link->dialer->dial);

    if (connecting) {
        link->dialer->failing_since = tutti_now();
        link->dialer->starts_afresh = true;
    }
    return connecting;
}

/* ---- Writing ---- */

/* After a peer's close, what it said last is still to be read, and the reading finds the end. */
static void flush(link_t *link)
{
    size_t queued = link->output.count;

    if (link->state != LINK_OPEN || queued == 0)
        return;

    ssize_t put = stream_write(&link->stream, &(struct iovec){link->output.items, queued}, 1);
    if (put >= 0) {
        link->output.count -= (size_t)put;
        memmove(link->output.items, link->output.items + put, link->output.count);
    } else if (errno == ECONNRESET) {
        link->output.count = 0;
    } else if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM) {
        go_down(link);
    }
}

static bool queue(link_t *link, const void *head, size_t head_bytes, const void *body, size_t bytes)
{
    if (!link_is_up(link))
        return true;
    if (!array_reserve(&link->output, link->output.count + head_bytes + bytes))
        return false;

    char *end = mempcpy(link->output.items + link->output.count, head, head_bytes);
    if (bytes > 0)
        memcpy(end, body, bytes);
    link->output.count += head_bytes + bytes;
    flush(link);
    return true;
}

bool link_send(link_t *link, const frame_t *frame, const void *body)
{
    return queue(link, frame, sizeof *frame, body, frame->bytes);
}

bool link_send_bytes(link_t *link, const void *bytes, size_t length)
{
    return queue(link, bytes, length, NULL, 0);
}

void link_send_until(link_t *link, const frame_t *frame, const void *body, int64_t deadline)
{
    struct iovec pieces[] = {{(void *)frame, sizeof *frame}, {(void *)body, frame->bytes}};

    if (!stream_write_pieces(&link->stream, pieces, COUNT_OF(pieces), deadline))
        stream_shutdown(&link->stream); /* nothing may follow half a frame */
}

int64_t link_ping(link_t *link)
{
    dialer_t *dialer = link->dialer;
    int64_t now = tutti_now();

    if (dialer->pinged_at == 0 && now - dialer->heard_at > PING_AFTER &&
        link_send(link, &(frame_t){.type = FRAME_PING}, NULL))
        dialer->pinged_at = now;
    return dialer->pinged_at ? now - dialer->pinged_at : 0;
}

/* ---- Reading ---- */

static bool has_frame(const link_t *link)
{
    return link->received == sizeof link->frame + link->frame.bytes;
}

/* Of the frame's bytes, those from `start` to `end` go to `destination`. */
static bool read_part(link_t *link, void *destination, size_t start, size_t end)
{
    while (link->received < end) {
        ssize_t got = stream_read(&link->stream, (char *)destination + (link->received - start),
                                  end - link->received);

        if (got < 0 && errno != EAGAIN)
            go_down(link);
        if (got < 0)
            return false;
        link->received += (size_t)got;
    }
    return true;
}

static bool read_frame(link_t *link, void *buffer, size_t capacity, size_t limit)
{
    if (has_frame(link)) {
        link_free_body(link);
        link->received = 0;
    }
    if (link->state != LINK_OPEN || !read_part(link, &link->frame, 0, sizeof link->frame))
        return false;

    size_t bytes = link->frame.bytes;
    if (bytes > limit) {
        fail(link, EMSGSIZE);
        return false;
    }
    if (!link->body) {
        link->owns_body = bytes > capacity;
        link->body = link->owns_body ? malloc(bytes) : buffer;
        link->error = link->owns_body && !link->body ? ENOMEM : 0;
    }
    return link->error == 0 &&
           read_part(link, link->body, sizeof link->frame, sizeof link->frame + bytes);
}

bool link_receive(link_t *link, void *buffer, size_t capacity, size_t limit)
{
    while (read_frame(link, buffer, capacity, limit)) {
        if (link->dialer) {
            link->dialer->heard_at = tutti_now();
            link->dialer->pinged_at = 0;
        }
        if (link->frame.type < FRAME_PING)
            return true;
        if (link->frame.type == FRAME_PING)
            link_send(link, &(frame_t){.type = FRAME_PONG}, NULL);
    }
    return false;
}

/* ---- In a loop ---- */

void link_progress(link_t *link)
{
    if (link->state == LINK_DIALING)
        dial(link);
    flush(link);
}

/* A link that has just given a frame has yet to meet EAGAIN, and so is due at once. */
void link_arm(const link_t *link, watcher_t *watcher)
{
    watcher->fd = link_is_up(link) && link->error == 0 ? stream_descriptor(&link->stream) : -1;
    watcher->events = link->output.count > 0 ? POLLIN | POLLOUT : POLLIN;
    watcher->due = TUTTI_FOREVER;
    if (link->state == LINK_DIALING) {
        watcher->due = link->dialer->dial_at;
        if (link->dialer->dial.is_running && !link->dialer->starts_afresh)
            dial_arm(&link->dialer->dial, watcher);
    } else if (link->state == LINK_OPEN && link->error != 0) {
        int64_t now = tutti_now(); /* arming again must not put the retry off */

        watcher->due = roundup(now, MEMORY_RETRY_EVERY);
    } else if (link->state == LINK_OPEN && has_frame(link)) {
        watcher->due = 0;
    }
}
