/* `tutti trace`: its options, and the frame of its report on a folder. */
#include "trace.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "../commands.h"
#include "../flags.h"

static const char usage[] =
    "usage: tutti trace [--timeline FILE] [--torch FOLDER] DIR\n"
    "       tutti trace --pid PID [--json] [--timeout TIME]\n\n"
    "Reads the flight recorders in DIR, a job's TUTTI_TRACE_DIR. It names the first call on which\n"
    "ranks disagree, who kept whom waiting, and who is habitually late. Exits with 0 if all\n"
    "matched, 1 for a finding, and 2 for input that it cannot use.\n";

/* ---- The words of a report ---- */

void report_finding(trace_team_t *team, const char *verdict, const char *format, ...)
{
    va_list arguments;

    team->findings++;
    printf("  %s: ", verdict);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

const char *process_text(const dump_t *dump)
{
    const dump_t *world = dump->process->world;
    const char *place = phrase("pid %d on %s", dump->pid, dump->host);

    if (!world || world->rank == dump->rank)
        return place;
    return phrase("rank %d of \"%s\", %s", world->rank, world->name, place);
}

void report_culprits(const trace_team_t *team, const ranks_t *culprits)
{
    const dump_t *dump = culprits->count == 1 ? team_dump(team, culprits->last) : NULL;

    if (dump)
        printf("    culprit: %s (%s)\n", ranks_text(culprits), process_text(dump));
    else if (culprits->count > 0)
        printf("    culprit: %s\n", ranks_text(culprits));
}

const char *entry_text(const trace_entry_t *entry)
{
    if (!entry->is_message)
        return phrase("%s #%" PRId64, entry->form->aspects[ASPECT_CALL], entry->number);
    return phrase("%s %s %s with %s", entry->form->text, entry->form->sends ? "to" : "from",
                  entry->peer == TUTTI_ANY_PEER ? "any rank" : phrase("rank %d", entry->peer),
                  entry->tag < 0 ? "a tag of Tutti's own" : phrase("tag %" PRId64, entry->tag));
}

/* ---- A folder ---- */

static void print_team(const trace_team_t *team)
{
    int64_t first = INT64_MAX, last = 0;

    FOR_EACH (dump, team->dumps, team->count) {
        if (dump->calls.length > 0)
            first = MIN(first, dump->calls.entries->number);
        last = MAX(last, dump->calls.total);
    }
    printf("team \"%s\": %d rank%s, %zu file%s, %s\n", team->dumps->name, team->dumps->size,
           plural(team->dumps->size), team->count, plural((int64_t)team->count),
           first > last ? "no collectives"
                        : phrase("collectives #%" PRId64 " to #%" PRId64, first, last));
    if (team->failed)
        printf("  rank %d recorded %s: %s\n", team->failed->rank,
               tutti_status_name(team->failed->status), team->failed->error ?: "");
}

static bool judge_team(trace_team_t *team)
{
    print_team(team);

    bool decided = judge_calls(team);
    if (team->findings == 0) {
        decided &= judge_waits(team);
        judge_messages(team);
    }
    judge_missing(team);
    if (team->findings == 0)
        judge_trouble(team);
    if (team->findings == 0 && decided)
        puts("  FULLY_MATCHED");
    judge_lateness(team);
    return team->findings > 0;
}

static bool judge_job(const trace_job_t *job)
{
    const dump_t *first = job->teams[0]->dumps;
    time_t seconds = job->time / 1000000000;
    char written[64];
    bool found = false;

    strftime(written, sizeof written, "%F %T UTC", gmtime(&seconds));
    printf("job %016" PRIx64 ", written %s\n", first->job_id, written);
    prepare_waits(job);
    FOR_EACH (team, job->teams, job->count)
        match_messages(*team);
    FOR_EACH (team, job->teams, job->count)
        found |= judge_team(*team);
    return judge_deadlock(job) || found;
}

static int judge_folder(const char *path, const char *timeline, const char *torch)
{
    folder_t folder;
    bool found = false;

    if (!folder_read(path, &folder))
        return EXIT_UNUSABLE;
    if (folder.job_count > 1)
        printf("The folder holds files of %zu jobs. Each is judged alone, the newest last.\n",
               folder.job_count);
    FOR_EACH (job, folder.jobs, folder.job_count) {
        if (folder.job_count > 1)
            printf("\nIn \"%s\" and its like: ", job->teams[0]->dumps->file);
        found |= judge_job(job);
    }
    if ((*timeline && !timeline_write(&folder, timeline)) ||
        (*torch && !torch_write(&folder, torch)) || folder.unknown)
        return EXIT_UNUSABLE;
    return found ? EXIT_FINDING : folder.incomplete ? EXIT_UNUSABLE : EXIT_SUCCESS;
}

/* ---- Options ---- */

typedef struct {
    int pid;        /* 0 if there is none */
    double timeout; /* likewise */
    bool json;
    char folder[PATH_MAX], timeline[PATH_MAX], torch[PATH_MAX];
} trace_options_t;

enum { TIMELINE_FLAG = LONG_FLAG, TORCH_FLAG, PID_FLAG, JSON_FLAG, TIMEOUT_FLAG };

static const flag_t flags[] = {
    {TIMELINE_FLAG, "timeline", "FILE", "also write the calls as a timeline that Perfetto opens"},
    {TORCH_FLAG, "torch", "FOLDER",
     "also write the newest job's collectives for PyTorch's torchfrtrace"},
    {PID_FLAG, "pid", "PID", "ask a running job, through one of its processes, who waits for whom"},
    {JSON_FLAG, "json", NULL, "print that answer as JSON"},
    {TIMEOUT_FLAG, "timeout", "TIME", "how long to wait for it (10s)"},
    {0},
};

static bool take_flag(const argument_t *argument, void *context)
{
    trace_options_t *options = context;

    switch (argument->letter) {
    case PID_FLAG:
        return parse_number(argument, 1, INT_MAX, &options->pid);
    case TIMEOUT_FLAG:
        return parse_seconds(argument, 0.001, 24 * 3600, &options->timeout);
    case JSON_FLAG:
        return options->json = true;
    default:
        return (*argument->text || complain("%s takes a path", argument->name)) &&
               parse_path(argument->text,
                          argument->letter == TORCH_FLAG ? options->torch : options->timeline);
    }
}

static bool parse_options(int argc, char **argv, trace_options_t *options)
{
    if (!flags_parse(argc, argv, &(syntax_t){usage, .flags = flags, .take = take_flag}, options))
        return false;
    if (options->pid)
        return (optind == argc && !*options->timeline && !*options->torch) ||
               complain("--pid takes no folder, and writes no file");
    if (options->json || options->timeout > 0)
        return complain("--json and --timeout go with --pid");
    if (optind != argc - 1)
        return complain("name one folder, or a process with --pid");
    return parse_path(argv[optind], options->folder);
}

static int trace_main(int argc, char **argv)
{
    trace_options_t options = {0};

    if (!parse_options(argc, argv, &options))
        return EXIT_USAGE;

    int status = options.pid ? live_report(options.pid, options.timeout ?: 10, options.json)
                             : judge_folder(options.folder, options.timeline, options.torch);
    return flush_output() ? status : EXIT_UNUSABLE;
}

COMMAND("trace", "find out why a job failed or hangs", trace_main);
