/* A newcomer's side of growing a team. */
#pragma once

#include "bootstrap/newcomers/protocol.h"

/* Waits at the id until a team takes this process. `settings` is what ranks must have alike.
 * `*link` is for newcomer_await_commit, unless this fails. */
tutti_status_t newcomer_await_ticket(const join_options_t *options, const tutti_id_t *id,
                                     const char *settings, tree_t **link, ticket_t *ticket);

/* `status` is that of making the team, which the newcomer may keep only if this succeeds. Frees
 * the link. */
tutti_status_t newcomer_await_commit(tree_t *link, tutti_status_t status, int64_t deadline);
