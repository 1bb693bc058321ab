/* Reads a token's file, and reads or makes the user's key file. Neither needs a spare descriptor,
 * since a rank that has run out must still prove its key in order to say so. */
#include "key/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <tutti/spelling.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/report.h"
#include "net/handshake.h"
#include "settings/spelling.h"

enum { KEY_FILE_BYTES = 32 };

#define DRAFT_SUFFIX ".XXXXXX"
#define REMAKE_CURE "delete it, and the next job makes a new one"

typedef struct {
    char path[PATH_MAX + sizeof DRAFT_SUFFIX];
    int fd;
} draft_t;

typedef struct {
    const char *path;
    key_text_t *text;
    struct stat facts;
} reading_t;

/* A failure has errno. A pipe with no writer is empty. */
static bool read_whole(reading_t *file)
{
    key_text_t *text = file->text;
    int fd = (int)TEMP_FAILURE_RETRY(open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK));

    if (fd < 0)
        return false;
    ssize_t got = fstat(fd, &file->facts) == 0 ? 1 : -1;

    for (text->length = 0; got > 0 && text->length < sizeof text->bytes; text->length += got) {
        got = TEMP_FAILURE_RETRY(
            read(fd, text->bytes + text->length, sizeof text->bytes - text->length));
    }
    int error = got < 0 ? errno : text->length > KEY_BYTES_MAX ? EFBIG : 0;

    close(fd);
    errno = error;
    return error == 0;
}

static void trim(key_text_t *text)
{
    const char *start = spelling_trim(text->bytes, &text->length);

    memmove(text->bytes, start, text->length);
}

static tutti_status_t refuse(const char *action, const char *path, const char *cure)
{
    int error = errno;

    if (tutti_is_shortage(error))
        return tutti_fail_errno(error, "cannot %s %s", action, path);
    if (error == EFBIG)
        return tutti_fail(TUTTI_ERR_CONFIG, "cannot %s %s: it has more than %d bytes; %s", action,
                          path, KEY_BYTES_MAX, cure);
    return tutti_fail(TUTTI_ERR_CONFIG, "cannot %s %s: %s; %s", action, path, strerror(error),
                      cure);
}

static tutti_status_t read_token(void *argument)
{
    static const char cure[] = "TUTTI_TOKEN_FILE must name a file with the same random text on "
                               "all hosts";
    reading_t *file = argument;

    if (!read_whole(file))
        return refuse("read", file->path, cure);
    trim(file->text);
    if (file->text->length == 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "%s is empty; %s", file->path, cure);
    return TUTTI_OK;
}

tutti_status_t key_read_token_file(const char *path, key_text_t *text)
{
    return with_free_descriptors(read_token, &(reading_t){path, .text = text}, NULL, 0);
}

/* XDG says to ignore a path that is relative. */
static tutti_status_t find_own_file(char path[PATH_MAX])
{
    const char *folder = getenv("XDG_CONFIG_HOME");
    char config[PATH_MAX];

    if (!folder || folder[0] != '/') {
        if (tutti_path_expand("~/.config", config, sizeof config) != TUTTI_OK)
            return tutti_fail(TUTTI_ERR_CONFIG,
                              "there is no home folder for a key file; " KEY_CURE);
        folder = config;
    }
    if (snprintf(path, PATH_MAX, "%s/tutti/key", folder) < PATH_MAX)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_CONFIG, "the path of the key file in %.60s... is too long", folder);
}

static bool make_folders(char *path)
{
    bool made = true;

    for (char *slash = path; made && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        made = access(path, F_OK) == 0 || mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
        *slash = '/';
    }
    return made;
}

/* A new, private file beside `path`. A failure has errno. */
static bool open_draft(const char *path, draft_t *draft)
{
    snprintf(draft->path, sizeof draft->path, "%s" DRAFT_SUFFIX, path);
    draft->fd = make_folders(draft->path) ? mkostemp(draft->path, O_CLOEXEC) : -1;
    return draft->fd >= 0;
}

static void discard_draft(const draft_t *draft)
{
    close(draft->fd);
    unlink(draft->path);
}

/* Many ranks may do this at once. A link is atomic even on NFS, so all then read the whole of the
 * winner's. NFS may also report EEXIST for a link that it has made. */
static tutti_status_t make_own_file(const char *path)
{
    secret_t key[KEY_FILE_BYTES / sizeof(secret_t)];
    struct rlimit limit;
    draft_t draft;

    /* A write past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof key)
        return tutti_fail(TUTTI_ERR_CONFIG, "`ulimit -f` forbids making the key file %s; " KEY_CURE,
                          path);
    TRY(secret_create(&key[0]));
    TRY(secret_create(&key[1]));
    if (!open_draft(path, &draft))
        return refuse("make the key file", path, KEY_CURE);
    errno = ENOSPC; /* for a short write */
    bool made = TEMP_FAILURE_RETRY(write(draft.fd, key, sizeof key)) == sizeof key &&
                fsync(draft.fd) == 0 && (link(draft.path, path) == 0 || errno == EEXIST);
    tutti_status_t status = made ? TUTTI_OK : refuse("make the key file", path, KEY_CURE);

    discard_draft(&draft);
    return status;
}

/* Only root can read a file that is private to another. But a file server may show some other owner
 * for all that root makes, and then does so for a draft too. */
static bool is_of_another_user(const reading_t *file)
{
    struct stat own = {.st_uid = 0};
    draft_t draft;

    if (geteuid() != 0 || file->facts.st_uid == 0)
        return false;
    if (open_draft(file->path, &draft)) {
        fstat(draft.fd, &own);
        discard_draft(&draft);
    }
    return own.st_uid != file->facts.st_uid;
}

static tutti_status_t check_key(const reading_t *file)
{
    const char *path = file->path;

    if (is_of_another_user(file))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "the key file %s belongs to uid %u, who could join this job; set "
                          "XDG_CONFIG_HOME to a folder of root's, or TUTTI_TOKEN_FILE to that file",
                          path, file->facts.st_uid);
    if (file->facts.st_mode & (S_IRWXG | S_IRWXO))
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "the key file %s has mode %04o, so other users can read or change "
                          "it; " REMAKE_CURE ", or chmod 600 it",
                          path, file->facts.st_mode & ALLPERMS);
    if (file->text->length < KEY_FILE_BYTES)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "the key file %s has %zu bytes, and needs %d; " REMAKE_CURE, path,
                          file->text->length, KEY_FILE_BYTES);
    /* A few random bytes may pass for blanks. But a crash can leave a file of zeros. */
    trim(file->text);
    if (file->text->length < KEY_BYTES_MIN)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "the key file %s is mostly blanks or zeros; " REMAKE_CURE, path);
    return TUTTI_OK;
}

static tutti_status_t read_key(void *text)
{
    char path[PATH_MAX];
    reading_t file = {path, .text = text};

    TRY(find_own_file(path));
    bool found = read_whole(&file);

    if (!found && errno == ENOENT) {
        TRY(make_own_file(path));
        found = read_whole(&file);
    }
    return found ? check_key(&file) : refuse("read the key file", path, KEY_CURE);
}

tutti_status_t key_read_own_file(key_text_t *text)
{
    return with_free_descriptors(read_key, text, NULL, 0);
}
