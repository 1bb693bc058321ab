/* Keeps the place of each CPU. hwloc is in a module, so that only a large team pays to load it. */
#include "topology/places.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fork.h"
#include "base/libraries.h"
#include "base/limits.h"
#include "base/report.h"

/* A name that does not end in .so is no component's. */
#define MODULE_FILE "hwloc.so.0"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static place_t cpu_places[CPU_SETSIZE];
static bool loaded;

FORK_HOOK(places, FORK_LOADER, .lock = &lock)

static tutti_status_t load(void *unused)
{
    char path[PATH_MAX + sizeof "/" MODULE_FILE];

    (void)unused;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        cpu_places[cpu] = no_place;
    snprintf(path, sizeof path, "%s/" MODULE_FILE, tutti_module_folder());

    void *module = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    __typeof__(tutti_read_places) *read_places = module ? dlsym(module, "tutti_read_places") : NULL;

    loaded = read_places && read_places(cpu_places);
    if (!loaded)
        tutti_log(TUTTI_LOG_INFO, "this host gives no levels, as hwloc has no topology for it: %s",
                  read_places ? strerror(errno) : dlerror());
    return TUTTI_OK;
}

place_t places_find(const cpu_set_t *cores)
{
    place_t place = no_place;
    int seen = 0;

    pthread_mutex_lock(&lock);
    if (!loaded)
        with_free_descriptors(load, NULL, NULL, 0);
    for (int cpu = 0; loaded && cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cores))
            continue;
        if (seen++ == 0)
            place = cpu_places[cpu];
        for (int level = 0; level < TUTTI_LEVELS; level++)
            if (place.ids[level] != cpu_places[cpu].ids[level])
                place.ids[level] = PLACE_NONE;
    }
    pthread_mutex_unlock(&lock);
    return place;
}
