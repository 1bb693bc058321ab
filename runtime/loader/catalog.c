/* Finds modules in folders, and lists their components. */
#include "loader/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/libraries.h"
#include "base/report.h"
#include "settings/spelling.h"

#define SUFFIX ".so"

typedef struct {
    catalog_t *catalog;
    arena_t *arena;
    ARRAY(const char *) folders; /* those already read */
    tutti_status_t status;
} scan_t;

static void add(scan_t *scan, catalog_entry_t entry)
{
    for (size_t i = 0; entry.name && !entry.replaced && i < scan->catalog->entries.count; i++) {
        const catalog_entry_t *earlier = &scan->catalog->entries.items[i];

        entry.replaced = earlier->name && strcmp(earlier->key, entry.key) == 0;
        if (entry.replaced)
            entry.problem = arena_print(scan->arena, "replaced by the one in %s", earlier->file);
    }
    if (entry.problem)
        tutti_log(TUTTI_LOG_INFO, "skipping %s: %s", entry.file, entry.problem);
    if (!array_push(&scan->catalog->entries, entry))
        scan->arena->exhausted = true;
}

/* `collective` is NULL but for an algorithm. */
static catalog_entry_t named_entry(arena_t *arena, const char *file, tutti_kind_t kind,
                                   const char *collective, const char *name)
{
    catalog_entry_t entry = {.file = file, .kind = kind, .name = name};

    if (collective) {
        entry.key = arena_print(arena, "%s.%s.%s.", kind_name(kind), collective, name);
        entry.label = arena_print(arena, "%s/%s/%s", kind_name(kind), collective, name);
    } else {
        entry.key = arena_print(arena, "%s.%s.", kind_name(kind), name);
        entry.label = arena_print(arena, "%s/%s", kind_name(kind), name);
    }
    return entry;
}

/* CLs and algorithms are never lazy, since a team must agree on them before it needs any. */
static bool add_if_lazy(scan_t *scan, const char *file, const char *base)
{
    static const char *const prefixes[] = {
        [TUTTI_KIND_TL] = "lazy_tl_", [TUTTI_KIND_MC] = "lazy_mc_", [TUTTI_KIND_EC] = "lazy_ec_"};

    for (size_t kind = 0; kind < COUNT_OF(prefixes); kind++) {
        if (strncmp(base, prefixes[kind], strlen(prefixes[kind])) != 0)
            continue;
        const char *rest = base + strlen(prefixes[kind]);
        const char *name = arena_print(scan->arena, "%.*s", (int)strcspn(rest, "."), rest);
        catalog_entry_t entry = named_entry(scan->arena, file, (tutti_kind_t)kind, NULL, name);

        entry.lazy = true;
        add(scan, entry);
        return true;
    }
    return false;
}

/* A module that does not load for want of a descriptor or of memory must not pass for a missing
 * one. The dynamic linker does not always say that this was why. */
static tutti_status_t open_module(arena_t *arena, const char *file, module_t *module)
{
    enum { ROOM_FOR_LIBRARIES = 64 << 20 };

    errno = 0;
    *module = loader_open(arena, file);

    int error = errno;
    if (!module->problem)
        return TUTTI_OK;
    if (!tutti_is_shortage(error) && tutti_check_memory(ROOM_FOR_LIBRARIES, file) != TUTTI_OK)
        error = ENOMEM;
    return tutti_is_shortage(error) ? tutti_fail_errno(error, "cannot load %s", file) : TUTTI_OK;
}

static void add_module(scan_t *scan, const char *folder, const char *base)
{
    const char *file = arena_print(scan->arena, "%s/%s", folder, base);
    module_t module;

    if (scan->status || add_if_lazy(scan, file, base) ||
        (scan->status = open_module(scan->arena, file, &module)))
        return;
    if (module.problem)
        add(scan, (catalog_entry_t){.file = file, .problem = module.problem});

    bool stock =
        module.count > 0 && kind_writes_plans(module.descriptors[0]->kind) && origin_is_stock(file);
    for (size_t i = 0; i < module.count; i++) {
        const tutti_component_t *component = module.descriptors[i];
        const tutti_algorithm_t *algorithm = (const tutti_algorithm_t *)component;
        const char *collective = component->kind == TUTTI_KIND_ALGORITHM
                                     ? tutti_collective_name(algorithm->collective)
                                     : NULL;
        catalog_entry_t entry =
            named_entry(scan->arena, file, component->kind, collective, component->name);

        entry.component.descriptor = component;
        entry.component.stock = stock;
        if (kind_writes_plans(entry.kind) && !stock && !scan->status)
            scan->status = origin_build(file, &entry.build);
        add(scan, entry);
    }
}

static int is_module(const struct dirent *file)
{
    const char *suffix = strrchr(file->d_name, '.');

    return file->d_name[0] != '.' && suffix && strcmp(suffix, SUFFIX) == 0;
}

/* Not alphasort, whose order depends on the locale. */
static int by_name(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

static const char *folder_problem(scan_t *scan, const char *folder)
{
    if (!tutti_is_shortage(errno))
        return strerror(errno);
    scan->status = tutti_fail_errno(errno, "cannot list the modules in %s", folder);
    return NULL;
}

/* Returns the problem, or NULL. */
static const char *add_folder(scan_t *scan, const char *given)
{
    char folder[PATH_MAX];
    struct dirent **files;

    if (!realpath(given, folder))
        return folder_problem(scan, given);
    for (size_t i = 0; i < scan->folders.count; i++)
        if (strcmp(scan->folders.items[i], folder) == 0)
            return NULL;
    if (!array_push(&scan->folders, arena_print(scan->arena, "%s", folder)))
        scan->arena->exhausted = true;
    int count = TEMP_FAILURE_RETRY(scandir(folder, &files, is_module, by_name));
    if (count < 0)
        return folder_problem(scan, given);
    for (int i = 0; i < count; i++) {
        add_module(scan, folder, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    return NULL;
}

static int by_key(const void *first, const void *second)
{
    const catalog_entry_t *one = first, *other = second;

    if (!one->name || !other->name)
        return one->name || other->name ? !one->name - !other->name
                                        : strcmp(one->file, other->file);
    if (one->kind != other->kind)
        return (int)one->kind - (int)other->kind;
    int order = strcmp(one->key, other->key);
    return order ? order : one->replaced - other->replaced;
}

tutti_status_t catalog_scan(catalog_t *catalog, const char *path)
{
    arena_t *arena = catalog->arena;
    scan_t scan = {.catalog = catalog, .arena = arena};
    const char *problem;

    while (path && *path) {
        size_t span = strcspn(path, ":"), length = span;
        const char *item = spelling_trim(path, &length);
        const char *folder = arena_print(arena, "%.*s", (int)length, item);

        if (length && (problem = add_folder(&scan, folder)))
            log_warn_once("TUTTI_COMPONENT_PATH: cannot read the folder \"%s\": %s", folder,
                          problem);
        path += span + (path[span] == ':');
    }
    if ((problem = add_folder(&scan, tutti_module_folder())))
        add(&scan, (catalog_entry_t){.file = tutti_module_folder(),
                                     .problem = arena_print(arena, "%s", problem)});
    free(scan.folders.items);
    if (catalog->entries.count)
        qsort(catalog->entries.items, catalog->entries.count, sizeof *catalog->entries.items,
              by_key);
    return arena->exhausted ? out_of_memory() : scan.status;
}

tutti_status_t catalog_load(catalog_t *catalog, catalog_entry_t *entry)
{
    arena_t *arena = catalog->arena;
    module_t module;

    signal_guard_enter();
    tutti_status_t status = open_module(arena, entry->file, &module);
    signal_guard_leave();

    if (status)
        return status;
    if (module.problem)
        entry->problem = module.problem;
    else if (module.count != 1 || module.descriptors[0]->kind != entry->kind ||
             strcmp(module.descriptors[0]->name, entry->name) != 0)
        entry->problem = arena_print(arena, "a file of this name must hold %s alone", entry->label);
    else
        entry->component.descriptor = module.descriptors[0];
    if (entry->problem)
        tutti_log(TUTTI_LOG_INFO, "skipping %s: %s", entry->file, entry->problem);
    return TUTTI_OK;
}
