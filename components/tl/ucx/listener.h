/* Where UCX listens for TCP connections. */
#pragma once

#include <tutti/tl.h>

/* Once for the process. */
void listener_set_up(void);

/* Between these, UCX on this thread takes the address and the ports of `params`. The second fails
 * if that has kept it from listening. */
void listener_confine(const tutti_tl_params_t *params);
tutti_status_t listener_release(void);
