/* Keeps MPI's sends, receives and windows moving while a rank is in Tutti. */
#pragma once

#include "communicators.h"

bool progress_start(communicator_t *communicator);
void progress_stop(communicator_t *communicator);

/* Both take the communicator. The second is for a wait that may be long, and is in no hurry. */
void progress_once(void *context);
void progress_and_sleep(void *context);
