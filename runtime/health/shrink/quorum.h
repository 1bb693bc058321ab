/* Which ranks go on after a loss: as many as all reach each other, if they are a majority. Pure
 * functions on sets of ranks, which have a bit for each rank. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t set_words(int size)
{
    return ((size_t)size + 63) / 64;
}

static inline bool set_has(const uint64_t *set, int rank)
{
    return set[rank / 64] >> rank % 64 & 1;
}

static inline void set_put(uint64_t *set, int rank, bool member)
{
    set[rank / 64] = (set[rank / 64] & ~(UINT64_C(1) << rank % 64)) | (uint64_t)member << rank % 64;
}

int set_count(const uint64_t *set, int size);
int set_lowest(const uint64_t *set, int size); /* `size` if it is empty */

/* More than half of the ranks that are not `gone`, or half of them with the lowest. No two such
 * sets are disjoint, even if each goes by other deaths. */
bool quorum_is_met(const uint64_t *members, const uint64_t *gone, int size);

/* The larger, or else the one with the lowest rank that only one of them has. */
bool quorum_is_better(const uint64_t *members, const uint64_t *other, int size);

/* In the two below, `rows` has a set for each rank: those that it reaches, itself included. It is
 * empty for a rank that cannot be a member. */
bool quorum_is_connected(const uint64_t *rows, const uint64_t *members, int size);

/* The best set with `rank` in which all reach each other. That is a largest clique, so the search
 * stops after QUORUM_WORK words, with the best that it has. It clears one-way links in `rows`.
 * Returns the words that it took, or -1 if memory ran out. */
enum { QUORUM_WORK = 1 << 24 };
long quorum_choose(uint64_t *rows, int rank, int size, uint64_t *members);
