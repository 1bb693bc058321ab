/* The settings of the loader's mock. */
#pragma once

#include <stddef.h>

typedef struct {
    size_t pool_size;
    const char *label;
} mock_settings_t;
