/* What the ranks of a shrink know of each other. Each asks every other for its position, on a line
 * of its own, and then hears of each change on that line. An answer also shows that the link works.
 * Everything here needs the control lock. */
#pragma once

#include "health/health.h"
#include "health/shrink/quorum.h"

typedef enum {
    STAGE_AWAY,    /* it has not called, or has timed out or been aborted */
    STAGE_REFUSED, /* it has found no majority */
    STAGE_FAILED,
    STAGE_SURVEYING,
    STAGE_PROPOSING, /* from here on its SET_REACHED is complete */
    STAGE_MAKING,
    STAGE_READY
} stage_t;

/* What has become of a team's shrinks. It outlives the team, for ranks that ask late. */
typedef struct {
    uint32_t shrinks;    /* that gave this rank a team */
    uint32_t successors; /* that are known to have given anybody one */
    uint64_t kept;       /* the attempt of the latest of those */
} lineage_t;

typedef enum { SET_REACHED, SET_GONE, SET_MEMBERS, SETS } set_name_t;

typedef struct {
    lineage_t lineage;
    uint64_t echo; /* the serial of the reader's latest question */
    uint64_t version;
    uint64_t attempt;  /* that it is in, or would join */
    uint64_t doubt;    /* one that it was ready for, and that may have been kept */
    uint64_t orphaned; /* one whose leader it has seen gone, and no longer listens to */
    uint64_t dropped;  /* one that it knows will never be kept */
    /* Since the last success. They tell a peer's error from that of an earlier call. */
    uint32_t refusals, failures;
    int32_t stage, awaited; /* the latter: an absent rank that it waits for, or -1 */
    int32_t status;         /* of its last call */
    char error[508];
    uint64_t sets[]; /* a farewell's position has none */
} position_t;

typedef enum { LINK_UNKNOWN, LINK_WORKS, LINK_CUT } link_t;

typedef struct {
    uint64_t attempt, step, length;
    unsigned char bytes[];
} letter_t;

typedef struct {
    link_t link;          /* within one call; a cut stays */
    position_t *position; /* NULL until it has answered */
    letter_t *letter;
    uint64_t serial, its_serial; /* of the latest question, either way */
    link_id_t line, its_line;    /* that those took */
    link_id_t pinned; /* while this rank shrinks, lest it close with a letter on its way */
    int64_t asked_at;
    bool disregarded; /* it led an orphaned attempt */
} surveyed_t;

static inline size_t position_bytes(int size)
{
    return sizeof(position_t) + SETS * set_words(size) * sizeof(uint64_t);
}

static inline uint64_t *position_set(position_t *position, set_name_t name, int size)
{
    return position->sets + name * set_words(size);
}

/* ---- survey.c ---- */

void survey_begin(health_t *health);
void survey_end(health_t *health);
/* Between two rounds of what all tell all, whose cost grows with the square of the size. */
int64_t survey_interval(const health_t *health);
/* Asks where it is time to, and brings this rank's own sets up to date. Returns
 * whether every link is known. */
bool survey_update(health_t *health);
/* From now on survey_is_fresh needs new answers. */
void survey_renew(health_t *health);
bool survey_is_fresh(const health_t *health, int rank);
bool survey_is_silent(const health_t *health, int rank);

/* NULL unless the rank has told where it stands in this shrink. */
position_t *survey_position(const health_t *health, int rank);
/* It is not gone, and has answered. */
bool survey_reaches(const health_t *health, int rank);

/* Tells those who have asked, if this rank's position has changed. */
void survey_publish(health_t *health);

void survey_answer(health_t *health, link_id_t line, int asker, uint64_t serial);
void survey_hear(health_t *health, int rank, const position_t *position, size_t bytes);

/* ---- choice.c ---- */

typedef enum { CHOICE_PENDING, CHOICE_MADE, CHOICE_NO_MAJORITY, CHOICE_NO_MEMORY } choice_t;

/* Once every rank that this one reaches has told its links: sets this rank's SET_MEMBERS. `inputs`
 * is a hash, from 0, which saves choosing anew from the same. */
choice_t choice_make(health_t *health, uint64_t *inputs);

/* These set the thread's error. */
tutti_status_t choice_refuse(health_t *health, const char *reason);
tutti_status_t choice_blame(health_t *health, tutti_status_t status);

/* The lowest rank that this one reaches and that is stopped or has not called, or -1. */
int choice_first_absent(const health_t *health);
