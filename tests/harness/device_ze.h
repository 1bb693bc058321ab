/* Level Zero's calls for tests, which do not link its loader. */
#pragma once

#include "devices.h"

#include <level_zero/ze_api.h>

void *find_ze_symbol(const char *symbol);

#define ZE_SYMBOL(name) ((__typeof__(name) *)find_ze_symbol(#name))
#define EXPECT_ZE(name, ...) EXPECT_EQUAL(ZE_SYMBOL(name)(__VA_ARGS__), ZE_RESULT_SUCCESS)

/* The one that use() chose. */
ze_device_handle_t current_ze_device(void);
