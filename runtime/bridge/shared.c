/* Calls on host memory that peers map. The host's station lends it as a device's does its own, and
 * also answers in place: a rank that has read a peer's bytes writes the result back over them,
 * while the lines are in its cache, so that they cross between the cores once and not twice.
 *
 * A peer that may write cannot be stopped, nor waited for. So a call that fails takes those pages
 * out of its reach, and they stay private. */
#include <sys/param.h>

#include "bridge/state.h"

static bool is_shared(const station_t *host, const void *start, size_t bytes,
                      tutti_allocation_t *allocation)
{
    return bytes == 0 ||
           (host->mc->classify(host->mc_context, start, allocation) == TUTTI_OK &&
            allocation->exportable &&
            bytes <= allocation->bytes - ((uintptr_t)start - (uintptr_t)allocation->base) &&
            !host->mc->shared.is_secluded(start, bytes));
}

const passage_t *bridge_find_shared(bridge_t *bridge, const void *src, size_t src_bytes,
                                    const void *dst, size_t dst_bytes)
{
    station_t *host = &bridge->host;
    passage_t *passage = &bridge->shared;

    *passage = (passage_t){host, .memory = TUTTI_MEMORY_HOST};
    return host->mc->shared.allocate &&
                   is_shared(host, src, src_bytes, &passage->allocations[BASE_SRC]) &&
                   is_shared(host, dst, dst_bytes, &passage->allocations[BASE_DST])
               ? passage
               : NULL;
}

/* Buffers that were whole at the start may share a page with those of another team's call. */
static tutti_status_t check_reachable(const bridge_t *bridge, const char *start, size_t bytes)
{
    if (!bridge->host.mc->shared.is_secluded(start, bytes))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ABORTED,
                      "a call on another team failed, and took pages of this one's buffer at %p "
                      "away from the peers",
                      (const void *)start);
}

/* ---- The lender's side ---- */

/* Every answer for a tile has come before the next tile starts. */
tutti_status_t shared_expose(bridge_t *bridge, const loan_t *loan, reference_t *reference)
{
    exposure_t *exposed = &bridge->exposed;
    char *start = (char *)loan->start, *end = start + loan->bytes;

    if (loan->op->flags & OP_ANSWERABLE) {
        if (!exposed->start || exposed->tile != bridge->interpreter->pass)
            *exposed = (exposure_t){start, end, bridge->interpreter->pass};
        exposed->start = MIN(exposed->start, start);
        exposed->end = MAX(exposed->end, end);
        reference->answerable = true;
    }
    return check_reachable(bridge, start, loan->bytes);
}

/* The next operation moves the message to where it is already. */
tutti_status_t shared_take_answer(bridge_t *bridge, const op_t *peek, size_t bytes)
{
    char *answer = interpreter_locate(bridge->interpreter, peek[1].to);

    bridge->interpreter->bases.items[peek->to.base] = answer;
    return check_reachable(bridge, answer, bytes);
}

void shared_withdraw(bridge_t *bridge)
{
    exposure_t exposed = bridge->exposed;

    bridge->exposed.start = NULL;
    if (exposed.start && bridge->host.mc->shared.seclude(
                             exposed.start, (size_t)(exposed.end - exposed.start)) != TUTTI_OK)
        tutti_log(TUTTI_LOG_WARN,
                  "rank %d's peers may yet write to the buffer of a failed call: %s",
                  bridge->params.rank, tutti_last_error());
}

/* ---- The reader's side ---- */

tutti_status_t shared_note_invitation(bridge_t *bridge, int peer, char *mapped)
{
    while (bridge->invitations.count <= (size_t)peer)
        if (!array_push(&bridge->invitations, (invitation_t){0}))
            return out_of_memory();
    bridge->invitations.items[peer] = (invitation_t){.place = mapped};
    return TUTTI_OK;
}

static invitation_t *invitation_from(const bridge_t *bridge, int peer)
{
    invitation_t *all = bridge->invitations.items;

    return (size_t)peer < bridge->invitations.count && all[peer].place ? &all[peer] : NULL;
}

/* One message goes to all its readers, so it is an answer to all of them or to none. */
bool shared_is_invited(const bridge_t *bridge, const op_t *lend)
{
    for (int i = 0; i < lend->count; i++)
        if (!invitation_from(bridge, readers_of(bridge, lend)[i]))
            return false;
    return true;
}

void *shared_answer_with_fold(bridge_t *bridge, const op_t *fold)
{
    const program_t *program = bridge->interpreter->program;
    const op_t *next = fold + 1, *end = program->ops.items + program->ops.count;

    while (next != end && (next->code == OP_RELEASE || next->code == OP_RECLAIM))
        next++;
    if (next == end || next->code != OP_LEND || !same_place(next->from, fold->to) ||
        next->bytes != fold->bytes || next->limit != fold->limit ||
        !shared_is_invited(bridge, next))
        return NULL;

    invitation_t *invitation = invitation_from(bridge, readers_of(bridge, next)[0]);
    invitation->written = true;
    return invitation->place;
}

tutti_status_t shared_answer(bridge_t *bridge, const op_t *lend, size_t bytes)
{
    const char *answer = interpreter_locate(bridge->interpreter, lend->from);

    for (int i = 0; i < lend->count; i++) {
        invitation_t *invitation = invitation_from(bridge, readers_of(bridge, lend)[i]);

        if (!invitation->written)
            TRY(station_copy(&bridge->host, invitation->place, TUTTI_MEMORY_HOST, answer,
                             TUTTI_MEMORY_HOST, bytes));
        invitation->written = true;
    }
    return TUTTI_OK;
}

void shared_drop_invitations(bridge_t *bridge, const op_t *lend)
{
    for (int i = 0; i < lend->count; i++) {
        invitation_t *invitation = invitation_from(bridge, readers_of(bridge, lend)[i]);

        if (invitation)
            invitation->place = NULL;
    }
}
