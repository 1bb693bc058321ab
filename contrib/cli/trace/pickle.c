/* Writes JSON values as a Python pickle of protocol 2. */
#include <string.h>

#include "trace.h"

static void put_little_endian(FILE *out, uint64_t value, int bytes)
{
    for (int byte = 0; byte < bytes; byte++)
        fputc((int)(value >> 8 * byte & 0xff), out);
}

static void pickle_text(FILE *out, const char *text)
{
    fputc('X', out);
    put_little_endian(out, strlen(text), 4);
    fputs(text, out);
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth. */
static void pickle_value(FILE *out, json_t *value)
{
    if (json_is_integer(value)) {
        fputs("\x8a\x08", out);
        put_little_endian(out, (uint64_t)json_integer_value(value), 8);
    } else if (json_is_string(value)) {
        pickle_text(out, json_string_value(value));
    } else if (json_is_array(value)) {
        fputs("](", out);
        for (size_t i = 0; i < json_array_size(value); i++)
            pickle_value(out, json_array_get(value, i));
        fputc('e', out);
    } else if (json_is_object(value)) {
        fputs("}(", out);
        for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
            pickle_text(out, json_object_iter_key(at));
            pickle_value(out, json_object_iter_value(at));
        }
        fputc('u', out);
    } else {
        fputs(json_is_false(value) ? "\x89" : "N", out);
    }
}

bool pickle_write(json_t *value, const char *path)
{
    FILE *out = fopen(path, "we");

    if (!out)
        return false;
    fputs("\x80\x02", out);
    pickle_value(out, value);
    fputc('.', out);

    bool written = !ferror(out);
    return fclose(out) == 0 && written;
}
