/* Finds the MPI's symbols, also where it was loaded late and with RTLD_LOCAL, as by mpi4py. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

mpi_functions_t mpi;

static void *_Atomic bound_scope;

const char *library_path_of(const void *address)
{
    Dl_info object;

    return dladdr(address, &object) ? object.dli_fname : "";
}

void *library_symbol_in(void *scope, const char *name)
{
    void *symbol = scope ? dlsym(scope, name) : NULL;

    dlerror(); /* the program's next dlerror is not to find the plugin's */
    return symbol && strcmp(library_path_of(symbol), library_path_of(&mpi)) != 0 ? symbol : NULL;
}

typedef struct {
    int skipped;
    char path[PATH_MAX];
} search_t;

static int copy_path(struct dl_phdr_info *object, size_t size, void *context)
{
    search_t *search = context;

    (void)size;
    if (search->skipped-- > 0)
        return false;
    snprintf(search->path, sizeof search->path, "%s", object->dlpi_name);
    return true;
}

/* The handle is kept, and so the MPI stays loaded. */
static void *scope_of_object(const char *path, const char *name)
{
    void *handle = *path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

    if (library_symbol_in(handle, name))
        return handle;
    if (handle)
        dlclose(handle);
    return NULL;
}

/* Open MPI makes itself global as it starts, which would not rebind the users of a serial MPI that
 * came before it. A tail call leaves the address of another object, so the last resort is to try
 * them all; a dlopen inside dl_iterate_phdr would take the loader's locks in the wrong order. */
void *library_find_scope(const void *caller, const char *name)
{
    void *own = scope_of_object(library_path_of(caller), name);
    bool is_serial = own && !library_symbol_in(own, "PMPI_Init");
    void *scope = !is_serial && library_symbol_in(RTLD_NEXT, name) ? RTLD_NEXT : own;
    search_t search;

    if (!scope && library_symbol(name))
        return bound_scope;
    for (int index = 0; !scope && (search.skipped = index, dl_iterate_phdr(copy_path, &search));
         index++)
        scope = scope_of_object(search.path, name);
    return scope;
}

void *library_symbol(const char *name)
{
    return library_symbol_in(bound_scope, name);
}

bool library_bind(void *scope)
{
    bool is_whole = true;

    bound_scope = scope;
#define X(name, ...) is_whole = is_whole && (mpi.name = library_symbol("PMPI_" #name));
    MPI_FUNCTIONS(X)
#undef X
    return is_whole;
}

int copy_no_attribute(handle_t object, int key, void *state, void *in, void *out, int *keep)
{
    (void)object, (void)key, (void)state, (void)in, (void)out;
    *keep = false;
    return 0;
}
