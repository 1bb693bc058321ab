/* A network: one transport, its devices, and the process's connections over them. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <tutti/channel.h>

#include "key/key.h"
#include "net/ip/ports.h"
#include "net/loop.h"
#include "transport/route.h"

enum { SENDER, RECEIVER }; /* the ends of a route, as its transport numbers them */
enum { MOST_DEVICES = 64 };

struct tutti_network {
    LIST_ENTRY(tutti_network) entry;
    setup_t *setup;
    const component_t *component;
    const tutti_tl_t *tl;
    char names[1024];
    tutti_network_device_t devices[MOST_DEVICES];
    tutti_rdma_port_t ports[MOST_DEVICES]; /* of the devices, if `rdma` */
    bool rdma;
    int device_count;
    bool inherited; /* by a forked child, which lacks the service thread */

    /* It is taken after a connection's, and guards what follows. */
    pthread_mutex_t lock;
    bool served;         /* the service thread has been given `accepting` */
    atomic_bool stopped; /* from then on no connection is added or retired */
    watcher_t accepting;
    LIST_HEAD(, peer_connection) connections;

    /* All of its tutti_listener_t share one port and one Unix socket. */
    listener_t listener;
    candidates_t candidates[MOST_DEVICES]; /* each device's own address comes first */
    credentials_t credentials;
    int rejections; /* that have been seen */
    uint64_t last_listener;
    LIST_HEAD(, tutti_listener) listeners;
};

static inline const core_settings_t *network_settings(const tutti_network_t *network)
{
    return setup_core(network->setup);
}

/* Whether this process can use that device. */
tutti_status_t network_check_device(const tutti_network_t *network, int device);
