/* Dials several addresses of one peer, much as RFC 8305 does. */
#include "net/ip/dial.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "net/socket.h"

/* How long an address has to itself. One that has accepted is more likely a busy peer. */
#define CONNECT_ALONE (250 * MILLISECOND)
#define HANDSHAKE_ALONE (750 * MILLISECOND)
/* TCP repeats a lost SYN after a second. */
#define PATIENCE (1500 * MILLISECOND)

/* ---- The candidates that have answered ---- */

/* A slot has 32 bits of a list's hash, an address's scope, and in 4 bits its index plus one. A list
 * that loses its slot to another is only tried afresh. */
static _Atomic uint64_t winners[4096];

static uint64_t hash_without_port(candidates_t candidates)
{
    candidates.port = 0;
    return hash_bytes(0, &candidates, sizeof candidates);
}

static void remember(const candidates_t *candidates, const address_t *address)
{
    uint64_t hash = hash_without_port(*candidates), slot = 0;

    if (address)
        slot = hash >> 32 << 32 | address->scope << 4 |
               (unsigned)(candidates_find(candidates, address) + 1);
    atomic_store_explicit(&winners[hash % COUNT_OF(winners)], slot, memory_order_relaxed);
}

static bool recall(const candidates_t *candidates, address_list_t *list)
{
    uint64_t hash = hash_without_port(*candidates);
    uint64_t slot = atomic_load_explicit(&winners[hash % COUNT_OF(winners)], memory_order_relaxed);

    if (slot >> 32 != hash >> 32 || slot % 16 == 0)
        return false;
    list->items[0] = candidates_get(candidates, (int)(slot % 16) - 1);
    list->items[0].scope = (uint32_t)slot >> 4;
    list->count = 1;
    return true;
}

/* ---- A round ---- */

void dial_init(dial_t *dial, const candidates_t *candidates, const auth_t *auth, int64_t timeout)
{
    *dial = (dial_t){auth, timeout, PATIENCE, .candidates = *candidates};
}

void dial_init_list(dial_t *dial, const address_list_t *list, const auth_t *auth, int64_t timeout)
{
    *dial = (dial_t){auth, timeout, PATIENCE, .list = *list};
}

void dial_close(dial_t *dial)
{
    for (int i = 0; i < dial->started; i++)
        stream_close(&dial->streams[i]);
    dial->is_running = false;
}

static int count_in(const dial_t *dial, stream_state_t state)
{
    int count = 0;

    for (int i = 0; i < dial->started; i++)
        count += dial->streams[i].state == state;
    return count;
}

bool dial_is_connecting(const dial_t *dial)
{
    return dial->is_running && count_in(dial, STREAM_HANDSHAKE) == 0;
}

static void begin_round(dial_t *dial)
{
    if (dial->candidates.count > 0 && !recall(&dial->candidates, &dial->list))
        candidates_order(&dial->candidates, &dial->list);
    dial->started = 0;
    dial->leads_until = 0;
    dial->is_running = true;
    dial->began_at = dial->next_at = tutti_now();
}

static void note_failure(dial_t *dial, int index, int error)
{
    dial->errors[index] = error == EAGAIN ? ECONNRESET : error; /* a Unix listener's full queue */
    if (index == dial->started - 1)
        dial->next_at = 0;
}

static void connect_to(dial_t *dial, int index)
{
    if (!stream_connect_start(&dial->streams[index], &dial->list.items[index], dial->auth))
        note_failure(dial, index, errno);
    else if (dial->timeout > 0)
        stream_keep_alive(&dial->streams[index], dial->timeout);
}

static void start_next(dial_t *dial)
{
    int index = dial->started++;

    dial->started_at = tutti_now();
    dial->next_at = dial->started_at + CONNECT_ALONE;
    dial->errors[index] = ETIMEDOUT;
    dial->doubted[index] = false;
    connect_to(dial, index);
}

/* One byte that is changed on the way looks like another key, job or program. */
static bool is_in_doubt(dial_t *dial, int index, int error)
{
    if (dial->doubted[index] || dial->list.items[index].kind == ADDRESS_UNIX)
        return false;
    return dial->doubted[index] = stream_was_refused(error) || error == EBADMSG;
}

static bool advance(dial_t *dial, int index)
{
    stream_t *stream = &dial->streams[index];
    bool was_connecting = stream->state == STREAM_CONNECTING;

    if (stream->state == STREAM_CLOSED)
        return false;
    if (stream_handshake(stream))
        return true;
    if (is_in_doubt(dial, index, errno))
        connect_to(dial, index);
    else if (errno != EAGAIN)
        note_failure(dial, index, errno);
    else if (was_connecting && stream->state == STREAM_HANDSHAKE && index == dial->started - 1)
        dial->next_at = deadline_after(HANDSHAKE_ALONE);
    return false;
}

static bool has_no_route(int error)
{
    return error == ENETUNREACH || error == EAFNOSUPPORT || error == EADDRNOTAVAIL;
}

/* A firewall or route that rejects gives one of the last three. */
static bool is_silence(int error)
{
    return has_no_route(error) || error == ETIMEDOUT || error == EHOSTUNREACH || error == EACCES ||
           error == EPERM || error == EINVAL;
}

bool dial_met_error(const dial_t *dial, int error)
{
    for (int i = 0; i < dial->started; i++)
        if (dial->errors[i] == error)
            return true;
    return false;
}

bool dial_had_no_route(const dial_t *dial)
{
    for (int i = 0; i < dial->started; i++)
        if (!has_no_route(dial->errors[i]))
            return false;
    return true;
}

address_list_t dial_answered(const dial_t *dial)
{
    address_list_t answered = {0};

    for (int i = 0; i < dial->started; i++)
        if (!is_silence(dial->errors[i]) && dial->list.items[i].kind != ADDRESS_UNIX)
            answered.items[answered.count++] = dial->list.items[i];
    return answered;
}

bool dial_met_silence(const dial_t *dial)
{
    for (int i = 0; i < dial->started; i++)
        if (!is_silence(dial->errors[i]))
            return false;
    return true;
}

/* When the addresses that have yet to connect are given up. */
static int64_t end_of_patience(const dial_t *dial)
{
    int64_t limit = dial_met_silence(dial) ? dial->connect_timeout : dial->patience;

    return limit > 0 && dial_is_connecting(dial) ? dial->started_at + limit : TUTTI_FOREVER;
}

static bool fail_round(dial_t *dial)
{
    int error = ENETUNREACH;

    for (int i = 0; i < dial->started && has_no_route(error); i++)
        error = dial->errors[i];
    for (int i = 0; i < dial->started && !tutti_is_shortage(error); i++)
        if (tutti_is_shortage(dial->errors[i]) || dial->errors[i] == ECONNRESET)
            error = dial->errors[i];
    if (dial->candidates.count > 0 && is_silence(error))
        remember(&dial->candidates, NULL);
    dial_close(dial);
    errno = error;
    return false;
}

static bool win(dial_t *dial, int index, stream_t *stream)
{
    *stream = dial->streams[index];
    dial->streams[index] = (stream_t){0};
    dial->winner = index;
    dial->errors[index] = 0;
    if (dial->candidates.count > 0)
        remember(&dial->candidates, &dial->list.items[index]);
    dial_close(dial);
    return true;
}

static bool has_leader(const dial_t *dial)
{
    return tutti_now() < dial->leads_until && dial->streams[dial->leader].state == STREAM_HANDSHAKE;
}

/* A peer that was busy answers at all its addresses, in the order in which they were dialled. Only
 * the first is followed up, so that it wins, and the peer is left with no second stream. Looking
 * from the last to the first misses no answer that came before one that is seen. */
static void elect_leader(dial_t *dial)
{
    for (int i = dial->started - 1; i >= 0; i--) {
        const stream_t *stream = &dial->streams[i];

        if (stream->state == STREAM_HANDSHAKE && stream_wait(stream, stream->events, 0)) {
            dial->leader = i;
            dial->leads_until = deadline_after(HANDSHAKE_ALONE);
        }
    }
}

bool dial_progress(dial_t *dial, stream_t *stream)
{
    if (!dial->is_running)
        begin_round(dial);
    if (!has_leader(dial))
        elect_leader(dial);
    if (has_leader(dial) && advance(dial, dial->leader))
        return win(dial, dial->leader, stream);
    for (int i = 0; i < dial->list.count && !has_leader(dial); i++) {
        if (i == dial->started && tutti_now() < dial->next_at)
            break;
        if (i == dial->started)
            start_next(dial);
        if (dial->streams[i].state == STREAM_CONNECTING && advance(dial, i))
            return win(dial, i, stream);
    }
    if (dial->started == dial->list.count &&
        (count_in(dial, STREAM_CLOSED) == dial->started || tutti_now() >= end_of_patience(dial)))
        return fail_round(dial);
    errno = EAGAIN;
    return false;
}

/* A watcher has one descriptor, the leader's or the latest. The timer serves the others. */
void dial_arm(const dial_t *dial, watcher_t *watcher)
{
    if (has_leader(dial)) {
        watcher->fd = stream_descriptor(&dial->streams[dial->leader]);
        watcher->events = dial->streams[dial->leader].events;
        watcher->due = dial->leads_until;
        return;
    }
    watcher->fd = -1;
    watcher->due = dial->started < dial->list.count ? dial->next_at : end_of_patience(dial);
    for (int i = 0; i < dial->started; i++) {
        if (dial->streams[i].state != STREAM_CLOSED) {
            watcher->fd = stream_descriptor(&dial->streams[i]);
            watcher->events = dial->streams[i].events;
        }
    }
    if (dial->started - count_in(dial, STREAM_CLOSED) > 1) {
        int64_t now = tutti_now(), period = now - dial->began_at < 10 * SECOND ? 10 : 100;

        watcher->due = MIN(watcher->due, roundup(now, period * MILLISECOND));
    }
}

bool dial_until(dial_t *dial, stream_t *stream, int64_t deadline)
{
    watcher_t watcher = {0};

    while (!dial_progress(dial, stream)) {
        if (errno != EAGAIN)
            return false;
        if (tutti_now() >= deadline)
            return fail_round(dial);
        dial_arm(dial, &watcher);
        poll_until(&(struct pollfd){watcher.fd, watcher.events, 0}, 1, MIN(watcher.due, deadline));
    }
    return true;
}

dial_text_t dial_text(const dial_t *dial)
{
    dial_text_t result;

    snprintf(result.text, sizeof result.text, "%s (%s)", candidates_text(&dial->candidates).text,
             dial->began_at ? "which this host has too, or has no link for" : "not tried yet");
    for (size_t i = 0, used = 0; i < (size_t)dial->started; i++, used = strlen(result.text))
        snprintf(result.text + used, sizeof result.text - used, "%s%s (%s)", i ? ", " : "",
                 address_text(&dial->list.items[i]).text,
                 dial->errors[i] == ETIMEDOUT ? "no answer" : stream_strerror(dial->errors[i]));
    return result;
}
