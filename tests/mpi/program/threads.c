/* Threads that block in collectives of several communicators at once. */
#include <pthread.h>

#include "program.h"

enum { THREADS = 4, ROUNDS = 150 };

typedef struct {
    pthread_t thread;
    MPI_Comm comm;
    int number;
} worker_t;

static void greatest(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        if (((int *)in)[i] > ((int *)inout)[i])
            ((int *)inout)[i] = ((int *)in)[i];
}

/* Each round makes and frees a type and an op, whose handles the threads take from each other. */
static void run_round(const worker_t *worker, int round)
{
    int stride = 2 + worker->number, values[2 + THREADS + 1] = {0}, root = round % world_size;
    int mine = round * worker->number + world_rank;
    MPI_Datatype ends;
    MPI_Op op;

    MPI_Type_vector(2, 1, stride, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    values[0] = values[stride] = mine;
    MPI_Bcast(values, 1, ends, root, worker->comm);
    count_served("bcast");
    MPI_Type_free(&ends);
    for (int i = 0; i < COUNT_OF(values); i++)
        REQUIRE(values[i] == (i == 0 || i == stride ? round * worker->number + root : 0));
    MPI_Op_create(greatest, round % 2, &op);
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, op, worker->comm);
    count_served("allreduce");
    MPI_Op_free(&op);
    REQUIRE(mine == round * worker->number + world_size - 1);
}

static void *work(void *argument)
{
    worker_t *worker = argument;
    MPI_Comm own;

    for (int round = 0; round < ROUNDS; round++)
        run_round(worker, round);
    own = duplicate(worker->comm);
    add_ranks(own);
    MPI_Comm_free(&own);
    return NULL;
}

/* Rank 0 has all threads waiting, while the others run theirs one by one, and from the last. A lock
 * that is held through a wait, or through the making of a team, would never be released. */
static void run_workers(bool one_by_one)
{
    worker_t workers[THREADS];

    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker_t){.comm = i ? duplicate(MPI_COMM_WORLD) : MPI_COMM_WORLD, i};
    for (int i = 0; i < THREADS; i++)
        if (one_by_one) {
            work(&workers[THREADS - 1 - i]);
        } else {
            REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0);
            sleep_ms(2);
        }
    for (int i = 0; i < THREADS && !one_by_one; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 1; i < THREADS; i++)
        MPI_Comm_free(&workers[i].comm);
}

PART_WITH(threads, MPI_THREAD_MULTIPLE)
{
    run_workers(world_rank != 0);
    run_workers(false);
}
