/* The collectives that reduce. All ranks have the same op, type and counts. */
#include <inttypes.h>

#include "../errors.h"
#include "../forward.h"
#include "../ops.h"
#include "../teams.h"
#include "collective.h"

static int prepare(collective_t *collective)
{
    side_t *from = collective->from.form ? &collective->from : &collective->to;

    if (from->staging)
        TRY(side_pack(from, ALL_BLOCKS));
    collective->descriptor.src = (const void *)from->start;
    collective->descriptor.dst = (void *)collective->to.start;
    return MPI_SUCCESS;
}

/* Of the rank's operands and of its result, in elements. */
typedef struct {
    int64_t inputs, outputs;
    bool has_offset; /* its result is the fold of others than the first operands */
} lengths_t;

static int read_counts(collective_t *collective, size_t units, lengths_t *lengths)
{
    const communicator_t *communicator = collective->communicator;
    const call_t *call = collective->call;
    int position = collective->form->from.counts;

    if (!call->words[position])
        return errors_raise(call, abi.error.count, "the array of counts is NULL");
    *lengths = (lengths_t){0, call_entry(call, position, communicator->rank), false};
    for (int rank = 0; rank < communicator->size; rank++) {
        int64_t count = call_entry(call, position, rank);

        if (rank == communicator->rank)
            lengths->has_offset = lengths->inputs > 0;
        if (count < 0 || __builtin_add_overflow(lengths->inputs, count, &lengths->inputs))
            return errors_raise(call, abi.error.count, "the count %" PRId64 " is %s", count,
                                count < 0 ? "negative" : "too large");
        communicator->arrays[rank] = (size_t)count * units;
    }
    collective->descriptor.src_counts = communicator->arrays;
    collective->descriptor.count = 0;
    return MPI_SUCCESS;
}

static int open_sides(collective_t *collective, const layout_t *layout, const fold_t *fold)
{
    const communicator_t *communicator = collective->communicator;
    const call_t *call = collective->call;
    const form_t *form = collective->form;
    int64_t count = call_count(call, form->from.count);
    lengths_t lengths = {count, count, form->from.has_several && communicator->rank > 0};
    word_t src = call->words[form->from.buffer], dst = call->words[form->to.buffer];
    bool receives = collective_has_side(collective, &form->to);
    bool in_place = receives && src == abi.in_place;

    collective->descriptor.count = (size_t)count * fold->units;
    if (form->from.counts)
        TRY(read_counts(collective, fold->units, &lengths));
    if (form->collective == TUTTI_EXSCAN && communicator->rank == 0)
        receives = false;
    if (!in_place || !receives || form->from.has_several)
        TRY(side_open_even(
            &collective->from, call, &form->from, in_place ? dst : src, lengths.inputs,
            form->from.has_several && !form->from.counts ? communicator->size : 1, layout));
    if (receives)
        TRY(side_open_even(&collective->to, call, &form->to, dst, lengths.outputs, 1, layout));

    /* In place, MPI leaves the rank's block at the buffer's start, and Tutti where it was. */
    if (in_place && lengths.has_offset)
        collective->to.start = 0;
    if (fold->pads) {
        collective->from.pads = collective->to.pads = true;
        collective->from.start = collective->to.start = 0;
    }
    return MPI_SUCCESS;
}

/* Where ranks differ in the type, and so in whether they pass the call on, this names them. */
static int meet_on_team(const collective_t *collective)
{
    tutti_call_t barrier = {.size = sizeof barrier, .collective = TUTTI_BARRIER};
    tutti_status_t status = teams_call_uncounted(
        collective->communicator, "a reduction of a type that is left to MPI", &barrier);

    return status == TUTTI_OK
               ? MPI_SUCCESS
               : errors_raise_failure(collective->communicator,
                                      call_handle(collective->call, collective->form->comm),
                                      status);
}

int reductions_serve(collective_t *collective)
{
    call_t *call = collective->call;
    layout_t derived;
    const layout_t *layout =
        datatype_layout(call_handle(call, collective->form->from.type), &derived);
    fold_t fold;
    fold_choice_t choice =
        layout ? ops_choose(collective->communicator, call, layout, &fold) : LEFT_TO_MPI_TO_REFUSE;

    if (choice == LEFT_TO_MPI)
        TRY(meet_on_team(collective));
    if (choice == LEFT_TO_MPI || choice == LEFT_TO_MPI_TO_REFUSE)
        return pass_on(call);
    if (choice == FOLD_OUT_OF_MEMORY)
        return collective_fail_alone(collective, abi.error.no_memory);
    TRY(open_sides(collective, layout, &fold));
    collective->descriptor.dtype = fold.dtype;
    collective->descriptor.op = fold.op;
    collective->prepare = prepare;
    return collective_run(collective, layout, fold.pads ? (size_t)layout->extent : layout->size);
}
