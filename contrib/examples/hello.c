/* A first Tutti program, in the C that is also C++: an allreduce and an allgather, both checked.
 *     cc hello.c $(pkg-config --cflags --libs tutti) -o hello
 *     tutti run -n 2 ./hello */
#include <stdio.h>
#include <stdlib.h>
#include <tutti.h>

enum { COUNT = 1000 };

static void require(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "hello: %s\n", problem);
        exit(EXIT_FAILURE);
    }
}

static void check(tutti_status_t status)
{
    require(status == TUTTI_OK, tutti_last_error());
}

int main(void)
{
    check(tutti_init(NULL));

    tutti_team_t *world = tutti_world();
    int rank = tutti_team_rank(world), size = tutti_team_size(world);

    /* Every rank gets the sum of all ranks' vectors, here in place. */
    double vector[COUNT];

    for (int i = 0; i < COUNT; i++)
        vector[i] = rank + i;
    check(tutti_allreduce(world, vector, vector, COUNT, TUTTI_FLOAT64, TUTTI_SUM));
    for (int i = 0; i < COUNT; i++)
        require(vector[i] == size * (i + (size - 1) / 2.0), "the allreduce is wrong");

    /* Every rank gets each rank's number, in rank order. */
    int mine = 100 + rank, *all = (int *)calloc(size, sizeof *all);

    require(all != NULL, "out of memory");
    check(tutti_allgather(world, &mine, all, 1, TUTTI_INT32));
    for (int peer = 0; peer < size; peer++)
        require(all[peer] == 100 + peer, "the allgather is wrong");
    free(all);

    printf("rank %d of %d: allreduce and allgather are right\n", rank, size);
    check(tutti_finalize());
    return 0;
}
