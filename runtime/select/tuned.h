/* The choices that `tutti tune` measured. Unlike TUTTI_TUNE they are only advice: for teams of one
 * layout, and silent wherever the algorithm is missing or unfit. */
#pragma once

#include "select/offers.h"

enum { LAYOUT_MAX = 96 };

/* Checks the grammar of TUTTI_TUNED_CHOICES. */
tutti_status_t tuned_validate(const setup_t *setup);

/* "8 ranks on 2 hosts". */
tutti_status_t tuned_name_layout(const topology_t *topology, char name[LAYOUT_MAX]);

/* Takes the settings' choices if they are for that layout. */
tutti_status_t tuned_adopt(offers_t *offers, const setup_t *setup, const char *layout, bool logs);

/* Replaces the choices, with none after a failure. `text` is copied. */
tutti_status_t tuned_replace(offers_t *offers, const char *text, const char *origin);
