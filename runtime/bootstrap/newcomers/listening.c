/* The life of a queue, and the service thread's part: it accepts newcomers. */
#include <errno.h>
#include <sys/resource.h>

#include "base/fork.h"
#include "bootstrap/newcomers/state.h"
#include "net/service.h"

#define RETRY_AFTER (100 * MILLISECOND)
/* Those that came before the queue opened have yet to shake hands. */
#define FIRST_HANDSHAKES (500 * MILLISECOND)

/* Unless a team asks for more, the others wait in the kernel. */
enum { USUAL_MOST = 1024, ACCEPTS_IN_A_TURN = 64 };

pthread_mutex_t newcomers_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, newcomer_queue) queues;

/* With the sockets open in a child, a dead rank 0 would still look alive. */
static void close_in_child(void)
{
    for (newcomer_queue_t *queue = LIST_FIRST(&queues); queue; queue = LIST_NEXT(queue, entry)) {
        if (queue->opened)
            listener_close(&queue->opened->listener);
        queue->is_closed = true;
        while (!TAILQ_EMPTY(&queue->newcomers))
            newcomers_drop(queue, TAILQ_FIRST(&queue->newcomers), TUTTI_OK);
    }
}

FORK_HOOK(newcomers, FORK_LEAF, .lock = &newcomers_lock, .in_child = close_in_child)

/* ---- Accepting ---- */

static bool has_room(newcomer_queue_t *queue)
{
    pthread_mutex_lock(&newcomers_lock);
    if (queue->length >= queue->most)
        newcomers_look(queue);

    bool has = queue->length < queue->most;
    pthread_mutex_unlock(&newcomers_lock);
    return has;
}

static bool accept_one(newcomer_queue_t *queue)
{
    newcomer_t *newcomer = has_room(queue) ? calloc(1, sizeof *newcomer) : NULL;
    stream_t stream = {0};
    bool goes_on = newcomer && listener_accept(&queue->opened->listener, &stream) == TUTTI_OK;

    if (!goes_on || stream.state != STREAM_OPEN) {
        free(newcomer);
        return goes_on;
    }
    stream_keep_alive(&stream, queue->link_timeout);
    newcomer->link = link_on(stream);
    pthread_mutex_lock(&newcomers_lock);
    TAILQ_INSERT_TAIL(&queue->newcomers, newcomer, entry);
    queue->length++;
    pthread_mutex_unlock(&newcomers_lock);
    return true;
}

/* Callers of other jobs come by in the normal course. */
static void note_rejections(newcomer_queue_t *queue, const listener_t *listener)
{
    if (listener->rejections == queue->rejections || listener->last_rejection == ENXIO)
        return;
    tutti_set_error("%s, and was refused; if it is a newcomer, %s", rejection_text(listener).text,
                    listener->last_rejection == EUSERS         ? USER_CURE
                    : queue->credentials.scope.nonce_is_secret ? ID_CURE
                                                               : KEY_CURE);
    newcomers_note_loss(queue, TUTTI_ERR_CONFIG);
}

/* A newcomer that dials several addresses drops all connections but one, so a broken handshake
 * shows a loss only where none has come through. */
static void note_breaks(newcomer_queue_t *queue, const listener_t *listener)
{
    if (queue->has_settled || queue->is_accepting)
        return;
    queue->has_settled = true;
    if (listener->breaks > 0 && queue->length == 0 && queue->loss == TUTTI_OK)
        newcomers_note_loss(queue, tutti_fail(TUTTI_ERR_PEER_LOST,
                                              "a newcomer has died or given up before rank 0 "
                                              "could learn its name; see its output"));
}

static void on_listener(watcher_t *watcher)
{
    newcomer_queue_t *queue = WATCHER_OWNER(watcher, newcomer_queue_t, watcher);
    listener_t *listener = &queue->opened->listener;
    bool goes_on = true, is_busy = true;

    for (int i = 0; goes_on && is_busy && i < ACCEPTS_IN_A_TURN; i++) {
        goes_on = accept_one(queue);
        is_busy = listener_has_work(listener);
    }
    watcher->fd = goes_on ? listener->descriptor : -1;
    watcher->due = goes_on ? TUTTI_FOREVER : deadline_after(RETRY_AFTER);
    pthread_mutex_lock(&newcomers_lock);
    queue->is_accepting = goes_on && (is_busy || listener_has_handshakes(listener));
    note_rejections(queue, listener);
    note_breaks(queue, listener);
    pthread_mutex_unlock(&newcomers_lock);
    warn_of_rejections(listener, &queue->rejections);
}

/* ---- Opening and closing ---- */

static bool is_settled(newcomer_queue_t *queue)
{
    const newcomer_t *newcomer;

    pthread_mutex_lock(&newcomers_lock);
    newcomers_look(queue);

    bool is = !queue->is_accepting;
    TAILQ_FOREACH(newcomer, &queue->newcomers, entry)
    is &= newcomer->settings != NULL;
    pthread_mutex_unlock(&newcomers_lock);
    return is;
}

static tutti_status_t start(const join_options_t *options, newcomer_queue_t *queue)
{
    rendezvous_t rendezvous = id_rendezvous(options, &queue->id);
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    queue->most = (int)MIN(limit.rlim_cur / 4, USUAL_MOST);
    queue->link_timeout = options->link_timeout;
    queue->is_accepting = true;
    TRY(credentials_open(&queue->credentials, &rendezvous.key, &rendezvous.scope, true));
    queue->opened->auth = queue->credentials.auth;
    TRY(listener_start(&queue->opened->listener));
    queue->watcher = WATCHER(on_listener);
    queue->watcher.due = 0;
    return service_add(&queue->watcher);
}

static newcomer_queue_t *find_and_hold(const tutti_id_t *id)
{
    pthread_mutex_lock(&newcomers_lock);

    newcomer_queue_t *queue = LIST_FIRST(&queues);
    while (queue && (queue->is_closed || memcmp(&queue->id, id, sizeof *id) != 0))
        queue = LIST_NEXT(queue, entry);
    if (queue)
        queue->holders++;
    pthread_mutex_unlock(&newcomers_lock);
    return queue;
}

tutti_status_t newcomers_open(const join_options_t *options, const tutti_id_t *id,
                              newcomer_queue_t **opened)
{
    TRY(tutti_id_check(id));
    if ((*opened = find_and_hold(id)))
        return TUTTI_OK;

    newcomer_queue_t *queue = calloc(1, sizeof *queue);
    if (!queue)
        return out_of_memory();
    *queue = (newcomer_queue_t){.holders = 1, .id = *id, .opened = id_detach(id)};
    TAILQ_INIT(&queue->newcomers);

    tutti_status_t status =
        queue->opened ? start(options, queue)
                      : tutti_fail(TUTTI_ERR_INVALID,
                                   "rank 0 cannot use this id: another process made it, or it is "
                                   "closed; rank 0 must call %s",
                                   process_term("tutti_id_create"));
    if (status != TUTTI_OK) {
        if (queue->opened)
            listener_shutdown(&queue->opened->listener);
        free(queue->opened);
        free(queue);
        return status;
    }
    pthread_mutex_lock(&newcomers_lock);
    LIST_INSERT_HEAD(&queues, queue, entry);
    pthread_mutex_unlock(&newcomers_lock);
    for (int64_t end = deadline_after(FIRST_HANDSHAKES); !is_settled(queue) && tutti_now() < end;)
        sleep_until(deadline_after(100 * MICROSECOND));
    *opened = queue;
    return TUTTI_OK;
}

/* Those that a team has taken are left to that. */
static void close_queue(newcomer_queue_t *queue)
{
    pthread_mutex_lock(&newcomers_lock);
    bool was_closed = queue->is_closed;
    queue->is_closed = true;
    pthread_mutex_unlock(&newcomers_lock);
    if (was_closed)
        return;

    char error[ERROR_TEXT_MAX];

    service_remove(&queue->watcher);
    memcpy(error, tutti_last_error(), strlen(tutti_last_error()) + 1);
    tutti_set_error("rank 0 closed the id while this newcomer waited; ask it for a new one");
    pthread_mutex_lock(&newcomers_lock);
    listener_shutdown(&queue->opened->listener);
    for (newcomer_t *newcomer = TAILQ_FIRST(&queue->newcomers), *next; newcomer; newcomer = next) {
        next = TAILQ_NEXT(newcomer, entry);
        if (!newcomer->taker)
            newcomers_drop(queue, newcomer, TUTTI_ERR_ABORTED);
    }
    pthread_mutex_unlock(&newcomers_lock);
    tutti_set_error("%s", error);
}

newcomer_queue_t *newcomers_hold(newcomer_queue_t *queue)
{
    if (queue) {
        pthread_mutex_lock(&newcomers_lock);
        queue->holders++;
        pthread_mutex_unlock(&newcomers_lock);
    }
    return queue;
}

void newcomers_release(newcomer_queue_t *queue)
{
    if (!queue)
        return;
    pthread_mutex_lock(&newcomers_lock);

    bool is_last = --queue->holders == 0;
    if (is_last)
        LIST_REMOVE(queue, entry);
    pthread_mutex_unlock(&newcomers_lock);
    if (!is_last)
        return;
    close_queue(queue);
    free(queue->opened);
    free(queue);
}

void newcomers_close_id(const tutti_id_t *id)
{
    newcomer_queue_t *queue = find_and_hold(id);

    if (queue)
        close_queue(queue);
    newcomers_release(queue);
}
