/* What sysfs says of a network device. */
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/hash.h"
#include "channel/network.h"

/* 0 where the file is missing or holds no number. */
static double read_number(const char *folder, const char *file)
{
    char path[PATH_MAX], text[64];

    snprintf(path, sizeof path, "%s/%s", folder, file);

    FILE *stream = fopen(path, "re");
    bool read = stream && fgets(text, sizeof text, stream);

    if (stream)
        fclose(stream);
    return read ? MAX(strtod(text, NULL), 0) : 0;
}

static bool is_pci_function(const char *folder)
{
    char path[PATH_MAX + 16], bus[PATH_MAX];

    snprintf(path, sizeof path, "%s/subsystem", folder);
    return realpath(path, bus) && strcmp(basename(bus), "pci") == 0;
}

/* A virtio device, for one, lies below its PCI function. The caller frees the path. */
static char *find_pci_function(const char *folder)
{
    char link[PATH_MAX];

    snprintf(link, sizeof link, "%s/device", folder);

    char *path = realpath(link, NULL);
    while (path && *path && !is_pci_function(path))
        *strrchr(path, '/') = '\0';
    if (path && *path)
        return path;
    free(path);
    return NULL;
}

void device_describe(tutti_network_device_t *device)
{
    static const char *const classes[] = {"infiniband", "net", "cxi"};
    const char *port = strchrnul(device->name, ':');
    char folder[2 * NAME_MAX], rate[32];
    size_t class = 0;

    for (; class < COUNT_OF(classes); class ++) {
        snprintf(folder, sizeof folder, "/sys/class/%s/%.*s", classes[class],
                 (int)(port - device->name), device->name);
        if (access(folder, F_OK) == 0)
            break;
    }
    if (class == 0) {
        device->port = *port ? (int)strtol(port + 1, NULL, 10) : 1;
        snprintf(rate, sizeof rate, "ports/%d/rate", device->port);
        device->megabits = (int)(1000 * read_number(folder, rate));
    } else {
        device->megabits = (int)read_number(folder, "speed");
    }
    device->pci_path = find_pci_function(folder);

    const char *card = device->pci_path ? device->pci_path : device->name;
    device->card = hash_bytes(0, card, strlen(card));
}
