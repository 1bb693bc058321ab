/* Turns a config file as it was typed into text that libconfig may see, line for line. */
#pragma once

#include <tutti.h>

#include "settings/arena.h"

/* libconfig allows this in a name but not a dot, so it stands in for the dots of tl.shm.score. */
enum { DOT = '*' };

typedef struct {
    const char *at;
    int length, line;
} typed_key_t;

typedef struct {
    const char *path;
    char *text;        /* for libconfig; every value is a string */
    typed_key_t *keys; /* in their order */
    int key_count;
} preprocessed_t;

/* `typed` outlives the result, which lives in the arena. */
tutti_status_t config_preprocess(arena_t *arena, const char *path, const char *typed,
                                 preprocessed_t *file);

/* TUTTI_ERR_CONFIG. The text names the keys on that line, or else the last one before it. */
tutti_status_t config_refuse(const preprocessed_t *file, int line, const char *problem);
