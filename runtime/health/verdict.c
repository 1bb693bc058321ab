/* Writes a verdict's text piece by piece. */
#include "health/verdict.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static void add_list(verdict_t *verdict, const char *format, va_list arguments)
{
    size_t used = strlen(verdict->text);

    vsnprintf(verdict->text + used, sizeof verdict->text - used - 1, format, arguments);
}

void verdict_add(verdict_t *verdict, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_list(verdict, format, arguments);
    va_end(arguments);
}

void verdict_add_marked(verdict_t *verdict, const peers_t *peers, const char *prefix)
{
    if (memchr(peers->marks, true, (size_t)peers->size))
        verdict_add(verdict, "%s%s", prefix, rank_list(peers->marks, peers->size).text);
}

verdict_t verdict_begin(const peers_t *peers, const stall_t *stall, tutti_status_t status)
{
    verdict_t verdict = {.status = status};

    if (stall)
        verdict_add(&verdict, "%s %s%" PRIu64 " on ",
                    tutti_collective_name(stall->summary.collective),
                    stall->number > 0 ? "#" : "with tag ",
                    stall->number > 0 ? stall->number : stall->summary.detail);
    verdict_add(&verdict, "team \"%s\"", peers->name);
    return verdict;
}

verdict_t verdict_of(const peers_t *peers, const stall_t *stall, tutti_status_t status,
                     const char *format, ...)
{
    verdict_t verdict = verdict_begin(peers, stall, status);
    va_list arguments;

    verdict_add(&verdict, ": ");
    va_start(arguments, format);
    add_list(&verdict, format, arguments);
    va_end(arguments);
    return verdict;
}
