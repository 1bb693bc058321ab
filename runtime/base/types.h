/* What the runtime knows of each collective and datatype, as tables. */
#pragma once

#include <tutti/collectives.h>

enum { DTYPE_COUNT = TUTTI_FLOAT64_INT32 + 1, OP_COUNT = TUTTI_MAXLOC + 1 };

/* What a call's summary has for any user's op. */
enum { USER_OP = OP_COUNT };

extern const tutti_collective_info_t collective_info[];
extern const int collective_count; /* send and recv are among them */

/* It takes any number. */
static inline bool has_plans(int collective)
{
    return collective >= 0 && collective < collective_count &&
           !collective_info[collective].point_to_point;
}

/* A bit for each that has. */
unsigned collectives_with_plans(void);

typedef struct {
    const char *name;
    size_t bytes;
    unsigned ops;     /* a bit for each op that fits */
    bool small_float; /* rounded after every fold, so selection prefers a single one */
} dtype_info_t;

extern const dtype_info_t dtype_info[DTYPE_COUNT];

typedef struct {
    const char *name;
    const char *driver;  /* the library that a program gets it from, without its version */
    const char *aliases; /* as in tutti_collective_info_t */
} memory_info_t;

extern const memory_info_t memory_info[];
extern const int memory_count;
