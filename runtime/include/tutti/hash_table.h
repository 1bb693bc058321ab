/* Queues that are found by a key in constant time, as for tag matching. The links lie in what is
 * queued, so nothing here can fail: a table that cannot grow only gets slower. */
#ifndef TUTTI_HASH_TABLE_H
#define TUTTI_HASH_TABLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The links of a key form a ring, and the oldest is in a bucket's chain. */
typedef struct __attribute__((may_alias)) tutti_table_link {
    struct tutti_table_link *newer, *older, *chain;
    uint64_t key;
} tutti_table_link_t;

/* Zero is an empty table. */
typedef struct {
    tutti_table_link_t **buckets; /* 1 << bits of them; NULL: only the one below */
    tutti_table_link_t *first_bucket;
    int bits;
    size_t keys;
} tutti_table_t;

#define TUTTI_TABLE_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

void tutti_table_clear(tutti_table_t *table); /* leaves it empty */
void tutti_table_grow(tutti_table_t *table);  /* appending calls this */

/* The pointer to the oldest link of that key, or the NULL that ends its bucket. */
static inline tutti_table_link_t **tutti_table_find(tutti_table_t *table, uint64_t key)
{
    tutti_table_link_t **at = &table->first_bucket;

    if (table->buckets) {
        uint64_t hash = key * UINT64_C(0x9E3779B97F4A7C15);

        hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
        at = &table->buckets[hash >> (64 - table->bits)];
    }
    while (*at && (*at)->key != key)
        at = &(*at)->chain;
    return at;
}

static inline tutti_table_link_t *tutti_table_oldest(const tutti_table_t *table, uint64_t key)
{
    return table->keys > 0 ? *tutti_table_find((tutti_table_t *)table, key) : NULL;
}

static inline void tutti_table_append(tutti_table_t *table, tutti_table_link_t *link, uint64_t key)
{
    tutti_table_link_t **at = tutti_table_find(table, key), *oldest = *at;

    link->key = key;
    link->chain = NULL;
    if (oldest) {
        link->newer = oldest;
        link->older = oldest->older;
        link->older->newer = link;
        oldest->older = link;
        return;
    }
    *at = link->newer = link->older = link;
    if (++table->keys > (size_t)1 << table->bits)
        tutti_table_grow(table);
}

static inline void tutti_table_remove(tutti_table_t *table, tutti_table_link_t *link)
{
    tutti_table_link_t **at = tutti_table_find(table, link->key), *newer = link->newer;

    newer->older = link->older;
    link->older->newer = newer;
    if (newer == link) {
        *at = link->chain;
        table->keys--;
    } else if (*at == link) {
        newer->chain = link->chain;
        *at = newer;
    }
}

#ifdef __cplusplus
}
#endif

#endif
