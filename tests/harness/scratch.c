/* Memory, text and files that last until the test ends, however it ends. */
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"
#include "internal.h"

enum { HUGE_PAGE = 2 << 20 };

typedef struct {
    void *address;
    size_t mapped; /* 0 for memory from the heap */
} scratch_block_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(scratch_block_t) blocks;
static char *directory;

static void *keep(void *address, size_t mapped)
{
    pthread_mutex_lock(&lock);
    bool kept = array_push(&blocks, (scratch_block_t){address, mapped});
    pthread_mutex_unlock(&lock);
    EXPECT(address && kept);
    return address;
}

void *with_huge_pages(void *memory, size_t bytes)
{
    size_t lead = -(uintptr_t)memory % HUGE_PAGE;

    if (memory && bytes >= lead + HUGE_PAGE)
        madvise((char *)memory + lead, (bytes - lead) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void *scratch_memory(size_t bytes)
{
    return keep(with_huge_pages(calloc(1, bytes ?: 1), bytes), 0);
}

void *scratch_shared(size_t bytes)
{
    void *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    EXPECT(address != MAP_FAILED);
    return keep(address, bytes);
}

char *scratch_text(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    EXPECT(length >= 0);
    return keep(text, 0);
}

const char *scratch_directory(void)
{
    if (!directory)
        directory = mkdtemp(scratch_text("%s/tutti-test-XXXXXX", getenv("TMPDIR") ?: "/tmp"));
    EXPECT(directory);
    return directory;
}

const char *scratch_file(const char *name, const char *text)
{
    const char *path = scratch_text("%s/%s", scratch_directory(), name);
    FILE *file = fopen(path, "we");

    EXPECT_THAT(file, "cannot write %s: %m", path);
    fputs(text, file);
    EXPECT_EQUAL(fclose(file), 0);
    return path;
}

char *read_descriptor(int descriptor)
{
    enum { CHUNK = 4096 };
    ARRAY(char) text = {0};
    ssize_t got = 0;

    do {
        text.count += got;
        EXPECT(array_reserve(&text, text.count + CHUNK));
        got = pread(descriptor, text.items + text.count, CHUNK, (off_t)text.count);
    } while (got > 0);
    text.items[text.count] = '\0';
    keep(text.items, 0);
    EXPECT_EQUAL(got, 0);
    return text.items;
}

char *read_file(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);

    EXPECT_THAT(descriptor >= 0, "cannot read %s: %m", path);

    char *text = read_descriptor(descriptor);

    close(descriptor);
    return text;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void scratch_release(void)
{
    if (directory)
        nftw(directory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    directory = NULL;
    while (blocks.count > 0) {
        scratch_block_t block = blocks.items[--blocks.count];

        if (block.mapped)
            munmap(block.address, block.mapped);
        else
            free(block.address);
    }
}
