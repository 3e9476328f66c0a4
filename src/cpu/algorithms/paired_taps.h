/* The weights of a pass, two to a lane, for sums over paired rows. */
#pragma once

#include "cpu/algorithms/taps.h"

/* For lanes of a sample and the one below it. */
typedef struct {
    const Pass *pass;
    Finisher finisher;
    size_t count;
    TapPlace *places;  /* `row` counts paired rows */
    uint32_t *weights; /* [tap][output row] */
    uint32_t bias;
} PairedTaps;

/* For lanes of a sample and the next under a kernel of one row. */
typedef struct {
    AcrossLoad *loads;
    AcrossSpan span; /* all but its rows, count and pairs */
} AcrossTaps;

/* Per output sample, or INFINITY for a pass that pairs do not suit. */
double paired_nanoseconds(const Pass *pass, const InstructionSet *set);
double across_nanoseconds(const Pass *pass, const InstructionSet *set);

/* Each fills a zeroed struct, which is to be released even after a failure. */
bool pack_paired_taps(PairedTaps *taps, const Pass *pass, Error *error);
bool pack_across_taps(AcrossTaps *taps, const Pass *pass, const InstructionSet *set, Error *error);
void release_paired_taps(PairedTaps *taps);
void release_across_taps(AcrossTaps *taps);
