/* Finds the MPI's symbols, also where it was loaded late and with RTLD_LOCAL, as by mpi4py. */
#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

mpi_functions_t mpi;

/* The object whose dependencies gave the last symbol. The handle is kept, and so the MPI stays. */
static void *_Atomic scope;

const char *library_path_of(const void *address)
{
    Dl_info object;

    return dladdr(address, &object) ? object.dli_fname : "";
}

static void *symbol_in(void *handle, const char *name)
{
    void *symbol = dlsym(handle, name);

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

/* A dlopen inside dl_iterate_phdr would take the loader's locks in the wrong order. */
static void *search_objects(const char *name)
{
    search_t search;

    for (int index = 0; search.skipped = index, dl_iterate_phdr(copy_path, &search); index++) {
        void *handle = *search.path ? dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *symbol = handle ? symbol_in(handle, name) : NULL;

        if (symbol) {
            scope = handle;
            return symbol;
        }
        if (handle)
            dlclose(handle);
    }
    return NULL;
}

void *library_symbol(const char *name)
{
    void *known = scope;
    void *symbol = dlsym(RTLD_NEXT, name) ?: known ? symbol_in(known, name) : search_objects(name);

    dlerror(); /* the program's next dlerror is not to find the plugin's */
    return symbol;
}

bool library_bind(void)
{
    bool is_whole = true;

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
