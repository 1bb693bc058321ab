/* Serves a collective or passes it on. That choice must come out alike on all ranks, so it rests
 * only on whether the communicator has a team, and on a reduction's op and type. */
#include "collective.h"

#include "../errors.h"
#include "../forward.h"
#include "../lifecycle.h"
#include "../progress.h"
#include "../teams.h"

/* A rank may loop on collectives that never wait long, until a transfer of MPI's has ended. */
enum { CALLS_FOR_PROGRESS = 256 };

/* Field by field: compilers clear a struct of this size with an instruction that takes 10 ns. */
static void begin_descriptor(tutti_call_t *descriptor, tutti_collective_t collective, int root)
{
    descriptor->size = sizeof *descriptor;
    descriptor->collective = collective;
    descriptor->dtype = TUTTI_UINT8;
    descriptor->op = TUTTI_SUM;
    descriptor->root = root;
    descriptor->tag = 0;
    descriptor->memory = TUTTI_MEMORY_AUTO;
    descriptor->src_counts = descriptor->src_offsets = NULL;
    descriptor->dst_counts = descriptor->dst_offsets = NULL;
    descriptor->stream = NULL;
    descriptor->timeout = 0;
    descriptor->callback = NULL;
    descriptor->context = NULL;
}

static void count_call(communicator_t *communicator)
{
    if (++communicator->calls % CALLS_FOR_PROGRESS == 0)
        progress_once(communicator);
}

/* Many programs take it that a message from before a barrier has arrived after it. MPI does not
 * promise that, but its own barrier takes such messages in. */
static int succeed(communicator_t *communicator, const tutti_call_t *descriptor)
{
    if (descriptor->collective == TUTTI_BARRIER)
        progress_once(communicator);
    return MPI_SUCCESS;
}

int collective_repeat(communicator_t *communicator, const repeat_t *repeat)
{
    count_call(communicator);
    tutti.team_set_next_site(communicator->team, repeat->site);

    tutti_status_t status = tutti.call(communicator->team, &repeat->descriptor);

    return status == TUTTI_OK ? succeed(communicator, &repeat->descriptor)
                              : errors_raise_failure(communicator, communicator->handle, status);
}

static int serve_on_team(call_t *call, communicator_t *communicator, handle_t comm)
{
    collective_t collective;

    if (!communicator->is_described) {
        communicator->is_described = true;
        teams_describe(communicator, comm);
    }
    count_call(communicator);
    collective.call = call;
    collective.form = call->function->form;
    collective.communicator = communicator;
    collective.root = (int)call->words[collective.form->root];
    if ((unsigned)collective.root >= (unsigned)communicator->size)
        return errors_raise(call, abi.error.root, "the root %d is out of range for %d ranks",
                            collective.root, communicator->size);
    side_leave_out(&collective.from);
    side_leave_out(&collective.to);
    begin_descriptor(&collective.descriptor, collective.form->collective, collective.root);
    return collective.form->op ? reductions_serve(&collective) : moves_serve(&collective);
}

int collective_serve(call_t *call)
{
    handle_t comm = call_handle(call, call->function->form->comm);
    communicator_t *communicator;

    if (lifecycle_stage != SERVING)
        return pass_on(call);
    TRY(communicator_find(comm, &communicator));
    if (!communicator)
        return pass_on(call);
    if (!communicator->team && communicator->calls == communicator->next_attempt)
        TRY(teams_consider(communicator, AT_CALL));
    if (communicator->team)
        return serve_on_team(call, communicator, comm);
    communicator->calls++;
    return pass_on(call);
}

/* ---- Running ---- */

static int attempt(collective_t *collective, const tutti_site_t *site, bool stages_both,
                   tutti_status_t *status)
{
    tutti_team_t *team = collective->communicator->team;

    if (stages_both || side_is_scattered(&collective->from))
        TRY(side_stage(&collective->from));
    if (stages_both || side_is_scattered(&collective->to))
        TRY(side_stage(&collective->to));
    TRY(collective->prepare(collective));
    tutti.team_set_next_site(team, site);
    *status = tutti.call(team, &collective->descriptor);
    return *status == TUTTI_OK && collective->to.staging ? side_unpack(&collective->to, ALL_BLOCKS)
                                                         : MPI_SUCCESS;
}

int collective_fail_alone(collective_t *collective, int code)
{
    tutti.team_abort(collective->communicator->team);
    return errors_raise(collective->call, code,
                        code == abi.error.no_memory ? "out of memory"
                                                    : "MPI cannot pack or unpack a buffer");
}

static bool can_be_repeated(const side_t *side)
{
    return !side->staging && !side->bytes && (!side->layout || side->layout->predefined);
}

static void keep_for_repeats(const collective_t *collective, const tutti_site_t *site)
{
    repeat_t *repeat =
        repeat_place(collective->communicator->repeats, collective->call, collective->form);

    if (!can_be_repeated(&collective->from) || !can_be_repeated(&collective->to) ||
        collective->descriptor.src_counts || collective->descriptor.op >= TUTTI_FIRST_USER_OP)
        return;
    repeat->call = *collective->call;
    repeat->site = site;
    repeat->descriptor = collective->descriptor;
}

int collective_run(collective_t *collective, const layout_t *element, size_t element_bytes)
{
    communicator_t *communicator = collective->communicator;
    const tutti_site_t *site = sites_find(&communicator->sites, collective->call,
                                          element ? element->predefined : NULL, element_bytes);
    tutti_status_t status = TUTTI_OK;
    int code = attempt(collective, site, false, &status);

    /* Nothing has been sent. The MPIs bear some overlaps that Tutti does not, and ops on devices.
     */
    if (code == MPI_SUCCESS && (status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED))
        code = attempt(collective, site, true, &status);
    if (code == MPI_SUCCESS && status == TUTTI_OK)
        keep_for_repeats(collective, site);
    side_close(&collective->from);
    side_close(&collective->to);
    if (code != MPI_SUCCESS)
        return collective_fail_alone(collective, code);
    if (status == TUTTI_OK)
        return succeed(communicator, &collective->descriptor);
    return errors_raise_failure(communicator, call_handle(collective->call, collective->form->comm),
                                status);
}
