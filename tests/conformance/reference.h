/* What a fold must give, worked out one element at a time and sharing no code with any executor. */
#pragma once

#include <stdint.h>
#include <tutti/ec.h>

/* Fills fold->output, which here must not be one of the inputs. */
void reference_fold(tutti_dtype_t dtype, tutti_op_t op, const tutti_fold_t *fold);

/* For the real floating types. Encoding rounds to nearest even. */
double reference_decode(tutti_dtype_t dtype, uint64_t code);
uint64_t reference_encode(tutti_dtype_t dtype, double value);

/* The datatype of a complex number's parts, or of a pair's value; any other is its own. */
tutti_dtype_t reference_part(tutti_dtype_t dtype);
bool reference_is_float(tutti_dtype_t dtype);
bool reference_is_pair(tutti_dtype_t dtype);

/* Element `index` of an array of elements of at most 8 bytes. */
uint64_t get_element(const void *array, size_t bytes, size_t index);
void set_element(void *array, size_t bytes, size_t index, uint64_t value);
