/* What the strict provider offers. Under its own name that is the TCP provider's list.
 *
 * In a real provider's place it has the devices mock0 to mock2, on loopback, and that one's ways
 * with variables and with FI_MR_LOCAL. As verbs, each device first has an offer that does not open,
 * as a GID's does not on Ethernet. mock1 and mock2 have another such, and mock2 has no good one. */
#include <pthread.h>
#include <rdma/providers/fi_prov.h>

#include "strict.h"

enum { MR_MODE = FI_MR_ENDPOINT | FI_MR_PROV_KEY };

static struct fi_provider strict;

/* A provider reads them once. */
static int fork_safe, huge_pages, shared_memory = 1;
static size_t universe = 1024;

bool is_posing_as(const char *name)
{
    return strncmp(getenv("STRICT_AS") ?: "strict", name, strlen(name)) == 0;
}

bool has_descriptors(void)
{
    return is_posing_as("efa") && !shared_memory;
}

size_t universe_size(void)
{
    return universe;
}

static const char *tcp_name(void)
{
    return FI_VERSION_LT(fi_version(), FI_VERSION(1, 18)) ? "net" : "tcp";
}

static void rename_to(char **name, const char *text)
{
    free(*name);
    *name = text ? strdup(text) : NULL;
}

struct fi_info *without_demands(const struct fi_info *info)
{
    struct fi_info *plain = fi_dupinfo(info);

    DEMAND(plain);
    rename_to(&plain->fabric_attr->prov_name, tcp_name());
    plain->fabric_attr->prov_version = 0;
    plain->domain_attr->mr_mode = 0;
    plain->domain_attr->threading = FI_THREAD_DOMAIN;
    return plain;
}

/* libfabric fills in the provider's name, or adds the layer's. */
static struct fi_info *with_demands(const struct fi_info *plain, const struct fi_info *hints)
{
    struct fi_info *info = fi_dupinfo(plain);

    DEMAND(info);
    rename_to(&info->fabric_attr->prov_name, is_posing_as("verbs") ? "verbs" : NULL);
    info->mode = FI_CONTEXT2;
    info->domain_attr->threading = hints->domain_attr->threading;
    info->domain_attr->mr_mode = MR_MODE | (hints->domain_attr->mr_mode & FI_MR_LOCAL);
    info->ep_attr->max_msg_size = LONGEST;
    info->ep_attr->mem_tag_format = (UINT64_C(1) << TAG_BITS) - 1;
    info->tx_attr->inject_size = INJECTED;
    info->tx_attr->iov_limit = 1;
    info->tx_attr->size = SENDS;
    info->rx_attr->size = RECEIVES;
    return info;
}

static struct fi_info **add_devices(struct fi_info **end, const struct fi_info *plain,
                                    const struct fi_info *hints)
{
    static const struct {
        const char *device, *fabric;
        uint32_t format;
    } offers[] = {
        {"mock0", "broken", FI_SOCKADDR_IB}, {"mock0", "good", FI_SOCKADDR_IN},
        {"mock1", "broken", FI_SOCKADDR_IB}, {"mock1", "broken", FI_SOCKADDR_IN},
        {"mock1", "good", FI_SOCKADDR_IN},   {"mock2", "broken", FI_SOCKADDR_IB},
        {"mock2", "broken", FI_SOCKADDR_IN},
    };

    for (size_t i = 0; i < sizeof offers / sizeof *offers; i++) {
        if (!is_posing_as("verbs") && strcmp(offers[i].fabric, "broken") == 0)
            continue;
        *end = with_demands(plain, hints);
        (*end)->addr_format = offers[i].format;
        rename_to(&(*end)->domain_attr->name, offers[i].device);
        rename_to(&(*end)->fabric_attr->name, offers[i].fabric);
        end = &(*end)->next;
    }
    return end;
}

static bool can_serve(const struct fi_info *hints)
{
    int mr_mode = MR_MODE | (is_posing_as("strict") ? FI_MR_LOCAL : 0);
    enum fi_threading threading = hints->domain_attr->threading;

    return hints->mode & FI_CONTEXT2 && (hints->domain_attr->mr_mode & mr_mode) == mr_mode &&
           (threading == FI_THREAD_DOMAIN ||
            (threading == FI_THREAD_COMPLETION && !getenv("STRICT_SERIAL_DOMAIN")));
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **list)
{
    if (flags != 0 || !hints || hints->fabric_attr->prov_name || !can_serve(hints))
        return -FI_ENODATA;
    DEMAND(hints->tx_attr->msg_order & hints->rx_attr->msg_order & FI_ORDER_SAS);
    /* Else an older device would go without RDMA reads. */
    DEMAND(!is_posing_as("efa") || version >= FI_VERSION(1, 18) || version == fi_version());

    struct fi_info *asked = without_demands(hints), *found = NULL, **end = list;
    int result = fi_getinfo(version, node, service, 0, asked, &found);

    for (const struct fi_info *plain = found; plain; plain = plain->next) {
        if (strcmp(plain->fabric_attr->prov_name, tcp_name()) != 0)
            continue;
        if (is_posing_as("strict"))
            end = &(*end = with_demands(plain, hints))->next;
        else if (plain->addr_format == FI_SOCKADDR_IN && !strcmp(plain->domain_attr->name, "lo"))
            end = add_devices(end, plain, hints);
    }
    fi_freeinfo(asked);
    fi_freeinfo(found);
    return result;
}

/* As on Linux before 5.13. */
static void before_fork(void)
{
    DEMAND(fork_safe);
}

static void start_as_efa(void)
{
    fi_param_define(&strict, "fork_safe", FI_PARAM_BOOL, "as EFA's");
    fi_param_define(&strict, "use_huge_page", FI_PARAM_BOOL, "as EFA's");
    fi_param_define(&strict, "enable_shm_transfer", FI_PARAM_INT, "as EFA's");
    fi_param_get_bool(&strict, "fork_safe", &fork_safe);
    fi_param_get_bool(&strict, "use_huge_page", &huge_pages);
    fi_param_get_int(&strict, "enable_shm_transfer", &shared_memory);
    DEMAND(!fork_safe || !huge_pages);
    pthread_atfork(before_fork, NULL, NULL);
}

/* Of two providers with one name, libfabric takes that with the higher version. */
struct fi_provider *fi_prov_ini(void)
{
    const char *name = getenv("STRICT_AS") ?: "strict", *layer = strchr(name, ';');

    strict = (struct fi_provider){.version = FI_VERSION(9999, 0),
                                  .fi_version = fi_version(),
                                  .name = layer ? layer + 1 : name,
                                  .getinfo = get_info,
                                  .fabric = open_fabric};
    fi_param_get_size_t(NULL, "universe_size", &universe);
    if (is_posing_as("efa"))
        start_as_efa();
    return &strict;
}
