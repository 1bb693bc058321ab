/* Turns the transports' scores, and this host's RDMA ports, into a list of attempts. */
#include "transport/order.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>

static bool drives_rdma(const component_t *component)
{
    return ((const tutti_tl_t *)component->descriptor)->drives_rdma;
}

static bool any_drives_rdma(const component_t *list, int count)
{
    for (int i = 0; i < count; i++)
        if (drives_rdma(&list[i]))
            return true;
    return false;
}

static bool has_own_score(const component_t *component)
{
    return component->score == component->descriptor->score;
}

/* Without RDMA, such a transport comes after all RDMA. It comes after all the rest too, since it is
 * not private there, except where the user has scored either of the two. */
static int score_without_rdma(const component_t *component, const component_t *list, int count)
{
    int score = component->score;

    for (int i = 0; i < count; i++)
        if (drives_rdma(&list[i]) || (has_own_score(component) && has_own_score(&list[i])))
            score = MIN(score, list[i].score);
    return score;
}

static bool add_attempt(transport_order_t *order, attempt_t attempt)
{
    if (!array_push(&order->attempts, attempt))
        return false;

    attempt_t *at = &order->attempts.items[order->attempts.count - 1];
    for (; at != order->attempts.items && at[-1].precedence < attempt.precedence; at--)
        *at = at[-1];
    *at = attempt;
    return true;
}

static bool add_attempts(transport_order_t *order, const component_t *list, int count)
{
    bool added = true;

    order->attempts.count = 0;
    for (const component_t *at = list; at != list + count; at++) {
        if (!drives_rdma(at) || order->ports.usable.count > 0)
            added &= add_attempt(order, (attempt_t){at, drives_rdma(at), 2 * at->score + 1});
        if (drives_rdma(at) && at->named)
            added &=
                add_attempt(order, (attempt_t){at, false, 2 * score_without_rdma(at, list, count)});
    }
    return added;
}

tutti_status_t transport_order_list(transport_order_t *order, bool on_demand)
{
    const core_settings_t *core = setup_core(order->setup);
    const component_t *list;
    int count;
    bool unloaded = false;

    TRY(setup_components(order->setup, TUTTI_KIND_TL, false, &list, &count));
    if (!order->ports_listed && (on_demand || any_drives_rdma(list, count))) {
        order->ports_listed = true;
        TRY(rdma_ports_list(core->rdma_devices, &order->ports));
    }

    bool has_ports = order->ports.usable.count > 0;
    if (on_demand)
        TRY(has_ports ? setup_components(order->setup, TUTTI_KIND_TL, true, &list, &count)
                      : setup_transports_without_rdma(order->setup, &list, &count, &unloaded));

    bool has_driver = unloaded || any_drives_rdma(list, count);
    if (has_driver ? !has_ports : has_ports && !core->tls)
        snprintf(order->no_rdma, sizeof order->no_rdma, "%s",
                 has_ports ? "no transport that drives it is available; see `tutti info`"
                           : order->ports.absence);
    return add_attempts(order, list, count) ? TUTTI_OK : out_of_memory();
}

void transport_order_free(transport_order_t *order)
{
    free(order->attempts.items);
    rdma_ports_free(&order->ports);
}

void transport_order_pass_over(transport_order_t *order, const char *name)
{
    size_t used = strlen(order->no_rdma);

    tutti_log(TUTTI_LOG_INFO, "tl/%s does not take RDMA: %s", name, tutti_last_error());
    if (order->ports.usable.count > 0)
        snprintf(order->no_rdma + used, sizeof order->no_rdma - used, "%stl/%s: %.400s",
                 used ? "; " : "", name, tutti_last_error());
}

void transport_order_warn(const transport_order_t *order, const char *name, bool aloud)
{
    static atomic_bool warned; /* each team may number the ranks in the reason anew */
    bool is_open = false;

    for (size_t i = 0; i < order->attempts.count; i++) {
        const component_t *component = order->attempts.items[i].component;

        is_open |= drives_rdma(component) && strcmp(component->descriptor->name, name) == 0;
    }
    if (*order->no_rdma && !atomic_exchange(&warned, true) && aloud)
        tutti_log(TUTTI_LOG_WARN,
                  "this host takes tl/%s without RDMA (%s)%s; TUTTI_RDMA_DEVICES chooses the "
                  "ports, and ^all says that none is wanted",
                  name, order->no_rdma,
                  is_open ? ", so that it admits anyone and encrypts nothing" : "");
}

void transport_order_explain(const transport_order_t *order)
{
    char error[ERROR_TEXT_MAX];
    const component_t *list;
    int count;

    if (*order->no_rdma)
        tutti_set_error("%s; RDMA was passed over (%s)", tutti_last_error(), order->no_rdma);
    snprintf(error, sizeof error, "%s", tutti_last_error());
    if (setup_components(order->setup, TUTTI_KIND_TL, true, &list, &count) != TUTTI_OK)
        count = 0;
    tutti_set_error("%s", error);
    for (int i = 0, told = 0; i < count; i++)
        if (drives_rdma(&list[i]) && !list[i].named)
            tutti_set_error(told++
                                ? "%s; so does tl/%s"
                                : "%s; without RDMA tl/%s runs only if TUTTI_TLS names it, since "
                                  "over TCP it admits anyone and encrypts nothing",
                            tutti_last_error(), list[i].descriptor->name);
}
