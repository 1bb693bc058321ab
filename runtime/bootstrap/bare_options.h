/* The options of a rank whose settings could not be read, as far as its environment and its
 * config's list give them. Reading them takes neither memory nor descriptors. */
#pragma once

#include <limits.h>
#include <netdb.h>

#include "bootstrap/exchange.h"

typedef struct {
    join_options_t options; /* whose texts are those below */
    char token[KEY_BYTES_MAX + 1], token_file[PATH_MAX];
    char root[NI_MAXHOST], launcher[NI_MAXHOST], iface[NI_MAXHOST], host_id[NI_MAXHOST];
    char job[NI_MAXHOST];
} bare_options_t;

void bare_options_read(const char *const *settings, bare_options_t *bare);
