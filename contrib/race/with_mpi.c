/* Any MPI as a contender. Its default handler of errors ends the job. */
#include <mpi.h>

#include "contender.h"

void contender_join(int *rank, int *size)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, size);
}

void contender_leave(void)
{
    MPI_Finalize();
}

void contender_barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

double contender_max(double mine)
{
    double largest;

    MPI_Allreduce(&mine, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return largest;
}

void contender_allreduce(const float *src, float *dst, size_t count)
{
    MPI_Allreduce(src, dst, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void contender_allgather(const float *src, float *dst, size_t count)
{
    MPI_Allgather(src, (int)count, MPI_FLOAT, dst, (int)count, MPI_FLOAT, MPI_COMM_WORLD);
}

void contender_reduce_scatter(const float *src, float *dst, size_t count)
{
    MPI_Reduce_scatter_block(src, dst, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void contender_alltoall(const float *src, float *dst, size_t count)
{
    MPI_Alltoall(src, (int)count, MPI_FLOAT, dst, (int)count, MPI_FLOAT, MPI_COMM_WORLD);
}

void contender_bcast(float *data, size_t count, int root)
{
    MPI_Bcast(data, (int)count, MPI_FLOAT, root, MPI_COMM_WORLD);
}
