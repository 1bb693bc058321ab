/* Where each token of a config file ends, values without quotes included. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NO_BREAK_SPACE "\u00a0"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD DIGITS LETTERS "_.+-"

/* Whether a blank or a comment starts here. */
bool token_is_gap(const char *token);
const char *token_after_gaps(const char *text);

/* Of the comment, string, word or single character at `token`; 0 if it never ends. */
size_t token_length(const char *token);

typedef struct {
    size_t length;       /* in the file */
    size_t meant;        /* how much of that is the value */
    bool plain;          /* it is a number or a truth value of libconfig's own syntax */
    const char *problem; /* NULL, or why it has no one meaning */
} unquoted_t;

unquoted_t token_unquoted(const char *token, bool in_list);
