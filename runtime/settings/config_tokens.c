/* Finds the ends of a config file's tokens. What libconfig can read keeps the meaning that it has
 * there. Any other value runs to a semicolon, a comment, the next key or the end of its line. */
#include "settings/config_tokens.h"

#include "settings/spelling.h"

static bool is_one_of(char character, const char *set)
{
    return character && strchr(set, character);
}

static bool is_comment(const char *token)
{
    return *token == '#' || (*token == '/' && (token[1] == '/' || token[1] == '*'));
}

/* Of the blank at `token`, or 0. */
static size_t blank_length(const char *token)
{
    if (strncmp(token, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
        return strlen(NO_BREAK_SPACE);
    return is_one_of(*token, BLANKS);
}

bool token_is_gap(const char *token)
{
    return blank_length(token) || is_comment(token);
}

size_t token_length(const char *token)
{
    const char *end = token + 1;

    if (*token == '/' && token[1] == '*') {
        for (end++; *end && !(*end == '*' && end[1] == '/');)
            end++;
        return *end ? (size_t)(end + 2 - token) : 0;
    }
    if (is_comment(token))
        return strcspn(token, "\n");
    if (*token == '"' || *token == '\'') {
        while (*end && *end != *token && (*token == '"' || *end != '\n'))
            end += *token == '"' && *end == '\\' && end[1] ? 2 : 1;
        return *end == *token ? (size_t)(end + 1 - token) : 0;
    }
    return blank_length(token) ?: strspn(token, WORD) ?: 1;
}

const char *token_after_gaps(const char *text)
{
    for (size_t length; token_is_gap(text) && (length = token_length(text));)
        text += length;
    return text;
}

/* ---- Values without quotes ---- */

static const char *after_blanks_of_line(const char *text)
{
    while (*text != '\n' && blank_length(text))
        text += blank_length(text);
    return text;
}

/* Whether a key starts here, with one of `signs` after it. */
static bool is_key(const char *text, const char *signs, const char *(*skip)(const char *))
{
    return is_one_of(*text, LETTERS ".") && is_one_of(*skip(text + strspn(text, WORD)), signs);
}

/* Whether libconfig's syntax lets a value end here. */
static bool may_end(const char *text, bool in_list)
{
    text = token_after_gaps(text);
    if (in_list)
        return is_one_of(*text, ",])");
    if (*text == ',')
        text = token_after_gaps(text + 1);
    return !*text || is_one_of(*text, ";}") || is_key(text, "=:", token_after_gaps);
}

/* libconfig marks an integer of 64 bits with L or LL. */
static size_t without_suffix(const char *token, size_t length)
{
    size_t digits = is_one_of(*token, "+-");

    if (token[digits] == '0' && ascii_lower(token[digits + 1]) == 'x')
        digits += 2 + strspn(token + digits + 2, DIGITS "abcdefABCDEF");
    else
        digits += strspn(token + digits, DIGITS);
    return digits > 0 && digits + strspn(token + digits, "L") == length ? digits : length;
}

/* Where the value ends, before any blanks. As in a shell, a comment needs a blank before it. */
static const char *end_of_words(const char *at, bool in_list)
{
    const char *ends = in_list ? "\n;,])" : "\n;}";

    while (*at && !is_one_of(*at, ends)) {
        const char *next = after_blanks_of_line(at);

        if (next != at && (!*next || is_one_of(*next, ends) || is_comment(next) ||
                           is_key(next, "=", after_blanks_of_line)))
            break;
        at = next == at ? at + 1 : next;
    }
    return at;
}

static const char *ambiguity(const char *token, const char *end, bool in_list)
{
    const char *comment = after_blanks_of_line(end);

    for (const char *at = token; at != end; at++) {
        bool marks_whole_name =
            (at == token || is_one_of(at[-1], "^,")) && is_one_of(at[1], LETTERS);

        if (is_one_of(*at, "\"\\${") || (in_list && is_one_of(*at, "[(:@")) ||
            (*at == ':' && blank_length(at + 1)) ||
            (*at == '=' && !marks_whole_name && (at == token || (at + 1 != end && at[1] != '='))))
            return "syntax error: this value needs \"quotes\", and no $variable is expanded";
    }
    if (*comment == '#' && memchr(token, '@', (size_t)(end - token)) &&
        comment[strcspn(comment, "@\n")] == '@')
        return "syntax error: # may start a comment or another rule, so put the rules in "
               "\"quotes\"";
    return NULL;
}

unquoted_t token_unquoted(const char *token, bool in_list)
{
    size_t word = strspn(token, WORD);
    bool plain = is_one_of(*token, DIGITS "+-.") || spelled_as(token, word, "true") ||
                 spelled_as(token, word, "false");
    bool is_path = strspn(token, ".") == word && token[word] == '/';

    if (plain && !is_path && may_end(token + word, in_list))
        return (unquoted_t){word, without_suffix(token, word), true, NULL};

    const char *end = end_of_words(token, in_list);
    size_t length = (size_t)(end - token);
    bool comma_ends_it = length > 1 && end[-1] == ',';

    return (unquoted_t){length, length - comma_ends_it, false,
                        ambiguity(token, end - comma_ends_it, in_list)};
}
