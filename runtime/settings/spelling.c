/* Text as people type it: letter case, surrounding blanks and quotes, and near misses. */
#include "settings/spelling.h"

#include <sys/param.h>

bool spelled_as(const char *text, size_t length, const char *word)
{
    for (size_t i = 0; i < length; i++)
        if (!word[i] || ascii_lower(text[i]) != ascii_lower(word[i]))
            return false;
    return !word[length];
}

bool list_has(const char *list, const char *word)
{
    while (*list) {
        size_t length = strcspn(list, ",");

        if (spelled_as(list, length, word))
            return true;
        list += length + (list[length] == ',');
    }
    return false;
}

int spelling_truth(const char *word)
{
    if (list_has("1,y,yes,on,true", word))
        return 1;
    return list_has("0,n,no,off,false", word) ? 0 : -1;
}

/* The length of the blank or quote that the text starts or ends with, or 0. */
static size_t padding_bytes(const char *text, size_t length, bool at_end)
{
    static const char *const wide[] = {"\u00a0", "\u2018", "\u2019",       "\u200b",
                                       "\u201c", "\u201d", BYTE_ORDER_MARK};

    if (length && strchr(BLANKS "\"'", text[at_end ? length - 1 : 0]))
        return 1;
    for (size_t i = 0; i < COUNT_OF(wide); i++) {
        size_t bytes = strlen(wide[i]);

        if (bytes <= length && memcmp(at_end ? text + length - bytes : text, wide[i], bytes) == 0)
            return bytes;
    }
    return 0;
}

const char *spelling_trim(const char *text, size_t *length)
{
    for (size_t bytes; (bytes = padding_bytes(text, *length, false)); *length -= bytes)
        text += bytes;
    for (size_t bytes; (bytes = padding_bytes(text, *length, true));)
        *length -= bytes;
    return text;
}

const char *spelling_variable(arena_t *arena, const char *key)
{
    static const char prefix[] = "TUTTI_";
    char *variable = arena_allocate(arena, sizeof prefix + strlen(key));

    if (!variable)
        return "";
    char *name = stpcpy(variable, prefix);
    for (size_t i = 0; key[i]; i++)
        name[i] = (char)(strchr(".-/", key[i]) ? '_' : ascii_upper(key[i]));
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name : variable;
}

int spelling_distance(const char *one, const char *other)
{
    enum { COMPARED = 80 };
    int rows = (int)strnlen(one, COMPARED), columns = (int)strnlen(other, COMPARED);
    unsigned char cost[COMPARED + 1][COMPARED + 1] = {{0}};

    for (int i = 0; i <= COMPARED; i++)
        cost[i][0] = cost[0][i] = (unsigned char)i;
    for (int i = 1; i <= rows; i++) {
        for (int j = 1; j <= columns; j++) {
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN(best, cost[i - 1][j - 1] + (one[i - 1] != other[j - 1]));
            if (i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}
