/* A comm of NCCL's net, which one thread at a time sends or receives on. */
#pragma once

#include "plugin.h"

typedef struct net_request net_request_t;

typedef struct {
    tutti_channel_t *channel, *last_tagged;
    int last_tag;
    tutti_status_t logged;
    net_request_t *requests, *free_requests;
} net_comm_t;

void net_free_requests(net_comm_t *comm);
