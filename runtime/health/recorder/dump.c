/* The flight recorder's file, as in docs/trace-formats.md. A job repeats a few calls, so each is
 * described once, as a form, and the rings are columns of numbers: quick to write and to read. */
#include "health/recorder/dump.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/report.h"
#include "health/recorder/op_identity.h"

enum { FORMAT_VERSION = 1 };

typedef struct {
    const dump_subject_t *subject;
    timescale_t scale;
    json_t *forms, *form_by_hash;
    uint64_t *counts; /* room for a v form's: those of src, and then of dst */
    shapes_t shapes;  /* room for a call's */
    bool failed;      /* memory ran out */
} dump_writer_t;

/* The newest records of a ring, copied in one go and without gaps. */
typedef struct {
    record_t *records; /* newest first */
    size_t length;
    uint64_t total;
} ring_snapshot_t;

/* ---- Values ---- */

json_t *dump_text(const char *text)
{
    if (!text)
        return json_null();

    json_t *string = json_string(text);
    char *spelled = string ? NULL : malloc(4 * strlen(text) + 1), *at = spelled;
    if (!spelled)
        return string;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        at += snprintf(at, sizeof "\\xff", *byte < 0x80 ? "%c" : "\\x%02x", *byte);
    string = json_stringn(spelled, (size_t)(at - spelled));
    free(spelled);
    return string;
}

/* Many readers keep a number in a double, so what needs all 64 bits is a string. */
static json_t *hexadecimal(uint64_t value)
{
    return json_sprintf("%016" PRIx64, value);
}

static json_t *number(uint64_t value)
{
    return json_integer((json_int_t)value);
}

static void set(dump_writer_t *writer, json_t *object, const char *key, json_t *value)
{
    writer->failed |= json_object_set_new(object, key, value) != 0;
}

static void append(dump_writer_t *writer, json_t *array, json_t *value)
{
    writer->failed |= json_array_append_new(array, value) != 0;
}

/* Adds an empty array, which belongs to the object. */
static json_t *add_array(dump_writer_t *writer, json_t *object, const char *key)
{
    set(writer, object, key, json_array());
    return json_object_get(object, key);
}

/* ---- Forms ---- */

/* `counts` is NULL where there are none, or they are no longer kept. */
static json_t *shape(const dump_subject_t *subject, const summary_t *call, tutti_layout_t layout,
                     const uint64_t *counts, const uint64_t *other_counts)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];
    uint64_t elements = call->count;

    if (!info->uneven) {
        elements *= layout == TUTTI_LAYOUT_PER_RANK ? (uint64_t)subject->size : 1;
    } else if (layout == TUTTI_LAYOUT_OWN ? !info->rooted : info->pairwise_counts) {
        if (!counts)
            return json_null();
        elements = layout == TUTTI_LAYOUT_OWN ? other_counts[subject->rank] : 0;
        for (int peer = 0; layout == TUTTI_LAYOUT_PER_RANK && peer < subject->size; peer++)
            elements += counts[peer];
    }
    return json_pack("[o]", number(elements));
}

static void describe_buffer(dump_writer_t *writer, json_t *form, const summary_t *call, bool output,
                            bool has_counts)
{
    const dump_subject_t *subject = writer->subject;
    const tutti_collective_info_t *info = &collective_info[call->collective];
    tutti_layout_t layout = output || tutti_root_dst_is_source(info) ? info->dst : info->src;
    bool root_only = output ? info->dst_at_root_only : info->src_at_root_only;
    const uint64_t *counts = has_counts ? writer->counts + (output ? subject->size : 0) : NULL;
    const uint64_t *other_counts = writer->counts + (output ? 0 : subject->size);
    json_t *shapes = add_array(writer, form, output ? "output_shapes" : "input_shapes");
    json_t *dtypes = add_array(writer, form, output ? "output_dtypes" : "input_dtypes");

    if (layout == TUTTI_LAYOUT_NONE || (root_only && call->root != subject->rank) ||
        (output && info->exclusive && subject->rank == 0))
        return;
    append(writer, shapes, shape(subject, call, layout, counts, other_counts));
    append(writer, dtypes, json_string(tutti_dtype_name(call->dtype)));
    if (counts && layout == TUTTI_LAYOUT_PER_RANK) {
        json_t *list = add_array(writer, form, output ? "dst_counts" : "src_counts");

        for (int peer = 0; peer < subject->size; peer++)
            append(writer, list, number(counts[peer]));
    }
}

/* Puts the caller's tensors in the place of a buffer. Returns the end of their list. */
static const int64_t *describe_tensors(dump_writer_t *writer, json_t *form, const summary_t *call,
                                       bool output, const int64_t *word)
{
    json_t *shapes = add_array(writer, form, output ? "output_shapes" : "input_shapes");
    json_t *dtypes = add_array(writer, form, output ? "output_dtypes" : "input_dtypes");

    for (int64_t tensors = *word++; tensors > 0; tensors--) {
        json_t *extents = json_array();

        for (int64_t dimensions = *word++; dimensions > 0; dimensions--)
            append(writer, extents, json_integer(*word++));
        append(writer, shapes, extents);
        append(writer, dtypes, json_string(tutti_dtype_name(call->dtype)));
    }
    return word;
}

static json_t *describe(dump_writer_t *writer, const summary_t *call, bool has_counts,
                        bool has_shapes)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];
    json_t *form = json_pack("{ss}", "call", info->name);

    if (tutti_has_data(info))
        set(writer, form, "dtype", json_string(tutti_dtype_name(call->dtype)));
    if (tutti_has_size(info))
        set(writer, form, "count", number(call->count));
    if (info->reduces)
        set(writer, form, call->op == USER_OP ? "user_op" : "op", json_string(op_text(call).text));
    if (info->rooted)
        set(writer, form, "root", json_integer(call->root));
    if (call->memory != TUTTI_MEMORY_AUTO)
        set(writer, form, "memory", json_string(tutti_memory_name(call->memory)));
    if (info->uneven && !info->pairwise_counts)
        set(writer, form, "counts_hash", hexadecimal(counts_hash_of(call)));
    describe_buffer(writer, form, call, false, has_counts);
    describe_buffer(writer, form, call, true, has_counts);
    if (has_shapes) {
        const int64_t *outputs = describe_tensors(writer, form, call, false, writer->shapes.items);

        describe_tensors(writer, form, call, true, outputs);
    }
    return form;
}

/* The index of the record's form, which is added when it is first met. */
static json_t *form_index(dump_writer_t *writer, const record_t *record)
{
    int size = writer->subject->size;
    summary_t call = record->summary;
    bool has_counts = collective_info[call.collective].uneven &&
                      recorder_read_counts(writer->subject->recorder, record->number, 0, size,
                                           writer->counts, writer->counts + size);
    bool has_shapes = recorder_read_shapes(writer->subject->recorder, record, &writer->shapes);
    char key[sizeof "ffffffffffffffff"];

    if (collective_info[call.collective].point_to_point) {
        call.root = 0;
        call.detail = 0;
    }
    uint64_t hash = hash_bytes(0, &call, sizeof call);
    if (has_counts)
        hash = hash_bytes(hash, writer->counts, 2 * (size_t)size * sizeof *writer->counts);
    if (has_shapes)
        hash = hash_bytes(hash, writer->shapes.items, writer->shapes.count * sizeof(int64_t));
    snprintf(key, sizeof key, "%" PRIx64, hash);
    if (!json_object_get(writer->form_by_hash, key)) {
        set(writer, writer->form_by_hash, key, number(json_array_size(writer->forms)));
        append(writer, writer->forms, describe(writer, &call, has_counts, has_shapes));
    }
    return json_incref(json_object_get(writer->form_by_hash, key));
}

/* ---- Columns ---- */

static json_t *status_of(dump_writer_t *writer, const record_t *record)
{
    (void)writer;
    return json_integer(record->status);
}

static json_t *start_of(dump_writer_t *writer, const record_t *record)
{
    return json_integer(timescale_time(&writer->scale, record->started) - writer->scale.time);
}

static json_t *duration_of(dump_writer_t *writer, const record_t *record)
{
    if (record->ended == 0)
        return json_null();
    return json_integer(MAX(timescale_time(&writer->scale, record->ended) -
                                timescale_time(&writer->scale, record->started),
                            0));
}

static json_t *history_of(dump_writer_t *writer, const record_t *record)
{
    (void)writer;
    return number((uint32_t)record->signature);
}

static json_t *peer_of(dump_writer_t *writer, const record_t *record)
{
    (void)writer;
    if (record->summary.root == TUTTI_ANY_PEER && record->status == TUTTI_OK)
        return number(record->signature);
    return json_integer(record->summary.root);
}

static json_t *tag_of(dump_writer_t *writer, const record_t *record)
{
    uint64_t tag = record->summary.detail;

    (void)writer;
    return tag > UINT32_MAX ? hexadecimal(tag) : number(tag);
}

enum { OF_CALLS = 1, OF_MESSAGES = 2, OF_BOTH = OF_CALLS | OF_MESSAGES };

static const struct {
    const char *name;
    json_t *(*value)(dump_writer_t *writer, const record_t *record);
    int rings;
} columns[] = {
    {"form", form_index, OF_BOTH},     {"peer", peer_of, OF_MESSAGES},
    {"tag", tag_of, OF_MESSAGES},      {"status", status_of, OF_BOTH},
    {"start", start_of, OF_BOTH},      {"duration", duration_of, OF_BOTH},
    {"history", history_of, OF_CALLS},
};

static ring_snapshot_t take_snapshot(dump_writer_t *writer, const record_ring_t *ring)
{
    ring_snapshot_t snapshot = {.total = atomic_load(&ring->started)};
    size_t most = MIN(snapshot.total, ring->mask + 1);

    snapshot.records = malloc((most + 1) * sizeof(record_t));
    writer->failed |= !snapshot.records;
    while (snapshot.records && snapshot.length < most &&
           record_read(ring, snapshot.total - snapshot.length, &snapshot.records[snapshot.length]))
        snapshot.length++;
    return snapshot;
}

static json_t *tabulate(dump_writer_t *writer, const ring_snapshot_t *snapshot, int ring)
{
    json_t *table = json_pack("{so}", "total", number(snapshot->total));

    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        if (!(columns[i].rings & ring))
            continue;
        json_t *column = add_array(writer, table, columns[i].name);
        for (size_t age = snapshot->length; age-- > 0;)
            append(writer, column, columns[i].value(writer, &snapshot->records[age]));
    }
    return table;
}

static json_t *tabulate_traffic(dump_writer_t *writer, const uint64_t *sent_to)
{
    json_t *table = json_object(), *peers = add_array(writer, table, "peer");
    json_t *sends = add_array(writer, table, "sent");
    json_t *receipts = add_array(writer, table, "received");

    for (int peer = 0; peer < writer->subject->size; peer++) {
        uint64_t sent = sent_to[peer], received = writer->subject->recorder->traffic[peer].received;

        if (sent == 0 && received == 0)
            continue;
        append(writer, peers, json_integer(peer));
        append(writer, sends, number(sent));
        append(writer, receipts, number(received));
    }
    return table;
}

/* ---- The document ---- */

static json_t *heading(dump_writer_t *writer)
{
    const dump_subject_t *subject = writer->subject;
    json_t *document = json_pack("{ss,si,ss}", "format", "tutti-trace", "version", FORMAT_VERSION,
                                 "library", tutti_version());

    set(writer, document, "job", hexadecimal(subject->job));
    set(writer, document, "team", hexadecimal(subject->team));
    set(writer, document, "name", dump_text(subject->name));
    set(writer, document, "rank", json_integer(subject->rank));
    set(writer, document, "size", json_integer(subject->size));
    set(writer, document, "process", hexadecimal(subject->process));
    set(writer, document, "pid", json_integer(subject->pid));
    set(writer, document, "host", dump_text(subject->host));
    set(writer, document, "time", json_sprintf("%" PRId64, writer->scale.time));
    set(writer, document, "occasion", json_string(subject->occasion));
    set(writer, document, "status", json_integer(subject->status));
    set(writer, document, "error", dump_text(subject->error));
    set(writer, document, "awaited", json_integer(subject->awaited));
    return document;
}

/* NULL: out of memory. The rank may be running on, so everything is copied first: sends before
 * the rings and receipts after them, which never makes a message look overdue. */
static char *compose(const dump_subject_t *subject)
{
    dump_writer_t writer = {.subject = subject,
                            .counts = calloc(2 * (size_t)subject->size, sizeof(uint64_t))};

    if (!writer.counts)
        return NULL;
    for (int peer = 0; peer < subject->size; peer++)
        writer.counts[peer] = subject->recorder->traffic[peer].sent;

    ring_snapshot_t calls = take_snapshot(&writer, &subject->recorder->calls);
    ring_snapshot_t messages = take_snapshot(&writer, &subject->recorder->messages);
    json_t *traffic = tabulate_traffic(&writer, writer.counts);

    writer.form_by_hash = json_object();
    writer.scale = recorder_timescale(subject->recorder);

    json_t *document = heading(&writer);
    set(&writer, document, "traffic", traffic);
    writer.forms = add_array(&writer, document, "forms");
    if (!writer.failed) {
        set(&writer, document, "collectives", tabulate(&writer, &calls, OF_CALLS));
        set(&writer, document, "messages", tabulate(&writer, &messages, OF_MESSAGES));
    }

    char *text = writer.failed ? NULL : json_dumps(document, JSON_COMPACT);
    json_decref(document);
    json_decref(writer.form_by_hash);
    free(writer.counts);
    free(writer.shapes.items);
    free(calls.records);
    free(messages.records);
    return text;
}

/* ---- The file. On a failure these leave the reason in errno. ---- */

/* Makes the folders above a file. */
static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool there = access(path, F_OK) == 0 || mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!there)
            return false;
    }
    return true;
}

static bool write_all(int file, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(file, text, left));

        if (written < 0)
            return false;
        text += written;
        left -= (size_t)written;
    }
    return true;
}

static bool replace_file(const char *path, const char *temporary, const char *text)
{
    int file = TEMP_FAILURE_RETRY(open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));

    if (file < 0)
        return false;

    bool written = write_all(file, text) && write_all(file, "\n");
    if (close(file) == 0 && written && rename(temporary, path) == 0)
        return true;

    int reason = errno;
    unlink(temporary);
    errno = reason;
    return false;
}

static bool save(const char *folder, const dump_subject_t *subject, const char *text)
{
    char path[PATH_MAX], temporary[PATH_MAX];

    snprintf(path, sizeof path, "%s/tutti-%016" PRIx64 "-%d.json", folder, subject->team,
             subject->rank);
    if (snprintf(temporary, sizeof temporary, "%s.%" PRIx64 ".tmp", path, recorder_tick()) >=
        (int)sizeof temporary) {
        errno = ENAMETOOLONG;
        return false;
    }
    return make_folders(path) && replace_file(path, temporary, text);
}

tutti_status_t dump_write(const char *folder, const dump_subject_t *subject)
{
    if (!*folder)
        return tutti_fail(TUTTI_ERR_INVALID, "the name of the trace folder is empty");

    char *text = compose(subject);
    tutti_status_t status = text ? TUTTI_OK : out_of_memory();

    if (text && !save(folder, subject, text))
        status = tutti_fail(TUTTI_ERR_SYSTEM,
                            "rank %d cannot write its flight recorder to \"%.1024s\": %s; name a "
                            "folder that it may write to",
                            subject->rank, folder, strerror(errno));
    free(text);
    return status;
}
