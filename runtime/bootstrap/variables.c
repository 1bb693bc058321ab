/* Reads launchers' variables, in this process and in its ancestors. */
#include "bootstrap/variables.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool variable_text(const char *name, char text[NI_MAXHOST])
{
    const char *value = name ? getenv(name) : NULL;

    while (value && isspace((unsigned char)*value))
        value++;
    snprintf(text, NI_MAXHOST, "%s", value ? value : "");
    for (size_t end = strlen(text); end > 0 && isspace((unsigned char)text[end - 1]);)
        text[--end] = '\0';
    return text[0] != '\0';
}

bool variable_is_set(const char *name)
{
    char text[NI_MAXHOST];

    return variable_text(name, text);
}

bool variable_number(const char *name, int *number)
{
    char text[NI_MAXHOST], *end;

    if (!variable_text(name, text))
        return false;
    long value = strtol(text, &end, 10);

    *number = (int)value;
    return *end == '\0' && value >= INT_MIN && value <= INT_MAX;
}

int variable_count(const char *name)
{
    int count;

    return variable_number(name, &count) && count > 0 ? count : 0;
}

bool variable_starts_with(const char *name, const char *start)
{
    char text[NI_MAXHOST];

    return variable_text(name, text) && strncmp(text, start, strlen(start)) == 0;
}

/* Copies what follows `start` in the first entry of a process's file that begins so. */
static bool find_entry(int pid, const char *file, int separator, const char *start,
                       char rest[NI_MAXHOST])
{
    char path[48], *entry = NULL;
    size_t room = 0;
    bool found = false;

    snprintf(path, sizeof path, "/proc/%d/%s", pid, file);
    FILE *stream = fopen(path, "re");

    if (!stream)
        return false;
    while (!found && getdelim(&entry, &room, separator, stream) > 0)
        found = strncmp(entry, start, strlen(start)) == 0;
    if (found)
        snprintf(rest, NI_MAXHOST, "%s", entry + strlen(start));
    free(entry);
    fclose(stream);
    return found;
}

int variable_depth(const char *name)
{
    const char *value = getenv(name);
    char start[64], text[NI_MAXHOST];
    int depth = 0;

    snprintf(start, sizeof start, "%s=", name);
    for (int pid = getpid();
         value && find_entry(pid, "environ", '\0', start, text) && strcmp(text, value) == 0;) {
        depth++;
        if (!find_entry(pid, "status", '\n', "PPid:", text))
            break;
        pid = (int)strtol(text, NULL, 10);
    }
    return depth;
}
