/* The kernels of the FFT. They work on elements: a vector of real parts, then one of imaginary parts. */
#pragma once

#include "cpu/cpu.h"
#include "filter/limbs.h"

enum { LAST_RADIX = 8 }; /* of every transform; that stage has no twiddle factors */

/* Butterflies of radix 3, 4, 5 or 8 on consecutive elements, in place. */
typedef struct {
    size_t radix;
    bool inverse;
    uint8_t *first;
    size_t leg_bytes, count;
    const double *twiddles; /* radix - 1 complex numbers for a butterfly */
    size_t twiddle_step;    /* doubles from one butterfly's to the next's */
    const uint8_t *next;    /* the `first` of as many legs to prefetch, or NULL */
} Butterflies;

/* LAST_RADIX rows, and the lines that hold them transposed: a lane for each row, an element for each sample.
 */
typedef struct {
    uint8_t *rows, *lines;
    size_t row_bytes, line_bytes;
    size_t count;           /* elements of a row */
    const uint32_t *places; /* of each sample in a line */
} RowBlock;

/* A piece of a line for each limb, and the same piece of each limb's spectrum. */
typedef struct {
    LimbCounts limbs;
    uint8_t *line;
    const uint8_t *spectrum;
    size_t line_limb_bytes, spectrum_limb_bytes;
    size_t count; /* a multiple of LAST_RADIX */
} LineProduct;

/* One part of a row of results, to be rounded and added up. */
typedef struct {
    const uint8_t *row; /* at that part */
    size_t results, result_bytes;
    const double *units;
    SampleType type; /* of the sums: F64 or I64 */
    uint8_t *sums;
    size_t count;
} ResultRow;

/* Up to BLOCK_WIDTH sums, and what is known of their windows. */
typedef struct {
    uint8_t *sums;
    const uint8_t *flags;
    const uint8_t *peaks; /* the samples under the largest weight */
    SampleType type;      /* of those */
    size_t count;
    double least_sum, least_peak; /* either size shows that a sum is accurate enough */
} DoubtfulSums;

/* Counts of samples are rounded up to a vector of 32-bit lanes. */
typedef struct {
    void (*butterflies)(const Butterflies *butterflies);
    /* These two include the last stage down the rows, and its inverse. */
    void (*rows_to_lines)(const RowBlock *block);
    void (*lines_to_rows)(const RowBlock *block);
    /* The last stage along a line, the product with the conjugate spectrum, and that stage's inverse. */
    void (*multiply)(const LineProduct *product);
    /* The last stage along a line of `count` elements, times `scale`. */
    void (*end_spectrum)(const uint8_t *line, double scale, uint8_t *spectrum, size_t count);

    /* Fills one part of a row, and returns the sum of the squares. With `tame`, wild samples become 0. */
    double (*load_part)(const uint8_t *samples, SampleType type, bool tame, uint8_t *row, size_t count);
    /* Rounds `count` elements to whole units, and puts the remainders in the `count` after them. */
    void (*split)(uint8_t *row, double unit, size_t count);
    /* Returns whether an F64 sum is smaller in size than `least`. */
    bool (*join)(const ResultRow *row, double least);

    void (*flag)(const uint8_t *samples, SampleType type, uint8_t *flags, size_t count);
    /* flags[i] |= flags[i + distance], for `count` rounded up to a vector. */
    void (*spread)(uint8_t *flags, size_t distance, size_t count);
    /* Writes the zeros and NaNs that the flags show, and returns whether every sum is then known to be good.
     */
    bool (*settle)(const DoubtfulSums *sums);
} FourierKernels;
