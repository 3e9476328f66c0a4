/* The constants behind the algorithms' estimates. Those that differ between instruction sets are in each
 * set's table. docs/contributing.md says how to refit them. */
#pragma once

/* Nanoseconds per output sample. Those for a vector are divided by its bytes. */
static const double FINISH_SCALAR_NS = 3, FINISH_DOUBLES_VECTOR_NS = 10, FINISH_VECTOR_NS = 3;
static const double SMALL_VECTOR_NS = 3, TURN_VECTOR_NS = 4, RUNNING_BOX_VECTOR_NS = 2.4, BANK_STORE_NS = 0.3;

/* Nanoseconds to begin a row, to begin one of a wide filter, and to copy a pixel by itself. */
static const double ROW_NS = 30, WIDE_ROW_NS = 120, MOVE_PIXEL_NS = 0.6;

/* In multiplications of one vector. */
static const double CLEAR_AND_STORE = 3, LOAD = 1.1, PACK_AND_STORE = 4, STACK_AND_STORE = 2;

/* In multiplications of one vector of doubles: the parts of a wide filter's pass, and what each output adds.
 */
static const double RUNNING_TAP = 3, RUNNING_STEP = 10, PLAIN_TAP = 4;
static const double WAVE = 0.9, WAVE_WITH_ERRORS = 1.4, WAVE_STEP = 32;

/* Rows that a running box spends before its first. */
static const double FIRST_ROWS = 3;

/* Each band repeats the pass across for the rows above and below it, which makes it this much longer. */
static const double REPEATED_ROWS_FACTOR = 1.2, TWO_PASSES_FACTOR = 1.5;

/* Per point of an FFT: the arithmetic for each bit of the tile's size, to be divided by a vector's bytes, and
 * the traffic, which grows each time that a tile outgrows the cache twofold. Each row of a transform, and
 * each byte of input or output, has a cost of its own. The weights take as long as FFT_SETUP_TRANSFORMS. */
static const double FFT_VECTOR_NS = 2.75, FFT_DOUBLING_NS = 0.4, FFT_CACHE_BYTES = 1e6;
static const double FFT_ROW_NS = 30, FFT_BYTE_NS = 0.12, FFT_SETUP_TRANSFORMS = 4;
