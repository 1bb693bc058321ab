/* Lists RDMA ports from sysfs, which loads no library. */
#include "transport/rdma_ports.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/prefix_list.h"
#include "base/report.h"
#include "transport/sysfs.h"

typedef struct {
    const char *filter;
    rdma_ports_t *ports;
    char left_out[192], down[192];
} survey_t;

/* An item is a pattern as in TUTTI_IFACE, for the device or its interface, and perhaps ":PORT". */
static bool item_matches(const char *item, bool exact, const tutti_rdma_port_t *port)
{
    size_t length = strcspn(item, ":,");
    char pattern[sizeof port->name], *end;

    if (item[length] == ':' &&
        (strtol(item + length + 1, &end, 10) != port->number || !strchr(",:", *end)))
        return false;
    snprintf(pattern, sizeof pattern, "%s%.*s", exact ? "=" : "", (int)length, item);
    return prefix_list_find(pattern, port->device) ||
           (*port->interface && prefix_list_find(pattern, port->interface));
}

static bool is_allowed(const char *filter, const tutti_rdma_port_t *port)
{
    if (!filter)
        return true;

    bool leaves_out = prefix_list_leaves_out(filter);
    const char *list = filter + leaves_out;
    for (const char *item = list; *item; item += strcspn(item, ","), item += *item == ',')
        if (item_matches(item, *list == '=', port))
            return !leaves_out;
    return leaves_out;
}

/* A port of RoCE has the interface of its first address, which may be a bond. Any other has the one
 * of its device's that bears its number. */
static void find_interface(const char *device_folder, const char *port_folder,
                           tutti_rdma_port_t *port)
{
    char pattern[PATH_MAX + 16];
    glob_t found;

    if (sysfs_text(port_folder, "gid_attrs/ndevs/0", port->interface, sizeof port->interface))
        return;
    snprintf(pattern, sizeof pattern, "%s/device/net/*", device_folder);
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && !*port->interface; i++)
        if (found.gl_pathc == 1 ||
            sysfs_number(found.gl_pathv[i], "dev_port", 0) + 1 == port->number)
            snprintf(port->interface, sizeof port->interface, "%s", basename(found.gl_pathv[i]));
    globfree(&found);
}

/* A device without ports is as its interface is. */
static bool is_active(const char *folder, const tutti_rdma_port_t *port)
{
    enum { PORT_ACTIVE = 4 };
    char file[64], state[16];

    if (port->number > 0)
        return sysfs_number(folder, "state", 0) == PORT_ACTIVE;
    snprintf(file, sizeof file, "device/net/%s/operstate", port->interface);
    sysfs_text(folder, file, state, sizeof state);
    return strcmp(state, "down") != 0;
}

static void note(char *list, size_t bytes, const tutti_rdma_port_t *port)
{
    size_t used = strlen(list);

    snprintf(list + used, bytes - used, "%s%s%s%s%s", used ? ", " : "", port->name,
             *port->interface ? " (" : "", port->interface, *port->interface ? ")" : "");
}

/* `folder` is /sys/class/CLASS/DEVICE, and then /ports/NUMBER if the class has ports. */
static tutti_status_t add_port(survey_t *survey, const char *folder)
{
    const char *device = strchr(folder + strlen("/sys/class/"), '/') + 1,
               *rest = strchrnul(device, '/');
    rdma_port_t port = {.gigabits = sysfs_number(folder, "rate", 0)};
    tutti_rdma_port_t *names = &port.names;
    char device_folder[NAME_MAX + 32], link[PATH_MAX];

    snprintf(device_folder, sizeof device_folder, "%.*s", (int)(rest - folder), folder);
    snprintf(names->device, sizeof names->device, "%.*s", (int)(rest - device), device);
    names->number = *rest ? (int)strtol(basename(rest), NULL, 10) : 0;
    snprintf(names->name, sizeof names->name, *rest ? "%s:%d" : "%s", names->device, names->number);
    find_interface(device_folder, folder, names);
    if (!is_allowed(survey->filter, names)) {
        note(survey->left_out, sizeof survey->left_out, names);
        return TUTTI_OK;
    }
    if (!is_active(folder, names)) {
        note(survey->down, sizeof survey->down, names);
        return TUTTI_OK;
    }
    sysfs_text(folder, "link_layer", port.link_layer, sizeof port.link_layer);
    snprintf(link, sizeof link, "%s/device", device_folder);
    port.pci_path = sysfs_pci_function(link);
    if (array_push(&survey->ports->usable, port))
        return TUTTI_OK;
    free(port.pci_path);
    return out_of_memory();
}

/* Whoever leaves every port out with ^ wants none. */
static void explain_absence(const survey_t *survey)
{
    char *text = survey->ports->absence;
    size_t bytes = sizeof survey->ports->absence;

    if (*survey->down)
        snprintf(text, bytes, "no RDMA port is active: %s", survey->down);
    else if (survey->filter && !prefix_list_leaves_out(survey->filter))
        snprintf(text, bytes, "TUTTI_RDMA_DEVICES is %.200s, but the host's RDMA ports are: %s",
                 survey->filter, *survey->left_out ? survey->left_out : "none");
}

/* EFA, Omni-Path, usNIC and iWARP are in InfiniBand's class too. Slingshot has its own. */
static tutti_status_t list_ports(void *argument)
{
    survey_t *survey = argument;
    tutti_status_t status = TUTTI_OK;
    glob_t found = {0};

    if (glob("/sys/class/{infiniband/*/ports/*,cxi/*}", GLOB_BRACE, NULL, &found) == GLOB_NOSPACE)
        status = out_of_memory();
    for (size_t i = 0; status == TUTTI_OK && i < found.gl_pathc; i++)
        status = add_port(survey, found.gl_pathv[i]);
    globfree(&found);
    return status;
}

tutti_status_t rdma_ports_list(const char *filter, rdma_ports_t *ports)
{
    survey_t survey = {filter, ports, "", ""};

    *ports = (rdma_ports_t){0};
    /* A rank that is short of descriptors must not pass for one without RDMA. */
    TRY(with_free_descriptors(list_ports, &survey, NULL, 0));
    if (ports->usable.count == 0)
        explain_absence(&survey);
    rdma_ports_sort_by_name(ports);
    return TUTTI_OK;
}

void rdma_ports_free(rdma_ports_t *ports)
{
    for (size_t i = 0; i < ports->usable.count; i++)
        free(ports->usable.items[i].pci_path);
    free(ports->usable.items);
    *ports = (rdma_ports_t){0};
}
