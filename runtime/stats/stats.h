/* The process's statistics: the sum of its meters, which it appends to TUTTI_STATS at its exit. */
#pragma once

#include "settings/core_settings.h"
#include "stats/meter.h"

/* The first settings that name a file turn the statistics on for the rest of the process. A file
 * that cannot be written draws a warning, and leaves them off. */
void stats_start(const core_settings_t *settings);
bool stats_are_on(void);

/* NULL: out of memory. */
meter_t *stats_add_meter(void);

/* The first of the largest teams tells which job the line is of, and may give it its rank. */
void stats_note_team(uint64_t id, int rank, int size);

/* False if the name is not UTF-8, or memory has run out. */
bool stats_pass_on(const char *name);

/* For an owner of no meter: counts a call that has ended, with no time. From any thread. */
void stats_count_call(tutti_collective_t collective, size_t bytes);

double stats_tick_seconds(void);

/* Appends the line, once in the process's life. */
void stats_write(void);
