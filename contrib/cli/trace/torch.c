/* Writes a job's collectives as PyTorch's torchfrtrace reads them: a pickle for each rank of the
 * largest team. Sends and receives are left out, since it pairs them up only in NCCL's batches. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace.h"

#define PREFIX "tutti_rank_"

/* A team as a process group. */
typedef struct {
    const trace_team_t *team;
    const char *name;
    json_t *config;
    int64_t first;       /* the first call that no rank has forgotten */
    int64_t first_sized; /* from this call on, no rank has forgotten an alltoallv's counts */
} torch_group_t;

/* One of a rank's calls, in any group. */
typedef struct {
    const torch_group_t *group;
    const trace_entry_t *entry;
} torch_call_t;

typedef struct {
    const trace_team_t *world;
    int *ranks; /* in the world, by process; -1 for one outside it */
    torch_group_t *groups;
    size_t count;
} torch_export_t;

/* ---- Groups ---- */

static bool is_sized(const form_t *form)
{
    return !json_is_null(json_array_get(form->shapes[INPUT], 0)) &&
           !json_is_null(json_array_get(form->shapes[OUTPUT], 0));
}

/* The world's ranks of a team, as Python writes a list. NULL if one of them is not known. */
static char *members(const torch_export_t *export, const trace_team_t *team)
{
    json_t *ranks = json_array();

    for (int rank = 0; rank < team->dumps->size; rank++) {
        const dump_t *dump = team_dump(team, rank);

        if (team != export->world && (!dump || export->ranks[dump->process->index] < 0))
            break;
        json_array_append_new(
            ranks,
            json_integer(team == export->world ? rank : export->ranks[dump->process->index]));
    }

    char *text = json_array_size(ranks) == (size_t)team->dumps->size ? json_dumps(ranks, 0) : NULL;
    json_decref(ranks);
    return text;
}

static void add_group(torch_export_t *export, const trace_team_t *team)
{
    char *ranks = members(export, team);

    if (!ranks) {
        printf("Team \"%s\" is not exported: a rank of it left no file.\n", team->dumps->name);
        return;
    }

    torch_group_t *group = &export->groups[export->count++];
    group->team = team;
    group->name = phrase("%016" PRIx64, team->dumps->team_id);
    group->config =
        json_pack("{ss ss ss}", "name", group->name, "desc", team->dumps->name, "ranks", ranks);
    free(ranks);
    FOR_EACH (dump, team->dumps, team->count) {
        group->first = MAX(group->first, dump->calls.total - dump->calls.length + 1);
        FOR_EACH (entry, dump->calls.entries, dump->calls.length)
            if (entry->form->info->pairwise_counts && entry->form->info->torch_name &&
                !is_sized(entry->form))
                group->first_sized = MAX(group->first_sized, entry->number + 1);
    }
}

/* ---- Entries ---- */

/* It compares both sides of a call between ranks, so a side that differs by nature has the other
 * stand in for it. */
static trace_side_t side_shown(const tutti_collective_info_t *info, trace_side_t side)
{
    if (tutti_root_dst_is_source(info) || (info->uneven && info->src == TUTTI_LAYOUT_OWN))
        return OUTPUT;
    if ((info->dst_at_root_only && info->dst == TUTTI_LAYOUT_VECTOR) ||
        (info->uneven && info->dst == TUTTI_LAYOUT_OWN))
        return INPUT;
    return side;
}

/* It counts the elements of a side's first tensor alone, so where it counts, a list is joined. */
static json_t *sizes(const torch_call_t *call, trace_side_t side)
{
    const tutti_collective_info_t *info = call->entry->form->info;
    bool joined =
        tutti_has_rank_blocks(info) && !info->rooted && (!info->uneven || info->pairwise_counts);
    json_t *shapes = call->entry->form->shapes[side_shown(info, side)];
    double elements = count_elements(shapes);

    if (call->entry->form->info->pairwise_counts && call->entry->number < call->group->first_sized)
        return json_pack("[[]]");
    if (joined && json_array_size(shapes) == 0)
        return json_pack("[[i]]", 0);
    if (joined && json_array_size(shapes) > 1 && elements >= 0 && elements < (double)INT64_MAX)
        return json_pack("[[I]]", (json_int_t)elements);
    return json_incref(shapes);
}

/* It accepts only the backends and the collectives that it knows. */
static void add_entry(json_t *entries, const torch_call_t *call)
{
    const form_t *form = call->entry->form;

    if (!form->info->torch_name)
        return;
    json_array_append_new(
        entries,
        json_pack("{sI s[ss] sI si sb ss so so s[s*] s[s*] ss sI}", "record_id",
                  (json_int_t)json_array_size(entries), "process_group", call->group->name,
                  call->group->team->dumps->name, "collective_seq_id",
                  (json_int_t)call->entry->number, "p2p_seq_id", 0, "is_p2p", false,
                  "profiling_name", phrase("gloo:%s", form->info->torch_name), "input_sizes",
                  sizes(call, INPUT), "output_sizes", sizes(call, OUTPUT), "input_dtypes",
                  form->aspects[ASPECT_DTYPE], "output_dtypes", form->aspects[ASPECT_DTYPE],
                  "state", call->entry->status == TUTTI_OK ? "completed" : "scheduled",
                  "time_created_ns", (json_int_t)call->entry->start));
}

static int by_start(const void *left, const void *right)
{
    const torch_call_t *a = left, *b = right;

    return COMPARE(a->entry->start, b->entry->start) ?: COMPARE(a->entry->number, b->entry->number);
}

/* `own` is the rank's file of the world. */
static json_t *describe_rank(const torch_export_t *export, const dump_t *own)
{
    json_t *configs = json_object(), *entries = json_array();
    size_t room = 0, count = 0;

    for (const dump_t *dump = own->process->dumps; dump; dump = dump->sibling)
        room += (size_t)dump->calls.length;

    torch_call_t *calls = allocate(room, sizeof *calls);
    for (const dump_t *dump = own->process->dumps; dump; dump = dump->sibling) {
        FOR_EACH (group, export->groups, export->count) {
            if (group->team != dump->team || (dump->team == own->team && dump != own))
                continue;
            json_object_set(configs, group->name, group->config);
            for (int64_t number = group->first; number <= dump->calls.total; number++)
                calls[count++] = (torch_call_t){group, ring_entry(&dump->calls, number)};
        }
    }
    qsort(calls, count, sizeof *calls, by_start);
    FOR_EACH (call, calls, count)
        add_entry(entries, call);
    return json_pack("{ss so s{} so}", "version", "2.10", "pg_config", configs, "pg_status",
                     "entries", entries);
}

/* ---- JSON values as a Python pickle of protocol 2 ---- */

static void put_little_endian(FILE *out, uint64_t value, int bytes)
{
    for (int byte = 0; byte < bytes; byte++)
        fputc((int)(value >> 8 * byte & 0xff), out);
}

static void pickle_text(FILE *out, const char *text)
{
    fputc('X', out);
    put_little_endian(out, strlen(text), 4);
    fputs(text, out);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth. */
static void pickle_value(FILE *out, json_t *value)
{
    if (json_is_integer(value)) {
        fputs("\x8a\x08", out);
        put_little_endian(out, (uint64_t)json_integer_value(value), 8);
    } else if (json_is_string(value)) {
        pickle_text(out, json_string_value(value));
    } else if (json_is_array(value)) {
        fputs("](", out);
        for (size_t i = 0; i < json_array_size(value); i++)
            pickle_value(out, json_array_get(value, i));
        fputc('e', out);
    } else if (json_is_object(value)) {
        fputs("}(", out);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            pickle_text(out, json_object_iter_key(at));
            pickle_value(out, json_object_iter_value(at));
        }
        fputc('u', out);
    } else {
        fputs(json_is_false(value) ? "\x89" : "N", out);
    }
}

/* ---- Files. On a failure these leave the reason in errno. ---- */

/* torchfrtrace would take a file of an earlier export for a rank of this one. */
static bool clear_folder(const char *path)
{
    DIR *folder = mkdir(path, 0777) == 0 || errno == EEXIST ? opendir(path) : NULL;
    bool cleared = folder != NULL;

    for (const struct dirent *entry; cleared && (entry = readdir(folder));)
        if (fnmatch(PREFIX "+([0-9])", entry->d_name, FNM_EXTMATCH) == 0)
            cleared = unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    if (folder)
        closedir(folder);
    return cleared;
}

static bool pickle_write(json_t *value, const char *path)
{
    FILE *out = fopen(path, "we");

    if (!out)
        return false;
    fputs("\x80\x02", out);
    pickle_value(out, value);
    fputc('.', out);

    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}

static bool write_ranks(const torch_export_t *export, const char *folder)
{
    size_t room = strlen(folder) + sizeof "/" PREFIX "2147483647";
    char *path = allocate(room, 1);
    bool written = clear_folder(folder);

    for (size_t i = 0; written && i < export->world->count; i++) {
        json_t *document = describe_rank(export, &export->world->dumps[i]);

        snprintf(path, room, "%s/" PREFIX "%d", folder, export->world->dumps[i].rank);
        written = pickle_write(document, path);
        json_decref(document);
    }
    return written;
}

bool torch_write(const folder_t *folder, const char *path)
{
    const trace_job_t *job = &folder->jobs[folder->job_count - 1];
    const trace_team_t *world = job->teams[0];
    torch_export_t export = {.world = world,
                             .ranks = allocate(folder->process_count, sizeof(int)),
                             .groups = allocate(job->count, sizeof(torch_group_t))};

    FOR_EACH (rank, export.ranks, folder->process_count)
        *rank = -1;
    FOR_EACH (dump, world->dumps, world->count)
        export.ranks[dump->process->index] = dump->rank;
    FOR_EACH (team, job->teams, job->count)
        add_group(&export, *team);

    bool written = write_ranks(&export, path);
    if (!written)
        fprintf(stderr, "tutti trace: cannot write to the folder \"%s\": %s\n", printable(path),
                strerror(errno));
    else if (world->count < (size_t)world->dumps->size)
        puts("Some ranks left no file, so give torchfrtrace --allow-incomplete-ranks.");
    FOR_EACH (group, export.groups, export.count)
        json_decref(group->config);
    return written;
}
