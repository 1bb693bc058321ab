/* The copy within host memory, which mc/cpu and ec/cpu share. */
#pragma once

#include <tutti/mc.h>

/* A tutti_copy_fn that needs no context. */
__attribute__((visibility("hidden"))) tutti_status_t
copy_host_memory(void *context, void *to, const void *from, size_t bytes, unsigned hints);
