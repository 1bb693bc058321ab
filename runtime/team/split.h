/* Makes the teams into which another splits. */
#pragma once

#include <tutti.h>

typedef struct {
    int32_t color, key, rank;
} split_member_t;

/* Collective over the ranks of this one's color. `members` has all the parent's, and is reordered.
 */
tutti_status_t split_join(tutti_team_t *parent, split_member_t mine, split_member_t *members,
                          tutti_team_t **made);
