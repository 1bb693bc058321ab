/* Puts a team's health together, and takes the calls of health.h to its parts, under the lock. */
#include <stdarg.h>
#include <stdio.h>

#include "health/announcement.h"
#include "health/control/registry.h"
#include "health/dispatch.h"
#include "health/trace_clients.h"

static void report_verdict(const health_t *health)
{
    const verdict_t *verdict = &health->failure.verdict;

    if (health->on_failure && verdict->status != TUTTI_OK)
        health->on_failure(health->context, verdict->status, verdict->text);
}

static void on_verdict(void *health)
{
    trace_files_write(&((health_t *)health)->trace_file, "failure");
    report_verdict(health);
}

static bool init_parts(health_t *health, const health_params_t *params)
{
    health->own.rank = params->rank;
    health->unreached = -1;
    health->failure = (team_failure_t){&health->peers, &health->own, on_verdict, .context = health};
    health->trace_file = (trace_file_t){&health->failure, params->job ? params->job : params->team,
                                        .folder = trace_files_folder(params->trace_dir),
                                        .traces_exit = params->traces_exit};
    health->diagnosis =
        (diagnosis_t){&health->query, &health->monitor, .trace_file = &health->trace_file};
    return (health->trace_file.folder || !params->trace_dir) &&
           peers_init(&health->peers, params->team, params->name, params->rank, params->size) &&
           recorder_init(&health->own.recorder, params->size, params->trace_length) &&
           view_init(&health->view, &health->peers) &&
           leaving_init(&health->leaving, &health->failure) &&
           query_init(&health->query, &health->leaving) &&
           monitor_init(&health->monitor, &health->query, params->stall_warning);
}

static void destroy(health_t *health)
{
    monitor_free(&health->monitor);
    query_free(&health->query);
    leaving_free(&health->leaving);
    view_free(&health->view);
    recorder_free(&health->own.recorder);
    peers_free(&health->peers);
    free(health->trace_file.folder);
    free(health);
}

tutti_status_t health_open(const health_params_t *params, health_t **opened, contact_t *contact)
{
    health_t *health = calloc(1, sizeof *health);

    *opened = NULL;
    if (!health)
        return out_of_memory();

    tutti_status_t status =
        init_parts(health, params) ? control_hold(&dispatch_handlers) : out_of_memory();
    if (status != TUTTI_OK) {
        destroy(health);
        return status;
    }
    control_lock();
    registry_add(&health->peers);
    trace_files_add(&health->trace_file);
    status = control_contact(&params->candidates, params->ports, params->link_timeout, contact);
    health->peers.ranks[params->rank].contact = *contact;
    control_unlock();
    *opened = health;
    return status;
}

static tutti_status_t await_neighbour(health_t *health, int rank, int64_t deadline)
{
    peers_t *peers = &health->peers;
    const rank_info_t *peer = &peers->ranks[rank];

    while (!peer->watched && peer->state == PEER_PRESENT && health->unreached < 0 &&
           tutti_now() < deadline) {
        TRY(peers_check_shortage(peers));
        TRY(shrink_wait(deadline));
    }
    if (peer->watched)
        return TUTTI_OK;
    if (shrink_is_running() && tutti_now() >= deadline)
        return shrink_wait(deadline);
    if (health->unreached >= 0)
        rank = health->unreached;

    tutti_status_t status = peer_is_present(peers, rank) ? TUTTI_ERR_TIMEOUT : TUTTI_ERR_PEER_LOST;
    if (health->unreached < 0 && !control_describe_dial(peer->link, &health->tried))
        return tutti_fail(status, "%s does not answer", peer_name(peers, rank).text);
    return tutti_fail(status, "%s does not answer at %s; if it still runs, " DIAL_HINT,
                      peer_name(peers, rank).text, health->tried.text);
}

void health_set_contacts(health_t *health, const contact_t *contacts)
{
    control_lock();
    FOR_EACH_RANK (&health->peers, rank)
        health->peers.ranks[rank].contact = contacts[rank];
    control_unlock();
}

unsigned health_reached_at(health_t *health)
{
    const peers_t *peers = &health->peers;
    unsigned reached = 0;

    control_lock();
    FOR_EACH_NEIGHBOUR (peers, rank) {
        address_t address = control_local_address(peers->ranks[rank].its_link);
        int index = candidates_find(&peers->ranks[peers->rank].contact.remote, &address);

        reached |= index >= 0 ? 1U << index : 0;
    }
    control_unlock();
    return reached;
}

tutti_status_t health_link(health_t *health, const contact_t *contacts, int64_t deadline)
{
    peers_t *peers = &health->peers;
    tutti_status_t status = TUTTI_OK;

    health_set_contacts(health, contacts);
    control_lock();
    health->is_linked = true;
    FOR_EACH_NEIGHBOUR (peers, rank) {
        link_id_t link = peers->ranks[rank].link = peer_dial(peers, rank);

        control_pin(link, 1);
        peer_send(peers, link, rank, HEALTH_WATCH, NULL, 0);
    }
    FOR_EACH_NEIGHBOUR (peers, rank)
        if (status == TUTTI_OK)
            status = await_neighbour(health, rank, deadline);
    control_unlock();
    return status;
}

tutti_status_t health_describe(health_t *health, const wording_t *wording, const int *global_ranks,
                               bool announces)
{
    peers_t *peers = &health->peers;
    size_t bytes = (size_t)peers->size * sizeof *global_ranks;
    int *copy = global_ranks ? malloc(bytes) : NULL;

    if (global_ranks && !copy)
        return out_of_memory();
    control_lock();
    free(peers->global_ranks);
    peers->global_ranks = copy ? memcpy(copy, global_ranks, bytes) : NULL;
    peers->wording = *wording;
    peers->announcing = announces ? &health->own.recorder : NULL;
    if (announces)
        control_hasten();
    control_unlock();
    return TUTTI_OK;
}

void health_attach(health_t *health, failure_fn on_failure, void *context)
{
    control_lock();
    if (!on_failure)
        trace_files_write_last(&health->trace_file);
    health->on_failure = on_failure;
    health->context = context;
    health->trace_file.is_attached = on_failure != NULL;
    health->was_attached |= on_failure != NULL;
    report_verdict(health);
    control_unlock();
}

void health_abandon(health_t *health, bool after_error)
{
    control_lock();
    health->skips_comparison = true;
    if (after_error && health->peers.announcing)
        announce_own_failure(0);
    control_unlock();
}

tutti_status_t health_close(health_t *health)
{
    if (!health)
        return TUTTI_OK;
    control_lock();
    view_announce_history(&health->view);

    tutti_status_t status =
        leaving_disconnect(&health->leaving, health->was_attached && !health->skips_comparison &&
                                                 !shrink_is_running());
    registry_remove(&health->peers);
    view_keep_history(&health->view);
    trace_files_remove(&health->trace_file);
    trace_clients_add_team(&health->query, false);
    FOR_EACH_NEIGHBOUR (&health->peers, rank)
        control_pin(health->peers.ranks[rank].link, -1);
    control_unlock();
    control_release();
    destroy(health);
    return status;
}

recorder_t *health_recorder(health_t *health)
{
    return &health->own.recorder;
}

uint64_t health_job(const health_t *health)
{
    return health->trace_file.job;
}

bool health_is_futile(void *context, int rank)
{
    health_t *health = context;

    control_lock();
    bool futile = has_failed(&health->failure) || !peer_is_present(&health->peers, rank) ||
                  shrink_is_running() ||
                  (rank != health->peers.rank && monitor_is_stopped(&health->monitor, rank));
    control_unlock();
    return futile;
}

/* ---- What the engine has seen ---- */

void health_stalled(health_t *health, const stall_t *stall)
{
    control_lock();
    monitor_stalled(&health->monitor, stall);
    control_unlock();
}

void health_diagnose(health_t *health, const stall_t *stall, char *text, size_t bytes)
{
    control_lock();
    diagnosis_await(&health->diagnosis, stall, text, bytes);
    control_unlock();
}

void health_timed_out(health_t *health, const stall_t *stall, int64_t timeout)
{
    control_lock();
    status_note_stall(&health->own, stall);
    health->diagnosis.timeout = timeout;
    query_request(&health->query, FOR_TIMEOUT, stall);
    control_unlock();
}

void health_met_other_call(health_t *health, const stall_t *stall)
{
    control_lock();
    monitor_met_other_call(&health->monitor, stall);
    control_unlock();
}

void health_met_bad_message(health_t *health, const stall_t *stall, uint64_t number,
                            const char *reason)
{
    control_lock();
    health->skips_comparison = true;
    monitor_met_bad_message(&health->monitor, stall, number, reason);
    control_unlock();
}

void health_transfer_failed(health_t *health, const stall_t *stall, tutti_status_t status,
                            const char *reason)
{
    control_lock();
    monitor_transfer_failed(&health->monitor, stall, status, reason);
    control_unlock();
}

void health_fail(health_t *health, const stall_t *stall, tutti_status_t status, const char *format,
                 ...)
{
    char text[ERROR_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    control_lock();
    health->skips_comparison = true;

    verdict_t verdict = verdict_of(&health->peers, stall, status, "%s", text);
    if (stall)
        verdict_add_call_of(&verdict, &health->peers, health->peers.rank, stall->summary.collective,
                            stall->site);
    failure_declare(&health->failure, verdict);
    control_unlock();
}

void health_needs_all(health_t *health)
{
    control_lock();
    failure_from_losses(&health->failure);
    control_unlock();
}

/* ---- Going on ---- */

void health_abort_shrink(health_t *health, bool aborted)
{
    control_lock();
    health->view.is_aborted = aborted;
    control_wake();
    control_unlock();
}

tutti_status_t health_shrink(health_t *health, const team_factory_t *factory, int64_t deadline)
{
    control_lock();
    health->skips_comparison |= !factory->only_agrees;
    health->view.verdict = factory->only_agrees ? &health->failure.verdict.status : NULL;
    failure_from_losses(&health->failure);

    tutti_status_t status = shrink_run(&health->view, factory, deadline);
    control_unlock();
    return status;
}
