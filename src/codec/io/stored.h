/* The types of number that files store, which are more than the types of samples. */
#pragma once

#include "core/image.h"

typedef struct {
    char kind;   /* as in NumPy: 'b' for booleans, 'u' and 'i' for integers, 'f' for floats */
    size_t size; /* in bytes: 1, 2, 4 or 8 */
} StoredType;

StoredType stored_type_of(SampleType type);
bool is_stored_as(StoredType stored, SampleType type);

/* Converts `count` numbers, which are in the machine's byte order, to every `stride`th sample of `to`. The
 * type must hold their values. An unsigned number of 2^63 or more counts as a negative one. */
void widen_stored(StoredType stored, const void *from, SampleType type, void *to, size_t stride,
                  size_t count);
