/* The list of the teams' files, and tutti_trace_write. */
#include "health/trace_files.h"

#include <limits.h>
#include <stdio.h>
#include <tutti/spelling.h>

#include "base/clock.h"
#include "base/fork.h"
#include "health/recorder/dump.h"

/* One death fails every team, and each failure would write them all. */
#define WRITE_ALL_AGAIN_AFTER (200 * MILLISECOND)

enum { MOST_TRACED_AT_EXIT = 100 };

static LIST_HEAD(, trace_file) files;
static _Atomic int traced_at_exit; /* teams so far */

static void forget_in_child(void)
{
    LIST_INIT(&files);
    traced_at_exit = 0;
}

FORK_HOOK(files, FORK_CONTROL, .in_child = forget_in_child)

char *trace_files_folder(const char *given)
{
    static char latest[PATH_MAX], path[PATH_MAX];

    if (!given)
        return NULL;
    control_lock();
    if (strcmp(given, latest) != 0) {
        snprintf(latest, sizeof latest, "%s", given);
        tutti_path_absolute(given, path, sizeof path);
    }

    char *folder = strdup(path);
    control_unlock();
    return folder;
}

bool trace_files_have_room(void)
{
    return traced_at_exit < MOST_TRACED_AT_EXIT;
}

void trace_files_add(trace_file_t *file)
{
    traced_at_exit += file->folder && file->traces_exit;
    LIST_INSERT_HEAD(&files, file, link);
}

void trace_files_remove(trace_file_t *file)
{
    LIST_REMOVE(file, link);
}

static tutti_status_t write_to(const trace_file_t *file, const char *folder, const char *occasion)
{
    const team_failure_t *failure = file->failure;
    const peers_t *peers = failure->peers;
    const contact_t *contact = &peers->ranks[peers->rank].contact;
    dump_subject_t subject = {
        .recorder = &failure->own->recorder,
        .name = peers->name,
        .team = peers->team,
        .job = file->job,
        .rank = peers->rank,
        .size = peers->size,
        .process = contact->process,
        .pid = contact->pid,
        .host = contact->host,
        .awaited = status_is_stalled(failure->own) ? failure->own->stall.peer : -1,
        .status = failure->verdict.status,
        .error = has_failed(failure) ? failure->verdict.text : NULL,
        .occasion = occasion,
    };

    return dump_write(folder, &subject);
}

/* From 1, and UINT64_MAX while a request is running. */
static uint64_t count_settled_records(const trace_file_t *file)
{
    const recorder_t *recorder = &file->failure->own->recorder;

    return recorder_is_idle(recorder) ? recorder->calls.ended + recorder->messages.ended + 1
                                      : UINT64_MAX;
}

static bool update(trace_file_t *file, const char *folder, const char *occasion)
{
    file->is_written = true;
    file->records = count_settled_records(file);
    if (write_to(file, folder, occasion) == TUTTI_OK)
        return true;
    log_warn_once("%s", tutti_last_error());
    return false;
}

/* A team that has failed keeps the file of that moment, and an idle one the file that it has. */
static bool is_stale(const trace_file_t *file)
{
    uint64_t records = count_settled_records(file);

    return file->is_attached && !(has_failed(file->failure) && file->is_written) &&
           (records == UINT64_MAX || records != file->records);
}

void trace_files_write(trace_file_t *file, const char *occasion)
{
    static int64_t all_written_at;

    if (!file->folder || !update(file, file->folder, occasion) ||
        tutti_now() - all_written_at < WRITE_ALL_AGAIN_AFTER)
        return;
    for (trace_file_t *other = LIST_FIRST(&files); other; other = LIST_NEXT(other, link))
        if (other != file && is_stale(other) && !update(other, file->folder, occasion))
            break;
    all_written_at = tutti_now();
}

/* The file of a failure, or of a stall that has passed, tells more than this one would. */
void trace_files_write_last(trace_file_t *file)
{
    if (file->folder && file->traces_exit && file->is_attached && !file->is_written)
        update(file, file->folder, "exit");
}

void trace_files_write_at_exit(void)
{
    if (traced_at_exit == 0 || !control_lock_at_exit())
        return;
    for (trace_file_t *file = LIST_FIRST(&files); file; file = LIST_NEXT(file, link))
        trace_files_write_last(file);
    control_unlock();
}

tutti_status_t tutti_trace_write(const char *folder)
{
    char expanded[PATH_MAX];

    if (folder && tutti_path_expand(folder, expanded, sizeof expanded) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    control_lock();
    tutti_status_t status = LIST_EMPTY(&files)
                                ? tutti_fail(TUTTI_ERR_STATE, "%s: this process has no team",
                                             process_term("tutti_trace_write"))
                                : TUTTI_OK;
    for (trace_file_t *file = LIST_FIRST(&files); file && status == TUTTI_OK;
         file = LIST_NEXT(file, link))
        status = folder || file->folder
                     ? write_to(file, folder ? expanded : file->folder, "request")
                     : tutti_fail(TUTTI_ERR_INVALID,
                                  "%s: the folder is %s, and TUTTI_TRACE_DIR is unset",
                                  process_term("tutti_trace_write"), process_term("NULL"));
    control_unlock();
    return status;
}
