/* Calls the large-count forms, which under Open MPI only the plugin defines. Those on one rank and
 * on an intercommunicator go on to the MPI. It takes three ranks. */
#include <mpi.h>
#include <stddef.h>

#if MPI_VERSION < 4
int MPI_Allreduce_c(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op, MPI_Comm);
int MPI_Allgatherv_c(const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
                     const MPI_Aint *, MPI_Datatype, MPI_Comm);
int MPI_Gatherv_c(const void *, MPI_Count, MPI_Datatype, void *, const MPI_Count *,
                  const MPI_Aint *, MPI_Datatype, int, MPI_Comm);
#endif
#pragma weak MPI_Allreduce_c
#pragma weak MPI_Allgatherv_c
#pragma weak MPI_Gatherv_c

/* Ranks 1 and 2 send to rank 0, and their arrays are junk. */
static int gather_across(int rank)
{
    const MPI_Count counts[] = {1, 1}, *junk = (const MPI_Count *)8;
    const MPI_Aint places[] = {2, 0};
    int got[3] = {0};
    MPI_Comm side, both;

    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &both);
    MPI_Gatherv_c(&rank, 1, MPI_INT, got, rank ? junk : counts, places, MPI_INT,
                  rank ? 0 : MPI_ROOT, both);
    MPI_Comm_free(&both);
    MPI_Comm_free(&side);
    return rank > 0 || (got[0] == 2 && got[1] == 0 && got[2] == 1);
}

int run(void)
{
    int rank, sum = 0, alone = 0, got[2] = {0};

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce_c(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce_c(&sum, &alone, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    MPI_Allgatherv_c(&sum, 1, MPI_INT, got, (MPI_Count[]){1}, (MPI_Aint[]){0}, MPI_INT,
                     MPI_COMM_SELF);

    int is_right = gather_across(rank) && sum == 3 && alone == 3 && got[0] == 3 && got[1] == 0;

    MPI_Finalize();
    return !is_right;
}
