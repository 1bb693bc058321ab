/* Allocating shared memory, together and alone, and freeing it. */
#include <unistd.h>

#include "shared_memory.h"

static void come_and_go(int rank, int size, void *unused)
{
    int descriptors = 0;

    (void)rank, (void)unused;
    for (int turn = 0; turn < 12; turn++) {
        char *memory = allocate(tutti_world(), bytes_for(size));

        EXPECT((uintptr_t)memory % (size_t)getpagesize() == 0 && memory[bytes_for(size) - 1] == 0);
        sum_in_place(tutti_world(), memory, true);
        EXPECT_OK(tutti_mem_free(tutti_world(), memory));
        descriptors = turn == 0 ? count_descriptors() : descriptors;
    }
    EXPECT(count_descriptors() < descriptors + 8); /* the control thread's come and go too */
    EXPECT(statistics_of(tutti_world()).entries <= 2);
}

TEST(shared, leaves_nothing_stale_as_it_comes_and_goes)
{
    run_world(2, come_and_go);
}

static void outlive(int rank, int size, void *unused)
{
    int descriptors = count_descriptors();

    (void)rank, (void)unused;
    join_world();
    char *memory = allocate(tutti_world(), bytes_for(size));
    for (int turn = 0; turn < 2; turn++) {
        sum_in_place(tutti_world(), memory, true);
        leave_world();
        memset(memory, 1, bytes_for(size));
        if (turn == 0)
            join_world();
    }
    EXPECT_OK(tutti_mem_free(tutti_world(), memory));
    EXPECT_EQUAL(count_mappings(FILE_NAME), 0);
    EXPECT_EQUAL(count_descriptors(), descriptors);
}

TEST(shared, outlives_its_team)
{
    run_ranks(2, outlive);
}

static void free_wrongly(int rank, int size, void *unused)
{
    tutti_team_t *team = tutti_world();
    float *memory = allocate(team, 2 * sizeof(float) * FLOATS);
    tutti_call_t call = sum_of(memory + FLOATS);
    tutti_request_t *request = NULL;
    void *none = &call;

    (void)size, (void)unused;
    EXPECT_ERROR(tutti_mem_alloc(team, 1, NULL), TUTTI_ERR_INVALID, "is NULL");
    EXPECT(tutti_mem_alloc(NULL, 1, &none) < TUTTI_OK && !none);
    EXPECT(allocate(team, 0) == NULL);
    EXPECT_OK(tutti_mem_free(team, NULL));
    EXPECT_ERROR(tutti_mem_free(team, &call), TUTTI_ERR_INVALID, "not what tutti_mem_alloc gave");
    EXPECT_ERROR(tutti_mem_free(team, memory + 1), TUTTI_ERR_INVALID, "not what");
    if (rank == 0) {
        EXPECT_OK(tutti_post(team, &call, &request));
        EXPECT_ERROR(tutti_mem_free(team, memory), TUTTI_ERR_STATE, "still using");
    }
    ranks_meet();
    EXPECT_OK(rank == 0 ? tutti_request_wait(request) : tutti_call(team, &call));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_mem_free(team, memory));
    EXPECT_ERROR(tutti_mem_free(team, memory), TUTTI_ERR_INVALID, "has been freed");
}

TEST(shared, refuses_wrong_arguments_and_a_free_under_a_request)
{
    run_world(2, free_wrongly);
}

static void allocate_alone(int rank, int size, void *unused)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    void *memory, *private = malloc(bytes_for(size));

    (void)unused;
    for (int expected = 0; expected < 2; expected++) {
        config.constraints = expected && rank == 1 ? TUTTI_EXPECT_SHARED_MEMORY : 0;
        EXPECT_OK(tutti_finalize());
        EXPECT_OK(tutti_init(&config));
        EXPECT_STATUS(tutti_mem_alloc_local(tutti_world(), 0, &memory),
                      expected ? TUTTI_OK : TUTTI_ERR_UNSUPPORTED);
    }
    EXPECT_ERROR(tutti_mem_alloc_local(tutti_world(), 1, NULL), TUTTI_ERR_INVALID, "is NULL");
    EXPECT_STATUS(tutti_mem_alloc_local(tutti_world(), rank ? SIZE_MAX : bytes_for(size), &memory),
                  rank ? TUTTI_ERR_NO_MEMORY : TUTTI_OK);
    sum_in_place(tutti_world(), memory ?: private, false);
    if (!memory)
        EXPECT_OK(tutti_mem_alloc_local(tutti_world(), bytes_for(size), &memory));
    sum_in_place(tutti_world(), memory, true);
    EXPECT_OK(tutti_mem_free(NULL, memory));
    free(private);
}

TEST(shared, is_lent_once_each_rank_has_allocated_alone)
{
    run_world(2, allocate_alone);
}
