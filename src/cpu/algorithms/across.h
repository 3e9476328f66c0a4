/* The pass across of a separable filter, made ready for the kernel that fills a ring. */
#pragma once

#include "cpu/algorithms/down.h"

typedef struct {
    const Pass *pass;
    AcrossProgram program;
    bool is_short;     /* it has a kernel for its length */
    bool has_lines;    /* the kernel reads copies of the rows, as pairs or as doubles */
    size_t grain;      /* samples are summed in multiples of this */
    size_t reach;      /* lanes that they read beyond their own */
    size_t lone_loads; /* loads of each vector of sums that the other cannot share */
} AcrossPass;

/* Per output sample, or INFINITY if no kernel can leave what `down` takes. */
double across_nanoseconds(const Pass *pass, DownKind down, const InstructionSet *set);

/* Fills a zeroed AcrossPass, which is to be released even after a failure. */
bool across_prepare(AcrossPass *across, const Pass *pass, DownKind down, const InstructionSet *set,
                    Error *error);
void across_release(AcrossPass *across);

const char *across_name(const AcrossPass *across);

void across_sum(const AcrossPass *across, const InstructionSet *set, const AcrossSpan *span);

/* Makes the copy for `count` samples. */
void across_fill_line(const AcrossPass *across, const InstructionSet *set, const uint8_t *window,
                      size_t count, uint8_t *line);
