/* An MC for the loader's tests, which is never opened. A macro gives each build of it one fault. */
#include <signal.h>
#include <tutti/mc.h>

#include "module.h"

#ifndef NAME
#define NAME "mock"
#endif

#ifndef ABI_AHEAD
#define ABI_AHEAD 0
#endif

#ifdef UNRESOLVED
void function_that_nothing_defines(void);
#endif

#ifdef SETS_HANDLERS
static void on_signal(int number)
{
    (void)number;
}

__attribute__((constructor)) static void set_handlers(void)
{
    signal(SIGTERM, on_signal);
    signal(SIGUSR1, on_signal);
}
#endif

static void never_called(void)
{
#ifdef UNRESOLVED
    function_that_nothing_defines();
#endif
}

static const tutti_setting_t settings[] = {
    {"pool_size", TUTTI_SETTING_SIZE, TUTTI_SETTING_TEAM_WIDE, offsetof(mock_settings_t, pool_size),
     "64KiB", 4096, 1 << 30, .help = "A size."},
    {"label", TUTTI_SETTING_TEXT, 0, offsetof(mock_settings_t, label), .help = "A text."},
    {0},
};

#define OPERATION(name) .name = (__typeof__(mock.name))never_called

static const tutti_mc_t mock = {
    .component = {.abi_version = TUTTI_ABI_VERSION + ABI_AHEAD,
                  .size = sizeof mock,
                  .kind = TUTTI_KIND_MC,
                  .score = 7,
                  .name = NAME,
                  .summary = "a mock",
                  .settings = settings,
                  .settings_size = sizeof(mock_settings_t)},
    OPERATION(open),
    OPERATION(close),
    OPERATION(allocate),
    OPERATION(release),
    OPERATION(copy),
};

TUTTI_MODULE(&mock.component);
