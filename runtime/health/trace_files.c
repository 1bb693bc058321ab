/* What `tutti trace` reads: the recorders' files, and the answer to a visitor of a live process. */
#include <jansson.h>
#include <limits.h>
#include <tutti/spelling.h>

#include "base/fork.h"
#include "health/dump.h"
#include "health/ward.h"

/* One death fails every team, and each failure would write them all. */
#define DUMP_AGAIN_AFTER (200 * MILLISECOND)

/* A visitor is answered once all the teams that it found have taken their census. */
static struct {
    ARRAY(link_id_t) lines;
    json_t *teams;
    int censuses;
} visit;

static void forget_in_child(void)
{
    visit.lines.count = 0;
}

FORK_HOOK(trace, FORK_CONTROL, .in_child = forget_in_child)

/* From 1, and UINT64_MAX while a request is running. */
static uint64_t count_settled_records(const health_t *health)
{
    const recorder_t *recorder = &health->recorder;

    return recorder->calls.started == recorder->calls.ended &&
                   recorder->messages.started == recorder->messages.ended
               ? recorder->calls.ended + recorder->messages.ended + 1
               : UINT64_MAX;
}

static tutti_status_t write_one(health_t *health, const char *folder, const char *occasion)
{
    const health_params_t *params = &health->params;
    const contact_t *contact = &health->peers[params->rank].contact;
    const stall_t *stall = &health->stall;
    bool stalled =
        stall->polled_at > 0 && (stall->number == 0 || stall->number > health->recorder.finished);

    return dump_write(folder, &(dump_subject_t){
                                  .recorder = &health->recorder,
                                  .name = health->name,
                                  .team = params->team,
                                  .job = health_job(health),
                                  .rank = params->rank,
                                  .size = params->size,
                                  .process = contact->process,
                                  .pid = contact->pid,
                                  .host = contact->host,
                                  .awaited = stalled ? stall->peer : -1,
                                  .status = health->verdict.status,
                                  .error = health->verdict.status ? health->verdict.text : NULL,
                                  .occasion = occasion,
                              });
}

static bool dump_one(health_t *health, const char *folder, const char *occasion)
{
    health->dumped_at = tutti_now();
    health->dumped_records = count_settled_records(health);
    wards_visited++;
    if (write_one(health, folder, occasion) == TUTTI_OK)
        return true;
    log_warn_once("%s", tutti_last_error());
    return false;
}

/* A team that has failed keeps the file of that moment, and an idle one the file that it has. */
static bool is_file_stale(const health_t *health)
{
    uint64_t records = count_settled_records(health);

    return health->on_failure && (health->verdict.status == TUTTI_OK || health->dumped_at == 0) &&
           (records == UINT64_MAX || records != health->dumped_records);
}

void trace_dump(health_t *health, const char *occasion)
{
    static int64_t swept_at;

    if (!health->trace_dir || !dump_one(health, health->trace_dir, occasion) ||
        tutti_now() - swept_at < DUMP_AGAIN_AFTER)
        return;
    for (health_t *ward = LIST_FIRST(&wards); ward; ward = LIST_NEXT(ward, link))
        if (ward != health && is_file_stale(ward) && !dump_one(ward, health->trace_dir, occasion))
            break;
    swept_at = tutti_now();
}

tutti_status_t tutti_trace_write(const char *folder)
{
    char expanded[PATH_MAX];

    if (folder && tutti_path_expand(folder, expanded, sizeof expanded) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    folder = folder ? expanded : NULL;
    control_lock();
    tutti_status_t status =
        LIST_EMPTY(&wards)
            ? tutti_fail(TUTTI_ERR_STATE, "tutti_trace_write: this process has no team")
            : TUTTI_OK;
    for (health_t *ward = LIST_FIRST(&wards); ward && status == TUTTI_OK;
         ward = LIST_NEXT(ward, link))
        status = folder || ward->trace_dir
                     ? write_one(ward, folder ? folder : ward->trace_dir, "request")
                     : tutti_fail(TUTTI_ERR_INVALID, "tutti_trace_write: the folder is NULL, and "
                                                     "TUTTI_TRACE_DIR is unset");
    control_unlock();
    return status;
}

static const char *state_of(const peer_t *peer, const report_t *report)
{
    if (peer->fate != FATE_PRESENT)
        return peer->was_lost ? "dead" : "left";
    if (report->question.serial == 0)
        return "silent";
    return report->waits_in >= 0                ? "waiting"
           : report->started > report->finished ? "running"
                                                : "outside";
}

static json_t *describe_rank(const peer_t *peer, int rank, const report_t *report)
{
    json_t *entry =
        json_pack("{si si so ss sI ss?}", "rank", rank, "pid", peer->contact.pid, "host",
                  dump_text(peer->contact.host), "state", state_of(peer, report), "call",
                  (json_int_t)report->started, "collective",
                  report->started ? tutti_collective_name(report->latest.collective) : NULL);

    if (strcmp(state_of(peer, report), "waiting") == 0)
        json_object_update_new(entry, json_pack("{ss si sf}", "waits_in",
                                                tutti_collective_name(report->waits_in),
                                                "waits_for", report->waits_for, "waited_s",
                                                (double)report->waited / SECOND));
    return entry;
}

static void answer_visitors(void)
{
    json_t *document = json_pack("{so}", "teams", visit.teams);
    char *text = json_dumps(document, JSON_COMPACT);

    for (size_t i = 0; i < visit.lines.count; i++)
        control_answer_trace_client(visit.lines.items[i],
                                    text ? text : "{\"error\": \"out of memory\"}");
    free(text);
    json_decref(document);
    free(visit.lines.items);
    memset(&visit, 0, sizeof visit);
}

void trace_visit(link_id_t line)
{
    if (!array_push(&visit.lines, line) || visit.lines.count > 1)
        return;
    visit.teams = json_array();
    visit.censuses = 0;
    for (health_t *ward = LIST_FIRST(&wards); ward; ward = LIST_NEXT(ward, link)) {
        if (ward->on_failure) {
            visit.censuses++;
            census_request(ward, FOR_VISITOR, NULL);
        }
    }
    if (visit.censuses == 0)
        answer_visitors();
}

void trace_census_done(const health_t *health, const report_t *reports)
{
    if (!(health->census.purposes & FOR_VISITOR))
        return;
    if (reports) {
        json_t *ranks = json_array();

        for (int rank = 0; rank < health->params.size; rank++)
            json_array_append_new(ranks, describe_rank(&health->peers[rank], rank, &reports[rank]));
        json_array_insert_new(
            visit.teams, 0,
            json_pack("{so si si so so}", "name", dump_text(health->name), "size",
                      health->params.size, "rank", health->params.rank, "error",
                      health->verdict.status ? dump_text(health->verdict.text) : json_null(),
                      "ranks", ranks));
    }
    if (--visit.censuses == 0)
        answer_visitors();
}
