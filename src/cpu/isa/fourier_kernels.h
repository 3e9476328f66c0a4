/* The kernels of the FFT. They work on elements, each of which is a vector of real parts and then a vector of
 * imaginary parts. A "part" of a row is all of its real or all of its imaginary parts. */
#pragma once

#include "cpu/cpu.h"
#include "filter/limbs.h"

enum { LAST_RADIX = 8 }; /* the radix of the last layer of every transform, which has no twiddle factors */

/* Butterflies of radix 3, 4, 5 or 8 on consecutive elements, in place. */
typedef struct {
    size_t radix;
    bool inverse;
    uint8_t *first;
    size_t leg_bytes, count;
    const double *twiddles; /* radix - 1 complex numbers for a butterfly */
    size_t twiddle_stride;  /* doubles from one butterfly's to the next's */
    const uint8_t *next;    /* the `first` of later butterflies, whose legs are prefetched; or NULL */
} Butterflies;

/* LAST_RADIX rows, and the lines that hold them transposed: a lane for each row, an element for each sample.
 */
typedef struct {
    uint8_t *rows, *lines;
    size_t row_bytes, line_bytes;
    size_t count;           /* elements of a row */
    const uint32_t *places; /* for each sample of a row, its element in a line */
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
    const uint8_t *row; /* the row's first element, at that part */
    size_t results, result_bytes;
    const double *units;
    SampleType type; /* of the sums: F64 or I64 */
    uint8_t *sums;
    size_t count;
} ResultRow;

/* Up to BLOCK_WIDTH sums, and what is known of their windows. */
typedef struct {
    uint8_t *sums;
    const uint8_t *flags; /* the HOLDS_ bits of each window */
    const uint8_t *peaks; /* the samples under the largest weight */
    SampleType type;      /* the type of the peaks */
    size_t count;
    double least_sum, least_peak; /* a sum is accurate enough if it or its peak is at least this large */
} DoubtfulSums;

/* Counts of samples are rounded up to a vector of 32-bit lanes. */
typedef struct {
    void (*butterflies)(const Butterflies *butterflies);
    /* These two include the last layer down the rows, and its inverse. */
    void (*rows_to_lines)(const RowBlock *block);
    void (*lines_to_rows)(const RowBlock *block);
    /* The last layer along a line, the product with the conjugate spectrum, and that layer's inverse. */
    void (*multiply)(const LineProduct *product);
    /* The last layer along a line of `count` elements, times `scale`. */
    void (*end_spectrum)(const uint8_t *line, double scale, uint8_t *spectrum, size_t count);

    /* Fills one part of a row, and returns the sum of the squares. With `tame`, wild samples become 0. */
    double (*load_part)(const uint8_t *samples, SampleType type, bool tame, uint8_t *row, size_t count);
    /* Rounds `count` elements to whole units, and puts the remainders in the `count` after them. */
    void (*split)(uint8_t *row, double unit, size_t count);
    /* Rounds and adds the limbs of results. Returns whether an F64 sum is smaller in size than `least`. */
    bool (*join)(const ResultRow *row, double least);

    void (*flag)(const uint8_t *samples, SampleType type, uint8_t *flags, size_t count);
    /* flags[i] |= flags[i + distance], for `count` rounded up to a vector. */
    void (*spread)(uint8_t *flags, size_t distance, size_t count);
    /* Writes the zeros and NaNs that the flags show, and returns whether every sum is then known to be good.
     */
    bool (*settle)(const DoubtfulSums *sums);
} FourierKernels;
