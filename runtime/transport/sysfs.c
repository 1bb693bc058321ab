/* Files and links of sysfs. */
#include "transport/sysfs.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool sysfs_text(const char *folder, const char *file, char *text, size_t bytes)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", folder, file);

    FILE *stream = fopen(path, "re");
    bool read = stream && fgets(text, (int)bytes, stream);

    if (stream)
        fclose(stream);
    text[read ? strcspn(text, "\n") : 0] = '\0';
    return read;
}

double sysfs_number(const char *folder, const char *file, double otherwise)
{
    char text[64], *end;

    sysfs_text(folder, file, text, sizeof text);

    double number = strtod(text, &end);
    return end == text ? otherwise : number;
}

static bool is_pci_function(const char *folder)
{
    char path[PATH_MAX + 16], bus[PATH_MAX];

    snprintf(path, sizeof path, "%s/subsystem", folder);
    return realpath(path, bus) && strcmp(basename(bus), "pci") == 0;
}

char *sysfs_pci_function(const char *path)
{
    char *found = realpath(path, NULL);

    while (found && *found && !is_pci_function(found))
        *strrchr(found, '/') = '\0';
    if (found && *found)
        return found;
    free(found);
    return NULL;
}
