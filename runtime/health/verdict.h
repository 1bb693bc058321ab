/* Why a team has failed, in words for people: what happened, to whom, and what to do. A text names
 * only the ranks that it is about. */
#pragma once

#include "base/report.h"
#include "health/control/peers.h"
#include "health/health.h"

enum { MOST_GROUPS = 6 }; /* of ranks, in one text */

typedef struct {
    int32_t rank, state;
    int32_t unreachable_from; /* a rank */
} loss_notice_t;

/* Each rank words a verdict ON_CUT for itself. One found ON_LEAVING is also a close's error. */
enum { ON_OTHER, ON_CUT, ON_LEAVING };

typedef struct {
    int32_t status, subject;
    loss_notice_t cut;
    uint32_t advice_at; /* where the text advises a shrink, in each rank's own words; or 0 */
    char text[ERROR_TEXT_MAX];
} verdict_t;

/* Names the stalled call, if any, and the team. */
verdict_t verdict_begin(const peers_t *peers, const stall_t *stall, tutti_status_t status);
/* The same, and then a colon and the text. */
verdict_t verdict_of(const peers_t *peers, const stall_t *stall, tutti_status_t status,
                     const char *format, ...) __attribute__((format(printf, 4, 5)));

/* What does not fit is cut off. */
void verdict_add(verdict_t *verdict, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Adds the prefix and the ranks of `peers->marks`, unless there are none. */
void verdict_add_marked(verdict_t *verdict, const peers_t *peers, const char *prefix);

/* What the program calls it: by its site, which may be NULL, or else by the team's terms. */
const char *call_name(const peers_t *peers, tutti_collective_t collective, const char *site);
/* These add " at train.py:12", and "; rank 1 called barrier at train.py:12", if the place is known.
 */
void verdict_add_place(verdict_t *verdict, const char *site);
void verdict_add_call_of(verdict_t *verdict, const peers_t *peers, int rank,
                         tutti_collective_t collective, const char *site);
/* It replaces earlier advice. */
void verdict_advise_shrink(verdict_t *verdict, const peers_t *peers);
