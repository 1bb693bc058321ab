/* The control thread's life and its loop. Only the thread closes a descriptor while it runs, so
 * others may add to what it polls at any time. */
#include "health/control.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/host.h"
#include "base/report.h"
#include "base/thread.h"
#include "health/listeners.h"
#include "net/exit_status.h"

#define IDLE_LIFE (2 * SECOND)
#define PING_AFTER (100 * MILLISECOND)

enum { ALARM = LISTENERS, FIXED_POLLS };

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before `lock` */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static link_id_t last_line;

static struct {
    int holders;
    bool stop;
    pthread_t thread;
    pthread_cond_t changed;
    const control_handlers_t *handlers;
    contact_t contact;
    int64_t link_timeout;
    listeners_t listeners;
    int alarm;
    connection_t *connections, *served;
    ARRAY(struct pollfd) polls;
} control;

void control_lock(void)
{
    pthread_mutex_lock(&lock);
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
    eventfd_write(control.alarm, 1);
}

/* ---- Lines ---- */

static connection_t *add_connection(connection_t *connection)
{
    if (connection) {
        connection->next = control.connections;
        connection->line = ++last_line;
        control.connections = connection;
    }
    return connection;
}

static connection_t *find(link_id_t line)
{
    connection_t *connection = control.connections;

    while (connection && connection->line != line)
        connection = connection->next;
    return connection && connection->state < LINE_CLOSING ? connection : NULL;
}

link_id_t control_dial(const contact_t *contact)
{
    connection_t *connection = control.connections;

    while (connection &&
           (connection->process != contact->process || connection->state >= LINE_CLOSING))
        connection = connection->next;
    if (!connection && (connection = add_connection(connection_create(-1)))) {
        connection->process = contact->process;
        connection->address =
            contact->host_key == control.contact.host_key ? contact->local : contact->remote;
        connection->secret = contact->secret;
        connection->patience = control.link_timeout;
        connection->failing_since = tutti_now();
        connection_dial(connection, connection->failing_since);
        control_wake();
    }
    if (connection)
        connection->used_at = tutti_now();
    return connection ? connection->line : 0;
}

void control_redial(link_id_t line)
{
    connection_t *connection = find(line);

    if (connection && connection->state == LINE_CONNECTING) {
        connection->state = LINE_RESTING;
        connection->due = connection->failing_since = tutti_now();
        control_wake();
    }
}

static void hang_up(connection_t *connection)
{
    connection->state = connection->state == LINE_OPEN ? LINE_CLOSING : LINE_CLOSED;
    connection->due = deadline_after(IDLE_LIFE);
    control_wake();
}

/* A line on which an answer is owed stays, so that the next team need not find that out anew. */
void control_pin(link_id_t line, int change)
{
    connection_t *connection = find(line);

    if (connection && (connection->pins += change) == 0 && connection->pinged_at == 0)
        hang_up(connection);
}

void control_unpin_lazily(link_id_t line)
{
    connection_t *connection = find(line);

    if (connection) {
        connection->pins--;
        connection->used_at = tutti_now();
        control_wake();
    }
}

static bool write_out(connection_t *connection, const void *head, size_t head_bytes,
                      const void *body, size_t body_bytes, size_t padding)
{
    if (!connection)
        return true;
    if (!array_reserve(&connection->output,
                       connection->output.count + head_bytes + body_bytes + padding))
        return false;
    connection_write(connection, head, head_bytes);
    connection_write(connection, body, body_bytes);
    connection_write(connection, &(uint64_t){0}, padding);
    connection_flush(connection);
    if (connection->output.count > 0 || connection->state > LINE_OPEN)
        control_wake();
    return true;
}

bool control_send(link_id_t line, const frame_t *envelope, const void *body)
{
    return write_out(find(line), envelope, sizeof *envelope, body, envelope->bytes,
                     -(size_t)envelope->bytes % sizeof(uint64_t));
}

static bool write_signal(connection_t *connection, uint32_t type)
{
    return write_out(connection, &(frame_t){.type = type}, sizeof(frame_t), NULL, 0, 0);
}

static void ping(connection_t *connection, int64_t now)
{
    if (connection->pinged_at == 0 && now - connection->heard_at > PING_AFTER &&
        write_signal(connection, CONTROL_PING))
        connection->pinged_at = now;
}

int64_t control_silence(link_id_t line)
{
    connection_t *connection = find(line);
    int64_t now = tutti_now();

    if (connection)
        ping(connection, now);
    return connection && connection->pinged_at ? now - connection->pinged_at : 0;
}

void control_ping_all(void)
{
    for (connection_t *connection = control.connections; connection; connection = connection->next)
        if (connection->process != 0 && connection->state < LINE_CLOSING)
            ping(connection, tutti_now());
}

void control_answer_trace_client(link_id_t line, const char *text)
{
    connection_t *connection = find(line);

    write_out(connection, text, strlen(text), NULL, 0, 0);
    if (connection)
        hang_up(connection);
}

/* ---- The loop ---- */

static void deliver(link_id_t line, const frame_t *envelope, const void *body)
{
    connection_t *connection = control.served;

    connection->heard_at = tutti_now();
    connection->pinged_at = 0;
    if (envelope->type == CONTROL_PING) {
        write_signal(connection, CONTROL_PONG);
    } else if (envelope->type == CONTROL_NO_ROOM && envelope->bytes == sizeof(shortage_t)) {
        connection->state = LINE_TURNED_AWAY;
        control.handlers->shortage(line, true, body);
    } else if (envelope->type < CONTROL_PING) {
        control.handlers->message(line, envelope, body);
    }
}

static void accept_caller(int which, int64_t now)
{
    const connection_t *connection =
        add_connection(listeners_accept(&control.listeners, which, now));

    if (connection && which == VISITORS)
        control.handlers->trace_client(connection->line);
    else if (connection && which == FAR_DOOR) /* the caller is to notice first */
        connection_keep_alive(connection->fd, 2 * control.link_timeout);
}

static void report_end(const connection_t *connection)
{
    if (connection->state == LINE_RESTING) {
        shortage_t shortage = shortage_of(connection->shortage, "cannot open a connection");

        control.handlers->shortage(connection->line, false, &shortage);
    } else if (connection->state == LINE_UNREACHABLE) {
        control.handlers->lost(connection->process, LOSS_UNREACHABLE);
    } else if (connection->state == LINE_REFUSED) {
        bool is_near = connection->address.kind == ADDRESS_UNIX && connection->fd >= 0;
        int status = is_near ? peer_exit_status(connection->fd) : -1;

        control.handlers->lost(connection->process, status > 0    ? LOSS_FAILED
                                                    : status == 0 ? LOSS_EXITED
                                                                  : LOSS_CLOSED);
    }
}

/* Returns when the connection next needs a look. */
static int64_t tend(connection_t *connection, int64_t now)
{
    int64_t idle_at = connection->used_at + IDLE_LIFE;

    if (connection->state == LINE_RESTING && !connection->shortage && now >= connection->due)
        connection_dial(connection, now);
    if (connection->state == LINE_CLOSING &&
        (connection->output.count == 0 || now >= connection->due))
        connection->state = LINE_CLOSED;
    if (connection->process == 0 || connection->pins > 0 || connection->pinged_at != 0 ||
        connection->state >= LINE_CLOSING)
        return connection->state == LINE_OPEN ? TUTTI_FOREVER : connection->due;
    /* One that is still being dialled keeps its messages for a peer that is only stopped. */
    if (connection->state == LINE_OPEN && connection->output.count == 0 && now >= idle_at)
        connection->state = LINE_CLOSED;
    return connection->state == LINE_OPEN ? MAX(idle_at, now + PING_AFTER) : connection->due;
}

/* A handler may add connections, but only at the head. */
static int64_t tend_all(int64_t now)
{
    int64_t due = TUTTI_FOREVER;

    for (connection_t *connection = control.connections; connection;
         connection = connection->next) {
        int64_t next = tend(connection, now);

        due = MIN(due, next);
        if (connection->state > LINE_CLOSED ||
            (connection->state == LINE_RESTING && connection->shortage)) {
            report_end(connection);
            connection->state = LINE_CLOSED;
        }
    }
    for (connection_t **link = &control.connections, *connection; (connection = *link);) {
        if (connection->state == LINE_CLOSED) {
            *link = connection->next;
            connection_free(connection);
        } else {
            link = &connection->next;
        }
    }
    return due;
}

static bool list_polls(int64_t now)
{
    struct pollfd *fixed = control.polls.items;

    for (int i = 0; i < LISTENERS; i++)
        fixed[i] = (struct pollfd){listeners_descriptor(&control.listeners, i, now), POLLIN, 0};
    fixed[ALARM] = (struct pollfd){control.alarm, POLLIN, 0};
    control.polls.count = FIXED_POLLS;
    for (connection_t *connection = control.connections; connection; connection = connection->next)
        if (!array_push(&control.polls,
                        (struct pollfd){connection->fd, connection_events(connection), 0}))
            return false;
    return true;
}

/* False if there was no memory to read a line. */
static bool serve_polls(connection_t *polled, int64_t now)
{
    const struct pollfd *polls = control.polls.items;
    bool read_all = true;
    eventfd_t rings;

    if (polls[ALARM].revents)
        eventfd_read(control.alarm, &rings);
    for (size_t i = FIXED_POLLS; i < control.polls.count; i++, polled = polled->next) {
        if (polls[i].revents && polled->state != LINE_RESTING && polled->state < LINE_CLOSED) {
            polled->shortage = 0;
            connection_serve(control.served = polled, &(control_handlers_t){.message = deliver},
                             now);
            read_all &= polled->shortage == 0 || polled->state == LINE_RESTING;
        }
    }
    for (int i = 0; i < LISTENERS; i++)
        if (polls[i].revents)
            accept_caller(i, now);
    return read_all;
}

/* Returns an errno if some line went unread. */
static int take_turn(void)
{
    int64_t now = tutti_now(), lines_due = tend_all(now), teams_due = control.handlers->tick(now);
    int64_t due = MIN(lines_due, teams_due);
    connection_t *first_polled = control.connections;
    int error = list_polls(now) ? 0 : ENOMEM;

    if (now < control.listeners.paused_until)
        due = MIN(due, control.listeners.paused_until);
    pthread_cond_broadcast(&control.changed);
    control_unlock();
    /* poll(2) gives EINVAL for more descriptors than the limit allows. */
    if (poll_until(control.polls.items, (int)control.polls.count, error ? now : due) < 0)
        error = errno == EINVAL ? EMFILE : errno;
    control_lock();
    return serve_polls(first_polled, tutti_now()) ? error : ENOMEM;
}

static void *serve(void *unused)
{
    (void)unused;
    control_lock();
    while (!control.stop) {
        int error = take_turn();

        if (error != 0) {
            shortage_t shortage = shortage_of(error, "cannot read its control messages");

            control.handlers->shortage(0, false, &shortage);
            pthread_cond_broadcast(&control.changed);
            control_wait(deadline_after(SHORTAGE_PAUSE));
        }
    }
    control_unlock();
    return NULL;
}

/* ---- Life ---- */

static void close_everything(bool in_child)
{
    for (connection_t *connection; (connection = control.connections);
         connection_free(connection)) {
        control.connections = connection->next;
        if (!in_child)
            connection_flush(connection);
    }
    listeners_close(&control.listeners, in_child);
    if (control.alarm >= 0)
        close(control.alarm);
    free(control.polls.items);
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

    tutti_status_t status = listeners_open(&control.listeners);
    control.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (control.alarm < 0 || !array_reserve(&control.polls, FIXED_POLLS))
        return tutti_fail_errno(errno, "cannot start the control thread");
    if (status == TUTTI_OK)
        status = secret_create(&name);
    if (status == TUTTI_OK)
        status = secret_create(&contact->secret);
    if (status != TUTTI_OK)
        return status;
    memcpy(&contact->process, &name, sizeof contact->process);
    contact->process |= 1;
    contact->host_key = host_key(NULL);
    contact->pid = getpid();
    gethostname(contact->host, sizeof contact->host - 1);
    contact->local = address_unix("");
    status = listeners_add_door(&control.listeners, NEAR_DOOR, &contact->secret, &contact->local);
    return status == TUTTI_OK ? thread_start(&control.thread, "tutti-control", serve, NULL)
                              : status;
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

tutti_status_t control_contact(bool far, const char *iface, int64_t link_timeout,
                               contact_t *contact)
{
    tutti_status_t status = TUTTI_OK;

    if (far && !control.listeners.doors[FAR_DOOR]) {
        control.link_timeout = link_timeout;
        status = address_of_host(iface, &control.contact.remote);
        if (status == TUTTI_OK)
            status = listeners_add_door(&control.listeners, FAR_DOOR, &control.contact.secret,
                                        &control.contact.remote);
        control_wake();
    }
    *contact = control.contact;
    return status;
}
