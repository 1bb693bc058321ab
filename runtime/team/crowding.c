/* Counts the cores that ranks may use: their affinity masks, and their cgroup's CPU quota. */
#include "team/crowding.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tutti/cgroup.h>

#include "base/hash.h"
#include "base/report.h"

typedef struct {
    uint64_t machine;
    uint64_t quota_owner; /* the cgroup that sets the quota; 0 for none */
    cpu_set_t cores;
} affinity_t;

/* Up to two numbers from a file's start; those that are not there stay as they were. */
static void read_numbers(const char *folder, const char *name, double *first, double *second)
{
    char path[PATH_MAX + 64], line[64], *end;

    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    if (fgets(line, sizeof line, file) && strtoll(line, &end, 10) > 0) {
        *first = (double)strtoll(line, &end, 10);
        if (second)
            *second = (double)strtoll(end, NULL, 10);
    }
    fclose(file);
}

typedef struct {
    double cores;
    uint64_t *owner;
} quota_t;

static void tighten(void *context, const char *folder, int version)
{
    quota_t *tightest = context;
    double quota = 0, period = 0;
    struct stat status;

    read_numbers(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", &quota, &period);
    if (quota > 0 && version == 1)
        read_numbers(folder, "cpu.cfs_period_us", &period, NULL);
    if (period > 0 && quota / period < tightest->cores && stat(folder, &status) == 0) {
        tightest->cores = quota / period;
        *tightest->owner = hash_mix(status.st_dev, status.st_ino);
    }
}

double crowding_quota(const char *root, uint64_t *owner)
{
    quota_t tightest = {INFINITY, owner};

    tutti_cgroup_walk(root, "cpu", tighten, &tightest);
    return tightest.cores;
}

/* Those who may run on one of this rank's cores compete with it for all of theirs. */
static bool is_crowded(const affinity_t *affinities, int size, const affinity_t *mine, double quota)
{
    cpu_set_t contested = mine->cores, shared;
    int competitors = 0, under_quota = 0;

    for (const affinity_t *affinity = affinities; affinity != affinities + size; affinity++) {
        if (affinity->machine != mine->machine)
            continue;
        under_quota += affinity->quota_owner == mine->quota_owner;
        CPU_AND(&shared, &affinity->cores, &mine->cores);
        if (CPU_COUNT(&shared) > 0) {
            competitors++;
            CPU_OR(&contested, &contested, &affinity->cores);
        }
    }
    return competitors > CPU_COUNT(&contested) || under_quota > ceil(quota);
}

tutti_status_t crowding_gather(const bootstrap_group_t *group, bool known, crowding_t *crowding)
{
    affinity_t mine = {.machine = machine_key()}, *affinities;
    double quota = crowding_quota("", &mine.quota_owner);
    bool *findings;

    /* This fails where the machine has more cores than a cpu_set_t, and then they are plenty. */
    if (sched_getaffinity(0, sizeof mine.cores, &mine.cores) != 0)
        memset(&mine.cores, 0xff, sizeof mine.cores);

    TRY(group_gather(group, &mine, sizeof mine, &affinities));
    *crowding = (crowding_t){.here = known || is_crowded(affinities, group->size, &mine, quota),
                             .cores = mine.cores};
    for (int rank = 0; rank < group->size; rank++) {
        bool neighbour = affinities[rank].machine == mine.machine;

        crowding->neighbours += neighbour;
        crowding->apart |= neighbour && !CPU_EQUAL(&affinities[rank].cores, &mine.cores);
    }
    free(affinities);

    TRY(group_gather(group, &crowding->here, sizeof crowding->here, &findings));
    for (int rank = 0; rank < group->size; rank++)
        crowding->anywhere |= findings[rank];
    free(findings);
    return TUTTI_OK;
}
