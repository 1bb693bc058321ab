/* Finds processes that wait for each other in a circle, within one team or through several. */
#include "trace.h"

enum { LINES_SHOWN = 16 };

/* A process on the path of the search, and the wait by which the path leaves it. */
typedef struct {
    trace_process_t *process;
    const dump_t *dump; /* in which it waits */
    const trace_entry_t *entry;
    const dump_t *peer; /* for which it waits */
    size_t peers_tried, messages_tried;
} step_t;

/* A collective waits for every rank that has not entered it. */
static bool next_absent_rank(step_t *step)
{
    const dump_t *dump = step->dump;
    const trace_team_t *team = dump->team;

    if (step->peers_tried == 0)
        step->entry = first_unfinished(&dump->calls);
    while (step->entry && step->peers_tried < team->count) {
        step->peer = &team->dumps[step->peers_tried++];
        if (!step->peer->outdated && step->peer->calls.total < step->entry->number)
            return true;
    }
    step->peers_tried = team->count;
    return false;
}

static bool next_partner(step_t *step)
{
    const ring_t *messages = &step->dump->messages;

    while (step->messages_tried < (size_t)messages->length) {
        step->entry = &messages->entries[step->messages_tried++];
        if (!step->entry->unmatched || step->entry->status == TUTTI_OK)
            continue;
        step->peer = team_dump(step->dump->team, step->entry->peer);
        if (step->peer && !step->peer->outdated && is_stuck(step->dump, step->entry))
            return true;
    }
    return false;
}

/* Moves on to the next process that this one waits for. */
static bool advance(step_t *step)
{
    for (; step->dump; *step = (step_t){.process = step->process, .dump = step->dump->sibling})
        if (step->dump->wait && (next_absent_rank(step) || next_partner(step)))
            return true;
    return false;
}

static void report_circle(const step_t *first, const step_t *last)
{
    const trace_team_t *other = NULL;

    while (first->process != last->peer->process)
        first++;
    for (const step_t *step = first; step <= last; step++)
        if (step->dump->team != first->dump->team)
            other = step->dump->team;
    if (other)
        printf("DEADLOCK: teams \"%s\" and \"%s\" wait on each other; make their calls in the same "
               "order on every rank\n",
               first->dump->name, other->dumps->name);
    else
        printf("DEADLOCK: ranks of team \"%s\" wait on each other\n", first->dump->name);
    for (const step_t *step = first; step <= last && step - first < LINES_SHOWN; step++)
        printf("  on team \"%s\", rank %d (%s) waits in %s for rank %d (%s)\n", step->dump->name,
               step->dump->rank, process_text(step->dump), entry_text(step->entry),
               step->peer->rank, process_text(step->peer));
    if (last - first >= LINES_SHOWN)
        printf("  and %td more\n", last + 1 - first - LINES_SHOWN);
}

/* Depth first. `path` has room for all of the job's processes. */
static bool search(trace_process_t *start, step_t *path)
{
    size_t depth = 0;

    for (trace_process_t *next = start; next || depth > 0;) {
        if (next) {
            next->visit = ON_THE_PATH;
            path[depth++] = (step_t){.process = next, .dump = next->dumps};
        }

        step_t *step = &path[depth - 1];
        next = NULL;
        if (!advance(step)) {
            step->process->visit = SEARCHED;
            depth--;
        } else if (step->peer->process->visit == UNSEEN) {
            next = step->peer->process;
        } else if (step->peer->process->visit == ON_THE_PATH) {
            report_circle(path, step);
            return true;
        }
    }
    return false;
}

bool judge_deadlock(const trace_job_t *job)
{
    size_t files = 0;

    FOR_EACH (team, job->teams, job->count)
        files += (*team)->count;

    step_t *path = allocate(files, sizeof *path);
    FOR_EACH (team, job->teams, job->count)
        FOR_EACH (dump, (*team)->dumps, (*team)->count)
            if (dump->process->visit == UNSEEN && is_stuck(dump, dump->wait) &&
                search(dump->process, path))
                return true;
    return false;
}
