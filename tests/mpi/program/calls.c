/* The small calls of which most parts are made. */
#include <unistd.h>

#include "program.h"

int rank_in(MPI_Comm comm)
{
    int rank;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

int size_of(MPI_Comm comm)
{
    int size;

    MPI_Comm_size(comm, &size);
    return size;
}

MPI_Comm duplicate(MPI_Comm comm)
{
    MPI_Comm copy;

    MPI_Comm_dup(comm, &copy);
    return copy;
}

void barrier(MPI_Comm comm)
{
    REQUIRE(MPI_Barrier(comm) == MPI_SUCCESS);
    count_served("barrier");
}

void add_ranks_uncounted(MPI_Comm comm)
{
    int mine = 1 << rank_in(comm), sum = 0;

    REQUIRE(MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
    REQUIRE(sum == (1 << size_of(comm)) - 1);
}

void add_ranks(MPI_Comm comm)
{
    add_ranks_uncounted(comm);
    count_served("allreduce");
}

void sleep_ms(int milliseconds)
{
    usleep(milliseconds * 1000);
}

bool on_plain_mpi(void)
{
    return getenv("TEST_MPI_PLAIN");
}

PART(one_sum)
{
    add_ranks(MPI_COMM_WORLD);
}
