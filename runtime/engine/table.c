/* A hash table with chains, each of whose entries is the oldest of a queue. */
#include "engine/table.h"

#include <stdlib.h>

#include "base/hash.h"

void table_init(table_t *table)
{
    *table = (table_t){.buckets = table->first_buckets, .bucket_count = TABLE_FIRST_BUCKETS};
}

void table_clear(table_t *table)
{
    if (table->buckets != table->first_buckets)
        free(table->buckets);
    table_init(table);
}

/* The pointer to the oldest of that key, or the NULL that ends its bucket. */
static table_link_t **find(table_link_t **buckets, size_t count, uint64_t key)
{
    table_link_t **at = &buckets[hash_mix(0, key) & (count - 1)];

    while (*at && (*at)->key != key)
        at = &(*at)->chain;
    return at;
}

/* Without memory the chains only get longer. */
static void grow(table_t *table)
{
    size_t count = 4 * table->bucket_count, keys = table->keys;
    table_link_t **buckets = calloc(count, sizeof(table_link_t *));

    if (!buckets)
        return;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (table_link_t *link = table->buckets[i], *next; link; link = next) {
            next = link->chain;
            link->chain = NULL;
            *find(buckets, count, link->key) = link;
        }
    }
    table_clear(table);
    table->buckets = buckets;
    table->bucket_count = count;
    table->keys = keys;
}

void table_append(table_t *table, table_link_t *link, uint64_t key)
{
    table_link_t **at = find(table->buckets, table->bucket_count, key), *oldest = *at;

    if (oldest) {
        *link = (table_link_t){key, oldest->older, oldest, NULL};
        link->older->newer = oldest->older = link;
        return;
    }
    *link = (table_link_t){key, link, link, NULL};
    *at = link;
    if (++table->keys > table->bucket_count)
        grow(table);
}

table_link_t *table_oldest(const table_t *table, uint64_t key)
{
    return table->keys > 0 ? *find(table->buckets, table->bucket_count, key) : NULL;
}

void table_remove(table_t *table, table_link_t *link)
{
    table_link_t **at = find(table->buckets, table->bucket_count, link->key);

    link->older->newer = link->newer;
    link->newer->older = link->older;
    if (*at != link)
        return;
    if (link->newer != link) {
        link->newer->chain = link->chain;
        *at = link->newer;
    } else {
        *at = link->chain;
        table->keys--;
    }
}
