/* Tutti's defaults for libfabric's variables, and what it asks of a provider. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <tutti/guard.h>

#include "shortage.h"

#if __has_include(<infiniband/verbs.h>)
#include <infiniband/verbs.h>
#endif

/* Below this, older EFA devices leave their RDMA reads off. It has the structs of 1.17. */
#define API_VERSION FI_VERSION(1, 18)

/* They also hold for an MPI that starts later in the process, so they must not break one. */
static const struct {
    const char *name, *value;
    uint32_t since;
    const char *unless[2]; /* one of these is set */
} presets[] = {
    /* Else a send may complete with its last bytes still in that buffer, where they stay, and the
     * peer waits, until the sender is next polled. */
    {"FI_NET_STAGING_SBUF_SIZE", .value = "0"},
    {"FI_TCP_STAGING_SBUF_SIZE", .value = "0"},
    /* Each domain keeps 1,024 buffers of this size, by default 16 KiB, for unexpected messages. */
    {"FI_TCP_MAX_RX_SIZE", "512", .since = FI_VERSION(1, 20)},
    /* Else, before Linux 5.13, EFA aborts a process that forks. With huge pages it aborts, or does
     * not start, if this is set. */
    {"FI_EFA_FORK_SAFE", "1", .unless = {"FI_EFA_USE_HUGE_PAGE", "RDMAV_HUGEPAGES_SAFE"}},
    /* With shared memory of its own, EFA has no descriptor to sleep on. */
    {"FI_EFA_ENABLE_SHM_TRANSFER", .value = "0"},
};

#ifdef INFINIBAND_VERBS_H
#define VERBS(function) ((__typeof__(&(function)))dlsym(verbs, #function))

/* The entries that a completion queue may have on every device. libfabric does not tell, and would
 * have read its variables by then. A host without this library has no verbs. */
static int longest_queue(void)
{
    void *verbs = dlopen("libibverbs.so.1", RTLD_LAZY);
    struct ibv_device **devices = verbs ? VERBS(ibv_get_device_list)(NULL) : NULL;
    int entries = INT_MAX;

    for (struct ibv_device **device = devices; device && *device; device++) {
        struct ibv_context *context = VERBS(ibv_open_device)(*device);
        struct ibv_device_attr limits;

        if (context && VERBS(ibv_query_device)(context, &limits) == 0)
            entries = MIN(entries, limits.max_cqe);
        if (context)
            VERBS(ibv_close_device)(context);
    }
    if (devices)
        VERBS(ibv_free_device_list)(devices);
    return entries;
}
#else
static int longest_queue(void)
{
    return INT_MAX;
}
#endif

static int number_in(const char *variable, int otherwise)
{
    long number = strtol(getenv(variable) ?: "", NULL, 0);

    return number > 0 && number < 1 << 24 ? (int)number : otherwise;
}

/* ofi_rxm gives each endpoint one completion queue, with room for the sends and receives of this
 * many peers, whatever its table holds. Too few can overrun it, and too many do not open. A later
 * team may be larger than this one, so it is never less than the job, or than libfabric's default.
 */
static bool preset_universe(int peers)
{
    enum { DEFAULT_UNIVERSE = 1024, DEFAULT_DEPTH = 128 };

    if (getenv("FI_UNIVERSE_SIZE"))
        return true;

    int job = tutti_job_size(), wanted = MAX(MAX(peers, job), DEFAULT_UNIVERSE);
    int fitting = longest_queue() / (number_in("FI_OFI_RXM_MSG_TX_SIZE", DEFAULT_DEPTH) +
                                     number_in("FI_OFI_RXM_MSG_RX_SIZE", DEFAULT_DEPTH));
    char value[16];

    snprintf(value, sizeof value, "%d", MAX(MIN(wanted, fitting), 1));
    return tutti_guard_preset("FI_UNIVERSE_SIZE", value);
}

tutti_status_t library_preset(int peers)
{
    tutti_status_t status = shortage_check(FABRIC_DESCRIPTORS + ENDPOINT_DESCRIPTORS);

    if (status != TUTTI_OK)
        return status;

    bool done = preset_universe(peers);
    for (size_t i = 0; done && i < sizeof presets / sizeof *presets; i++) {
        const char *const *unless = presets[i].unless;

        if (fi_version() >= presets[i].since &&
            !(unless[0] && (getenv(unless[0]) || getenv(unless[1]))))
            done = tutti_guard_preset(presets[i].name, presets[i].value);
    }
    return done ? TUTTI_OK : tutti_fail_errno(ENOMEM, "tl/ofi cannot start");
}

tutti_status_t library_offers(enum fi_threading threading, bool registers, struct fi_info **offers)
{
    struct fi_info *hints = fi_allocinfo();

    *offers = NULL;
    if (!hints)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot start");
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = threading;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode = (registers ? FI_MR_LOCAL : 0) | FI_MR_ENDPOINT | FI_MR_PROV_KEY |
                                  FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;

    errno = 0;
    int result = fi_getinfo(MIN(API_VERSION, fi_version()), NULL, NULL, 0, hints, offers),
        shortage = result ? shortage_in_errno() : 0;

    fi_freeinfo(hints);
    if (shortage != 0)
        return tutti_fail_errno(-shortage, "libfabric cannot list its providers");
    if (result != 0 && result != -FI_ENODATA)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libfabric cannot list its providers: %s",
                          fi_strerror(-result));
    return TUTTI_OK;
}
