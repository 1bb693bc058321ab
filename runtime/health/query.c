/* Starts, floods and answers status queries. What the answers mean is for diagnosis.c. */
#include "health/query.h"

#include "health/control/registry.h"

#define STAGGER (3 * MILLISECOND)
#define DECIDER_LASTS (800 * MILLISECOND)
#define ROUND (25 * MILLISECOND)

bool query_init(status_query_t *query, leaving_t *leaving)
{
    peers_t *peers = leaving->failure->peers;

    *query = (status_query_t){peers, leaving->failure, leaving,
                              .paths = calloc((size_t)peers->size, sizeof *query->paths)};
    return query->paths != NULL;
}

void query_free(status_query_t *query)
{
    free(query->answers);
    free(query->paths);
}

/* ---- Answering ---- */

void query_hear_answer(status_query_t *query, const rank_status_t *answer)
{
    const question_t *question = &answer->question;
    const struct reverse_path *path = &query->paths[question->origin];

    if (question->origin != query->peers->rank) {
        peer_send(query->peers, path->link, path->from, HEALTH_QUERY_ANSWER, answer,
                  status_bytes(answer));
    } else if (query->answers && question->serial >= query->first_serial &&
               question->serial > query->answers[answer->rank].question.serial) {
        query->answers[answer->rank] = *answer;
        query->new_answers++;
        if (answer->has_left)
            leaving_hear_disconnect(query->leaving, answer);
    }
}

/* A rank also answers for the neighbours that have left. */
static void flood_and_answer(status_query_t *query, int from, const question_t *question)
{
    rank_status_t answer = status_answer(query->failure->own, question);

    peers_flood(query->peers, from, HEALTH_QUERY, question, sizeof *question);
    query_hear_answer(query, &answer);
    FOR_EACH_NEIGHBOUR (query->peers, rank) {
        if (leaving_last_status(query->leaving, rank)) {
            answer = *leaving_last_status(query->leaving, rank);
            answer.question = *question;
            query_hear_answer(query, &answer);
        }
    }
}

/* Returns whether this rank takes part. */
static bool yield_to(status_query_t *query, const question_t *question, int64_t now)
{
    bool outranked = !query->answers || question->origin < query->peers->rank;

    if (question->purposes & FOR_WARNING)
        query->warned_at = now;
    if (question->purposes & FOR_DEADLOCK)
        query->deadlock_checked_at = now;
    if (outranked)
        query->purposes &= ~(question->purposes & (FOR_WARNING | FOR_DEADLOCK));
    if (!(question->purposes & FOR_VERDICT))
        return true;
    if ((!outranked && (query->purposes & FOR_VERDICT)) ||
        (now < query->decider_until && query->decider < question->origin))
        return false;
    if (now >= query->decider_until || query->decider != question->origin)
        query->decider_until = now + DECIDER_LASTS;
    query->decider = question->origin;
    return true;
}

bool query_is_new(const status_query_t *query, const question_t *question)
{
    return question->origin != query->peers->rank &&
           question->serial > query->paths[question->origin].serial;
}

void query_hear(status_query_t *query, link_id_t link, int from, const question_t *question)
{
    query->paths[question->origin] = (struct reverse_path){question->serial, from, link};
    if (yield_to(query, question, tutti_now()))
        flood_and_answer(query, from, question);
}

/* ---- Asking ---- */

static void drop_answers(status_query_t *query)
{
    free(query->answers);
    query->answers = NULL;
}

void query_request(status_query_t *query, unsigned purpose, const stall_t *stall)
{
    int rank_bits = 32 - __builtin_clz((unsigned)query->peers->rank + 1);

    if (!(query->purposes & FOR_VERDICT) && (stall || query->purposes == 0)) {
        drop_answers(query);
        query->stall = stall ? *stall : (stall_t){.peer = -1};
        query->begins_at = deadline_after(stall ? (rank_bits - 1) * STAGGER : 0);
    }
    if (stall && purpose == FOR_MISMATCH && !(query->purposes & FOR_MISMATCH)) {
        query->stall = *stall;
        status_note_error(query->failure->own, TUTTI_ERR_MISMATCH, stall->peer);
    }
    query->purposes |= purpose;
    registry_wake(query->peers);
}

static void ask_everybody(status_query_t *query)
{
    peers_t *peers = query->peers;
    int peer = query->stall.peer;
    question_t question = {query->stall.number ? query->stall.number : UINT64_MAX, peers->rank,
                           ++query->serial, query->purposes, .message = 0};

    flood_and_answer(query, -1, &question);
    /* The ranks in between may all have left. */
    if (peer >= 0 && peer != peers->rank && peer_is_present(peers, peer))
        peer_send(peers, peer_dial(peers, peer), peer, HEALTH_QUERY, &question, sizeof question);
}

int64_t query_tick(status_query_t *query, int64_t now)
{
    if (has_failed(query->failure))
        query->purposes &= FOR_TRACE_CLIENT;
    if (query->purposes == 0 || ((query->purposes & FOR_VERDICT) && now < query->decider_until)) {
        drop_answers(query);
        return query->purposes ? query->decider_until : TUTTI_FOREVER;
    }
    if (!query->answers) {
        if (now < query->begins_at)
            return query->begins_at;
        if (!(query->answers = calloc((size_t)query->peers->size, sizeof *query->answers))) {
            peers_lack_memory(query->peers);
            return QUERY_READY;
        }
        query->begins_at = now;
        query->round_ends_at = now + ROUND;
        query->first_serial = query->serial + 1;
        ask_everybody(query);
    }
    /* Looking through all the answers after each one would take a large team too long. */
    if (now < query->round_ends_at && query->new_answers < query->peers->size)
        return query->round_ends_at;
    query->new_answers = 0;
    return QUERY_READY;
}

/* A mismatch asks again, for the ranks that had yet to make the call. */
int64_t query_continue(status_query_t *query, int64_t now)
{
    if (now >= query->round_ends_at) {
        query->round_ends_at = now + ROUND;
        if (query->purposes & FOR_MISMATCH)
            ask_everybody(query);
    }
    return query->round_ends_at;
}

void query_finish(status_query_t *query)
{
    query->purposes = 0;
    drop_answers(query);
}
