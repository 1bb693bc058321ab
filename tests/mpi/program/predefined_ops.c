/* Every predefined op on every type that MPI pairs it with. The operands are such that no order of
 * folding rounds or overflows. */
#include <complex.h>

#include "reductions.h"

/* MPI's groups of types, and which ops they take. */
enum { INTEGER = 1, FORTRAN = 2, REAL = 4, LOGICAL = 8, COMPLEX = 16, BYTE = 32, PAIR = 64 };
enum { SUM, PROD, MAX, MIN, LAND, LOR, LXOR, BAND, BOR, BXOR, MAXLOC, MINLOC, OPS };

typedef struct {
    long double complex number; /* holds any integer of 64 bits */
    int index;
} value_t;

typedef struct {
    void (*store)(void *element, value_t value);
    value_t (*take)(void *element); /* poisons what it has read */
    int bytes;
    bool has_sign;
} format_t;

#define SCALAR(name, type, has_sign)                                                               \
    static void store_##name(void *element, value_t value)                                         \
    {                                                                                              \
        *(type *)element = (type)value.number;                                                     \
    }                                                                                              \
    static value_t take_##name(void *element)                                                      \
    {                                                                                              \
        value_t value = {*(type *)element, 0};                                                     \
        memset(element, POISON, sizeof(type));                                                     \
        return value;                                                                              \
    }                                                                                              \
    static const format_t name = {store_##name, take_##name, sizeof(type), has_sign};

/* An MPI may copy a pair as a struct, with its padding. Tutti must leave that alone. */
#define PAIRED(name, type, index_type)                                                             \
    typedef struct {                                                                               \
        type number;                                                                               \
        index_type index;                                                                          \
    } name##_t;                                                                                    \
    static void store_##name(void *element, value_t value)                                         \
    {                                                                                              \
        ((name##_t *)element)->number = (type)value.number;                                        \
        ((name##_t *)element)->index = (index_type)value.index;                                    \
    }                                                                                              \
    static value_t take_##name(void *element)                                                      \
    {                                                                                              \
        name##_t *pair = element;                                                                  \
        value_t value = {pair->number, (int)pair->index};                                          \
        memset(&pair->number, POISON, sizeof pair->number);                                        \
        memset(&pair->index, POISON, sizeof pair->index);                                          \
        return value;                                                                              \
    }                                                                                              \
    static const format_t name = {store_##name, take_##name, sizeof(type), true};

SCALAR(i8, int8_t, true)
SCALAR(i16, int16_t, true)
SCALAR(i32, int32_t, true)
SCALAR(i64, int64_t, true)
SCALAR(u8, uint8_t, false)
SCALAR(u16, uint16_t, false)
SCALAR(u32, uint32_t, false)
SCALAR(u64, uint64_t, false)
SCALAR(f32, float, true)
SCALAR(f64, double, true)
SCALAR(f80, long double, true)
SCALAR(c32, float complex, true)
SCALAR(c64, double complex, true)
SCALAR(c80, long double complex, true)
PAIRED(i16_int, short, int)
PAIRED(i32_int, int, int)
PAIRED(i64_int, long, int)
PAIRED(f32_int, float, int)
PAIRED(f64_int, double, int)
PAIRED(f80_int, long double, int)
PAIRED(f32_f32, float, float)
PAIRED(f64_f64, double, double)

typedef struct {
    const char *name;
    MPI_Datatype handle;
    const format_t *format;
    int group;
} type_t;

static type_t type;
static int op;

static uint64_t bits_of(long double number)
{
    return number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
}

static long double from_bits(uint64_t bits)
{
    int unused = 64 - 8 * type.format->bytes;

    if (type.format->has_sign)
        return (long double)((int64_t)(bits << unused) >> unused);
    return (long double)(bits << unused >> unused);
}

static value_t operand(int rank, int index)
{
    random_t random = ((random_t)index * MOST_RANKS + rank) * OPS + op;
    int bound = op == SUM ? 20 : 3, least = type.format->has_sign ? -bound : 0;
    long double small = least + random_below(&random, bound - least + 1);

    if (type.group == PAIR) /* ties are many, and a later rank may have the lower index */
        return (value_t){small, random_below(&random, 2000) - 1000};
    if (type.group == LOGICAL)
        return (value_t){random_below(&random, 3) > 0, 0};
    if (type.group == COMPLEX)
        return (value_t){small + (random_below(&random, 5) - 2) * I, 0};
    if (type.group == REAL) /* a double would lose the second term */
        return (value_t){small + (type.format == &f80 && op != PROD ? small * 0x1p-55L : 0), 0};
    if (op >= LAND && op <= LXOR) /* true is any bit */
        return (value_t){from_bits((uint64_t)(small != 0 && small != 1)
                                   << random_below(&random, 8 * type.format->bytes)),
                         0};
    return (value_t){op == SUM || op == PROD ? small : from_bits(random_next(&random)), 0};
}

static value_t apply(value_t left, value_t right)
{
    long double a = creall(left.number), b = creall(right.number);

    switch (op) {
    case SUM:
        return (value_t){left.number + right.number, 0};
    case PROD:
        return (value_t){left.number * right.number, 0};
    case LAND:
        return (value_t){a != 0 && b != 0, 0};
    case LOR:
        return (value_t){a != 0 || b != 0, 0};
    case LXOR:
        return (value_t){(a != 0) != (b != 0), 0};
    case BAND:
        return (value_t){from_bits(bits_of(a) & bits_of(b)), 0};
    case BOR:
        return (value_t){from_bits(bits_of(a) | bits_of(b)), 0};
    case BXOR:
        return (value_t){from_bits(bits_of(a) ^ bits_of(b)), 0};
    default:
        if (a == b)
            return left.index < right.index ? left : right;
        return (a > b) == (op == MAX || op == MAXLOC) ? left : right;
    }
}

static value_t value_of(fold_t fold)
{
    value_t value = operand(fold.first, fold.index);

    for (int rank = fold.first + 1; rank <= fold.last; rank++)
        value = apply(value, operand(rank, fold.index));
    return value;
}

static void put(void *element, fold_t fold)
{
    type.format->store(element, value_of(fold));
}

static bool take(void *element, fold_t fold)
{
    value_t found = type.format->take(element), wanted = value_of(fold);

    if (op >= LAND && op <= LXOR && fold.first == fold.last)
        return (found.number != 0) == (wanted.number != 0);
    return found.number == wanted.number && found.index == wanted.index;
}

/* Each pair takes an allreduce, and one other reduction in turn. */
static void try_each_op(void)
{
    static const int counts[] = {1, 2, 7, 67, 301};
    static int number;
    const int numbers = INTEGER | FORTRAN | REAL, bits = INTEGER | FORTRAN | BYTE;
    const struct {
        const char *name;
        MPI_Op handle;
        int groups;
    } ops[] = {
#define ROW(op, groups) [op] = {#op, MPI_##op, groups}
        ROW(SUM, numbers | COMPLEX),
        ROW(PROD, numbers | COMPLEX),
        ROW(MAX, numbers),
        ROW(MIN, numbers),
        ROW(LAND, INTEGER | LOGICAL),
        ROW(LOR, INTEGER | LOGICAL),
        ROW(LXOR, INTEGER | LOGICAL),
        ROW(BAND, bits),
        ROW(BOR, bits),
        ROW(BXOR, bits),
        ROW(MAXLOC, PAIR),
        ROW(MINLOC, PAIR),
#undef ROW
    };

    for (op = 0; op < OPS; op++) {
        char name[64];
        operands_t operands = {name, type.handle, ops[op].handle, put, take, false};

        snprintf(name, sizeof name, "%s on %s", ops[op].name, type.name);
        for (int i = 0; i < (type.group == PAIR ? 2 * REDUCTIONS : 2); i++) {
            if (!(ops[op].groups & type.group))
                continue;
            number++;
            reduce_and_compare(&operands, i == 0 ? ALLREDUCE : number / 2 % REDUCTIONS,
                               number / 13 % 2, i == 0 ? 67 : counts[number % COUNT_OF(counts)],
                               number);
        }
    }
}

#define ROW(name, format, group)                                                                   \
    {                                                                                              \
#name, MPI_##name, &format, group                                                          \
    }

static void try_each_type(const type_t *types, int count)
{
    for (int i = 0; i < count; i++) {
        type = types[i];
        try_each_op();
    }
}

PART(ops_on_c_types)
{
    const type_t types[] = {ROW(SIGNED_CHAR, i8, INTEGER),
                            ROW(UNSIGNED_CHAR, u8, INTEGER),
                            ROW(SHORT, i16, INTEGER),
                            ROW(UNSIGNED_SHORT, u16, INTEGER),
                            ROW(INT, i32, INTEGER),
                            ROW(UNSIGNED, u32, INTEGER),
                            ROW(LONG, i64, INTEGER),
                            ROW(UNSIGNED_LONG, u64, INTEGER),
                            ROW(LONG_LONG, i64, INTEGER),
                            ROW(UNSIGNED_LONG_LONG, u64, INTEGER),
                            ROW(INT8_T, i8, INTEGER),
                            ROW(UINT8_T, u8, INTEGER),
                            ROW(INT16_T, i16, INTEGER),
                            ROW(UINT16_T, u16, INTEGER),
                            ROW(INT32_T, i32, INTEGER),
                            ROW(UINT32_T, u32, INTEGER),
                            ROW(INT64_T, i64, INTEGER),
                            ROW(UINT64_T, u64, INTEGER),
                            ROW(AINT, i64, FORTRAN),
                            ROW(OFFSET, i64, FORTRAN),
                            ROW(COUNT, i64, FORTRAN),
                            ROW(FLOAT, f32, REAL),
                            ROW(DOUBLE, f64, REAL),
                            ROW(LONG_DOUBLE, f80, REAL),
                            ROW(C_BOOL, u8, LOGICAL),
                            ROW(CXX_BOOL, u8, LOGICAL),
                            ROW(BYTE, u8, BYTE),
                            ROW(C_FLOAT_COMPLEX, c32, COMPLEX),
                            ROW(CXX_FLOAT_COMPLEX, c32, COMPLEX),
                            ROW(C_DOUBLE_COMPLEX, c64, COMPLEX),
                            ROW(CXX_DOUBLE_COMPLEX, c64, COMPLEX),
                            ROW(C_LONG_DOUBLE_COMPLEX, c80, COMPLEX),
                            ROW(CXX_LONG_DOUBLE_COMPLEX, c80, COMPLEX),
                            ROW(SHORT_INT, i16_int, PAIR),
                            ROW(2INT, i32_int, PAIR),
                            ROW(LONG_INT, i64_int, PAIR),
                            ROW(FLOAT_INT, f32_int, PAIR),
                            ROW(DOUBLE_INT, f64_int, PAIR),
                            ROW(LONG_DOUBLE_INT, f80_int, PAIR)};

    try_each_type(types, COUNT_OF(types));
}

PART(ops_on_fortran_types)
{
    const type_t types[] = {ROW(INTEGER, i32, FORTRAN),
                            ROW(INTEGER1, i8, FORTRAN),
                            ROW(INTEGER2, i16, FORTRAN),
                            ROW(INTEGER4, i32, FORTRAN),
                            ROW(INTEGER8, i64, FORTRAN),
                            ROW(REAL, f32, REAL),
                            ROW(REAL4, f32, REAL),
                            ROW(REAL8, f64, REAL),
                            ROW(DOUBLE_PRECISION, f64, REAL),
                            ROW(LOGICAL, i32, LOGICAL),
                            ROW(COMPLEX, c32, COMPLEX),
                            ROW(COMPLEX8, c32, COMPLEX),
                            ROW(COMPLEX16, c64, COMPLEX),
                            ROW(DOUBLE_COMPLEX, c64, COMPLEX),
                            ROW(2INTEGER, i32_int, PAIR),
                            ROW(2REAL, f32_f32, PAIR),
                            ROW(2DOUBLE_PRECISION, f64_f64, PAIR)};

    try_each_type(types, COUNT_OF(types));
}
