/* The order in which teams and networks try transports: by score, and all RDMA before any TCP. */
#pragma once

#include "base/report.h"
#include "loader/setup.h"
#include "transport/rdma_ports.h"

/* One way to open a transport. One that drives RDMA has up to two: on a port, and without. */
typedef struct {
    const component_t *component;
    bool rdma;
    int precedence; /* above 0, higher first, and alike on hosts with and without RDMA */
} attempt_t;

/* It starts zeroed, but for `setup`. */
typedef struct {
    setup_t *setup;
    ARRAY(attempt_t) attempts;
    rdma_ports_t ports;
    bool ports_listed;
    char no_rdma[ERROR_TEXT_MAX / 2]; /* why RDMA was passed over, for a user who may expect it */
} transport_order_t;

/* Lists the attempts anew; with `on_demand`, of the modules that wait to be needed too. */
tutti_status_t transport_order_list(transport_order_t *order, bool on_demand);
void transport_order_free(transport_order_t *order);

/* An attempt on RDMA has come to nothing, for the reason in this thread's error. */
void transport_order_pass_over(transport_order_t *order, const char *name);

/* Warns, once, if this host has RDMA devices and takes the transport `name` without them. Without
 * `aloud` another process does so for this one. */
void transport_order_warn(const transport_order_t *order, const char *name, bool aloud);

/* Adds to this thread's error, that no transport is left, what was not tried and why. */
void transport_order_explain(const transport_order_t *order);
