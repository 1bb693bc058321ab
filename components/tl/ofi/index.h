/* Finds the oldest entry with a key, in constant time. Zero is an empty index. */
#ifndef TUTTI_TL_OFI_INDEX_H
#define TUTTI_TL_OFI_INDEX_H

#include <stddef.h>
#include <stdint.h>

/* It lies in what is to be found. The entries of a key form a ring, and the oldest is in a chain.
 */
typedef struct __attribute__((may_alias)) entry {
    struct entry *next, *previous, *next_key;
    uint64_t key;
} entry_t;

typedef struct {
    entry_t **chains; /* 1 << bits of them; NULL: only the one below */
    entry_t *chain;
    int bits;
    size_t keys;
} index_t;

#define OWNER_OF(entry, type, member) ((type *)((char *)(entry)-offsetof(type, member)))

void index_add(index_t *index, entry_t *entry, uint64_t key);
entry_t *index_find(index_t *index, uint64_t key);
void index_remove(index_t *index, entry_t *entry);
void index_free(index_t *index);

#endif
