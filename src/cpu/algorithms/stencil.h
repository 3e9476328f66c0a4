/* One pass, summed tap by tap for a block of BLOCK_ROWS output rows that lie one dilation apart. */
#pragma once

#include "cpu/algorithms/phase.h"
#include "cpu/algorithms/staging.h"
#include "cpu/algorithms/taps.h"

typedef struct {
    const Pass *pass;
    const InstructionSet *set;
    Arithmetic arithmetic;
    Taps taps;
    Staging staging;
    Finisher finisher;
    int input_rows; /* under a block */
    size_t chunk;   /* samples summed before they are finished */
    uint8_t *zeros; /* an input row, longer by GRAIN */
    size_t rows_at, direct_taps_at, staged_taps_at, staged_at, spare_at, sums_at; /* in the scratch */
} Stencil;

typedef struct {
    size_t begin, end;    /* output samples */
    size_t readable;      /* samples that may be read from each input row */
    const CpuBand *band;  /* where they go */
    int rows[BLOCK_ROWS]; /* in that band; -1 for one that is not wanted */
    size_t band_begin;    /* the band's sample for `begin` */
    /* Rows to prefetch for the next block, from sample 0 and from sample `begin`. NULL in [0] for none. */
    const uint8_t *next_in[BLOCK_ROWS], *next_out[BLOCK_ROWS];
} StencilBlock;

double stencil_nanoseconds(const Pass *pass, const InstructionSet *set);

/* Fills a zeroed Stencil, which is to be released even after a failure, and adds its needs to a layout. */
bool stencil_prepare(Stencil *stencil, const Pass *pass, const InstructionSet *set, size_t *scratch_bytes,
                     Error *error);
void stencil_release(Stencil *stencil);

/* Readies the scratch, and returns where the caller puts the input_rows rows of each block. */
const uint8_t **stencil_begin(const Stencil *stencil, uint8_t *scratch);
void stencil_run(const Stencil *stencil, const StencilBlock *block, uint8_t *scratch);

/* Points a block at the phase's output rows from `index`, and at the rows after those to prefetch. */
void aim_block(const Phase *phase, int index, size_t sample, StencilBlock *block);
