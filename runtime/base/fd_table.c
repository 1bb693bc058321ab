/* Descriptors for a process that has run out, so that it can still tell its peers. `ulimit -n`
 * bounds the numbers in a table, and a thread may have a table of its own. Unlike a descriptor held
 * in reserve, that costs nothing until it is needed, and no other thread can take it. */
#include <linux/close_range.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/report.h"
#include "base/thread.h"

enum { FEW = 4 };

typedef struct {
    tutti_status_t (*work)(void *argument);
    void *argument;
    const int *kept;
    int count;
    tutti_status_t status;
    char error[ERROR_TEXT_MAX];
} task_t;

static bool is_kept(const task_t *task, int fd)
{
    for (int i = 0; i < task->count; i++)
        if (task->kept[i] == fd)
            return true;
    return false;
}

static void *run_with_own_table(void *argument)
{
    task_t *task = argument;
    int highest = STDERR_FILENO;

    for (int i = 0; i < task->count; i++)
        highest = MAX(highest, task->kept[i]);
    if (syscall(SYS_close_range, highest + 1, ~0U, CLOSE_RANGE_UNSHARE) == 0)
        for (int fd = STDERR_FILENO + 1; fd < highest; fd++)
            if (!is_kept(task, fd))
                syscall(SYS_close_range, fd, fd,
                        0); /* a sanitizer would take close for the program's */
    tutti_set_error("%s", task->error);
    task->status = task->work(task->argument);
    snprintf(task->error, sizeof task->error, "%s", tutti_last_error());
    return NULL;
}

tutti_status_t with_free_descriptors(tutti_status_t (*work)(void *argument), void *argument,
                                     const int *kept, int count)
{
    task_t task = {work, argument, kept, count, TUTTI_OK, ""};
    pthread_t thread;

    if (count_free_descriptors(FEW) == FEW)
        return work(argument);
    snprintf(task.error, sizeof task.error, "%s", tutti_last_error());

    bool started = thread_start(&thread, "tutti-fd-table", run_with_own_table, &task) == TUTTI_OK;
    if (started)
        pthread_join(thread, NULL);
    tutti_set_error("%s", task.error);
    return started ? task.status : work(argument);
}
