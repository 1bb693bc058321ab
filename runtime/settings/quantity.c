/* The one parser of numbers with units, for settings, TUTTI_TUNE and the command's flags. */
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <tutti/spelling.h>

#include "base/clock.h"
#include "settings/spelling.h"
#include "settings/value.h"

enum { TYPED_MAX = 128 };

/* Largest first, down to a factor of 1. The first of the names is the one that is printed. */
typedef struct {
    int64_t factor;
    const char *names;
} unit_t;

typedef struct {
    int64_t bare; /* the factor of a number without a unit */
    long double lowest, highest;
    bool takes_inf; /* for the highest */
    unit_t units[8];
} quantity_t;

static const quantity_t quantities[] = {
    [TUTTI_SETTING_INT] = {1, INT32_MIN, INT32_MAX, false, {{1, ""}}},
    [TUTTI_SETTING_SIZE] = {.bare = 1,
                            .highest = SIZE_MAX,
                            .takes_inf = true,
                            .units = {{INT64_C(1) << 40, "TiB,t,tb,ti"},
                                      {1 << 30, "GiB,g,gb,gi"},
                                      {1 << 20, "MiB,m,mb,mi"},
                                      {1 << 10, "KiB,k,kb,ki"},
                                      {1, "B,byte,bytes"}}},
    [TUTTI_SETTING_DURATION] = {.bare = SECOND,
                                .highest = TUTTI_FOREVER,
                                .takes_inf = true,
                                .units = {{86400 * SECOND, "d,day,days"},
                                          {3600 * SECOND, "h,hr,hour,hours"},
                                          {60 * SECOND, "m,min,mins,minute,minutes"},
                                          {SECOND, "s,sec,secs,second,seconds"},
                                          {MILLISECOND, "ms,msec"},
                                          {MICROSECOND, "us,usec,\u00b5s,\u03bcs"},
                                          {1, "ns,nsec"}}},
    /* "Gb/s" is not among them, since in any letter case it could mean bytes. */
    [TUTTI_SETTING_RATE] = {.bare = 1,
                            .highest = TUTTI_FOREVER,
                            .takes_inf = true,
                            .units = {{1000000000, "Gbit/s,g,gbit,gbits,gbits/s,gbps,gbe"},
                                      {1000000, "Mbit/s,m,mbit,mbits,mbits/s,mbps"},
                                      {1000, "kbit/s,k,kbit,kbits,kbits/s,kbps"},
                                      {1, "bit/s,bit,bits,bits/s,bps"}}},
};

static int64_t factor_of(const quantity_t *quantity, const char *name)
{
    if (!*name)
        return quantity->bare;
    for (const unit_t *unit = quantity->units; unit->factor; unit++)
        if (list_has(unit->names, name))
            return unit->factor;
    return 0;
}

/* The mantissa of a long double holds any 64-bit integer. */
static bool parse(tutti_setting_type_t type, const char *typed, size_t length, long double *amount)
{
    const quantity_t *quantity = &quantities[type];
    char text[TYPED_MAX] = "", *end;

    if (!typed)
        return false;
    typed = spelling_trim(typed, &length);
    if (length >= sizeof text)
        return false;
    memcpy(text, typed, length);
    *amount = quantity->highest;
    if (list_has("inf,infinite,infinity", text))
        return quantity->takes_inf;

    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return false;
    long double number = strtold_l(text, &end, plain);
    freelocale(plain);

    int64_t factor = factor_of(quantity, end + strspn(end, BLANKS));
    if (end == text || !factor || (factor == 1 && number != truncl(number)))
        return false;
    *amount = roundl(number * (long double)factor);
    return number >= quantity->lowest && *amount <= quantity->highest;
}

bool tutti_size_parse(const char *typed, size_t length, size_t *bytes)
{
    long double amount;

    if (!parse(TUTTI_SETTING_SIZE, typed, length, &amount))
        return false;
    *bytes = (size_t)amount;
    return true;
}

bool tutti_duration_parse(const char *typed, size_t length, int64_t *nanoseconds)
{
    long double amount;

    if (!parse(TUTTI_SETTING_DURATION, typed, length, &amount))
        return false;
    *nanoseconds = (int64_t)amount;
    return true;
}

bool quantity_parse(tutti_setting_type_t type, const char *text, int64_t *number)
{
    long double amount;

    if (!parse(type, text, strlen(text), &amount) || amount > INT64_MAX)
        return false;
    *number = (int64_t)amount;
    return true;
}

const char *quantity_format(arena_t *arena, tutti_setting_type_t type, int64_t number)
{
    const unit_t *unit = quantities[type].units;

    if (number == TUTTI_FOREVER && (type == TUTTI_SETTING_DURATION || type == TUTTI_SETTING_RATE))
        return "inf";
    if (number == 0)
        return "0";
    while (number % unit->factor)
        unit++;
    return arena_print(arena, "%" PRId64 "%.*s", number / unit->factor,
                       (int)strcspn(unit->names, ","), unit->names);
}
