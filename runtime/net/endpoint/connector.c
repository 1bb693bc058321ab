/* A connector's life, also through a fork. */
#include <unistd.h>

#include "base/fork.h"
#include "base/report.h"
#include "base/thread.h"
#include "net/endpoint/endpoint.h"

/* A mutex is not fair, and under a flood the thread would keep all others out. */
static void lock_listener(connector_t *connector)
{
    connector->listener_waiters++;
    pthread_mutex_lock(&connector->listener_lock);
    connector->listener_waiters--;
}

tutti_status_t connector_listen(connector_t *connector, candidates_t *candidates)
{
    lock_listener(connector);

    int before = connector->listener.socket_count;
    tutti_status_t status =
        candidates_listen(&connector->listener, candidates, connector->ports, &connector->auth);
    bool is_new = connector->listener.socket_count > before;

    pthread_mutex_unlock(&connector->listener_lock);
    if (is_new)
        tutti_log(TUTTI_LOG_INFO, "tutti-connect listens for data at %s",
                  candidates_text(candidates).text);
    return status;
}

/* ---- Forks ---- */

static pthread_mutex_t connectors_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, connector) connectors;

static void before_fork(void)
{
    for (connector_t *at = LIST_FIRST(&connectors); at; at = LIST_NEXT(at, link)) {
        lock_listener(at);
        pthread_mutex_lock(&at->lock);
    }
}

static void after_fork(void)
{
    for (connector_t *at = LIST_FIRST(&connectors); at; at = LIST_NEXT(at, link)) {
        pthread_mutex_unlock(&at->lock);
        pthread_mutex_unlock(&at->listener_lock);
    }
}

/* Another thread may have been amid a read or write, so the streams' memory is left as it is. */
static void drop_sockets(tutti_endpoint_t *endpoint)
{
    for (tutti_stream_t *at = SLIST_FIRST(&endpoint->streams); at; at = SLIST_NEXT(at, link)) {
        attempt_cancel(at);
        if (at->stream.state != STREAM_CLOSED)
            close(at->stream.fd);
        at->stream.fd = -1;
    }
}

/* With the sockets open in a child, a parent that has closed or died would still seem to be there.
 */
static void after_fork_in_child(void)
{
    for (connector_t *at = LIST_FIRST(&connectors); at; at = LIST_NEXT(at, link)) {
        loop_close_wakeup(&at->loop);
        listener_close(&at->listener);
        accepting_drop_callers(at);
        for (tutti_endpoint_t *one = LIST_FIRST(&at->endpoints); one; one = LIST_NEXT(one, link))
            drop_sockets(one);
    }
    after_fork();
    LIST_INIT(&connectors);
}

FORK_HOOK(connectors, FORK_COMPONENT, .lock = &connectors_lock, .before = before_fork,
          .in_parent = after_fork, .in_child = after_fork_in_child)

/* ---- Its life ---- */

/* The last turn frees the attempts that were cancelled before the stop. */
static void *run(void *argument)
{
    connector_t *connector = argument;

    for (bool is_last = false; !is_last;) {
        is_last = connector->stops;
        loop_wait(&connector->loop, is_last ? 0 : TUTTI_FOREVER);
        loop_dispatch(&connector->loop);
    }
    return NULL;
}

static tutti_status_t start(connector_t *connector)
{
    TRY(listener_start(&connector->listener));
    if (!loop_open_wakeup(&connector->loop))
        return tutti_fail_errno(errno, "cannot start the thread tutti-connect");
    accepting_start(connector);
    return thread_start(&connector->thread, "tutti-connect", run, connector);
}

static void discard(connector_t *connector)
{
    accepting_drop_callers(connector);
    loop_close_wakeup(&connector->loop);
    listener_shutdown(&connector->listener);
    tutti_table_clear(&connector->by_id);
    pthread_mutex_destroy(&connector->listener_lock);
    pthread_mutex_destroy(&connector->lock);
    free(connector);
}

tutti_status_t tutti_connector_open(const tutti_tl_params_t *params, void **connector)
{
    connector_t *made = calloc(1, sizeof *made);

    if (!made)
        return out_of_memory();
    pthread_mutex_init(&made->listener_lock, NULL);
    pthread_mutex_init(&made->lock, NULL);
    made->ports = (port_range_t){params->first_port, params->last_port};

    tutti_status_t status = start(made);
    if (status != TUTTI_OK) {
        discard(made);
        return status;
    }
    pthread_mutex_lock(&connectors_lock);
    LIST_INSERT_HEAD(&connectors, made, link);
    pthread_mutex_unlock(&connectors_lock);
    *connector = made;
    return TUTTI_OK;
}

void tutti_connector_close(void *connector)
{
    connector_t *closing = connector;

    closing->stops = true;
    loop_wake(&closing->loop);
    pthread_join(closing->thread, NULL);
    pthread_mutex_lock(&connectors_lock);
    LIST_REMOVE(closing, link);
    pthread_mutex_unlock(&connectors_lock);
    discard(closing);
}
