/* Reads one flight recorder's file, and trusts nothing in it. docs/trace-formats.md defines it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trace.h"

enum { NEWEST_VERSION = 1, BUDGET_MIB = 256, ALLOCATOR_OVERHEAD = 16 };

/* No sum of a time, a start and a duration overflows. */
#define SPAN_MAX (INT64_C(1) << 60)
#define TIME_MAX (INT64_C(1) << 62)

/* ---- JSON within a budget. The parser's input is cut off, since it does not survive every
 * failure to allocate. ---- */

typedef struct {
    json_load_callback_t read;
    void *context;
} dump_source_t;

static size_t spent;

static bool is_over_budget(void)
{
    return spent > (size_t)BUDGET_MIB << 20;
}

static void *counted_malloc(size_t bytes)
{
    spent += bytes + ALLOCATOR_OVERHEAD;
    return malloc(bytes);
}

static size_t read_within_budget(void *buffer, size_t room, void *context)
{
    const dump_source_t *source = context;

    spent += room;
    return is_over_budget() ? 0 : source->read(buffer, room, source->context);
}

json_t *document_load(json_load_callback_t source, void *context, const char **problem)
{
    json_error_t error;

    spent = 0;
    json_set_alloc_funcs(counted_malloc, free);

    json_t *document =
        json_load_callback(read_within_budget, &(dump_source_t){source, context}, 0, &error);
    if (document)
        return document;
    if (is_over_budget())
        *problem = phrase("it is too large: reading it would take over %d MiB", BUDGET_MIB);
    else if (json_error_code(&error) == json_error_premature_end_of_input)
        *problem =
            error.position ? phrase("it is cut off after %d bytes", error.position) : "it is empty";
    else
        *problem = phrase("it is cut off, or not JSON: %s on line %d", error.text, error.line);
    return NULL;
}

/* ---- Values. A bad one reads as the least allowed, and the first is remembered. ---- */

typedef struct {
    dump_t *dump;
    form_t *forms;
    int64_t form_count;
    const char *problem;
} dump_reader_t;

static void refuse(dump_reader_t *reader, const char *key, const char *wanted)
{
    if (!reader->problem)
        reader->problem = phrase("\"%s\" does not hold %s", key, wanted);
}

static int64_t integer(dump_reader_t *reader, const char *key, const json_t *value, int64_t least,
                       int64_t most)
{
    int64_t number = json_integer_value(value);

    if (json_is_integer(value) && number >= least && number <= most)
        return number;
    if (!reader->problem)
        refuse(reader, key,
               phrase("a whole number from %lld to %lld", (long long)least, (long long)most));
    return least;
}

static int64_t integer_at(dump_reader_t *reader, const json_t *object, const char *key,
                          int64_t least, int64_t most)
{
    return integer(reader, key, json_object_get(object, key), least, most);
}

static const char *text_at(dump_reader_t *reader, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    if (!text)
        refuse(reader, key, "text");
    return printable(text ? text : "");
}

static uint64_t digits(dump_reader_t *reader, const char *key, const char *text, int base,
                       uint64_t most)
{
    char *end;

    errno = 0;
    uint64_t number = strtoull(text, &end, base);
    if (errno == 0 && end != text && *end == '\0' && number <= most)
        return number;
    refuse(reader, key, "a number in a string");
    return 0;
}

static uint64_t digits_at(dump_reader_t *reader, const json_t *object, const char *key, int base,
                          uint64_t most)
{
    return digits(reader, key, text_at(reader, object, key), base, most);
}

/* ---- Tables ---- */

typedef struct {
    const char *key;
    const json_t *values;
} column_t;

static column_t column(dump_reader_t *reader, const json_t *table, const char *key, size_t length)
{
    const json_t *values = json_object_get(table, key);

    if (!json_is_array(values) || json_array_size(values) != length)
        refuse(reader, key, "a list as long as the others in its table");
    return (column_t){key, values};
}

static int64_t cell(dump_reader_t *reader, column_t column, size_t row, int64_t least, int64_t most)
{
    return integer(reader, column.key, json_array_get(column.values, row), least, most);
}

static void read_ring(dump_reader_t *reader, const json_t *table, ring_t *ring)
{
    size_t length = json_array_size(json_object_get(table, "form"));
    column_t forms = column(reader, table, "form", length);
    column_t statuses = column(reader, table, "status", length);
    column_t starts = column(reader, table, "start", length);
    column_t durations = column(reader, table, "duration", length);

    ring->total = integer_at(reader, table, "total", (int64_t)length, SPAN_MAX);
    ring->length = reader->problem ? 0 : (int64_t)length;
    ring->entries = allocate((size_t)ring->length, sizeof(trace_entry_t));
    for (size_t row = 0; row < length && !reader->problem; row++) {
        trace_entry_t *entry = &ring->entries[row];
        int64_t start = cell(reader, starts, row, -SPAN_MAX, SPAN_MAX);

        entry->number = ring->total - ring->length + 1 + (int64_t)row;
        entry->form = &reader->forms[cell(reader, forms, row, 0, reader->form_count - 1)];
        entry->status = (int8_t)cell(reader, statuses, row, INT8_MIN, TUTTI_IN_PROGRESS);
        entry->start = reader->dump->time + start;
        entry->duration = entry->status != TUTTI_IN_PROGRESS
                              ? cell(reader, durations, row, 0, SPAN_MAX)
                          : start < 0 ? -start
                                      : 0;
    }
}

static void read_calls(dump_reader_t *reader, const json_t *table)
{
    ring_t *ring = &reader->dump->calls;

    read_ring(reader, table, ring);

    column_t histories = column(reader, table, "history", (size_t)ring->length);
    for (size_t row = 0; row < (size_t)ring->length && !reader->problem; row++) {
        ring->entries[row].history = (uint32_t)cell(reader, histories, row, 0, UINT32_MAX);
        if (ring->entries[row].form->info->point_to_point)
            refuse(reader, "collectives", "collectives alone");
    }
}

static void read_messages(dump_reader_t *reader, const json_t *table)
{
    ring_t *ring = &reader->dump->messages;

    read_ring(reader, table, ring);

    column_t peers = column(reader, table, "peer", (size_t)ring->length);
    column_t tags = column(reader, table, "tag", (size_t)ring->length);
    for (size_t row = 0; row < (size_t)ring->length && !reader->problem; row++) {
        trace_entry_t *entry = &ring->entries[row];
        const char *own_tag = json_string_value(json_array_get(tags.values, row));

        if (!entry->form->info->point_to_point)
            refuse(reader, "messages", "sends and receives alone");
        entry->is_message = true;
        entry->peer = (int)cell(reader, peers, row, entry->form->sends ? 0 : TUTTI_ANY_PEER,
                                reader->dump->size - 1);
        entry->tag = own_tag ? (int64_t)digits(reader, "tag", own_tag, 16, UINT64_MAX) | INT64_MIN
                             : cell(reader, tags, row, 0, UINT32_MAX);
    }
}

static void read_traffic(dump_reader_t *reader, const json_t *table)
{
    dump_t *dump = reader->dump;
    size_t length = json_array_size(json_object_get(table, "peer"));
    column_t peers = column(reader, table, "peer", length);
    column_t sent = column(reader, table, "sent", length);
    column_t received = column(reader, table, "received", length);

    dump->peers = reader->problem ? 0 : length;
    dump->traffic = allocate(dump->peers, sizeof(trace_traffic_t));
    for (size_t row = 0; row < dump->peers; row++) {
        int least = row == 0 ? 0 : dump->traffic[row - 1].peer + 1;

        dump->traffic[row] =
            (trace_traffic_t){.peer = (int)cell(reader, peers, row, least, dump->size - 1),
                              .sent = cell(reader, sent, row, 0, SPAN_MAX),
                              .received = cell(reader, received, row, 0, SPAN_MAX)};
    }
}

/* Only what looks like a form gets room, so a long list of rubbish costs nothing. */
static void read_forms(dump_reader_t *reader, const json_t *list)
{
    size_t count = 0;

    while (json_object_get(json_array_get(list, count), "output_dtypes"))
        count++;
    if (!json_is_array(list) || count != json_array_size(list))
        refuse(reader, "forms", "a list of calls");
    reader->forms = allocate(count, sizeof(form_t));
    reader->form_count = (int64_t)count;
    for (size_t i = 0; i < count && !reader->problem; i++) {
        reader->problem = form_read(json_array_get(list, i), reader->dump, &reader->forms[i]);
        reader->dump->unknown = reader->forms[i].unknown;
    }
}

/* ---- The file ---- */

static void read_heading(dump_reader_t *reader, const json_t *document)
{
    dump_t *dump = reader->dump;
    const char *occasion = text_at(reader, document, "occasion");

    dump->requested = strcmp(occasion, "request") == 0;
    dump->stalled = strcmp(occasion, "stall") == 0;
    dump->exited = strcmp(occasion, "exit") == 0;
    if (!dump->requested && !dump->stalled && !dump->exited && strcmp(occasion, "failure") != 0)
        refuse(reader, "occasion", phrase("failure, stall, request or exit, but \"%s\"", occasion));
    dump->job_id = digits_at(reader, document, "job", 16, UINT64_MAX);
    dump->team_id = digits_at(reader, document, "team", 16, UINT64_MAX);
    dump->process_id = digits_at(reader, document, "process", 16, UINT64_MAX);
    dump->time = (int64_t)digits_at(reader, document, "time", 10, TIME_MAX);
    dump->name = text_at(reader, document, "name");
    dump->host = text_at(reader, document, "host");
    dump->error = printable(json_string_value(json_object_get(document, "error")));
    dump->size = (int)integer_at(reader, document, "size", 1, TUTTI_MAX_TEAM_SIZE);
    dump->rank = (int)integer_at(reader, document, "rank", 0, dump->size - 1);
    dump->pid = (int)integer_at(reader, document, "pid", 0, INT_MAX);
    dump->status = (int)integer_at(reader, document, "status", INT8_MIN, TUTTI_OK);
    dump->awaited = (int)integer_at(reader, document, "awaited", -1, dump->size - 1);
}

static const char *read_document(const json_t *document, dump_t *dump)
{
    dump_reader_t reader = {.dump = dump};
    const char *format = json_string_value(json_object_get(document, "format"));

    if (!format || strcmp(format, "tutti-trace") != 0)
        return "it is JSON, but no flight recorder of Tutti's";

    int version = (int)integer_at(&reader, document, "version", 1, INT_MAX);
    if (version > NEWEST_VERSION)
        return phrase("it has version %d of the format, and this Tutti reads up to version %d; "
                      "use a newer one",
                      version, NEWEST_VERSION);
    read_heading(&reader, document);
    read_traffic(&reader, json_object_get(document, "traffic"));
    read_forms(&reader, json_object_get(document, "forms"));
    read_calls(&reader, json_object_get(document, "collectives"));
    read_messages(&reader, json_object_get(document, "messages"));
    return reader.problem ? phrase("it is damaged: %s", reader.problem) : NULL;
}

static size_t read_stream(void *buffer, size_t room, void *stream)
{
    return fread(buffer, 1, room, stream);
}

static const char *read_file(FILE *stream, dump_t *dump)
{
    char mark[4] = "";
    const char *problem = NULL;

    if (fread(mark, 1, 3, stream) != 3 || strcmp(mark, "\xef\xbb\xbf") != 0)
        rewind(stream);

    json_t *document = document_load(read_stream, stream, &problem);
    if (document)
        problem = read_document(document, dump);
    json_decref(document);
    return ferror(stream) ? "reading it failed" : problem;
}

const char *dump_read(int folder, const char *name, dump_t *dump)
{
    struct stat status;

    if (fstatat(folder, name, &status, 0) == 0 && !S_ISREG(status.st_mode))
        return "it is not a plain file";

    int file = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    FILE *stream = file < 0 ? NULL : fdopen(file, "r");
    if (!stream)
        return phrase("it cannot be opened: %s", strerror(errno));
    *dump = (dump_t){.file = printable(name)};

    const char *problem = read_file(stream, dump);
    fclose(stream);
    return problem;
}
