/* Compares listings of settings, which are sorted lines of "KEY=value\n". */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *text;
    int length;
} listing_key_t;

typedef struct {
    char text[208];
} listing_value_t;

/* Of two that differ: the key of the first line of either that the other lacks. */
listing_key_t listing_first_difference(const char *a, const char *b);

bool listing_agrees(const char *a, const char *b, listing_key_t key);

/* The start of the value, in quotes, or "unset". */
listing_value_t listing_show(const char *listing, listing_key_t key);
