/* Every component that one setup can see, usable or not, and the modules that failed. */
#pragma once

#include "loader/loader.h"
#include "loader/setup.h"
#include "settings/layers.h"

typedef struct {
    const char *file;
    const char *problem; /* NULL, or why it cannot be used */
    const char *name;    /* NULL for a module that failed before it named a component */
    const char *key;     /* "tl.shm." or "algorithm.allgather.ring." */
    const char *label;   /* "tl/shm" or "algorithm/allgather/ring" */
    tutti_kind_t kind;
    bool lazy;      /* its module is opened on demand; until then it has no descriptor */
    bool replaced;  /* by an earlier entry with the same key */
    uint64_t build; /* of the module of an algorithm or a CL that is not stock */
    component_t component;
    binding_t *bindings;
    size_t binding_count;
} entry_t;

static inline bool kind_writes_plans(tutti_kind_t kind)
{
    return kind == TUTTI_KIND_ALGORITHM || kind == TUTTI_KIND_CL;
}

/* Sorted by kind and key, with nameless entries last. */
typedef ARRAY(entry_t) catalog_t;

/* Looks in the folders of `path`, which may be NULL, and then beside the library. */
tutti_status_t catalog_scan(catalog_t *catalog, arena_t *arena, const char *path);

/* Gives a lazy entry its descriptor, or a problem. */
tutti_status_t catalog_load(entry_t *entry, arena_t *arena);
