/* The parts of tutti/hash_table.h that allocate. */
#include <stdlib.h>
#include <tutti/hash_table.h>

void tutti_table_clear(tutti_table_t *table)
{
    free(table->buckets);
    *table = (tutti_table_t){0};
}

void tutti_table_grow(tutti_table_t *table)
{
    tutti_table_t larger = {calloc((size_t)4 << table->bits, sizeof(tutti_table_link_t *)),
                            .bits = table->bits + 2, .keys = table->keys};
    tutti_table_link_t **buckets = table->buckets ? table->buckets : &table->first_bucket;

    if (!larger.buckets)
        return;
    for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
        for (tutti_table_link_t *link; (link = buckets[i]);) {
            buckets[i] = link->chain;
            link->chain = NULL;
            *tutti_table_find(&larger, link->key) = link;
        }
    }
    free(table->buckets);
    *table = larger;
}
