/* From Tutti's errors to MPI's. */
#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { MOST_DRAIN_MS = 200, ABORT_GRACE_SECONDS = 2 };

/* The usual handler ends the job, and a launcher drops what it has yet to read from the pipe. */
void errors_print(const char *text)
{
    int unread = 0;

    tutti.log(TUTTI_LOG_ERROR, "%s", text);
    for (int waited = 0; waited < MOST_DRAIN_MS && !isatty(STDERR_FILENO) &&
                         lseek(STDERR_FILENO, 0, SEEK_CUR) < 0 &&
                         ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0;
         waited++)
        usleep(1000);
}

int errors_raise(const call_t *call, int code, const char *format, ...)
{
    handle_t comm = call_handle(call, call->function->form->comm);
    char reason[256], text[512];
    int rank = -1;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    mpi.Comm_rank(comm, &rank);
    snprintf(text, sizeof text, "%s on %s, rank %d: %s", call->function->name,
             communicator_title(comm, NULL).text, rank, reason);
    errors_print(text);
    mpi.Comm_call_errhandler(comm, code);
    return code;
}

static int class_of(tutti_status_t status)
{
    return status == TUTTI_ERR_MISMATCH    ? abi.error.not_same
           : status == TUTTI_ERR_NO_MEMORY ? abi.error.no_memory
                                           : abi.error.other;
}

int errors_raise_failure(communicator_t *communicator, handle_t comm, tutti_status_t status)
{
    if (!communicator->has_failed) {
        communicator->has_failed = true;
        errors_print(tutti.last_error());

        /* The launcher is about to end the job, with the status of the rank that ended first. */
        if (status == TUTTI_ERR_PEER_LOST)
            sleep(ABORT_GRACE_SECONDS);
    }
    mpi.Comm_call_errhandler(comm, class_of(status));
    return class_of(status);
}
