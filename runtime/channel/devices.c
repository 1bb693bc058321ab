/* Finds a network's devices: in sysfs, and by opening them. */
#include "channel/devices.h"

#include <limits.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/host.h"
#include "base/limits.h"
#include "base/report.h"
#include "select/selection.h"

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

static tutti_tl_params_t params_for(const tutti_network_t *network, const char *device, int end)
{
    return (tutti_tl_params_t){.self = end,
                               .peers = 2,
                               .host = host_key(network_settings(network)->host_id),
                               .device = device};
}

tutti_status_t device_open_route(const tutti_network_t *network, int device, int end,
                                 route_t *route)
{
    tutti_tl_traits_t traits;

    return route_open(route, network->setup, network->component,
                      params_for(network, network->devices[device].name, end), &traits);
}

/* Only opening a device shows that it works, and which memory it reaches. */
static tutti_status_t add_device(tutti_network_t *network, const char *name)
{
    tutti_network_device_t *device = &network->devices[network->device_count];
    tutti_tl_traits_t traits;
    tutti_status_t status = transport_query(network->setup, network->component,
                                            params_for(network, name, SENDER), &traits);

    if (status != TUTTI_OK) {
        tutti_set_error("on %s, %s", name, tutti_last_error());
        tutti_log(TUTTI_LOG_INFO, "tl/%s: %s", network->tl->component.name, tutti_last_error());
        return status;
    }
    *device = (tutti_network_device_t){sizeof *device, network->tl->component.name, name,
                                       .memories = traits.memories};
    device_describe(device);
    network->device_count++;
    return TUTTI_OK;
}

static tutti_status_t try_transport(tutti_network_t *network, const component_t *component)
{
    network->tl = (const tutti_tl_t *)component->descriptor;
    network->component = component;

    tutti_status_t status =
        transport_devices(network->setup, component, network->names, sizeof network->names);
    bool ran_out = false; /* which must not pass for a device that does not work */
    for (char *rest = status == TUTTI_OK ? network->names : NULL;
         rest && network->device_count < MOST_DEVICES && !ran_out;) {
        unsigned shortages = shortage_count();

        status = add_device(network, strsep(&rest, ","));
        ran_out = status != TUTTI_OK && shortage_count() != shortages;
    }
    if (network->device_count > 0 && !ran_out)
        return TUTTI_OK;
    return tutti_fail(status, "tl/%s did not start: %s", component->descriptor->name,
                      tutti_last_error());
}

tutti_status_t devices_choose(tutti_network_t *network)
{
    const char *filter = network_settings(network)->tls;
    const component_t *list;
    char problems[ERROR_TEXT_MAX / 2] = "";
    int count;

    TRY(interfaces_check(network_settings(network)->iface));
    TRY(selection_validate(network->setup));
    TRY(setup_components(network->setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;
        size_t used = strlen(problems);
        unsigned shortages = shortage_count();

        if (!tl->devices || !tl->cancel)
            continue;

        tutti_status_t status = try_transport(network, &list[i]);
        if (status == TUTTI_OK || list[i].named || shortage_count() != shortages)
            return status;
        snprintf(problems + used, sizeof problems - used, "; %s", tutti_last_error());
    }
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "no network transport is available (TUTTI_TLS is %s%s); `tutti info` lists "
                      "the transports",
                      filter ? filter : "unset", problems);
}
