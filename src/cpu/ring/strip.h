/* One convolution through a ring of rows. A strip of columns is narrow enough to keep the ring in the cache.
 * Each input row enters the ring once, summed across or stacked with its neighbours, and then serves every
 * tap below it. Rows enter, and output rows leave, in blocks of BLOCK_ROWS. */
#pragma once

#include "cpu/parts/stencil.h"
#include "cpu/ring/across.h"

/* How rows enter the ring. */
typedef enum {
    FILL_STACKED, /* for a dense kernel, they are only stacked */
    FILL_ACROSS,  /* a kernel of across.c sums them */
    FILL_STENCIL  /* a stencil sums them tap by tap from the image in place, and so without a load */
} FillKind;

typedef struct {
    FillKind fill;
    DownKind down;
    double nanoseconds; /* per output sample; INFINITY if the form does not suit the convolution */
} RingForm;

/* Each returns the cheapest form that fills the ring in one of the ways named above it. */
/* FILL_STACKED or FILL_ACROSS: */
RingForm cheapest_form(const Convolution *convolution, const InstructionSet *set);
/* FILL_ACROSS: */
RingForm cheapest_form_across(const Convolution *convolution, const InstructionSet *set);
/* FILL_STENCIL: */
RingForm form_by_taps(const Convolution *convolution, const InstructionSet *set);

typedef struct {
    FillKind fill;
    Convolution convolution; /* a copy, in which the sums across may have a narrower type */
    const Pass *first;       /* the pass that reads the image */
    AcrossPass across;       /* for FILL_ACROSS */
    Stencil stencil;         /* for FILL_STENCIL */
    DownPass down;
    int slots; /* the rows of the ring, each of which holds down.stack rows of the image */
    size_t slot_bytes;
    size_t width;                                   /* the samples of the widest strip */
    size_t multiple;                                /* the kernels make a multiple of this many samples */
    size_t slack;                                   /* the input samples that they read beyond those */
    uint8_t *zeros;                                 /* width + slack input samples of 0 */
    size_t ring_at, slots_at, taps_at, finished_at; /* these and the next are offsets in the scratch */
    size_t bordered_at[BLOCK_ROWS], loaded_at[BLOCK_ROWS], lines_at[BLOCK_ROWS], sums_at[BLOCK_ROWS];
} Ring;

/* `has_ending` says that a load or an ending will be called for each row of each strip. */
bool ring_prepare(Ring *ring, const Convolution *convolution, RingForm form, bool has_ending, Setup *setup);

/* Prepares a pass down over the ring's rows. It has the weights of the ring's own, but may finish
 * differently. */
bool ring_prepare_down(const Ring *ring, const Pass *pass, DownPass *down, Setup *setup);

/* A ring on its way down one strip of a band. */
typedef struct {
    const Ring *ring;
    DilatedRows dilated;
    uint8_t *scratch;
    uint8_t **slots;           /* the ring's rows twice over, so that any run of them is in one piece */
    const Load *load;          /* what the input goes through as it enters; or NULL */
    const uint8_t *constant;   /* if set, it enters in the place of every input row */
    const ImageFormat *format; /* of the band's input */
    size_t sample_size;        /* of the band's input */
    size_t x, count;           /* the strip's output samples */
    size_t summed;             /* `count`, rounded up to the ring's multiple */
    ptrdiff_t first; /* the first input sample that the kernels read, which may lie outside the row */
    size_t window;   /* how many input samples they read */
    bool is_inside;  /* all of those lie inside the row */
    /* In a strip on the image's edge, the windows of these samples lie inside the row, so they are read in
     * place. middle_end is 0 if the strip is not split in this way. */
    size_t middle_start, middle_end;
    const uint8_t *upcoming[BLOCK_ROWS]; /* the input rows that enter next; NULL for zeros */
    const uint8_t *repeated; /* the row that the last block held four times, as beyond an edge; or NULL */
    int filled, slot;        /* the index of the first of those rows, and the slot that it goes to */
    SumSpan span;
} Strip;

Strip strip_open(const Ring *ring, const CpuBand *band, const Load *load);

/* Starts on `count` samples from x, of the rows that lie one dilation apart from the band's row `first`. */
void strip_begin(Strip *strip, int first, size_t x, size_t count);

/* Makes input row `filled` the next to enter, at the given slot. */
void strip_seek(Strip *strip, int filled, int slot);

/* Returns the samples that the strip reads of its upcoming row r, with the border but without the load. */
const uint8_t *strip_window(const Strip *strip, int r);

/* Whether the ring lacks rows for the block of output rows from `index`. */
static inline bool strip_lacks_rows(const Strip *strip, int index) {
    return strip->filled < index + strip->ring->slots * strip->ring->down.stack;
}

/* Takes the upcoming rows into the ring. */
void strip_fill(Strip *strip);

/* Sums the block of output rows from `index`, and delivers it to the band. */
void strip_deliver(Strip *strip, const DownPass *down, int index);

/* strip_sum sums that block into buffers instead. strip_row then finishes its rows, one at a time. */
void strip_sum(Strip *strip, int index);
const uint8_t *strip_row(const Strip *strip, int r);
