/* Queues that are found by a key. The links lie in what is queued, so nothing here can fail. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct table_link {
    uint64_t key;
    struct table_link *older, *newer; /* a ring of those with this key */
    struct table_link *chain;         /* of the oldest: the bucket's next key */
} table_link_t;

enum { TABLE_FIRST_BUCKETS = 16 };

typedef struct {
    table_link_t **buckets, *first_buckets[TABLE_FIRST_BUCKETS];
    size_t bucket_count, keys;
} table_t;

#define TABLE_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

/* A table must not move. Both leave it empty. */
void table_init(table_t *table);
void table_clear(table_t *table);

void table_append(table_t *table, table_link_t *link, uint64_t key);
table_link_t *table_oldest(const table_t *table, uint64_t key); /* or NULL */
void table_remove(table_t *table, table_link_t *link);
