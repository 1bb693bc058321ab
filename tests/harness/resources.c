/* What this process holds, as /proc tells it. */
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "harness.h"

enum { STAT_BYTES = 1024 };

/* 0 if it cannot be read. */
static int count_entries(const char *path, bool (*counts)(const char *name))
{
    DIR *directory = opendir(path);
    int count = 0;

    if (!directory)
        return 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += entry->d_name[0] != '.' && (!counts || counts(entry->d_name));
    closedir(directory);
    return count;
}

int count_descriptors(void)
{
    int count = count_entries("/proc/self/fd", NULL);

    EXPECT(count > 0);
    return count - 1; /* less the one that reads the directory */
}

/* The nth field of a thread's stat, counted from its state; NULL if the thread has gone. */
static const char *stat_field(const char *thread, int nth, char line[STAT_BYTES])
{
    snprintf(line, STAT_BYTES, "/proc/self/task/%s/stat", thread);

    FILE *stat = fopen(line, "re");
    const char *field = stat && fgets(line, STAT_BYTES, stat) ? strrchr(line, ')') : NULL;

    if (stat)
        fclose(stat);
    for (int i = 0; field && i <= nth; i++)
        field = strchr(field + 1, ' ');
    return field ? field + 1 : NULL;
}

/* The kernel still lists a thread for a moment after pthread_join has returned. */
static bool is_alive(const char *thread)
{
    enum { PF_EXITING = 0x4, FLAGS_FIELD = 6 };
    char line[STAT_BYTES];
    const char *flags = stat_field(thread, FLAGS_FIELD, line);

    return flags && !(strtoul(flags, NULL, 10) & PF_EXITING);
}

int count_threads(void)
{
    int count = count_entries("/proc/self/task", is_alive);

    EXPECT(count > 0);
    return count;
}

static bool is_awake(const char *thread)
{
    char line[STAT_BYTES];
    const char *state = stat_field(thread, 0, line);

    return state && (*state == 'R' || *state == 'D');
}

/* A sanitizer's allocator has no fork handler, so a child hangs on any lock of it that another
 * thread held. A thread that has just been started is sure to take some. */
static void await_sleeping_threads(void)
{
    int64_t deadline = deadline_after(SECOND);

    while (count_entries("/proc/self/task", is_awake) > 1 && tutti_now() < deadline)
        usleep(1000);
}

__attribute__((constructor)) static void guard_sanitized_forks(void)
{
    if (SANITIZED)
        pthread_atfork(await_sleeping_threads, NULL, NULL);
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
    size_t heap = heap_in_use(), *latest = watch->latest;

    if (watch->samples++ == 0)
        watch->first = heap;
    else
        watch->grown += heap > MAX(MAX(latest[0], latest[1]), latest[2]) + watch->lost_each_round;
    memmove(latest + 1, latest, sizeof watch->latest - sizeof *latest);
    latest[0] = heap;
}

void heap_watch_expect_flat(const heap_watch_t *watch)
{
    enum { POOL_GROWTH = 256 << 10 };
    int rounds = watch->samples - 1;

    EXPECT(rounds >= 12);
    EXPECT_THAT(watch->grown <= 2 * rounds / 3 && watch->latest[0] <= watch->first + POOL_GROWTH,
                "the heap topped the last three in %d of %d rounds, from %zu to %zu bytes",
                watch->grown, rounds, watch->first, watch->latest[0]);
}
