/* Reads the description of a call, and sorts it into the aspects on which ranks must agree. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "../flags.h"
#include "trace.h"

/* A buffer's length: unrelated to the count, the count, or the count for each rank. */
typedef enum { ANY, COUNT, COUNT_EACH } buffer_extent_t;

typedef struct {
    buffer_extent_t input, output;
    bool input_alike, output_alike; /* in shape, on all ranks */
    bool sides_alike;               /* in shape, with each other */
    bool synchronizes;              /* unless it is empty */
} buffer_rule_t;

/* A form as the file has it. */
typedef struct {
    const char *call, *dtype, *op, *user_op, *memory, *counts_hash;
    json_int_t count, root;
    json_t *input_shapes, *input_dtypes, *output_shapes, *output_dtypes, *src_counts, *dst_counts;
} fields_t;

static const char *call_name(int index)
{
    return tutti_collective_name(index);
}

/* -1 for a name that is unknown or NULL. */
static int index_of(const char *text, name_fn name)
{
    for (int known = 0; text && name(known); known++)
        if (strcmp(text, name(known)) == 0)
            return known;
    return -1;
}

/* NULL for a name that is known, or absent. */
static const char *name_problem(const char *what, const char *text, name_fn name)
{
    if (!text || index_of(text, name) >= 0)
        return NULL;
    return phrase("in \"forms\": there is no %s \"%s\"; if a later Tutti wrote the file, read it "
                  "with that one",
                  what, printable(text));
}

static const char *dtypes_problem(const json_t *dtypes)
{
    const char *problem = NULL;

    for (size_t i = 0; !problem && i < json_array_size(dtypes); i++)
        problem =
            name_problem("datatype", json_string_value(json_array_get(dtypes, i)), dtype_name);
    return problem;
}

static const char *names_problem(const fields_t *fields)
{
    return name_problem("call", fields->call, call_name) ?: name_problem("datatype", fields->dtype, dtype_name) ?: name_problem("op", fields->op, op_name) ?: name_problem("memory type", fields->memory, any_memory_name) ?: dtypes_problem(fields->input_dtypes) ?: dtypes_problem(fields->output_dtypes);
}

/* A v form's count is that of all its blocks together. */
static buffer_extent_t extent_of(const tutti_collective_info_t *info, tutti_layout_t layout)
{
    if (!tutti_has_size(info) || info->point_to_point)
        return ANY;
    if (info->uneven)
        return layout == TUTTI_LAYOUT_PER_RANK ? COUNT : ANY;
    return layout == TUTTI_LAYOUT_PER_RANK ? COUNT_EACH : COUNT;
}

static buffer_rule_t rule_for(const tutti_collective_info_t *info)
{
    buffer_extent_t input = extent_of(info, info->src), output = extent_of(info, info->dst);

    return (buffer_rule_t){
        input,
        output,
        input != ANY && !tutti_is_all_to_all(info) && !info->src_at_root_only,
        output != ANY && !tutti_is_all_to_all(info) && !info->dst_at_root_only && !info->exclusive,
        tutti_replicates_fold(info),
        !info->rooted && !info->uneven && !info->prefix && !info->point_to_point};
}

static bool is_count(const json_t *value)
{
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

double count_elements(const json_t *shapes)
{
    double total = json_array_size(shapes) > 0 ? 0 : NAN;

    for (size_t i = 0; i < json_array_size(shapes); i++) {
        const json_t *shape = json_array_get(shapes, i);
        double elements = json_is_array(shape) ? 1 : NAN;

        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            elements *= json_number_value(json_array_get(shape, axis));
        total += elements;
    }
    return total;
}

static bool fits(const json_t *shapes, buffer_extent_t extent, json_int_t count, int size)
{
    double elements = count_elements(shapes);

    return extent == ANY || isnan(elements) ||
           elements == (double)count * (extent == COUNT_EACH ? size : 1);
}

static bool all_are(const json_t *dtypes, const char *dtype)
{
    for (size_t i = 0; dtype && i < json_array_size(dtypes); i++) {
        const char *name = json_string_value(json_array_get(dtypes, i));

        if (!name || strcmp(name, dtype) != 0)
            return false;
    }
    return true;
}

static const char *json_text(const json_t *value)
{
    char *dumped = json_dumps(value, JSON_COMPACT);
    const char *text = printable(dumped ? dumped : "?");

    free(dumped);
    return text;
}

static const char *both_texts(const json_t *input, const json_t *output)
{
    return phrase("input %s, output %s", json_text(input), json_text(output));
}

static bool is_flat(const json_t *shapes)
{
    return json_array_size(shapes) == 1 && json_array_size(json_array_get(shapes, 0)) == 1;
}

/* NULL where the shapes say no more than the count does. */
static const char *shared_shapes(const fields_t *fields, buffer_rule_t rule)
{
    const json_t *input = rule.input_alike ? fields->input_shapes : NULL;
    const json_t *output = rule.output_alike ? fields->output_shapes : NULL;

    if ((!input || is_flat(input)) && (!output || is_flat(output)))
        return NULL;
    return input && output ? both_texts(input, output) : json_text(input ? input : output);
}

static bool read_counts(const json_t *list, int size, const int64_t **counts)
{
    if (!list)
        return true;
    if (json_array_size(list) != (size_t)size)
        return false;

    int64_t *values = allocate((size_t)size, sizeof *values);
    for (size_t peer = 0; peer < (size_t)size; peer++) {
        if (!is_count(json_array_get(list, peer)))
            return false;
        values[peer] = json_integer_value(json_array_get(list, peer));
    }
    *counts = values;
    return true;
}

static void sort_aspects(const fields_t *fields, buffer_rule_t rule, int size, const char **aspects)
{
    aspects[ASPECT_CALL] = printable(fields->call);
    aspects[ASPECT_COUNT] = fields->count < 0 ? NULL : phrase("%lld", fields->count);
    aspects[ASPECT_COUNTS] = printable(fields->counts_hash);
    aspects[ASPECT_SHAPES] = shared_shapes(fields, rule);
    aspects[ASPECT_DTYPE] = printable(fields->dtype);
    aspects[ASPECT_OP] = printable(fields->user_op ?: fields->op);
    aspects[ASPECT_ROOT] = fields->root < 0 ? NULL : phrase("root %lld", fields->root);
    aspects[ASPECT_MEMORY] = fields->memory ? phrase("%s memory", fields->memory) : NULL;
    if (!fits(fields->input_shapes, rule.input, fields->count, size) ||
        !fits(fields->output_shapes, rule.output, fields->count, size) ||
        (rule.sides_alike && !json_equal(fields->input_shapes, fields->output_shapes)))
        aspects[ASPECT_MISFIT] = both_texts(fields->input_shapes, fields->output_shapes);
    if (!all_are(fields->input_dtypes, fields->dtype) ||
        !all_are(fields->output_dtypes, fields->dtype))
        aspects[ASPECT_MIXED_DTYPES] = both_texts(fields->input_dtypes, fields->output_dtypes);
}

static const char *describe(const char *const *aspects)
{
    const char *text = aspects[ASPECT_CALL];

    if (aspects[ASPECT_COUNT] && aspects[ASPECT_DTYPE])
        text = phrase("%s of %s %s", text, aspects[ASPECT_COUNT], aspects[ASPECT_DTYPE]);
    else if (aspects[ASPECT_DTYPE])
        text = phrase("%s of %s", text, aspects[ASPECT_DTYPE]);
    for (int aspect = ASPECT_OP; aspect < ASPECTS; aspect++)
        if (aspects[aspect])
            text = phrase("%s, %s", text, aspects[aspect]);
    return text;
}

const char *form_read(const json_t *object, const dump_t *dump, form_t *form)
{
    fields_t fields = {.count = -1, .root = -1};
    json_error_t error;

    if (json_unpack_ex((json_t *)object, &error, 0,
                       "{ss s?s s?s s?s s?s s?s s?I s?I so so so so s?o s?o}", "call", &fields.call,
                       "dtype", &fields.dtype, "op", &fields.op, "user_op", &fields.user_op,
                       "memory", &fields.memory, "counts_hash", &fields.counts_hash, "count",
                       &fields.count, "root", &fields.root, "input_shapes", &fields.input_shapes,
                       "input_dtypes", &fields.input_dtypes, "output_shapes", &fields.output_shapes,
                       "output_dtypes", &fields.output_dtypes, "src_counts", &fields.src_counts,
                       "dst_counts", &fields.dst_counts) != 0)
        return phrase("in \"forms\": %s", error.text);
    if (!read_counts(fields.src_counts, dump->size, &form->src_counts) ||
        !read_counts(fields.dst_counts, dump->size, &form->dst_counts))
        return "in \"forms\": a list does not have a count for each rank";

    const char *problem = names_problem(&fields);
    form->unknown = problem;
    if (problem)
        return problem;
    form->info = tutti_collective_info(index_of(fields.call, call_name));
    form->root = (int)fields.root;
    form->shapes[INPUT] = lasting(fields.input_shapes);
    form->shapes[OUTPUT] = lasting(fields.output_shapes);

    buffer_rule_t rule = rule_for(form->info);
    sort_aspects(&fields, rule, dump->size, form->aspects);
    form->text = describe(form->aspects);
    form->bytes =
        (double)fields.count * (double)tutti_dtype_size(index_of(fields.dtype, dtype_name));
    form->sends = tutti_is_send(form->info);
    form->synchronizes = rule.synchronizes && fields.count != 0;
    return NULL;
}
