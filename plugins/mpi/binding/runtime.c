/* Loads libtutti: the process's own if it has one, or else the one beside the plugin. */
#include "runtime.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "library.h"

#define SONAME "libtutti.so.1"

runtime_functions_t tutti;

static void *open_runtime(void)
{
    const char *own = library_path_of(&tutti), *slash = strrchr(own, '/');
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%.*s" SONAME, slash ? (int)(slash + 1 - own) : 0, own);
    return dlopen(SONAME, RTLD_NOW | RTLD_NOLOAD) ?: dlopen(path, RTLD_NOW);
}

bool runtime_load(void)
{
    void *runtime = open_runtime();
    bool is_whole = runtime;

#define X(name) is_whole = is_whole && (tutti.name = dlsym(runtime, "tutti_" #name));
    RUNTIME_FUNCTIONS(X)
#undef X
    if (!is_whole)
        fprintf(stderr, "tutti exec: cannot load Tutti: %s\n", dlerror());
    return is_whole;
}
