/* The memory and the text of reports. What comes from outside passes through printable(). */
#include "text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "flags.h"

enum { TEXT_MAX = 4096 };

typedef union block {
    union block *older;
    max_align_t alignment;
} text_block_t;

static text_block_t *newest_block;
static json_t *known_texts, *known_values;

void *required(void *memory)
{
    if (!memory) {
        say_problem("out of memory");
        exit(EXIT_UNUSABLE);
    }
    return memory;
}

void *allocate(size_t count, size_t size)
{
    text_block_t *block = required(calloc(1, sizeof *block + count * size));

    block->older = newest_block;
    newest_block = block;
    return block + 1;
}

__attribute__((destructor)) static void release(void)
{
    for (text_block_t *block; (block = newest_block); free(block))
        newest_block = block->older;
    json_decref(known_texts);
    json_decref(known_values);
}

json_t *lasting(json_t *value)
{
    char *key = required(json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY));

    if (!known_values)
        known_values = required(json_object());
    if (!json_object_get(known_values, key))
        json_object_set_nocheck(known_values, key, value);
    value = json_object_get(known_values, key);
    free(key);
    return required(value);
}

/* The length of the character at `at` if it controls a terminal or reorders a line, else 0. */
static int control_length(const unsigned char *at)
{
    if (at[0] < 0x20 || at[0] == 0x7f)
        return 1;
    if (at[0] == 0xc2 && at[1] < 0xa0)
        return 2;
    if (at[0] == 0xe2 && at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae)
        return 3;
    return at[0] == 0xe2 && at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9 ? 3 : 0;
}

static void spell(char *to, const char *text)
{
    json_t *valid = json_string(text);
    int escaped = 0;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (escaped == 0)
            escaped = valid || *at < 0x80 ? control_length(at) : 1;
        if (escaped > 0) {
            to += sprintf(to, "\\x%02x", *at);
            escaped--;
        } else {
            *to++ = (char)*at;
        }
    }
    *to = '\0';
    json_decref(valid);
}

const char *printable(const char *bytes)
{
    char text[TEXT_MAX], spelled[4 * TEXT_MAX];

    if (!bytes)
        return NULL;
    if (!known_texts)
        known_texts = required(json_object());
    *(char *)mempcpy(text, bytes, strnlen(bytes, sizeof text - 1)) = '\0';
    if (!json_object_get(known_texts, text)) {
        spell(spelled, text);
        json_object_set_new_nocheck(known_texts, text, json_string_nocheck(spelled));
    }
    return json_string_value(required(json_object_get(known_texts, text)));
}

const char *phrase(const char *format, ...)
{
    char text[TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return printable(text);
}

const char *duration_text(double nanoseconds)
{
    if (nanoseconds < 1e6)
        return phrase("%.0f us", nanoseconds / 1e3);
    if (nanoseconds < 1e9)
        return phrase("%.1f ms", nanoseconds / 1e6);
    return phrase("%.1f s", nanoseconds / 1e9);
}

static bool is_full(const ranks_t *ranks)
{
    return strlen(ranks->text) + sizeof "-2147483648--2147483648," > sizeof ranks->text;
}

static const char *last_range(const ranks_t *ranks)
{
    return phrase(ranks->first == ranks->last ? "%d" : "%d-%d", ranks->first, ranks->last);
}

void ranks_add_range(ranks_t *ranks, int first, int last)
{
    if (first > last)
        return;
    if (ranks->count == 0 || first != ranks->last + 1) {
        if (ranks->count > 0 && !is_full(ranks))
            sprintf(strchr(ranks->text, '\0'), "%s,", last_range(ranks));
        ranks->first = first;
    }
    ranks->last = last;
    ranks->count += last - first + 1;
}

const char *ranks_text(const ranks_t *ranks)
{
    if (is_full(ranks))
        return phrase("ranks %s... (%d in all)", ranks->text, ranks->count);
    return phrase("rank%s %s%s", plural(ranks->count), ranks->text, last_range(ranks));
}
