/* The strict provider's regions, transfers and completions. */
#include "strict.h"

enum { SCRIBBLE = 0xA5, LOSABLE = 128 };

/* ---- Regions ---- */

static atomic_bool *liveness_of(const strict_region_t *region)
{
    return &region->domain->live[region - region->domain->regions];
}

static int close_region(struct fid *fid)
{
    strict_region_t *region = (strict_region_t *)fid;

    DEMAND(*liveness_of(region) && region->users == 0);
    if (region->queue)
        region->queue->regions--;
    region->domain->objects--;
    *liveness_of(region) = false;
    return 0;
}

/* There are too few for a caller that keeps those of finished transfers. */
static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    strict_region_t *region = (strict_region_t *)fid;

    DEMAND(endpoint->fclass == FI_CLASS_EP && flags == 0 && !region->queue);
    region->queue = ((strict_endpoint_t *)endpoint)->queue;
    DEMAND(region->queue->domain == region->domain);
    DEMAND(++region->queue->regions <= ENDPOINT_REGIONS);
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    DEMAND(command == FI_ENABLE && !argument && ((strict_region_t *)fid)->queue);
    ((strict_region_t *)fid)->enabled = true;
    return 0;
}

static int make_region(struct fid *fid, const void *start, size_t bytes, uint64_t access,
                       uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made,
                       void *context)
{
    static struct fi_ops table = {sizeof table, close_region, bind_region,
                                  .control = enable_region};
    strict_domain_t *domain = (strict_domain_t *)fid;
    size_t index = 0;

    (void)key;
    DEMAND(bytes > 0 && offset == 0 && flags == 0);
    while (atomic_exchange(&domain->live[index], true))
        DEMAND(++index < DOMAIN_REGIONS);
    domain->objects++;

    strict_region_t *region = &domain->regions[index];
    *region = (strict_region_t){
        {{FI_CLASS_MR, context, &table}, region, 0}, domain, .start = start, bytes, access};
    *made = &region->fid;
    return 0;
}

struct fi_ops_mr strict_registration = {sizeof strict_registration, .reg = make_region};

/* ---- Threads. The flags order nothing, so that they hide no race from a sanitizer. ---- */

static atomic_bool *flag_of(strict_queue_t *queue)
{
    return queue->domain->threading == FI_THREAD_DOMAIN ? &queue->domain->busy : &queue->busy;
}

static void enter(strict_queue_t *queue)
{
    bool another_thread_is_inside =
        atomic_exchange_explicit(flag_of(queue), true, memory_order_relaxed);

    DEMAND(!another_thread_is_inside && queue->real);
}

static ssize_t leave(strict_queue_t *queue, ssize_t result)
{
    atomic_store_explicit(flag_of(queue), false, memory_order_relaxed);
    return result;
}

/* ---- Transfers ---- */

/* NULL now and then, for no reason. A caller that meets a full queue has not kept a slot for this
 * operation, and could wait in a circle with others: too rarely for a test to rely on that. */
static strict_operation_t *admit(strict_queue_t *queue, uint64_t access, const struct iovec *part,
                                 strict_region_t *region, void *context)
{
    strict_operation_t *all = queue->operations, *first = access == FI_SEND ? all : all + SENDS;
    strict_operation_t *vacant = NULL;
    const char *start = part->iov_base;

    enter(queue);
    DEMAND(part->iov_len <= LONGEST);
    if (region || queue->domain->wants_regions) {
        DEMAND(region && *liveness_of(region) && region->enabled && (region->access & access));
        DEMAND(region->queue == queue);
        DEMAND(start >= region->start && start + part->iov_len <= region->start + region->bytes);
    }
    for (int i = 0; i < SENDS + RECEIVES; i++)
        DEMAND(all[i].context != context);
    for (int i = 0; i < (access == FI_SEND ? SENDS : RECEIVES); i++)
        vacant = first[i].context ? vacant : &first[i];
    DEMAND(vacant);
    if (++queue->attempts % 7 == 0)
        return NULL;
    *vacant = (strict_operation_t){memset(context, SCRIBBLE, sizeof(struct fi_context2)), region};
    if (region)
        region->users++;
    return vacant;
}

static void end_operation(strict_operation_t *operation)
{
    const unsigned char *context = (const unsigned char *)operation->context;

    for (size_t i = 0; i < sizeof *operation->context; i++)
        DEMAND(context[i] == SCRIBBLE);
    if (operation->region)
        operation->region->users--;
    operation->context = NULL;
}

void drop_operations(strict_queue_t *queue)
{
    enter(queue);
    for (int i = 0; i < SENDS + RECEIVES; i++)
        if (queue->operations[i].context)
            end_operation(&queue->operations[i]);
    leave(queue, 0);
}

/* Follows each admit. */
static ssize_t conclude(const strict_endpoint_t *endpoint, strict_operation_t *operation,
                        ssize_t result)
{
    if (operation && result != 0)
        end_operation(operation);
    return leave(endpoint->queue, result);
}

static strict_operation_t *admit_send(const strict_endpoint_t *endpoint, const struct iovec *parts,
                                      void **descriptors, size_t count, void *context,
                                      uint64_t flags)
{
    DEMAND(count == 1 && descriptors);
    DEMAND(!(flags & FI_INJECT) || parts->iov_len <= INJECTED);
    DEMAND(flags & FI_TRANSMIT_COMPLETE); /* else a close might lose it */
    return admit(endpoint->queue, FI_SEND, parts, descriptors[0], context);
}

/* ofi_rxm says FI_EAGAIN where it cannot register more buffers. */
static ssize_t fail_send(strict_queue_t *queue, void *context, const char *fault)
{
    if (strcmp(fault, "lock") == 0)
        errno = ENOMEM;
    if (strcmp(fault, "lock") == 0 || queue->failed)
        return -FI_EAGAIN;
    queue->failed = context;
    return 0;
}

static ssize_t send_plain(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    const strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_operation_t *operation = admit_send(endpoint, message->msg_iov, message->desc,
                                               message->iov_count, message->context, flags);
    struct fi_msg plain = *message;
    const char *fault = getenv("STRICT_FAULT");

    if (operation && fault)
        return conclude(endpoint, operation, fail_send(endpoint->queue, plain.context, fault));
    plain.desc = NULL;
    return conclude(endpoint, operation,
                    operation ? fi_sendmsg(endpoint->real, &plain, flags) : -FI_EAGAIN);
}

static ssize_t send_tagged(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    const strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_operation_t *operation = admit_send(endpoint, message->msg_iov, message->desc,
                                               message->iov_count, message->context, flags);
    struct fi_msg_tagged plain = *message;

    plain.desc = NULL;
    DEMAND(message->tag >> TAG_BITS == 0);
    DEMAND(message->msg_iov->iov_len > LOSABLE); /* else a close might lose it, though complete */
    return conclude(endpoint, operation,
                    operation ? fi_tsendmsg(endpoint->real, &plain, flags) : -FI_EAGAIN);
}

static ssize_t receive_plain(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor,
                             fi_addr_t source, void *context)
{
    const strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_operation_t *operation =
        admit(endpoint->queue, FI_RECV, &(struct iovec){buffer, bytes}, descriptor, context);

    return conclude(endpoint, operation,
                    operation ? fi_recv(endpoint->real, buffer, bytes, NULL, source, context)
                              : -FI_EAGAIN);
}

static ssize_t receive_tagged(struct fid_ep *fid, void *buffer, size_t bytes, void *descriptor,
                              fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    const strict_endpoint_t *endpoint = (strict_endpoint_t *)fid;
    strict_operation_t *operation =
        admit(endpoint->queue, FI_RECV, &(struct iovec){buffer, bytes}, descriptor, context);

    DEMAND(tag >> TAG_BITS == 0);
    return conclude(
        endpoint, operation,
        operation ? fi_trecv(endpoint->real, buffer, bytes, NULL, source, tag, ignore, context)
                  : -FI_EAGAIN);
}

struct fi_ops_msg strict_messages = {sizeof strict_messages, .recv = receive_plain,
                                     .sendmsg = send_plain};
struct fi_ops_tagged strict_tagged_messages = {sizeof strict_tagged_messages,
                                               .recv = receive_tagged, .sendmsg = send_tagged};

/* ---- Completions ---- */

static void complete(strict_queue_t *queue, const void *context)
{
    strict_operation_t *operation = queue->operations;

    while (operation->context != context)
        DEMAND(++operation < queue->operations + SENDS + RECEIVES);
    end_operation(operation);
}

static ssize_t read_reversed(struct fid_cq *fid, void *buffer, size_t most)
{
    strict_queue_t *queue = (strict_queue_t *)fid;
    struct fi_cq_msg_entry entries[SENDS + RECEIVES];

    enter(queue);
    if (queue->failed)
        return leave(queue, -FI_EAVAIL);

    ssize_t count =
        fi_cq_read(queue->real, entries, most < SENDS + RECEIVES ? most : SENDS + RECEIVES);
    for (ssize_t i = 0; i < count; i++) {
        complete(queue, entries[i].op_context);
        ((struct fi_cq_msg_entry *)buffer)[count - 1 - i] = entries[i];
    }
    return leave(queue, count);
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    strict_queue_t *queue = (strict_queue_t *)fid;

    enter(queue);

    ssize_t count = queue->failed ? 1 : fi_cq_readerr(queue->real, entry, flags);
    if (queue->failed) {
        char *rest;

        entry->op_context = queue->failed;
        entry->err = (int)strtol(getenv("STRICT_FAULT") ?: "", &rest, 10);
        entry->prov_errno = (int)strtol(rest + 1, NULL, 10);
        queue->failed = NULL;
    }
    if (count == 1)
        complete(queue, entry->op_context);
    return leave(queue, count);
}

static const char *word_error(struct fid_cq *fid, int error, const void *data, char *text,
                              size_t bytes)
{
    (void)fid, (void)data;
    snprintf(text, bytes, "strict status %d", error);
    return text;
}

struct fi_ops_cq strict_completions = {sizeof strict_completions, .read = read_reversed,
                                       .readerr = read_error, .strerror = word_error};
