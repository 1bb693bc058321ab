/* The strict provider's objects, and their opening and closing. */
#include <rdma/fi_cm.h>
#include <sys/eventfd.h>

#include "strict.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define UNCHECKED_FOR_LEAKS(call) (__lsan_disable(), (call), __lsan_enable())
#else
#define UNCHECKED_FOR_LEAKS(call) (call)
#endif

/* A card's state does not survive a fork. */
static void *make_object(strict_domain_t *domain, size_t bytes)
{
    void *object = calloc(1, bytes);

    DEMAND(object && domain->fabric->process == getpid());
    domain->objects++;
    return object;
}

static int free_object(strict_domain_t *domain, void *object)
{
    DEMAND(domain->fabric->process == getpid());
    domain->objects--;
    free(object);
    return 0;
}

/* ---- Endpoints ---- */

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;

    if (other->fclass == FI_CLASS_CQ) {
        endpoint->queue = (strict_queue_t *)other;
        DEMAND(flags == (FI_TRANSMIT | FI_RECV));
        DEMAND(endpoint->queue->domain == endpoint->domain && !endpoint->queue->bound);
        endpoint->queue->bound = true;
    } else {
        endpoint->addresses = (strict_addresses_t *)other;
        DEMAND(other->fclass == FI_CLASS_AV && flags == 0);
        DEMAND(endpoint->addresses->domain == endpoint->domain && !endpoint->addresses->bound);
        endpoint->addresses->bound = true;
    }
    return 0;
}

static int enable_endpoint(struct fid *fid, int command, void *argument)
{
    strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_queue_t *queue = endpoint->queue;
    strict_addresses_t *addresses = endpoint->addresses;
    struct fi_info *info = endpoint->real_info;

    DEMAND(command == FI_ENABLE && !argument && queue && addresses);
    if (endpoint->domain->fabric->broken)
        return -FI_ENODEV;
    /* ofi_rxm would open, and overrun its queue some time later. */
    DEMAND(!is_posing_as("verbs;ofi_rxm") || addresses->attributes.count <= universe_size());
    DEMAND(fi_fabric(info->fabric_attr, &endpoint->real_fabric, NULL) == 0);
    DEMAND(fi_domain(endpoint->real_fabric, info, &endpoint->real_domain, NULL) == 0);
    DEMAND(fi_cq_open(endpoint->real_domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_MSG},
                      &queue->real, NULL) == 0);
    DEMAND(fi_av_open(endpoint->real_domain, &addresses->attributes, &addresses->real, NULL) == 0);
    /* components/tl/ofi/leaked_infos.h says what this leaks. */
    UNCHECKED_FOR_LEAKS(
        DEMAND(fi_endpoint(endpoint->real_domain, info, &endpoint->real, NULL) == 0));
    DEMAND(fi_ep_bind(endpoint->real, &addresses->real->fid, 0) == 0);
    DEMAND(fi_ep_bind(endpoint->real, &queue->real->fid, FI_TRANSMIT | FI_RECV) == 0);
    return fi_enable(endpoint->real);
}

static int close_endpoint(struct fid *fid)
{
    strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_queue_t *queue = endpoint->queue;
    strict_addresses_t *addresses = endpoint->addresses;

    if (endpoint->real) {
        drop_operations(queue);
        DEMAND(fi_close(&endpoint->real->fid) == 0);
        DEMAND(fi_close(&addresses->real->fid) == 0 && fi_close(&queue->real->fid) == 0);
        DEMAND(fi_close(&endpoint->real_domain->fid) == 0 &&
               fi_close(&endpoint->real_fabric->fid) == 0);
    }
    fi_freeinfo(endpoint->real_info);
    queue->real = NULL;
    addresses->real = NULL;
    queue->bound = addresses->bound = false;
    return free_object(endpoint->domain, endpoint);
}

static int get_name(struct fid *fid, void *name, size_t *bytes)
{
    return fi_getname(&((strict_endpoint_t *)fid)->real->fid, name, bytes);
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
                         void *context)
{
    static struct fi_ops table = {sizeof table, close_endpoint, bind_endpoint,
                                  .control = enable_endpoint};
    static struct fi_ops_cm names = {sizeof names, .getname = get_name};
    strict_domain_t *domain = (strict_domain_t *)fid;
    strict_endpoint_t *endpoint = make_object(domain, sizeof *endpoint);

    DEMAND(info->ep_attr->type == FI_EP_RDM && info->domain_attr->threading == domain->threading);
    *endpoint = (strict_endpoint_t){{{FI_CLASS_EP, context, &table},
                                     .cm = &names,
                                     .msg = &strict_messages,
                                     .tagged = &strict_tagged_messages},
                                    domain,
                                    .real_info = without_demands(info)};
    *opened = &endpoint->fid;
    return 0;
}

/* ---- Queues and addresses ---- */

static int close_queue(struct fid *fid)
{
    strict_queue_t *queue = (strict_queue_t *)fid;

    DEMAND(!queue->bound && queue->regions == 0);
    if (queue->descriptor >= 0)
        close(queue->descriptor);
    return free_object(queue->domain, queue);
}

static int get_descriptor(struct fid *fid, int command, void *descriptor)
{
    DEMAND(command == FI_GETWAIT && ((strict_queue_t *)fid)->descriptor >= 0);
    *(int *)descriptor = ((strict_queue_t *)fid)->descriptor;
    return 0;
}

/* Where it has a descriptor to wait on, that is always readable. */
static int open_queue(struct fid_domain *fid, struct fi_cq_attr *wanted, struct fid_cq **opened,
                      void *context)
{
    static struct fi_ops table = {sizeof table, close_queue, .control = get_descriptor};

    if (wanted->wait_obj != FI_WAIT_NONE && (wanted->wait_obj != FI_WAIT_FD || !has_descriptors()))
        return -FI_ENOSYS;
    DEMAND(wanted->format == FI_CQ_FORMAT_MSG);

    strict_queue_t *queue = make_object((strict_domain_t *)fid, sizeof *queue);
    queue->fid = (struct fid_cq){{FI_CLASS_CQ, context, &table}, &strict_completions};
    queue->domain = (strict_domain_t *)fid;
    queue->descriptor = wanted->wait_obj == FI_WAIT_FD ? eventfd(1, EFD_CLOEXEC) : -1;
    *opened = &queue->fid;
    return 0;
}

static int insert_addresses(struct fid_av *fid, const void *names, size_t count, fi_addr_t *made,
                            uint64_t flags, void *context)
{
    return fi_av_insert(((strict_addresses_t *)fid)->real, names, count, made, flags, context);
}

static int close_addresses(struct fid *fid)
{
    strict_addresses_t *addresses = (strict_addresses_t *)fid;

    DEMAND(!addresses->bound);
    return free_object(addresses->domain, addresses);
}

static int open_addresses(struct fid_domain *fid, struct fi_av_attr *wanted, struct fid_av **opened,
                          void *context)
{
    static struct fi_ops table = {sizeof table, .close = close_addresses};
    static struct fi_ops_av operations = {sizeof operations, .insert = insert_addresses};
    strict_addresses_t *addresses = make_object((strict_domain_t *)fid, sizeof *addresses);

    *addresses = (strict_addresses_t){{{FI_CLASS_AV, context, &table}, &operations},
                                      (strict_domain_t *)fid,
                                      .attributes = *wanted};
    *opened = &addresses->fid;
    return 0;
}

/* ---- Domains and fabrics ---- */

static int close_domain(struct fid *fid)
{
    strict_domain_t *domain = (strict_domain_t *)fid;

    DEMAND(domain->objects == 0 && domain->fabric->process == getpid());
    domain->fabric->domains--;
    free(domain);
    return 0;
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **opened,
                       void *context)
{
    static struct fi_ops table = {sizeof table, .close = close_domain};
    static struct fi_ops_domain operations = {sizeof operations, .av_open = open_addresses,
                                              .cq_open = open_queue, .endpoint = open_endpoint};
    strict_domain_t *domain = calloc(1, sizeof *domain);

    DEMAND(domain && ((strict_fabric_t *)fid)->process == getpid());
    domain->fid =
        (struct fid_domain){{FI_CLASS_DOMAIN, context, &table}, &operations, &strict_registration};
    domain->fabric = (strict_fabric_t *)fid;
    domain->fabric->domains++;
    domain->threading = info->domain_attr->threading;
    domain->wants_regions = info->domain_attr->mr_mode & FI_MR_LOCAL;
    *opened = &domain->fid;
    return 0;
}

static int close_fabric(struct fid *fid)
{
    DEMAND(((strict_fabric_t *)fid)->domains == 0 && ((strict_fabric_t *)fid)->process == getpid());
    free(fid);
    return 0;
}

static int try_waiting(struct fid_fabric *fabric, struct fid **queues, int count)
{
    (void)fabric;
    DEMAND(count == 1 && ((strict_queue_t *)queues[0])->descriptor >= 0);
    return 0;
}

int open_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **opened, void *context)
{
    static struct fi_ops table = {sizeof table, .close = close_fabric};
    static struct fi_ops_fabric operations = {sizeof operations, .domain = open_domain,
                                              .trywait = try_waiting};
    strict_fabric_t *fabric = calloc(1, sizeof *fabric);

    DEMAND(fabric);
    fabric->fid = (struct fid_fabric){{FI_CLASS_FABRIC, context, &table}, .ops = &operations};
    fabric->process = getpid();
    fabric->broken = strcmp(wanted->name, "broken") == 0;
    *opened = &fabric->fid;
    return 0;
}
