/* Contexts of tl/tcp in one process, which is enough for a transport that has a thread. */
#pragma once

#include "conformance/tl_ends.h"
#include "net/endpoint/endpoint.h"
#include "net/socket.h"

enum { MOST_SOCKETS = 256, STRIPES = 8, MIB = 1 << 20 };

typedef struct {
    int count;
    end_t *ends;
    endpoint_address_t *addresses;
} group_t;

/* Below what TUTTI_LINK_TIMEOUT allows, for the groups opened afterwards; 0 leaves that. */
extern int64_t group_link_timeout;

/* Between these two a test may change the addresses. */
group_t group_open(int count, const char *const *settings);
group_t group_connect(group_t group);
#define GROUP(count, ...) group_connect(group_open(count, STRINGS(__VA_ARGS__)))

void group_progress(group_t group);
void group_close(group_t group);
tutti_status_t finish(group_t group, const tutti_transfer_t *transfer);
void pass(group_t group, int from, int to, size_t bytes); /* one message, which is checked */

/* This process's TCP connections that it has dialled to the port of end 0. */
int find_sockets(group_t group, int sockets[MOST_SOCKETS]);
int count_connections(group_t group);
