/* The predefined types, and a test of a derived one that needs none of its constructors. */
#include "datatypes.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "call.h"
#include "lifecycle.h"
#include "packing.h"

#define ROW(name_, symbol, mpich, standard, group_)                                                \
    {                                                                                              \
        .name = "MPI_" #name_, .constant = {symbol, mpich, standard}, .group = (group_)            \
    }

/* Any other is moved like a derived type, and reduced by the MPI. */
static predefined_t predefined[] = {
    ROW(CHAR, "char", 0x4c000101, 0x243, NO_GROUP),
    ROW(CHARACTER, "character", 0x4c00011a, 0x21e, NO_GROUP),
    ROW(PACKED, "packed", 0x4c00010f, 0x207, NO_GROUP),
    ROW(BYTE, "byte", 0x4c00010d, 0x247, BYTE),
    ROW(SIGNED_CHAR, "signed_char", 0x4c000118, 0x244, SIGNED_INTEGER),
    ROW(SHORT, "short", 0x4c000203, 0x208, SIGNED_INTEGER),
    ROW(INT, "int", 0x4c000405, 0x209, SIGNED_INTEGER),
    ROW(LONG, "long", 0x4c000807, 0x20a, SIGNED_INTEGER),
    ROW(LONG_LONG, "long_long_int", 0x4c000809, 0x20b, SIGNED_INTEGER),
    ROW(INT8_T, "int8_t", 0x4c000137, 0x240, SIGNED_INTEGER),
    ROW(INT16_T, "int16_t", 0x4c000238, 0x248, SIGNED_INTEGER),
    ROW(INT32_T, "int32_t", 0x4c000439, 0x250, SIGNED_INTEGER),
    ROW(INT64_T, "int64_t", 0x4c00083a, 0x258, SIGNED_INTEGER),
    ROW(UNSIGNED_CHAR, "unsigned_char", 0x4c000102, 0x245, UNSIGNED_INTEGER),
    ROW(UNSIGNED_SHORT, "unsigned_short", 0x4c000204, 0x20c, UNSIGNED_INTEGER),
    ROW(UNSIGNED, "unsigned", 0x4c000406, 0x20d, UNSIGNED_INTEGER),
    ROW(UNSIGNED_LONG, "unsigned_long", 0x4c000808, 0x20e, UNSIGNED_INTEGER),
    ROW(UNSIGNED_LONG_LONG, "unsigned_long_long", 0x4c000819, 0x20f, UNSIGNED_INTEGER),
    ROW(UINT8_T, "uint8_t", 0x4c00013b, 0x241, UNSIGNED_INTEGER),
    ROW(UINT16_T, "uint16_t", 0x4c00023c, 0x249, UNSIGNED_INTEGER),
    ROW(UINT32_T, "uint32_t", 0x4c00043d, 0x251, UNSIGNED_INTEGER),
    ROW(UINT64_T, "uint64_t", 0x4c00083e, 0x259, UNSIGNED_INTEGER),
    ROW(AINT, "aint", 0x4c000843, 0x201, FORTRAN_INTEGER),
    ROW(COUNT, "count", 0x4c000845, 0x202, FORTRAN_INTEGER),
    ROW(OFFSET, "offset", 0x4c000844, 0x203, FORTRAN_INTEGER),
    ROW(INTEGER, "integer", 0x4c00041b, 0x219, FORTRAN_INTEGER),
    ROW(INTEGER1, "integer1", 0x4c00012d, 0x2c1, FORTRAN_INTEGER),
    ROW(INTEGER2, "integer2", 0x4c00022f, 0x2c9, FORTRAN_INTEGER),
    ROW(INTEGER4, "integer4", 0x4c000430, 0x2d1, FORTRAN_INTEGER),
    ROW(INTEGER8, "integer8", 0x4c000831, 0x2d9, FORTRAN_INTEGER),
    ROW(FLOAT, "float", 0x4c00040a, 0x210, FLOATING_POINT),
    ROW(DOUBLE, "double", 0x4c00080b, 0x214, FLOATING_POINT),
    ROW(LONG_DOUBLE, "long_double", 0x4c00100c, 0x220, FLOATING_POINT),
    ROW(REAL, "real", 0x4c00041c, 0x21a, FLOATING_POINT),
    ROW(DOUBLE_PRECISION, "dblprec", 0x4c00081f, 0x21c, FLOATING_POINT),
    ROW(REAL4, "real4", 0x4c000427, 0x2d2, FLOATING_POINT),
    ROW(REAL8, "real8", 0x4c000829, 0x2da, FLOATING_POINT),
    ROW(C_FLOAT_COMPLEX, "c_float_complex", 0x4c000840, 0x212, COMPLEX),
    ROW(C_DOUBLE_COMPLEX, "c_double_complex", 0x4c001041, 0x216, COMPLEX),
    ROW(C_LONG_DOUBLE_COMPLEX, "c_long_double_complex", 0x4c002042, 0x224, COMPLEX),
    ROW(CXX_FLOAT_COMPLEX, "cxx_cplex", 0x4c000834, 0x213, COMPLEX),
    ROW(CXX_DOUBLE_COMPLEX, "cxx_dblcplex", 0x4c001035, 0x217, COMPLEX),
    ROW(CXX_LONG_DOUBLE_COMPLEX, "cxx_ldblcplex", 0x4c002036, 0x225, COMPLEX),
    ROW(COMPLEX, "cplex", 0x4c00081e, 0x21b, COMPLEX),
    ROW(DOUBLE_COMPLEX, "dblcplex", 0x4c001022, 0x21d, COMPLEX),
    ROW(COMPLEX8, "complex8", 0x4c000828, 0x2db, COMPLEX),
    ROW(COMPLEX16, "complex16", 0x4c00102a, 0x2e3, COMPLEX),
    ROW(C_BOOL, "c_bool", 0x4c00013f, 0x238, C_LOGICAL),
    ROW(CXX_BOOL, "cxx_bool", 0x4c000133, 0x239, C_LOGICAL),
    ROW(LOGICAL, "logical", 0x4c00041d, 0x218, FORTRAN_LOGICAL),
    ROW(SHORT_INT, "short_int", 0x8c000003, 0x22c, INTEGER_AND_INT),
    ROW(2INT, "2int", 0x4c000816, 0x22b, INTEGER_AND_INT),
    ROW(LONG_INT, "long_int", 0x8c000002, 0x22a, INTEGER_AND_INT),
    ROW(2INTEGER, "2integer", 0x4c000820, 0x232, INTEGER_AND_INT),
    ROW(FLOAT_INT, "float_int", 0x8c000000, 0x228, FLOAT_AND_INT),
    ROW(DOUBLE_INT, "double_int", 0x8c000001, 0x229, FLOAT_AND_INT),
    ROW(LONG_DOUBLE_INT, "longdbl_int", 0x8c000004, 0x22d, FLOAT_AND_INT),
    ROW(2REAL, "2real", 0x4c000821, 0x230, TWO_FLOATS),
    ROW(2DOUBLE_PRECISION, "2dblprec", 0x4c001023, 0x231, TWO_FLOATS),
};

/* Fortran's sizes are its compiler's, so a type's own size picks the row. */
static const struct {
    type_group_t groups;
    unsigned size;
    tutti_dtype_t dtype;
} dtypes[] = {
    {SIGNED_INTEGER | FORTRAN_INTEGER, 1, TUTTI_INT8},
    {SIGNED_INTEGER | FORTRAN_INTEGER, 2, TUTTI_INT16},
    {SIGNED_INTEGER | FORTRAN_INTEGER, 4, TUTTI_INT32},
    {SIGNED_INTEGER | FORTRAN_INTEGER, 8, TUTTI_INT64},
    {UNSIGNED_INTEGER | BYTE, 1, TUTTI_UINT8},
    {UNSIGNED_INTEGER, 2, TUTTI_UINT16},
    {UNSIGNED_INTEGER, 4, TUTTI_UINT32},
    {UNSIGNED_INTEGER, 8, TUTTI_UINT64},
    {FLOATING_POINT, 4, TUTTI_FLOAT32},
    {FLOATING_POINT, 8, TUTTI_FLOAT64},
    {COMPLEX, 8, TUTTI_COMPLEX64},
    {COMPLEX, 16, TUTTI_COMPLEX128},
    {C_LOGICAL, 1, TUTTI_BOOL},
    {INTEGER_AND_INT, 6, TUTTI_INT16_INT32},
    {INTEGER_AND_INT, 8, TUTTI_INT32_INT32},
    {INTEGER_AND_INT, 12, TUTTI_INT64_INT32},
    {FLOAT_AND_INT, 8, TUTTI_FLOAT32_INT32},
    {FLOAT_AND_INT, 12, TUTTI_FLOAT64_INT32},
};

enum { TABLE_BITS = 8 };

/* Testing a type costs a few times as much as packing one element of it. */
enum { MOST_TESTED_AT_ONCE = 4 << 10, MOST_TESTED = 64 << 20 };

/* A derived type's attribute. */
enum { SEEN_ONCE = 1, DENSE, NOT_DENSE };

static predefined_t *by_handle[1 << TABLE_BITS];
static pthread_mutex_t learning = PTHREAD_MUTEX_INITIALIZER;
static int attribute_key;

static predefined_t **table_entry(handle_t type)
{
    size_t index = type * UINT64_C(0x9E3779B97F4A7C15) >> (64 - TABLE_BITS);

    while (by_handle[index] && by_handle[index]->layout.type != type)
        index = (index + 1) % (1 << TABLE_BITS);
    return &by_handle[index];
}

static int delete_attribute(handle_t type, int key, void *value, void *state)
{
    (void)type, (void)key, (void)value, (void)state;
    return MPI_SUCCESS;
}

int datatypes_start(void)
{
    for (size_t i = 0; i < sizeof predefined / sizeof *predefined; i++)
        if ((predefined[i].layout.type = abi_constant(predefined[i].constant)))
            *table_entry(predefined[i].layout.type) = &predefined[i];
    return mpi.Type_create_keyval(copy_no_attribute, delete_attribute, &attribute_key, NULL);
}

void datatypes_finish(void)
{
    mpi.Type_free_keyval(&attribute_key);
}

/* Packing nothing is the one way to ask whether a type is committed. */
static bool measure(layout_t *layout)
{
    int64_t size = 0;
    ptrdiff_t lower;
    int position = 0;
    char nothing = 0;

    if (mpi.Pack((word_t)&nothing, 0, layout->type, &nothing, 1, &position, private_self) ||
        mpi.Type_size_x(layout->type, &size) || size < 0 ||
        mpi.Type_get_extent(layout->type, &lower, &layout->extent) ||
        mpi.Type_get_true_extent(layout->type, &layout->lower, &layout->span))
        return false;
    layout->size = (size_t)size;
    layout->is_dense = size == 0;
    return true;
}

__attribute__((noinline)) static bool learn(predefined_t *type)
{
    layout_t *layout = &type->layout;

    pthread_mutex_lock(&learning);
    if (!type->is_known && measure(layout)) {
        layout->is_dense = layout->span == (ptrdiff_t)layout->size;
        layout->predefined = type;
        for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
            if (dtypes[i].groups & type->group && dtypes[i].size == layout->size) {
                type->has_dtype = true;
                type->dtype = dtypes[i].dtype;
            }
        }
        type->is_known = true;
    }
    pthread_mutex_unlock(&learning);
    return type->is_known;
}

/* Byte i becomes i / run, modulo 256. */
static void write_digits(unsigned char *digits, size_t size, size_t run)
{
    size_t written = 0;

    for (; written < MIN(size, 256 * run); written += run)
        memset(digits + written, (int)(written / run), MIN(run, size - written));
    for (; written < size; written *= 2)
        memcpy(digits + written, digits, MIN(written, size - written));
}

/* A type with no gap may still be permuted, or name a byte twice. This packs each byte's index, one
 * digit at a time, and sees whether all stay where they were. */
static bool packs_as_it_lies(const layout_t *layout)
{
    size_t size = layout->size;
    unsigned char *digits = malloc(2 * size);
    bool is_same = digits;

    for (int shift = 0; is_same && (size - 1) >> shift > 0; shift += 8) {
        write_digits(digits, size, (size_t)1 << shift);
        is_same =
            pack(layout, (word_t)digits - (word_t)layout->lower, 1, digits + size) == MPI_SUCCESS &&
            memcmp(digits, digits + size, size) == 0;
    }
    free(digits);
    return is_same;
}

/* The attribute goes with the type, whose handle may come back. */
static bool is_dense(const layout_t *layout)
{
    word_t found = 0;
    int is_set = false;

    if (layout->span != (ptrdiff_t)layout->size || layout->size > MOST_TESTED ||
        mpi.Type_get_attr(layout->type, attribute_key, &found, &is_set) != MPI_SUCCESS)
        return false;
    if (is_set && found != SEEN_ONCE)
        return found == DENSE;
    found = !is_set && layout->size > MOST_TESTED_AT_ONCE ? SEEN_ONCE
            : packs_as_it_lies(layout)                    ? DENSE
                                                          : NOT_DENSE;
    mpi.Type_set_attr(layout->type, attribute_key, found);
    return found == DENSE;
}

__attribute__((noinline)) static const layout_t *derived_layout(handle_t type, layout_t *room)
{
    *room = (layout_t){.type = type};
    if (type == abi.null_type || type == 0 || !measure(room))
        return NULL;
    room->is_dense = room->is_dense || is_dense(room);
    return room;
}

const layout_t *datatype_layout(handle_t type, layout_t *room)
{
    predefined_t *found = *table_entry(type);

    if (!found)
        return derived_layout(type, room);
    return found->is_known || learn(found) ? &found->layout : NULL;
}
