/* Work on rows in host memory that belongs to no program. The CPU does it, whichever back end filters. */
#pragma once

#include "cpu/cpu.h"

/* Applies a load, such as a change of type, to rows. `out` shares no memory with `in`. */
static inline void host_load(const InstructionSet *set, const Load *load, const Rows *in, const Rows *out) {
    cpu_load(set, load, in, out);
}

/* For a loop over a row's `count` samples that looks for those outside `low` to `high`. Returns the next one
 * to look at, from `i` on, or `count` if there is none. It skips only whole runs, which vectors can check. */
static inline size_t host_skip_within(const InstructionSet *set, SampleType type, const uint8_t *row,
                                      size_t i, size_t count, double low, double high) {
    return i % SKIPPED_RUN == 0 ? cpu_skip_within(set, type, row, i, count, low, high) : i;
}
