/* Chooses a network's transport and devices, and sees networks through a fork and an exit. */
#include "channel/network.h"

#include <stdio.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/host.h"
#include "base/limits.h"
#include "base/signal_guard.h"
#include "select/selection.h"

static pthread_mutex_t networks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_network) networks;

static void before_fork(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, link))
        pthread_mutex_lock(&at->lock);
}

static void after_fork(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, link))
        pthread_mutex_unlock(&at->lock);
}

/* With the lines open in a child, a dead parent would still look alive. */
static void after_fork_in_child(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, link)) {
        if (at->inherited || at->alarm < 0)
            continue;
        at->inherited = true;
        door_abandon(at->door);
        at->door = NULL;
        for (peer_connection_t *connection = at->connections; connection;
             connection = connection->next)
            if (connection->line->fd >= 0)
                close(connection->line->fd);
    }
    after_fork();
}

FORK_HOOK(networks, FORK_NETWORKS, .lock = &networks_lock, .before = before_fork,
          .in_parent = after_fork, .in_child = after_fork_in_child)

static peer_connection_t *take_unheld_connection(tutti_network_t *network)
{
    pthread_mutex_lock(&network->lock);

    peer_connection_t **link = &network->connections;
    while (*link && (*link)->holds > 0)
        link = &(*link)->next;

    peer_connection_t *connection = *link;
    if (connection)
        *link = connection->next;
    pthread_mutex_unlock(&network->lock);
    return connection;
}

static void shut_down(tutti_network_t *network)
{
    keeper_stop(network);
    for (peer_connection_t *connection; (connection = take_unheld_connection(network));
         peer_connection_destroy(connection)) {
        peer_connection_lock(connection); /* its last close may not have let go yet */
        peer_connection_unlock(connection);
    }
}

/* A network may be open at exit, when the transports' libraries are torn down under its keeper. */
static void shut_all_down(void)
{
    pthread_mutex_lock(&networks_lock);
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, link))
        if (!at->inherited)
            shut_down(at);
    pthread_mutex_unlock(&networks_lock);
}

static void watch_exit(void)
{
    atexit(shut_all_down);
}

tutti_status_t network_open_context(const tutti_network_t *network, const char *device, int end,
                                    tutti_tl_traits_t *traits, void **context)
{
    const core_settings_t *core = setup_core(network->setup);
    tutti_tl_params_t params = {.size = sizeof params,
                                .settings = network->tl_settings,
                                .self = end,
                                .peers = 2,
                                .host = host_key(core->host_id),
                                .interfaces = core->iface,
                                .device = device};

    *traits = (tutti_tl_traits_t){.size = sizeof *traits};
    signal_guard_enter();
    tutti_status_t status = network->tl->open(&params, traits, context);
    signal_guard_leave();
    return status;
}

/* Only opening a device shows that it works, and which memory it reaches. */
static tutti_status_t add_device(tutti_network_t *network, const char *name)
{
    tutti_network_device_t *device = &network->devices[network->device_count];
    tutti_tl_traits_t traits;
    void *context;
    tutti_status_t status = network_open_context(network, name, SENDER, &traits, &context);

    if (status != TUTTI_OK) {
        tutti_set_error("on %s, %s", name, tutti_last_error());
        tutti_log(TUTTI_LOG_INFO, "tl/%s: %s", network->tl->component.name, tutti_last_error());
        return status;
    }
    network->tl->close(context, 0);
    *device = (tutti_network_device_t){sizeof *device, network->tl->component.name, name,
                                       .memories = traits.memories};
    device_describe(device);
    network->device_count++;
    return TUTTI_OK;
}

static tutti_status_t try_transport(tutti_network_t *network, const component_t *component)
{
    network->tl = (const tutti_tl_t *)component->descriptor;
    network->tl_settings = component->settings;
    signal_guard_enter();
    tutti_status_t status = network->tl->devices(setup_core(network->setup)->iface, network->names,
                                                 sizeof network->names);
    signal_guard_leave();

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

static tutti_status_t choose_transport(tutti_network_t *network)
{
    const char *filter = setup_core(network->setup)->tls;
    const component_t *list;
    char troubles[ERROR_TEXT_MAX / 2] = "";
    int count;
    tutti_status_t status = setup_components(network->setup, TUTTI_KIND_TL, true, &list, &count);

    if (status != TUTTI_OK)
        return status;
    for (int i = 0; i < count; i++) {
        const tutti_tl_t *tl = (const tutti_tl_t *)list[i].descriptor;
        size_t used = strlen(troubles);
        unsigned shortages = shortage_count();

        if (!tl->devices || !tl->cancel)
            continue;
        status = try_transport(network, &list[i]);
        if (status == TUTTI_OK || list[i].named || shortage_count() != shortages)
            return status;
        snprintf(troubles + used, sizeof troubles - used, "; %s", tutti_last_error());
    }
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "no network transport is available (TUTTI_TLS is %s%s); `tutti info` lists "
                      "the transports",
                      filter ? filter : "unset", troubles);
}

static void discard(tutti_network_t *network)
{
    for (int i = 0; i < network->device_count; i++)
        free((void *)network->devices[i].pci_path);
    setup_release(network->setup);
    pthread_mutex_destroy(&network->lock);
    free(network);
}

tutti_status_t tutti_network_open(const tutti_config_t *config, tutti_network_t **network)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    tutti_network_t *made = calloc(1, sizeof *made);

    *network = NULL;
    if (!made)
        return out_of_memory();
    made->alarm = -1;
    pthread_mutex_init(&made->lock, NULL);

    tutti_status_t status = setup_create(config, &made->setup);
    if (status == TUTTI_OK)
        status = interfaces_check(setup_core(made->setup)->iface);
    if (status == TUTTI_OK)
        status = selection_validate(made->setup);
    if (status == TUTTI_OK)
        status = choose_transport(made);
    if (status != TUTTI_OK) {
        discard(made);
        return status;
    }
    pthread_once(&once, watch_exit);
    pthread_mutex_lock(&networks_lock);
    LIST_INSERT_HEAD(&networks, made, link);
    pthread_mutex_unlock(&networks_lock);
    *network = made;
    return TUTTI_OK;
}

void tutti_network_close(tutti_network_t *network)
{
    if (!network || network->inherited)
        return;
    pthread_mutex_lock(&networks_lock);
    LIST_REMOVE(network, link);
    pthread_mutex_unlock(&networks_lock);
    shut_down(network);
    door_close(network->door);
    if (network->alarm >= 0)
        close(network->alarm);
    discard(network);
}

const tutti_network_device_t *tutti_network_device(const tutti_network_t *network, int device)
{
    return device >= 0 && device < network->device_count ? &network->devices[device] : NULL;
}
