/* Reads the dynamic sections of loaded objects, and rewrites their global offset tables. */
#include "base/linkage.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "base/libraries.h"
#include "base/report.h"

enum { MOST_OBJECTS = 128 };

typedef struct dl_phdr_info object_t;

/* An object, and those that it needs. */
typedef struct {
    struct {
        object_t object;
        int place; /* in the order of loading */
    } members[MOST_OBJECTS];
    int count;
} object_set_t;

typedef struct {
    object_set_t *set;
    const void *address; /* what is looked for: this, or else the name */
    const char *name;
    int place;
} object_search_t;

static char *at(const object_t *object, uintptr_t offset)
{
    return (char *)(object->dlpi_addr + offset);
}

/* The first of its type that holds `address`, or the first of all if that is NULL. */
static const ElfW(Phdr) * segment_of(const object_t *object, unsigned type, const void *address)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t offset = (uintptr_t)address - object->dlpi_addr - segment->p_vaddr;

        if (segment->p_type == type && (!address || offset < segment->p_memsz))
            return segment;
    }
    return NULL;
}

/* The next entry with that tag, from the start if `after` is NULL. */
static const ElfW(Dyn) * entry_of(const object_t *object, int tag, const ElfW(Dyn) * after)
{
    const ElfW(Phdr) *segment = segment_of(object, PT_DYNAMIC, NULL);

    if (!segment)
        return NULL;
    const ElfW(Dyn) *entry = after ? after + 1 : (const void *)at(object, segment->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry : NULL;
}

static uintptr_t value_of(const object_t *object, int tag)
{
    const ElfW(Dyn) *entry = entry_of(object, tag, NULL);

    return entry ? entry->d_un.d_val : 0;
}

/* The dynamic linker has added the load address, unless the section is read-only. */
static const void *table_of(const object_t *object, int tag)
{
    uintptr_t value = value_of(object, tag);

    return at(object, value < object->dlpi_addr ? value : value - object->dlpi_addr);
}

static const char *text_of(const object_t *object, uintptr_t offset)
{
    return (const char *)table_of(object, DT_STRTAB) + offset;
}

static bool is_named(const object_t *object, const char *name)
{
    uintptr_t own = value_of(object, DT_SONAME);

    return strcmp(basename(object->dlpi_name), basename(name)) == 0 ||
           (own != 0 && strcmp(text_of(object, own), name) == 0);
}

static int add_if_sought(object_t *object, size_t size, void *argument)
{
    static const char in_the_runtime;
    object_search_t *search = argument;
    object_set_t *set = search->set;

    (void)size;
    search->place++;
    if (search->name ? !is_named(object, search->name)
                     : !segment_of(object, PT_LOAD, search->address))
        return 0;
    for (int i = 0; i < set->count; i++)
        if (set->members[i].object.dlpi_phdr == object->dlpi_phdr)
            return 1;
    if (set->count < MOST_OBJECTS && !segment_of(object, PT_LOAD, &in_the_runtime)) {
        set->members[set->count].object = *object;
        set->members[set->count++].place = search->place;
    }
    return 1;
}

static void find_dependencies(const void *address, object_set_t *set)
{
    set->count = 0;
    libraries_iterate(add_if_sought, &(object_search_t){set, .address = address});
    for (int i = 0; i < set->count; i++) {
        const object_t *object = &set->members[i].object;

        for (const ElfW(Dyn) *need = NULL; (need = entry_of(object, DT_NEEDED, need));)
            libraries_iterate(add_if_sought,
                              &(object_search_t){set, .name = text_of(object, need->d_un.d_val)});
    }
}

bool linkage_brought_in(const void *object, const void *address)
{
    object_set_t set;

    find_dependencies(object, &set);
    for (int i = 0; address && i < set.count; i++)
        if (segment_of(&set.members[i].object, PT_LOAD, address))
            return set.members[i].place >= set.members[0].place;
    return false;
}

/* The dynamic linker has made the whole pages of PT_GNU_RELRO read-only. */
static void write_slot(const object_t *object, void (**slot)(void), void (*function)(void))
{
    size_t page_bytes = (size_t)getpagesize();
    char *page = (char *)slot - (uintptr_t)slot % page_bytes;
    bool sealed = segment_of(object, PT_GNU_RELRO, page + page_bytes - 1);

    if (*slot == function || !(segment_of(object, PT_LOAD, slot)->p_flags & PF_W))
        return;
    if (sealed && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) {
        tutti_log(TUTTI_LOG_WARN, "cannot keep %s from changing signal handlers or variables: %m",
                  object->dlpi_name);
        return;
    }
    __atomic_store_n(slot, function, __ATOMIC_RELEASE);
    if (sealed)
        mprotect(page, page_bytes, PROT_READ);
}

/* Every relocation that names another object's function stores just its address. */
static void rebind_table(const object_t *object, int tag, int size_tag,
                         const symbol_binding_t *bindings)
{
    const ElfW(Rela) *relocations = table_of(object, tag);
    const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
    const char *names = text_of(object, 0);
    size_t count = value_of(object, size_tag) / sizeof *relocations;

    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol =
            &symbols[_ElfW(ELF, __ELF_NATIVE_CLASS, R_SYM)(relocations[i].r_info)];

        if (symbol == symbols || symbol->st_shndx != SHN_UNDEF)
            continue;
        for (const symbol_binding_t *binding = bindings; binding->name; binding++)
            if (strcmp(names + symbol->st_name, binding->name) == 0)
                write_slot(object, (void *)at(object, relocations[i].r_offset), binding->function);
    }
}

typedef struct {
    object_set_t set;
    const symbol_binding_t *bindings;
} rebinding_t;

static int rebind_set(object_t *first, size_t size, void *argument)
{
    const rebinding_t *rebinding = argument;

    (void)first, (void)size;
    for (int i = 0; i < rebinding->set.count; i++) {
        const object_t *object = &rebinding->set.members[i].object;

        rebind_table(object, DT_RELA, DT_RELASZ, rebinding->bindings);
        if (value_of(object, DT_PLTREL) == DT_RELA)
            rebind_table(object, DT_JMPREL, DT_PLTRELSZ, rebinding->bindings);
    }
    return 1;
}

/* libraries_iterate holds a lock, so no thread seals a page that another is writing to. */
void linkage_rebind(const void *object, const symbol_binding_t *bindings)
{
    rebinding_t rebinding = {.bindings = bindings};

    find_dependencies(object, &rebinding.set);
    libraries_iterate(rebind_set, &rebinding);
}
