/* The tile size that does a dense integer kernel fastest by FFT, and the limbs that keep it exact. */
#pragma once

#include "cpu/isa/kernels.h"

typedef struct {
    size_t rows, columns; /* of a tile, in dilations; multiples of GRAIN */
    int limbs, limb_bits; /* the weights are the sum of limb l * 2^(l * limb_bits) */
    double nanoseconds;   /* per output sample; INFINITY if the pass cannot be done this way */
} FourierPlan;

FourierPlan plan_fourier(const Pass *pass, const InstructionSet *set);

/* Every limb has the sign of its weight. */
static inline int64_t fourier_limb(int64_t weight, int limb, int limb_bits) {
    return weight / ((int64_t)1 << limb * limb_bits) % ((int64_t)1 << limb_bits);
}
