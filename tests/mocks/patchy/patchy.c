/* A transport that outbids every network, but does not open on end 1 nor connect on end 2. It can
 * carry nothing, so a team that used it would fail. */
#include <tutti/tl.h>

#include <stdlib.h>

static tutti_status_t patchy_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                  void **context)
{
    int *self = params->self == 1 ? NULL : malloc(sizeof *self);

    if (!self)
        return tutti_fail(TUTTI_ERR_SYSTEM, "its card is missing");
    *self = params->self;
    traits->slot_bytes = 4096;
    traits->depth = 1;
    *context = self;
    return TUTTI_OK;
}

static size_t patchy_address(void *context, void *address)
{
    (void)context;
    *(char *)address = 0;
    return 1;
}

static tutti_status_t patchy_connect(void *context, const tutti_tl_address_t *addresses,
                                     int64_t deadline, uint64_t *domain)
{
    (void)addresses, (void)deadline;
    *domain = 1;
    return *(int *)context == 2 ? tutti_fail(TUTTI_ERR_SYSTEM, "its cable is loose") : TUTTI_OK;
}

static void patchy_close(void *context, int64_t deadline)
{
    (void)deadline;
    free(context);
}

static void patchy_refuse(void *context, tutti_transfer_t *transfer)
{
    (void)context;
    transfer->status = tutti_fail(TUTTI_ERR_UNSUPPORTED, "tl/patchy was used");
}

static int patchy_probe(void *context, uint64_t tag)
{
    (void)context, (void)tag;
    return -1;
}

static bool patchy_progress(void *context, bool idle)
{
    (void)context, (void)idle;
    return false;
}

static const tutti_tl_t patchy_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "patchy", 80, "starts on some ranks")},
    .open = patchy_open,
    .address = patchy_address,
    .connect = patchy_connect,
    .close = patchy_close,
    .send = patchy_refuse,
    .recv = patchy_refuse,
    .probe = patchy_probe,
    .progress = patchy_progress,
};

TUTTI_MODULE(&patchy_tl.component);
