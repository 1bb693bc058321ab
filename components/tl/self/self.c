/* tl/self: messages from a rank to itself. A send ends at once, straight into its receive if that
 * is posted, and otherwise into a buffer. */
#include <tutti/tl.h>

#include <stdlib.h>

typedef struct {
    int index;
    tutti_matcher_t *matcher;
} self_t;

static tutti_status_t self_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                void **context)
{
    self_t *self = malloc(sizeof *self);
    tutti_matcher_t *matcher = tutti_matcher_create(params->peers);

    if (!self || !matcher) {
        free(self);
        tutti_matcher_destroy(matcher);
        return tutti_fail_errno(ENOMEM, "tl/self cannot keep track of messages");
    }
    *self = (self_t){params->self, matcher};
    traits->slot_bytes = (size_t)1 << 20;
    traits->depth = 1;
    traits->message_ns = 20;
    traits->byte_ns = 0.05;
    *context = self;
    return TUTTI_OK;
}

/* Nobody needs it, but an empty address would say that the transport did not start. */
static size_t self_address(void *context, void *address)
{
    (void)context;
    *(char *)address = 0;
    return 1;
}

static tutti_status_t self_connect(void *context, const tutti_tl_address_t *addresses,
                                   int64_t deadline, uint64_t *domain)
{
    (void)addresses;
    (void)deadline;
    *domain = (uint64_t)((self_t *)context)->index + 1;
    return TUTTI_OK;
}

static void self_close(void *context, int64_t deadline)
{
    (void)deadline;
    tutti_matcher_destroy(((self_t *)context)->matcher);
    free(context);
}

static void self_send(void *context, tutti_transfer_t *transfer)
{
    self_t *self = context;

    transfer->status = TUTTI_OK;
    if (!tutti_matcher_deliver(self->matcher, self->index, transfer->tag, transfer->bytes,
                               transfer->buffer, transfer->bytes))
        transfer->status =
            tutti_fail_errno(ENOMEM, "cannot hold %zu bytes until their receive", transfer->bytes);
}

static void self_recv(void *context, tutti_transfer_t *transfer)
{
    tutti_matcher_recv(((self_t *)context)->matcher, transfer);
}

static int self_probe(void *context, uint64_t tag)
{
    return tutti_matcher_probe(((self_t *)context)->matcher, tag);
}

static bool self_progress(void *context, bool idle)
{
    (void)context;
    (void)idle;
    return false;
}

static const tutti_tl_t self_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "self", 100,
                                  "messages from a rank to itself")},
    .open = self_open,
    .address = self_address,
    .connect = self_connect,
    .close = self_close,
    .send = self_send,
    .recv = self_recv,
    .probe = self_probe,
    .progress = self_progress,
};

TUTTI_MODULE(&self_tl.component);
