/* A libfabric provider that demands all that hardware may: registered memory, contexts, short
 * messages, tiny queues and few tag bits. It completes out of order, holds its caller to the
 * threading model and the order of closing, and aborts the process at the first broken rule.
 * Each endpoint runs on a fabric of the TCP provider that it has to itself.
 *
 * STRICT_SERIAL_DOMAIN  it offers FI_THREAD_DOMAIN alone
 * STRICT_AS             it takes the place of "efa", "verbs;ofi_rxm" or "verbs;ofi_rxd": offers.c
 * STRICT_FAULT          "ERROR,PROVIDERS_ERROR" ends each send; with "lock" none can be registered
 */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST = 5000, INJECTED = 40, SENDS = 3, RECEIVES = 6, TAG_BITS = 40 };
enum { ENDPOINT_REGIONS = 24, DOMAIN_REGIONS = 32 * ENDPOINT_REGIONS };

#define DEMAND(rule)                                                                               \
    ((rule) ? (void)0 : (fprintf(stderr, "strict provider: %s is false\n", #rule), abort()))

typedef struct strict_domain strict_domain_t;
typedef struct strict_queue strict_queue_t;

typedef struct {
    struct fid_mr fid;
    strict_domain_t *domain;
    strict_queue_t *queue; /* that of the endpoint to which it is bound */
    const char *start;
    size_t bytes;
    uint64_t access;
    bool enabled;
    int users;
} strict_region_t;

typedef struct {
    struct fid_fabric fid;
    pid_t process;
    bool broken;
    atomic_int domains;
} strict_fabric_t;

struct strict_domain {
    struct fid_domain fid;
    strict_fabric_t *fabric;
    enum fi_threading threading;
    bool wants_regions;
    atomic_int objects;
    atomic_bool busy;
    atomic_bool live[DOMAIN_REGIONS];
    strict_region_t regions[DOMAIN_REGIONS];
};

typedef struct {
    struct fi_context2 *context;
    strict_region_t *region;
} strict_operation_t;

/* A queue, and a table of addresses, serve one endpoint. */
struct strict_queue {
    struct fid_cq fid;
    strict_domain_t *domain;
    struct fid_cq *real; /* while that endpoint is enabled */
    bool bound;
    atomic_bool busy;
    int regions;
    unsigned attempts;
    int descriptor;
    void *failed; /* the context of a send, until its error has been read */
    strict_operation_t operations[SENDS + RECEIVES];
};

typedef struct {
    struct fid_av fid;
    strict_domain_t *domain;
    struct fi_av_attr attributes;
    struct fid_av *real;
    bool bound;
} strict_addresses_t;

typedef struct {
    struct fid_ep fid;
    strict_domain_t *domain;
    strict_queue_t *queue;
    strict_addresses_t *addresses;
    struct fi_info *real_info;
    struct fid_fabric *real_fabric;
    struct fid_domain *real_domain;
    struct fid_ep *real;
} strict_endpoint_t;

/* offers.c */
bool is_posing_as(const char *name);
bool has_descriptors(void);
size_t universe_size(void);
struct fi_info *without_demands(const struct fi_info *info); /* for the TCP provider */

int open_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **opened, void *context);

/* transfers.c. An operation that is not checked there is NULL, so that it cannot be used unnoticed.
 */
extern struct fi_ops_mr strict_registration;
extern struct fi_ops_msg strict_messages;
extern struct fi_ops_tagged strict_tagged_messages;
extern struct fi_ops_cq strict_completions;
void drop_operations(strict_queue_t *queue);
