/* A libfabric provider that runs on the TCP one and demands all that hardware may: registered
 * memory, contexts, short messages, tiny queues and few tag bits. It completes out of order, and
 * aborts the process at the first broken rule. It serves one endpoint at a time. */
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <rdma/providers/fi_prov.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST = 5000, INJECTED = 40, SENDS = 3, RECEIVES = 6, REGIONS = 24, TAG_BITS = 40 };
enum { MR_MODE = FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY, SCRIBBLE = 0xA5, LOSABLE = 128 };

#define DEMAND(rule)                                                                               \
    ((rule) ? (void)0 : (fprintf(stderr, "strict provider: %s is false\n", #rule), abort()))

typedef struct {
    struct fid_mr fid;
    const char *start;
    size_t bytes;
    uint64_t access;
    bool live, bound, enabled;
    int users;
} region_t;

typedef struct {
    struct fi_context2 *context;
    region_t *region;
} operation_t;

static region_t regions[REGIONS];
static operation_t operations[SENDS + RECEIVES];
static unsigned attempts;

/* The TCP provider's operations, and the tables that replace them. */
static struct {
    struct fi_ops_fabric fabric;
    struct fi_ops_domain domain;
    struct fi_ops domain_fid, endpoint_fid;
    struct fi_ops_cq queue;
    struct fi_ops_msg plain;
    struct fi_ops_tagged tagged;
} real, ours;

/* ---- Regions ---- */

static int close_region(struct fid *fid)
{
    region_t *region = (region_t *)fid;

    DEMAND(region->live && region->users == 0);
    region->live = false;
    return 0;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    DEMAND(endpoint->fclass == FI_CLASS_EP && flags == 0);
    ((region_t *)fid)->bound = true;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    DEMAND(command == FI_ENABLE && !argument && ((region_t *)fid)->bound);
    ((region_t *)fid)->enabled = true;
    return 0;
}

/* There are too few for a caller that keeps those of finished transfers. */
static int make_region(struct fid *domain, const void *start, size_t bytes, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made,
                       void *context)
{
    static struct fi_ops table = {sizeof table, close_region, bind_region,
                                  .control = enable_region};
    region_t *region = regions;

    (void)domain, (void)key;
    DEMAND(bytes > 0 && offset == 0 && flags == 0);
    while (region->live)
        DEMAND(++region < regions + REGIONS);
    *region =
        (region_t){{{FI_CLASS_MR, context, &table}, region, 0}, start, bytes, access, .live = true};
    *made = &region->fid;
    return 0;
}

/* ---- Transfers ---- */

/* NULL now and then, for no reason. A caller that meets a full queue has not kept a slot for this
 * operation, and could wait in a circle with others: too rarely for a test to rely on that. */
static operation_t *admit(uint64_t access, const struct iovec *part, region_t *region,
                          void *context)
{
    operation_t *first = access == FI_SEND ? operations : operations + SENDS, *vacant = NULL;
    const char *start = part->iov_base;

    DEMAND(part->iov_len <= LONGEST);
    DEMAND(region && region->live && region->enabled && (region->access & access));
    DEMAND(start >= region->start && start + part->iov_len <= region->start + region->bytes);
    for (int i = 0; i < SENDS + RECEIVES; i++)
        DEMAND(operations[i].context != context);
    for (int i = 0; i < (access == FI_SEND ? SENDS : RECEIVES); i++)
        vacant = first[i].context ? vacant : &first[i];
    DEMAND(vacant);
    if (++attempts % 7 == 0)
        return NULL;
    *vacant = (operation_t){memset(context, SCRIBBLE, sizeof(struct fi_context2)), region};
    region->users++;
    return vacant;
}

static void end_operation(operation_t *operation)
{
    const unsigned char *context = (const unsigned char *)operation->context;

    for (size_t i = 0; i < sizeof *operation->context; i++)
        DEMAND(context[i] == SCRIBBLE);
    operation->region->users--;
    operation->context = NULL;
}

static ssize_t end_if_refused(operation_t *operation, ssize_t result)
{
    if (result != 0)
        end_operation(operation);
    return result;
}

static operation_t *admit_send(const struct iovec *parts, void **descriptors, size_t count,
                               void *context, uint64_t flags)
{
    DEMAND(count == 1 && descriptors);
    DEMAND(!(flags & FI_INJECT) || parts->iov_len <= INJECTED);
    DEMAND(flags & FI_TRANSMIT_COMPLETE); /* else a close might lose it */
    return admit(FI_SEND, parts, descriptors[0], context);
}

static ssize_t send_plain(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    operation_t *operation =
        admit_send(message->msg_iov, message->desc, message->iov_count, message->context, flags);

    return operation ? end_if_refused(operation, real.plain.sendmsg(endpoint, message, flags))
                     : -FI_EAGAIN;
}

static ssize_t send_tagged(struct fid_ep *endpoint, const struct fi_msg_tagged *message,
                           uint64_t flags)
{
    operation_t *operation =
        admit_send(message->msg_iov, message->desc, message->iov_count, message->context, flags);

    DEMAND(message->tag >> TAG_BITS == 0);
    DEMAND(message->msg_iov->iov_len > LOSABLE); /* else a close might lose it, though complete */
    return operation ? end_if_refused(operation, real.tagged.sendmsg(endpoint, message, flags))
                     : -FI_EAGAIN;
}

static ssize_t receive_plain(struct fid_ep *endpoint, void *buffer, size_t bytes, void *descriptor,
                             fi_addr_t source, void *context)
{
    operation_t *operation = admit(FI_RECV, &(struct iovec){buffer, bytes}, descriptor, context);

    return operation ? end_if_refused(operation, real.plain.recv(endpoint, buffer, bytes, NULL,
                                                                 source, context))
                     : -FI_EAGAIN;
}

static ssize_t receive_tagged(struct fid_ep *endpoint, void *buffer, size_t bytes, void *descriptor,
                              fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    operation_t *operation = admit(FI_RECV, &(struct iovec){buffer, bytes}, descriptor, context);

    DEMAND(tag >> TAG_BITS == 0);
    return operation ? end_if_refused(operation, real.tagged.recv(endpoint, buffer, bytes, NULL,
                                                                  source, tag, ignore, context))
                     : -FI_EAGAIN;
}

static void complete(const void *context)
{
    operation_t *operation = operations;

    while (operation->context != context)
        DEMAND(++operation < operations + SENDS + RECEIVES);
    end_operation(operation);
}

static ssize_t read_reversed(struct fid_cq *queue, void *buffer, size_t most)
{
    struct fi_cq_msg_entry entries[SENDS + RECEIVES];
    ssize_t count =
        real.queue.read(queue, entries, most < SENDS + RECEIVES ? most : SENDS + RECEIVES);

    for (ssize_t i = 0; i < count; i++) {
        complete(entries[i].op_context);
        ((struct fi_cq_msg_entry *)buffer)[count - 1 - i] = entries[i];
    }
    return count;
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    ssize_t count = real.queue.readerr(queue, entry, flags);

    if (count == 1)
        complete(entry->op_context);
    return count;
}

/* ---- Opening and closing ---- */

static int close_endpoint(struct fid *fid)
{
    for (int i = 0; i < SENDS + RECEIVES; i++)
        if (operations[i].context)
            end_operation(&operations[i]);
    return real.endpoint_fid.close(fid);
}

static int close_domain(struct fid *fid)
{
    for (int i = 0; i < REGIONS; i++)
        DEMAND(!regions[i].live);
    DEMAND(real.domain_fid.close(fid) == 0);
    return 0;
}

#define WRAP(table, name) (real.name = ours.name = *(table), (table) = &ours.name)

static const char *tcp_name(void)
{
    return FI_VERSION_LT(fi_version(), FI_VERSION(1, 18)) ? "net" : "tcp";
}

static struct fi_info *without_demands(const struct fi_info *info)
{
    struct fi_info *plain = fi_dupinfo(info);

    DEMAND(plain);
    free(plain->fabric_attr->prov_name);
    plain->fabric_attr->prov_name = strdup(tcp_name());
    plain->domain_attr->mr_mode = 0;
    return plain;
}

/* An operation that is not checked here is NULL, so that it cannot be used unnoticed. */
static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    if (info->ep_attr->type != FI_EP_RDM) /* the TCP provider makes one for each connection */
        return real.domain.endpoint(domain, info, endpoint, context);

    struct fi_info *plain = without_demands(info);
    DEMAND(real.domain.endpoint(domain, plain, endpoint, context) == 0);
    fi_freeinfo(plain);
    WRAP((*endpoint)->fid.ops, endpoint_fid)->close = close_endpoint;
    *WRAP((*endpoint)->msg, plain) =
        (struct fi_ops_msg){sizeof ours.plain, .recv = receive_plain, .sendmsg = send_plain};
    *WRAP((*endpoint)->tagged, tagged) =
        (struct fi_ops_tagged){sizeof ours.tagged, .recv = receive_tagged, .sendmsg = send_tagged};
    return 0;
}

/* It has no descriptor to wait on. */
static int open_queue(struct fid_domain *domain, struct fi_cq_attr *wanted, struct fid_cq **queue,
                      void *context)
{
    if (wanted->wait_obj != FI_WAIT_NONE)
        return -FI_ENOSYS;
    DEMAND(wanted->format == FI_CQ_FORMAT_MSG);
    DEMAND(real.domain.cq_open(domain, wanted, queue, context) == 0);
    WRAP((*queue)->ops, queue)->read = read_reversed;
    ours.queue.readerr = read_error;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    static struct fi_ops_mr registration = {sizeof registration, .reg = make_region};
    struct fi_info *plain = without_demands(info);

    DEMAND(real.fabric.domain(fabric, plain, domain, context) == 0);
    fi_freeinfo(plain);
    WRAP((*domain)->fid.ops, domain_fid)->close = close_domain;
    WRAP((*domain)->ops, domain)->endpoint = open_endpoint;
    ours.domain.cq_open = open_queue;
    (*domain)->mr = &registration;
    return 0;
}

static int open_fabric(struct fi_fabric_attr *wanted, struct fid_fabric **fabric, void *context)
{
    struct fi_fabric_attr plain = *wanted;

    plain.prov_name = (char *)tcp_name();
    DEMAND(fi_fabric(&plain, fabric, context) == 0);
    WRAP((*fabric)->ops, fabric)->domain = open_domain;
    return 0;
}

static void add_demands(struct fi_info *info)
{
    free(info->fabric_attr->prov_name);
    info->fabric_attr->prov_name = NULL; /* libfabric fills it in */
    info->mode = FI_CONTEXT2;
    info->domain_attr->mr_mode = MR_MODE;
    info->ep_attr->max_msg_size = LONGEST;
    info->ep_attr->mem_tag_format = (UINT64_C(1) << TAG_BITS) - 1;
    info->tx_attr->inject_size = INJECTED;
    info->tx_attr->iov_limit = 1;
    info->tx_attr->size = SENDS;
    info->rx_attr->size = RECEIVES;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **list)
{
    if (flags != 0 || !hints || !(hints->mode & FI_CONTEXT2) ||
        (hints->domain_attr->mr_mode & MR_MODE) != MR_MODE || hints->fabric_attr->prov_name)
        return -FI_ENODATA;
    DEMAND(hints->tx_attr->msg_order & hints->rx_attr->msg_order & FI_ORDER_SAS);

    struct fi_info *plain = without_demands(hints);
    int result = fi_getinfo(version, node, service, 0, plain, list);

    fi_freeinfo(plain);
    for (struct fi_info **link = list, *info; result == 0 && (info = *link);) {
        if (strcmp(info->fabric_attr->prov_name, tcp_name()) == 0) {
            add_demands(info);
            link = &info->next;
        } else {
            *link = info->next;
            info->next = NULL;
            fi_freeinfo(info);
        }
    }
    return result;
}

struct fi_provider *fi_prov_ini(void)
{
    static struct fi_provider strict = {.version = FI_VERSION(1, 0),
                                        .fi_version =
                                            FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                        .name = "strict",
                                        .getinfo = get_info,
                                        .fabric = open_fabric};

    return &strict;
}
