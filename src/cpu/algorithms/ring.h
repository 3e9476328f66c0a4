/* A convolution through a ring of rows, which a strip of columns keeps in the cache. Each input row is laid
 * out once, stacked with its neighbours or summed across, and then serves every tap below it. */
#pragma once

#include "cpu/algorithms/across.h"
#include "cpu/algorithms/phase.h"

typedef struct {
    const InstructionSet *set;
    Convolution split; /* a copy, whose signed sums across are I16 if they fit */
    const Pass *first;
    AcrossPass across; /* has no pass for a dense kernel */
    DownPass down;
    int slots;                  /* rows of the ring */
    size_t strip, grain, slack; /* in samples; the last is read beyond a strip */
    size_t slot_bytes;
    uint8_t *zeros; /* a strip and its slack */
    size_t ring_at, slots_at, taps_at, finished_at;
    size_t bordered_at[BLOCK_ROWS], stepped_at[BLOCK_ROWS], lines_at[BLOCK_ROWS], sums_at[BLOCK_ROWS];
} Ring;

/* Per output sample, or INFINITY. */
double ring_split_nanoseconds(const Convolution *convolution, const InstructionSet *set);

/* Fills a zeroed Ring, which is to be released even after a failure, and adds to the profile's scratch. */
bool ring_prepare_split(void *state, const Convolution *convolution, const InstructionSet *set,
                        CpuProfile *profile, Error *error);
void ring_release(void *state);

/* Prepares another pass with the weights of the ring's own pass down. */
bool ring_prepare_down(const Ring *ring, const Pass *pass, DownPass *down, Error *error);

typedef struct {
    const Ring *ring;
    Phase phase;
    uint8_t *scratch;
    uint8_t **slots;           /* the ring's rows twice over, so that any run of them is in one piece */
    const Load *load;          /* that the input has yet to go through; or NULL */
    const uint8_t *constant;   /* if set, the window of every row */
    const ImageFormat *format; /* of the band's input */
    size_t sample_size;
    bool is_inside;                      /* it reads nothing beside the image */
    size_t x, count;                     /* output samples */
    ptrdiff_t first;                     /* the input sample under the first one's first tap */
    size_t summed, window;               /* samples that the kernels make, and read */
    const uint8_t *upcoming[BLOCK_ROWS]; /* the next input rows; NULL for zeros */
    int filled, slot;                    /* the next input row, and where it goes */
    SumSpan span;
} RingStrip;

RingStrip ring_open(const Ring *ring, const CpuBand *band, const Load *load);

/* Starts on `count` samples from x, of the rows that lie one dilation apart from the band's row `first`. */
void strip_begin(RingStrip *strip, int first, size_t x, size_t count);

/* Makes the input row `filled` the next, for the ring's row `slot`. */
void strip_seek(RingStrip *strip, int filled, int slot);

/* What the strip reads of its upcoming row r, with its border but before any step. */
const uint8_t *strip_window(const RingStrip *strip, int r);

/* Takes the next BLOCK_ROWS input rows into the ring. */
void strip_fill(RingStrip *strip);

/* Whether the ring lacks rows for the block of outputs from `index`. */
static inline bool strip_lacks_rows(const RingStrip *strip, int index) {
    return strip->filled < index + strip->ring->slots * strip->ring->down.stack;
}

/* Makes that block and delivers it to the band. */
void strip_deliver(RingStrip *strip, const DownPass *down, int index);

/* Makes it in buffers instead, from which the second call gives the samples of one row at a time. */
void strip_sum(RingStrip *strip, int index);
const uint8_t *strip_row(const RingStrip *strip, int r);
