/* A profiling tool, as the standard provides for. */
#include <mpi.h>
#include <stdio.h>

int MPI_Init(int *argc, char ***argv)
{
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    puts("the tool saw an allreduce");
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}
