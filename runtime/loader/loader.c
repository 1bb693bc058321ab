/* Opens modules with libltdl, which has no locking of its own. */
#include "loader/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <ltdl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/guard.h"

typedef struct {
    const char *path;
    module_t module;
} resident_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(resident_t) residents;
static arena_t resident_arena;
static lt_dladvise advice;

FORK_HOOK(loader, FORK_LOADER, .lock = &lock)

static bool read_at(int descriptor, void *to, size_t bytes, uint64_t offset)
{
    return TEMP_FAILURE_RETRY(pread(descriptor, to, bytes, (off_t)offset)) == (ssize_t)bytes;
}

static bool fits(uint64_t offset, uint64_t bytes, const struct stat *file)
{
    return offset <= (uint64_t)file->st_size && bytes <= (uint64_t)file->st_size - offset;
}

/* The dynamic linker maps segments past the end of a short file, and dies of SIGBUS in them. */
static const char *image_problem(int descriptor)
{
    static const char truncated[] = "the file is truncated or corrupt; install it again";
    struct stat file;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    if (fstat(descriptor, &file) != 0 || !S_ISREG(file.st_mode))
        return "it is not a regular file";
    if (!read_at(descriptor, &header, sizeof header, 0) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return "the file is corrupt, or no shared library: it has no ELF header";
    if (header.e_ident[EI_CLASS] != (sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32))
        return "it was built for another word size";
    if (!fits(header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize, &file))
        return truncated;
    for (size_t i = 0; i < header.e_phnum; i++)
        if (!read_at(descriptor, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ||
            (segment.p_type == PT_LOAD && !fits(segment.p_offset, segment.p_filesz, &file)))
            return truncated;
    return NULL;
}

static int open_file(const char *path)
{
    return TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
}

static const char *file_problem(const char *path)
{
    int descriptor = open_file(path);

    if (descriptor < 0)
        return strerror(errno);
    const char *problem = image_problem(descriptor);
    close(descriptor);
    return problem;
}

bool loader_has_note(const char *path, const char *name)
{
    int descriptor = open_file(path);
    bool sound = descriptor >= 0 && !image_problem(descriptor), found = false;
    char notes[1024];
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    sound = sound && read_at(descriptor, &header, sizeof header, 0);
    for (size_t i = 0; sound && !found && i < header.e_phnum; i++)
        found =
            read_at(descriptor, &segment, sizeof segment, header.e_phoff + i * sizeof segment) &&
            segment.p_type == PT_NOTE && segment.p_filesz <= sizeof notes &&
            read_at(descriptor, notes, segment.p_filesz, segment.p_offset) &&
            memmem(notes, segment.p_filesz, name, strlen(name) + 1);
    if (descriptor >= 0)
        close(descriptor);
    return found;
}

/* libltdl binds lazily, so that a missing function would end the process at its first call, and it
 * reports every failure as "file not found". A probe that binds at once has neither fault. */
static const char *open_library(arena_t *arena, const char *path, lt_dlhandle *handle)
{
    if (!advice && (lt_dlinit() || lt_dladvise_init(&advice) || lt_dladvise_local(&advice) ||
                    lt_dladvise_resident(&advice)))
        return arena_print(arena, "libltdl did not start: %s", lt_dlerror());
    void *probe = signal_guard_open(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!probe)
        return arena_print(arena, "%s", dlerror());
    *handle = lt_dlopenadvise(path, advice);
    dlclose(probe);
    return *handle ? NULL : arena_print(arena, "%s", lt_dlerror());
}

static module_t read_descriptors(lt_dlhandle handle)
{
    const tutti_component_t *const *given = lt_dlsym(handle, "tutti_module");
    size_t count = 0;

    if (!given)
        return (module_t){.problem = "it does not export the symbol tutti_module"};
    for (; given[count]; count++) {
        const char *problem = descriptor_problem(&resident_arena, given[count]);

        if (problem)
            return (module_t){.problem = problem};
    }
    return (module_t){given, count, NULL};
}

/* A file that did not open is not remembered, so it is tried again once it has been mended. */
static module_t open_locked(arena_t *arena, const char *path)
{
    lt_dlhandle handle = NULL;

    for (size_t i = 0; i < residents.count; i++)
        if (strcmp(residents.items[i].path, path) == 0)
            return residents.items[i].module;
    const char *problem = file_problem(path) ?: open_library(arena, path, &handle);
    if (problem)
        return (module_t){.problem = problem};

    resident_arena.exhausted = false;
    resident_t resident = {arena_print(&resident_arena, "%s", path), read_descriptors(handle)};
    if (resident_arena.exhausted || !array_push(&residents, resident)) {
        arena->exhausted = true;
        return (module_t){.problem = "out of memory"};
    }
    return resident.module;
}

module_t loader_open(arena_t *arena, const char *path)
{
    pthread_mutex_lock(&lock);
    module_t module = open_locked(arena, path);
    pthread_mutex_unlock(&lock);
    return module;
}
