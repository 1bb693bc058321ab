/* The value of TUTTI_PORT_RANGE. */
#pragma once

#include "base/host.h"

/* All zero for NULL, and for text that is no range. */
port_range_t port_range_of(const char *text);
