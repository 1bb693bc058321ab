/* A size or a duration means the same in a setting, in TUTTI_TUNE and in every command's flags. */
#include <tutti/spelling.h>

#include "base/array.h"
#include "harness/harness.h"
#include "loader/setup.h"
#include "select/tune.h"

/* Each of these gives what one place makes of the text, or -1 if it refuses it. */

static int64_t as_setting(const char *key, const char *text)
{
    tutti_config_t config = {sizeof config, .settings = STRINGS(scratch_text("%s=%s", key, text))};
    setup_t *setup;

    if (setup_create(&config, &setup) != TUTTI_OK)
        return -1;

    const core_settings_t *core = setup_core(setup);
    int64_t value = strcmp(key, "timeout") == 0 ? core->timeout : (int64_t)core->ipc_cache_size;

    setup_release(setup);
    return value;
}

static int64_t as_rule(const char *text)
{
    tune_t tune;

    if (tune_parse(&tune, "TUTTI_TUNE", scratch_text("%s-inf:0", text), "a test", 2) != TUTTI_OK)
        return -1;

    int64_t first = (int64_t)tune.rules.items->first;
    tune_free(&tune);
    return first;
}

/* The number that a command prints after `words`. */
static int64_t as_flag(outcome_t outcome, const char *words)
{
    const char *found = strstr(scratch_text("%s%s", outcome.out, outcome.err), words);

    if (found)
        return strtoll(found + strlen(words), NULL, 10);
    EXPECT_EXIT(outcome, 2);
    EXPECT_CONTAINS(outcome.err, "takes a size");
    return -1;
}

TEST(quantities, sizes_agree_everywhere)
{
    static const struct {
        const char *text;
        int64_t bytes;
    } sizes[] = {{"4096", 4096},   {"64k", 65536}, {"1.5m", 1572864}, {"1.5MiB", 1572864},
                 {" 2 KB ", 2048}, {"9 bytes", 9}, {".7Ki", 717},     {"1e3", 1000},
                 {"1.5", -1},      {"1,5m", -1},   {"4kk", -1},       {"16777216t", -1}};

    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *text = sizes[i].text;
        size_t bytes;
        int64_t results[] = {tutti_size_parse(text, strlen(text), &bytes) ? (int64_t)bytes : -1,
                             as_setting("ipc_cache_size", text),
                             as_rule(text),
                             as_flag(run_tutti("explain", "bcast", "-n1", "-b", text), "bcast of "),
                             as_flag(run_tutti("bench", "bcast", "-b", text, "-e0"), "-b is "),
                             as_flag(run_tutti("tune", "-b", text, "-e0"), "-b is ")};

        for (size_t place = 0; place < COUNT_OF(results); place++)
            EXPECT_THAT(results[place] == sizes[i].bytes, "\"%s\" is %jd in place %zu", text,
                        (intmax_t)results[place], place);
    }
}

/* No command prints its time, but each takes up to a day, so the spellings of a day bracket it. */
TEST(quantities, durations_agree_everywhere)
{
    static const struct {
        const char *text;
        int64_t seconds;
    } times[] = {{"86400", 86400},  {"1440 MIN", 86400}, {"1d", 86400},   {"86400000ms", 86400},
                 {"86401s", 86401}, {"1440.5m", 86430},  {"25hr", 90000}, {"1m30s", -1}};

    for (size_t i = 0; i < COUNT_OF(times); i++) {
        const char *text = times[i].text;
        int64_t seconds = times[i].seconds, nanoseconds = -1;
        int status = seconds == 86400 ? 0 : 2;

        tutti_duration_parse(text, strlen(text), &nanoseconds);
        EXPECT_EQUAL(nanoseconds, seconds < 0 ? -1 : seconds * 1000000000);
        EXPECT_EQUAL(as_setting("timeout", text), nanoseconds);
        EXPECT_EXIT(run_tutti("tune", "-t", text, "--help"), status);
        EXPECT_EXIT(run_tutti("trace", "--timeout", text, "--help"), status);
        EXPECT_EXIT(run_tutti("bench", "-T", text, "--help"), seconds < 0 ? 2 : 0);
    }
}
