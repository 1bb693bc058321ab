/* What a TL's open_shared has started: one for each TL, settings and device in the process, for as
 * long as a route uses it. Any thread may call. */
#pragma once

#include <tutti/tl.h>

#include "loader/setup.h"

typedef struct shared_state shared_state_t;

/* Finds or starts the one that suits `params`, whose `shared` it then sets. */
tutti_status_t shared_state_acquire(setup_t *setup, const tutti_tl_t *tl, tutti_tl_params_t *params,
                                    shared_state_t **state);
void shared_state_release(shared_state_t *state); /* which may be NULL */

/* The TL's `devices`, which may start its library too, and so takes the same lock. */
tutti_status_t shared_state_list_devices(const tutti_tl_t *tl, const char *interfaces, char *names,
                                         size_t bytes);
