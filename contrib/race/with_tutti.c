/* Tutti as a contender. */
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

#include "contender.h"

static tutti_team_t *world;

static void must(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        exit(EXIT_FAILURE);
    }
}

void contender_join(int *rank, int *size)
{
    must(tutti_init(NULL));
    world = tutti_world();
    *rank = tutti_team_rank(world);
    *size = tutti_team_size(world);
}

void contender_leave(void)
{
    must(tutti_finalize());
}

void contender_barrier(void)
{
    must(tutti_barrier(world));
}

double contender_max(double mine)
{
    double largest;

    must(tutti_allreduce(world, &mine, &largest, 1, TUTTI_FLOAT64, TUTTI_MAX));
    return largest;
}

void contender_allreduce(const float *src, float *dst, size_t count)
{
    must(tutti_allreduce(world, src, dst, count, TUTTI_FLOAT32, TUTTI_SUM));
}

void contender_allgather(const float *src, float *dst, size_t count)
{
    must(tutti_allgather(world, src, dst, count, TUTTI_FLOAT32));
}

void contender_reduce_scatter(const float *src, float *dst, size_t count)
{
    must(tutti_reduce_scatter(world, src, dst, count, TUTTI_FLOAT32, TUTTI_SUM));
}

void contender_alltoall(const float *src, float *dst, size_t count)
{
    must(tutti_alltoall(world, src, dst, count, TUTTI_FLOAT32));
}

void contender_bcast(float *data, size_t count, int root)
{
    must(tutti_bcast(world, data, count, TUTTI_FLOAT32, root));
}
