/* A pool of a driver's allocations, in four sizes to each power of two. */
#include "pool.h"

#include <stdlib.h>

enum { SMALLEST_BYTES = 512, MAX_IDLE_BLOCKS = 64 };

/* Both lists have the newest first. */
struct pool_block {
    pool_block_t *next;
    void *memory;
    size_t bytes;
    bool pinned;
};

static size_t rounded(size_t bytes)
{
    if (bytes <= SMALLEST_BYTES)
        return SMALLEST_BYTES;

    size_t step = (size_t)1 << (61 - __builtin_clzll(bytes));

    return (bytes + step - 1) & ~(step - 1);
}

static pool_block_t *unlink_block(pool_block_t **link)
{
    pool_block_t *block = *link;

    *link = block->next;
    return block;
}

static void push(pool_block_t **list, pool_block_t *block)
{
    block->next = *list;
    *list = block;
}

static void discard(pool_t *pool, pool_block_t *block)
{
    pool->release(pool->owner, block->pinned, block->memory);
    free(block);
}

/* Keeps the newest idle blocks that fit. */
static void trim(pool_t *pool, size_t limit)
{
    int kept = 0;

    pool->idle_bytes = 0;
    for (pool_block_t **link = &pool->idle; *link;) {
        if (kept == MAX_IDLE_BLOCKS || (*link)->bytes > limit - pool->idle_bytes) {
            discard(pool, unlink_block(link));
            continue;
        }
        kept++;
        pool->idle_bytes += (*link)->bytes;
        link = &(*link)->next;
    }
}

static tutti_status_t grow(pool_t *pool, bool pinned, size_t bytes)
{
    pool_block_t *block = malloc(sizeof *block);

    if (!block)
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    *block = (pool_block_t){.bytes = rounded(bytes), .pinned = pinned};

    tutti_status_t status = pool->allocate(pool->owner, pinned, block->bytes, &block->memory);

    if (status == TUTTI_ERR_NO_MEMORY) {
        trim(pool, 0);
        block->bytes = bytes ?: 1;
        status = pool->allocate(pool->owner, pinned, block->bytes, &block->memory);
    }
    if (status == TUTTI_OK)
        push(&pool->busy, block);
    else
        free(block);
    return status;
}

static bool reuse(pool_t *pool, bool pinned, size_t bytes)
{
    for (pool_block_t **link = &pool->idle; *link; link = &(*link)->next)
        if ((*link)->pinned == pinned && (*link)->bytes >= bytes &&
            (*link)->bytes <= rounded(bytes)) {
            pool->idle_bytes -= (*link)->bytes;
            push(&pool->busy, unlink_block(link));
            return true;
        }
    return false;
}

tutti_status_t pool_take(pool_t *pool, bool pinned, size_t bytes, void **memory)
{
    tutti_status_t status = TUTTI_OK;

    if (bytes > PTRDIFF_MAX)
        status = tutti_fail(TUTTI_ERR_NO_MEMORY, "no machine has that much");
    else if (!reuse(pool, pinned, bytes))
        status = grow(pool, pinned, bytes);
    if (status != TUTTI_OK)
        return tutti_fail(status, "cannot allocate %zu bytes of %s memory: %s", bytes,
                          pinned ? "pinned host" : "device", tutti_last_error());
    *memory = pool->busy->memory;
    return TUTTI_OK;
}

void pool_give(pool_t *pool, void *memory)
{
    for (pool_block_t **link = &pool->busy; *link; link = &(*link)->next)
        if ((*link)->memory == memory) {
            push(&pool->idle, unlink_block(link));
            trim(pool, pool->limit);
            return;
        }
}

void pool_close(pool_t *pool)
{
    trim(pool, 0);
    while (pool->busy)
        discard(pool, unlink_block(&pool->busy));
}
