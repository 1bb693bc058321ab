/* The newcomers in a queue: who is there, and what a team that grows says to them. */
#include <stdio.h>

#include "bootstrap/newcomers/state.h"
#include "settings/listing.h"

/* A frame this short fits the socket, unless the newcomer's host is gone. */
#define SEND_TIMEOUT (50 * MILLISECOND)

#define FOR_EACH_NEWCOMER(queue, newcomer)                                                         \
    for (newcomer_t * (newcomer) = TAILQ_FIRST(&(queue)->newcomers), *next_;                       \
         (newcomer) && (next_ = TAILQ_NEXT(newcomer, entry), true); (newcomer) = next_)

typedef struct {
    char text[128];
} newcomer_name_t;

static newcomer_name_t name_of(const newcomer_t *newcomer)
{
    newcomer_name_t name = {"a newcomer"};

    if (newcomer->settings)
        snprintf(name.text, sizeof name.text, "a newcomer (pid %d on host %s)", newcomer->hello.pid,
                 newcomer->hello.host_name);
    return name;
}

void newcomers_note_loss(newcomer_queue_t *queue, tutti_status_t status)
{
    queue->loss = status;
    queue->lost_at = tutti_now();
    snprintf(queue->loss_text, sizeof queue->loss_text, "%s", tutti_last_error());
}

void newcomers_drop(newcomer_queue_t *queue, newcomer_t *newcomer, tutti_status_t status)
{
    if (status != TUTTI_OK && newcomer->link.state == LINK_OPEN)
        send_failure(&newcomer->link, status, deadline_after(SEND_TIMEOUT));
    TAILQ_REMOVE(&queue->newcomers, newcomer, entry);
    queue->length--;
    link_close(&newcomer->link);
    free(newcomer->settings);
    free(newcomer);
}

static tutti_status_t read_hello(newcomer_t *newcomer)
{
    const frame_t *frame = &newcomer->link.frame;
    const char *body = newcomer->link.body;

    if (frame->type == TREE_HELLO)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "a process came to make a new %s at an id where one grows; it must "
                          "call %s",
                          process_term("team"), process_term("tutti_team_join"));
    if (frame->type != NEWCOMER_HELLO || newcomer->settings || frame->bytes <= sizeof(hello_t) ||
        body[frame->bytes - 1] != '\0')
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "%s sent what none should; all must run the same version of Tutti",
                          name_of(newcomer).text);
    memcpy(&newcomer->hello, body, sizeof(hello_t));
    newcomer->hello.host_name[sizeof newcomer->hello.host_name - 1] = '\0';
    newcomer->settings = strdup(body + sizeof(hello_t));
    return newcomer->settings ? TUTTI_OK : out_of_memory();
}

/* An error says why it is of no more use. */
static tutti_status_t listen_to(newcomer_t *newcomer)
{
    link_t *link = &newcomer->link;
    tutti_status_t status = TUTTI_OK;

    while (status == TUTTI_OK && link_receive(link, NULL, 0, NEWCOMER_HELLO_MAX)) {
        const frame_t *frame = &link->frame;

        if (frame->type == TREE_FAILURE && frame->value < 0 && frame->value >= TUTTI_ERR_SYSTEM)
            status = tutti_fail(frame->value, "%s has failed: %.*s", name_of(newcomer).text,
                                (int)MIN(frame->bytes, ERROR_TEXT_MAX), (const char *)link->body);
        else
            status = read_hello(newcomer);
        link_free_body(link);
    }
    if (status != TUTTI_OK || link->state == LINK_OPEN)
        return status;
    return tutti_fail(TUTTI_ERR_PEER_LOST, "%s %s; see its output", name_of(newcomer).text,
                      link->state == LINK_UNREACHABLE ? "cannot be reached over the network"
                                                      : "has died or given up");
}

void newcomers_look(newcomer_queue_t *queue)
{
    FOR_EACH_NEWCOMER (queue, newcomer) {
        tutti_status_t status = newcomer->taker ? TUTTI_OK : listen_to(newcomer);

        if (status != TUTTI_OK) {
            newcomers_note_loss(queue, status);
            newcomers_drop(queue, newcomer, status);
        }
    }
}

static bool is_waiting(const newcomer_t *newcomer)
{
    return newcomer->settings && !newcomer->taker;
}

static int count_waiting(newcomer_queue_t *queue)
{
    int count = 0;

    newcomers_look(queue);
    FOR_EACH_NEWCOMER (queue, newcomer)
        count += is_waiting(newcomer);
    return count;
}

int newcomers_count(newcomer_queue_t *queue)
{
    pthread_mutex_lock(&newcomers_lock);

    int count = count_waiting(queue);
    if (queue->loss == TUTTI_ERR_PEER_LOST)
        queue->loss = TUTTI_OK;
    pthread_mutex_unlock(&newcomers_lock);
    return count;
}

/* ---- Growing ---- */

static tutti_status_t check_settings(const newcomer_t *newcomer, const char *settings)
{
    if (strcmp(newcomer->settings, settings) == 0)
        return TUTTI_OK;

    listing_key_t key = listing_first_difference(settings, newcomer->settings);
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "%s and the members disagree on %.*s: it is %s on the newcomer, and %s on "
                      "the members; give every rank the same value",
                      name_of(newcomer).text, key.length, key.text,
                      listing_show(newcomer->settings, key).text, listing_show(settings, key).text);
}

/* A loss that was noticed long ago says nothing of those that are awaited now. */
static tutti_status_t blame_shortfall(newcomer_queue_t *queue, int come, int count,
                                      int64_t deadline)
{
    tutti_status_t loss = queue->loss;
    int64_t now = tutti_now();

    queue->loss = TUTTI_OK;
    if (loss != TUTTI_OK && now - queue->lost_at < queue->link_timeout)
        return tutti_fail(loss, "%s", queue->loss_text);
    if (now < deadline)
        return TUTTI_IN_PROGRESS;
    return tutti_fail(TUTTI_ERR_TIMEOUT,
                      "timed out: %d of %d newcomers never joined; check that they have started "
                      "and can reach rank 0 (see TUTTI_IFACE, and for a firewall "
                      "TUTTI_PORT_RANGE), or raise TUTTI_TIMEOUT",
                      count - come, count);
}

static tutti_status_t take(newcomer_queue_t *queue, const void *taker, int count,
                           const char *settings, int64_t deadline, newcomer_origin_t *origin)
{
    int come = 0, waiting = count_waiting(queue);

    if (queue->is_closed)
        return tutti_fail(TUTTI_ERR_ABORTED, "rank 0 destroyed the id before all had joined");
    queue->most = MAX(queue->most, count);
    FOR_EACH_NEWCOMER (queue, newcomer) {
        if (is_waiting(newcomer) && come++ < count &&
            check_settings(newcomer, settings) != TUTTI_OK) {
            newcomers_drop(queue, newcomer, TUTTI_ERR_CONFIG);
            return TUTTI_ERR_CONFIG;
        }
    }
    if (waiting < count)
        return blame_shortfall(queue, waiting, count, deadline);
    queue->loss = TUTTI_OK;
    FOR_EACH_NEWCOMER (queue, newcomer) {
        if (!is_waiting(newcomer) || count-- <= 0)
            continue;
        newcomer->taker = taker;
        if (!origin->any_is_far && !stream_is_local(&newcomer->link.stream))
            *origin = (newcomer_origin_t){true, stream_local_address(&newcomer->link.stream)};
    }
    return TUTTI_OK;
}

tutti_status_t newcomers_take(newcomer_queue_t *queue, const void *taker, int count,
                              const char *settings, int64_t deadline, newcomer_origin_t *origin)
{
    *origin = (newcomer_origin_t){0};
    pthread_mutex_lock(&newcomers_lock);

    tutti_status_t status = take(queue, taker, count, settings, deadline, origin);
    pthread_mutex_unlock(&newcomers_lock);
    return status;
}

void newcomers_send_tickets(newcomer_queue_t *queue, const void *taker, ticket_t ticket)
{
    pthread_mutex_lock(&newcomers_lock);
    FOR_EACH_NEWCOMER (queue, newcomer) {
        if (newcomer->taker != taker)
            continue;
        link_send_until(&newcomer->link, &(frame_t){NEWCOMER_TICKET, .bytes = sizeof ticket},
                        &ticket, deadline_after(SEND_TIMEOUT));
        newcomer->rank = ticket.rank++;
    }
    pthread_mutex_unlock(&newcomers_lock);
}

tutti_status_t newcomers_check(newcomer_queue_t *queue, const void *taker)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&newcomers_lock);
    FOR_EACH_NEWCOMER (queue, newcomer)
        if (newcomer->taker == taker && status == TUTTI_OK)
            status = listen_to(newcomer);
    pthread_mutex_unlock(&newcomers_lock);
    return status;
}

void newcomers_finish(newcomer_queue_t *queue, const void *taker, tutti_status_t status)
{
    pthread_mutex_lock(&newcomers_lock);
    FOR_EACH_NEWCOMER (queue, newcomer) {
        if (newcomer->taker != taker)
            continue;
        newcomer->taker = NULL;
        if (status == TUTTI_OK)
            link_send_until(&newcomer->link, &(frame_t){.type = NEWCOMER_COMMIT}, NULL,
                            deadline_after(SEND_TIMEOUT));
        if (newcomer->rank > 0 || queue->is_closed)
            newcomers_drop(queue, newcomer, status);
    }
    pthread_mutex_unlock(&newcomers_lock);
}
