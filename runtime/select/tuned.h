/* The choices that `tutti tune` measured. Unlike TUTTI_TUNE they are only advice: for teams of one
 * layout, and silent wherever the algorithm is missing or unfit. */
#pragma once

#include "select/scores.h"

/* Checks the grammar of TUTTI_TUNED_CHOICES. */
tutti_status_t tuned_validate(const setup_t *setup);

/* Names the selection's layout, and takes the settings' choices if they are for it. */
tutti_status_t tuned_adopt(selection_t *selection, bool speak);

/* Replaces the selection's choices, with none after a failure. `text` is copied. */
tutti_status_t tuned_replace(selection_t *selection, const char *text, const char *origin);
