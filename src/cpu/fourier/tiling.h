/* The tile size and the limbs that do a dense kernel fastest by FFT. */
#pragma once

#include "cpu/isa/kernels.h"

typedef struct {
    size_t rows, columns; /* the points of a tile, which lie one dilation apart in the image */
    Limbs limbs;
    WeightSizes sizes;
    SampleType sum;     /* F64 or I64 */
    double nanoseconds; /* per output sample; INFINITY if the pass cannot be done this way */
} Tiling;

Tiling choose_tiling(const Pass *pass, const InstructionSet *set);
