/* The collectives that only move data. They move bytes, since ranks may differ in their types. */
#include <stdio.h>

#include "../errors.h"
#include "collective.h"

static int own_block(const collective_t *collective, const side_form_t *side)
{
    return side->has_several ? collective->communicator->rank : 0;
}

/* An alltoallv can leave the rank's own block out, which saves a copy where that is staged. */
static int pack_source(side_t *from, side_t *to, int rank)
{
    if (!from->staging && !to->staging)
        return MPI_SUCCESS;
    if (!from->bytes || !to->bytes || from->bytes[rank] == 0)
        return side_pack(from, ALL_BLOCKS);
    from->bytes[rank] = to->bytes[rank] = 0;
    return side_pack(from, ALL_BLOCKS) ?: side_move_block(from, to, rank);
}

/* MPI_IN_PLACE stands for the rank's own block of the other side, or in an alltoall for all of it.
 */
static int prepare(collective_t *collective)
{
    const form_t *form = collective->form;
    side_t *from = &collective->from, *to = &collective->to;
    tutti_call_t *descriptor = &collective->descriptor;
    int rank = collective->communicator->rank;
    word_t src = from->start, dst = to->start;

    TRY(pack_source(from, to, rank));
    if (form->collective == TUTTI_BCAST) {
        dst = from->form ? src : dst;
    } else if (!from->form && to->form && form->to.has_several) {
        src = form->from.has_several ? dst : side_block(to, rank);
        from = form->from.has_several ? to : from;
        TRY(side_pack(to, form->from.has_several ? ALL_BLOCKS : rank));
    } else if (!to->form && from->form && form->from.has_several) {
        dst = side_block(from, rank);
    }
    descriptor->src = form->collective == TUTTI_BCAST ? NULL : (const void *)src;
    descriptor->dst = (void *)dst;
    descriptor->count = from->form ? side_bytes(from, own_block(collective, &form->from))
                        : to->form ? side_bytes(to, own_block(collective, &form->to))
                                   : 0;
    descriptor->src_counts = from->bytes;
    descriptor->src_offsets = from->offsets;
    descriptor->dst_counts = to->bytes;
    descriptor->dst_offsets = to->offsets;
    return MPI_SUCCESS;
}

typedef struct {
    char text[80];
} amount_t;

static amount_t amount_of(const side_t *side, size_t bytes)
{
    const layout_t *layout = side->form->types ? NULL : side->layout;
    amount_t amount;

    if (layout && layout->predefined && layout->size > 0)
        snprintf(amount.text, sizeof amount.text, "%zu %s (%zu bytes)", bytes / layout->size,
                 layout->predefined->name, bytes);
    else
        snprintf(amount.text, sizeof amount.text, "%zu bytes", bytes);
    return amount;
}

/* Tutti has one count for both, and so would not see this. It is a mismatch like any other, and the
 * rank's next call must not be taken for this one. */
static int compare_own_block(const collective_t *collective)
{
    const side_t *from = &collective->from, *to = &collective->to;
    size_t sent = side_bytes(from, own_block(collective, from->form));
    size_t received = side_bytes(to, own_block(collective, to->form));

    if (sent == received)
        return MPI_SUCCESS;
    tutti.team_abort(collective->communicator->team);
    return errors_raise(collective->call, abi.error.truncate,
                        "it sends %s, but expects %s from itself", amount_of(from, sent).text,
                        amount_of(to, received).text);
}

static int open_side(collective_t *collective, side_t *side, const side_form_t *form)
{
    const communicator_t *communicator = collective->communicator;
    size_t *arrays = communicator->arrays + (side == &collective->to ? 2 * communicator->size : 0);

    return side_open(side, collective->call, form, form->has_several ? communicator->size : 1,
                     arrays);
}

int moves_serve(collective_t *collective)
{
    const form_t *form = collective->form;
    const word_t *words = collective->call->words;
    bool sends = collective_has_side(collective, &form->from);
    bool receives = collective_has_side(collective, &form->to);

    if (sends && receives && form->to.has_several)
        sends = words[form->from.buffer] != abi.in_place;
    else if (sends && receives)
        receives = form->from.has_several && words[form->to.buffer] != abi.in_place;
    if (sends)
        TRY(open_side(collective, &collective->from, &form->from));
    if (receives)
        TRY(open_side(collective, &collective->to, &form->to));
    if (sends && receives)
        TRY(compare_own_block(collective));

    const layout_t *element = form->to.types ? NULL : collective->from.layout ?: collective->to.layout;

    collective->prepare = prepare;
    return collective_run(collective, element, element ? element->size : 1);
}
