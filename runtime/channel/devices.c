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
#include "transport/order.h"
#include "transport/sysfs.h"

void device_describe(tutti_network_device_t *device)
{
    static const char *const classes[] = {"infiniband", "net", "cxi"};
    const char *port = strchrnul(device->name, ':');
    char folder[2 * NAME_MAX], link[PATH_MAX], rate[32];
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
        device->megabits = (int)(1000 * sysfs_number(folder, rate, 0));
    } else {
        device->megabits = (int)MAX(sysfs_number(folder, "speed", 0), 0);
    }
    snprintf(link, sizeof link, "%s/device", folder);
    device->pci_path = sysfs_pci_function(link);

    const char *card = device->pci_path ? device->pci_path : device->name;
    device->card = hash_bytes(0, card, strlen(card));
}

static tutti_tl_params_t params_for(const tutti_network_t *network, int device, int end)
{
    return (tutti_tl_params_t){.self = end,
                               .peers = 2,
                               .host = host_key(network_settings(network)->host_id),
                               .device = network->devices[device].name,
                               .rdma = network->rdma ? &network->ports[device] : NULL};
}

tutti_status_t device_open_route(const tutti_network_t *network, int device, int end,
                                 address_t address, route_t *route)
{
    tutti_tl_params_t params = params_for(network, device, end);
    tutti_tl_traits_t traits;

    if (!network->rdma)
        address_to_system(&address, &params.address);
    return route_open(route, network->setup, network->component, params, &traits);
}

/* Only opening a device shows that it works, and which memory it reaches. */
static tutti_status_t add_device(tutti_network_t *network, const char *name)
{
    tutti_network_device_t *device = &network->devices[network->device_count];
    tutti_tl_traits_t traits;

    *device = (tutti_network_device_t){sizeof *device, network->tl->component.name, .name = name};

    tutti_status_t status =
        transport_query(network->setup, network->component,
                        params_for(network, network->device_count, SENDER), &traits);
    if (status != TUTTI_OK) {
        tutti_set_error("on %s, %s", name, tutti_last_error());
        tutti_log(TUTTI_LOG_INFO, "tl/%s: %s", network->tl->component.name, tutti_last_error());
        return status;
    }
    device->memories = traits.memories;
    device_describe(device);
    network->device_count++;
    return TUTTI_OK;
}

/* A shortage must not pass for a device that does not work. */
static bool has_run_out(tutti_status_t status, unsigned shortages)
{
    return status != TUTTI_OK && shortage_count() != shortages;
}

static tutti_status_t add_own_devices(tutti_network_t *network)
{
    unsigned shortages = shortage_count();
    tutti_status_t status = TUTTI_OK;

    TRY(transport_devices(network->setup, network->component, network->names,
                          sizeof network->names));
    for (char *rest = network->names; rest && network->device_count < MOST_DEVICES;)
        if (has_run_out(status = add_device(network, strsep(&rest, ",")), shortages))
            return status;
    return network->device_count > 0 ? TUTTI_OK : status;
}

/* The network's user chooses among the ports. Lesser ones are offered only if no other works. */
static tutti_status_t add_rdma_ports(tutti_network_t *network, rdma_ports_t *ports)
{
    unsigned shortages = shortage_count();
    size_t best = rdma_ports_sort_by_name(ports);
    tutti_status_t status = TUTTI_OK;

    for (size_t i = 0;
         i < ports->usable.count && network->device_count < (i < best ? MOST_DEVICES : 1); i++) {
        tutti_rdma_port_t *port = &network->ports[network->device_count];

        *port = ports->usable.items[i].names;
        if (has_run_out(status = add_device(network, port->name), shortages))
            return status;
    }
    return network->device_count > 0 ? TUTTI_OK : status;
}

static tutti_status_t take_first_that_starts(tutti_network_t *network, transport_order_t *order)
{
    const char *filter = network_settings(network)->tls;
    char problems[ERROR_TEXT_MAX / 2] = "";

    for (size_t i = 0; i < order->attempts.count; i++) {
        const attempt_t *attempt = &order->attempts.items[i];
        const tutti_tl_t *tl = (const tutti_tl_t *)attempt->component->descriptor;
        size_t used = strlen(problems);
        unsigned shortages = shortage_count();

        if (!tl->devices || !tl->cancel)
            continue;
        network->tl = tl;
        network->component = attempt->component;
        network->rdma = attempt->rdma;

        tutti_status_t status =
            attempt->rdma ? add_rdma_ports(network, &order->ports) : add_own_devices(network);
        if (status == TUTTI_OK)
            return status;
        if (attempt->rdma && !has_run_out(status, shortages)) {
            transport_order_pass_over(order, tl->component.name);
            continue;
        }
        tutti_set_error("tl/%s did not start: %s", tl->component.name, tutti_last_error());
        if (attempt->component->named || has_run_out(status, shortages))
            return status;
        snprintf(problems + used, sizeof problems - used, "; %s", tutti_last_error());
    }
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "no network transport is available (TUTTI_TLS is %s%s); `tutti info` lists "
                      "the transports",
                      filter ? filter : "unset", problems);
}

tutti_status_t devices_choose(tutti_network_t *network)
{
    transport_order_t order = {.setup = network->setup};

    TRY(interfaces_check(network_settings(network)->iface));
    TRY(selection_validate(network->setup));

    tutti_status_t status =
        transport_order_list(&order, true) ?: take_first_that_starts(network, &order);
    if (status == TUTTI_ERR_CONFIG)
        transport_order_explain(&order);
    else if (status == TUTTI_OK && !network->rdma)
        transport_order_warn(&order, network->tl->component.name, true);
    transport_order_free(&order);
    return status;
}
