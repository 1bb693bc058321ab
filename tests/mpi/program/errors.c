/* Programs that are wrong: in one call's arguments, or in that the ranks' calls differ. */
#include "program.h"

enum { ODD_RANK = 2, USUAL_COUNT = 1000, ODD_COUNT = 998 };

static int numbers[MOST_RANKS * USUAL_COUNT], results[MOST_RANKS * USUAL_COUNT];
static int handled, handled_class;
static MPI_Comm handled_comm;

static int class_of(int code)
{
    int class = -1;

    MPI_Error_class(code, &class);
    return class;
}

static void note_error(MPI_Comm *comm, int *code, ...)
{
    handled++;
    handled_comm = *comm;
    handled_class = class_of(*code);
}

static MPI_Comm with_own_handler(void)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    MPI_Errhandler handler;

    MPI_Comm_create_errhandler(note_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    return comm;
}

/* The handler runs once, and the communicator is as good as before. */
static void expect_refusal(MPI_Comm comm, const char *call, int code, int class)
{
    describe("%s gave class %d, after %d calls of the handler", call, class_of(code), handled);
    REQUIRE(class_of(code) == class);
    if (comm != MPI_COMM_WORLD)
        REQUIRE(handled == 1 && handled_comm == comm && handled_class == class);
    handled = 0;
    add_ranks(comm);
}

#define REFUSED(call, class) expect_refusal(comm, #call, call, MPI_ERR_##class)

static void pass_bad_arguments(MPI_Comm comm)
{
    int *in = numbers, *out = results, negative[MOST_RANKS] = {-1, -1, -1, -1};
    int ones[MOST_RANKS] = {1, 1, 1, 1}, places[MOST_RANKS] = {0, 1, 2, 3};
    MPI_Datatype uncommitted;

    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    REFUSED(MPI_Bcast(in, -1, MPI_INT, 0, comm), COUNT);
    REFUSED(MPI_Bcast(in, 1, MPI_INT, world_size, comm), ROOT);
    REFUSED(MPI_Bcast(in, 1, MPI_DATATYPE_NULL, 0, comm), TYPE);
    REFUSED(MPI_Bcast(in, 1, uncommitted, 0, comm), TYPE);
    REFUSED(MPI_Reduce(in, out, 1, MPI_INT, MPI_SUM, -5, comm), ROOT);
    REFUSED(MPI_Gather(in, 1, MPI_INT, out, 1, MPI_INT, world_size, comm), ROOT);
    REFUSED(MPI_Scatterv(in, ones, places, MPI_INT, out, 1, MPI_INT, -5, comm), ROOT);
    REFUSED(MPI_Allreduce(in, out, 1, MPI_INT, MPI_OP_NULL, comm), OP);
    REFUSED(MPI_Allreduce(in, out, 1, MPI_DOUBLE, MPI_BAND, comm), OP);
    REFUSED(MPI_Allreduce(in, out, 1, MPI_INT, MPI_MAXLOC, comm), OP);
    REFUSED(MPI_Scan(in, out, 1, MPI_INT, MPI_REPLACE, comm), OP);
    REFUSED(MPI_Allreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm), BUFFER);
    REFUSED(MPI_Allgather(in, 1, MPI_INT, out, -1, MPI_INT, comm), COUNT);
    REFUSED(MPI_Alltoall(in, 1, MPI_INT, out, 1, MPI_DATATYPE_NULL, comm), TYPE);
    REFUSED(MPI_Alltoallv(in, negative, places, MPI_INT, out, ones, places, MPI_INT, comm), COUNT);
    REFUSED(MPI_Reduce_scatter(in, out, negative, MPI_INT, MPI_SUM, comm), COUNT);
    if (!on_plain_mpi()) { /* MPICH crashes on the first, and Open MPI on the second */
        REFUSED(MPI_Allreduce(in, out, -1, MPI_INT, MPI_SUM, comm), COUNT);
        REFUSED(MPI_Allreduce(NULL, out, 1, MPI_INT, MPI_SUM, comm), BUFFER);
    }
    MPI_Type_free(&uncommitted);
}

/* The first is on a communicator that has no team yet, while the world's errors are still fatal. */
PART(bad_arguments)
{
    MPI_Comm comm = with_own_handler();

    allow_more_calls();
    pass_bad_arguments(comm);
    MPI_Comm_free(&comm);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    pass_bad_arguments(MPI_COMM_WORLD);
    REQUIRE(class_of(MPI_Barrier(MPI_COMM_NULL)) == MPI_ERR_COMM);
}

/* ---- Calls that differ on one rank of four ---- */

static int count_here(void)
{
    return world_rank == ODD_RANK ? ODD_COUNT : USUAL_COUNT;
}

PART(unequal_counts)
{
    MPI_Allreduce(numbers, results, count_here(), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

/* The root only sends, and may be in MPI_Finalize before anyone knows. */
PART(unequal_broadcast)
{
    MPI_Bcast(numbers, count_here(), MPI_INT, 0, MPI_COMM_WORLD);
}

PART(unequal_pair)
{
    int counts[MOST_RANKS], places[MOST_RANKS];

    for (int rank = 0; rank < MOST_RANKS; rank++) {
        counts[rank] = USUAL_COUNT;
        places[rank] = rank * USUAL_COUNT;
    }
    MPI_Gatherv(numbers, count_here(), MPI_INT, results, counts, places, MPI_INT, 0,
                MPI_COMM_WORLD);
}

PART(unequal_own_block)
{
    MPI_Allgather(numbers, count_here(), MPI_INT, results, USUAL_COUNT, MPI_INT, MPI_COMM_WORLD);
}

PART(unlike_collectives)
{
    if (world_rank == ODD_RANK)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        MPI_Allreduce(numbers, results, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

PART(unlike_roots)
{
    MPI_Bcast(numbers, 1, MPI_INT, world_rank == ODD_RANK ? ODD_RANK : 0, MPI_COMM_WORLD);
}

/* No rank waits for a message of the odd one's, and no call follows. */
PART(second_root_before_free)
{
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);

    MPI_Bcast(numbers, 1, MPI_INT, world_rank == ODD_RANK ? ODD_RANK : 0, comm);
    MPI_Comm_free(&comm);
}

PART(type_that_is_passed_on)
{
    MPI_Allreduce(numbers, results, 1, world_rank == ODD_RANK ? MPI_CHAR : MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);
}

/* The odd rank's second call must not pass for its first. */
PART(going_on_after_own_block)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int count = count_here(), i = 0; i < 2; i++, count = USUAL_COUNT)
        REQUIRE(MPI_Allgather(numbers, count, MPI_INT, results, USUAL_COUNT, MPI_INT,
                              MPI_COMM_WORLD) != MPI_SUCCESS);
}

PART(skip_found_in_finalize)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (world_rank != ODD_RANK)
        MPI_Barrier(MPI_COMM_WORLD);
}

PART(exiting)
{
    if (world_rank == 1)
        exit(EXIT_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
}

PART(unlike_ops)
{
    MPI_Op op = world_rank == ODD_RANK ? MPI_MAX : MPI_SUM;

    MPI_Allreduce(numbers, results, 1, MPI_INT, op, MPI_COMM_WORLD);
}

PART(skipped_call)
{
    if (world_rank != ODD_RANK)
        MPI_Allreduce(numbers, results, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

PART(skipped_before_free)
{
    MPI_Comm rows;

    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &rows);
    MPI_Comm_set_name(rows, "rows");
    barrier(rows);
    if (world_rank != ODD_RANK)
        MPI_Allreduce(numbers, results, 1, MPI_INT, MPI_SUM, rows);
    MPI_Comm_free(&rows);
}

/* The program hears of it, and goes on with another communicator. */
PART(handled_mismatch)
{
    MPI_Comm comm = with_own_handler();
    int code = MPI_Allreduce(numbers, results, count_here(), MPI_INT, MPI_SUM, comm), length = 0;
    char text[MPI_MAX_ERROR_STRING];

    REQUIRE(code != MPI_SUCCESS && handled == 1 && handled_comm == comm);
    REQUIRE(handled_class == class_of(code) && handled_class == MPI_ERR_NOT_SAME);
    REQUIRE(MPI_Error_string(code, text, &length) == MPI_SUCCESS && length > 0);
    MPI_Comm_free(&comm);
    add_ranks(MPI_COMM_WORLD);
}

/* ---- Ranks that are late ---- */

PART(late_rank)
{
    barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        sleep_ms(1200);
    add_ranks(MPI_COMM_WORLD);
}

PART(absent_rank)
{
    barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        sleep_ms(600000);
    add_ranks(MPI_COMM_WORLD);
}

PART(aborting)
{
    barrier(MPI_COMM_WORLD);
    if (world_rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 3);
    add_ranks(MPI_COMM_WORLD);
}
