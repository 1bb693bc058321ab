/* Any text as a value of each type: what is accepted is in range, and prints as text that parses
 * back to the same value. */
#include <assert.h>

#include "settings/spelling.h"
#include "settings/value.h"

static const char *const choices[] = {"auto", "off", "loopback", NULL};

static const tutti_setting_t settings[] = {
    {.type = TUTTI_SETTING_BOOL},
    {.type = TUTTI_SETTING_INT, .minimum = -5, .maximum = INT64_MAX},
    {.type = TUTTI_SETTING_SIZE, .minimum = 4096, .maximum = 1 << 30},
    {.type = TUTTI_SETTING_SIZE, .maximum = INT64_MAX},
    {.type = TUTTI_SETTING_DURATION, .minimum = 1, .maximum = TUTTI_FOREVER},
    {.type = TUTTI_SETTING_DURATION, .maximum = 1000000000},
    {.type = TUTTI_SETTING_CHOICE, .choices = choices},
    {.type = TUTTI_SETTING_TEXT},
    {.type = TUTTI_SETTING_FILTER},
    {.type = TUTTI_SETTING_RATE, .minimum = 1, .maximum = TUTTI_FOREVER},
};

typedef union {
    int64_t wide;
    int narrow;
    const char *text;
} field_t;

static void check(arena_t *arena, const tutti_setting_t *setting, const char *text)
{
    field_t first = {0}, second = {0};

    if (value_parse(arena, setting, text, &first) != VALUE_SET) {
        assert(first.wide == 0);
        return;
    }
    if (setting->maximum) {
        int64_t number = setting->type == TUTTI_SETTING_INT ? first.narrow : first.wide;

        assert(number >= setting->minimum && number <= setting->maximum);
    }
    const char *printed = value_format(arena, setting, &first);
    if (setting->type == TUTTI_SETTING_FILTER) {
        assert(!strpbrk(printed, BLANKS) && !strstr(printed, ",,") && !strchr(printed + 1, '^'));
        assert(!filter_names(first.text, "shm") || tutti_filter_allows(first.text, "SHM"));
        return;
    }
    value_result_t again = value_parse(arena, setting, printed, &second);
    assert(again == VALUE_SET);
    assert(setting->type == TUTTI_SETTING_TEXT ? strcmp(first.text, second.text) == 0
                                               : first.wide == second.wide);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    arena_t arena = {0};
    char *text = strndup((const char *)data, size);

    for (size_t i = 0; i < COUNT_OF(settings); i++)
        check(&arena, &settings[i], text);
    arena_free(&arena);
    free(text);
    return 0;
}
