/* Inputs for `tutti bench`, and the results that they must give. Floats are small whole numbers, so
 * that every order of folding is exact in every format. None of the library's arithmetic is used.
 */
#include <complex.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "narrow values are a word's first bytes");

/* A block repeats after this many elements: a prime, so that no misplaced tile or slot matches. */
enum { PERIOD = 1021, LARGEST_INPUT = 100, DOUBLING_RANKS = 4 };

/* An integer has no mantissa. */
typedef struct {
    int exponent_bits, mantissa_bits;
    bool is_signed, is_complex;
    bool is_pair;
    tutti_dtype_t value; /* of a pair */
} format_t;

static const format_t formats[] = {
    [TUTTI_INT8] = {.is_signed = true},
    [TUTTI_INT16] = {.is_signed = true},
    [TUTTI_INT32] = {.is_signed = true},
    [TUTTI_INT64] = {.is_signed = true},
    [TUTTI_FLOAT8_E4M3] = {.exponent_bits = 4, .mantissa_bits = 3},
    [TUTTI_FLOAT8_E5M2] = {.exponent_bits = 5, .mantissa_bits = 2},
    [TUTTI_FLOAT16] = {.exponent_bits = 5, .mantissa_bits = 10},
    [TUTTI_BFLOAT16] = {.exponent_bits = 8, .mantissa_bits = 7},
    [TUTTI_FLOAT32] = {.exponent_bits = 8, .mantissa_bits = 23},
    [TUTTI_FLOAT64] = {.exponent_bits = 11, .mantissa_bits = 52},
    [TUTTI_COMPLEX64] = {.exponent_bits = 8, .mantissa_bits = 23, .is_complex = true},
    [TUTTI_COMPLEX128] = {.exponent_bits = 11, .mantissa_bits = 52, .is_complex = true},
    [TUTTI_INT16_INT32] = {.is_pair = true, .value = TUTTI_INT16},
    [TUTTI_INT32_INT32] = {.is_pair = true, .value = TUTTI_INT32},
    [TUTTI_INT64_INT32] = {.is_pair = true, .value = TUTTI_INT64},
    [TUTTI_FLOAT32_INT32] = {.is_pair = true, .value = TUTTI_FLOAT32},
    [TUTTI_FLOAT64_INT32] = {.is_pair = true, .value = TUTTI_FLOAT64},
};

static uint64_t mix(uint64_t state, uint64_t value)
{
    state = (state + value + 1) * UINT64_C(0x9e3779b97f4a7c15);
    state = (state ^ state >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return state ^ state >> 32;
}

/* From rank 0 up, for this rank's result. */
static int folded_ranks(const bench_case_t *row)
{
    return row->collective->prefix ? row->rank + !row->collective->exclusive : row->size;
}

/* ---- Integers ---- */

static tutti_op_t integer_op(const bench_case_t *row)
{
    if (row->dtype != TUTTI_BOOL)
        return row->op;
    switch (row->op) {
    case TUTTI_PROD:
    case TUTTI_MIN:
    case TUTTI_BAND:
    case TUTTI_LAND:
        return TUTTI_LAND;
    case TUTTI_BXOR:
    case TUTTI_LXOR:
        return TUTTI_LXOR;
    default:
        return TUTTI_LOR;
    }
}

/* Cuts to the datatype's width, and extends the sign where it has one. */
static uint64_t wrap(const bench_case_t *row, uint64_t value)
{
    int spare = 64 - 8 * (int)tutti_dtype_size(row->dtype);

    value <<= spare;
    return formats[row->dtype].is_signed ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

/* Chosen so that results still vary in a large team, where random inputs would all fold alike. */
static uint64_t integer_input(const bench_case_t *row, uint64_t element, int rank)
{
    uint64_t random = mix(element, rank);
    uint64_t truth = row->dtype == TUTTI_BOOL ? 1 : 1 + random % LARGEST_INPUT;
    bool rare = (random >> 32) % (row->size + 1) == 0;

    switch (integer_op(row)) {
    case TUTTI_PROD:
        return wrap(row, random | 1);
    case TUTTI_BAND:
        return wrap(row, rare ? random : UINT64_MAX);
    case TUTTI_BOR:
        return wrap(row, rare ? random : 0);
    case TUTTI_LAND:
        return rare ? 0 : truth;
    case TUTTI_LOR:
    case TUTTI_LXOR:
        return rare ? truth : 0;
    default:
        return wrap(row, random);
    }
}

static uint64_t integer_result(const bench_case_t *row, uint64_t element)
{
    bool is_signed = formats[row->dtype].is_signed;
    uint64_t a = integer_input(row, element, 0);

    if (row->op == TUTTI_LAND || row->op == TUTTI_LOR || row->op == TUTTI_LXOR)
        a = a != 0;
    for (int rank = 1; rank < folded_ranks(row); rank++) {
        uint64_t b = integer_input(row, element, rank);
        bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
        const uint64_t folded[] = {
            [TUTTI_SUM] = a + b,        [TUTTI_PROD] = a * b,    [TUTTI_MIN] = less ? a : b,
            [TUTTI_MAX] = less ? b : a, [TUTTI_AVG] = a + b,     [TUTTI_BAND] = a & b,
            [TUTTI_BOR] = a | b,        [TUTTI_BXOR] = a ^ b,    [TUTTI_LAND] = a && b,
            [TUTTI_LOR] = a || b,       [TUTTI_LXOR] = !a != !b,
        };

        a = wrap(row, folded[integer_op(row)]);
    }
    if (row->op == TUTTI_AVG)
        return is_signed ? (uint64_t)((int64_t)a / row->size) : a / row->size;
    return a;
}

/* ---- Floats ---- */

static int exponent_bias(const format_t *format)
{
    return (1 << (format->exponent_bits - 1)) - 1;
}

static size_t part_bytes(const format_t *format)
{
    return (1 + format->exponent_bits + format->mantissa_bits) / 8;
}

/* `value` must be zero or a normal number of the format. */
static void store_float(const format_t *format, double value, char *to)
{
    int exponent;
    double fraction = frexp(fabs(value), &exponent);
    uint64_t bits = 0;

    if (value != 0) {
        bits = (uint64_t)(value < 0) << format->exponent_bits;
        bits = (bits | (exponent - 1 + exponent_bias(format))) << format->mantissa_bits;
        bits |= (uint64_t)ldexp(2 * fraction - 1, format->mantissa_bits);
    }
    memcpy(to, &bits, part_bytes(format));
}

/* Reads infinities and NaNs as numbers larger than any result. */
static double load_float(const format_t *format, const char *from)
{
    uint64_t bits = 0, one = UINT64_C(1) << format->mantissa_bits;

    memcpy(&bits, from, part_bytes(format));

    int exponent = (int)(bits / one % (1U << format->exponent_bits));
    double magnitude = ldexp((double)(bits % one + (exponent ? one : 0)),
                             MAX(exponent, 1) - exponent_bias(format) - format->mantissa_bits);

    return bits / one >> format->exponent_bits ? -magnitude : magnitude;
}

static double whole_number(uint64_t random, int64_t largest)
{
    return (double)(1 + random / 2 % largest) * (random % 2 ? -1 : 1);
}

static double complex float_input(const bench_case_t *row, uint64_t element, int rank)
{
    const format_t *format = &formats[row->dtype];
    uint64_t random = mix(element, rank);
    int64_t exact = INT64_C(2) << format->mantissa_bits; /* whole numbers up to this are */
    int64_t place = (int64_t)((element / 2 + rank) % row->size);
    int64_t largest = MIN(exact, LARGEST_INPUT);

    if (row->op == TUTTI_PROD)
        return whole_number(random, place < DOUBLING_RANKS ? 2 : 1) *
               (format->is_complex && random >> 63 ? I : 1);
    if (row->op == TUTTI_SUM || row->op == TUTTI_AVG) {
        /* Where the format cannot hold a sum over all ranks, they take turns, by element. */
        largest = MAX(MIN(exact / row->size, largest), 1);
        if (place >= exact)
            return 0;
    }
    return whole_number(random, largest) +
           (format->is_complex ? whole_number(random >> 32, largest) * I : 0);
}

static double complex float_result(const bench_case_t *row, uint64_t element)
{
    double complex a = float_input(row, element, 0);

    for (int rank = 1; rank < folded_ranks(row); rank++) {
        double complex b = float_input(row, element, rank);
        const double complex folded[] = {[TUTTI_SUM] = a + b,
                                         [TUTTI_PROD] = a * b,
                                         [TUTTI_MIN] = MIN(creal(a), creal(b)),
                                         [TUTTI_MAX] = MAX(creal(a), creal(b)),
                                         [TUTTI_AVG] = a + b};

        a = folded[row->op];
    }
    return row->op == TUTTI_AVG ? a / row->size : a;
}

/* Only an average or a compressed sum is rounded, and it may be off by one unit in the last place
 * beside what compression loses. */
static bool float_is_right(const bench_case_t *row, const char *actual, double wanted)
{
    const format_t *format = &formats[row->dtype];
    double unit = ldexp(1, MAX(ilogb(wanted), 1 - exponent_bias(format)) - format->mantissa_bits);
    double lost = row->error_bound * LARGEST_INPUT * (row->op == TUTTI_AVG ? 1 : row->size);

    return fabs(load_float(format, actual) - wanted) <=
           (row->op == TUTTI_AVG || lost > 0 ? unit + lost : 0);
}

/* ---- Pairs ---- */

typedef struct {
    int64_t value;
    int32_t index;
} pair_t;

/* Few values, so that many are tied, and indices in no order of ranks. */
static pair_t pair_input(uint64_t element, int rank)
{
    uint64_t random = mix(element, rank);

    return (pair_t){(int64_t)whole_number(random, 2), (int32_t)(random >> 32)};
}

static pair_t pair_result(const bench_case_t *row, uint64_t element)
{
    pair_t a = pair_input(element, 0);

    for (int rank = 1; rank < folded_ranks(row); rank++) {
        pair_t b = pair_input(element, rank);

        if (a.value == b.value ? b.index < a.index
                               : (b.value < a.value) == (row->op == TUTTI_MINLOC))
            a = b;
    }
    return a;
}

/* Leaves the padding as it is. */
static void store_pair(tutti_dtype_t dtype, pair_t pair, char *to)
{
    tutti_dtype_t value = formats[dtype].value;

    if (formats[value].mantissa_bits)
        store_float(&formats[value], (double)pair.value, to);
    else
        memcpy(to, &pair.value, tutti_dtype_size(value));
    memcpy(to + tutti_dtype_size(dtype) / 2, &pair.index, sizeof pair.index);
}

/* ---- Blocks ---- */

static void store_input(const bench_case_t *row, uint64_t element, int rank, char *to)
{
    const format_t *format = &formats[row->dtype];
    uint64_t random[] = {mix(element, rank), mix(~element, rank)};

    if (!row->collective->reduces || row->user_op) {
        memcpy(to, random, tutti_dtype_size(row->dtype));
    } else if (format->is_pair) {
        memcpy(to, random, tutti_dtype_size(row->dtype)); /* for the padding */
        store_pair(row->dtype, pair_input(element, rank), to);
    } else if (format->mantissa_bits) {
        double complex value = float_input(row, element, rank);

        store_float(format, creal(value), to);
        if (format->is_complex)
            store_float(format, cimag(value), to + part_bytes(format));
    } else {
        uint64_t value = integer_input(row, element, rank);

        memcpy(to, &value, tutti_dtype_size(row->dtype));
    }
}

static void store_user_result(const bench_case_t *row, uint64_t element, char *to)
{
    size_t width = row->element_bytes;

    store_input(row, element, 0, to);
    for (int rank = 1; rank < folded_ranks(row); rank++) {
        uint64_t right[2];

        store_input(row, element, rank, (char *)right);
        row->user_op->function(to, right, 1, &width);
        memcpy(to, right, width);
    }
}

static bool is_right(const bench_case_t *row, uint64_t element, int from, const char *actual)
{
    const format_t *format = &formats[row->dtype];
    uint64_t wanted[2] = {0};

    if (!row->collective->reduces) {
        store_input(row, element, from, (char *)wanted);
    } else if (row->collective->exclusive && row->rank == 0) {
        store_input(row, element, 0, (char *)wanted);
    } else if (row->user_op) {
        store_user_result(row, element, (char *)wanted);
    } else if (format->is_pair) {
        memcpy(wanted, actual, tutti_dtype_size(row->dtype)); /* any padding is right */
        store_pair(row->dtype, pair_result(row, element), (char *)wanted);
    } else if (format->mantissa_bits) {
        double complex result = float_result(row, element);

        return float_is_right(row, actual, creal(result)) &&
               (!format->is_complex ||
                float_is_right(row, actual + part_bytes(format), cimag(result)));
    } else {
        wanted[0] = integer_result(row, element);
    }
    return memcmp(actual, wanted, tutti_dtype_size(row->dtype)) == 0;
}

void values_fill(const bench_case_t *row, uint64_t seed, int from, char *block, size_t count)
{
    size_t width = tutti_dtype_size(row->dtype);

    for (size_t i = 0; i < MIN(count, PERIOD); i++)
        store_input(row, mix(mix(0, seed), i), from, block + i * width);
    for (size_t start = PERIOD; start < count; start += PERIOD)
        memcpy(block + start * width, block, MIN(count - start, PERIOD) * width);
}

uint64_t values_count_wrong(const bench_case_t *row, uint64_t seed, int from, const char *block,
                            size_t count)
{
    size_t width = tutti_dtype_size(row->dtype);
    const char *proven = NULL; /* a period that is right all through */
    uint64_t wrong = 0;

    for (size_t start = 0; start < count; start += PERIOD) {
        const char *period = block + start * width;
        size_t length = MIN(count - start, PERIOD);
        uint64_t before = wrong;

        if (proven && memcmp(period, proven, length * width) == 0)
            continue;
        for (size_t i = 0; i < length; i++)
            wrong += !is_right(row, mix(mix(0, seed), i), from, period + i * width);
        if (wrong == before)
            proven = period;
    }
    return wrong;
}
