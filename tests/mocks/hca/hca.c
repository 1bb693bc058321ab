/* Built once for each NAME and SCORE. */
#include "hca.h"

#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef NAME
#define NAME "hca1"
#define SCORE 50
#endif

static const tutti_tl_t *shm;

static long number_in(const char *variable)
{
    return strtol(getenv(variable) ?: "0", NULL, 10);
}

static bool is_listed(const char *variable, const char *name)
{
    return getenv(variable) && tutti_filter_allows(getenv(variable), name);
}

static tutti_status_t hca_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                               void **context)
{
    tutti_tl_params_t anywhere = *params;

    if (params->rdma &&
        (is_listed("HCA_REFUSES", NAME) || is_listed("HCA_REFUSES", params->rdma->name)))
        return tutti_fail(TUTTI_ERR_CONFIG, "it was built without verbs");

    hca_t *hca = calloc(1, sizeof *hca + (size_t)params->peers * sizeof *hca->peers);
    if (!hca)
        abort();
    *hca = (hca_t){
        .own.island = number_in("HCA_ISLAND"), (void *)(hca + 1), .peer_count = params->peers};
    snprintf(hca->own.port, sizeof hca->own.port, "%s", params->rdma ? params->rdma->name : "");
    anywhere.host = 0;
    if (shm->open(&anywhere, traits, &hca->shm) != TUTTI_OK)
        abort();
    traits->latency_ns = params->rdma ? 1000 : 1000000;
    *context = hca;
    return TUTTI_OK;
}

static size_t hca_address(void *context, void *address)
{
    const hca_t *hca = context;

    memcpy(address, &hca->own, sizeof hca->own);
    return sizeof hca->own + shm->address(hca->shm, (char *)address + sizeof hca->own);
}

static tutti_status_t hca_connect(void *context, const tutti_tl_address_t *addresses,
                                  int64_t deadline, uint64_t *domain)
{
    hca_t *hca = context;
    tutti_tl_address_t inner[hca->peer_count];

    for (int peer = 0; peer < hca->peer_count; peer++) {
        inner[peer] = addresses[peer];
        if (inner[peer].length > 0) {
            memcpy(&hca->peers[peer], inner[peer].bytes, sizeof hca->own);
            inner[peer].bytes = (const char *)inner[peer].bytes + sizeof hca->own;
            inner[peer].length -= sizeof hca->own;
        }
    }

    tutti_status_t status = shm->connect(hca->shm, inner, deadline, domain);
    *domain = 1 + (uint64_t)number_in("HCA_FABRIC");
    return status;
}

static void hca_close(void *context, int64_t deadline)
{
    shm->close(((hca_t *)context)->shm, deadline);
    free(context);
    tutti_set_error("a request was cancelled"); /* as UCX's are */
}

static void hca_send(void *context, tutti_transfer_t *transfer)
{
    const hca_t *hca = context;
    const hca_place_t *peer = &hca->peers[transfer->peer];

    if (peer->island != hca->own.island)
        transfer->status = TUTTI_OK;
    else if ((getenv("HCA_RAILS") && strcmp(peer->port, hca->own.port) != 0) ||
             is_listed("HCA_UNPLUGGED", hca->own.port))
        transfer->status = tutti_fail(TUTTI_ERR_PEER_LOST, "no route to %s", peer->port);
    else
        shm->send(hca->shm, transfer);
}

static void hca_recv(void *context, tutti_transfer_t *transfer)
{
    shm->recv(((hca_t *)context)->shm, transfer);
}

static int hca_probe(void *context, uint64_t tag)
{
    return shm->probe(((hca_t *)context)->shm, tag);
}

static bool hca_progress(void *context, bool idle)
{
    hca_t *hca = context;

    if (!hca->stalled_until && number_in("HCA_STALLS")) {
        poll(NULL, 0, (int)number_in("HCA_STALLS"));
        hca->stalled_until = tutti_now() + 100000000;
    }
    return tutti_now() >= hca->stalled_until && shm->progress(hca->shm, idle);
}

static int hca_arm(void *context)
{
    return shm->arm(((hca_t *)context)->shm);
}

static tutti_status_t hca_devices(const char *interfaces, char *names, size_t bytes)
{
    (void)interfaces;
    snprintf(names, bytes, "lo");
    return TUTTI_OK;
}

/* Networks are opened on it, but no channel. */
static bool hca_cancel(void *context, tutti_transfer_t *transfer)
{
    (void)context, (void)transfer;
    abort();
}

__attribute__((constructor)) static void find_shm(void)
{
    void *module = dlopen(BUILD_DIR "/modules/.libs/tl_shm.so", RTLD_NOW);

    if (!module)
        abort();
    shm = *(const tutti_tl_t *const *)dlsym(module, "tutti_module");
}

static const tutti_tl_t hca_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, NAME, SCORE, "made-up RDMA")},
    .open = hca_open,
    .address = hca_address,
    .connect = hca_connect,
    .close = hca_close,
    .send = hca_send,
    .recv = hca_recv,
    .probe = hca_probe,
    .progress = hca_progress,
    .arm = hca_arm,
    .devices = hca_devices,
    .cancel = hca_cancel,
    .drives_rdma = true,
};

TUTTI_RDMA_MODULE(&hca_tl.component);
