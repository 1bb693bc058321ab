/* The process's teams, as the control thread finds them. An idle team costs it nothing: a message
 * finds its team by a hash, and only the teams that have something due get a tick. */
#include <stdio.h>
#include <sys/param.h>

#include "base/fork.h"
#include "base/hash.h"
#include "health/ward.h"

enum { BUCKETS = 16384, LINEAGES_KEPT = 256 };

wards_t wards;
uint64_t wards_visited;

static wards_t buckets[BUCKETS], active;

/* Of the teams that have closed after a shrink. A rank that was cut off must not take their ranks
 * for having left, and make a second team. */
static struct {
    uint64_t team;
    int rank;
    lineage_t lineage;
} closed[LINEAGES_KEPT];
static size_t closed_count;

static wards_t *bucket_of(uint64_t team, int rank)
{
    return &buckets[hash_mix(team, (uint64_t)rank) % BUCKETS];
}

static void forget_in_child(void)
{
    for (health_t *health = LIST_FIRST(&wards); health; health = LIST_NEXT(health, link))
        LIST_INIT(bucket_of(health->params.team, health->params.rank));
    LIST_INIT(&wards);
    LIST_INIT(&active);
}

FORK_HOOK(teams, FORK_CONTROL, .in_child = forget_in_child)

void wards_add(health_t *health)
{
    LIST_INSERT_HEAD(&wards, health, link);
    LIST_INSERT_HEAD(bucket_of(health->params.team, health->params.rank), health, bucket_link);
}

static void activate(health_t *health)
{
    if (!health->is_active)
        LIST_INSERT_HEAD(&active, health, active_link);
    health->is_active = true;
}

static void deactivate(health_t *health)
{
    if (health->is_active)
        LIST_REMOVE(health, active_link);
    health->is_active = false;
}

void wards_remove(health_t *health)
{
    LIST_REMOVE(health, link);
    LIST_REMOVE(health, bucket_link);
    deactivate(health);
    if (health->position->lineage.successors > 0) {
        size_t place = closed_count++ % LINEAGES_KEPT;

        closed[place].team = health->params.team;
        closed[place].rank = health->params.rank;
        closed[place].lineage = health->position->lineage;
    }
}

void ward_wake(health_t *health)
{
    activate(health);
    control_wake();
}

static void answer_for_closed(link_id_t line, const frame_t *question)
{
    frame_t answer = {MESSAGE_POSITION, sizeof(position_t), question->id, .from = question->to,
                      .to = question->from};

    for (size_t i = 0; i < MIN(closed_count, LINEAGES_KEPT); i++)
        if (closed[i].team == question->id && closed[i].rank == question->to)
            control_send(line, &answer, &(position_t){.lineage = closed[i].lineage});
    answer.type = MESSAGE_UNKNOWN;
    answer.bytes = 0;
    control_send(line, &answer, NULL);
}

static void on_message(link_id_t line, const frame_t *envelope, const void *body)
{
    for (health_t *health = LIST_FIRST(bucket_of(envelope->id, envelope->to)); health;
         health = LIST_NEXT(health, bucket_link)) {
        wards_visited++;
        if (health->params.team == envelope->id && health->params.rank == envelope->to) {
            activate(health);
            ward_take(health, line, envelope, body);
            return;
        }
    }
    if (envelope->type == MESSAGE_WATCH || envelope->type == MESSAGE_QUESTION ||
        envelope->type == MESSAGE_SURVEY)
        answer_for_closed(line, envelope);
}

static void on_lost(uint64_t process, loss_t loss)
{
    for (health_t *health = LIST_FIRST(&wards); health; health = LIST_NEXT(health, link)) {
        wards_visited++;
        for (int rank = 0; health->linked && rank < health->params.size; rank++)
            if (health->peers[rank].contact.process == process)
                loss_notice(health, rank, loss);
    }
}

/* ---- Running out ---- */

static void starve(health_t *health, int rank, const shortage_t *shortage)
{
    if (health->shortage.status != TUTTI_OK)
        return;
    health->shortage = *shortage;
    health->shortage.text[sizeof shortage->text - 1] = '\0';
    health->starved_rank = rank;
    ward_wake(health);
}

static bool awaits_answer(const health_t *health, const peer_t *peer, link_id_t line)
{
    return peer->fate < FATE_GONE &&
           (peer->owes_answer == line || (peer->line == line && !peer->watched) ||
            (peer->surveyed.line == line && health->shrink.running));
}

static void on_starved(link_id_t line, bool its_end, const shortage_t *shortage)
{
    for (health_t *health = LIST_FIRST(&wards); health; health = LIST_NEXT(health, link))
        for (int rank = 0; rank < health->params.size; rank++)
            if (line == 0 || awaits_answer(health, &health->peers[rank], line))
                starve(health, its_end ? rank : health->params.rank, shortage);
}

/* The words wait for the tick, since they would replace the caller's error. */
void ward_lack_memory(health_t *health)
{
    health->lacks_memory = true;
    ward_wake(health);
}

tutti_status_t ward_check_shortage(const health_t *health)
{
    const contact_t *contact = &health->peers[health->starved_rank].contact;

    if (health->shortage.status == TUTTI_OK)
        return TUTTI_OK;
    return tutti_fail(health->shortage.status, "rank %d (pid %d on host %s) %s",
                      health->starved_rank, contact->pid, contact->host, health->shortage.text);
}

static void shortage_tick(health_t *health)
{
    if (health->lacks_memory) {
        shortage_t shortage = shortage_of(ENOMEM, "cannot pass on a control message");

        health->lacks_memory = false;
        starve(health, health->params.rank, &shortage);
    }
    if (health->verdict.status == TUTTI_OK && ward_check_shortage(health) != TUTTI_OK) {
        verdict_t verdict =
            verdict_of(health, NULL, health->shortage.status, "%s", tutti_last_error());

        ward_condemn(health, &verdict);
    }
}

static int64_t on_tick(int64_t now)
{
    int64_t due = TUTTI_FOREVER;

    for (health_t *health = LIST_FIRST(&active), *next; health; health = next) {
        wards_visited++;
        shortage_tick(health);

        int64_t loss = loss_tick(health, now), census = census_tick(health, now);
        next = LIST_NEXT(health, active_link);
        if (MIN(loss, census) == TUTTI_FOREVER && !health->lacks_memory)
            deactivate(health);
        due = MIN(due, MIN(loss, census));
    }
    return due;
}

const control_handlers_t ward_handlers = {on_message, on_lost, on_starved, trace_visit, on_tick};
