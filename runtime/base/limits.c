/* Names the limit that a process has met, and looks ahead for one. Nothing here allocates. */
#include "base/limits.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/array.h"
#include "base/report.h"

static _Thread_local unsigned shortages;

unsigned shortage_count(void)
{
    return shortages;
}

/* Adds to the last error those limits that are set and can cause `error`, in ulimit's own units. */
static void name_limits(int error)
{
    static const struct {
        int error, resource;
        char option;
        unsigned unit;
    } limits[] = {
        {EMFILE, RLIMIT_NOFILE, 'n', 1},  {ENOMEM, RLIMIT_AS, 'v', 1024},
        {ENOMEM, RLIMIT_DATA, 'd', 1024}, {EAGAIN, RLIMIT_AS, 'v', 1024},
        {EAGAIN, RLIMIT_DATA, 'd', 1024}, {EAGAIN, RLIMIT_NPROC, 'u', 1},
    };
    bool named = false;

    shortages += tutti_is_shortage(error) || error == EAGAIN;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit limit;

        if (limits[i].error != error || getrlimit(limits[i].resource, &limit) != 0 ||
            limit.rlim_cur == RLIM_INFINITY)
            continue;
        tutti_set_error("%s%s`ulimit -%c` is %ju", tutti_last_error(), named ? ", " : " (",
                        limits[i].option, (uintmax_t)limit.rlim_cur / limits[i].unit);
        named = true;
    }
    if (named)
        tutti_set_error("%s)", tutti_last_error());
    else if (error == ENFILE)
        tutti_set_error("%s (the host has reached `sysctl fs.file-max`)", tutti_last_error());
}

void tutti_set_system_error(int error, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    int saved_errno = errno;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    errno = error;
    if (error == ENOMEM)
        tutti_set_error("%s: out of memory", text);
    else
        tutti_set_error("%s: %m", text);
    name_limits(error);
    errno = saved_errno;
}

void report_out_of_memory(const char *function)
{
    if (process_terms())
        tutti_set_error("out of memory");
    else
        tutti_set_error("out of memory in %s", function);
    name_limits(ENOMEM);
}

/* The kernel hands out the lowest free number. So from the top, this looks at `count` numbers
 * however many are open, until the process has been within `count` of its limit. */
int count_free_descriptors(int count)
{
    struct rlimit limit;
    int available = 0;

    getrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = limit.rlim_cur < INT_MAX ? (int)limit.rlim_cur : INT_MAX;
         available < count && fd--;)
        available += fcntl(fd, F_GETFD) < 0;
    return available;
}

tutti_status_t tutti_check_descriptors(int count, const char *user)
{
    int available = count_free_descriptors(count);

    if (available < count)
        return tutti_fail_errno(EMFILE, "%s needs %d more descriptor%s, with %d left", user, count,
                                count == 1 ? "" : "s", available);
    return TUTTI_OK;
}

/* Private and writable, it counts as the heap does. Its pages are never touched. */
tutti_status_t tutti_check_memory(size_t bytes, const char *user)
{
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (trial == MAP_FAILED)
        return tutti_fail_errno(ENOMEM, "%s needs %zu more bytes", user, bytes);
    munmap(trial, bytes);
    return TUTTI_OK;
}
