/* Errors, the log and their words. tutti_fail and tutti_log are in tutti/component.h. */
#pragma once

#include <tutti/component.h>
#include <tutti/terms.h>

enum { ERROR_TEXT_MAX = 2048 };

#define out_of_memory() (report_out_of_memory(__func__), (tutti_status_t)TUTTI_ERR_NO_MEMORY)
void report_out_of_memory(const char *function) __attribute__((cold));

/* Returns any status but TUTTI_OK, from a function that owns nothing. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        tutti_status_t status_ = (call);                                                           \
        if (status_ != TUTTI_OK)                                                                   \
            return status_;                                                                        \
    } while (0)

void log_set_level(tutti_log_level_t level);

/* Warns, unless this process has given the same warning before. */
void log_warn_once(const char *format, ...) __attribute__((format(printf, 1, 2)));

typedef struct {
    char text[192];
} rank_list_t;

/* "rank 2" or "ranks 0-1,3", for the ranks that are marked; a long list ends in "... (N in all)".
 */
rank_list_t rank_list(const bool *marked, int size);
/* The same, where each rank goes by another number. `numbers` may be NULL. */
rank_list_t rank_list_as(const bool *marked, int size, const int *numbers);

/* ---- Words, which are C's unless a binding has given its own: see tutti/terms.h ---- */

enum { TITLE_MAX = 256 };

/* How texts speak of one team. */
typedef struct {
    const tutti_term_t *terms;
    char title[TITLE_MAX];
} wording_t;

/* That of a team which has only a name. */
wording_t wording_for(const tutti_term_t *terms, const char *name);

const char *term_in(const tutti_term_t *terms, const char *term);

static inline const char *team_term(const wording_t *wording, const char *term)
{
    return term_in(wording->terms, term);
}

static inline const char *collective_term(const wording_t *wording, tutti_collective_t collective)
{
    return team_term(wording, tutti_collective_name(collective));
}

const tutti_term_t *process_terms(void);

static inline const char *process_term(const char *term)
{
    return term_in(process_terms(), term);
}
