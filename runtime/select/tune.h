/* TUTTI_TUNE, parsed. docs/tuning.md has the grammar, which is UCC's. */
#pragma once

#include <limits.h>
#include <tutti/component.h>

#include "base/array.h"
#include "select/span.h"

enum {
    TUNE_MAX_LENGTH = 65536, /* `tutti tune` may write a choice for every size and datatype */
    TUNE_MAX_RULES = 2048,
    TUNE_MAX_SCORE = 1000000000,
    TUNE_FORCED = INT_MAX
};

/* One size range of one section. */
typedef struct {
    span_t section, algorithm; /* the algorithm's `at` is NULL where the section names none */
    unsigned collectives;      /* a bit for each */
    unsigned memories;         /* a bit for each tutti_memory_t */
    unsigned dtypes;           /* a bit for each tutti_dtype_t */
    size_t first, last;        /* message sizes, both included */
    int parameter;             /* 0: any */
    int score;
    bool every_collective; /* the section names none */
    bool names_dtypes;
    bool fits_team;
    bool covers_v_forms; /* of allgather and reduce_scatter, though it does not name them */
    bool holds_its_end;  /* UCC gives a range's end to the side with the higher score */
    int qualifiers;      /* how many parts of the section narrow it */
} rule_t;

typedef struct {
    const char *variable, *text, *origin;
    ARRAY(rule_t) rules; /* where two apply, the earlier of these counts */
} tune_t;

/* Checks all but the algorithms' names. The strings outlive `tune`; `text` may be NULL. */
tutti_status_t tune_parse(tune_t *tune, const char *variable, const char *text, const char *origin,
                          int ranks);
void tune_free(tune_t *tune);

/* TUTTI_ERR_CONFIG, with a message that points at `token`. */
tutti_status_t tune_mistake(const tune_t *tune, span_t token, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The collective that a rule takes a call for: its own, or the plain form that the rule names. */
tutti_collective_t rule_form(const rule_t *rule, tutti_collective_t collective);

/* The name that a rule means for a collective: a number stands for UCC's algorithm. */
span_t rule_algorithm(const rule_t *rule, tutti_collective_t collective);
bool ucc_has_algorithm(tutti_collective_t collective, span_t name);

/* The size that ranges are about, as UCC counts it, from a count as selection_choose takes it. */
size_t message_bytes(tutti_collective_t collective, size_t count, tutti_dtype_t dtype, int ranks);
