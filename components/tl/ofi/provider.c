/* Opens and closes what the endpoints of a process share. */
#include "provider.h"

#include <stdlib.h>

enum { OPENING_BYTES = 4 << 20 };

/* More than a provider allocates at once while it runs. */
#define PROVIDER_POOL_BYTES ((size_t)32 << 20)

/* malloc may also leave ENOMEM behind when it has succeeded. */
int shortage_in_errno(void)
{
    int error = errno;

    if (error == ENOMEM)
        return tutti_check_memory(PROVIDER_POOL_BYTES, "libfabric") == TUTTI_OK ? 0 : -FI_ENOMEM;
    return error == EMFILE || error == ENFILE ? -error : 0;
}

tutti_status_t provider_check_limits(int descriptors)
{
    tutti_status_t status = tutti_check_descriptors(descriptors, "tl/ofi");

    return status == TUTTI_OK ? tutti_check_memory(OPENING_BYTES, "tl/ofi") : status;
}

tutti_status_t provider_opening_status(const provider_t *provider, int result)
{
    const struct fi_info *info = provider->info;

    if (result == 0)
        return TUTTI_OK;
    result = shortage_in_errno() ?: result;
    if (tutti_is_shortage(-result))
        return tutti_fail_errno(-result, "libfabric cannot open its provider %s on %s",
                                info->fabric_attr->prov_name, info->domain_attr->name);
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

tutti_status_t provider_open(const tutti_tl_params_t *params, void **provider)
{
    provider_t *opened = calloc(1, sizeof *opened);

    if (!opened)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot start");

    tutti_status_t status = provider_choose(opened, params);
    if (status == TUTTI_OK)
        status = open_objects(opened);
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
