/* The network devices that UCX is given: RDMA ports or interfaces, and never both. */
#pragma once

#include <tutti/tl.h>

typedef struct {
    char names[1024]; /* as UCX_NET_DEVICES takes them */
    bool rdma, soft_roce;
    uint64_t domain;
} ucx_devices_t;

tutti_status_t devices_choose(const tutti_tl_params_t *params, ucx_devices_t *devices);
tutti_status_t devices_list(const char *filter, char *names, size_t bytes);

/* Whether the address by which the ranks met is one that only this host reaches. */
bool address_is_loopback(const struct sockaddr_storage *address);
