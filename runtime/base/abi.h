/* A public struct's `size` shows whether its maker was built with this release's headers. */
#pragma once

#include <tutti/component.h>

static inline tutti_status_t abi_check_size(const char *type, size_t given, size_t ours)
{
    if (__builtin_expect(given == ours, true))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_INVALID,
                      "a %s has a `size` of %zu, not %zu; set it to sizeof(%s), and rebuild with "
                      "the headers of Tutti %s",
                      type, given, ours, type, tutti_version());
}
