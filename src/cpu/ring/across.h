/* The pass across of a separable filter, made ready for the kernel that fills a ring. */
#pragma once

#include "cpu/ring/down.h"

typedef struct {
    const Pass *pass;
    AcrossProgram program;
    bool is_short;         /* a kernel was compiled for its length */
    bool has_short_floats; /* the kernel is sum_short_floats, for short blurs of grey floats */
    void (*sum)(const AcrossProgram *program, const AcrossSpan *span);
    bool has_lines;  /* the kernel reads lines, which are copies of the rows as packed pairs or as doubles */
    size_t multiple; /* the kernel makes a multiple of this many sums */
    size_t reach;    /* the lanes of a line that it reads beyond the last sum */
    size_t lone_loads; /* the loads of each vector of sums that the other vector cannot share */
} AcrossPass;

/* The time per output sample, or INFINITY if no kernel gives the rows that this kind of pass down reads. */
double across_nanoseconds(const Pass *pass, DownKind down, const InstructionSet *set);

bool across_prepare(AcrossPass *across, const Pass *pass, DownKind down, Setup *setup);

const char *across_name(const AcrossPass *across);

/* Makes the line that `count` sums read. */
void across_fill_line(const AcrossPass *across, const InstructionSet *set, const uint8_t *window,
                      size_t count, uint8_t *line);
