/* Writes a verdict's text piece by piece. */
#include "health/verdict.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

static void add_list(verdict_t *verdict, const char *format, va_list arguments)
{
    size_t used = strlen(verdict->text);
    size_t room = sizeof verdict->text - used - 1;
    char *at = verdict->text + used;

    if ((size_t)vsnprintf(at, room, format, arguments) < room)
        return;
    /* Half a character is no text to Python. */
    for (char *end = at + strlen(at); end > at && (end[-1] & 0x80); end--)
        end[-1] = '\0';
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
    if (!memchr(peers->marks, true, (size_t)peers->size))
        return;
    verdict_add(verdict, "%s%s", prefix, rank_list(peers->marks, peers->size).text);
    if (peers->global_ranks)
        verdict_add(verdict, " (global %s)",
                    rank_list_as(peers->marks, peers->size, peers->global_ranks).text);
}

const char *call_name(const peers_t *peers, tutti_collective_t collective, const char *site)
{
    return site && *site ? site : collective_term(&peers->wording, collective);
}

void verdict_add_place(verdict_t *verdict, const char *site)
{
    if (*site_place(site))
        verdict_add(verdict, " at %s", site_place(site));
}

void verdict_add_call_of(verdict_t *verdict, const peers_t *peers, int rank,
                         tutti_collective_t collective, const char *site)
{
    if (site && *site_place(site))
        verdict_add(verdict, "; %s called %s at %s", rank_name(peers, rank).text,
                    call_name(peers, collective, site), site_place(site));
}

void verdict_advise_shrink(verdict_t *verdict, const peers_t *peers)
{
    const char *shrink = team_term(&peers->wording, "tutti_team_shrink");

    if (verdict->advice_at == 0 || verdict->advice_at > strlen(verdict->text))
        verdict->advice_at = (uint32_t)strlen(verdict->text);
    verdict->text[verdict->advice_at] = '\0';
    if (*shrink)
        verdict_add(verdict, "; %s lets the others go on", shrink);
}

verdict_t verdict_begin(const peers_t *peers, const stall_t *stall, tutti_status_t status)
{
    verdict_t verdict = {.status = status};

    if (stall)
        verdict_add(&verdict, "%s %s%" PRIu64 " on ",
                    call_name(peers, stall->summary.collective, stall->site),
                    stall->number > 0 ? "#" : "with tag ",
                    stall->number > 0 ? stall->number : stall->summary.detail);
    verdict_add(&verdict, "%s", peers->wording.title);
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
