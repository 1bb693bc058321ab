/* Every component that one setup can see, usable or not, and the modules that failed. */
#pragma once

#include "loader/component.h"
#include "loader/loader.h"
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
    bindings_t bindings; /* its score comes first */
} catalog_entry_t;

typedef struct catalog {
    arena_t *arena;
    layers_t *layers;
    bindings_t core;                /* of the runtime's own settings, which hold the filters */
    ARRAY(catalog_entry_t) entries; /* by kind and key, with nameless ones last */
} catalog_t;

typedef struct {
    component_t *items; /* NULL until the list is made */
    int count;
    bool partial; /* the filter allows a lazy module that was not demanded */
} component_list_t;

static inline bool kind_writes_plans(tutti_kind_t kind)
{
    return kind == TUTTI_KIND_ALGORITHM || kind == TUTTI_KIND_CL;
}

/* ---- catalog.c: finding modules ---- */

/* Looks in the folders of `path`, which may be NULL, and then beside the library. */
tutti_status_t catalog_scan(catalog_t *catalog, const char *path);

/* Gives a lazy entry its descriptor, or a problem. */
tutti_status_t catalog_load(catalog_t *catalog, catalog_entry_t *entry);

/* ---- origin.c: where the code of an algorithm or a CL comes from ---- */

/* Whether a loaded module was built from the algorithms and CLs that this library was built with.
 * Its name, its folder and its descriptors count for nothing. */
bool origin_is_stock(const char *file);

/* A hash of a loaded module's file, as it was when this process first asked. */
tutti_status_t origin_build(const char *file, uint64_t *build);

/* ---- filters.c: TUTTI_TLS and its like ---- */

const binding_t *catalog_filter(const catalog_t *catalog, tutti_kind_t kind); /* algorithms: NULL */
bool catalog_allows(const catalog_t *catalog, const catalog_entry_t *entry);
bool catalog_names(const catalog_t *catalog,
                   const catalog_entry_t *entry); /* asks for it by name */

/* Fails if a filter asks for a component that does not exist or cannot be used. */
tutti_status_t catalog_check_filter(catalog_t *catalog, tutti_kind_t kind);

/* ---- configure.c: each component's settings ---- */

/* Which of the lazy modules that a filter allows are loaded, beside those that it names. */
typedef enum { DEMAND_NONE, DEMAND_ALL_BUT_RDMA, DEMAND_ALL } demand_t;

/* Binds the settings of a kind, and lists what they allow, best first. */
tutti_status_t catalog_list(catalog_t *catalog, tutti_kind_t kind, demand_t demand,
                            component_list_t *list);

/* Warns of keys that no setting has, but for those that a module may have once it is loaded. */
void catalog_warn_of_unknown(catalog_t *catalog);

/* ---- team_wide.c ---- */

const char *catalog_team_wide(catalog_t *catalog); /* as setup_team_wide describes it */
