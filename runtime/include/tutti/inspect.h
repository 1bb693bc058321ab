/* Lists the components and settings that a team made now would have, as `tutti info` shows them,
 * and opens an MC for a tool. */
#ifndef TUTTI_INSPECT_H
#define TUTTI_INSPECT_H

#include <tutti/mc.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both structs and their strings are valid during the callback. */

typedef struct {
    size_t size;
    const char *kind;    /* "tl"; NULL, like the name, for a module that did not load */
    const char *name;    /* "shm", or "allgather/ring" for an algorithm */
    const char *summary; /* "" where it is not known */
    const char *file;
    int score;               /* -1 where it is not known */
    const char *unavailable; /* NULL, or why teams cannot or will not use it */
    bool needs_proof;    /* an algorithm or a CL from outside the tree, which each team proves */
    const char *finding; /* NULL, or where such an algorithm breaks on up to 17 ranks */
} tutti_component_info_t;

typedef struct {
    size_t size;
    const char *component; /* "tl/shm", or NULL for the runtime's own */
    const char *variable;  /* "TUTTI_TL_SHM_SLOT_SIZE" */
    const char *key;       /* "tl.shm.slot_size" */
    const char *value;     /* NULL where unset, and "(hidden)" for a secret */
    const char *origin;    /* "the default", "my.cfg line 3", "tutti_config_t", "the environment" */
    const char *preset;    /* the default, or NULL */
    const char *allowed, *help;
    unsigned flags; /* TUTTI_SETTING_* of tutti/component.h */
} tutti_setting_info_t;

typedef void (*tutti_component_info_fn)(const tutti_component_info_t *component, void *context);
typedef void (*tutti_setting_info_fn)(const tutti_setting_info_t *setting, void *context);

/* Reads the settings as tutti_init would, loads every module that they allow, and reports each
 * component and then each setting. A bad setting is TUTTI_ERR_CONFIG, and then nothing is reported.
 * Reporting components starts the drivers of devices. Any argument may be NULL. */
tutti_status_t tutti_inspect(const tutti_config_t *config, tutti_component_info_fn on_component,
                             tutti_setting_info_fn on_setting, void *context);

/* tutti/ beside the file that holds the runtime, or "" if that cannot be found. */
const char *tutti_module_folder(void);

/* An MC with a context of its own, for a tool that needs device memory and links no driver. */
typedef struct {
    const tutti_mc_t *mc;
    void *context;
} tutti_open_mc_t;

/* Opens the MC that a team would take for `memory`; TUTTI_ERR_UNSUPPORTED if there is none. */
tutti_status_t tutti_mc_open(const tutti_config_t *config, tutti_memory_t memory,
                             tutti_open_mc_t **opened);
void tutti_mc_close(tutti_open_mc_t *opened); /* takes NULL too */

#ifdef __cplusplus
}
#endif

#endif
