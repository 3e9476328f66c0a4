/* The constants behind the algorithms' estimates. Those that differ between instruction sets are in each
 * set's table. docs/internals/contributing.md says how to refit them. */
#pragma once

/* Nanoseconds per output sample. A constant with VECTOR in its name is divided by the bytes of a vector. */
static const double FINISH_SCALAR_NS = 3, FINISH_DOUBLES_VECTOR_NS = 10, FINISH_VECTOR_NS = 3;
static const double SMALL_VECTOR_NS = 0.75, TRANSPOSE_VECTOR_NS = 4, RUNNING_BOX_VECTOR_NS = 2.4;
static const double CONVERT_VECTOR_NS = 5, BANK_STORE_NS = 0.3;

/* Nanoseconds to begin a row, one that is joined to its neighbours, and a row of a wide filter; and to copy a
 * single pixel. */
static const double ROW_NS = 30, JOINED_ROW_NS = 8, WIDE_ROW_NS = 120, MOVE_PIXEL_NS = 0.6;

/* The work that a kernel does beside multiplying, in units of one multiplication of a vector. */
static const double CLEAR_AND_STORE = 3, LOAD = 1.1, PACK_AND_STORE = 4, STACK_AND_STORE = 2;

/* A wide filter's work for each tap or wave, and for each output, in multiplications of a vector of doubles.
 */
static const double RUNNING_TAP = 3, RUNNING_OUTPUT = 10, PLAIN_TAP = 4;
static const double WAVE = 0.9, WAVE_WITH_ERRORS = 1.4, WAVE_OUTPUT = 32;

/* A running box takes as long to begin as to make this many rows. */
static const double FIRST_ROWS = 3;

/* The pass across is repeated for the rows above and below each band of a ring, and each slice of
 * two_passes.c. That makes it longer by these factors. */
static const double REPEATED_ROWS_FACTOR = 1.2, TWO_PASSES_FACTOR = 1.5;

/* Rings side by side take this share of the time that they would take one after the other. What they save is
 * traffic to memory, which does not grow with the taps. */
static const double SIDE_BY_SIDE_SHARE = 0.6, SIDE_BY_SIDE_SAVING_NS = 2;

/* A point of an FFT costs arithmetic for each bit of the tile's size, and traffic for each time that the tile
 * outgrows the cache twofold. Each row of a transform, and each byte of input or output, has a cost of its
 * own. Transforming the weights takes as long as FFT_SETUP_TRANSFORMS tiles. */
static const double FFT_VECTOR_NS = 2.75, FFT_DOUBLING_NS = 0.4, FFT_CACHE_BYTES = 1e6;
static const double FFT_ROW_NS = 30, FFT_BYTE_NS = 0.12, FFT_SETUP_TRANSFORMS = 4;
