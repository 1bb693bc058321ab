/* The results of `tutti bench` as CSV and JSON. Both come from one list of flat records. */
#include <math.h>

#include "../flags.h"
#include "../whole_file.h"
#include "bench.h"

/* Without -I, CSV stops at `memory`: a reader may count its fields. */
enum { DIGITS = 6, PLAIN_CSV_FIELDS = 13 };

static json_t *microseconds(double seconds)
{
    return isnan(seconds) ? NULL : json_real(seconds * 1e6);
}

static json_t *record_of(const bench_case_t *row, const bench_result_t *result, bool in_place)
{
    const tutti_collective_info_t *collective = row->collective;
    bool has_data = tutti_has_data(collective);

    /* clang-format off */
    return json_pack("{ss si sI sI ss? ss? so? sb so sf sf so? ss? ss? so? so?}",
        "collective", bench_name(collective),
        "ranks", row->size,
        "bytes", (json_int_t)row->bytes,
        "count", (json_int_t)row->count,
        "datatype", has_data ? tutti_dtype_name(row->dtype) : NULL,
        "op", collective->reduces ? case_op_name(row) : NULL,
        "root", collective->rooted ? json_integer(row->root) : NULL,
        "in_place", in_place,
        "time_us", microseconds(result->times.mean),
        "algbw_gb_s", result->bandwidth / 1e9,
        "busbw_gb_s", result->bus_bandwidth / 1e9,
        "wrong", result->checked ? json_integer((json_int_t)result->wrong) : NULL,
        "memory", !has_data ? NULL : row->shared ? "shared" : tutti_memory_name(row->memory),
        "algorithm", *result->algorithm.text ? result->algorithm.text : NULL,
        "median_us", microseconds(result->times.median),
        "p99_us", microseconds(result->times.p99));
    /* clang-format on */
}

bool records_add(json_t *records, const bench_case_t *row, const bench_result_t results[2])
{
    for (int in_place = 0; in_place < 2; in_place++)
        if (results[in_place].measured &&
            json_array_append_new(records, record_of(row, &results[in_place], in_place)) != 0)
            return complain("there is no memory for the results");
    return true;
}

/* Every text is a plain name, so none needs quotes. */
static void print_csv_line(FILE *out, json_t *record, bool header, bool whole)
{
    const char *key;
    json_t *value;
    int fields = 0;

    json_object_foreach(record, key, value)
    {
        if (fields == PLAIN_CSV_FIELDS && !whole)
            break;
        if (fields++ > 0)
            fputc(',', out);
        if (header || json_is_string(value))
            fputs(header ? key : json_string_value(value), out);
        else if (!json_is_null(value))
            json_dumpf(value, out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(DIGITS));
    }
    fputc('\n', out);
}

static bool print_json(FILE *out, json_t *records, const bench_options_t *options)
{
    json_t *all = json_pack("{ss si si si si si si sO}", "version", tutti_version(), "warmup_iters",
                            options->warmups, "iters", options->iterations, "checks",
                            options->checks, "agg_iters", options->aggregated, "blocking",
                            options->blocking, "average", options->average, "results", records);
    bool printed = json_dumpf(all, out, JSON_INDENT(2) | JSON_REAL_PRECISION(DIGITS)) == 0;

    json_decref(all);
    return printed && fputc('\n', out) != EOF;
}

typedef struct {
    json_t *records;
    const bench_options_t *options;
    bench_format_t format;
} printing_t;

static bool print_records(FILE *out, const void *context)
{
    const printing_t *printing = context;
    bool whole = printing->options->per_iteration;

    if (printing->format != FORMAT_CSV)
        return print_json(out, printing->records, printing->options);
    print_csv_line(out, json_array_get(printing->records, 0), true, whole);
    for (size_t i = 0; i < json_array_size(printing->records); i++)
        print_csv_line(out, json_array_get(printing->records, i), false, whole);
    return true;
}

bool records_write(json_t *records, const bench_options_t *options)
{
    if (*options->file && !whole_file_write(options->file, true, print_records,
                                            &(printing_t){records, options, options->file_format}))
        return false;
    return options->format == FORMAT_TABLE ||
           print_records(stdout, &(printing_t){records, options, options->format}) ||
           complain("the results could not be written");
}
