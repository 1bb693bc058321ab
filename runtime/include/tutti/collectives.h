/* The table of collectives. The runtime, its checker, the CLs and the `tutti` command take all that
 * they know of a collective from its row. The order of the rows means nothing. */
#ifndef TUTTI_COLLECTIVES_H
#define TUTTI_COLLECTIVES_H

#include <stdbool.h>
#include <tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Every tutti_collective_t is below this, so a set of them fits an unsigned int. */
#define TUTTI_MAX_COLLECTIVES 32

/* How a buffer divides into a plan's blocks. */
typedef enum {
    TUTTI_LAYOUT_NONE,
    TUTTI_LAYOUT_VECTOR,  /* `count` elements, which the algorithm may split */
    TUTTI_LAYOUT_OWN,     /* one block, the rank's own */
    TUTTI_LAYOUT_PER_RANK /* a block for each rank */
} tutti_layout_t;

/* The layouts say what the result is. A reduction folds all ranks' sources. Otherwise block r of a
 * per-rank dst comes from rank r, and any other dst from the root. */
typedef struct {
    const char *name;
    tutti_collective_t collective;
    tutti_collective_t plain; /* the collective whose algorithms serve it */
    tutti_layout_t src, dst;
    bool src_at_root_only, dst_at_root_only;
    bool reduces, rooted;
    bool prefix;          /* a scan: a rank's fold is of the ranks up to itself, */
    bool exclusive;       /* or of those before it, so that rank 0 has no dst */
    bool uneven;          /* a v form */
    bool pairwise_counts; /* of a v form: only two ranks know the length of a block */
    bool point_to_point;  /* send and recv, which have a peer and a tag, and no plan */
    bool sized_by_block;  /* TUTTI_TUNE counts one block, and not the larger buffer */

    /* What other libraries have for it. Each may be NULL, and lists have commas. */
    const char *aliases;        /* in lower case, with nothing between their words */
    const char *torch_name;     /* in PyTorch's flight recorder */
    const char *ucc_algorithms; /* those of UCC's tl/ucp, in the order of their numbers */
} tutti_collective_info_t;

/* NULL past the last. */
const tutti_collective_info_t *tutti_collective_info(tutti_collective_t collective);

/* All but a barrier. */
static inline bool tutti_has_data(const tutti_collective_info_t *info)
{
    return info->src != TUTTI_LAYOUT_NONE || info->dst != TUTTI_LAYOUT_NONE;
}

/* All ranks know its size alike. */
static inline bool tutti_has_size(const tutti_collective_info_t *info)
{
    return tutti_has_data(info) && !info->pairwise_counts;
}

static inline bool tutti_has_rank_blocks(const tutti_collective_info_t *info)
{
    return info->src == TUTTI_LAYOUT_PER_RANK || info->dst == TUTTI_LAYOUT_PER_RANK;
}

/* As in alltoall: each rank has a block for each other, and gets one from each. */
static inline bool tutti_is_all_to_all(const tutti_collective_info_t *info)
{
    return info->src == TUTTI_LAYOUT_PER_RANK && info->dst == TUTTI_LAYOUT_PER_RANK;
}

/* As in bcast: there is no src, and the root's dst is the source. */
static inline bool tutti_root_dst_is_source(const tutti_collective_info_t *info)
{
    return info->rooted && info->src == TUTTI_LAYOUT_NONE && info->dst != TUTTI_LAYOUT_NONE;
}

/* As in allreduce: every rank gets the whole fold, and so must get the same bits. */
static inline bool tutti_replicates_fold(const tutti_collective_info_t *info)
{
    return info->reduces && info->dst == TUTTI_LAYOUT_VECTOR && !info->dst_at_root_only &&
           !info->prefix;
}

/* As in gatherv: the root has a count for each rank, and any other only its own. */
static inline bool tutti_has_root_counts(const tutti_collective_info_t *info)
{
    return info->pairwise_counts && info->rooted;
}

/* How many ranks, from rank 0 up, a reduction's result on `rank` is the fold of. */
static inline int tutti_folded_ranks(const tutti_collective_info_t *info, int rank, int size)
{
    return info->prefix ? rank + !info->exclusive : size;
}

/* Of the two that are point to point, the one that sends. */
static inline bool tutti_is_send(const tutti_collective_info_t *info)
{
    return info->point_to_point && info->src != TUTTI_LAYOUT_NONE;
}

#ifdef __cplusplus
}
#endif

#endif
