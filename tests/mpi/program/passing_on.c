/* Calls that go on to the MPI, among those that Tutti serves. */
#include <sys/wait.h>
#include <unistd.h>

#include "program.h"

/* Rank 0 starts both before it lets the others go on, so neither may wait for a peer. */
PART(nonblocking)
{
    MPI_Comm fresh = duplicate(MPI_COMM_WORLD);
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int sum = 1, value = world_rank, next = world_rank + 1;

    if (world_rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, fresh, &requests[0]);
    count_passed_on("iallreduce");
    MPI_Ibcast(&value, 1, MPI_INT, 1, MPI_COMM_WORLD, &requests[1]);
    count_passed_on("ibcast");
    MPI_Isend(NULL, 0, MPI_INT, next < world_size ? next : MPI_PROC_NULL, 0, MPI_COMM_WORLD,
              &requests[2]);
    add_ranks(fresh);
    add_ranks(MPI_COMM_WORLD);
    MPI_Waitall(3, requests, statuses);
    REQUIRE(sum == world_size && value == 1);
    MPI_Comm_free(&fresh);
}

/* They start in another order on each rank. */
PART(persistent)
{
#if MPI_VERSION >= 4
    int one = 1, sums[2];
    MPI_Request requests[2];
    MPI_Status statuses[2];

    allow_more_calls();
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(&one, &sums[i], 1, MPI_INT, i ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD,
                           MPI_INFO_NULL, &requests[i]);
    MPI_Start(&requests[world_rank % 2]);
    MPI_Start(&requests[!(world_rank % 2)]);
    add_ranks(MPI_COMM_WORLD);
    MPI_Waitall(2, requests, statuses);
    REQUIRE(sums[0] == 1 && sums[1] == world_size);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
#endif
}

PART(neighbours)
{
    int ranks[2] = {-1, -1};
    MPI_Comm line;

    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){0}, 0, &line);
    add_ranks(line);
    MPI_Neighbor_allgather(&world_rank, 1, MPI_INT, ranks, 1, MPI_INT, line);
    count_passed_on("neighbor_allgather");
    REQUIRE(ranks[0] == world_rank - 1);
    REQUIRE(ranks[1] == (world_rank + 1 < world_size ? world_rank + 1 : -1));
    MPI_Comm_free(&line);
}

/* The standard does not allow it, and the MPIs do. */
PART(sum_of_characters)
{
    char sum = 1;

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_CHAR, MPI_SUM, MPI_COMM_WORLD);
    count_passed_on("allreduce");
    REQUIRE(sum == world_size);
}

/* The MPI makes collectives of its own for a file, and may do so by the public names. */
PART(file)
{
    int ranks[MOST_RANKS];
    MPI_File handle;

    allow_more_calls();
    REQUIRE(MPI_File_open(MPI_COMM_WORLD, "ranks",
                          MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                          &handle) == MPI_SUCCESS);
    MPI_File_write_at_all(handle, world_rank * 4, &world_rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(handle);
    barrier(MPI_COMM_WORLD);
    MPI_File_sync(handle);
    MPI_File_read_at_all(handle, 0, ranks, world_size, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&handle);
    REQUIRE(memcmp(ranks, (int[]){0, 1, 2, 3}, world_size * sizeof(int)) == 0);
}

/* A child has the preload too. One that only forks runs the exit handlers of its parent. */
PART(children)
{
    int status = -1;

    add_ranks(MPI_COMM_WORLD);
    REQUIRE(system("ls / >/dev/null") == 0);

    pid_t child = fork();

    if (child == 0)
        exit(EXIT_SUCCESS);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    add_ranks(MPI_COMM_WORLD);
}
