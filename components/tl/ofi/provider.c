/* Opens and closes the chosen provider's objects, and prepares them for a sleep. */
#include <string.h>

#include "ofi.h"

/* Wait sets are deprecated in the releases that have no need of ours. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Before 1.19 the TCP provider's fi_trywait does nothing, so its descriptor stays readable from the
 * first completion on. A wait that takes no time, on a set of our own, does that job instead. */
static bool needs_wait_set(const provider_t *provider)
{
    return provider->over_tcp && !strchr(provider->info->fabric_attr->prov_name, ';') &&
           FI_VERSION_LT(fi_version(), FI_VERSION(1, 19));
}

static int open_queue(provider_t *provider)
{
    struct fi_cq_attr wanted = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};

    if (needs_wait_set(provider) &&
        fi_wait_open(provider->fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD},
                     &provider->wait_set) == 0) {
        wanted.wait_obj = FI_WAIT_SET;
        wanted.wait_set = provider->wait_set;
    }
    if (fi_cq_open(provider->domain, &wanted, &provider->queue, NULL) != 0) {
        wanted.wait_obj = FI_WAIT_NONE;
        return fi_cq_open(provider->domain, &wanted, &provider->queue, NULL);
    }
    if (fi_control(&provider->queue->fid, FI_GETWAIT, &provider->descriptor) != 0)
        provider->descriptor = -1;
    return 0;
}

static int open_endpoint(provider_t *provider)
{
    ignore_leaks(true);
    int result = fi_endpoint(provider->domain, provider->info, &provider->endpoint, NULL);
    ignore_leaks(false);

    if (result == 0)
        result = fi_ep_bind(provider->endpoint, &provider->addresses->fid, 0);
    if (result == 0)
        result = fi_ep_bind(provider->endpoint, &provider->queue->fid, FI_TRANSMIT | FI_RECV);
    return result == 0 ? fi_enable(provider->endpoint) : result;
}

tutti_status_t provider_open(provider_t *provider, int peers)
{
    struct fi_info *info = provider->info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = (size_t)peers};

    errno = 0;
    int result = fi_fabric(info->fabric_attr, &provider->fabric, NULL);

    provider->descriptor = -1;
    if (result == 0)
        result = fi_domain(provider->fabric, info, &provider->domain, NULL);
    if (result == 0)
        result = open_queue(provider);
    if (result == 0)
        result = fi_av_open(provider->domain, &table, &provider->addresses, NULL);
    if (result == 0)
        result = open_endpoint(provider);
    if (result != 0)
        result = failure_in_errno() ?: result;
    if (tutti_is_shortage(-result))
        return tutti_fail_errno(-result, "libfabric cannot open its provider %s on %s",
                                info->fabric_attr->prov_name, info->domain_attr->name);
    if (result != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "libfabric cannot open its provider %s on %s: %s; FI_PROVIDER chooses "
                          "another",
                          info->fabric_attr->prov_name, info->domain_attr->name,
                          fi_strerror(-result));
    tutti_log(TUTTI_LOG_INFO, "tl/ofi uses the provider %s on %s", info->fabric_attr->prov_name,
              info->domain_attr->name);
    return TUTTI_OK;
}

/* This drops every operation. It can fail where regions are bound to the endpoint. */
void provider_stop(provider_t *provider)
{
    if (provider->endpoint && fi_close(&provider->endpoint->fid) == 0)
        provider->endpoint = NULL;
}

void provider_close(provider_t *provider)
{
    leaked_socket_t *sockets = NULL;

    if (provider->over_tcp && provider->queue && provider->descriptor >= 0 && !provider->endpoint)
        leaked_sockets_find(provider->descriptor, &sockets);
    if (provider->addresses)
        fi_close(&provider->addresses->fid);
    if (provider->queue)
        fi_close(&provider->queue->fid);
    if (provider->wait_set)
        fi_close(&provider->wait_set->fid);
    if (provider->domain)
        fi_close(&provider->domain->fid);
    if (provider->fabric)
        fi_close(&provider->fabric->fid);
    fi_freeinfo(provider->info);
    leaked_sockets_close(sockets);
}

ssize_t provider_poll(const provider_t *provider, struct fi_cq_msg_entry *entries, size_t most)
{
    ignore_leaks(true);
    ssize_t count = fi_cq_read(provider->queue, entries, most);
    ignore_leaks(false);
    return count;
}

int provider_arm(const provider_t *provider)
{
    struct fid *queue = &provider->queue->fid;

    if (provider->descriptor < 0)
        return -1;

    ignore_leaks(true);
    bool quiet = provider->wait_set ? fi_wait(provider->wait_set, 0) == -FI_ETIMEDOUT
                                    : fi_trywait(provider->fabric, &queue, 1) == 0;
    ignore_leaks(false);
    return quiet ? provider->descriptor : -1;
}
