/* Allocates the buffers that measured calls work on. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"
#include "flags.h"

bool buffers_open(bench_buffers_t *buffers, size_t largest)
{
    size_t page = sysconf(_SC_PAGESIZE), bytes = roundup(largest + 1, page);
    int ranks = tutti_team_size(tutti_world());

    *buffers = (bench_buffers_t){aligned_alloc(page, bytes), aligned_alloc(page, bytes),
                                 calloc(ranks, sizeof(size_t)), calloc(ranks, sizeof(size_t))};
    return (buffers->src && buffers->dst && buffers->counts && buffers->offsets) ||
           complain("rank %d has no memory for two buffers of %zu bytes",
                    tutti_team_rank(tutti_world()), bytes);
}

void buffers_close(bench_buffers_t *buffers)
{
    free(buffers->src);
    free(buffers->dst);
    free(buffers->counts);
    free(buffers->offsets);
}
