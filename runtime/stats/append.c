/* One write with O_APPEND keeps a line whole on a local file. On NFS that takes a lock as well. */
#include "stats/append.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"

#define LOCK_PATIENCE (5 * SECOND)
#define LOCK_RETRY MILLISECOND

/* Without O_NONBLOCK, a pipe that has no reader would hold the process for ever. */
static int open_to_append(const char *path)
{
    return TEMP_FAILURE_RETRY(
        open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
}

int append_check(const char *path)
{
    struct stat status;

    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return 0; /* its reader would take a close for the end */

    int file = open_to_append(path);
    return file < 0 || close(file) != 0 ? errno : 0;
}

/* Closing the file lets go. A file system may have no locks. */
static bool lock_file(int file)
{
    int64_t deadline = deadline_after(LOCK_PATIENCE);

    while (fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) {
        if ((errno != EAGAIN && errno != EACCES) || tutti_now() > deadline)
            return false;
        sleep_until(deadline_after(LOCK_RETRY));
    }
    return true;
}

/* As a writer that was killed, or met a full disk, leaves it. */
static bool ends_in_mid_line(const char *path, int appending)
{
    struct stat status;
    char last = '\n';

    if (fstat(appending, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return false;

    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;

    bool is_read = pread(file, &last, 1, status.st_size - 1) == 1;
    close(file);
    return is_read && last != '\n';
}

int append_line(const char *path, const char *text)
{
    int file = open_to_append(path);

    if (file < 0)
        return errno;

    char newline = '\n';
    size_t lead = lock_file(file) && ends_in_mid_line(path, file), bytes = strlen(text);
    struct iovec parts[] = {{&newline, lead}, {(char *)text, bytes}, {&newline, 1}};

    fcntl(file, F_SETFL, O_APPEND); /* a full pipe is waited for, as by any output */

    ssize_t written = TEMP_FAILURE_RETRY(writev(file, parts, 3));
    int error = written < 0 ? errno : (size_t)written < lead + bytes + 1 ? ENOSPC : 0;

    return close(file) != 0 && !error ? errno : error;
}
