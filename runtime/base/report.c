/* Each thread's last error, the process's log, and the words for both. */
#include "base/report.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/hash.h"

enum { WARNINGS_REMEMBERED = 256 };

static _Thread_local char last_error[ERROR_TEXT_MAX];
static _Atomic tutti_log_level_t log_level = TUTTI_LOG_WARN;
static _Atomic tutti_log_sink_fn log_sink;
static pthread_mutex_t warnings_lock = PTHREAD_MUTEX_INITIALIZER;

FORK_HOOK(warnings, FORK_LEAF, .lock = &warnings_lock)

const char *tutti_last_error(void)
{
    return last_error;
}

void tutti_set_error(const char *format, ...)
{
    char text[ERROR_TEXT_MAX]; /* the arguments may point into last_error */
    int saved_errno = errno;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
    errno = saved_errno;
}

void log_set_level(tutti_log_level_t level)
{
    log_level = level;
}

void tutti_set_log_sink(tutti_log_sink_fn sink)
{
    log_sink = sink;
}

void tutti_log(tutti_log_level_t level, const char *format, ...)
{
    static const char *const labels[] = {"", "error", "warning", "info", "debug"};
    tutti_log_sink_fn sink = log_sink;
    char text[ERROR_TEXT_MAX];
    va_list arguments;

    if (level > log_level)
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (sink)
        sink(level, text);
    else
        fprintf(stderr, "tutti[%d] %s: %s\n", (int)getpid(), labels[level], text);
}

static bool is_new_warning(uint64_t hash)
{
    static uint64_t seen[WARNINGS_REMEMBERED];
    static unsigned count;
    bool first = true;

    pthread_mutex_lock(&warnings_lock);
    for (int i = 0; i < WARNINGS_REMEMBERED; i++)
        first &= seen[i] != hash;
    if (first)
        seen[count++ % WARNINGS_REMEMBERED] = hash;
    pthread_mutex_unlock(&warnings_lock);
    return first;
}

void log_warn_once(const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (is_new_warning(hash_bytes(0, text, strlen(text))))
        tutti_log(TUTTI_LOG_WARN, "%s", text);
}

rank_list_t rank_list(const bool *marked, int size)
{
    return rank_list_as(marked, size, NULL);
}

rank_list_t rank_list_as(const bool *marked, int size, const int *numbers)
{
    enum { ROOM_FOR_THE_END = 48 };
    rank_list_t list;
    int total = 0;

    for (int rank = 0; rank < size; rank++)
        total += marked[rank];
    char *at = stpcpy(list.text, total == 0 ? "no rank" : total == 1 ? "rank" : "ranks");
    char separator = ' ';

    for (int first = 0; first < size; first++) {
        if (!marked[first])
            continue;
        if (at > list.text + sizeof list.text - ROOM_FOR_THE_END) {
            sprintf(at, ",... (%d in all)", total);
            break;
        }
        int last = first;
        while (last + 1 < size && marked[last + 1] &&
               (!numbers || numbers[last + 1] - 1L == numbers[last]))
            last++;
        at += sprintf(at, "%c%d", separator, numbers ? numbers[first] : first);
        if (last > first)
            at += sprintf(at, "-%d", numbers ? numbers[last] : last);
        separator = ',';
        first = last;
    }
    return list;
}

/* ---- Words ---- */

static _Atomic(const tutti_term_t *) latest_terms;

void tutti_set_terms(const tutti_term_t *terms)
{
    latest_terms = terms;
}

const tutti_term_t *process_terms(void)
{
    return latest_terms;
}

const char *term_in(const tutti_term_t *terms, const char *term)
{
    for (; term && terms && terms->term; terms++)
        if (strcmp(terms->term, term) == 0)
            return terms->word ?: term;
    return term;
}

wording_t wording_for(const tutti_term_t *terms, const char *name)
{
    wording_t wording = {.terms = terms};

    snprintf(wording.title, sizeof wording.title, "%s \"%s\"", team_term(&wording, "team"), name);
    return wording;
}
