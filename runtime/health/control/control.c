/* The control thread: its links and its life. Other threads may add links and send on
 * them, but only this one arms or closes a link while it runs. */
#include "health/control/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/host.h"
#include "base/report.h"
#include "base/thread.h"
#include "health/control/acceptor.h"
#include "net/exit_status.h"
#include "net/link.h"

#define IDLE_LIFE (2 * SECOND)

/* A link has memory for the usual frames, so that a verdict travels when memory has run out. */
enum { USUAL_BYTES = 3072, LARGEST_BODY = 1 << 30, FRAMES_IN_A_ROW = 256 };

/* From the end that has accepted, with a status for its value; and the answer. */
enum { CONTROL_FAILS = CONTROL_REJECT + 1, CONTROL_FAILS_ACK };

typedef struct control_link {
    LIST_ENTRY(control_link) entry;
    link_id_t id;
    link_t link;
    watcher_t watcher;
    int64_t close_by;  /* 0 unless it closes as soon as its output has gone */
    bool is_from_peer; /* accepted, and no trace client's */
    int64_t told_at;   /* of a failure; 0 unless the answer is owed */

    /* Where this end has dialled; otherwise `process` is 0. */
    uint64_t process;
    dialer_t dialer;
    int pins;
    int64_t used_at;

    _Alignas(uint64_t) char body[USUAL_BYTES];
} control_link_t;

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before `lock` */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static link_id_t last_id;

static struct {
    int holders;
    bool stop, is_held_for_exit, wants_haste;
    pthread_t thread;
    pthread_cond_t changed;
    const control_handlers_t *handlers;
    contact_t contact;
    int64_t link_timeout;
    loop_t loop;
    LIST_HEAD(, control_link) links;
    acceptor_t acceptor;
} control;

void control_lock(void)
{
    pthread_mutex_lock(&lock);
}

bool control_lock_at_exit(void)
{
    return lock_at_exit(&lock);
}

void control_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void control_wait(int64_t deadline)
{
    int64_t until = MIN(deadline, deadline_after(3600 * SECOND));

    pthread_cond_timedwait(&control.changed, &lock,
                           &(struct timespec){until / SECOND, until % SECOND});
}

void control_wake(void)
{
    loop_wake(&control.loop);
}

void control_hasten(void)
{
    control.wants_haste = true;
    control_wake();
}

shortage_t shortage_of(int error, const char *what)
{
    shortage_t shortage = {.status = tutti_fail_errno(error, "%s", what)};

    snprintf(shortage.text, sizeof shortage.text, "%s", tutti_last_error());
    return shortage;
}

/* ---- Links ---- */

static void on_link(watcher_t *watcher)
{
    control_link_t *own = WATCHER_OWNER(watcher, control_link_t, watcher);
    link_t *link = &own->link;

    link_progress(link);
    for (int i = 0;
         i < FRAMES_IN_A_ROW && link_receive(link, own->body, sizeof own->body, LARGEST_BODY);
         i++) {
        if (link->frame.type < CONTROL_REJECT) {
            control.handlers->message(own->id, &link->frame, link->body);
        } else if (link->frame.type == CONTROL_FAILS) {
            control.handlers->fails(own->process, (int)link->frame.value);
            link_send(link, &(frame_t){.type = CONTROL_FAILS_ACK}, NULL);
        } else if (link->frame.type == CONTROL_FAILS_ACK) {
            own->told_at = 0;
        } else if (link->frame.bytes == sizeof(shortage_t)) {
            own->close_by = tutti_now();
            control.handlers->shortage(own->id, true, link->body);
        }
    }
    if (link->state == LINK_OPEN && link->error == ENOMEM) {
        shortage_t shortage = shortage_of(ENOMEM, "cannot read its control messages");

        control.handlers->shortage(0, false, &shortage);
    }
}

/* It dials, unless it is given a stream. */
static control_link_t *add_link(const stream_t *stream)
{
    control_link_t *own = calloc(1, sizeof *own);

    if (own)
        own->link = stream ? link_on(*stream) : link_to(&own->dialer);
    if (!own || !array_reserve(&own->link.output, USUAL_BYTES)) {
        free(own);
        return NULL;
    }
    own->id = ++last_id;
    own->watcher = WATCHER(on_link);
    LIST_INSERT_HEAD(&control.links, own, entry);
    loop_add(&control.loop, &own->watcher);
    return own;
}

static void free_link(control_link_t *own)
{
    LIST_REMOVE(own, entry);
    loop_remove(&control.loop, &own->watcher);
    link_close(&own->link);
    free(own);
}

static bool is_usable(const control_link_t *own)
{
    return own->close_by == 0 && link_is_up(&own->link);
}

static control_link_t *find_any(link_id_t id)
{
    control_link_t *own = LIST_FIRST(&control.links);

    while (own && own->id != id)
        own = LIST_NEXT(own, entry);
    return own;
}

static control_link_t *find(link_id_t id)
{
    control_link_t *own = find_any(id);

    return own && is_usable(own) ? own : NULL;
}

static bool leads_to(const control_link_t *own, const contact_t *contact)
{
    const dialer_t *dialer = &own->dialer;

    if (own->process != contact->process)
        return false;
    return dialer->candidates.count == 0 ||
           memcmp(&dialer->candidates, &contact->remote, sizeof contact->remote) == 0 ||
           (own->link.stream.state == STREAM_OPEN &&
            candidates_find(&contact->remote, &dialer->dial.list.items[dialer->dial.winner]) == 0);
}

bool control_leads_to(link_id_t link, const contact_t *contact)
{
    const control_link_t *own = find_any(link);

    return own && leads_to(own, contact);
}

bool control_describe_dial(link_id_t link, dial_text_t *text)
{
    const control_link_t *own = find_any(link);
    bool has_tried =
        own && own->dialer.dial.candidates.count > 0 && own->link.stream.state != STREAM_OPEN;

    if (has_tried)
        *text = dial_text(&own->dialer.dial);
    return has_tried;
}

link_id_t control_dial(const contact_t *contact)
{
    control_link_t *own = LIST_FIRST(&control.links);

    while (own && (!leads_to(own, contact) || !is_usable(own)))
        own = LIST_NEXT(own, entry);
    if (!own && (own = add_link(NULL))) {
        own->process = contact->process;
        if (contact->host_key == control.contact.host_key)
            own->dialer.address = contact->local;
        else
            own->dialer.candidates = contact->remote;
        own->dialer.auth = auth_by_secret(contact->secret);
        own->dialer.timeout = control.link_timeout;
        control_wake();
    }
    if (own)
        own->used_at = tutti_now();
    return own ? own->id : 0;
}

address_t control_local_address(link_id_t link)
{
    const control_link_t *own = find(link);

    return own && own->link.state == LINK_OPEN ? stream_local_address(&own->link.stream)
                                               : (address_t){0};
}

void control_redial(link_id_t link)
{
    control_link_t *own = find(link);

    if (own && link_redial(&own->link))
        control_wake();
}

static void close_soon(control_link_t *own)
{
    own->close_by = deadline_after(own->link.state == LINK_OPEN ? IDLE_LIFE : 0);
    control_wake();
}

/* A link on which an answer is owed stays, so that the next team need not find that out anew. */
void control_pin(link_id_t link, int change)
{
    control_link_t *own = find(link);

    if (own && (own->pins += change) == 0 && own->dialer.pinged_at == 0)
        close_soon(own);
}

void control_unpin_lazily(link_id_t link)
{
    control_link_t *own = find(link);

    if (own) {
        own->pins--;
        own->used_at = tutti_now();
        control_wake();
    }
}

bool control_send(link_id_t link, const frame_t *frame, const void *body)
{
    control_link_t *own = find(link);
    bool sent = !own || link_send(&own->link, frame, body);

    if (own && link_needs_progress(&own->link))
        control_wake();
    return sent;
}

static int64_t ping(control_link_t *own)
{
    if (!own || own->process == 0 || !is_usable(own))
        return 0;

    int64_t pinged_at = own->dialer.pinged_at, silence = link_ping(&own->link);
    if (own->dialer.pinged_at != pinged_at && link_needs_progress(&own->link))
        control_wake();
    return silence;
}

int64_t control_silence(link_id_t link)
{
    return ping(find(link));
}

void control_ping_all(void)
{
    for (control_link_t *own = LIST_FIRST(&control.links); own; own = LIST_NEXT(own, entry))
        ping(own);
}

/* The time of the latest telling that has no answer yet, or 0. */
static int64_t latest_unanswered(void)
{
    int64_t latest = 0;

    for (control_link_t *own = LIST_FIRST(&control.links); own; own = LIST_NEXT(own, entry))
        if (is_usable(own))
            latest = MAX(latest, own->told_at);
    return latest;
}

void control_tell_failure(int status, int64_t patience)
{
    frame_t frame = {.type = CONTROL_FAILS, .value = status};

    for (control_link_t *own = LIST_FIRST(&control.links); own; own = LIST_NEXT(own, entry))
        if (own->is_from_peer && !own->told_at && link_send(&own->link, &frame, NULL))
            own->told_at = tutti_now();
    control_wake();
    for (int64_t told_at; (told_at = latest_unanswered()) && tutti_now() < told_at + patience;)
        control_wait(told_at + patience);
}

void control_answer_trace_client(link_id_t link, const char *text)
{
    control_link_t *own = find(link);

    if (own) {
        link_send_bytes(&own->link, text, strlen(text));
        close_soon(own);
    }
}

static bool take_stream(const stream_t *stream, bool is_trace_client)
{
    control_link_t *own = add_link(stream);

    if (own)
        own->is_from_peer = !is_trace_client;
    if (own && is_trace_client)
        control.handlers->trace_client(own->id);
    else if (own) /* the end that has dialled is to notice first */
        stream_keep_alive(stream, 2 * control.link_timeout);
    return own != NULL;
}

/* ---- The loop ---- */

static void report_end(const control_link_t *own)
{
    const link_t *link = &own->link;

    if (link->state == LINK_UNREACHABLE) {
        control.handlers->lost(own->id, own->process, LOSS_UNREACHABLE);
    } else if (link->state == LINK_ENDED) {
        int status =
            own->dialer.address.kind == ADDRESS_UNIX ? stream_peer_exit_status(&link->stream) : -1;

        control.handlers->lost(own->id, own->process,
                               status > 0    ? LOSS_FAILED
                               : status == 0 ? LOSS_EXITED
                                             : LOSS_CLOSED);
    } else if (tutti_is_shortage(link->error) && link->stream.state == STREAM_CLOSED) {
        shortage_t shortage = shortage_of(link->error, "cannot open a connection");

        control.handlers->shortage(own->id, false, &shortage);
    } else if (link->state == LINK_FAILED && link->error != ESHUTDOWN) {
        control.handlers->broken(own->id, link->error);
    }
}

/* One that is still being dialled keeps its frames for a peer that is only stopped. */
static int64_t closing_time(const control_link_t *own)
{
    bool flushed = !link_needs_progress(&own->link);

    if (!link_is_up(&own->link) || (own->close_by && flushed))
        return 0;
    if (own->close_by)
        return own->close_by;
    return own->process && own->pins == 0 && own->dialer.pinged_at == 0 && flushed
               ? own->used_at + IDLE_LIFE
               : TUTTI_FOREVER;
}

/* Ends are reported here, after what came on other links in the same turn. A handler may add links,
 * but only at the head. Returns when the next is to close. */
static int64_t close_or_arm_links(int64_t now)
{
    int64_t due = TUTTI_FOREVER;

    for (control_link_t *own = LIST_FIRST(&control.links), *next; own; own = next) {
        int64_t closes_at = closing_time(own);

        next = LIST_NEXT(own, entry);
        if (now < closes_at) {
            link_arm(&own->link, &own->watcher);
            due = MIN(due, closes_at);
            continue;
        }
        if (own->process && !own->close_by)
            report_end(own);
        free_link(own);
    }
    return due;
}

static void *run(void *unused)
{
    bool is_hastened = false;

    (void)unused;
    control_lock();
    while (!control.stop) {
        if (control.wants_haste && !is_hastened)
            thread_shorten_slice();
        is_hastened = control.wants_haste;

        int64_t now = tutti_now(), links_due = close_or_arm_links(now);
        int64_t teams_due = control.handlers->tick(now);

        pthread_cond_broadcast(&control.changed);
        control_unlock();
        loop_wait(&control.loop, MIN(links_due, teams_due));
        control_lock();
        loop_dispatch(&control.loop);
    }
    control_unlock();
    return NULL;
}

/* ---- Life ---- */

static void close_everything(bool in_child)
{
    for (control_link_t *own = LIST_FIRST(&control.links), *next; own; own = next) {
        next = LIST_NEXT(own, entry);
        if (!in_child && own->link.state == LINK_OPEN)
            link_progress(&own->link);
        free_link(own);
    }
    acceptor_close(&control.acceptor, in_child);
    loop_close_wakeup(&control.loop);
    memset(&control, 0, sizeof control);
}

/* With the sockets open in a child, a dead parent would still look alive. */
static void after_fork_in_child(void)
{
    if (control.holders > 0)
        close_everything(true);
}

FORK_HOOK(thread, FORK_CONTROL_THREAD, .lock = &life_lock)
FORK_HOOK(control, FORK_CONTROL, .lock = &lock, .in_child = after_fork_in_child)

static tutti_status_t start(const control_handlers_t *handlers)
{
    contact_t *contact = &control.contact;
    pthread_condattr_t monotonic;
    secret_t name;

    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&control.changed, &monotonic);
    control.handlers = handlers;
    if (!loop_open_wakeup(&control.loop))
        return tutti_fail_errno(errno, "cannot start the control thread");
    TRY(secret_create(&name));
    TRY(secret_create(&contact->secret));
    memcpy(&contact->process, &name, sizeof contact->process);
    contact->process |= 1;
    contact->host_key = host_key(NULL);
    contact->pid = getpid();
    gethostname(contact->host, sizeof contact->host - 1);
    contact->local = address_unix("");
    TRY(acceptor_open(&control.acceptor, take_stream, contact->secret, &contact->local));
    loop_add(&control.loop, &control.acceptor.watcher);
    return thread_start(&control.thread, "tutti-control", run, NULL);
}

tutti_status_t control_hold(const control_handlers_t *handlers)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&life_lock);
    if (control.holders == 0 && (status = start(handlers)) != TUTTI_OK)
        close_everything(false);
    else
        control.holders++;
    pthread_mutex_unlock(&life_lock);
    return status;
}

bool control_hold_for_exit(void)
{
    pthread_mutex_lock(&life_lock);
    control_lock();
    bool holds = control.holders > 0 && !control.is_held_for_exit;
    control.holders += holds;
    control.is_held_for_exit |= holds;
    control_unlock();
    pthread_mutex_unlock(&life_lock);
    return holds;
}

bool control_is_held_for_exit(void)
{
    return control.is_held_for_exit;
}

void control_release(void)
{
    pthread_mutex_lock(&life_lock);
    if (--control.holders == 0) {
        control_lock();
        control.stop = true;
        control_wake();
        control_unlock();
        pthread_join(control.thread, NULL);
        pthread_cond_destroy(&control.changed);
        close_everything(false);
    }
    pthread_mutex_unlock(&life_lock);
}

tutti_status_t control_contact(const candidates_t *remote, port_range_t ports, int64_t link_timeout,
                               contact_t *contact)
{
    acceptor_t *acceptor = &control.acceptor;

    *contact = control.contact;
    contact->remote = *remote;
    if (remote->count == 0)
        return TUTTI_OK;
    TRY(handshake_prepare());
    if (control.link_timeout == 0)
        control.link_timeout = link_timeout;
    return candidates_listen(&acceptor->listener, &contact->remote, ports, &acceptor->peer_auth);
}
