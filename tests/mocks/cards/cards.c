/* Two transports that behave like networks, and carry their bytes in tl/shm's FIFOs. tl/wire
 * reaches host memory only. tl/card also reaches the CUDA stand-in's, as an RDMA card would: with
 * no device work, and with no regard for what the device's queues have yet to do. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <tutti/tl.h>

#include "harness/build_directory.h"
#include "mocks/device/controls.h"

/* A transfer of device memory, and the one of host memory that carries it. */
typedef struct bounce {
    tutti_transfer_t inner, *outer;
    bool receives;
    void *context;
    LIST_ENTRY(bounce) link;
    char bytes[];
} bounce_t;

static const tutti_tl_t *shm;
static tutti_tl_t wire, card;
static LIST_HEAD(, bounce) bounces; /* the tests drive all their teams from one thread */

static const stand_in_t *stand_in(void)
{
    static const stand_in_t *controls;
    void *driver = controls ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);

    return driver ? controls = dlsym(driver, STAND_IN_SYMBOL) : controls;
}

static tutti_status_t open_wire(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                void **context)
{
    tutti_tl_params_t anywhere = *params;

    anywhere.host = 0;

    tutti_status_t status = shm->open(&anywhere, traits, context);
    traits->depth = TUTTI_TL_MAX_DEPTH;
    return status;
}

static tutti_status_t open_card(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                                void **context)
{
    traits->memories = 1U << TUTTI_MEMORY_CUDA;
    return open_wire(params, traits, context);
}

static bool end_bounces(const void *context, bool closed)
{
    bool ended = false;

    for (bounce_t *bounce = LIST_FIRST(&bounces), *next; bounce; bounce = next) {
        next = LIST_NEXT(bounce, link);
        if (bounce->context != context || (!closed && bounce->inner.status == TUTTI_IN_PROGRESS))
            continue;
        if (!closed) {
            if (bounce->receives && bounce->inner.status == TUTTI_OK && bounce->inner.received > 0)
                stand_in()->transfer(bounce->outer->buffer, bounce->bytes, bounce->inner.received);
            bounce->outer->received = bounce->inner.received;
            bounce->outer->status = bounce->inner.status;
        }
        LIST_REMOVE(bounce, link);
        free(bounce);
        ended = true;
    }
    return ended;
}

static void post(void *context, tutti_transfer_t *transfer, bool receives)
{
    void (*start)(void *, tutti_transfer_t *) = receives ? shm->recv : shm->send;
    bool on_device = transfer->bytes > 0 && transfer->memory == TUTTI_MEMORY_CUDA;

    if (!on_device) {
        start(context, transfer);
        return;
    }

    bounce_t *bounce = malloc(sizeof *bounce + transfer->bytes);
    if (!bounce) {
        transfer->status = tutti_fail(TUTTI_ERR_NO_MEMORY, "tl/card is out of memory");
        return;
    }
    *bounce = (bounce_t){*transfer, transfer, receives, context, {0}};
    bounce->inner.buffer = bounce->bytes;
    if (!receives)
        stand_in()->transfer(bounce->bytes, transfer->buffer, transfer->bytes);
    transfer->status = TUTTI_IN_PROGRESS;
    LIST_INSERT_HEAD(&bounces, bounce, link);
    start(context, &bounce->inner);
}

static void send_by_card(void *context, tutti_transfer_t *transfer)
{
    post(context, transfer, false);
}

static void recv_by_card(void *context, tutti_transfer_t *transfer)
{
    post(context, transfer, true);
}

static bool progress_card(void *context, bool idle)
{
    bool moved = shm->progress(context, idle);

    return end_bounces(context, false) || moved;
}

static void close_card(void *context, int64_t deadline)
{
    shm->close(context, deadline);
    end_bounces(context, true);
}

__attribute__((constructor)) static void derive(void)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/modules/.libs/tl_shm.so", build_directory());

    void *module = dlopen(path, RTLD_NOW);
    const tutti_tl_t *const *descriptors = module ? dlsym(module, "tutti_module") : NULL;

    if (!descriptors)
        abort();
    shm = descriptors[0];
    wire = *shm;
    wire.component.name = "wire";
    wire.component.score = 20;
    wire.open = open_wire;
    wire.lending = (tutti_tl_lending_t){0};
    card = wire;
    card.component.name = "card";
    card.open = open_card;
    card.send = send_by_card;
    card.recv = recv_by_card;
    card.progress = progress_card;
    card.close = close_card;
}

TUTTI_MODULE(&wire.component, &card.component);
