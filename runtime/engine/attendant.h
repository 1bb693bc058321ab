/* The attendant, a thread that runs for as long as any team with a network holds it. */
#pragma once

#include <tutti.h>

tutti_status_t attendant_hold(void);
void attendant_release(void);
