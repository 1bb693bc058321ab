/* A rank for the launchers' tests. It joins three times over, and checks who else is there. Built
 * with WITH_MPI, it uses MPI too: it starts that before the round that its argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

static void check(tutti_status_t status)
{
    if (status != TUTTI_OK) {
        fprintf(stderr, "%s: %s\n", tutti_status_name(status), tutti_last_error());
        exit(1);
    }
}

static void join_once(int round)
{
    check(tutti_init(NULL));
    int rank = tutti_team_rank(tutti_world()), size = tutti_team_size(tutti_world()), sum = -1;

    check(tutti_allreduce(tutti_world(), &rank, &sum, 1, TUTTI_INT32, TUTTI_SUM));
    check(tutti_finalize());
    if (sum != size * (size - 1) / 2)
        exit(2);
    if (rank == 0 && round == 2)
        printf("joined %d\n", size);
}

int main(int argc, char **argv)
{
    for (int round = 0; round < 3; round++) {
#ifdef WITH_MPI
        if (round == argv[1][0] - '0')
            MPI_Init(&argc, &argv);
        if (round == 2) {
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Finalize();
        }
#endif
        join_once(round);
    }
    (void)argc;
    (void)argv;
    return 0;
}
