/* A table in which a handle's place is its remainder. Handles count up, so a stale one is refused.
 */
#include "interpreter/user_ops.h"

#include <pthread.h>

#include "base/fork.h"
#include "base/report.h"

enum { FEWEST_PLACES = 16, MOST_OPS = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static user_op_t **table;
static size_t places, used;
static tutti_op_t latest = TUTTI_LAST_USER_OP;

FORK_HOOK(user_ops, FORK_LEAF, .lock = &lock)

/* Handles that had places of their own still have in twice as many. */
static tutti_status_t make_room(void)
{
    size_t grown = places ? 2 * places : FEWEST_PLACES;

    if (used == MOST_OPS)
        return tutti_fail(TUTTI_ERR_NO_MEMORY,
                          "a process may have %d ops; destroy those that it no longer uses",
                          MOST_OPS);
    if (2 * used < places)
        return TUTTI_OK;

    user_op_t **larger = calloc(grown, sizeof(user_op_t *));
    if (!larger)
        return out_of_memory();
    for (size_t i = 0; i < places; i++)
        if (table[i])
            larger[table[i]->handle % grown] = table[i];
    free(table);
    table = larger;
    places = grown;
    return TUTTI_OK;
}

tutti_status_t user_ops_add(user_op_t *op)
{
    pthread_mutex_lock(&lock);
    tutti_status_t status = make_room();
    if (status == TUTTI_OK) {
        do
            latest = latest == TUTTI_LAST_USER_OP ? TUTTI_FIRST_USER_OP : latest + 1;
        while (table[latest % places]);
        op->handle = latest;
        table[latest % places] = op;
        used++;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static user_op_t *look_up(tutti_op_t handle)
{
    user_op_t *op = places ? table[handle % places] : NULL;

    return op && op->handle == handle ? op : NULL;
}

user_op_t *user_ops_find(tutti_op_t handle)
{
    pthread_mutex_lock(&lock);
    user_op_t *op = look_up(handle);
    if (op)
        op->holders++;
    pthread_mutex_unlock(&lock);
    return op;
}

user_op_t *user_ops_remove(tutti_op_t handle)
{
    pthread_mutex_lock(&lock);
    user_op_t *op = look_up(handle);
    if (op) {
        table[handle % places] = NULL;
        used--;
    }
    if (op && used == 0) {
        free(table);
        table = NULL;
        places = 0;
    }
    pthread_mutex_unlock(&lock);
    return op;
}
