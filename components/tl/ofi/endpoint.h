/* One context's objects in libfabric: an endpoint, its queue of completions and its addresses. */
#pragma once

#include <rdma/fi_endpoint.h>

#include "provider.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

typedef struct {
    provider_t *provider;
    struct fi_info *info;      /* a copy, since a provider may write to it */
    struct fid_fabric *fabric; /* these two are the provider's, where it has them */
    struct fid_domain *domain;
    struct fid_wait *wait_set;
    struct fid_cq *queue;
    struct fid_av *addresses;
    struct fid_ep *ep;
    int descriptor; /* -1: it has to be polled */
    domain_hook_t hook;
} ofi_endpoint_t;

/* Whatever comes of it, endpoint_stop and endpoint_close follow. */
tutti_status_t endpoint_open(ofi_endpoint_t *endpoint, provider_t *provider, int peers);

/* This drops every operation. It can fail where regions are bound to the endpoint. */
void endpoint_stop(ofi_endpoint_t *endpoint);
void endpoint_close(ofi_endpoint_t *endpoint); /* after all its regions have closed */

int endpoint_register(const ofi_endpoint_t *endpoint, const void *memory, size_t bytes,
                      uint64_t access, struct fid_mr **region);
int endpoint_arm(const ofi_endpoint_t *endpoint); /* as a TL's arm */

/* Around the calls that may make or accept a connection. For each, 1.17.0's `net` leaks a link of a
 * list of its own, which is out of our reach. No object of ours is made in these calls. */
static inline void ignore_leaks(bool ignored)
{
#ifdef __SANITIZE_ADDRESS__
    (ignored ? __lsan_disable : __lsan_enable)();
#endif
    (void)ignored;
}

/* closed_connections.c */
void closed_connections_set_up(void);  /* before an endpoint over verbs opens */
void closed_connections_release(void); /* after a call into libfabric that may have closed one */
