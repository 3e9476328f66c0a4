/* Any pass, summed tap by tap for a block of BLOCK_ROWS output rows. The input is read in place where it can
 * be. Only the ends of rows, and samples that are summed as another type, are staged. */
#pragma once

#include "cpu/parts/dilated.h"
#include "cpu/parts/staging.h"
#include "cpu/parts/taps.h"

typedef struct {
    const Pass *pass;
    Arithmetic arithmetic;
    Taps taps;
    Staging staging;
    Finisher finisher;
    int input_rows; /* the rows that one block reads */
    size_t chunk;   /* samples that are summed before they are finished */
    uint8_t *zeros; /* an input row of zeros, and BLOCK_WIDTH more */
    size_t rows_at, direct_taps_at, staged_taps_at, staged_at, spare_at, sums_at; /* offsets in the scratch */
} Stencil;

/* Output samples begin..end-1 of the BLOCK_ROWS dilated rows from `index`. */
typedef struct {
    const DilatedRows *dilated;
    int index;
    size_t begin, end;
    uint8_t *const *to; /* if set, the finished samples go to the start of these rows, and not to the band */
} StencilBlock;

/* The time per output sample. */
double stencil_nanoseconds(const Pass *pass, const InstructionSet *set);

bool stencil_prepare(Stencil *stencil, const Pass *pass, Setup *setup);

/* Readies the scratch for any number of calls of stencil_run. */
void stencil_begin(const Stencil *stencil, uint8_t *scratch);
void stencil_run(const Stencil *stencil, StencilBlock block);
