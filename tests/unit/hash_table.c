/* The table in which the engine and the transports find receives and early messages. */
#include <tutti/hash_table.h>
#include <tutti/tl.h>

#include "harness/harness.h"

enum { ENTRIES = 30000, KEYS = 10000, LONGEST_CHAIN = 10 };

static size_t longest_chain(const tutti_table_t *table)
{
    size_t longest = 0;

    for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
        size_t length = 0;

        for (const tutti_table_link_t *entry = table->buckets[i]; entry; entry = entry->chain)
            length++;
        longest = length > longest ? length : longest;
    }
    return longest;
}

/* Each key has three entries, of which one is taken out early. */
TEST(hash_table, finds_the_oldest_of_a_key_in_a_few_steps_among_thousands)
{
    tutti_table_link_t *entries = scratch_memory(ENTRIES * sizeof *entries);

    for (int shift = 0; shift <= TUTTI_TL_TAG_BITS; shift += 4) {
        tutti_table_t table = {0};

        for (uint64_t i = 0; i < ENTRIES; i++)
            tutti_table_append(&table, &entries[i], i % KEYS << shift);
        assert_in_range(longest_chain(&table), 1, LONGEST_CHAIN);
        for (uint64_t key = 0; key < KEYS; key++)
            tutti_table_remove(&table, &entries[key + key % 3 * KEYS]);
        for (uint64_t i = 0; i < ENTRIES; i++) {
            if (i / KEYS == i % KEYS % 3)
                continue;
            EXPECT(tutti_table_oldest(&table, i % KEYS << shift) == &entries[i]);
            tutti_table_remove(&table, &entries[i]);
        }
        EXPECT(table.keys == 0 && longest_chain(&table) == 0);
        tutti_table_clear(&table);
    }
}
