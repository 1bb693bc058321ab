/* Branch and bound over the ranks that have a cut link, starting from a greedy choice. */
#include "health/shrink/quorum.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const uint64_t *rows;
    int size;
    size_t words;
    long work;
} clique_search_t;

int set_count(const uint64_t *set, int size)
{
    int count = 0;

    for (size_t i = 0; i < set_words(size); i++)
        count += __builtin_popcountll(set[i]);
    return count;
}

int set_lowest(const uint64_t *set, int size)
{
    for (size_t i = 0; i < set_words(size); i++)
        if (set[i])
            return (int)i * 64 + __builtin_ctzll(set[i]);
    return size;
}

bool quorum_is_met(const uint64_t *members, const uint64_t *gone, int size)
{
    int voters = size - set_count(gone, size), votes = set_count(members, size), lowest = 0;

    while (lowest < size && set_has(gone, lowest))
        lowest++;
    return 2 * votes > voters || (2 * votes == voters && votes > 0 && set_has(members, lowest));
}

bool quorum_is_better(const uint64_t *members, const uint64_t *other, int size)
{
    int lead = set_count(members, size) - set_count(other, size);

    for (size_t i = 0; lead == 0 && i < set_words(size); i++)
        if (members[i] != other[i])
            return members[i] >> __builtin_ctzll(members[i] ^ other[i]) & 1;
    return lead > 0;
}

static const uint64_t *row_of(const clique_search_t *search, int rank)
{
    return search->rows + (size_t)rank * search->words;
}

static int count_cuts(clique_search_t *search, const uint64_t *set, int rank)
{
    int cuts = 0;

    for (size_t i = 0; i < search->words; i++)
        cuts += __builtin_popcountll(set[i] & ~row_of(search, rank)[i]);
    search->work += (long)search->words;
    return cuts;
}

/* The lowest member that does not reach them all, or `size`. */
static int find_cut(clique_search_t *search, const uint64_t *set)
{
    int rank = 0;

    while (rank < search->size && (!set_has(set, rank) || count_cuts(search, set, rank) == 0))
        rank++;
    return rank;
}

bool quorum_is_connected(const uint64_t *rows, const uint64_t *members, int size)
{
    return find_cut(&(clique_search_t){rows, size, set_words(size), 0}, members) == size;
}

static void clear_one_way_links(uint64_t *rows, int size)
{
    size_t words = set_words(size);

    for (int rank = 0; rank < size; rank++)
        for (int peer = 0; peer < size; peer++)
            if (!set_has(rows + (size_t)rank * words, peer))
                set_put(rows + (size_t)peer * words, rank, false);
}

/* Drops the member with the most cuts until none has any. */
static void choose_greedily(clique_search_t *search, uint64_t *set, int *cuts)
{
    for (int rank = 0; rank < search->size; rank++)
        cuts[rank] = set_has(set, rank) ? count_cuts(search, set, rank) : 0;
    for (;;) {
        int worst = 0;

        for (int rank = 0; rank < search->size; rank++)
            worst = cuts[rank] >= cuts[worst] ? rank : worst;
        if (cuts[worst] == 0)
            return;
        set_put(set, worst, false);
        cuts[worst] = 0;
        for (int rank = 0; rank < search->size; rank++)
            cuts[rank] -= set_has(set, rank) && !set_has(row_of(search, worst), rank);
    }
}

/* `set` goes on without `rank`, and `with` without those that it does not reach. Ranks with the
 * same links, like those of one host, are all in a largest set or all out of it. */
static void branch(clique_search_t *search, uint64_t *set, uint64_t *with, int rank)
{
    const uint64_t *row = row_of(search, rank);

    memcpy(with, set, search->words * sizeof *set);
    for (int peer = rank; peer < search->size; peer++) {
        bool alike = set_has(with, peer);

        for (size_t i = 0; alike && i < search->words; i++, search->work++)
            alike = (with[i] & (row[i] ^ row_of(search, peer)[i])) == 0;
        if (alike)
            set_put(set, peer, false);
    }
    for (size_t i = 0; i < search->words; i++)
        with[i] &= row[i];
}

/* Each set on the stack is smaller than the one below it was. */
static void improve(clique_search_t *search, uint64_t *stack, uint64_t *best)
{
    for (long depth = 0; depth >= 0 && search->work < QUORUM_WORK;) {
        uint64_t *set = stack + (size_t)depth * search->words;
        bool promising = quorum_is_better(set, best, search->size);
        int rank = promising ? find_cut(search, set) : search->size;

        if (rank < search->size)
            branch(search, set, set + search->words, rank);
        else if (promising)
            memcpy(best, set, search->words * sizeof *set);
        depth += rank < search->size ? 1 : -1;
    }
}

long quorum_choose(uint64_t *rows, int rank, int size, uint64_t *members)
{
    clique_search_t search = {rows, size, set_words(size), 0};
    size_t bytes = search.words * sizeof *members;
    uint64_t *stack = calloc((size_t)size + 1, bytes);
    int *cuts = calloc((size_t)size, sizeof *cuts);

    if (stack && cuts) {
        clear_one_way_links(rows, size);
        memcpy(stack, row_of(&search, rank), bytes);
        memcpy(members, stack, bytes);
        choose_greedily(&search, members, cuts);
        improve(&search, stack, members);
    } else {
        search.work = -1;
    }
    free(stack);
    free(cuts);
    return search.work;
}
