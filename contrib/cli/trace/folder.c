/* Reads a folder of flight recorders, and sorts them into teams, processes and jobs. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "trace.h"

static void skip(const char *name, const char *reason)
{
    fprintf(stderr, "tutti trace: skipping \"%s\": %s\n", printable(name), reason);
}

static void read_entry(int directory, const char *name, folder_t *folder)
{
    const char *problem;

    if (fnmatch("tutti-*.tmp", name, 0) == 0)
        problem = "it is a temporary file, whose writer has not finished or has died";
    else if (fnmatch("*.json", name, FNM_CASEFOLD) != 0)
        problem = "its name does not end in .json";
    else if (!(problem = dump_read(directory, name, &folder->dumps[folder->dump_count])))
        folder->dump_count++;
    else if (folder->dumps[folder->dump_count].unknown)
        folder->unknown = true;
    else
        folder->incomplete |= fnmatch("tutti-*", name, 0) == 0;
    if (problem)
        skip(name, problem);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool read_entries(const char *path, folder_t *folder)
{
    struct dirent **entries;
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count = directory < 0 ? -1 : scandirat(directory, ".", &entries, is_visible, versionsort);

    if (count < 0) {
        fprintf(stderr, "tutti trace: cannot read the folder \"%s\": %s\n", printable(path),
                strerror(errno));
        return false;
    }
    folder->dumps = allocate((size_t)count, sizeof(dump_t));
    for (int i = 0; i < count; i++) {
        read_entry(directory, entries[i]->d_name, folder);
        free(entries[i]);
    }
    free(entries);
    close(directory);
    if (folder->dump_count == 0)
        fprintf(stderr,
                "tutti trace: the folder \"%s\" %s. A job writes them to TUTTI_TRACE_DIR when it "
                "fails, stalls or ends, or calls tutti_trace_write\n",
                printable(path),
                count == 0 ? "is empty: no flight recorders" : "has no usable flight recorders");
    return folder->dump_count > 0;
}

/* ---- Teams ---- */

static int by_team(const dump_t *a, const dump_t *b)
{
    return COMPARE(a->job_id, b->job_id) ?: COMPARE(a->team_id, b->team_id) ?: COMPARE(a->size, b->size);
}

static int by_rank(const void *left, const void *right)
{
    return COMPARE(((const dump_t *)left)->rank, ((const dump_t *)right)->rank);
}

static int by_place_and_newest(const void *left, const void *right)
{
    const dump_t *a = left, *b = right;

    return by_team(a, b) ?: by_rank(a, b) ?: COMPARE(b->time, a->time);
}

dump_t *team_dump(const trace_team_t *team, int rank)
{
    return bsearch(&(dump_t){.rank = rank}, team->dumps, team->count, sizeof(dump_t), by_rank);
}

static void drop_copies(folder_t *folder)
{
    dump_t *kept = folder->dumps;

    FOR_EACH (dump, folder->dumps + 1, folder->dump_count - 1) {
        if (by_team(kept, dump) == 0 && kept->rank == dump->rank)
            skip(dump->file, phrase("\"%s\" is of the same rank, and no older", kept->file));
        else
            *++kept = *dump;
    }
    folder->dump_count = (size_t)(kept + 1 - folder->dumps);
}

/* Returns how many there are. */
static size_t form_teams(folder_t *folder, trace_team_t *teams)
{
    trace_team_t *team = NULL;

    FOR_EACH (dump, folder->dumps, folder->dump_count) {
        if (!team || by_team(team->dumps, dump) != 0) {
            bool same_job = team && team->dumps->job_id == dump->job_id;
            trace_team_t *next = team ? team + 1 : teams;

            *next = (trace_team_t){.dumps = dump, .leader = same_job ? team->leader : next};
            team = next;
        }
        dump->team = team;
        team->count++;
        if (dump->status != TUTTI_OK && (!team->failed || dump->time < team->failed->time))
            team->failed = dump;
    }
    return team ? (size_t)(team + 1 - teams) : 0;
}

/* ---- Processes and jobs. Teams that were made apart are of one job if they share a process. */

static trace_team_t *leader_of(trace_team_t *team)
{
    while (team->leader != team)
        team = team->leader = team->leader->leader;
    return team;
}

static int by_process(const void *left, const void *right)
{
    const dump_t *a = *(dump_t *const *)left, *b = *(dump_t *const *)right;

    return COMPARE(a->process_id, b->process_id) ?: COMPARE(b, a);
}

static void form_processes(folder_t *folder)
{
    dump_t **order = allocate(folder->dump_count, sizeof *order);
    trace_process_t *process = NULL;

    for (size_t i = 0; i < folder->dump_count; i++)
        order[i] = &folder->dumps[i];
    qsort(order, folder->dump_count, sizeof *order, by_process);
    for (size_t i = 0; i < folder->dump_count; i++) {
        dump_t *dump = order[i];

        if (process && process->dumps->process_id == dump->process_id) {
            leader_of(dump->team)->leader = leader_of(process->dumps->team);
        } else {
            process = allocate(1, sizeof *process);
            process->index = (int)folder->process_count++;
        }
        dump->process = process;
        dump->sibling = process->dumps;
        process->dumps = dump;
        if (dump->team_id == dump->job_id && (!process->world || dump->size > process->world->size))
            process->world = dump;
    }
}

static int by_job_and_largest(const void *left, const void *right)
{
    const trace_team_t *a = *(trace_team_t *const *)left, *b = *(trace_team_t *const *)right;

    return COMPARE(a->leader, b->leader)
               ?: COMPARE(b->dumps->size, a->dumps->size)
               ?: strverscmp(a->dumps->name, b->dumps->name) ?: COMPARE(a, b);
}

static int by_time(const void *left, const void *right)
{
    return COMPARE(((const trace_job_t *)left)->time, ((const trace_job_t *)right)->time);
}

static void form_jobs(folder_t *folder, trace_team_t *teams, size_t count)
{
    trace_team_t **order = allocate(count, sizeof *order);

    for (size_t i = 0; i < count; i++) {
        order[i] = &teams[i];
        teams[i].leader = leader_of(&teams[i]);
    }
    qsort(order, count, sizeof *order, by_job_and_largest);
    folder->jobs = allocate(count, sizeof(trace_job_t));
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || order[i]->leader != order[i - 1]->leader)
            folder->jobs[folder->job_count++].teams = &order[i];

        trace_job_t *job = &folder->jobs[folder->job_count - 1];
        job->count++;
        FOR_EACH (dump, order[i]->dumps, order[i]->count)
            job->time = MAX(job->time, dump->time);
    }
    qsort(folder->jobs, folder->job_count, sizeof(trace_job_t), by_time);
}

bool folder_read(const char *path, folder_t *folder)
{
    *folder = (folder_t){0};
    if (!read_entries(path, folder))
        return false;
    qsort(folder->dumps, folder->dump_count, sizeof(dump_t), by_place_and_newest);
    drop_copies(folder);

    trace_team_t *teams = allocate(folder->dump_count, sizeof *teams);
    size_t count = form_teams(folder, teams);
    form_processes(folder);
    form_jobs(folder, teams, count);
    return true;
}
