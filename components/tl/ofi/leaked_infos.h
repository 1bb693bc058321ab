/* The provider `net` of libfabric 1.17.0 never frees one fi_info for each endpoint, and one for
 * each connection that it accepts. It passes both through the public tables of the fabric and the
 * domain, where these hooks see them. Any that it has not freed by the endpoint's end are freed for
 * it. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <sys/queue.h>

typedef struct {
    struct fi_ops_fabric table; /* first: the fabric points here */
    const struct fi_ops_fabric *real;
} fabric_hook_t;

/* For a domain with one endpoint. Zero is one that has hooked nothing. */
typedef struct {
    struct fi_ops_domain table; /* first: the domain points here */
    const struct fi_ops_domain *real;
    LIST_HEAD(, tracked_info) infos;
} domain_hook_t;

bool leaks_infos(const struct fi_info *info);

/* A hook must outlive its object. */
void leaked_infos_hook_fabric(fabric_hook_t *hook, struct fid_fabric *fabric);
void leaked_infos_hook_domain(domain_hook_t *hook, struct fid_domain *domain);
void leaked_infos_free(domain_hook_t *hook); /* after the endpoint has closed */
