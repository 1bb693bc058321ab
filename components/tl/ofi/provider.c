/* Opens and closes what the endpoints of a process share. */
#include "provider.h"

#include <stdio.h>
#include <stdlib.h>

#include "choice.h"
#include "endpoint.h"

tutti_status_t provider_opening_status(const provider_t *provider, int result)
{
    const struct fi_info *info = provider->info;

    if (result == 0)
        return TUTTI_OK;
    result = shortage_in_errno() ?: result;
    if (tutti_is_shortage(-result))
        return tutti_fail_errno(-result, "libfabric cannot open its provider %s on %s",
                                info->fabric_attr->prov_name, info->domain_attr->name);
    if (result == -FI_EADDRINUSE && provider->first_port != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "tl/ofi needs a port for each team, and all of TUTTI_PORT_RANGE=%d-%d "
                          "are in use",
                          provider->first_port, provider->last_port);
    return tutti_fail(
        TUTTI_ERR_SYSTEM,
        "libfabric cannot open its provider %s on %s: %s; FI_PROVIDER chooses another",
        info->fabric_attr->prov_name, info->domain_attr->name, fi_strerror(-result));
}

void close_object(struct fid *fid)
{
    size_t class = fid->fclass;
    int result = fi_close(fid);

    if (result != 0)
        tutti_log(TUTTI_LOG_INFO, "libfabric cannot close an object of class %zu, which leaks: %s",
                  class, fi_strerror(-result));
}

static tutti_status_t open_objects(provider_t *provider)
{
    struct fi_info *info = provider->info;
    int result = 0;

    errno = 0;
    if (provider->sharing >= SHARES_FABRIC)
        result = fi_fabric(info->fabric_attr, &provider->fabric, NULL);
    if (result == 0 && provider->sharing == SHARES_DOMAIN)
        result = fi_domain(provider->fabric, info, &provider->domain, NULL);
    if (result == 0 && leaks_infos(info))
        leaked_infos_hook_fabric(&provider->hook, provider->fabric);
    return provider_opening_status(provider, result);
}

void provider_close(void *provider)
{
    provider_t *closed = provider;

    CLOSE_OBJECT(closed->domain);
    CLOSE_OBJECT(closed->fabric);
    fi_freeinfo(closed->info);
    free(closed);
}

/* Registration is left to a provider that can do it, since EFA otherwise turns its cache off. */
static void settle_terms(provider_t *provider)
{
    bool registers = provider->info->domain_attr->mr_mode & FI_MR_LOCAL &&
                     !choice_change_terms(&provider->info, FI_THREAD_DOMAIN, false);

    provider->sharing = known_provider(provider->info)->sharing;
    if (provider->sharing == SHARES_DOMAIN &&
        !choice_change_terms(&provider->info, FI_THREAD_COMPLETION, registers))
        provider->sharing = SHARES_FABRIC;
}

/* Most faults of an offer show only when an endpoint starts to listen. */
static tutti_status_t try_endpoint(provider_t *provider)
{
    ofi_endpoint_t endpoint;
    tutti_status_t status = endpoint_open(&endpoint, provider, 1);

    endpoint_stop(&endpoint);
    endpoint_close(&endpoint);
    return status;
}

static tutti_status_t open_offer(const tutti_tl_params_t *params, const struct fi_info *offer,
                                 void **provider)
{
    provider_t *opened = calloc(1, sizeof *opened);

    if (!opened || !(opened->info = fi_dupinfo(offer))) {
        free(opened);
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot start");
    }
    opened->over_tcp = is_over_tcp(offer);
    opened->over_rdma = params->rdma != NULL;
    if (!params->rdma && offer_address(offer)) {
        opened->first_port = params->first_port;
        opened->last_port = params->last_port;
    }
    settle_terms(opened);

    tutti_status_t status = open_objects(opened);
    if (status == TUTTI_OK && params->rdma && offer->next)
        status = try_endpoint(opened);
    if (status != TUTTI_OK) {
        provider_close(opened);
        return status;
    }
    tutti_log(TUTTI_LOG_INFO, "tl/ofi uses the provider %s on %s, with %s",
              opened->info->fabric_attr->prov_name, opened->info->domain_attr->name,
              opened->domain ? "one domain for all teams" : "a domain for each team");
    *provider = opened;
    return TUTTI_OK;
}

/* If no offer opens, the best one's reason is the likeliest to help. */
tutti_status_t provider_open(const tutti_tl_params_t *params, void **provider)
{
    struct fi_info *offers;
    char reason[512];
    tutti_status_t status = choice_list(params, &offers);

    if (status != TUTTI_OK)
        return status;
    status = open_offer(params, offers, provider);
    snprintf(reason, sizeof reason, "%s", tutti_last_error());
    for (const struct fi_info *offer = offers->next; status != TUTTI_OK && params->rdma && offer;
         offer = offer->next) {
        tutti_log(TUTTI_LOG_INFO, "%s", tutti_last_error());
        status = open_offer(params, offer, provider) == TUTTI_OK ? TUTTI_OK : status;
    }
    fi_freeinfo(offers);
    return status == TUTTI_OK ? status : tutti_fail(status, "%s", reason);
}
