/* Reads a job's name from the launchers' variables. */
#include "bootstrap/job_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/job_name.h>

#include "base/array.h"
#include "base/hash.h"
#include "bootstrap/launcher_kinds.h"
#include "bootstrap/variables.h"

enum { VALUE_SHOWN = 40 };

_Static_assert(sizeof(job_name_t) == sizeof(tutti_job_name_t), "one is the other's bytes");

/* A long value ends in a hash of the whole. */
static void add_value(char *name, size_t room, const char *variable, const char *value)
{
    size_t used = strlen(name), length = strlen(value);
    char tail[24] = "";

    if (length > VALUE_SHOWN)
        snprintf(tail, sizeof tail, "...%016" PRIx64, hash_bytes(0, value, length));
    snprintf(name + used, room - used, "%s%s=%.*s%s", used ? " " : "", variable, VALUE_SHOWN, value,
             tail);
}

/* torchrun calls a job that has no name "none", and Paddle calls it "default". */
static void add_variable(char *name, size_t room, const char *variable)
{
    char value[NI_MAXHOST];

    if (variable_text(variable, value) && strcmp(value, "none") != 0 &&
        strcmp(value, "default") != 0)
        add_value(name, room, variable, value);
}

static void add_job(char *name, size_t room, const launcher_kind_t *launcher)
{
    for (size_t i = 0; i < COUNT_OF(launcher->job); i++)
        add_variable(name, room, launcher->job[i]);
}

/* A launcher around the ranks has started them all if it has a process for each rank, or for each
 * of their launcher's agents. Any other may be one of several, such as a step for each host. */
static void read_outer_launcher(int size, int agents, job_surroundings_t *around)
{
    for (const launcher_kind_t *outer = launchers; outer->rank && !around->launcher[0]; outer++) {
        int count = variable_count(outer->size);

        if (count > 0 && (count == size || count == agents))
            add_job(around->launcher, sizeof around->launcher, outer);
    }
}

/* `hosts` is 0 if unknown. An allocation with fewer nodes is one of several. */
static void read_allocation(int hosts, job_surroundings_t *around)
{
    int nodes = variable_count("SLURM_JOB_NUM_NODES");

    if (nodes == 0 || nodes >= hosts)
        add_variable(around->allocation, sizeof around->allocation, "SLURM_JOB_ID");
    around->holds_all = nodes != 1 || hosts == 1;
}

job_name_t job_name_read(const launcher_kind_t *launcher, int size, const char *given,
                         const char *host_id)
{
    job_name_t name = {0};

    if (given) {
        add_value(name.text, sizeof name.text, "TUTTI_JOB", given);
        return name;
    }
    int agents = variable_count(launcher->host_count), local = variable_count(launcher->local_size);

    add_job(name.text, sizeof name.text, launcher);
    if (!name.text[0]) {
        name.around.host = host_key(host_id);
        read_outer_launcher(size, agents, &name.around);
        read_allocation(agents ?: local ? (size - 1) / local + 1 : 0, &name.around);
    }
    if (agents == 1) /* each agent counts its own restarts */
        add_variable(name.text, sizeof name.text, launcher->restarts);
    return name;
}

job_name_t job_name_read_for_framework(int size, const char *given, const char *host_id)
{
    const launcher_kind_t *launcher = launchers;

    while (launcher->rank && !(launcher->has_store && variable_count(launcher->size) == size))
        launcher++;
    return job_name_read(launcher->rank ? launcher : &own_launcher, size, given, host_id);
}

/* Both must start with the same variable. */
static bool differ(const char *mine, char *theirs, size_t room)
{
    theirs[room - 1] = '\0';
    return mine[0] && strncmp(mine, theirs, strcspn(mine, "=") + 1) == 0 &&
           strcmp(mine, theirs) != 0;
}

job_difference_t job_name_compare(const job_surroundings_t *mine, job_surroundings_t roots)
{
    bool by_launcher = differ(mine->launcher, roots.launcher, sizeof roots.launcher);
    bool by_allocation = differ(mine->allocation, roots.allocation, sizeof roots.allocation) &&
                         (mine->host == roots.host || (mine->holds_all && roots.holds_all));
    job_difference_t result = {""};

    if (by_launcher || by_allocation)
        snprintf(result.text, sizeof result.text, "it has %s, and this rank %s",
                 by_launcher ? roots.launcher : roots.allocation,
                 by_launcher ? mine->launcher : mine->allocation);
    return result;
}

tutti_status_t tutti_job_name_compare(const tutti_job_name_t *mine, const tutti_job_name_t *roots)
{
    job_name_t own, other;

    if (!mine || !roots)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_job_name_compare: a name is NULL");
    memcpy(&own, mine, sizeof own);
    memcpy(&other, roots, sizeof other);
    other.text[sizeof other.text - 1] = '\0';
    job_difference_t difference = job_name_compare(&own.around, other.around);

    if (strcmp(own.text, other.text) != 0)
        snprintf(difference.text, sizeof difference.text, "it has %s, and this rank %s",
                 other.text[0] ? other.text : "no name", own.text[0] ? own.text : "no name");
    return difference.text[0]
               ? tutti_fail(TUTTI_ERR_CONFIG, "rank 0 is of another job: %s; " JOB_CURE,
                            difference.text)
               : TUTTI_OK;
}
