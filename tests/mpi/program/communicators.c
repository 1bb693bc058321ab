/* Communicators of all kinds, in great numbers, and what a program can notice of a library that
 * uses them too. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "program.h"

enum { TEAMS_AT_ONCE = 16, CALLS_FOR_A_TEAM = 64 };

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;

    REQUIRE(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void use_and_free(MPI_Comm comm)
{
    int ranks[MOST_RANKS], wanted[MOST_RANKS];
    MPI_Group group, world;

    if (comm == MPI_COMM_NULL)
        return;
    MPI_Comm_group(comm, &group);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_translate_ranks(group, size_of(comm), (int[]){0, 1, 2, 3}, world, wanted);
    MPI_Allgather(&world_rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
    (size_of(comm) > 1 ? count_served : count_passed_on)("allgather");
    REQUIRE(memcmp(ranks, wanted, size_of(comm) * sizeof(int)) == 0);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Comm_free(&comm);
}

/* Each is freed before the next is made, so a handle comes back with other ranks. */
PART(kinds_of_communicator)
{
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group world, some;
    MPI_Request request;

    for (int colours = 1; colours <= world_size; colours++) {
        MPI_Comm_split(MPI_COMM_WORLD, world_rank % colours, -world_rank, &comm);
        use_and_free(comm);
    }
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    use_and_free(comm);
    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){world_size - 1}, (int[]){1}, 1, &comm);
    use_and_free(comm);
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){world_size - 1, 0}, &some);
    if (world_rank == 0 || world_rank == world_size - 1) {
        MPI_Comm_create_group(MPI_COMM_WORLD, some, 0, &comm);
        use_and_free(comm);
    }
    MPI_Group_free(&some);
    MPI_Group_free(&world);
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    use_and_free(comm);
    use_and_free(duplicate(MPI_COMM_SELF));
    add_ranks(duplicate(MPI_COMM_WORLD)); /* never freed */
}

PART(intercommunicator)
{
    int side = world_rank % 2, mine = 1 << world_rank, sum = 0, value = world_rank;
    int all = (1 << world_size) - 1;
    MPI_Comm half, both, merged;

    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, !side, 0, &both);
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, both);
    count_passed_on("allreduce");
    REQUIRE(sum == (all & (side ? 0x5 : 0xa)));
    MPI_Bcast(&value, 1, MPI_INT, side ? 0 : world_rank == 0 ? MPI_ROOT : MPI_PROC_NULL, both);
    count_passed_on("bcast");
    REQUIRE(value == (side ? 0 : world_rank));
    MPI_Intercomm_merge(both, side, &merged);
    use_and_free(merged);
    MPI_Comm_free(&both);
    MPI_Comm_free(&half);
}

/* Ranks 0 and 1 have used up their first teams, and the others have not. All must still decide
 * alike for a communicator that they share. */
PART(unlike_histories)
{
    MPI_Comm pair, shared;

    allow_more_calls();
    MPI_Comm_split(MPI_COMM_WORLD, world_rank < 2 ? 0 : MPI_UNDEFINED, 0, &pair);
    for (int i = 0; i < TEAMS_AT_ONCE + 2 && pair != MPI_COMM_NULL; i++)
        add_ranks_uncounted(duplicate(pair));
    shared = duplicate(MPI_COMM_WORLD);
    for (int i = 0; i < CALLS_FOR_A_TEAM + 10; i++)
        (i <= CALLS_FOR_A_TEAM ? add_ranks_uncounted : add_ranks)(shared);
    MPI_Comm_free(&shared);
}

/* Each parent has no team until a call that comes while it is being duplicated. */
PART(calls_during_idup)
{
    MPI_Comm parent = MPI_COMM_WORLD, child;
    MPI_Request request;

    for (int i = 0; i < 6; i++, parent = child) {
        MPI_Comm_idup(parent, &child, &request);
        sleep_ms((world_rank + i) % world_size);
        barrier(parent);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

PART(short_lived)
{
    int descriptors = 0;

    for (int i = 0; i < 2000; i++) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);
        int calls = i % 100 == 99 ? 2 * CALLS_FOR_A_TEAM : 1;

        for (int call = 0; call < calls; call++)
            if (i < TEAMS_AT_ONCE || call > CALLS_FOR_A_TEAM)
                add_ranks(comm);
            else
                add_ranks_uncounted(comm);
        if (i >= TEAMS_AT_ONCE)
            count_passed_on("allreduce");
        MPI_Comm_free(&comm);
        descriptors = i == TEAMS_AT_ONCE ? count_descriptors() : descriptors;
    }
    allow_more_calls();
    REQUIRE(count_descriptors() <= descriptors + 4);
}

/* All are busy enough for a team, and only rank 1 is short of descriptors. The program must still
 * have some for itself. MPICH has 2,048 communicators at most. */
PART(many_alive)
{
    enum { ALIVE = 2000, SPARE = 120, OWN = 16 };
    static MPI_Comm comms[ALIVE];
    struct rlimit limit;

    allow_more_calls();
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = count_descriptors() + SPARE;
    REQUIRE(world_rank != 1 || setrlimit(RLIMIT_NOFILE, &limit) == 0);
    for (int i = 0; i < ALIVE; i++) {
        comms[i] = duplicate(MPI_COMM_WORLD);
        for (int call = 0; call < (i < 2 * SPARE ? CALLS_FOR_A_TEAM + 2 : 1); call++)
            (i < TEAMS_AT_ONCE ? add_ranks : add_ranks_uncounted)(comms[i]);
    }
    for (int i = 0; i < OWN; i++)
        REQUIRE(open("/dev/null", O_RDONLY | O_CLOEXEC) >= 0);
    for (int i = 0; i < ALIVE; i++) {
        add_ranks_uncounted(comms[i]);
        MPI_Comm_free(&comms[i]);
    }
    add_ranks(MPI_COMM_WORLD);
}

static int copies, deletions;

static int copy_attribute(MPI_Comm comm, int key, void *state, void *in, void *out, int *keep)
{
    (void)comm, (void)key, (void)state;
    copies++;
    *(void **)out = in;
    *keep = true;
    return MPI_SUCCESS;
}

/* A library may well clean up with a collective on the communicator that is going away. */
static int delete_attribute(MPI_Comm comm, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    deletions++;
    add_ranks_uncounted(comm);
    return MPI_SUCCESS;
}

PART(attributes)
{
    MPI_Comm first, second, third;
    int key;

    allow_more_calls();
    MPI_Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &key);
    add_ranks(MPI_COMM_WORLD);
    first = duplicate(MPI_COMM_WORLD);
    add_ranks(first);
    second = duplicate(first);
    third = duplicate(first); /* its first collective is in the callback */
    MPI_Comm_free(&first);
    add_ranks(second);
    MPI_Comm_set_attr(second, key, &key);
    REQUIRE(copies == 3 && deletions == 2);
    MPI_Comm_free(&second);
    MPI_Comm_free(&third);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, key);
    MPI_Comm_free_keyval(&key);
    REQUIRE(copies == 3 && deletions == 5);
}

/* Receives for anything are posted while teams are made and used, and the program's own message
 * waits unreceived through more calls. */
PART(wildcards)
{
    MPI_Comm comms[] = {MPI_COMM_WORLD, duplicate(MPI_COMM_WORLD), MPI_COMM_SELF};
    MPI_Request requests[COUNT_OF(comms)], sending;
    MPI_Status status;
    int received[COUNT_OF(comms)], arrived;

    for (int i = 0; i < COUNT_OF(comms); i++)
        MPI_Irecv(&received[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &requests[i]);
    add_ranks(comms[1]);
    add_ranks(comms[0]);
    for (int i = 0; i < COUNT_OF(comms); i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &arrived);
        REQUIRE(arrived);
    }
    barrier(MPI_COMM_WORLD);
    MPI_Isend(&world_rank, 1, MPI_INT, (world_rank + 1) % world_size, 7, comms[1], &sending);
    sleep_ms(5 * world_rank);
    barrier(comms[1]);
    MPI_Recv(received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[1], &status);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    REQUIRE(status.MPI_TAG == 7 && received[0] == (world_rank + world_size - 1) % world_size);
    for (int i = 0; i < COUNT_OF(comms); i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], &arrived, MPI_STATUS_IGNORE);
        REQUIRE(!arrived);
    }
    MPI_Comm_free(&comms[1]);
}

static int at_finalize(MPI_Comm self, int key, void *value, void *state)
{
    MPI_Comm *kept = value, fresh = duplicate(MPI_COMM_WORLD);

    (void)self, (void)key, (void)state;
    add_ranks(MPI_COMM_WORLD);
    add_ranks(*kept);
    add_ranks(fresh);
    MPI_Comm_free(kept);
    MPI_Comm_free(&fresh);
    return MPI_SUCCESS;
}

PART(collectives_in_finalize)
{
    static MPI_Comm kept;
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, at_finalize, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &kept);
    MPI_Comm_free_keyval(&key);
    kept = duplicate(MPI_COMM_WORLD);
    add_ranks(kept);
}

#if MPI_VERSION >= 4
/* There is no MPI_Init, and no world. */
PART_WITH(session, WITHOUT_INIT)
{
    MPI_Session handle;
    MPI_Group group;
    MPI_Comm comm;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &handle);
    MPI_Group_from_session_pset(handle, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    world_rank = rank_in(comm);
    allow_more_calls();
    for (int i = 0; i < 3; i++)
        add_ranks_uncounted(comm);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&handle);
}
#endif
