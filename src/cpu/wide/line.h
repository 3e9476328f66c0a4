/* One pass of a wide filter, run down columns at a cost that does not grow with its length. */
#pragma once

#include "cpu/wide/waves.h"

/* Whole weights take running sums, and real ones the waves of waves.h. The plain sum is for a pass that is
 * short because the image is, or whose weights no waves fit. */
typedef enum { LINE_RUNNING, LINE_WAVES, LINE_PLAIN } LineKind;

typedef struct {
    const Pass *pass;
    const InstructionSet *set;
    LineKind kind;
    int taps;
    SampleType out; /* I32, F32 or F64 */
    RunningSums running;
    WaveFit fit;
    int block;                                    /* outputs that share their waves' sums */
    double *early_inputs, *late_inputs, *outputs; /* the tables of tabulate_waves */
    size_t state_size; /* the bytes that each column keeps from one call to the next */
} LineFilter;

/* Rows of zeros that must come before a line's first input, and after its last. */
static inline int line_padding(const LineFilter *line) {
    return 2 * line->taps + 2 * PANEL;
}

/* Fills in what the estimate needs, or returns false if no kind suits the pass. `outputs` is the length of a
 * line, and `result` the type of the filter's output. */
bool line_choose(LineFilter *line, const Pass *pass, int outputs, SampleType result,
                 const InstructionSet *set);
double line_nanoseconds(const LineFilter *line, int outputs);

bool line_prepare(LineFilter *line, Setup *setup);

/* Makes outputs first..first+count-1 of `total`, and up to SLAB - 1 more. Output i begins at row i. Calls go
 * in order, and all but the last make a multiple of PANEL. */
void line_run(const LineFilter *line, Columns columns, int first, int count, int total);
