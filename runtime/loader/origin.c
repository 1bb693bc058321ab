/* Tells the stock modules of algorithms and CLs from others, and one build of those from another.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/fork.h"
#include "base/hash.h"
#include "base/report.h"
#include "loader/catalog.h"
#include "stock_sources.h"

typedef struct {
    char *file;
    uint64_t hash;
} build_t;

/* A module stays loaded, so a file that has since been replaced says nothing about it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(build_t) builds;

FORK_HOOK(builds, FORK_LEAF, .lock = &lock)

bool origin_is_stock(const char *file)
{
    void *module = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    Dl_info marked, listed;

    if (!module)
        return false;

    /* dlsym also looks in the libraries that a module links, which may be the stock ones. */
    const char *sources = dlsym(module, "tutti_module_sources");
    bool stock = sources && dladdr(sources, &marked) &&
                 dladdr(dlsym(module, "tutti_module"), &listed) &&
                 marked.dli_fbase == listed.dli_fbase && strcmp(sources, STOCK_SOURCES) == 0;

    dlclose(module);
    return stock;
}

static tutti_status_t hash_file(const char *file, uint64_t *hash)
{
    FILE *stream = fopen(file, "re");
    char block[4096];

    *hash = 0;
    for (size_t bytes; stream && (bytes = fread(block, 1, sizeof block, stream)) > 0;)
        *hash = hash_bytes(*hash, block, bytes);

    tutti_status_t status = stream && !ferror(stream)
                                ? TUTTI_OK
                                : tutti_fail_errno(errno, "cannot read the module %s", file);
    if (stream)
        fclose(stream);
    return status;
}

static tutti_status_t look_up(const char *file, uint64_t *hash)
{
    for (size_t i = 0; i < builds.count; i++) {
        *hash = builds.items[i].hash;
        if (strcmp(builds.items[i].file, file) == 0)
            return TUTTI_OK;
    }
    TRY(hash_file(file, hash));

    char *copy = strdup(file);
    if (copy && array_push(&builds, (build_t){copy, *hash}))
        return TUTTI_OK;
    free(copy);
    return out_of_memory();
}

tutti_status_t origin_build(const char *file, uint64_t *build)
{
    pthread_mutex_lock(&lock);
    tutti_status_t status = look_up(file, build);
    pthread_mutex_unlock(&lock);
    return status;
}
