/* The network devices that UCX is given. */
#pragma once

#include <tutti/tl.h>

typedef struct {
    char names[1024]; /* as UCX_NET_DEVICES takes them */
    bool rdma;
    bool single; /* the caller has picked one, whatever UCX_NET_DEVICES says */
    uint64_t domain;
    int error; /* the errno that kept some from being listed */
} ucx_devices_t;

tutti_status_t devices_choose(const char *filter, const char *only, ucx_devices_t *devices);
tutti_status_t devices_list(const char *filter, char *names, size_t bytes);
