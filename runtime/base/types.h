/* What the runtime knows of each collective and datatype, as tables. */
#pragma once

#include <tutti/collectives.h>

enum { DTYPE_COUNT = TUTTI_COMPLEX128 + 1, OP_COUNT = TUTTI_LXOR + 1 };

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

/* Older names, until their last users have the new ones. */
typedef tutti_collective_info_t collective_info_t;
typedef tutti_layout_t layout_t;
#define LAYOUT_NONE TUTTI_LAYOUT_NONE
#define LAYOUT_VECTOR TUTTI_LAYOUT_VECTOR
#define LAYOUT_OWN TUTTI_LAYOUT_OWN
#define LAYOUT_PER_RANK TUTTI_LAYOUT_PER_RANK
enum { MEMORY_COUNT = TUTTI_MEMORY_ZE + 1 };
enum { COLLECTIVE_COUNT = TUTTI_SEND, CALL_KIND_COUNT = TUTTI_RECV + 1 };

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
