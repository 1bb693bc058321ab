/* Where the build is. The Makefile defines BUILD_DIR, and TEST_BUILD_DIR says where a copy has
 * gone: the device tests run from the bundle of contrib/gpu-check, and so must ask here. */
#pragma once

#include <stdlib.h>

static inline const char *build_directory(void)
{
    return getenv("TEST_BUILD_DIR") ?: BUILD_DIR;
}
