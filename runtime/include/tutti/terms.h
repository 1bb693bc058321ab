/* For a binding or a framework, whose users know none of tutti.h's names: tells the runtime the
 * words for its errors and warnings, and has it print a failure before a launcher ends the job. */
#ifndef TUTTI_TERMS_H
#define TUTTI_TERMS_H

#include <tutti.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A term is a function's or a collective's name, or a phrase such as "team". One that a table lacks
 * stays as it is. A table ends with a NULL term, and is not copied: it must last. */
typedef struct {
    const char *term, *word;
} tutti_term_t;

/* For the process's texts that are about no team yet, and for its new teams. NULL is C's. */
void tutti_set_terms(const tutti_term_t *terms);

typedef struct {
    size_t size;               /* sizeof(tutti_description_t) */
    const tutti_term_t *terms; /* an empty word for "tutti_team_shrink" leaves that advice out */
    const char *title;         /* "the default group"; under 256 bytes. NULL keeps `team "name"` */
    const int *global_ranks;   /* what users call each rank, or NULL */

    /* The control thread logs the first failure that it hears of, once for all of the process's
     * teams, whatever the program is doing; and the next on a team that has since run a collective.
     * tutti_team_abandon waits up to 0.25 s for the neighbours to have logged that this rank fails.
     */
    int announces;
} tutti_description_t;

/* Local. A failure's text is worded by the rank that finds its cause, so describe a team alike on
 * all. Its name, in recorder files too, stays. Teams that descend from it need their own. */
tutti_status_t tutti_team_describe(tutti_team_t *team, const tutti_description_t *description);

/* As tutti_request_set_site, for the team's next collective where that has no request: a blocking
 * call, tutti_team_split or tutti_mem_alloc. */
tutti_status_t tutti_team_set_next_site(tutti_team_t *team, const tutti_site_t *site);

/* As tutti_site, where the binding passes its users' elements as bytes: a mismatch then counts in
 * `element`, such as "MPI_INT", which has `element_bytes`. */
const tutti_site_t *tutti_site_of_elements(const char *name, const char *file, int line,
                                           const char *element, size_t element_bytes);

/* Once the process is bound to exit, and before it destroys its teams: if it ends with a status
 * other than 0, its neighbours announce that first. The library must stay loaded. */
void tutti_announce_exit(void);

#ifdef __cplusplus
}
#endif

#endif
