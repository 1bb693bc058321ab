/* The public side of TUTTI_STATS, and what a process writes at its exit. */
#include "base/fork.h"
#include "base/report.h"
#include "health/trace_files.h"
#include "loader/setup.h"
#include "stats/stats.h"

static _Atomic bool has_read_settings;

static void forget_in_child(void)
{
    has_read_settings = false;
}

FORK_HOOK(statistics, FORK_LEAF, .in_child = forget_in_child)

int tutti_stats_ignore(int ignore)
{
    bool before = meter_ignores_thread;

    meter_ignores_thread = ignore;
    return before;
}

/* A process that only passes calls on has no team whose settings could name the file. */
static tutti_status_t read_settings_once(void)
{
    setup_t *setup;

    if (atomic_load_explicit(&has_read_settings, memory_order_acquire))
        return TUTTI_OK;

    tutti_status_t status = setup_create(NULL, &setup);
    if (status == TUTTI_OK) {
        stats_start(setup_core(setup));
        setup_release(setup);
    }
    has_read_settings = true;
    return status;
}

tutti_status_t tutti_stats_pass_on(const char *name)
{
    if (!name)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the name is NULL", __func__);
    TRY(read_settings_once());
    if (stats_are_on() && !stats_pass_on(name))
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the name is not UTF-8, or memory has run out",
                          __func__);
    return TUTTI_OK;
}

/* A destructor runs after the program's exit handlers, which may still communicate. */
__attribute__((destructor)) void tutti_before_exit(void)
{
    stats_write();
    trace_files_write_at_exit();
}
