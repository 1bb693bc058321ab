/* A libconfig file as a flat list of keys and values. */
#pragma once

#include <tutti.h>

#include "settings/arena.h"

enum { CONFIG_FILE_MAX_BYTES = 1 << 20, CONFIG_FILE_MAX_DEPTH = 8, CONFIG_FILE_MAX_KEYS = 2048 };

/* "tl.shm.score", "50" and "my.cfg line 3", all of which live in the arena. */
typedef tutti_status_t (*config_file_visit_fn)(void *context, const char *key, const char *text,
                                               const char *origin);

/* `named_in` says where the path was set, for a message. */
tutti_status_t config_file_read(arena_t *arena, const char *path, const char *named_in,
                                config_file_visit_fn visit, void *context);
