/* Prints a diagnosis, and then calls the communicator's error handler. Each returns the code. */
#pragma once

#include "call.h"
#include "communicators.h"

/* For what is wrong with a collective on this rank alone. */
int errors_raise(const call_t *call, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* For a team's failure, whose text is Tutti's last error. The handler is that of `comm`. */
int errors_raise_failure(communicator_t *communicator, handle_t comm, tutti_status_t status)
    __attribute__((cold));

void errors_print(const char *text);
