/* What the parts of `tutti trace` share: the flight recorders of a folder, and their report. */
#pragma once

#include <tutti/collectives.h>

#include "../text.h"

enum { EXIT_FINDING = 1 };

/* ---- The recorders. Every text in them is printable, and times are in nanoseconds. ---- */

/* What ranks must agree on, in the order in which it is judged. */
typedef enum {
    ASPECT_CALL,
    ASPECT_COUNT,
    ASPECT_COUNTS,
    ASPECT_SHAPES,
    ASPECT_MISFIT, /* set only where the buffers do not fit the collective */
    ASPECT_DTYPE,
    ASPECT_MIXED_DTYPES, /* set only where input and output differ */
    ASPECT_OP,
    ASPECT_ROOT,
    ASPECT_MEMORY,
    ASPECTS
} aspect_t;

typedef enum { INPUT, OUTPUT, SIDES } trace_side_t;

/* A call's arguments, which many entries share. */
typedef struct {
    const tutti_collective_info_t *info;
    json_t *shapes[SIDES];        /* as in the file */
    const char *aspects[ASPECTS]; /* NULL where one does not apply */
    const char *text;             /* "allreduce of 8 float32, sum" */
    const int64_t *src_counts, *dst_counts;
    double bytes;
    int root; /* or -1 */
    bool sends;
    bool unknown;      /* it has a name that this release lacks */
    bool synchronizes; /* no rank can finish it before all have entered */
} form_t;

typedef struct {
    const form_t *form;
    int64_t number;   /* from 1, in each ring */
    int64_t start;    /* since 1970, by its host's clock */
    int64_t duration; /* until it ended, or else until the file was written */
    int64_t tag;      /* negative for one of the runtime's own */
    int peer;
    uint32_t history;
    int8_t status;
    bool is_message;
    bool unmatched; /* a send or recv for which the peer's file has no partner */
} trace_entry_t;

typedef struct {
    trace_entry_t *entries; /* the last is number `total` */
    int64_t length, total;
} ring_t;

typedef struct {
    int peer;
    int64_t sent, received;
    int64_t claimed; /* of the messages on their way to the peer, those that a recv awaits */
} trace_traffic_t;

typedef struct trace_team trace_team_t;
typedef struct trace_process trace_process_t;

typedef struct dump dump_t;

/* A message that is longer than its receive. */
typedef struct {
    const dump_t *sender;
    const trace_entry_t *send, *recv;
} overflow_t;

/* One file: one rank of one team. */
struct dump {
    const char *file, *name, *host, *error;
    uint64_t job_id, team_id, process_id;
    int rank, size, pid, status, awaited;
    int64_t time;
    bool requested, stalled, exited; /* why it was written; none of them means a failure */
    ring_t calls, messages;
    trace_traffic_t *traffic; /* by rising peer */
    size_t peers;

    trace_team_t *team;
    trace_process_t *process;
    dump_t *sibling;           /* the process's next */
    int64_t synchronized;      /* the last call that it finished of those that need all ranks */
    bool outdated;             /* other files prove that the rank went on after this one */
    const trace_entry_t *wait; /* its oldest unfinished call or message, or NULL */
    overflow_t overflow;
    bool unknown; /* one of its forms is */
};

struct trace_process {
    dump_t *dumps;
    const dump_t *world; /* NULL if there is no file of it in its job's first team */
    int index;           /* from 0, in the folder */
    enum { UNSEEN, ON_THE_PATH, SEARCHED } visit; /* for the search for a deadlock */
};

struct trace_team {
    dump_t *dumps; /* by rising rank, with gaps where a file is missing */
    size_t count;
    const dump_t *failed; /* the first to record an error, or NULL */
    trace_team_t *leader; /* the same for all teams of a job */
    int64_t long_wait;    /* a wait of this length is no accident of when a file was written */
    int findings;
};

typedef struct {
    trace_team_t **teams;
    size_t count;
    int64_t time; /* of its last file */
} trace_job_t;

typedef struct {
    dump_t *dumps;
    trace_job_t *jobs; /* oldest first */
    size_t dump_count, job_count, process_count;
    bool incomplete; /* a recorder's file could not be used */
    bool unknown;    /* one had a name that this release lacks, so it is not merely missing */
} folder_t;

/* NULL if the ring has no such entry, yet or any more. */
static inline trace_entry_t *ring_entry(const ring_t *ring, int64_t number)
{
    int64_t index = number - 1 - (ring->total - ring->length);

    return index >= 0 && index < ring->length ? &ring->entries[index] : NULL;
}

/* ---- Reading (file.c, form.c, folder.c) ---- */

/* Parses within a budget of memory. NULL: `problem` says why. */
json_t *document_load(json_load_callback_t source, void *context, const char **problem);

/* These two return NULL, or why the input cannot be used. */
const char *dump_read(int folder, const char *name, dump_t *dump);
const char *form_read(const json_t *object, const dump_t *dump, form_t *form);

/* Of all the tensors in a list; NaN if there are none, or one's shape is not known. */
double count_elements(const json_t *shapes);

bool folder_read(const char *path, folder_t *folder);  /* false: nothing usable, and it said so */
dump_t *team_dump(const trace_team_t *team, int rank); /* NULL if the file is missing */

/* ---- Judging. Each prints what it finds. ---- */

void report_finding(trace_team_t *team, const char *verdict, const char *format, ...)
    PRINTF_LIKE(3, 4);
void report_culprits(const trace_team_t *team, const ranks_t *culprits);
const char *entry_text(const trace_entry_t *entry); /* "allreduce #4" */
const char *process_text(const dump_t *dump);       /* "pid 7 on node3" */

/* After a death or a mismatch, ranks stop wherever they are, and that tells nothing. */
static inline bool was_cut_short(const trace_team_t *team)
{
    return team->failed && (team->failed->status == TUTTI_ERR_PEER_LOST ||
                            team->failed->status == TUTTI_ERR_MISMATCH);
}

/* These two come first, and print nothing. */
void prepare_waits(const trace_job_t *job);
void match_messages(trace_team_t *team);

const trace_entry_t *first_unfinished(const ring_t *ring);
bool is_stuck(const dump_t *dump, const trace_entry_t *entry);
bool is_waiting(const trace_process_t *process); /* stuck in any team */
const char *arrivals_text(const trace_team_t *team,
                          int64_t number); /* NULL if all are equally far */

bool judge_calls(trace_team_t *team); /* false: a call is UNDECIDED */
bool judge_waits(trace_team_t *team); /* false: likewise */
void judge_messages(trace_team_t *team);
void judge_missing(trace_team_t *team);
void judge_trouble(trace_team_t *team); /* a failure or a stall that nothing else explains */
void judge_lateness(const trace_team_t *team);
bool judge_deadlock(const trace_job_t *job); /* true: there is one */

/* ---- The other modes ---- */

bool timeline_write(const folder_t *folder, const char *path);
bool torch_write(const folder_t *folder, const char *path);
json_t *ask_process(int pid, double timeout, const char **problem); /* NULL: `problem` says why */
int live_report(int pid, double timeout, bool as_json);
