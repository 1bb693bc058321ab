/* PMI-1, the line protocol on PMI_FD that MPICH, Intel MPI and `srun --mpi=pmi2` serve. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/report.h"
#include "bootstrap/store.h"
#include "net/stream.h"

enum { LINE_BYTES = 1024, NAME_BYTES = 256 };

typedef struct {
    stream_t stream;
    int rank;
    int64_t deadline;
    char reply[LINE_BYTES];
} pmi_session_t;

/* The connection that has yet to be finalized. */
static struct {
    int fd;
    pid_t pid;
    ino_t inode;
} unfinalized;

/* Byte by byte, since what follows the line may be meant for an MPI library. */
static bool read_line(pmi_session_t *session)
{
    for (size_t i = 0; i < sizeof session->reply; i++) {
        if (!stream_read_all(&session->stream, &session->reply[i], 1, session->deadline))
            return false;
        if (session->reply[i] == '\n') {
            session->reply[i] = '\0';
            return true;
        }
    }
    errno = EMSGSIZE;
    return false;
}

/* Finds " name=" in the reply, and copies its value. */
static bool field(const pmi_session_t *session, const char *name, char *value, size_t bytes)
{
    const char *start = strstr(session->reply, name);

    if (!start)
        return false;
    start += strlen(name);
    return (size_t)snprintf(value, bytes, "%.*s", (int)strcspn(start, " "), start) < bytes;
}

static tutti_status_t refused(const pmi_session_t *session)
{
    return tutti_fail(TUTTI_ERR_SYSTEM, "the launcher's PMI gave rank %d the answer \"%s\"",
                      session->rank, session->reply);
}

__attribute__((format(printf, 3, 4))) static tutti_status_t
ask(pmi_session_t *session, const char *answer, const char *format, ...)
{
    char line[LINE_BYTES], value[NAME_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (!stream_write_all(&session->stream, line, strlen(line), session->deadline) ||
        !read_line(session))
        return errno == ETIMEDOUT
                   ? store_timed_out(session->rank)
                   : tutti_fail(TUTTI_ERR_SYSTEM,
                                "rank %d cannot talk to the launcher on PMI_FD=%d: %s; it serves "
                                "one program for each rank, and only until MPI_Finalize",
                                session->rank, session->stream.fd, strerror(errno));
    if (!field(session, "cmd=", value, sizeof value) || strcmp(value, answer) != 0 ||
        (field(session, " rc=", value, sizeof value) && strcmp(value, "0") != 0))
        return refused(session);
    return TUTTI_OK;
}

/* A destructor runs after the exit handlers, one of which may be MPI_Finalize. That finalizes
 * too, and closes the descriptor, whose number may then be another file's. */
__attribute__((destructor)) static void finalize_at_exit(void)
{
    pmi_session_t session = {stream_on(unfinalized.fd, NULL), .deadline = deadline_after(SECOND)};
    struct stat file;

    if (unfinalized.pid == getpid() && fstat(unfinalized.fd, &file) == 0 &&
        S_ISSOCK(file.st_mode) && file.st_ino == unfinalized.inode)
        ask(&session, "finalize_ack", "cmd=finalize\n");
}

tutti_status_t store_share_by_pmi(int rank, char *text, int64_t deadline)
{
    const char *number = getenv("PMI_FD");
    char *end = NULL, space[NAME_BYTES];
    pmi_session_t session = {stream_on(number ? (int)strtol(number, &end, 10) : -1, NULL), rank,
                             deadline, ""};
    struct stat file;

    if (end == number || fstat(session.stream.fd, &file) != 0 || !S_ISSOCK(file.st_mode))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "PMI_RANK is set, but PMI_FD names no open socket; call %s "
                          "before MPI_Finalize, in the process that the launcher started, or set "
                          "TUTTI_RANK, TUTTI_SIZE and TUTTI_ROOT",
                          process_term("tutti_init"));
    TRY(ask(&session, "response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n"));
    TRY(ask(&session, "my_kvsname", "cmd=get_my_kvsname\n"));
    if (!field(&session, " kvsname=", space, sizeof space))
        return refused(&session);
    if (rank == 0)
        TRY(ask(&session, "put_result", "cmd=put kvsname=%s key=" STORE_KEY " value=%s\n", space,
                text));
    TRY(ask(&session, "barrier_out", "cmd=barrier_in\n"));
    TRY(ask(&session, "get_result", "cmd=get kvsname=%s key=" STORE_KEY "\n", space));
    unfinalized.fd = session.stream.fd;
    unfinalized.pid = getpid();
    unfinalized.inode = file.st_ino;
    return field(&session, " value=", text, STORE_TEXT_MAX) ? TUTTI_OK : refused(&session);
}
