/* Writes a verdict's text piece by piece. What does not fit is cut off. */
#include "health/verdict.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static void add_list(verdict_t *verdict, const char *format, va_list arguments)
{
    size_t used = strlen(verdict->text);

    vsnprintf(verdict->text + used, sizeof verdict->text - used - 1, format, arguments);
}

void text_add(verdict_t *verdict, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_list(verdict, format, arguments);
    va_end(arguments);
}

verdict_t text_begin(const health_t *health, const stall_t *stall, tutti_status_t status)
{
    verdict_t verdict = {.status = status};

    if (stall && stall->number > 0)
        text_add(&verdict, "%s #%" PRIu64 " on ", tutti_collective_name(stall->summary.collective),
                 stall->number);
    else if (stall)
        text_add(&verdict, "%s with tag %" PRIu64 " on ",
                 tutti_collective_name(stall->summary.collective), stall->summary.detail);
    text_add(&verdict, "team \"%s\"", health->name);
    return verdict;
}

verdict_t verdict_of(const health_t *health, const stall_t *stall, tutti_status_t status,
                     const char *format, ...)
{
    verdict_t verdict = text_begin(health, stall, status);
    va_list arguments;

    text_add(&verdict, ": ");
    va_start(arguments, format);
    add_list(&verdict, format, arguments);
    va_end(arguments);
    return verdict;
}

void text_add_process(verdict_t *verdict, const health_t *health, int rank)
{
    const contact_t *contact = &health->peers[rank].contact;

    text_add(verdict, "rank %d (pid %d on host %s)", rank, contact->pid, contact->host);
}

group_t group_make(const health_t *health)
{
    return (group_t){health, calloc((size_t)health->params.size, sizeof(bool)), 0, 0};
}

void group_add(group_t *group, int rank)
{
    if (group->count++ == 0)
        group->first = rank;
    if (group->members)
        group->members[rank] = true;
}

void text_add_group(verdict_t *verdict, group_t *group, bool with_process)
{
    if (group->count == 1 && with_process)
        text_add_process(verdict, group->health, group->first);
    else if (group->count > 0 && group->members)
        text_add(verdict, "%s", rank_list(group->members, group->health->params.size).text);
    else if (group->count > 0)
        text_add(verdict, "rank %d and %d more", group->first, group->count - 1);
    free(group->members);
}
