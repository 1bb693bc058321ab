/* The words for texts, which are C's unless a binding has given its own: see tutti/terms.h. */
#pragma once

#include <tutti/terms.h>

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
