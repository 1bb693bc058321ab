/* The module that asks hwloc for each CPU's socket and last-level cache. */
#include <errno.h>
#include <hwloc.h>

#include "topology/places.h"

/* An object's id is its first CPU, on which processes agree whatever their cgroups allow. */
static place_t place_of(hwloc_obj_t object)
{
    place_t place = no_place;

    for (; object; object = object->parent) {
        if (object->type == HWLOC_OBJ_PACKAGE)
            place.ids[TUTTI_LEVEL_SOCKET] = (int16_t)hwloc_bitmap_first(object->complete_cpuset);
        if (hwloc_obj_type_is_dcache(object->type))
            place.ids[TUTTI_LEVEL_CACHE] = (int16_t)hwloc_bitmap_first(object->complete_cpuset);
    }
    return place;
}

bool tutti_read_places(place_t places[CPU_SETSIZE])
{
    /* Without the second, hwloc would move this thread to every CPU in turn. */
    const unsigned long flags =
        HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING;
    hwloc_topology_t topology;
    hwloc_obj_t cpu = NULL;

    /* A program that is linked with another major release gives this module its functions. */
    errno = ELIBBAD;
    if (hwloc_get_api_version() >> 16 != HWLOC_API_VERSION >> 16 ||
        hwloc_topology_init(&topology) != 0)
        return false;

    bool loaded =
        hwloc_topology_set_flags(topology, flags) == 0 && hwloc_topology_load(topology) == 0;
    int error = errno;

    while (loaded && (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)))
        if (cpu->os_index < CPU_SETSIZE)
            places[cpu->os_index] = place_of(cpu);
    hwloc_topology_destroy(topology);
    errno = error;
    return loaded;
}
