/* Opens and closes a context's objects, and prepares them for a sleep. */
#include "endpoint.h"

#include <string.h>
#include <tutti/fork.h>

#include "../locking.h"
#include "leaked_sockets.h"

/* Wait sets are deprecated in the releases that have no need of ours. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* Over verbs, an endpoint's first connection registers two pools of 1,024 buffers of 16 KiB. */
enum { RXM_LOCKED_BYTES = 36 << 20 };

/* Opening and closing take locks that a child needs too, so no fork may fall in between. Even its
 * fi_getinfo locks the fabrics that it has inherited. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;

TUTTI_FORK_HOOK(endpoints, TUTTI_FORK_COMPONENT, .lock = &fork_lock)

/* Before 1.19 the TCP provider's fi_trywait does nothing, so its descriptor stays readable from the
 * first completion on. A wait that takes no time, on a set of our own, does that job instead. */
static bool needs_wait_set(const provider_t *provider)
{
    return provider->over_tcp && !strchr(provider->info->fabric_attr->prov_name, ';') &&
           FI_VERSION_LT(fi_version(), FI_VERSION(1, 19));
}

static int open_queue(ofi_endpoint_t *endpoint)
{
    struct fi_cq_attr wanted = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};

    if (needs_wait_set(endpoint->provider) &&
        fi_wait_open(endpoint->fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD},
                     &endpoint->wait_set) == 0) {
        wanted.wait_obj = FI_WAIT_SET;
        wanted.wait_set = endpoint->wait_set;
    }
    if (fi_cq_open(endpoint->domain, &wanted, &endpoint->queue, NULL) != 0) {
        wanted.wait_obj = FI_WAIT_NONE;
        return fi_cq_open(endpoint->domain, &wanted, &endpoint->queue, NULL);
    }
    if (fi_control(&endpoint->queue->fid, FI_GETWAIT, &endpoint->descriptor) != 0)
        endpoint->descriptor = -1;
    return 0;
}

static int open_own_domain(ofi_endpoint_t *endpoint)
{
    int result = fi_domain(endpoint->fabric, endpoint->info, &endpoint->domain, NULL);

    if (result == 0 && leaks_infos(endpoint->info))
        leaked_infos_hook_domain(&endpoint->hook, endpoint->domain);
    return result;
}

static int open_listener(ofi_endpoint_t *endpoint)
{
    int result = fi_endpoint(endpoint->domain, endpoint->info, &endpoint->ep, NULL);

    if (result == 0)
        result = fi_ep_bind(endpoint->ep, &endpoint->addresses->fid, 0);
    if (result == 0)
        result = fi_ep_bind(endpoint->ep, &endpoint->queue->fid, FI_TRANSMIT | FI_RECV);
    return result == 0 ? fi_enable(endpoint->ep) : result;
}

/* libfabric's own variables for this are read once, and so could not follow a team's settings. The
 * processes of a host start at different ports, so that few have to try a second. */
static int open_listener_in_range(ofi_endpoint_t *endpoint)
{
    const provider_t *provider = endpoint->provider;
    struct sockaddr *address = offer_address(endpoint->info);
    in_port_t *port = address->sa_family == AF_INET ? &((struct sockaddr_in *)address)->sin_port
                                                    : &((struct sockaddr_in6 *)address)->sin6_port;
    int count = provider->last_port - provider->first_port + 1, result = -FI_EADDRINUSE;
    int start = (int)(tutti_now() / 1000 % count);

    for (int i = 0; i < count && result == -FI_EADDRINUSE; i++) {
        CLOSE_OBJECT(endpoint->ep);
        endpoint->ep = NULL;
        *port = htons((in_port_t)(provider->first_port + (start + i) % count));
        result = open_listener(endpoint);
    }
    return result;
}

static int open_objects(ofi_endpoint_t *endpoint, int peers)
{
    struct fi_info *info = endpoint->info;
    struct fi_av_attr table = {.type = info->domain_attr->av_type, .count = (size_t)peers};
    int result = endpoint->fabric ? 0 : fi_fabric(info->fabric_attr, &endpoint->fabric, NULL);

    if (result == 0 && !endpoint->domain)
        result = open_own_domain(endpoint);
    if (result == 0)
        result = open_queue(endpoint);
    if (result == 0)
        result = fi_av_open(endpoint->domain, &table, &endpoint->addresses, NULL);
    if (result != 0)
        return result;
    return (endpoint->provider->first_port ? open_listener_in_range : open_listener)(endpoint);
}

tutti_status_t endpoint_open(ofi_endpoint_t *endpoint, provider_t *provider, int peers)
{
    *endpoint = (ofi_endpoint_t){provider, .fabric = provider->fabric, .domain = provider->domain,
                                 .descriptor = -1};

    tutti_status_t status =
        shortage_check(ENDPOINT_DESCRIPTORS + (provider->fabric ? 0 : FABRIC_DESCRIPTORS));
    if (status == TUTTI_OK && is_verbs(provider->info))
        status = locking_check(RXM_LOCKED_BYTES);
    if (status != TUTTI_OK)
        return status;
    pthread_mutex_lock(&fork_lock);
    if (is_verbs(provider->info))
        closed_connections_set_up();
    errno = 0;
    endpoint->info = fi_dupinfo(provider->info);

    int result = endpoint->info ? open_objects(endpoint, peers) : -FI_ENOMEM;
    pthread_mutex_unlock(&fork_lock);
    return provider_opening_status(provider, result);
}

void endpoint_stop(ofi_endpoint_t *endpoint)
{
    pthread_mutex_lock(&fork_lock);
    if (endpoint->ep && fi_close(&endpoint->ep->fid) == 0)
        endpoint->ep = NULL;
    pthread_mutex_unlock(&fork_lock);
    closed_connections_release();
}

void endpoint_close(ofi_endpoint_t *endpoint)
{
    const provider_t *provider = endpoint->provider;
    leaked_socket_t *sockets = NULL;

    if (provider->over_tcp && endpoint->descriptor >= 0 && !endpoint->ep)
        leaked_sockets_find(endpoint->descriptor, &sockets);
    pthread_mutex_lock(&fork_lock);
    CLOSE_OBJECT(endpoint->addresses);
    CLOSE_OBJECT(endpoint->queue);
    CLOSE_OBJECT(endpoint->wait_set);
    if (!provider->domain)
        CLOSE_OBJECT(endpoint->domain);
    if (!provider->fabric)
        CLOSE_OBJECT(endpoint->fabric);
    pthread_mutex_unlock(&fork_lock);
    fi_freeinfo(endpoint->info);
    leaked_infos_free(&endpoint->hook);
    leaked_sockets_close(sockets);
}

/* Where the keys are ours to choose, they must differ throughout a domain. */
int endpoint_register(const ofi_endpoint_t *endpoint, const void *memory, size_t bytes,
                      uint64_t access, struct fid_mr **region)
{
    int mode = endpoint->info->domain_attr->mr_mode;
    uint64_t key = mode & FI_MR_PROV_KEY ? 0 : endpoint->provider->next_region_key++;
    struct fid_mr *made;
    int result = fi_mr_reg(endpoint->domain, memory, bytes, access, 0, key, 0, &made, NULL);

    if (result != 0)
        return result;
    if (mode & FI_MR_ENDPOINT) {
        result = fi_mr_bind(made, &endpoint->ep->fid, 0);
        if (result == 0)
            result = fi_mr_enable(made);
    }
    if (result == 0)
        *region = made;
    else
        close_object(&made->fid);
    return result;
}

int endpoint_arm(const ofi_endpoint_t *endpoint)
{
    struct fid *queue = &endpoint->queue->fid;

    if (endpoint->descriptor < 0)
        return -1;

    ignore_leaks(true);
    bool quiet = endpoint->wait_set ? fi_wait(endpoint->wait_set, 0) == -FI_ETIMEDOUT
                                    : fi_trywait(endpoint->fabric, &queue, 1) == 0;
    ignore_leaks(false);
    return quiet ? endpoint->descriptor : -1;
}
