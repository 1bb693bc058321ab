/* The parser of TUTTI_TUNE. A part's look says what it is, so parts may come in any order. */
#include "select/tune.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <tutti/spelling.h>

#include "base/report.h"
#include "base/types.h"

enum { SHOWN_MAX = 80 };

/* A line that is right for UCC is no mistake, so these are taken, and cover no call. */
static const char *const memories_of_ucc_alone[] = {"cuda_managed", "rocm", "rocm_managed", NULL};
static const char *const collectives_of_ucc_alone[] = {"fanin", "fanout", NULL};

static bool read_team_size(span_t text, size_t *value)
{
    *value = SIZE_MAX;
    return span_listed(text, "inf") || span_number(text, value);
}

tutti_status_t tune_mistake(const tune_t *tune, span_t token, const char *format, ...)
{
    char reason[ERROR_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return tutti_fail(TUTTI_ERR_CONFIG, "%s, from %s: \"%.*s%s\" at character %td: %s",
                      tune->variable, tune->origin, (int)MIN(token.length, SHOWN_MAX), token.at,
                      token.length > SHOWN_MAX ? "..." : "", token.at - tune->text + 1, reason);
}

/* ---- The parts of a section ---- */

typedef struct {
    tune_t *tune;
    int ranks;
    rule_t rule;
    span_t ranges;
} section_t;

enum { NAMES_BYTES = 512 };

static void list_name(char names[NAMES_BYTES], const char *name)
{
    size_t used = strlen(names);

    snprintf(names + used, NAMES_BYTES - used, "%s%s", used > 0 ? ", " : "", name);
}

static tutti_status_t unknown_word(const section_t *section, span_t word)
{
    char collectives[NAMES_BYTES] = "", memories[NAMES_BYTES] = "";

    for (int collective = 0; collective < collective_count; collective++)
        if (has_plans(collective))
            list_name(collectives, collective_info[collective].name);
    for (tutti_memory_t memory = TUTTI_MEMORY_HOST; tutti_memory_name(memory); memory++)
        list_name(memories, tutti_memory_name(memory));
    return tune_mistake(
        section->tune, word,
        "expected collectives (%s), memory types (%s), datatypes (bfloat16), sizes (0-4k), "
        "team sizes ([2-8]), a score (0, inf) or an algorithm (@name), with \":\" between them",
        collectives, memories);
}

static bool is_among(span_t typed, const char *const *names)
{
    while (*names && !tutti_name_matches(typed.at, typed.length, *names))
        names++;
    return *names;
}

static bool read_collective(span_t name, unsigned *collectives)
{
    for (int i = 0; i < collective_count; i++)
        if (has_plans(i) && tutti_name_matches(name.at, name.length, collective_info[i].name)) {
            *collectives |= 1U << i;
            return true;
        }
    return is_among(name, collectives_of_ucc_alone);
}

/* A call that declares no memory type counts as host, since ranks' pointers may differ. */
static bool read_memory(span_t name, unsigned *memories)
{
    for (tutti_memory_t memory = TUTTI_MEMORY_HOST; tutti_memory_name(memory); memory++)
        if (tutti_name_matches(name.at, name.length, tutti_memory_name(memory))) {
            *memories |= 1U << memory | (memory == TUTTI_MEMORY_HOST ? 1U << TUTTI_MEMORY_AUTO : 0);
            return true;
        }
    return is_among(name, memories_of_ucc_alone);
}

static bool read_dtype(span_t name, unsigned *dtypes)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (tutti_name_matches(name.at, name.length, dtype_info[dtype].name)) {
            *dtypes |= 1U << dtype;
            return true;
        }
    return false;
}

static tutti_status_t read_names(const section_t *section, span_t part,
                                 bool (*read_name)(span_t, unsigned *), unsigned *set)
{
    span_t name;

    *set = 0;
    while (span_next(&part, ',', &name))
        if (!read_name(name, set))
            return unknown_word(section, name);
    return TUTTI_OK;
}

static tutti_status_t parse_collectives(section_t *section, span_t part)
{
    section->rule.every_collective = false;
    return read_names(section, part, read_collective, &section->rule.collectives);
}

static tutti_status_t parse_memories(section_t *section, span_t part)
{
    return read_names(section, part, read_memory, &section->rule.memories);
}

static tutti_status_t parse_dtypes(section_t *section, span_t part)
{
    section->rule.names_dtypes = true;
    return read_names(section, part, read_dtype, &section->rule.dtypes);
}

static tutti_status_t keep_ranges(section_t *section, span_t part)
{
    section->ranges = part;
    return TUTTI_OK;
}

static tutti_status_t parse_team_sizes(section_t *section, span_t part)
{
    span_t item, from, to;
    size_t first, last, ranks = (size_t)section->ranks;

    if (part.length < 3 || part.at[0] != '[' || part.at[part.length - 1] != ']')
        return tune_mistake(section->tune, part, "team sizes look like [2-8,16,64-inf]");
    section->rule.fits_team = false;
    for (span_t list = {part.at + 1, part.length - 2}; span_next(&list, ',', &item);) {
        if (!span_cut(item, '-', &from, &to))
            to = from;
        if (!span_number(from, &first) || !read_team_size(to, &last) || first > last)
            return tune_mistake(section->tune, item,
                                "team sizes look like [2-8,16,64-inf], each from low to high");
        section->rule.fits_team |= first <= ranks && ranks <= last;
    }
    return TUTTI_OK;
}

static tutti_status_t parse_score(section_t *section, span_t part)
{
    size_t score = TUNE_FORCED;

    if (!span_listed(part, "inf") && (!span_number(part, &score) || score > TUNE_MAX_SCORE))
        return tune_mistake(section->tune, part,
                            "a score is a number from 0 to %d or inf, and sizes look like 0-4k",
                            TUNE_MAX_SCORE);
    section->rule.score = (int)score;
    section->rule.holds_its_end = score == TUNE_FORCED;
    return TUTTI_OK;
}

static tutti_status_t parse_algorithm(section_t *section, span_t part)
{
    span_t name, suffix;
    size_t parameter = 0;
    bool has_parameter = span_cut((span_t){part.at + 1, part.length - 1}, '/', &name, &suffix);

    if (part.at[0] != '@' || name.length == 0 ||
        (has_parameter &&
         (!span_number(suffix, &parameter) || parameter == 0 || parameter > INT_MAX)))
        return tune_mistake(section->tune, part,
                            "an algorithm looks like @name, or @name/4 with its parameter");
    section->rule.algorithm = name;
    section->rule.parameter = (int)parameter;
    return TUTTI_OK;
}

typedef enum {
    COLLECTIVES,
    RANGES,
    MEMORIES,
    DTYPES,
    TEAM_SIZES,
    SCORE,
    ALGORITHM,
    PART_KINDS
} part_kind_t;

static const struct {
    const char *name;
    tutti_status_t (*parse)(section_t *section, span_t part);
} parts[PART_KINDS] = {
    [COLLECTIVES] = {"its collectives", parse_collectives},
    [RANGES] = {"its sizes", keep_ranges},
    [MEMORIES] = {"its memory types", parse_memories},
    [DTYPES] = {"its datatypes", parse_dtypes},
    [TEAM_SIZES] = {"its team sizes", parse_team_sizes},
    [SCORE] = {"a score", parse_score},
    [ALGORITHM] = {"an algorithm", parse_algorithm},
};

static part_kind_t part_by_first_item(span_t item)
{
    unsigned ignored = 0;

    if (item.at[0] == '@')
        return ALGORITHM;
    if (item.at[0] == '[')
        return TEAM_SIZES;
    if (isdigit((unsigned char)item.at[0]) || item.at[0] == '.')
        return memchr(item.at, '-', item.length) ? RANGES : SCORE;
    if (span_listed(item, "inf"))
        return SCORE;
    if (read_memory(item, &ignored))
        return MEMORIES;
    if (read_dtype(item, &ignored))
        return DTYPES;
    return read_collective(item, &ignored) ? COLLECTIVES : PART_KINDS;
}

/* ---- Sections and rules ---- */

/* Until settle_ends, a rule's `last` is the end of its range as written. */
static tutti_status_t add_rule(section_t *section, size_t first, size_t end)
{
    tune_t *tune = section->tune;

    section->rule.first = first;
    section->rule.last = end;
    if (tune->rules.count == TUNE_MAX_RULES)
        return tune_mistake(tune, section->rule.section,
                            "this is past the limit of %d ranges in all", TUNE_MAX_RULES);
    return array_push(&tune->rules, section->rule) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t add_rules(section_t *section)
{
    span_t item, from, to;
    size_t first, end;

    if (!section->ranges.at)
        return add_rule(section, 0, SIZE_MAX);
    while (span_next(&section->ranges, ',', &item)) {
        if (!span_cut(item, '-', &from, &to) || !tutti_size_parse(from.at, from.length, &first) ||
            !tutti_size_parse(to.at, to.length, &end) || first > end)
            return tune_mistake(section->tune, item,
                                "sizes look like 0-4k,1.5m-inf, each from low to high");
        TRY(add_rule(section, first, end));
    }
    return TUTTI_OK;
}

static tutti_status_t parse_section(tune_t *tune, span_t text, int ranks)
{
    section_t section = {.tune = tune,
                         .ranks = ranks,
                         .rule = {.section = text,
                                  .collectives = collectives_with_plans(),
                                  .memories = ~0U,
                                  .dtypes = ~0U,
                                  .score = TUNE_FORCED,
                                  .every_collective = true,
                                  .fits_team = true}};
    bool seen[PART_KINDS] = {false};
    span_t part, item;

    while (span_next(&text, ':', &part)) {
        if (!span_next(&(span_t){part.at, part.length}, ',', &item))
            continue;
        part_kind_t kind = part_by_first_item(item);
        if (kind == PART_KINDS)
            return unknown_word(&section, item);
        if (seen[kind])
            return tune_mistake(tune, part, "this section already has %s; \"#\" starts another",
                                parts[kind].name);
        seen[kind] = true;
        section.rule.qualifiers += kind != SCORE && kind != RANGES;
        TRY(parts[kind].parse(&section, part));
    }
    /* As in UCC, a section that says nothing about its calls is valid. */
    section.rule.fits_team &= seen[SCORE] || seen[ALGORITHM];
    return add_rules(&section);
}

static bool another_starts_at_end(const tune_t *tune, const rule_t *rule)
{
    for (size_t i = 0; i < tune->rules.count; i++) {
        const rule_t *other = &tune->rules.items[i];

        if (other->first == rule->last && other->fits_team &&
            (other->collectives & rule->collectives) && (other->memories & rule->memories) &&
            (other->dtypes & rule->dtypes))
            return true;
    }
    return false;
}

static void settle_ends(tune_t *tune)
{
    for (size_t i = 0; i < tune->rules.count; i++) {
        rule_t *rule = &tune->rules.items[i];

        if (rule->last != SIZE_MAX && rule->last != rule->first &&
            (!rule->holds_its_end || another_starts_at_end(tune, rule)))
            rule->last--;
    }
}

/* UCC refuses sections that overlap. Here one for some datatypes counts, then the narrower one, and
 * then the later one. */
static int by_precedence(const void *left, const void *right)
{
    const rule_t *a = left, *b = right;
    size_t a_width = a->last - a->first, b_width = b->last - b->first;

    if (a->names_dtypes != b->names_dtypes)
        return a->names_dtypes ? -1 : 1;
    if (a_width != b_width)
        return a_width < b_width ? -1 : 1;
    if (a->qualifiers != b->qualifiers)
        return b->qualifiers - a->qualifiers;
    if (a->section.at != b->section.at)
        return a->section.at > b->section.at ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

tutti_status_t tune_parse(tune_t *tune, const char *variable, const char *text, const char *origin,
                          int ranks)
{
    span_t rest = span_of(text), section;
    tutti_status_t status = TUTTI_OK;

    *tune = (tune_t){.variable = variable, .text = text, .origin = origin};
    if (rest.length > TUNE_MAX_LENGTH)
        return tutti_fail(TUTTI_ERR_CONFIG, "%s, from %s, has %zu characters, and the limit is %d",
                          variable, origin, rest.length, TUNE_MAX_LENGTH);
    while (status == TUTTI_OK && span_next(&rest, '#', &section))
        status = parse_section(tune, section, ranks);
    if (status != TUTTI_OK) {
        tune_free(tune);
        return status;
    }
    settle_ends(tune);
    if (tune->rules.count > 1)
        qsort(tune->rules.items, tune->rules.count, sizeof(rule_t), by_precedence);
    return TUTTI_OK;
}

void tune_free(tune_t *tune)
{
    free(tune->rules.items);
    *tune = (tune_t){0};
}

tutti_collective_t rule_form(const rule_t *rule, tutti_collective_t collective)
{
    if (!rule->covers_v_forms || rule->collectives >> collective & 1 ||
        collective_info[collective].pairwise_counts)
        return collective;
    return collective_info[collective].plain;
}

/* ---- What UCC means ---- */

span_t rule_algorithm(const rule_t *rule, tutti_collective_t collective)
{
    span_t names = span_of(collective_info[collective].ucc_algorithms ?: ""), name;
    size_t number;

    if (span_number(rule->algorithm, &number))
        for (size_t i = 0; span_next(&names, ',', &name); i++)
            if (i == number)
                return name;
    return rule->algorithm;
}

bool ucc_has_algorithm(tutti_collective_t collective, span_t name)
{
    return span_listed(name, collective_info[collective].ucc_algorithms ?: "");
}

size_t message_bytes(tutti_collective_t collective, size_t count, tutti_dtype_t dtype, int ranks)
{
    const tutti_collective_info_t *info = &collective_info[collective];
    bool per_rank = tutti_has_rank_blocks(info) && !info->uneven && !info->sized_by_block;
    size_t bytes;
    size_t unit = tutti_dtype_size(dtype) * (per_rank ? (size_t)ranks : 1);

    return __builtin_mul_overflow(count, unit, &bytes) ? SIZE_MAX : bytes;
}
