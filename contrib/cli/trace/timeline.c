/* Writes the recorders as Chrome's trace events, which Perfetto opens. There may be millions, so
 * they go out one by one. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "trace.h"

/* Slices of one track must not overlap, as calls in flight do, so a ring is dealt onto rows. */
enum { ROWS_REUSED = 64 };

typedef struct {
    FILE *out;
    int64_t origin;
    int last_track; /* processes and rows take their ids from one series */
    const char *separator;
} timeline_t;

typedef struct {
    int track;
    int64_t busy_until;
} timeline_row_t;

static void emit(timeline_t *timeline, json_t *event)
{
    fputs(timeline->separator, timeline->out);
    json_dumpf(event, timeline->out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    timeline->separator = ",\n";
}

static void emit_name(timeline_t *timeline, const char *what, const dump_t *dump, int track,
                      const char *name)
{
    emit(timeline, json_pack("{ss ss si si s{ss}}", "ph", "M", "name", what, "pid",
                             dump->process->index + 1, "tid", track, "args", "name", name));
}

static void emit_entry(timeline_t *timeline, const dump_t *dump, const trace_entry_t *entry,
                       int track)
{
    json_t *arguments =
        json_pack("{sI ss ss}", "number", (json_int_t)entry->number, "call", entry->form->text,
                  "status", tutti_status_name((tutti_status_t)entry->status));

    if (entry->is_message) {
        json_object_set_new(arguments, "peer", json_integer(entry->peer));
        json_object_set_new(arguments, "tag",
                            entry->tag < 0 ? json_string("Tutti's own") : json_integer(entry->tag));
    }
    emit(timeline, json_pack("{ss ss si si sf sf so}", "ph", "X", "name",
                             entry->form->aspects[ASPECT_CALL], "pid", dump->process->index + 1,
                             "tid", track, "ts", (double)(entry->start - timeline->origin) / 1e3,
                             "dur", (double)entry->duration / 1e3, "args", arguments));
}

static void emit_ring(timeline_t *timeline, const dump_t *dump, const ring_t *ring,
                      const char *what)
{
    timeline_row_t rows[ROWS_REUSED + 1] = {0};

    FOR_EACH (entry, ring->entries, ring->length) {
        timeline_row_t *row = rows;

        while (row < rows + ROWS_REUSED && row->track && row->busy_until >= entry->start)
            row++;
        if (!row->track || row == rows + ROWS_REUSED) {
            row->track = ++timeline->last_track;
            emit_name(timeline, "thread_name", dump, row->track,
                      phrase("%s, rank %d: %s", dump->name, dump->rank, what));
        }
        row->busy_until = entry->start + entry->duration;
        emit_entry(timeline, dump, entry, row->track);
    }
}

static int64_t earliest_start(const ring_t *ring, int64_t earliest)
{
    FOR_EACH (entry, ring->entries, ring->length)
        earliest = MIN(earliest, entry->start);
    return earliest;
}

static void emit_folder(FILE *out, const folder_t *folder)
{
    timeline_t timeline = {out, INT64_MAX, (int)folder->process_count, ""};

    FOR_EACH (dump, folder->dumps, folder->dump_count)
        timeline.origin =
            earliest_start(&dump->calls, earliest_start(&dump->messages, timeline.origin));
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n", out);
    FOR_EACH (dump, folder->dumps, folder->dump_count) {
        if (dump == (dump->process->world ?: dump->process->dumps))
            emit_name(&timeline, "process_name", dump, dump->process->index + 1,
                      phrase("rank %d (%s)", dump->rank, process_text(dump)));
        emit_ring(&timeline, dump, &dump->calls, "collectives");
        emit_ring(&timeline, dump, &dump->messages, "messages");
    }
    fputs("\n]}\n", out);
}

bool timeline_write(const folder_t *folder, const char *path)
{
    FILE *out = fopen(path, "we");

    if (out) {
        emit_folder(out, folder);

        bool written = !ferror(out);
        if (fclose(out) == 0 && written)
            return true;
    }
    fprintf(stderr, "tutti trace: cannot write \"%s\": %s\n", printable(path), strerror(errno));
    return false;
}
