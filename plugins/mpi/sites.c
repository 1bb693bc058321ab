/* A site's place is an object and an address in it, as addr2line takes them. */
#include "sites.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

static site_entry_t *probe(const sites_t *sites, const site_entry_t *key)
{
    uint64_t mixed =
        (uintptr_t)key->caller ^ (uintptr_t)key->function ^ (uintptr_t)key->element << 8;

    for (size_t index = mixed * UINT64_C(0x9E3779B97F4A7C15) >> 32;; index++) {
        site_entry_t *entry = &sites->entries[index & (sites->capacity - 1)];

        if (!entry->function || (entry->caller == key->caller && entry->function == key->function &&
                                 entry->element == key->element))
            return entry;
    }
}

static bool grow(sites_t *sites)
{
    sites_t larger = {NULL, 2 * sites->capacity ?: FIRST_CAPACITY, sites->count};

    if (!(larger.entries = calloc(larger.capacity, sizeof *larger.entries)))
        return false;
    for (size_t i = 0; sites->entries && i < sites->capacity; i++)
        if (sites->entries[i].function)
            *probe(&larger, &sites->entries[i]) = sites->entries[i];
    free(sites->entries);
    *sites = larger;
    return true;
}

/* A place inside MPI's own Fortran bindings would tell the user nothing. */
static void find_place(const void *caller, char *place, size_t room)
{
    const char *instruction = (const char *)caller - 1;
    struct link_map *map = NULL;
    Dl_info object;

    *place = '\0';
    if (!dladdr1(instruction, &object, (void **)&map, RTLD_DL_LINKMAP))
        return;

    const char *name = basename(object.dli_fname);

    if (strncmp(name, "libmpi", strlen("libmpi")) != 0)
        snprintf(place, room, "%s+%#zx", name, (size_t)((uintptr_t)instruction - map->l_addr));
}

__attribute__((noinline)) static const tutti_site_t *add(sites_t *sites, site_entry_t entry,
                                                         size_t element_bytes)
{
    char place[128];

    find_place(entry.caller, place, sizeof place);
    entry.site = tutti.site_of_elements(entry.function->name, place, 0,
                                        entry.element ? entry.element->name : "bytes",
                                        entry.element ? element_bytes : 1);
    if ((sites->entries && 2 * sites->count < sites->capacity) || grow(sites)) {
        *probe(sites, &entry) = entry;
        sites->count++;
    }
    return entry.site;
}

const tutti_site_t *sites_find(sites_t *sites, const call_t *call, const predefined_t *element,
                               size_t element_bytes)
{
    site_entry_t key = {call->caller, call->function, element, NULL};
    const site_entry_t *entry = sites->entries ? probe(sites, &key) : NULL;

    return entry && entry->function ? entry->site : add(sites, key, element_bytes);
}

void sites_clear(sites_t *sites)
{
    free(sites->entries);
    *sites = (sites_t){0};
}
