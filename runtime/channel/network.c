/* The life of networks, also through a fork and an exit. */
#include "channel/network.h"

#include "base/fork.h"
#include "base/report.h"
#include "channel/devices.h"
#include "channel/progress.h"
#include "net/handshake.h"
#include "stats/stats.h"

static pthread_mutex_t networks_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_network) networks;

static void before_fork(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, entry))
        pthread_mutex_lock(&at->lock);
}

static void after_fork(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, entry))
        pthread_mutex_unlock(&at->lock);
}

/* With the links open in a child, a dead parent would still look alive. */
static void after_fork_in_child(void)
{
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, entry)) {
        at->inherited |= at->served;
        listener_close(&at->listener);
        for (peer_connection_t *connection = LIST_FIRST(&at->connections); connection;
             connection = LIST_NEXT(connection, entry)) {
            dial_close(&connection->dialer.dial);
            stream_close(&connection->link.stream);
        }
    }
    after_fork();
}

FORK_HOOK(networks, FORK_NETWORKS, .lock = &networks_lock, .before = before_fork,
          .in_parent = after_fork, .in_child = after_fork_in_child)

static peer_connection_t *take_unused_connection(tutti_network_t *network)
{
    pthread_mutex_lock(&network->lock);

    peer_connection_t *connection = LIST_FIRST(&network->connections);
    while (connection && connection->users > 0)
        connection = LIST_NEXT(connection, entry);
    if (connection)
        LIST_REMOVE(connection, entry);
    pthread_mutex_unlock(&network->lock);
    return connection;
}

static void shut_down(tutti_network_t *network)
{
    progress_stop(network);
    for (peer_connection_t *connection; (connection = take_unused_connection(network));) {
        peer_connection_lock(connection); /* its last close may not have let go yet */
        peer_connection_unlock(connection);
        peer_connection_destroy(connection);
    }
}

/* A network may be open at exit, when the transports' libraries are torn down under the service
 * thread. */
static void shut_all_down(void)
{
    pthread_mutex_lock(&networks_lock);
    for (tutti_network_t *at = LIST_FIRST(&networks); at; at = LIST_NEXT(at, entry))
        if (!at->inherited)
            shut_down(at);
    pthread_mutex_unlock(&networks_lock);
}

static void watch_exit(void)
{
    atexit(shut_all_down);
}

tutti_status_t network_check_device(const tutti_network_t *network, int device)
{
    if (network->inherited)
        return tutti_fail(TUTTI_ERR_STATE, "this process was forked from one that was using the "
                                           "network; fork before that, or start a new program");
    if (!tutti_network_device(network, device))
        return tutti_fail(TUTTI_ERR_INVALID, "there is no device %d; tl/%s has %d", device,
                          network->tl->component.name, network->device_count);
    return TUTTI_OK;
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
    pthread_mutex_init(&made->lock, NULL);

    tutti_status_t status = setup_create(config, &made->setup);
    if (status == TUTTI_OK)
        status = devices_choose(made);
    if (status == TUTTI_OK)
        status = handshake_prepare();
    if (status != TUTTI_OK) {
        discard(made);
        return status;
    }
    stats_start(setup_core(made->setup));
    pthread_once(&once, watch_exit);
    pthread_mutex_lock(&networks_lock);
    LIST_INSERT_HEAD(&networks, made, entry);
    pthread_mutex_unlock(&networks_lock);
    *network = made;
    return TUTTI_OK;
}

void tutti_network_close(tutti_network_t *network)
{
    if (!network || network->inherited)
        return;
    pthread_mutex_lock(&networks_lock);
    LIST_REMOVE(network, entry);
    pthread_mutex_unlock(&networks_lock);
    shut_down(network);
    listener_shutdown(&network->listener);
    discard(network);
}

const tutti_network_device_t *tutti_network_device(const tutti_network_t *network, int device)
{
    return device >= 0 && device < network->device_count ? &network->devices[device] : NULL;
}
