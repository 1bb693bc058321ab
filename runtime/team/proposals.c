/* Each rank proposes its best attempt, and the best of those is everyone's. */
#include "team/proposals.h"

#include <stdio.h>

static bool stands_for(const proposal_t *proposal, const attempt_t *attempt)
{
    return proposal->rdma == attempt->rdma &&
           strncmp(proposal->name, attempt->component->descriptor->name, PROPOSAL_NAME_BYTES - 1) ==
               0;
}

static bool was_tried(const proposals_t *proposals, const attempt_t *attempt)
{
    for (int i = 0; i < proposals->tried_count; i++)
        if (stands_for(&proposals->tried[i], attempt))
            return true;
    return false;
}

static tutti_status_t gather_best(proposals_t *proposals, const bootstrap_group_t *group,
                                  proposal_t *best)
{
    proposal_t mine = {0}, *all;
    tutti_status_t status = transport_order_list(&proposals->order, proposals->on_demand);

    for (size_t i = 0; i < proposals->order.attempts.count && mine.precedence == 0; i++) {
        const attempt_t *attempt = &proposals->order.attempts.items[i];

        if (!was_tried(proposals, attempt)) {
            mine = (proposal_t){attempt->precedence, attempt->rdma, ""};
            snprintf(mine.name, sizeof mine.name, "%s", attempt->component->descriptor->name);
        }
    }
    TRY(group_gather_after(group, status, &mine, sizeof mine, &all));
    *best = all[0];
    for (int rank = 1; rank < group->size; rank++)
        if (all[rank].precedence > best->precedence)
            *best = all[rank];
    free(all);
    return TUTTI_OK;
}

tutti_status_t proposals_next(proposals_t *proposals, const bootstrap_group_t *group,
                              proposal_t *next, const component_t **component)
{
    *next = (proposal_t){0};
    *component = NULL;
    if (proposals->tried_count == MOST_PROPOSALS)
        return TUTTI_OK;
    TRY(gather_best(proposals, group, next));
    if (next->precedence == 0 && !proposals->on_demand) {
        proposals->on_demand = true;
        TRY(gather_best(proposals, group, next));
    }
    proposals->tried[proposals->tried_count++] = *next;
    for (size_t i = 0; i < proposals->order.attempts.count; i++)
        if (stands_for(next, &proposals->order.attempts.items[i]))
            *component = proposals->order.attempts.items[i].component;
    return TUTTI_OK;
}
