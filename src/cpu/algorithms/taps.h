/* Chooses the arithmetic for a pass and packs its weights for the sum kernels. */
#pragma once

#include "cpu/isa/kernels.h"

/* A float rounding costs at most 2^-24 of sum |w x|, so 1e-5 allows 167 in a chain. The margin pays for
 * rounding the weight and the result. Either pass of a separable filter may use half. */
enum { FLOAT_ROUNDINGS = 156 };

typedef struct {
    SumKind kind;
    int limbs;          /* 2 where each weight is split to fit 16 bits */
    int limb_bits;      /* of the lower of two */
    double nanoseconds; /* per output sample, for the sums alone */
} Arithmetic;

Arithmetic choose_arithmetic(const Pass *pass, const InstructionSet *set);
const char *arithmetic_name(const Arithmetic *arithmetic);

/* What the sums lack when 16-bit samples are offset to be signed; 0 for other samples. */
int64_t word_bias(const Pass *pass);

/* A kernel column, and an input row counted from the first under the block. Column -1 fills up a group. */
typedef struct {
    int row, column;
} TapPlace;

typedef struct {
    TapProgram program;
    TapPlace *places; /* in the order of the program's addresses */
    size_t count;
} Taps;

/* The `table_bytes` of an algorithm that packs the taps of a convolution's dense pass. */
size_t dense_taps_bytes(const Convolution *convolution, const InstructionSet *set);

/* Fills a zeroed Taps, which is to be released even after a failure. */
bool pack_taps(Taps *taps, const Pass *pass, const Arithmetic *arithmetic, Error *error);
void release_taps(Taps *taps);
