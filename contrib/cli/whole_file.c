/* Writes a draft beside the file, and then gives it the file's name in one step. Signals are put
 * off while a draft exists, so that none leaves one behind. */
#include "whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "flags.h"

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

enum { SIGNAL_COUNT = sizeof ending_signals / sizeof *ending_signals };

static volatile sig_atomic_t put_off;

/* A handler, since a mask would only send the signal to one of the library's threads. */
static void put_signal_off(int number)
{
    put_off = number;
}

static bool cannot_write(const char *path)
{
    return complain("cannot write \"%s\": %s", path, strerror(errno));
}

static bool find_target(const char *path, bool overwrite, char target[PATH_MAX], mode_t *mode)
{
    struct stat file;
    mode_t mask = umask(0);

    umask(mask);
    *mode = DEFFILEMODE & ~mask;
    if (lstat(path, &file) != 0) {
        snprintf(target, PATH_MAX, "%s", path);
        return (errno == ENOENT && *path) || cannot_write(path);
    }
    if (!realpath(path, target) || stat(target, &file) != 0)
        return cannot_write(path);
    if (!S_ISREG(file.st_mode))
        return complain("cannot write \"%s\": it is %s", path,
                        S_ISDIR(file.st_mode) ? "a folder" : "not a regular file");
    if (!overwrite)
        return complain("\"%s\" exists; name another file, or pass --overwrite", path);
    *mode = file.st_mode & ACCESSPERMS;
    return access(target, W_OK) == 0 || cannot_write(path);
}

/* NFS has no RENAME_NOREPLACE, and FAT has no links. */
static bool publish(const char *draft, const char *target, bool overwrite)
{
    if (overwrite)
        return rename(draft, target) == 0;
    return renameat2(AT_FDCWD, draft, AT_FDCWD, target, RENAME_NOREPLACE) == 0 ||
           (errno != EEXIST && link(draft, target) == 0);
}

/* With no `print`, the draft is made and dropped. */
static bool write_draft(const char *path, bool overwrite, print_fn print, const void *context)
{
    char target[PATH_MAX], draft[PATH_MAX + sizeof ".tutti-XXXXXX"];
    mode_t mode;

    if (!find_target(path, overwrite, target, &mode))
        return false;

    const char *slash = strrchr(target, '/');

    sprintf(draft, "%.*s.tutti-XXXXXX", slash ? (int)(slash + 1 - target) : 0, target);

    int descriptor = mkstemp(draft);

    if (descriptor < 0)
        return cannot_write(path);
    fchmod(descriptor, mode);

    FILE *out = fdopen(descriptor, "w");
    bool written = out && (!print || (print(out, context) && fflush(out) == 0 && !ferror(out) &&
                                      fsync(descriptor) == 0 && publish(draft, target, overwrite)));

    if (!written)
        cannot_write(path);
    if (out)
        fclose(out);
    else
        close(descriptor);
    unlink(draft);
    return written;
}

bool whole_file_write(const char *path, bool overwrite, print_fn print, const void *context)
{
    struct sigaction during = {.sa_handler = put_signal_off, .sa_flags = SA_RESTART};
    struct sigaction before[SIGNAL_COUNT];

    put_off = 0;
    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(ending_signals[i], &during, &before[i]);

    bool written = write_draft(path, overwrite, print, context);

    for (int i = 0; i < SIGNAL_COUNT; i++)
        sigaction(ending_signals[i], &before[i], NULL);
    if (put_off)
        raise(put_off);
    return written;
}

bool whole_file_check(const char *path, bool overwrite)
{
    return whole_file_write(path, overwrite, NULL, NULL);
}
