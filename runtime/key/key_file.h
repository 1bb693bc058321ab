/* The files that a key may come from. */
#pragma once

#include <tutti/component.h>

enum { KEY_BYTES_MIN = 16, KEY_BYTES_MAX = 4096 }; /* a shorter one can be guessed */

#define KEY_CURE "set TUTTI_TOKEN to the same random text on all hosts, or TUTTI_TRUST_NETWORK=y"

/* Without the blanks and quotes around it, as a setting is. */
typedef struct {
    char bytes[KEY_BYTES_MAX + 1];
    size_t length;
} key_text_t;

/* TUTTI_TOKEN_FILE. Others may read it, as they can a Kubernetes Secret inside its pod. */
tutti_status_t key_read_token_file(const char *path, key_text_t *text);

/* The user's key file, which is made if there is none. */
tutti_status_t key_read_own_file(key_text_t *text);
