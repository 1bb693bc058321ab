/* `tutti trace`: its options, and the frame of its report on a folder. */
#include "trace.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "../commands.h"
#include "../flags.h"

static const char usage[] =
    "usage: tutti trace [--timeline FILE] [--torch FOLDER] DIR\n"
    "       tutti trace --pid PID [--json] [--timeout SECONDS]\n\n"
    "Reads the flight recorders in DIR, a job's TUTTI_TRACE_DIR. It names the first call on which\n"
    "ranks disagree, who kept whom waiting, and who is habitually late. Exits with 0 if all\n"
    "matched, 1 for a finding, and 2 for input that it cannot use.\n\n"
    "  --timeline FILE    also write the calls as a timeline that Perfetto opens\n"
    "  --torch FOLDER     also write the newest job's collectives for PyTorch's torchfrtrace\n"
    "  --pid PID          ask a running job, through one of its processes, who waits for whom\n"
    "  --json             print that answer as JSON\n"
    "  --timeout SECONDS  how long to wait for it (10)\n";

/* ---- The words of a report ---- */

void report_finding(team_t *team, const char *verdict, const char *format, ...)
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

void report_culprits(const team_t *team, const ranks_t *culprits)
{
    const dump_t *dump = culprits->count == 1 ? team_dump(team, culprits->last) : NULL;

    if (dump)
        printf("    culprit: %s (%s)\n", ranks_text(culprits), process_text(dump));
    else if (culprits->count > 0)
        printf("    culprit: %s\n", ranks_text(culprits));
}

const char *entry_text(const entry_t *entry)
{
    if (!entry->is_message)
        return phrase("%s #%" PRId64, entry->form->aspects[ASPECT_CALL], entry->number);
    return phrase("%s %s %s with %s", entry->form->text, entry->form->sends ? "to" : "from",
                  entry->peer == TUTTI_ANY_PEER ? "any rank" : phrase("rank %d", entry->peer),
                  entry->tag < 0 ? "a tag of Tutti's own" : phrase("tag %" PRId64, entry->tag));
}

/* ---- A folder ---- */

static void print_team(const team_t *team)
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

static bool judge_team(team_t *team)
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

static bool judge_job(const job_t *job)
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
    if ((timeline && !timeline_write(&folder, timeline)) || (torch && !torch_write(&folder, torch)))
        return EXIT_UNUSABLE;
    if (folder.unknown)
        return EXIT_UNUSABLE;
    return found ? EXIT_FINDING : folder.incomplete ? EXIT_UNUSABLE : EXIT_SUCCESS;
}

/* ---- Options ---- */

typedef struct {
    const char *pid, *timeout, *timeline, *torch;
    bool json;
} options_t;

static int misuse(const char *problem)
{
    fprintf(stderr, "tutti trace: %s\n%s", problem, usage);
    return EXIT_USAGE;
}

static bool is_spent(const char *text, const char *end)
{
    return end != text && end[strspn(end, " \t\r\n")] == '\0';
}

static int report_process(const options_t *options)
{
    const char *seconds = options->timeout ?: "10";
    char *end;
    long pid = strtol(options->pid, &end, 10);

    if (!is_spent(options->pid, end) || pid < 1 || pid > INT_MAX)
        return misuse(phrase("--pid takes the number of a process, not \"%s\"", options->pid));

    double timeout = strtod(seconds, &end);
    if (!is_spent(seconds, end) || !(timeout >= 0.001 && timeout <= 86400))
        return misuse(phrase("--timeout takes from 0.001 to 86400 seconds, not \"%s\"", seconds));
    return live_report((int)pid, timeout, options->json);
}

static int run(const options_t *options, int count, char **folders)
{
    if (options->pid && (count > 0 || options->timeline || options->torch))
        return misuse("--pid takes no folder, and writes no file");
    if (options->pid)
        return report_process(options);
    if (options->json || options->timeout)
        return misuse("--json and --timeout go with --pid");
    if (count != 1)
        return misuse("name one folder, or a process with --pid");

    char folder[PATH_MAX], timeline[PATH_MAX], torch[PATH_MAX];
    if (!parse_path(folders[0], folder) || !parse_path(options->timeline ?: "", timeline) ||
        !parse_path(options->torch ?: "", torch))
        return EXIT_USAGE;
    return judge_folder(folder, options->timeline ? timeline : NULL, options->torch ? torch : NULL);
}

static int trace_main(int argc, char **argv)
{
    static const struct option known[] = {{"pid", required_argument, NULL, 'p'},
                                          {"timeout", required_argument, NULL, 't'},
                                          {"timeline", required_argument, NULL, 'l'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"torch", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options_t options = {0};

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'h' || option == '?') {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? EXIT_SUCCESS : EXIT_USAGE;
        }
        options.json |= option == 'j';
        options.pid = option == 'p' ? optarg : options.pid;
        options.timeout = option == 't' ? optarg : options.timeout;
        options.timeline = option == 'l' ? optarg : options.timeline;
        options.torch = option == 'o' ? optarg : options.torch;
    }

    int status = run(&options, argc - optind, argv + optind);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "tutti trace: cannot write the output: %s\n", strerror(errno));
    return EXIT_UNUSABLE;
}

COMMAND("trace", "find out why a job failed or hangs", trace_main);
