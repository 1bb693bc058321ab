/* What the files of runtime/health share: a team's state, and the messages between its ranks.
 * Everything here needs the control lock.
 *
 * A rank holds a line to each neighbour, the ranks a power of two away on either side. A line that
 * ends without a farewell is a death. News spreads from neighbour to neighbour; a question to one
 * rank takes a line of its own, for a moment. */
#pragma once

#include <sys/queue.h>

#include "base/array.h"
#include "base/report.h"
#include "health/health.h"

enum { WINDOW = 16, MOST_NEIGHBOURS = 36, NAME_BYTES = 64 };

typedef enum {
    MESSAGE_WATCH,    /* nothing: the sender has a line to this neighbour */
    MESSAGE_WATCHING, /* nothing: the answer */
    MESSAGE_FAREWELL, /* report_t */
    MESSAGE_UNKNOWN,  /* nothing: the rank that was addressed has left */
    MESSAGE_DEATH,    /* death_t */
    MESSAGE_VERDICT,  /* verdict_t, up to the end of its text */
    MESSAGE_QUESTION, /* question_t */
    MESSAGE_ANSWER,   /* report_t */
    MESSAGE_CENSUS,   /* question_t, for everybody */
    MESSAGE_COUNTED,  /* report_t, on its way back to the census's origin */
    MESSAGE_LETTER,   /* letter_t, to the rank that leads a shrink */
    MESSAGE_REPLY     /* letter_t, from it */
} message_type_t;

/* A later one replaces an earlier one, but a rank that has left cannot die. */
typedef enum {
    FATE_PRESENT,
    FATE_GONE, /* its process has closed, in a way that only its neighbours know */
    FATE_LEFT,
    FATE_DEAD,
    FATE_UNREACHABLE
} fate_t;

typedef struct {
    int32_t rank, fate;
} death_t;

typedef struct {
    int32_t status;
    char text[ERROR_TEXT_MAX];
} verdict_t;

/* What a census is for. It may serve several. */
enum {
    FOR_MISMATCH = 0x1,
    FOR_TIMEOUT = 0x2,
    FOR_WARNING = 0x4,
    FOR_VISITOR = 0x8,
    FOR_DIAGNOSIS = 0x10,
    FOR_VERDICT = FOR_MISMATCH | FOR_TIMEOUT
};

typedef struct {
    uint64_t number; /* the collective in question */
    int32_t origin;
    uint32_t serial, purposes, unused;
} question_t;

typedef struct {
    uint64_t signature;
    summary_t summary;
} glimpse_t;

/* A rank on itself. */
typedef struct {
    question_t question;
    int32_t rank;
    uint32_t shrinks;
    uint64_t started, finished; /* collectives */
    summary_t latest;
    int32_t waits_in, waits_for; /* a tutti_collective_t, or -1 if it is not stalled; a rank */
    int64_t waited;
    /* The collectives up to the one in question, as far as it has started and still knows them. */
    uint64_t window_end, window_length;
    glimpse_t window[WINDOW];
    /* If that is an alltoallv: the elements for the origin, and from it. */
    uint64_t sends, receives;
    uint32_t knows_counts, has_left;
} report_t;

typedef struct {
    uint64_t ticket, attempt;
    uint32_t shrinks, step;
    uint64_t length;
    unsigned char bytes[];
} letter_t;

typedef struct {
    contact_t contact;
    fate_t fate;
    int64_t fate_at;
    report_t *farewell;
    line_t line, its_line; /* of a neighbour: this rank's to it, and its own to this rank */
    bool watched;
    int64_t asked_at;
    line_t owes_answer;  /* on this line */
    int64_t ran_away_at; /* when it was seen to have forgotten the call that this rank is in */
    uint32_t shrinks;
    uint32_t census_serial; /* of its latest census, */
    line_t census_line;     /* and the way that it came */
    int census_from;
    letter_t *letter;
} peer_t;

/* A thread that waits in health_diagnose. */
typedef struct diagnosis {
    LIST_ENTRY(diagnosis) link;
    const stall_t *stall;
    verdict_t finding; /* TUTTI_OK so far */
} diagnosis_t;

typedef struct {
    unsigned purposes; /* 0: none is wanted */
    stall_t stall;
    int64_t timeout;
    int64_t begins_at, round_ends_at;
    uint32_t first_serial, serial;
    report_t *reports;   /* by rank, while it runs; a question's serial of 0 marks a silent rank */
    int answers;         /* since they were last looked through */
    int rival;           /* another rank whose census will give the verdict, */
    int64_t rival_until; /* unless it has not by then */
    LIST_HEAD(, diagnosis) diagnoses;
} census_t;

struct health {
    LIST_ENTRY(health) link;
    health_params_t params;
    char name[NAME_BYTES];
    char *trace_dir;
    recorder_t recorder;
    peer_t *peers;
    int neighbours[MOST_NEIGHBOURS], neighbour_count;
    bool linked;

    verdict_t verdict; /* TUTTI_OK so far */
    condemn_fn condemn;
    void *context;

    stall_t stall;        /* the latest reported */
    stall_t stalled_call; /* the latest on a collective */
    int leaver;       /* of those that said farewell, the one that finished fewest calls; or -1 */
    int64_t mourn_at; /* when to give the verdict on deaths; 0 if there are none */
    verdict_t suspicion; /* a transport's error, which stands if nothing explains it */
    int64_t suspicion_due;
    int64_t warned_at, dumped_at;
    census_t census;

    uint32_t shrinks;
    bool shrink_aborted;
    uint64_t ticket;
    letter_t *reply;
};

typedef LIST_HEAD(, health) wards_t;
extern wards_t wards; /* all of the process's */

/* ---- health.c ---- */

void ward_send(const health_t *health, line_t line, int to, message_type_t type, const void *body,
               size_t bytes);
void ward_send_to(const health_t *health, int to, message_type_t type, const void *body,
                  size_t bytes);
/* To every neighbour but `except`. */
void ward_spread(const health_t *health, int except, message_type_t type, const void *body,
                 size_t bytes);
void ward_condemn(health_t *health, const verdict_t *verdict);
/* False if this rank has not made that collective, or has forgotten it. */
bool ward_recall(const health_t *health, uint64_t number, glimpse_t *glimpse);
report_t ward_report(health_t *health, const question_t *question);

/* ---- liveness.c ---- */

void liveness_learn(health_t *health, int rank, fate_t fate);
void liveness_lost(health_t *health, uint64_t process, bool unreachable);
void liveness_farewell(health_t *health, const report_t *report);
void liveness_answer(health_t *health, const report_t *report);
/* Unless an answer is owed, or the last question was within `pause`. */
void liveness_ask(health_t *health, int rank, uint64_t number, int64_t pause);
int64_t liveness_tick(health_t *health, int64_t now);

/* ---- census.c ---- */

void census_request(health_t *health, unsigned purpose, const stall_t *stall);
void census_hear(health_t *health, line_t line, int from, const question_t *question);
void census_count(health_t *health, const report_t *report);
int64_t census_tick(health_t *health, int64_t now);

/* ---- verdict.c: words for people. `reports` are a census's. ---- */

/* The first call on which the ranks that have answered differ. */
typedef struct {
    uint64_t number;       /* 0: none */
    int entered, majority; /* ranks that have made it; the most of them that agree */
} difference_t;

difference_t verdict_find_difference(const health_t *health, const report_t *reports);
verdict_t verdict_on_difference(const health_t *health, const report_t *reports, uint64_t number);
verdict_t verdict_on_absence(const health_t *health, const report_t *reports, const stall_t *stall,
                             const char *what, int64_t duration);
verdict_t verdict_on_deaths(const health_t *health);
verdict_t verdict_on_leaver(const health_t *health, const stall_t *stall, int rank);
/* The text follows the name of the stalled call, if any, and of the team. */
verdict_t verdict_of(const health_t *health, const stall_t *stall, tutti_status_t status,
                     const char *format, ...) __attribute__((format(printf, 4, 5)));

/* ---- trace.c ---- */

/* Writes the recorders of all the process's teams, if `health` has a folder for them. */
void trace_dump(health_t *health, const char *occasion);
void trace_visit(line_t line);
/* `reports` is NULL for a team that closes. */
void trace_census_done(const health_t *health, const report_t *reports);

/* ---- shrink.c ---- */

void shrink_hear(health_t *health, const envelope_t *envelope, const letter_t *letter);
