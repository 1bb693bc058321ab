/* What this process holds, as /proc tells it. */
#include <dirent.h>
#include <limits.h>
#include <malloc.h>
#include <unistd.h>

#include "harness.h"

static int count_entries(const char *path, bool (*counts)(const char *name))
{
    DIR *directory = opendir(path);
    int count = 0;

    EXPECT(directory);
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.' && (!counts || counts(entry->d_name));
    closedir(directory);
    return count;
}

int count_descriptors(void)
{
    return count_entries("/proc/self/fd", NULL) - 1; /* less the one that reads the directory */
}

/* The kernel still lists a thread for a moment after pthread_join has returned. */
static bool is_running(const char *thread)
{
    enum { PF_EXITING = 0x4, FIELDS_BEFORE_FLAGS = 7 };
    char path[PATH_MAX], line[1024];

    snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread);

    FILE *stat = fopen(path, "re");
    const char *field = stat && fgets(line, sizeof line, stat) ? strrchr(line, ')') : NULL;

    if (stat)
        fclose(stat);
    for (int i = 0; field && i < FIELDS_BEFORE_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && !(strtoul(field, NULL, 10) & PF_EXITING);
}

int count_threads(void)
{
    return count_entries("/proc/self/task", is_running);
}

/* These two avoid read_file(), whose memory would add to what they measure. */
int count_mappings(const char *part)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[8192];
    int count = 0;

    EXPECT(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, part) != NULL;
    fclose(maps);
    return count;
}

size_t resident_bytes(void)
{
    FILE *pages = fopen("/proc/self/statm", "re");
    char line[256];

    EXPECT(pages && fgets(line, sizeof line, pages));
    fclose(pages);
    return strtoul(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

size_t heap_in_use(void)
{
    struct mallinfo2 heap = mallinfo2();

    return SANITIZED ? 0 : heap.uordblks + heap.hblkhd;
}

void heap_watch_sample(heap_watch_t *watch)
{
    size_t heap = heap_in_use();

    if (watch->samples++ == 0)
        watch->first = heap;
    else
        watch->grown += heap > watch->last + watch->lost_each_round;
    watch->last = heap;
}

void heap_watch_expect_flat(const heap_watch_t *watch)
{
    enum { POOL_GROWTH = 256 << 10 };
    int rounds = watch->samples - 1;

    EXPECT(rounds >= 12);
    EXPECT_THAT(watch->grown <= 2 * rounds / 3 && watch->last <= watch->first + POOL_GROWTH,
                "the heap grew in %d of %d rounds, from %zu to %zu bytes", watch->grown, rounds,
                watch->first, watch->last);
}
