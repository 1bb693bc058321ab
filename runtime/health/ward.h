/* What the files of runtime/health share: a team's state, and the messages between its ranks.
 * Everything here needs the control lock.
 *
 * A rank holds a line to each neighbour, the ranks a power of two away on either side. A line that
 * ends without a farewell is the end of a process. News spreads from neighbour to neighbour; a
 * question to one rank takes a line of its own, for a moment. */
#pragma once

#include <sys/queue.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/report.h"
#include "health/shrink/view.h"

/* Between two questions to a rank. */
#define LONGEST_PAUSE (400 * MILLISECOND)

enum { WINDOW = 16, MOST_NEIGHBOURS = 36, NAME_BYTES = 64 };

typedef link_id_t line_t;

typedef enum {
    MESSAGE_WATCH,    /* nothing: the sender has a line to this neighbour */
    MESSAGE_WATCHING, /* nothing: the answer */
    MESSAGE_FAREWELL, /* report_t; a rank that stays answers it */
    MESSAGE_UNKNOWN,  /* nothing: the rank that was addressed has left */
    MESSAGE_DEATH,    /* death_t */
    MESSAGE_VERDICT,  /* verdict_t, up to the end of its text */
    MESSAGE_QUESTION, /* question_t */
    MESSAGE_ANSWER,   /* report_t */
    MESSAGE_CENSUS,   /* question_t, for everybody */
    MESSAGE_COUNTED,  /* report_t, on its way back to the census's origin */
    MESSAGE_SURVEY,   /* a uint64_t, the serial of the question */
    MESSAGE_POSITION, /* position_t */
    MESSAGE_LETTER    /* letter_t, to the rank that leads a shrink, or from it */
} message_type_t;

/* A later one replaces an earlier one, but a rank that has left cannot die. */
typedef enum {
    FATE_PRESENT,
    FATE_UNREACHABLE, /* from some rank */
    FATE_GONE,        /* its process has closed, in a way that only its neighbours know */
    FATE_LEFT,
    FATE_ENDED,  /* without a farewell, but perhaps with its work done */
    FATE_EXITED, /* the same, and its status is known to be 0 */
    FATE_DEAD    /* it was killed, or exited with a status other than 0 */
} fate_t;

typedef struct {
    int32_t rank, fate;
    int32_t witness; /* the rank that cannot reach it */
} death_t;

/* Each rank words a verdict ON_CUT for itself. One ON_NUMBERS of calls is also a close's error. */
typedef enum { ON_OTHER, ON_CUT, ON_NUMBERS } subject_t;

typedef struct {
    int32_t status, subject;
    death_t cut;
    char text[ERROR_TEXT_MAX];
} verdict_t;

/* What a census is for. It may serve several. */
enum {
    FOR_MISMATCH = 0x1,
    FOR_TIMEOUT = 0x2,
    FOR_WARNING = 0x4,
    FOR_VISITOR = 0x8,
    FOR_DIAGNOSIS = 0x10,
    FOR_LEAVER = 0x20,   /* for the farewell of a rank that is no neighbour */
    FOR_DEADLOCK = 0x40, /* whether all wait, after an end that may have been a death */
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
    int32_t trouble,
        trouble_with;           /* an error that it has met and that has no verdict yet; a rank */
    uint32_t is_orderly;        /* it left a sound team, with nothing running */
    uint64_t started, finished; /* collectives */
    summary_t latest;
    int32_t waits_in, waits_for; /* a tutti_collective_t, or -1 if it is not stalled; a rank */
    int64_t waited, idled;       /* the latter: with nothing moving on the team */
    /* The collectives up to the one in question, as far as it has started and still knows them. */
    uint64_t window_end, window_length;
    glimpse_t window[WINDOW];
    /* If that is an alltoallv: the elements for the origin, and from it. */
    uint64_t sends, receives;
    uint32_t knows_counts, has_left;
} report_t;

typedef struct {
    contact_t contact;
    fate_t fate;
    int64_t fate_at;
    bool was_lost; /* it has ended, or could not be reached */
    int witness;   /* as in death_t */
    bool cut_off;  /* from this very rank, and not heard since */
    report_t *farewell;
    link_id_t line, its_line; /* of a neighbour: this rank's to it, and its own to this rank */
    bool watched;
    int64_t asked_at;
    link_id_t owes_answer; /* on this line */
    int64_t ran_away_at;   /* when it was seen to have forgotten the call that this rank is in */
    bool heard_farewell, was_sought; /* this rank's; its own, by a census */
    uint64_t started, made; /* by its answer to that; it has finished those, or waits for them */
    uint32_t census_serial; /* of its latest census, */
    link_id_t census_line;  /* and the way that it came */
    int census_from;
    surveyed_t surveyed;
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
    LIST_ENTRY(health) link, bucket_link, active_link;
    health_params_t params;
    char name[NAME_BYTES];
    char *trace_dir;
    recorder_t recorder;
    peer_t *peers;
    int neighbours[MOST_NEIGHBOURS], neighbour_count;
    bool linked, is_active, was_attached, is_closing, is_orderly;

    verdict_t verdict; /* TUTTI_OK so far */
    bool failed_here;  /* by health_fail or health_abandon */
    failure_fn on_failure;
    void *context;

    stall_t stall;        /* the latest reported */
    stall_t stalled_call; /* the latest on a collective */
    int leaver; /* of those that said farewell, the one that finished fewest calls; or -1 */
    int64_t lost_at, ended_at; /* when the first loss was heard of, and the latest end; or 0 */
    int64_t mourn_at;          /* when to give the verdict on losses; 0 while they do no harm */
    verdict_t suspicion;       /* a transport's error, which stands if nothing explains it */
    int suspect;
    int64_t suspicion_due;
    shortage_t shortage; /* TUTTI_OK so far */
    int starved_rank;
    bool lacks_memory;
    int64_t warned_at, dumped_at, deadlock_sought_at;
    uint64_t dumped_records; /* to tell whether its file is still up to date */
    census_t census;

    position_t *position;
    struct {
        bool running, aborted;
        int64_t began_at;
        uint64_t serial, fresh_from; /* of questions */
        uint64_t published;          /* a hash of the position */
    } shrink;
};

/* ---- wards.c ---- */

typedef LIST_HEAD(, health) wards_t;
extern wards_t wards;          /* all of the process's */
extern uint64_t wards_visited; /* by the control thread, so far */
extern const control_handlers_t ward_handlers;

void wards_add(health_t *health);
void wards_remove(health_t *health);
/* Has the control thread tick the team, until nothing is due. */
void ward_wake(health_t *health);
/* A message has been lost for that, so the team fails. */
void ward_lack_memory(health_t *health);
/* Sets the thread's error if some rank has lacked descriptors or memory for the team's messages. */
tutti_status_t ward_check_shortage(const health_t *health);

/* ---- health.c ---- */

link_id_t ward_dial(health_t *health, int rank);
void ward_send(health_t *health, link_id_t line, int to, message_type_t type, const void *body,
               size_t bytes);
/* To every neighbour but `except`. */
void ward_spread(health_t *health, int except, message_type_t type, const void *body, size_t bytes);
void ward_take(health_t *health, link_id_t line, const frame_t *envelope, const void *body);
void ward_condemn(health_t *health, const verdict_t *verdict);
/* False if this rank has not made that collective, or has forgotten it. */
bool ward_recall(const health_t *health, uint64_t number, glimpse_t *glimpse);
report_t ward_report(health_t *health, const question_t *question);

/* ---- loss.c ---- */

/* From this rank's own line; from another rank; and of any fate but FATE_UNREACHABLE. */
void loss_notice(health_t *health, int rank, loss_t loss);
void loss_hear(health_t *health, const death_t *death);
void loss_learn(health_t *health, int rank, fate_t fate);
/* The losses so far, if any, fail the team. */
void loss_mourn(health_t *health);
/* They do if a rank has yet to make the stalled call, which one that has ended thus never finished.
 */
void loss_check_laggard(health_t *health, const report_t *report);
/* They do if a recv from any peer is stalled, every rank waits, and one may have been killed. */
void loss_seek_deadlock(health_t *health, const stall_t *stall);
void loss_check_deadlock(health_t *health, const report_t *reports);
int64_t loss_tick(health_t *health, int64_t now);

/* ---- leaving.c ---- */

void leaving_keep_farewell(health_t *health, const report_t *report);
/* Gives up the lock while it waits for the answers. Returns what health_close does. */
tutti_status_t leaving_announce(health_t *health);

/* ---- liveness.c ---- */

void liveness_farewell(health_t *health, const report_t *report);
void liveness_answer(health_t *health, const report_t *report);
/* Unless an answer is owed, or the last question was within `pause`. */
void liveness_ask(health_t *health, int rank, uint64_t number, int64_t pause);
/* The rank whose leaving keeps this collective from ending, or -1. */
int liveness_find_leaver(const health_t *health, const stall_t *stall);

/* ---- census.c ---- */

void census_request(health_t *health, unsigned purpose, const stall_t *stall);
void census_hear(health_t *health, link_id_t line, int from, const question_t *question);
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
verdict_t verdict_on_numbers(const health_t *health, const stall_t *stall, int leaver,
                             uint64_t fewer, int other, uint64_t more);
/* The text follows the name of the stalled call, if any, and of the team. */
verdict_t verdict_of(const health_t *health, const stall_t *stall, tutti_status_t status,
                     const char *format, ...) __attribute__((format(printf, 4, 5)));

/* ---- trace.c ---- */

/* Writes the recorders of all the process's teams, if `health` has a folder for them. */
void trace_dump(health_t *health, const char *occasion);
void trace_visit(link_id_t line);
/* `reports` is NULL for a team that closes. */
void trace_census_done(const health_t *health, const report_t *reports);

/* ---- attempt.c ---- */

void shrink_hear(health_t *health, int rank, const letter_t *letter);
/* Whether this thread is inside a shrink, and so makes or discards one of its teams. */
bool shrink_is_running(void);
/* control_wait, but inside a shrink it fails when the attempt has ended. */
tutti_status_t shrink_wait(int64_t deadline);
