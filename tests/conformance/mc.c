/* What every memory component must do. */
#include "subject.h"

MC_TEST(copies_any_size_at_any_alignment)
{
    check_copies(subject);
}

MC_TEST(copies_nothing_between_null_pointers)
{
    EXPECT_OK(subject->mc->copy(subject->mc_context, NULL, NULL, 0, 0));
}

HOST_MC_TEST(copies_touch_nothing_past_their_ends)
{
    size_t page_bytes;
    char *page = fenced_page(&page_bytes);

    for (size_t bytes = 1; bytes <= page_bytes / 2; bytes++) {
        char *last = page + page_bytes - bytes;

        memset(page, (int)bytes, bytes);
        EXPECT_OK(subject->mc->copy(subject->mc_context, last, page, bytes, 0));
        memset(page, 0, bytes);
        EXPECT_OK(subject->mc->copy(subject->mc_context, page, last, bytes, TUTTI_COPY_STREAMING));
        EXPECT_EQUAL(page[bytes - 1], (char)bytes);
    }
}

MC_TEST(allocations_are_aligned_and_whole)
{
    for (size_t bytes = 1; bytes < 10 << 20; bytes = 3 * bytes + 1) {
        char *written = memset(scratch_memory(bytes), 0x5A, bytes), *read = scratch_memory(bytes);
        char *memory = place(subject, written, bytes);

        EXPECT_EQUAL((uintptr_t)memory % 64, 0);
        fetch_and_release(subject, read, memory, bytes);
        assert_memory_equal(read, written, bytes);
    }
}

MC_TEST(an_impossible_allocation_is_refused_with_its_size)
{
    void *memory;

    EXPECT_ERROR(subject->mc->allocate(subject->mc_context, SIZE_MAX - 8, &memory),
                 TUTTI_ERR_NO_MEMORY, scratch_text("%zu", SIZE_MAX - 8));
}
