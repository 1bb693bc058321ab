/* What an MC of device memory keeps for reuse, since a driver is slow to allocate and may
 * synchronise the device to free: blocks of memory, up to a bound, and events. */
#pragma once

#include <tutti/mc.h>

typedef struct pool_block pool_block_t;

/* The MC fills in the first four, and zeroes the rest. */
typedef struct {
    /* TUTTI_ERR_NO_MEMORY has the pool give back its idle blocks and ask once more. */
    tutti_status_t (*allocate)(void *owner, bool pinned, size_t bytes, void **memory);
    void (*release)(void *owner, bool pinned, void *memory);
    void *owner;
    size_t limit; /* of idle bytes; past it, the blocks that have been idle longest go */

    pool_block_t *busy, *idle;
    size_t idle_bytes;
} pool_t;

/* Every block is a whole allocation of the driver's, of at most a quarter more than was asked for,
 * or 512 bytes. TUTTI_ERR_NO_MEMORY names the size. */
tutti_status_t pool_take(pool_t *pool, bool pinned, size_t bytes, void **memory);
void pool_give(pool_t *pool, void *memory); /* NULL is ignored */
void pool_close(pool_t *pool);              /* frees what is still out too */

/* The setting for `limit`, of a field `pool_size` in the MC's settings. */
#define POOL_SETTING(settings_type)                                                                \
    {                                                                                              \
        .name = "pool_size", .type = TUTTI_SETTING_SIZE,                                           \
        .offset = offsetof(settings_type, pool_size), .preset = "256m", .maximum = INT64_MAX,      \
        .help = "The most idle device and pinned memory that a team keeps for reuse"               \
    }

/* Spare events, or other handles. It starts zeroed. */
enum { MAX_SPARES = 256 };

typedef struct {
    void *handles[MAX_SPARES];
    int count;
} spares_t;

/* NULL if there is none. */
static inline void *spares_take(spares_t *spares)
{
    return spares->count > 0 ? spares->handles[--spares->count] : NULL;
}

/* False if there is no room, and the caller then destroys the handle. */
static inline bool spares_keep(spares_t *spares, void *handle)
{
    if (spares->count == MAX_SPARES)
        return false;
    spares->handles[spares->count++] = handle;
    return true;
}
