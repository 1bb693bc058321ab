/* 1.17.1 frees these infos itself, and so may a patched 1.17.0, which no version number shows. So
 * each is given a `nic`, whose close tells us that fi_freeinfo has had it. */
#include "leaked_infos.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef struct tracked_info {
    struct fid_nic nic; /* first: its close is given this */
    struct fi_info *info;
    LIST_ENTRY(tracked_info) link;
} tracked_info_t;

/* The domain whose endpoint this thread is opening. Any other model would allocate at first use. */
static _Thread_local domain_hook_t *opening __attribute__((tls_model("initial-exec")));

bool leaks_infos(const struct fi_info *info)
{
    return strcmp(info->fabric_attr->prov_name, "net") == 0;
}

static int untrack(struct fid *nic)
{
    LIST_REMOVE((tracked_info_t *)nic, link);
    free(nic);
    return 0;
}

static void track(domain_hook_t *hook, struct fi_info *info)
{
    static struct fi_ops operations = {sizeof operations, .close = untrack};
    tracked_info_t *tracked = info->nic ? NULL : calloc(1, sizeof *tracked);

    if (!tracked)
        return;
    tracked->nic.fid.ops = &operations;
    tracked->info = info;
    info->nic = &tracked->nic;
    LIST_INSERT_HEAD(&hook->infos, tracked, link);
}

/* Both hooks track an info only after the provider has made its own copy of it. */
static int open_listener(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **listener,
                         void *context)
{
    int result = ((fabric_hook_t *)fabric->ops)->real->passive_ep(fabric, info, listener, context);

    if (opening)
        track(opening, info);
    return result;
}

/* Besides ours, the provider opens an endpoint for each connection. One that it accepts has the
 * request as its handle. */
static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    domain_hook_t *hook = (domain_hook_t *)domain->ops;

    opening = info->ep_attr->type == FI_EP_RDM ? hook : NULL;

    int result = hook->real->endpoint(domain, info, endpoint, context);
    opening = NULL;
    if (info->ep_attr->type == FI_EP_MSG && info->handle)
        track(hook, info);
    return result;
}

void leaked_infos_hook_fabric(fabric_hook_t *hook, struct fid_fabric *fabric)
{
    *hook = (fabric_hook_t){.real = fabric->ops};
    memcpy(&hook->table, fabric->ops, MIN(fabric->ops->size, sizeof hook->table));
    hook->table.passive_ep = open_listener;
    fabric->ops = &hook->table;
}

void leaked_infos_hook_domain(domain_hook_t *hook, struct fid_domain *domain)
{
    *hook = (domain_hook_t){.real = domain->ops};
    memcpy(&hook->table, domain->ops, MIN(domain->ops->size, sizeof hook->table));
    hook->table.endpoint = open_endpoint;
    domain->ops = &hook->table;
}

void leaked_infos_free(domain_hook_t *hook)
{
    while (!LIST_EMPTY(&hook->infos))
        fi_freeinfo(LIST_FIRST(&hook->infos)->info);
}
