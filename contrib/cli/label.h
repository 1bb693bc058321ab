/* Short texts that are returned by value. */
#pragma once

#include <stdio.h>
#include <tutti/explain.h>

typedef struct {
    char text[96];
} label_t;

/* A candidate as TUTTI_TUNE names it, such as "knomial/4". */
static inline label_t verdict_label(const tutti_verdict_t *verdict)
{
    label_t label;

    if (verdict->parameter_name)
        snprintf(label.text, sizeof label.text, "%s/%d", verdict->name, verdict->parameter);
    else
        snprintf(label.text, sizeof label.text, "%s", verdict->name);
    return label;
}
