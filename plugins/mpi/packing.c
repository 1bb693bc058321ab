/* Among like hosts, all three ABIs pack a type as its bytes in order, with no header. */
#include "packing.h"

#include <string.h>
#include <sys/param.h>

#include "call.h"
#include "lifecycle.h"

/* MPI_Pack counts its bytes in an int. */
enum { PIECE_BYTES = 1 << 30, LEAST_TAG_BOUND = 32767 };

static int make_type_of_bytes(size_t bytes, handle_t *type)
{
    handle_t piece = 0, members[2];
    int lengths[] = {(int)(bytes / PIECE_BYTES), (int)(bytes % PIECE_BYTES)};
    ptrdiff_t offsets[] = {0, (ptrdiff_t)(bytes - bytes % PIECE_BYTES)};

    TRY(mpi.Type_contiguous(PIECE_BYTES, abi.byte, &piece));
    abi_store_handle(members, 0, piece);
    abi_store_handle(members, 1, abi.byte);

    int code = mpi.Type_create_struct(2, lengths, offsets, members, type) ?: mpi.Type_commit(type);

    mpi.Type_free(&piece);
    return code;
}

/* For an element that is larger than a piece, and for MPI_BOTTOM, which MPICH will not pack. */
static int send_to_self(const layout_t *layout, word_t buffer, int count, word_t packed, bool packs)
{
    static _Atomic unsigned messages;
    int tag = (int)(messages++ % LEAST_TAG_BOUND);
    handle_t bytes = 0;

    TRY(make_type_of_bytes((size_t)count * layout->size, &bytes));

    int code = packs ? mpi.Sendrecv(buffer, count, layout->type, 0, tag, packed, 1,
                                    abi_handle(bytes), 0, tag, private_self, abi.status_ignore)
                     : mpi.Sendrecv(packed, 1, abi_handle(bytes), 0, tag, buffer, count,
                                    layout->type, 0, tag, private_self, abi.status_ignore);

    mpi.Type_free(&bytes);
    return code;
}

static int copy(const layout_t *layout, word_t buffer, int64_t count, word_t packed, bool packs)
{
    while (count > 0 && layout->size > 0) {
        bool fits = (size_t)count * layout->size <= PIECE_BYTES;
        int some = fits ? (int)count : (int)MAX(PIECE_BYTES / layout->size, 1), position = 0;
        size_t bytes = (size_t)some * layout->size;

        if (buffer == 0 || bytes > PIECE_BYTES)
            TRY(send_to_self(layout, buffer, some, packed, packs));
        else if (packs)
            TRY(mpi.Pack(buffer, some, layout->type, (void *)packed, (int)bytes, &position,
                         private_self));
        else
            TRY(mpi.Unpack((const void *)packed, (int)bytes, &position, buffer, some, layout->type,
                           private_self));
        buffer += (word_t)some * (word_t)layout->extent;
        packed += bytes;
        count -= some;
    }
    return MPI_SUCCESS;
}

int pack(const layout_t *layout, word_t buffer, int64_t count, void *packed)
{
    return copy(layout, buffer, count, (word_t)packed, true);
}

int unpack(const layout_t *layout, word_t buffer, int64_t count, const void *packed)
{
    return copy(layout, buffer, count, (word_t)packed, false);
}

void add_padding(const layout_t *pair, int64_t count, char *packed)
{
    size_t value = pair->size - sizeof(int), index_at = (size_t)pair->span - sizeof(int);

    for (size_t i = (size_t)count; i-- > 0;) {
        char padded[2 * sizeof(double)] = {0};

        memcpy(padded, packed + i * pair->size, value);
        memcpy(padded + index_at, packed + i * pair->size + value, sizeof(int));
        memcpy(packed + i * (size_t)pair->extent, padded, (size_t)pair->extent);
    }
}

void remove_padding(const layout_t *pair, int64_t count, char *padded)
{
    size_t value = pair->size - sizeof(int), index_at = (size_t)pair->span - sizeof(int);

    for (size_t i = 0; i < (size_t)count; i++) {
        const char *element = padded + i * (size_t)pair->extent;

        memmove(padded + i * pair->size, element, value);
        memmove(padded + i * pair->size + value, element + index_at, sizeof(int));
    }
}
