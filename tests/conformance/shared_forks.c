/* What a forked child has of shared memory. */
#include <sys/wait.h>
#include <unistd.h>

#include "shared_memory.h"

/* The child waits for a byte, checks what it has inherited, and then writes to it and frees it. */
static pid_t fork_a_reader(float *values, float value, int gate)
{
    pid_t child = fork();

    if (child != 0)
        return child;
    alarm(60);

    bool right = read(gate, &(char){0}, 1) == 1;
    for (size_t i = 0; i < FLOATS; i++)
        right &= values[i] == value;
    fill(values, -1);
    _exit(!right || tutti_mem_free(NULL, values) != TUTTI_OK);
}

static void let_children_read(int count, int gate)
{
    int status;

    EXPECT(write(gate, "...", (size_t)count) == count);
    while (count-- > 0)
        EXPECT(wait(&status) > 0 && status == 0);
}

static void fork_children(int rank, int size, void *unused)
{
    float *values = allocate(tutti_world(), bytes_for(size));
    tutti_call_t call = sum_of(values);
    int gate[2];

    (void)rank, (void)unused;
    EXPECT(pipe(gate) == 0);
    fork_a_reader(values, 0, gate[0]);
    fill(values, 1);
    fork_a_reader(values, 1, gate[0]);
    fork_a_reader(values, 1, gate[0]);
    EXPECT_OK(tutti_call(tutti_world(), &call));
    let_children_read(3, gate[1]);
    expect_all(values, 2);

    fork_a_reader(values, 2, gate[0]);
    sum_in_place(tutti_world(), values, true);
    EXPECT_OK(tutti_mem_free(tutti_world(), values));
    let_children_read(1, gate[1]);
}

TEST(shared, a_forked_child_and_its_parent_see_nothing_of_each_other)
{
    run_world(2, fork_children);
}

static void fork_without_room(int rank, int size, void *unused)
{
    float *values = allocate(tutti_world(), bytes_for(size));
    int gate[2];

    (void)rank, (void)unused;
    EXPECT(pipe(gate) == 0);
    fill(values, 1);
    fake_files = STRINGS("/proc/meminfo", "MemAvailable: 1 kB\n");
    fork_a_reader(values, 2, gate[0]);
    fake_files = NULL;
    fill(values, 2);
    let_children_read(1, gate[1]);
    expect_all(values, 2);
    EXPECT_OK(tutti_mem_free(tutti_world(), values));
}

TEST(shared, a_fork_takes_no_copy_that_would_exhaust_the_memory)
{
    run_world(1, fork_without_room);
}
