/* Moves an exercise's buffers to a device and back. */
#include "buffers.h"

static void *host_memory(size_t bytes)
{
    return with_huge_pages(calloc(1, bytes), bytes);
}

static char *copy_to(const vendor_t *vendor, tutti_residence_t residence, const drill_t *drill)
{
    char *copy = residence == TUTTI_RESIDENCE_HOST ? host_memory(drill->bytes)
                                                   : vendor->allocate(residence, drill->bytes);

    EXPECT(copy != NULL);
    if (residence == TUTTI_RESIDENCE_HOST)
        memcpy(copy, drill->memory, drill->bytes);
    else
        device_copy(vendor, copy, drill->memory, drill->bytes);
    return copy;
}

static void take_back(const vendor_t *vendor, tutti_residence_t residence, char *to, char *copy,
                      size_t bytes)
{
    if (residence == TUTTI_RESIDENCE_HOST) {
        memcpy(to, copy, bytes);
        free(copy);
    } else {
        device_copy(vendor, to, copy, bytes);
        vendor->release(copy);
    }
}

device_call_t device_call_make(tutti_team_t *team, exercise_t exercise, buffer_memory_t where)
{
    device_call_t made = {drill_make(team, exercise), .where = where};
    const drill_t *drill = &made.drill;
    bool apart = !exercise.in_place && exercise.collective != TUTTI_BCAST;

    made.copies[1] = copy_to(where.vendor, where.dst, drill);
    made.copies[0] = apart ? copy_to(where.vendor, where.src, drill) : made.copies[1];
    made.call = drill->call;
    made.call.memory = where.declared ? where.vendor->memory : TUTTI_MEMORY_AUTO;
    if (drill->call.src)
        made.call.src = made.copies[0] + ((const char *)drill->call.src - drill->memory);
    if (drill->call.dst)
        made.call.dst = made.copies[1] + ((char *)drill->call.dst - drill->memory);
    return made;
}

void device_call_verify_and_free(device_call_t *made)
{
    drill_t *drill = &made->drill;
    const buffer_memory_t *where = &made->where;

    if (made->copies[0] != made->copies[1]) {
        char *source = host_memory(drill->bytes);

        EXPECT(source != NULL);
        take_back(where->vendor, where->src, source, made->copies[0], drill->bytes);
        EXPECT_THAT(memcmp(source, drill->memory, drill->bytes) == 0, "%s wrote to its source",
                    tutti_collective_name(drill->exercise.collective));
        free(source);
    }
    take_back(where->vendor, where->dst, drill->memory, made->copies[1], drill->bytes);
    drill_verify(drill);
    drill_free(drill);
}

void exercise_at(tutti_team_t *team, exercise_t exercise, buffer_memory_t where)
{
    device_call_t made = device_call_make(team, exercise, where);

    EXPECT_OK(tutti_call(team, &made.call));
    device_call_verify_and_free(&made);
}

static tutti_team_t *join(const vendor_t *vendor, int rank, const char *const *settings,
                          unsigned long constraints)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    config.constraints = constraints;
    config.settings = settings;
    config.memory = vendor->memory;
    config.device = use_device_for_rank(vendor, rank);
    config.device_context = vendor->context();
    EXPECT_OK(tutti_init(&config));
    return tutti_world();
}

tutti_team_t *join_on_device(const vendor_t *vendor, int rank, const char *const *settings)
{
    return join(vendor, rank, settings, 0);
}

tutti_team_t *join_ordered(const vendor_t *vendor, int rank, const char *const *settings)
{
    return join(vendor, rank, settings, TUTTI_STREAM_ORDERED);
}

tutti_team_t *join_beside_device(const vendor_t *vendor, int rank, const char *const *settings,
                                 unsigned long constraints)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    use_device_for_rank(vendor, rank);
    config.settings = settings;
    config.constraints = constraints;
    config.device_context = vendor->context();
    EXPECT_OK(tutti_init(&config));
    return tutti_world();
}

int32_t *ramp_upload(const vendor_t *vendor, size_t count, int32_t first)
{
    int32_t *host = host_memory((count + 1) * sizeof *host);

    EXPECT(host != NULL);
    for (size_t i = 0; i < count; i++)
        host[i] = first + (int32_t)i;

    int32_t *memory = device_upload(vendor, host, count * sizeof *host);
    free(host);
    return memory;
}

void ramp_expect(const vendor_t *vendor, const void *memory, size_t count, int32_t first,
                 int32_t step)
{
    int32_t *host = host_memory((count + 1) * sizeof *host);

    EXPECT(host != NULL);
    device_copy(vendor, host, memory, count * sizeof *host);
    for (size_t i = 0; i < count; i++)
        EXPECT_THAT(host[i] == first + step * (int32_t)i, "element %zu is %d, not %d", i, host[i],
                    first + step * (int32_t)i);
    free(host);
}

void ramp_broadcast(tutti_team_t *team, const vendor_t *vendor, int32_t *memory, size_t count,
                    int32_t first)
{
    EXPECT_OK(tutti_bcast(team, memory, count, TUTTI_INT32, 0));
    ramp_expect(vendor, memory, count, first, 1);
}

tutti_call_t sum_of(void *memory, size_t count)
{
    return (tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLREDUCE, TUTTI_INT32,   TUTTI_SUM,
                          .src = memory,        .dst = memory,   .count = count};
}

void sum_expect(const vendor_t *vendor, const void *memory, size_t count, int size)
{
    ramp_expect(vendor, memory, count, size * (size - 1) / 2, size);
}

tutti_ipc_statistics_t statistics_of(tutti_team_t *team)
{
    tutti_ipc_statistics_t statistics = {.size = sizeof statistics};

    EXPECT_OK(tutti_team_ipc_statistics(team, &statistics));
    return statistics;
}
