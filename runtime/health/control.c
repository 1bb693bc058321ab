/* The control thread's life and its loop. Only the thread closes a descriptor while it runs, so
 * others may add to what it polls at any time. */
#include "health/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "base/thread.h"
#include "bootstrap/exchange.h"
#include "health/connection.h"

#define IDLE_LIFE (2 * SECOND)
#define ACCEPT_PAUSE (100 * MILLISECOND)

enum { NEAR_DOOR, FAR_DOOR, DOORS, VISITORS = DOORS, ALARM, FIXED_POLLS };

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before `lock` */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static line_t last_line;

static struct {
    int holders;
    bool stop;
    pthread_t thread;
    pthread_cond_t changed;
    const control_handlers_t *handlers;
    contact_t contact;
    int64_t link_timeout;
    door_t *doors[DOORS];
    int visitors, alarm;
    int64_t accept_from; /* a listener stays readable while there is no descriptor to accept with */
    connection_t *connections;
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

static connection_t *add_connection(int fd)
{
    connection_t *connection = malloc(sizeof *connection);

    if (!connection) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    *connection =
        (connection_t){control.connections, ++last_line, LINE_OPEN, fd, .due = TUTTI_FOREVER};
    return control.connections = connection;
}

static connection_t *find(line_t line)
{
    connection_t *connection = control.connections;

    while (connection && connection->line != line)
        connection = connection->next;
    return connection && connection->state < LINE_CLOSING ? connection : NULL;
}

line_t control_dial(const contact_t *contact)
{
    connection_t *connection = control.connections;

    while (connection &&
           (connection->process != contact->process || connection->state >= LINE_CLOSING))
        connection = connection->next;
    if (!connection && (connection = add_connection(-1))) {
        connection->process = contact->process;
        connection->address =
            contact->place == control.contact.place ? contact->near : contact->far;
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

static void hang_up(connection_t *connection)
{
    connection->state = connection->state == LINE_OPEN ? LINE_CLOSING : LINE_CLOSED;
    connection->due = deadline_after(IDLE_LIFE);
    control_wake();
}

void control_pin(line_t line, int change)
{
    connection_t *connection = find(line);

    if (connection && (connection->pins += change) == 0)
        hang_up(connection);
}

static void write_out(connection_t *connection, const void *head, size_t head_bytes,
                      const void *body, size_t body_bytes, size_t padding)
{
    if (!connection || !array_reserve(&connection->output,
                                      connection->output.count + head_bytes + body_bytes + padding))
        return;
    connection_write(connection, head, head_bytes);
    connection_write(connection, body, body_bytes);
    connection_write(connection, &(uint64_t){0}, padding);
    connection_flush(connection);
    if (connection->output.count > 0 || connection->state > LINE_OPEN)
        control_wake();
}

void control_send(line_t line, const envelope_t *envelope, const void *body)
{
    write_out(find(line), envelope, sizeof *envelope, body, envelope->bytes,
              -(size_t)envelope->bytes % sizeof(uint64_t));
}

void control_answer_visitor(line_t line, const char *text)
{
    connection_t *connection = find(line);

    write_out(connection, text, strlen(text), NULL, 0, 0);
    if (connection)
        hang_up(connection);
}

/* ---- The loop ---- */

static void admit(int which, int64_t now)
{
    int fd;

    if (door_admit(control.doors[which], &fd) != TUTTI_OK)
        control.accept_from = now + ACCEPT_PAUSE;
    if (fd >= 0 && add_connection(fd) && which == FAR_DOOR)
        connection_keep_alive(fd, 2 * control.link_timeout); /* the caller is to notice first */
}

static void receive_visitor(int64_t now)
{
    static const char refusal[] = "{\"error\": \"only the process's own user may ask\"}\n";
    int fd = socket_accept(control.visitors);
    struct ucred visitor;

    if (fd < 0) {
        control.accept_from = errno == EAGAIN ? 0 : now + ACCEPT_PAUSE;
    } else if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &visitor, &(socklen_t){sizeof visitor}) !=
                   0 ||
               visitor.uid != geteuid()) {
        socket_write(fd, refusal, strlen(refusal), 0);
        close(fd);
    } else if (add_connection(fd)) {
        control.handlers->visitor(last_line);
    }
}

/* Returns when the connection next needs a look. */
static int64_t tend(connection_t *connection, int64_t now)
{
    int64_t idle_at = connection->used_at + IDLE_LIFE;

    if (connection->state == LINE_RESTING && now >= connection->due)
        connection_dial(connection, now);
    if (connection->state == LINE_CLOSING &&
        (connection->output.count == 0 || now >= connection->due))
        connection->state = LINE_CLOSED;
    if (connection->process == 0 || connection->pins > 0 || connection->state >= LINE_CLOSING)
        return connection->state == LINE_OPEN ? TUTTI_FOREVER : connection->due;
    /* One that is still being dialled keeps its messages for a peer that is only stopped. */
    if (connection->state == LINE_OPEN && connection->output.count == 0 && now >= idle_at)
        connection->state = LINE_CLOSED;
    return connection->state == LINE_OPEN ? MAX(idle_at, now + ACCEPT_PAUSE) : connection->due;
}

/* A handler may add connections, but only at the head. */
static int64_t tend_all(int64_t now)
{
    int64_t due = TUTTI_FOREVER;

    for (connection_t *connection = control.connections; connection;
         connection = connection->next) {
        int64_t next = tend(connection, now);

        due = MIN(due, next);
        if (connection->state > LINE_CLOSED) {
            control.handlers->lost(connection->process, connection->state == LINE_UNREACHABLE);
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

static void list_polls(int64_t now)
{
    bool accepting = now >= control.accept_from;
    struct pollfd *fixed = control.polls.items;

    for (int i = 0; i < DOORS; i++)
        fixed[i] = (struct pollfd){
            accepting && control.doors[i] ? door_descriptor(control.doors[i]) : -1, POLLIN, 0};
    fixed[VISITORS] = (struct pollfd){accepting ? control.visitors : -1, POLLIN, 0};
    fixed[ALARM] = (struct pollfd){control.alarm, POLLIN, 0};
    control.polls.count = FIXED_POLLS;
    for (connection_t *connection = control.connections; connection; connection = connection->next)
        if (!array_push(&control.polls,
                        (struct pollfd){connection->fd, connection_events(connection), 0}))
            return;
}

static void serve_polls(connection_t *first_polled, int64_t now)
{
    const struct pollfd *polls = control.polls.items;
    eventfd_t rings;

    if (polls[ALARM].revents)
        eventfd_read(control.alarm, &rings);
    for (size_t i = FIXED_POLLS; i < control.polls.count; i++, first_polled = first_polled->next)
        if (polls[i].revents && first_polled->state < LINE_CLOSED)
            connection_serve(first_polled, control.handlers, now);
    for (int i = 0; i < DOORS; i++)
        if (polls[i].revents)
            admit(i, now);
    if (polls[VISITORS].revents)
        receive_visitor(now);
}

static void *serve(void *unused)
{
    (void)unused;
    control_lock();
    while (!control.stop) {
        int64_t now = tutti_now(), lines_due = tend_all(now),
                teams_due = control.handlers->tick(now);
        int64_t due = MIN(lines_due, teams_due);
        connection_t *first_polled = control.connections;

        list_polls(now);
        if (now < control.accept_from)
            due = MIN(due, control.accept_from);
        pthread_cond_broadcast(&control.changed);
        control_unlock();
        poll_until(control.polls.items, (int)control.polls.count, due);
        control_lock();
        serve_polls(first_polled, tutti_now());
    }
    control_unlock();
    return NULL;
}

/* ---- Life ---- */

static tutti_status_t open_door(int which, address_t *address)
{
    int listener = socket_listen(address);

    if (listener < 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot listen for control messages on %s: %m",
                          address_text(address).text);
    return door_open(&control.contact.secret, &listener, 1, &control.doors[which]);
}

/* If the name is taken, the job runs all the same, and only `tutti trace --pid` fails. */
static int listen_for_visitors(void)
{
    struct stat namespace = {0};
    char name[ADDRESS_NAME_MAX];

    stat("/proc/self/ns/pid", &namespace);
    snprintf(name, sizeof name, "tutti-trace-%ju-%d", (uintmax_t) namespace.st_ino, (int)getpid());

    address_t address = address_unix(name);
    return socket_listen(&address);
}

/* A child only closes its copies: shutting a socket down would end it for the parent too. */
static void close_everything(bool in_child)
{
    for (connection_t *connection; (connection = control.connections);
         connection_free(connection)) {
        control.connections = connection->next;
        if (!in_child)
            connection_flush(connection);
    }
    for (int i = 0; i < DOORS; i++)
        (in_child ? door_abandon : door_close)(control.doors[i]);
    if (control.visitors >= 0)
        close(control.visitors);
    if (control.alarm >= 0)
        close(control.alarm);
    free(control.polls.items);
    memset(&control, 0, sizeof control);
}

static void before_fork(void)
{
    pthread_mutex_lock(&life_lock);
    control_lock();
}

static void after_fork(void)
{
    control_unlock();
    pthread_mutex_unlock(&life_lock);
}

/* With the sockets open in a child, a dead parent would still look alive. */
static void after_fork_in_child(void)
{
    if (control.holders > 0)
        close_everything(true);
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static tutti_status_t start(const control_handlers_t *handlers)
{
    contact_t *contact = &control.contact;
    pthread_condattr_t monotonic;
    secret_t name;

    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&control.changed, &monotonic);
    control.handlers = handlers;
    control.visitors = listen_for_visitors();
    control.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (control.alarm < 0 || !array_reserve(&control.polls, FIXED_POLLS))
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot start the control thread: %m");

    tutti_status_t status = secret_create(&name);
    if (status == TUTTI_OK)
        status = secret_create(&contact->secret);
    if (status != TUTTI_OK)
        return status;
    memcpy(&contact->process, &name, sizeof contact->process);
    contact->process |= 1;
    contact->place = host_key(NULL);
    contact->pid = getpid();
    gethostname(contact->host, sizeof contact->host - 1);
    contact->near = address_unix("");
    status = open_door(NEAR_DOOR, &contact->near);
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

    if (far && !control.doors[FAR_DOOR]) {
        control.link_timeout = link_timeout;
        status = address_of_host(iface, &control.contact.far);
        if (status == TUTTI_OK)
            status = open_door(FAR_DOOR, &control.contact.far);
        control_wake();
    }
    *contact = control.contact;
    return status;
}
