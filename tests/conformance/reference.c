/* The scalar reference for folds. It favours the definitions over speed. */
#include "reference.h"

#include <math.h>
#include <string.h>

typedef struct {
    int exponent_bits, fraction_bits;
    uint64_t infinity, nan; /* E4M3 has only the NaN */
} float_format_t;

static const float_format_t formats[] = {
    [TUTTI_FLOAT8_E4M3] = {4, 3, 0x7F, 0x7F},
    [TUTTI_FLOAT8_E5M2] = {5, 2, 0x7C, 0x7E},
    [TUTTI_FLOAT16] = {5, 10, 0x7C00, 0x7E00},
    [TUTTI_BFLOAT16] = {8, 7, 0x7F80, 0x7FC0},
    [TUTTI_FLOAT32] = {8, 23, 0x7F800000, 0x7FC00000},
    [TUTTI_FLOAT64] = {11, 52, 0x7FF0000000000000, 0x7FF8000000000000},
};

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are read as low bytes");

uint64_t get_element(const void *array, size_t bytes, size_t index)
{
    uint64_t value = 0;

    memcpy(&value, (const char *)array + index * bytes, bytes);
    return value;
}

void set_element(void *array, size_t bytes, size_t index, uint64_t value)
{
    memcpy((char *)array + index * bytes, &value, bytes);
}

tutti_dtype_t reference_part(tutti_dtype_t dtype)
{
    switch (dtype) {
    case TUTTI_INT16_INT32:
        return TUTTI_INT16;
    case TUTTI_INT32_INT32:
        return TUTTI_INT32;
    case TUTTI_INT64_INT32:
        return TUTTI_INT64;
    case TUTTI_COMPLEX64:
    case TUTTI_FLOAT32_INT32:
        return TUTTI_FLOAT32;
    case TUTTI_COMPLEX128:
    case TUTTI_FLOAT64_INT32:
        return TUTTI_FLOAT64;
    default:
        return dtype;
    }
}

bool reference_is_pair(tutti_dtype_t dtype)
{
    return tutti_op_fits(TUTTI_MINLOC, dtype);
}

bool reference_is_float(tutti_dtype_t dtype)
{
    return formats[reference_part(dtype)].exponent_bits > 0;
}

/* The exponent of a subnormal's last place. */
static int least_exponent(const float_format_t *format)
{
    return 2 - (1 << (format->exponent_bits - 1)) - format->fraction_bits;
}

double reference_decode(tutti_dtype_t dtype, uint64_t code)
{
    const float_format_t *format = &formats[dtype];
    uint64_t sign = 1ULL << (format->exponent_bits + format->fraction_bits);
    uint64_t one = 1ULL << format->fraction_bits, magnitude = code & (sign - 1);
    int exponent = (int)(magnitude / one);
    double value;

    if (magnitude == format->nan || magnitude > format->infinity)
        value = NAN;
    else if (magnitude == format->infinity)
        value = INFINITY;
    else if (exponent == 0)
        value = ldexp((double)magnitude, least_exponent(format));
    else
        value = ldexp((double)(one + magnitude % one), least_exponent(format) + exponent - 1);
    return code & sign ? -value : value;
}

uint64_t reference_encode(tutti_dtype_t dtype, double value)
{
    const float_format_t *format = &formats[dtype];
    uint64_t sign = signbit(value) ? 1ULL << (format->exponent_bits + format->fraction_bits) : 0;
    uint64_t code = format->infinity;

    if (isnan(value))
        return format->nan;
    if (value == 0)
        return sign;
    if (isfinite(value)) {
        int least = least_exponent(format), place = ilogb(value) - format->fraction_bits;

        place = place > least ? place : least;
        code = ((uint64_t)(place - least) << format->fraction_bits) +
               (uint64_t)rint(ldexp(fabs(value), -place));
        code = code < format->infinity ? code : format->infinity;
    }
    return code == format->nan ? code : sign | code;
}

/* A double is wide enough that a sum, product or quotient of floats, rounded to it and then to a
 * float, is the correctly rounded one. `volatile` forbids fusing. */
static double accumulate(tutti_dtype_t dtype, double value)
{
    volatile double rounded = dtype == TUTTI_FLOAT64 ? value : (float)value;

    return rounded;
}

static double combine_reals(tutti_op_t op, double a, double b)
{
    if (op == TUTTI_SUM || op == TUTTI_AVG)
        return a + b;
    if (op == TUTTI_PROD)
        return a * b;
    if (isnan(a) || isnan(b))
        return NAN;

    bool a_is_less = a < b || (a == b && signbit(a));

    return a_is_less == (op == TUTTI_MIN) ? a : b;
}

static double real_input(tutti_dtype_t dtype, const tutti_fold_t *fold, int input, size_t index)
{
    return reference_decode(dtype,
                            get_element(fold->inputs[input], tutti_dtype_size(dtype), index));
}

static uint64_t fold_real(tutti_dtype_t dtype, tutti_op_t op, const tutti_fold_t *fold,
                          size_t index)
{
    double result = real_input(dtype, fold, 0, index);

    for (int i = 1; i < fold->input_count; i++)
        result = accumulate(dtype, combine_reals(op, result, real_input(dtype, fold, i, index)));
    if (op == TUTTI_AVG && fold->divisor > 1)
        result = accumulate(dtype, result / accumulate(dtype, fold->divisor));
    return reference_encode(dtype, result);
}

/* The real part of a product at an even index, and the imaginary one at an odd index. */
static uint64_t multiply_complex(tutti_dtype_t part, const tutti_fold_t *fold, size_t index)
{
    size_t real = index - index % 2;
    double a = real_input(part, fold, 0, real), b = real_input(part, fold, 0, real + 1);

    for (int i = 1; i < fold->input_count; i++) {
        double c = real_input(part, fold, i, real), d = real_input(part, fold, i, real + 1);
        double next = accumulate(part, accumulate(part, a * c) - accumulate(part, b * d));

        b = accumulate(part, accumulate(part, a * d) + accumulate(part, b * c));
        a = next;
    }
    return reference_encode(part, index == real ? a : b);
}

/* The number that the low bits of `code` stand for. */
static __int128 integer_value(tutti_dtype_t dtype, uint64_t code)
{
    __int128 range = (__int128)1 << 8 * tutti_dtype_size(dtype), value = code & (range - 1);
    bool is_signed = tutti_dtype_name(dtype)[0] == 'i';

    return is_signed && value >= range / 2 ? value - range : value;
}

static uint64_t combine_integers(tutti_dtype_t dtype, tutti_op_t op, uint64_t a, uint64_t b)
{
    switch (op) {
    case TUTTI_SUM:
    case TUTTI_AVG:
        return dtype == TUTTI_BOOL ? a || b : a + b;
    case TUTTI_PROD:
        return a * b;
    case TUTTI_MIN:
        return integer_value(dtype, a) < integer_value(dtype, b) ? a : b;
    case TUTTI_MAX:
        return integer_value(dtype, a) > integer_value(dtype, b) ? a : b;
    case TUTTI_BAND:
    case TUTTI_LAND:
        return a & b;
    case TUTTI_BOR:
    case TUTTI_LOR:
        return a | b;
    default:
        return a ^ b;
    }
}

static uint64_t fold_integer(tutti_dtype_t dtype, tutti_op_t op, const tutti_fold_t *fold,
                             size_t index)
{
    bool logical = dtype == TUTTI_BOOL || op == TUTTI_LAND || op == TUTTI_LOR || op == TUTTI_LXOR;
    uint64_t result = 0;

    for (int i = 0; i < fold->input_count; i++) {
        uint64_t value = get_element(fold->inputs[i], tutti_dtype_size(dtype), index);

        value = logical ? value != 0 : value;
        result = i == 0 ? value : combine_integers(dtype, op, result, value);
    }
    if (op == TUTTI_AVG && fold->divisor > 1)
        return (uint64_t)(integer_value(dtype, result) / fold->divisor);
    return result;
}

static bool is_same_value(tutti_dtype_t dtype, uint64_t a, uint64_t b)
{
    if (!reference_is_float(dtype))
        return a == b;

    double left = reference_decode(dtype, a), right = reference_decode(dtype, b);

    return left == right || (isnan(left) && isnan(right));
}

/* First the value, as MIN or MAX gives it, and then the lowest index that has it. */
static void fold_pair(tutti_dtype_t dtype, tutti_op_t op, const tutti_fold_t *fold, size_t at)
{
    tutti_dtype_t part = reference_part(dtype);
    tutti_op_t plain = op == TUTTI_MINLOC ? TUTTI_MIN : TUTTI_MAX;
    size_t bytes = tutti_dtype_size(part), half = tutti_dtype_size(dtype) / 2;
    uint64_t value = reference_is_float(part) ? fold_real(part, plain, fold, at / bytes)
                                              : fold_integer(part, plain, fold, at / bytes);
    int32_t lowest = INT32_MAX;

    for (int i = 0; i < fold->input_count; i++) {
        int32_t index = (int32_t)get_element(fold->inputs[i], 4, (at + half) / 4);

        if (index < lowest &&
            is_same_value(part, value, get_element(fold->inputs[i], bytes, at / bytes)))
            lowest = index;
    }
    set_element(fold->output, half, at / half, value);
    set_element(fold->output, half, at / half + 1, (uint32_t)lowest);
}

void reference_fold(tutti_dtype_t dtype, tutti_op_t op, const tutti_fold_t *fold)
{
    tutti_dtype_t part = reference_part(dtype);
    size_t bytes = tutti_dtype_size(part);
    bool alone = fold->input_count == 1 && (op != TUTTI_AVG || fold->divisor <= 1);

    if (reference_is_pair(dtype) && !alone) {
        for (size_t at = 0; at < fold->bytes; at += tutti_dtype_size(dtype))
            fold_pair(dtype, op, fold, at);
        return;
    }
    for (size_t i = 0; i < fold->bytes / bytes; i++) {
        uint64_t result;

        if (!reference_is_float(dtype) && !reference_is_pair(dtype))
            result = fold_integer(dtype, op, fold, i);
        else if (alone)
            result = get_element(fold->inputs[0], bytes, i);
        else if (part != dtype && op == TUTTI_PROD)
            result = multiply_complex(part, fold, i);
        else
            result = fold_real(part, op, fold, i);
        set_element(fold->output, bytes, i, result);
    }
}
