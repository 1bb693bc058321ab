/* Tutti's defaults for UCX's settings. */
#pragma once

#include <ucp/api/ucp.h>

#include "devices.h"

void presets_apply(ucp_config_t *config, const tutti_tl_params_t *params,
                   const ucx_devices_t *devices);
