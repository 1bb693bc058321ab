/* Who was waiting for whom when the files were written. Files are never of one instant, so a rank
 * that is behind counts only once another has waited long for it. */
#include <inttypes.h>
#include <sys/param.h>

#include "trace.h"

enum { LONG_WAIT = 1000 * 1000 * 1000, LINES_SHOWN = 8 };

/* ---- Waits ---- */

const trace_entry_t *first_unfinished(const ring_t *ring)
{
    FOR_EACH (entry, ring->entries, ring->length)
        if (entry->status != TUTTI_OK)
            return entry;
    return NULL;
}

static const trace_entry_t *longest_wait(const dump_t *dump)
{
    const trace_entry_t *call = first_unfinished(&dump->calls);
    const trace_entry_t *message = first_unfinished(&dump->messages);

    return !call || (message && message->duration > call->duration) ? message : call;
}

static void find_outdated(const trace_team_t *team)
{
    int64_t entered_by_all = 0;

    FOR_EACH (dump, team->dumps, team->count) {
        FOR_EACH (entry, dump->calls.entries, dump->calls.length)
            if (entry->status == TUTTI_OK && entry->form->synchronizes)
                dump->synchronized = entry->number;
        entered_by_all = MAX(entered_by_all, dump->synchronized);
    }
    FOR_EACH (dump, team->dumps, team->count)
        dump->outdated = dump->calls.total < entered_by_all;
}

/* A timeout or a stall warning that comes sooner than LONG_WAIT shows what is long for this job. */
void prepare_waits(const trace_job_t *job)
{
    int64_t longest = 0;

    FOR_EACH (team, job->teams, job->count) {
        find_outdated(*team);
        FOR_EACH (dump, (*team)->dumps, (*team)->count) {
            const trace_entry_t *wait = longest_wait(dump);

            dump->wait = dump->outdated ? NULL : wait;
            if (wait &&
                (dump->status == TUTTI_ERR_TIMEOUT || (dump->stalled && dump->awaited >= 0)))
                longest = MAX(longest, wait->duration);
        }
    }
    FOR_EACH (team, job->teams, job->count)
        (*team)->long_wait = longest > 0 ? MIN(longest / 2, LONG_WAIT) : LONG_WAIT;
}

bool is_stuck(const dump_t *dump, const trace_entry_t *entry)
{
    return entry && entry->status != TUTTI_OK && !dump->outdated &&
           entry->duration >= dump->team->long_wait;
}

static const dump_t *stuck_dump(const trace_process_t *process)
{
    const dump_t *dump = process->dumps;

    while (dump && !is_stuck(dump, dump->wait))
        dump = dump->sibling;
    return dump;
}

bool is_waiting(const trace_process_t *process)
{
    return stuck_dump(process) != NULL;
}

/* ---- One team ---- */

/* The first collective in which a rank is stuck, or 0. */
static int64_t find_stuck_call(const trace_team_t *team)
{
    int64_t number = INT64_MAX;

    FOR_EACH (dump, team->dumps, team->count) {
        const trace_entry_t *call = first_unfinished(&dump->calls);

        if (is_stuck(dump, call))
            number = MIN(number, call->number);
    }
    return number == INT64_MAX ? 0 : number;
}

/* Where the ranks stand in one call. */
typedef struct {
    ranks_t absent, inside, done;
    const form_t *form;
    int64_t longest;
} arrivals_t;

static arrivals_t count_arrivals(const trace_team_t *team, int64_t number)
{
    arrivals_t all = {0};

    FOR_EACH (dump, team->dumps, team->count) {
        const trace_entry_t *entry = ring_entry(&dump->calls, number);

        if (entry && entry->status != TUTTI_OK) {
            ranks_add(&all.inside, dump->rank);
            all.form = entry->form;
            all.longest = MAX(all.longest, entry->duration);
        } else {
            ranks_add(dump->calls.total < number ? &all.absent : &all.done, dump->rank);
        }
    }
    return all;
}

const char *arrivals_text(const trace_team_t *team, int64_t number)
{
    static const char *const states[] = {"had completed it", "had not completed it",
                                         "had not entered it"};
    arrivals_t all = count_arrivals(team, number);
    const ranks_t *sets[] = {&all.done, &all.inside, &all.absent};
    const char *text = NULL;

    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if ((size_t)sets[i]->count == team->count)
            return NULL;
        if (sets[i]->count > 0)
            text =
                phrase("%s%s%s %s", text ?: "", text ? "; " : "", ranks_text(sets[i]), states[i]);
    }
    return text;
}

static void print_absent_rank(const dump_t *dump)
{
    const trace_entry_t *last = ring_entry(&dump->calls, dump->calls.total);
    const dump_t *elsewhere = stuck_dump(dump->process);

    printf("    rank %d: %s", dump->rank,
           last ? phrase("its last call is %s", entry_text(last)) : "no call is on file");
    if (elsewhere)
        printf("; it waits in %s on team \"%s\"", entry_text(elsewhere->wait), elsewhere->name);
    puts(dump->outdated ? "; it went on after it wrote its file" : "");
}

/* One that is itself kept waiting is no culprit. */
static void report_absent_ranks(const trace_team_t *team, int64_t number)
{
    ranks_t culprits = {0};
    int lines = 0;

    FOR_EACH (dump, team->dumps, team->count) {
        if (dump->calls.total >= number)
            continue;
        if (lines++ < LINES_SHOWN)
            print_absent_rank(dump);
        if (!is_waiting(dump->process))
            ranks_add(&culprits, dump->rank);
    }
    report_culprits(team, &culprits);
}

static void judge_stuck_call(trace_team_t *team, int64_t number)
{
    arrivals_t all = count_arrivals(team, number);
    const char *call = phrase("call #%" PRId64 " (%s)", number, all.form ? all.form->text : "");
    const char *wait = phrase("%s waited in it for up to %s", ranks_text(&all.inside),
                              duration_text((double)all.longest));

    if (all.absent.count > 0) {
        report_finding(team, "NOT_ENTERED", "%s never entered %s; %s", ranks_text(&all.absent),
                       call, wait);
        report_absent_ranks(team, number);
    } else if (all.done.count > 0 && team->count == (size_t)team->dumps->size) {
        report_finding(team, "COLLECTIVE_STATE_MISMATCH", "%s completed %s, but %s",
                       ranks_text(&all.done), call, wait);
        report_culprits(team, &all.inside);
    } else {
        printf("  note: %s has not ended; %s\n", call, wait);
    }
}

static const dump_t *any_stuck(const trace_team_t *team)
{
    FOR_EACH (dump, team->dumps, team->count)
        if (is_stuck(dump, dump->wait))
            return dump;
    return NULL;
}

/* A rank that dies leaves no file, or one from before any failure. So does one that `exited`. */
static ranks_t find_missing(const trace_team_t *team, bool exited)
{
    bool lost = team->failed && team->failed->status == TUTTI_ERR_PEER_LOST;
    ranks_t missing = {0};
    int next = 0;

    FOR_EACH (dump, team->dumps, team->count) {
        bool is_earlier = lost && dump->status == TUTTI_OK &&
                          (dump->requested || dump->stalled || (exited && dump->exited));

        ranks_add_range(&missing, next, is_earlier ? dump->rank : dump->rank - 1);
        next = dump->rank + 1;
    }
    ranks_add_range(&missing, next, team->dumps->size - 1);
    return missing;
}

void judge_missing(trace_team_t *team)
{
    bool none_died = find_missing(team, false).count == 0;
    ranks_t missing = find_missing(team, none_died);
    bool in_trouble = team->failed || any_stuck(team), requested = false;
    bool explained =
        team->findings > 0 || (team->failed && team->failed->status != TUTTI_ERR_PEER_LOST &&
                               team->failed->status != TUTTI_ERR_TIMEOUT);

    FOR_EACH (dump, team->dumps, team->count)
        requested |= dump->requested || dump->exited;
    if (missing.count == 0)
        return;
    if (!in_trouble && !requested) {
        printf("  note: no file from %s; the others wrote theirs because of another team\n",
               ranks_text(&missing));
        return;
    }
    report_finding(team, "MISSING_FILE", "%s left no usable file%s", ranks_text(&missing),
                   team->failed ? " of the failure" : "");
    if (in_trouble && !explained) {
        puts(none_died
                 ? "    the files show an exit, or the team's destruction, before the failure"
                 : "    a rank writes none if it has died or is stopped, or cannot write to the "
                   "folder");
        report_culprits(team, &missing);
    }
}

/* The first call that some ranks have completed, or else entered, and others have not; or 0. */
static int64_t find_uneven_call(const trace_team_t *team)
{
    int64_t unfinished = INT64_MAX, unentered = INT64_MAX;

    FOR_EACH (dump, team->dumps, team->count) {
        const trace_entry_t *call = first_unfinished(&dump->calls);

        unentered = MIN(unentered, dump->calls.total + 1);
        unfinished = MIN(unfinished, call ? call->number : unentered);
    }
    return arrivals_text(team, unfinished)  ? unfinished
           : arrivals_text(team, unentered) ? unentered
                                            : 0;
}

bool judge_waits(trace_team_t *team)
{
    int64_t stuck = was_cut_short(team) ? 0 : find_stuck_call(team), least = INT64_MAX, most = 0;
    int64_t uneven = find_uneven_call(team);

    if (stuck > 0)
        judge_stuck_call(team, stuck);
    if (uneven > 0 && team->findings == 0)
        printf("  UNDECIDED: at call #%" PRId64 ", %s\n", uneven, arrivals_text(team, uneven));
    FOR_EACH (dump, team->dumps, team->count) {
        least = MIN(least, dump->calls.total);
        most = MAX(most, dump->calls.total);
    }
    if (stuck == 0 && least != most && !team->failed)
        printf("  note: the ranks had started from %" PRId64 " to %" PRId64 " calls; none had "
               "waited long, so the files may just be of different moments\n",
               least, most);
    return uneven == 0;
}

void judge_trouble(trace_team_t *team)
{
    const dump_t *stuck = any_stuck(team);

    if (team->failed)
        report_finding(team, "TEAM_FAILED", "the files show no cause beyond the error above");
    else if (stuck && stuck->stalled)
        report_finding(team, "STALLED", "rank %d has waited %s in %s%s", stuck->rank,
                       duration_text((double)stuck->wait->duration), entry_text(stuck->wait),
                       stuck->awaited < 0 ? "" : phrase(", last for rank %d", stuck->awaited));
}
