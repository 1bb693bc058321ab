/* The predefined ops, and the op of Tutti's that calls any other. */
#include "ops.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "packing.h"

enum {
    C_INTEGERS = SIGNED_INTEGER | UNSIGNED_INTEGER,
    ORDERED = C_INTEGERS | FORTRAN_INTEGER | FLOATING_POINT,
    LOGICALS = C_INTEGERS | C_LOGICAL | FORTRAN_LOGICAL,
    BITS = C_INTEGERS | FORTRAN_INTEGER | BYTE,
    PAIRS = INTEGER_AND_INT | FLOAT_AND_INT | TWO_FLOATS
};

typedef struct {
    const char *name;
    constant_t constant;
    unsigned groups; /* of the types that the standard allows it */
    tutti_op_t op;
    handle_t handle;
} predefined_op_t;

static predefined_op_t predefined[] = {
    {"MPI_SUM", {"op_sum", 0x58000003, 0x21}, ORDERED | COMPLEX, TUTTI_SUM, 0},
    {"MPI_MAX", {"op_max", 0x58000001, 0x23}, ORDERED, TUTTI_MAX, 0},
    {"MPI_MIN", {"op_min", 0x58000002, 0x22}, ORDERED, TUTTI_MIN, 0},
    {"MPI_PROD", {"op_prod", 0x58000004, 0x24}, ORDERED | COMPLEX, TUTTI_PROD, 0},
    {"MPI_LAND", {"op_land", 0x58000005, 0x30}, LOGICALS, TUTTI_LAND, 0},
    {"MPI_LOR", {"op_lor", 0x58000007, 0x31}, LOGICALS, TUTTI_LOR, 0},
    {"MPI_LXOR", {"op_lxor", 0x58000009, 0x32}, LOGICALS, TUTTI_LXOR, 0},
    {"MPI_BAND", {"op_band", 0x58000006, 0x28}, BITS, TUTTI_BAND, 0},
    {"MPI_BOR", {"op_bor", 0x58000008, 0x29}, BITS, TUTTI_BOR, 0},
    {"MPI_BXOR", {"op_bxor", 0x5800000a, 0x2a}, BITS, TUTTI_BXOR, 0},
    {"MPI_MINLOC", {"op_minloc", 0x5800000b, 0x38}, PAIRS, TUTTI_MINLOC, 0},
    {"MPI_MAXLOC", {"op_maxloc", 0x5800000c, 0x39}, PAIRS, TUTTI_MAXLOC, 0},
    {"MPI_REPLACE", {"op_replace", 0x5800000d, 0x3c}, NO_GROUP, TUTTI_SUM, 0},
    {"MPI_NO_OP", {"op_no_op", 0x5800000e, 0x3d}, NO_GROUP, TUTTI_SUM, 0},
};

enum { PREDEFINED = sizeof predefined / sizeof *predefined, KEPT_OPS = 8 };

/* A program's function may copy whole structs, with padding that their type leaves out. */
enum { BATCH_BYTES = 256 << 10, MOST_PADDING = 4096, ALIGNMENT = 64 };

typedef struct {
    const char *name; /* NULL: the place is free */
    size_t element_bytes;
    int commutes;
    tutti_op_t op;
} kept_op_t;

/* Freed handles come back, so Tutti's ops know none. They apply those of the running call. */
struct mpi_ops {
    const layout_t *layout;
    handle_t op;
    kept_op_t kept[KEPT_OPS];
    unsigned made;
};

void ops_start(void)
{
    for (size_t i = 0; i < PREDEFINED; i++)
        predefined[i].handle = abi_constant(predefined[i].constant);
}

/* ---- Folding by MPI_Reduce_local ---- */

/* The operands are unpacked a batch at a time, into memory that is laid out as the type says. */
static int fold_unpacked(const mpi_ops_t *ops, const char *left, char *right, size_t count)
{
    const layout_t *layout = ops->layout;
    size_t stride = (size_t)labs(layout->extent), padding = MIN(stride, MOST_PADDING);
    size_t batch = stride < layout->size ? 1 : MIN(count, MAX(BATCH_BYTES / stride, 1));
    size_t reach = (batch - 1) * stride;
    size_t each = roundup(reach + (size_t)layout->span + 2 * padding + ALIGNMENT, ALIGNMENT);
    char *memory = malloc(2 * each);
    word_t first = (word_t)memory + padding + (layout->extent < 0 ? reach : 0);
    word_t in = (first - (word_t)layout->lower + ALIGNMENT - 1) & -(word_t)ALIGNMENT;
    word_t inout = in + each;
    int code = memory ? MPI_SUCCESS : abi.error.no_memory;

    for (size_t done = 0; done < count && code == MPI_SUCCESS; done += batch) {
        int some = (int)MIN(batch, count - done);
        size_t offset = done * layout->size;

        code = unpack(layout, in, some, left + offset)
                   ?: unpack(layout, inout, some, right + offset)
                   ?: mpi.Reduce_local(in, inout, some, layout->type, ops->op)
                   ?: pack(layout, inout, some, right + offset);
    }
    free(memory);
    return code;
}

static void fold_by_mpi(const void *left, void *right, size_t count, void *context, int *done)
{
    const mpi_ops_t *ops = context;
    const layout_t *layout = ops->layout;
    bool is_direct = layout_is_contiguous(layout, 2) && layout->lower == 0 && count <= INT_MAX;

    *done = (is_direct
                 ? mpi.Reduce_local((word_t)left, (word_t)right, (int)count, layout->type, ops->op)
                 : fold_unpacked(ops, left, right, count)) == MPI_SUCCESS;
}

static const kept_op_t *keep(mpi_ops_t *ops, kept_op_t wanted)
{
    for (const kept_op_t *kept = ops->kept; kept < ops->kept + KEPT_OPS; kept++)
        if (kept->name == wanted.name && kept->element_bytes == wanted.element_bytes &&
            kept->commutes == wanted.commutes)
            return kept;

    kept_op_t *oldest = &ops->kept[ops->made++ % KEPT_OPS];
    tutti_user_op_t description = {.size = sizeof description,
                                   .name = wanted.name,
                                   .context = ops,
                                   .element_bytes = wanted.element_bytes,
                                   .commutes = wanted.commutes,
                                   .fallible_function = fold_by_mpi};

    if (tutti.op_create(&description, &wanted.op) != TUTTI_OK)
        return NULL;
    if (oldest->name)
        tutti.op_destroy(oldest->op);
    *oldest = wanted;
    return oldest;
}

__attribute__((noinline)) static fold_choice_t choose_mpi(communicator_t *communicator, handle_t op,
                                                          const char *name, const layout_t *layout,
                                                          fold_t *fold)
{
    int commutes = false;

    if (op == abi.null_op || op == 0 || mpi.Op_commutative(op, &commutes) != MPI_SUCCESS)
        return LEFT_TO_MPI_TO_REFUSE;
    if (layout->size == 0 || layout->size > TUTTI_MAX_OP_ELEMENT_BYTES)
        return LEFT_TO_MPI;

    mpi_ops_t *ops = communicator->mpi_ops = communicator->mpi_ops ?: calloc(1, sizeof *ops);
    const kept_op_t *kept =
        ops ? keep(ops, (kept_op_t){name, layout->size, commutes != 0, TUTTI_SUM}) : NULL;

    if (!kept)
        return FOLD_OUT_OF_MEMORY;
    ops->layout = layout;
    ops->op = op;
    *fold = (fold_t){TUTTI_UINT8, kept->op, layout->size, false};
    return FOLDED;
}

fold_choice_t ops_choose(communicator_t *communicator, const call_t *call, const layout_t *layout,
                         fold_t *fold)
{
    const form_t *form = call->function->form;
    const predefined_t *type = layout->predefined;
    const predefined_op_t *row = predefined;
    handle_t op = call_handle(call, form->op);

    while (row < predefined + PREDEFINED && row->handle != op)
        row++;
    if (row == predefined + PREDEFINED)
        return choose_mpi(communicator, op, "from MPI_Op_create", layout, fold);

    /* The MPI may allow more than the standard does, and has the error for the rest. */
    if (!type || !(row->groups & type->group))
        return type && type->group == NO_GROUP && row->groups ? LEFT_TO_MPI : LEFT_TO_MPI_TO_REFUSE;

    /* Where a scan has one operand, MPI gives it as it is, and Tutti's logical ops give 0 or 1. */
    bool is_scan = form->collective == TUTTI_SCAN || form->collective == TUTTI_EXSCAN;

    if (!type->has_dtype || (is_scan && row->groups == LOGICALS))
        return choose_mpi(communicator, op, row->name, layout, fold);
    *fold = (fold_t){type->dtype, row->op, 1, layout->extent != (ptrdiff_t)layout->size};
    return FOLDED;
}

void ops_release(communicator_t *communicator)
{
    for (int i = 0; communicator->mpi_ops && i < KEPT_OPS; i++)
        if (communicator->mpi_ops->kept[i].name)
            tutti.op_destroy(communicator->mpi_ops->kept[i].op);
    free(communicator->mpi_ops);
    communicator->mpi_ops = NULL;
}
