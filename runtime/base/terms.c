/* Looks terms up, and keeps the process's table. */
#include "base/terms.h"

#include <stdio.h>
#include <string.h>

static _Atomic(const tutti_term_t *) latest;

void tutti_set_terms(const tutti_term_t *terms)
{
    latest = terms;
}

const tutti_term_t *process_terms(void)
{
    return latest;
}

const char *term_in(const tutti_term_t *terms, const char *term)
{
    for (; term && terms && terms->term; terms++)
        if (strcmp(terms->term, term) == 0)
            return terms->word ?: term;
    return term;
}

wording_t wording_for(const tutti_term_t *terms, const char *name)
{
    wording_t wording = {.terms = terms};

    snprintf(wording.title, sizeof wording.title, "%s \"%s\"", team_term(&wording, "team"), name);
    return wording;
}
