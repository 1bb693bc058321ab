/* Text as people type it. Nothing here depends on the locale: in a Turkish one, toupper('i') is not
 * 'I'. */
#pragma once

#include "settings/arena.h"

#define BLANKS " \t\r\n\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static inline char ascii_lower(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

static inline char ascii_upper(char letter)
{
    return (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
}

/* Whether the `length` bytes at `text` are `word`, in any letter case. */
bool spelled_as(const char *text, size_t length, const char *word);

/* Whether `word` is an item of "a,b,c", in any letter case. */
bool list_has(const char *list, const char *word);

/* 1 or 0 for a word that means yes or no, and -1 for any other. */
int spelling_truth(const char *word);

/* Drops the blanks and quotes around `*length` bytes of text. */
const char *spelling_trim(const char *text, size_t *length);

/* The variable that a key stands for: TUTTI_TL_SHM_SCORE for tl.shm.score, or for itself. */
const char *spelling_variable(arena_t *arena, const char *key);

/* How many letters must be added, dropped, changed or swapped to turn one name into the other. */
int spelling_distance(const char *one, const char *other);
