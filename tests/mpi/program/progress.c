/* Legal programs that hang unless MPI moves while a rank waits in Tutti, and Tutti's data arrives
 * while a rank waits in MPI. They take two ranks. */
#include "program.h"

enum { LONG_BYTES = 4 << 20, LATE_MS = 15 };

static char *filled(int bytes, int with)
{
    char *buffer = malloc(bytes);

    REQUIRE(buffer);
    return memset(buffer, with, bytes);
}

static void expect_and_free(char *buffer, int bytes)
{
    REQUIRE(is_poison(buffer, bytes));
    free(buffer);
}

/* In each of these, rank 1 reaches the barrier only after MPI has worked on rank 0, which is in
 * that barrier by then. */

static void receive_during(MPI_Comm comm)
{
    char *buffer = filled(LONG_BYTES, world_rank == 1 ? POISON : 0);
    MPI_Request request;

    if (world_rank == 0) {
        MPI_Irecv(buffer, LONG_BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        sleep_ms(LATE_MS);
        MPI_Ssend(buffer, LONG_BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        barrier(comm);
    }
    expect_and_free(buffer, LONG_BYTES);
}

/* The receiver cannot read a strided buffer by itself. */
static void send_during(MPI_Comm comm)
{
    char *buffer = filled(LONG_BYTES, world_rank == 0 ? POISON : 0);
    MPI_Datatype strided;
    MPI_Request request;

    if (world_rank == 0) {
        MPI_Type_vector(LONG_BYTES / 256, 128, 256, MPI_BYTE, &strided);
        MPI_Type_commit(&strided);
        MPI_Isend(buffer, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Type_free(&strided);
        barrier(comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        sleep_ms(LATE_MS);
        MPI_Recv(buffer, LONG_BYTES / 2, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        barrier(comm);
    }
    expect_and_free(buffer, LONG_BYTES / 2);
}

static void lock_during(MPI_Comm comm)
{
    _Alignas(64) int exposed = 5; /* MPICH 4.0 rounds a window's start down */
    int added = 37;
    MPI_Win window;

    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (world_rank == 1) {
        sleep_ms(LATE_MS);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Accumulate(&added, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
        MPI_Win_unlock(0, window);
    }
    barrier(comm);
    MPI_Win_free(&window);
    REQUIRE(exposed == (world_rank == 0 ? 42 : 5));
}

static void reduce_during(MPI_Comm comm)
{
    char *buffer = filled(LONG_BYTES, POISON & (world_rank == 0 ? 0x0f : 0xf0));
    MPI_Request request;

    if (world_rank == 1)
        sleep_ms(LATE_MS);
    MPI_Iallreduce(MPI_IN_PLACE, buffer, LONG_BYTES / 4, MPI_INT, MPI_BOR, comm, &request);
    count_passed_on("iallreduce");
    if (world_rank == 0)
        barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank == 1)
        barrier(comm);
    expect_and_free(buffer, LONG_BYTES);
}

/* On a new communicator the wait is for its team to be made. */
PART(mpi_moves)
{
    void (*const cases[])(MPI_Comm) = {receive_during, send_during, lock_during, reduce_during};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        MPI_Comm fresh = duplicate(MPI_COMM_WORLD);

        describe("progress, case %d", i);
        cases[i](MPI_COMM_WORLD);
        cases[i](fresh);
        MPI_Comm_free(&fresh);
    }
}

/* No wait is long, and rank 0 calls nothing else until rank 1 has seen its send end. */
PART(looping_until_done)
{
    int done = false, value = 0;
    MPI_Request request;

    if (world_rank == 0)
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    else
        MPI_Issend(&world_rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    while (!done) {
        if (world_rank == 1)
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &done, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        count_served("allreduce");
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(value == (world_rank == 0));
}

/* Rank 0 only sends, so it may return before rank 1 has come. */
static void send_ahead(MPI_Comm comm, int bytes, int calls, bool reducing)
{
    if (world_rank == 1)
        sleep_ms(LATE_MS);
    for (int i = 0; i < calls; i++) {
        char *buffer = filled(bytes, world_rank == 0 ? POISON : 0);

        if (reducing)
            MPI_Reduce(world_rank == 1 ? MPI_IN_PLACE : buffer, world_rank == 1 ? buffer : NULL,
                       bytes, MPI_BYTE, MPI_BOR, 1, comm);
        else
            MPI_Bcast(buffer, bytes, MPI_BYTE, 0, comm);
        count_served(reducing ? "reduce" : "bcast");
        REQUIRE(is_poison(buffer, bytes));
        free(memset(buffer, 0, bytes));
    }
}

/* It then blocks in MPI, frees the communicator, and at last finalizes. */
PART(leaving_early)
{
    static const int sizes[] = {8, 60000, 900000, 2 * LONG_BYTES};
    MPI_Comm fresh = duplicate(MPI_COMM_WORLD);

    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        describe("leaving early, case %d", i);
        send_ahead(MPI_COMM_WORLD, sizes[i / 2], i < 2 ? 3000 : i < 4 ? 40 : 1, i % 2);
        if (world_rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    barrier(fresh);
    send_ahead(fresh, 60000, 2, false);
    MPI_Comm_free(&fresh);
    send_ahead(MPI_COMM_WORLD, 60000, 2, false);
}
