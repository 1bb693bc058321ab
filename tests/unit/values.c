/* Values of each type, as people spell them. */
#include "harness/harness.h"
#include "settings/value.h"

static const char *const choices[] = {"off", "auto", "loopback", NULL};
static const tutti_setting_t truth = {.type = TUTTI_SETTING_BOOL};
static const tutti_setting_t whole = {
    .type = TUTTI_SETTING_INT, .minimum = -5, .maximum = INT64_MAX};
static const tutti_setting_t size = {.type = TUTTI_SETTING_SIZE, .maximum = INT64_MAX};
static const tutti_setting_t slot = {
    .type = TUTTI_SETTING_SIZE, .minimum = 4096, .maximum = 1 << 20};
static const tutti_setting_t duration = {.type = TUTTI_SETTING_DURATION, .maximum = TUTTI_FOREVER};
static const tutti_setting_t brief = {.type = TUTTI_SETTING_DURATION, .maximum = 1000000000};
static const tutti_setting_t rate = {
    .type = TUTTI_SETTING_RATE, .minimum = 1000000, .maximum = TUTTI_FOREVER};
static const tutti_setting_t choice = {.type = TUTTI_SETTING_CHOICE, .choices = choices};
static const tutti_setting_t text = {.type = TUTTI_SETTING_TEXT};
static const tutti_setting_t filter = {.type = TUTTI_SETTING_FILTER};

static void expect_all(const tutti_setting_t *setting, const char *wanted,
                       const char *const *spellings)
{
    for (; *spellings; spellings++) {
        arena_t arena = {0};
        max_align_t field;
        value_result_t result = value_parse(&arena, setting, *spellings, &field);
        const char *got = result == VALUE_BAD     ? "(bad)"
                          : result == VALUE_EMPTY ? "(unset)"
                                                  : value_format(&arena, setting, &field);

        EXPECT_THAT(strcmp(got, wanted) == 0, "\"%s\" is %s, not %s", *spellings, got, wanted);
        arena_free(&arena);
    }
}

TEST(values, truth_has_many_spellings)
{
    expect_all(&truth, "yes", STRINGS("1", "y", "Y", "YES", "on", " True\r\n", "'yes'"));
    expect_all(&truth, "no", STRINGS("0", "n", "No", "OFF", "false"));
    expect_all(&truth, "(bad)", STRINGS("2", "ye", "yess", "y,n", "1,y"));
}

TEST(values, sizes_agree_in_every_spelling)
{
    expect_all(&size, "64KiB",
               STRINGS("65536", "64k", "64K", "64KB", "64kib", "64 KiB", "\"64k\"", "0x10000",
                       "0.0625M", "065536", "65536 bytes", "\u00a064k\u00a0", "\u201c64k\u201d"));
    expect_all(&size, "4GiB", STRINGS("4294967296", "4g"));
    expect_all(&size, "(bad)", STRINGS("k", "64kk", "1,5M", "-1", "1.5", "64 k b", "inf", "nan"));
}

TEST(values, durations_take_fractions_and_inf)
{
    expect_all(&duration, "90s", STRINGS("90", "90s", "1.5m", "1.5 MIN", "90000ms", "9e1"));
    expect_all(&duration, "100ms", STRINGS("0.1", ".1s", "100000us"));
    expect_all(&duration, "inf", STRINGS("inf", "INF", "Infinity"));
    expect_all(&duration, "(bad)", STRINGS("-1s", "-inf", "5 parsecs", "1m30s", "nan"));
    expect_all(&brief, "(bad)", STRINGS("inf", "1001ms"));
}

TEST(values, rates_are_in_bits_and_powers_of_ten)
{
    expect_all(&rate, "1Gbit/s",
               STRINGS("1gbit", "1 Gbit/s\r\n", "1G", "1Gbps", "1000mbit", "1e9"));
    expect_all(&rate, "2500Mbit/s", STRINGS("2.5GbE"));
    expect_all(&rate, "inf", STRINGS("INF"));
    expect_all(&rate, "(bad)", STRINGS("1000", "0", "-1g", "1GB/s", "1GiB", "fast", "1e99"));
}

TEST(values, overflow_is_refused_and_the_ends_of_a_range_are_not)
{
    expect_all(&whole, "2147483647", STRINGS("2147483647"));
    expect_all(&whole, "-5", STRINGS("-5", "-5.0"));
    expect_all(&whole, "(bad)", STRINGS("2147483648", "4294967297", "-6", "1.5", "4k", "1e999"));
    expect_all(&size, "(bad)", STRINGS("18446744073709551617", "16777216T", "8388608T"));
    expect_all(&duration, "(bad)", STRINGS("9223372037s", "1e99999"));
    expect_all(&slot, "4KiB", STRINGS("4096"));
    expect_all(&slot, "1MiB", STRINGS("1024k"));
    expect_all(&slot, "(bad)", STRINGS("4095", "1048577"));
}

TEST(values, choices_ignore_case_and_off_is_any_no)
{
    expect_all(&choice, "loopback", STRINGS("LoopBack", " loopback "));
    expect_all(&choice, "off", STRINGS("off", "0", "false"));
    expect_all(&choice, "(bad)", STRINGS("loop", "1", "auto,off"));
}

TEST(values, text_keeps_its_case_and_empty_is_unset)
{
    expect_all(&text, "A b", STRINGS("A b", " \"A b\"\r"));
    expect_all(&text, "(unset)", STRINGS("", " \r", "\"\""));
    expect_all(&size, "(unset)", STRINGS("", "''"));
}

TEST(values, filters_lose_blanks_and_empty_items)
{
    expect_all(&filter, "a,b", STRINGS("a,b", " a , b ", ",a,,b,", "a b", "\"a\",\"b\""));
    expect_all(&filter, "^a,b", STRINGS("^a,b", "^ a, b", "^a,^b", ",^a,b"));
    expect_all(&filter, "all", STRINGS("ALL", "a,all"));
    expect_all(&filter, "(unset)", STRINGS(",", "^"));
    expect_all(&filter, "(bad)", STRINGS("a,^b"));
}

TEST(values, filters_match_whole_names_in_any_case)
{
    EXPECT(tutti_filter_allows(NULL, "shm"));
    EXPECT(tutti_filter_allows("self,SHM", "shm"));
    EXPECT(!tutti_filter_allows("eth0", "eth") && !tutti_filter_allows("eth0", "eth01"));
    EXPECT(!tutti_filter_allows("^self,shm", "shm") && tutti_filter_allows("^self,shm", "ucx"));
    EXPECT(!tutti_filter_allows("^all", "shm"));
}
