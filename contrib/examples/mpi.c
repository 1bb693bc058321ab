/* Tutti inside an MPI program: a team is made from any communicator, through MPI's own allgather.
 *
 *     mpicc mpi.c $(pkg-config --cflags --libs tutti) -o mpi && mpirun -n 4 ./mpi
 */
#include <mpi.h>
#include <stdio.h>
#include <tutti.h>

static int allgather(const void *mine, void *all, size_t bytes, void *communicator)
{
    return MPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                         *(MPI_Comm *)communicator);
}

static void check(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm communicator = MPI_COMM_WORLD;
    tutti_team_t *team;
    int rank, size, by_tutti = 0, by_mpi = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(communicator, &rank);
    MPI_Comm_size(communicator, &size);
    check(tutti_team_create_with(NULL, allgather, &communicator, rank, size, &team));

    check(tutti_allreduce(team, &rank, &by_tutti, 1, TUTTI_INT32, TUTTI_SUM));
    MPI_Allreduce(&rank, &by_mpi, 1, MPI_INT, MPI_SUM, communicator);
    if (rank == 0)
        printf("the ranks add up to %d by Tutti, and to %d by MPI\n", by_tutti, by_mpi);

    check(tutti_team_destroy(team));
    MPI_Finalize();
    return by_tutti != by_mpi;
}
