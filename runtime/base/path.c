/* Completes a path. For its ~, wordexp would also split it at blanks, and glob match its stars. */
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/component.h>
#include <tutti/spelling.h>
#include <unistd.h>

enum { RECORD_BYTES = 8192 };

/* Of the process's own user if `name` is empty; NULL if unknown. It may lie in `record`. */
static const char *home_of(const char *name, char record[RECORD_BYTES])
{
    const char *home = getenv("HOME");
    struct passwd user, *found = NULL;

    if (*name)
        getpwnam_r(name, &user, record, RECORD_BYTES, &found);
    else if (home && *home)
        return home;
    else
        getpwuid_r(getuid(), &user, record, RECORD_BYTES, &found);
    return found && *found->pw_dir ? found->pw_dir : NULL;
}

tutti_status_t tutti_path_expand(const char *typed, char *path, size_t room)
{
    char name[LOGIN_NAME_MAX], record[RECORD_BYTES];
    const char *home = "";

    if (!typed || !path)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_path_expand: a path is NULL");

    const char *rest = typed;
    if (*typed == '~') {
        rest = strchrnul(typed, '/');
        snprintf(name, sizeof name, "%.*s", (int)(rest - typed - 1), typed + 1);
        home = home_of(name, record);
        if (!home)
            return tutti_fail(TUTTI_ERR_INVALID,
                              "there is no home folder for ~%s; a name that starts with ~ is "
                              "written ./~%s",
                              name, name);
    }
    if ((size_t)snprintf(path, room, "%s%s", home, rest) >= room)
        return tutti_fail(TUTTI_ERR_INVALID, "the path \"%.60s...\" is too long", typed);
    return TUTTI_OK;
}

void tutti_path_absolute(const char *given, char *path, size_t room)
{
    char folder[PATH_MAX];

    if (*given == '/' || !getcwd(folder, sizeof folder) ||
        (size_t)snprintf(path, room, "%s/%s", folder, given) >= room)
        snprintf(path, room, "%s", given);
}
