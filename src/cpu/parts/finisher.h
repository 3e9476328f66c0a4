/* Finishing spans of sums, in the fastest way that gives the results of finish_whole and finish_real. */
#pragma once

#include "cpu/costs.h"
#include "cpu/isa/kernels.h"

/* Whole sums below these are exact in each type. */
#define INT_SUM_LIMIT ((int64_t)1 << 31)
#define DOUBLE_SUM_LIMIT ((int64_t)1 << 53)

Finisher choose_finisher(const Pass *pass, SampleType sum_type);

double finisher_nanoseconds(const Finisher *finisher, const InstructionSet *set);

/* Writes exactly `count` samples, but may read sums up to the next multiple of BLOCK_WIDTH. */
void finish_span(const Finisher *finisher, const InstructionSet *set, const uint8_t *sums, uint8_t *out,
                 size_t count);

/* Returns the finished samples: the sums themselves if they need no finishing, or else `buffer`. */
const uint8_t *finished_span(const Finisher *finisher, const InstructionSet *set, const uint8_t *sums,
                             uint8_t *buffer, size_t count);

static inline bool is_power_of_two(int64_t value) {
    return (value & (value - 1)) == 0;
}
