/* Seeded numbers, poisoned memory and junk. */
#include "program.h"

void *const junk_pointer = (void *)24;

/* SplitMix64. */
uint64_t random_next(random_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

int random_below(random_t *state, int bound)
{
    return (int)(random_next(state) % (uint64_t)bound);
}

void random_order(random_t *state, int *order, int count)
{
    for (int i = 0; i < count; i++) {
        int other = random_below(state, i + 1);

        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
}

random_t random_seed(uint64_t first, uint64_t second)
{
    random_t state = strtoull(getenv("TEST_SEED") ?: "0", NULL, 10);

    state = random_next(&state) ^ first;
    return random_next(&state) ^ second;
}

area_t area_create(MPI_Aint low, MPI_Aint high)
{
    MPI_Aint before = MARGIN + (low < 0 ? (-low + MARGIN - 1) / MARGIN * MARGIN : 0);
    area_t area = {.bytes = before + (high > 0 ? high : 0) + MARGIN};

    area.memory = malloc(area.bytes);
    REQUIRE(area.memory);
    area.origin = area.memory + before;
    memset(area.memory, POISON, area.bytes);
    return area;
}

area_t area_copy(area_t area)
{
    char *memory = malloc(area.bytes);

    REQUIRE(memory);
    memcpy(memory, area.memory, area.bytes);
    return (area_t){memory, memory + (area.origin - area.memory), area.bytes};
}

bool is_poison(const void *memory, size_t bytes)
{
    const unsigned char *at = memory;

    return bytes == 0 || (at[0] == POISON && memcmp(at, at + 1, bytes - 1) == 0);
}

MPI_Datatype junk_type(void)
{
    MPI_Datatype type;

    memset(&type, 0x5a, sizeof type);
    return type;
}
