/* Three lists of teams: all, those of a hash, and those with something due. */
#include "health/control/registry.h"

#include <sys/param.h>

#include "base/fork.h"
#include "base/hash.h"

enum { BUCKETS = 16384 };

static LIST_HEAD(team_list, peers) all, buckets[BUCKETS], active;

uint64_t registry_visits;

static struct team_list *bucket_of(uint64_t team, int rank)
{
    return &buckets[hash_mix(team, (uint64_t)rank) % BUCKETS];
}

static void forget_in_child(void)
{
    for (peers_t *peers = LIST_FIRST(&all); peers; peers = LIST_NEXT(peers, in_registry))
        LIST_INIT(bucket_of(peers->team, peers->rank));
    LIST_INIT(&all);
    LIST_INIT(&active);
}

FORK_HOOK(registry, FORK_CONTROL, .in_child = forget_in_child)

static void set_active(peers_t *peers, bool is_active)
{
    if (is_active && !peers->is_active)
        LIST_INSERT_HEAD(&active, peers, in_active);
    else if (!is_active && peers->is_active)
        LIST_REMOVE(peers, in_active);
    peers->is_active = is_active;
}

void registry_add(peers_t *peers)
{
    LIST_INSERT_HEAD(&all, peers, in_registry);
    LIST_INSERT_HEAD(bucket_of(peers->team, peers->rank), peers, in_bucket);
}

void registry_remove(peers_t *peers)
{
    LIST_REMOVE(peers, in_registry);
    LIST_REMOVE(peers, in_bucket);
    set_active(peers, false);
}

peers_t *registry_find(uint64_t team, int rank)
{
    for (peers_t *peers = LIST_FIRST(bucket_of(team, rank)); peers;
         peers = LIST_NEXT(peers, in_bucket)) {
        registry_visits++;
        if (peers->team == team && peers->rank == rank) {
            set_active(peers, true);
            return peers;
        }
    }
    return NULL;
}

peers_t *registry_next(const peers_t *peers)
{
    registry_visits++;
    return peers ? LIST_NEXT(peers, in_registry) : LIST_FIRST(&all);
}

void registry_wake(peers_t *peers)
{
    set_active(peers, true);
    control_wake();
}

int64_t registry_tick(int64_t (*tick)(peers_t *peers, int64_t now), int64_t now)
{
    int64_t earliest = TUTTI_FOREVER;

    for (peers_t *peers = LIST_FIRST(&active), *next; peers; peers = next) {
        registry_visits++;
        next = LIST_NEXT(peers, in_active);
        set_active(peers, false); /* before the tick, which may wake it */

        int64_t due = tick(peers, now);
        if (due != TUTTI_FOREVER)
            set_active(peers, true);
        earliest = MIN(earliest, due);
    }
    return earliest;
}
