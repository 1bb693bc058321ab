/* A hash table with chains. Where it cannot grow it only gets slower. */
#include "index.h"

#include <stdlib.h>

/* The link that points to the key's oldest entry, or that ends its chain. */
static inline entry_t **link_of(index_t *index, uint64_t key)
{
    entry_t **link = &index->chain;

    if (index->chains) {
        uint64_t hash = key * UINT64_C(0x9E3779B97F4A7C15);

        hash = (hash ^ hash >> 32) * UINT64_C(0x9E3779B97F4A7C15);
        link = &index->chains[hash >> (64 - index->bits)];
    }
    while (*link && (*link)->key != key)
        link = &(*link)->next_key;
    return link;
}

__attribute__((noinline)) static void grow(index_t *index)
{
    index_t larger = {calloc((size_t)4 << index->bits, sizeof(entry_t *)), .bits = index->bits + 2,
                      .keys = index->keys};
    entry_t **chains = index->chains ? index->chains : &index->chain;

    if (!larger.chains)
        return;
    for (size_t i = 0; i < (size_t)1 << index->bits; i++) {
        for (entry_t *entry; (entry = chains[i]);) {
            chains[i] = entry->next_key;
            entry->next_key = NULL;
            *link_of(&larger, entry->key) = entry;
        }
    }
    index_free(index);
    *index = larger;
}

void index_add(index_t *index, entry_t *entry, uint64_t key)
{
    entry_t **link = link_of(index, key), *oldest = *link;

    if (oldest) {
        *entry = (entry_t){oldest, oldest->previous, .key = key};
        entry->previous->next = entry;
        oldest->previous = entry;
        return;
    }
    *entry = (entry_t){entry, entry, .key = key};
    *link = entry;
    if (++index->keys > (size_t)1 << index->bits)
        grow(index);
}

entry_t *index_find(index_t *index, uint64_t key)
{
    return index->keys > 0 ? *link_of(index, key) : NULL;
}

void index_remove(index_t *index, entry_t *entry)
{
    entry_t **link = link_of(index, entry->key), *next = entry->next;

    next->previous = entry->previous;
    entry->previous->next = next;
    if (next == entry) {
        *link = entry->next_key;
        index->keys--;
    } else if (*link == entry) {
        next->next_key = entry->next_key;
        *link = next;
    }
}

void index_free(index_t *index)
{
    free(index->chains);
}
