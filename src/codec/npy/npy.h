/* NumPy's .npy: the header and the elements, for images and for kernels. */
#pragma once

#include "codec/io/input.h"
#include "codec/io/stored.h"

enum { NPY_MAX_AXES = 5 };

typedef struct {
    StoredType element;
    bool big_endian, fortran_order;
    int axes;
    int64_t shape[NPY_MAX_AXES];
    uint64_t count, position; /* of the elements */
} NpyArray;

/* Leaves the input at the first element, and checks that a seekable one holds them all. */
bool npy_read_header(Input *input, NpyArray *array, Error *error);

/* Converts `count` elements in the file's order, from element `first`, to a type that holds their values. */
bool npy_read_elements(Input *input, const NpyArray *array, uint64_t first, size_t count, SampleType type,
                       void *to, Error *error);

/* The same for all of them, in C order whatever the file's. */
bool npy_read_all(Input *input, const NpyArray *array, SampleType type, void *to, Error *error);
