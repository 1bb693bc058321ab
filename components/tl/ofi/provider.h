/* What the endpoints of a process share: the choice of provider, and as a rule its fabric.
 *
 * They also share a domain, and with it the provider's cache of registrations, where the provider
 * grants FI_THREAD_COMPLETION and is not known to pay for that. It pays if it then takes a further
 * lock for each message, or if a domain has one lock or one progress engine for all its endpoints.
 * The known ones are listed, and keep FI_THREAD_DOMAIN with a domain for each endpoint.
 *
 * Throughout tl/ofi, an int or ssize_t result is 0 or one of libfabric's negative error numbers. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>
#include <tutti/tl.h>

#include "known_providers.h"
#include "leaked_infos.h"
#include "shortage.h"

/* Only `next_region_key` changes once it is open. */
typedef struct {
    struct fi_info *info;
    sharing_t sharing;
    bool over_tcp, over_rdma;
    int first_port, last_port; /* for its endpoints to listen on; 0 leaves that to libfabric */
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
