/* libtutti, which is loaded only into a process that calls MPI: the preload also lands in shells
 * and in other children, and in programs that bring a libtutti of their own. */
#pragma once

#include <tutti.h>
#include <tutti/component.h>
#include <tutti/terms.h>

#define RUNTIME_FUNCTIONS(X)                                                                       \
    X(call)                                                                                        \
    X(last_error)                                                                                  \
    X(log)                                                                                         \
    X(now)                                                                                         \
    X(op_create)                                                                                   \
    X(op_destroy)                                                                                  \
    X(site_of_elements)                                                                            \
    X(stats_ignore)                                                                                \
    X(stats_pass_on)                                                                               \
    X(team_abort)                                                                                  \
    X(team_create_with)                                                                            \
    X(team_describe)                                                                               \
    X(team_destroy)                                                                                \
    X(team_set_next_site)                                                                          \
    X(team_set_progress)                                                                           \
    X(team_synchronize)

typedef struct {
#define X(name) __typeof__(tutti_##name) *name;
    RUNTIME_FUNCTIONS(X)
#undef X
} runtime_functions_t;

extern runtime_functions_t tutti;

bool runtime_load(void); /* says why not on standard error */
