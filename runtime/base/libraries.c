/* Watches for libraries that the program loads. */
#include <string.h>
#include <tutti/mc.h>

#include "base/linkage.h"

typedef struct {
    const char *const *names;
    int count;
    uint64_t loads_seen, loads;
    unsigned found;
} library_scan_t;

/* Every object carries the count of loads, so the first says whether the rest are worth a look. */
static int visit(struct dl_phdr_info *object, size_t size, void *data)
{
    library_scan_t *scan = data;

    (void)size;
    scan->loads = object->dlpi_adds;
    if (scan->loads == scan->loads_seen)
        return 1;

    const char *slash = strrchr(object->dlpi_name, '/');
    const char *file = slash ? slash + 1 : object->dlpi_name;

    for (int i = 0; i < scan->count; i++)
        if (scan->names[i] && strncmp(file, scan->names[i], strlen(scan->names[i])) == 0)
            scan->found |= 1U << i;
    return 0;
}

/* `found` is stored first, so that a thread which finds nothing new has all that was found. */
bool tutti_watch_libraries(tutti_library_watch_t *watch, const char *const *names, int count)
{
    library_scan_t scan = {names, count, __atomic_load_n(&watch->loads, __ATOMIC_ACQUIRE), 0, 0};

    if (linkage_iterate(visit, &scan) != 0)
        return false;
    __atomic_fetch_or(&watch->found, scan.found, __ATOMIC_RELAXED);
    __atomic_store_n(&watch->loads, scan.loads, __ATOMIC_RELEASE);
    return true;
}
