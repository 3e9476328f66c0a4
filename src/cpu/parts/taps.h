/* Chooses the arithmetic for a pass and packs its weights for the sum kernels. */
#pragma once

#include "cpu/algorithm.h"

/* A float rounding costs at most 2^-24 of sum |w x|, so 1e-5 allows 167 in a chain. The margin pays for
 * rounding the weight and the result. Either pass of a separable filter may use half. */
enum { FLOAT_ROUNDINGS = 156 };

typedef struct {
    SumKind kind;
    int limbs;          /* 2 where each weight is split to fit 16 bits */
    int limb_bits;      /* the bits of the lower of two limbs */
    double nanoseconds; /* per output sample, for the sums alone */
} Arithmetic;

Arithmetic choose_arithmetic(const Pass *pass, const InstructionSet *set);
const char *arithmetic_name(Arithmetic arithmetic);

/* A weight that is too large for a dot product is split into two limbs, of which the lower has `bits` bits
 * and is as near zero as it can be.
 */
static inline int64_t weight_limb(int64_t weight, int bits, bool is_high) {
    const int64_t unit = (int64_t)1 << bits, high = (weight + unit / 2) >> bits;
    return is_high ? high : weight - high * unit;
}

/* What the sums lack when 16-bit samples are offset to be signed; 0 for other samples. */
int64_t word_bias(const Pass *pass);

/* Where a tap reads: a column of the kernel, and a row counted from the first that the block reads. Stacked
 * rows count as one. Column -1 is a tap without weights, which fills up a group. */
typedef struct {
    int row, column;
} TapPlace;

typedef struct {
    TapProgram program;
    TapPlace *places; /* in the order of the program's addresses */
    size_t count;
} Taps;

/* The `table_bytes` of an algorithm that packs the taps of a convolution's dense pass. */
size_t dense_taps_bytes(const CpuTask *task);

bool pack_taps(Taps *taps, const Pass *pass, const Arithmetic *arithmetic, Setup *setup);

/* Sets the address that each tap reads, where the kernel's columns are `stride` bytes apart in `rows`. */
void locate_taps(const Taps *taps, const uint8_t *const *rows, size_t stride, const uint8_t **addresses);
