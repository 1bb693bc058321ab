/* What the endpoints of a process share: the choice of provider, and as a rule its fabric.
 *
 * They also share a domain, and with it the provider's cache of registrations, where the provider
 * grants FI_THREAD_COMPLETION and is not known to pay for that. It pays if it then takes a further
 * lock for each message, or if a domain has one lock or one progress engine for all its endpoints.
 * choice.c lists those, and the others keep FI_THREAD_DOMAIN with a domain for each endpoint.
 *
 * Throughout tl/ofi, an int or ssize_t result is 0 or one of libfabric's negative error numbers. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <tutti/tl.h>

#include "leaked_infos.h"

typedef enum { SHARES_CHOICE, SHARES_FABRIC, SHARES_DOMAIN } sharing_t;

/* Only `next_region_key` changes once it is open. */
typedef struct {
    struct fi_info *info;
    sharing_t sharing;
    bool over_tcp;
    size_t longest_fragment;
    struct fid_fabric *fabric; /* each is NULL unless it is shared */
    struct fid_domain *domain;
    _Atomic uint64_t next_region_key;
    fabric_hook_t hook;
} provider_t;

tutti_status_t provider_open(const tutti_tl_params_t *params, void **provider);
void provider_close(void *provider);

/* The status for what one of libfabric's opening calls gave, before which errno was cleared. */
tutti_status_t provider_opening_status(const provider_t *provider, int result);

/* Closes an object, if there is one, and logs a refusal: ofi_rxm keeps a domain busy for good if an
 * endpoint closes amid a rendezvous. */
#define CLOSE_OBJECT(object) ((object) ? close_object(&(object)->fid) : (void)0)
void close_object(struct fid *fid);

/* A provider that runs out of descriptors or memory mostly says FI_EAGAIN, or nothing, and tries
 * again for ever. Only errno tells, so callers clear it before they call the provider. */
int shortage_in_errno(void);

/* Without this much libfabric leaves providers out, for the life of the process, or fails with
 * errors that name something else. A fabric, an endpoint over TCP and a few connections need it. */
enum { FABRIC_DESCRIPTORS = 3, ENDPOINT_DESCRIPTORS = 13 };
tutti_status_t provider_check_limits(int descriptors);

/* choice.c. The first sets the fields up to `over_tcp`. */
tutti_status_t provider_choose(provider_t *provider, const tutti_tl_params_t *params);
tutti_status_t provider_devices(const char *filter, char *names, size_t bytes);
uint64_t provider_tag_mask(const struct fi_info *info);
uint64_t provider_reach(const provider_t *provider, uint64_t host); /* unlike ones cannot talk */
