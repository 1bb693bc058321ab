/* Linked into the race's loop. With FAULTY set, it spoils the last element of each result on the
 * last rank. With MISPLACED set, that rank keeps the wrong block of an alltoall. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define WRAP(name, ...)                                                                            \
    void real_##name(__VA_ARGS__) __asm__("__real_contender_" #name);                              \
    void faulty_##name(__VA_ARGS__) __asm__("__wrap_contender_" #name);                            \
    void faulty_##name(__VA_ARGS__)

#define SPOIL(name, blocks)                                                                        \
    WRAP(name, const float *src, float *dst, size_t count)                                         \
    {                                                                                              \
        real_##name(src, dst, count);                                                              \
        dst[count * (blocks)-1] += faulty;                                                         \
    }

static bool faulty, misplaced;
static int ranks;

WRAP(join, int *rank, int *size)
{
    real_join(rank, size);
    ranks = *size;
    faulty = getenv("FAULTY") && *rank == ranks - 1;
    misplaced = getenv("MISPLACED") && *rank == ranks - 1;
}

WRAP(bcast, float *data, size_t count, int root)
{
    real_bcast(data, count, root);
    data[count - 1] += faulty;
}

WRAP(alltoall, const float *src, float *dst, size_t count)
{
    real_alltoall(src, dst, count);
    dst[count * ranks - 1] += faulty;
    if (misplaced)
        memcpy(dst + count * (ranks - 1), src, count * sizeof *dst);
}

SPOIL(allreduce, 1)
SPOIL(allgather, ranks)
SPOIL(reduce_scatter, 1)
