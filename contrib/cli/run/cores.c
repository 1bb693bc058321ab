/* `tutti run`: shares out the cores that the launcher may use. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "run.h"

typedef struct {
    int package, core, cpu;
} cpu_t;

/* The first number in one of a CPU's topology files. */
static int topology(int cpu, const char *name, int otherwise)
{
    char text[128];

    snprintf(text, sizeof text, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
    FILE *file = fopen(text, "re");

    if (!file)
        return otherwise;
    int value = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : otherwise;

    fclose(file);
    return value;
}

static int by_place(const void *left, const void *right)
{
    const cpu_t *one = left, *other = right;

    if (one->package != other->package)
        return one->package - other->package;
    return one->core != other->core ? one->core - other->core : one->cpu - other->cpu;
}

void cores_read(cores_t *cores)
{
    static cpu_t found[CPUS_MAX];
    cpu_mask_t allowed;
    int count = 0;

    cores->cpu_count = cores->core_count = 0;
    if (sched_getaffinity(0, sizeof allowed, allowed.sets) != 0)
        return;
    for (int cpu = 0; cpu < CPUS_MAX; cpu++)
        if (CPU_ISSET_S(cpu, sizeof allowed, allowed.sets))
            found[count++] = (cpu_t){topology(cpu, "physical_package_id", 0),
                                     topology(cpu, "thread_siblings_list", cpu), cpu};
    qsort(found, (size_t)count, sizeof *found, by_place);
    for (int i = 0; i < count; i++) {
        if (i == 0 || found[i].core != found[i - 1].core)
            cores->core_start[cores->core_count++] = i;
        cores->cpus[i] = found[i].cpu;
    }
    cores->core_start[cores->core_count] = cores->cpu_count = count;
}

bool cores_share(const cores_t *cores, int rank, int size, cpu_mask_t *share)
{
    bool whole_cores = size <= cores->core_count;
    int each = (whole_cores ? cores->core_count : cores->cpu_count) / size;
    int first = rank * each, end = first + each;

    if (whole_cores) {
        first = cores->core_start[first];
        end = cores->core_start[end];
    }
    /* Left to the scheduler, ranks that yield stay where they are, however unevenly. Neighbours in
     * a ring or a tree go on unlike CPUs, so that they run at the same time. */
    if (each == 0 && cores->cpu_count > 0 && size % cores->cpu_count == 0) {
        first = rank % cores->cpu_count;
        end = first + 1;
    }
    memset(share, 0, sizeof *share);
    for (int i = first; i < end; i++)
        CPU_SET_S(cores->cpus[i], sizeof *share, share->sets);
    return end > first;
}
