/* One end of tl/ofi that talks to itself, with settings and parameters of the test's choice. */
#pragma once

#include "tl_ends.h"

#define STRICT_PATH ("FI_PROVIDER_PATH=" BUILD_DIR "/tests/mocks/fabric/.libs")

/* `setting` may be NULL. This end is the first of `params.peers`, or the only one. */
tutti_status_t alone_open(end_t *end, const char *setting, tutti_tl_params_t params);
tutti_status_t alone_exchange(end_t *end, size_t bytes); /* the send's status; checks the bytes */
