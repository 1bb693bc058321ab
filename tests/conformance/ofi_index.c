/* The table in which tl/ofi finds receives and arrivals. */
#include <tutti/tl.h>

#include "../../components/tl/ofi/index.h"
#include "harness/harness.h"

enum { ENTRIES = 30000, KEYS = 10000, LONGEST_CHAIN = 10 };

static size_t longest_chain(const index_t *index)
{
    size_t longest = 0;

    for (size_t i = 0; i < (size_t)1 << index->bits; i++) {
        size_t length = 0;

        for (const entry_t *entry = index->chains[i]; entry; entry = entry->next_key)
            length++;
        longest = length > longest ? length : longest;
    }
    return longest;
}

/* Each key has three entries, of which one is taken out early. */
TEST(ofi, finds_the_oldest_of_a_key_in_a_few_steps_among_thousands)
{
    entry_t *entries = scratch_memory(ENTRIES * sizeof *entries);

    for (int shift = 0; shift <= TUTTI_TL_TAG_BITS; shift += 4) {
        index_t index = {0};

        for (uint64_t i = 0; i < ENTRIES; i++)
            index_add(&index, &entries[i], i % KEYS << shift);
        assert_in_range(longest_chain(&index), 1, LONGEST_CHAIN);
        for (uint64_t key = 0; key < KEYS; key++)
            index_remove(&index, &entries[key + key % 3 * KEYS]);
        for (uint64_t i = 0; i < ENTRIES; i++) {
            if (i / KEYS == i % KEYS % 3)
                continue;
            EXPECT(index_find(&index, i % KEYS << shift) == &entries[i]);
            index_remove(&index, &entries[i]);
        }
        EXPECT(index.keys == 0 && longest_chain(&index) == 0);
        index_free(&index);
    }
}
