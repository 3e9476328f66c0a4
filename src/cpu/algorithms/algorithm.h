/* A way of doing a convolution. The table in choice.c lists them, and the one with the lowest estimate is
 * taken.
 */
#pragma once

#include "cpu/algorithms/finisher.h"

/* Output rows that do not run past the end of the image. */
typedef struct {
    const Rows *in, *out;
    bool out_is_cold;
    uint8_t *scratch; /* of the profile's scratch_bytes, aligned to 64 */
    const Load *load; /* if set, `in` has yet to go through this load */
    /* If set, the convolution's samples are the term of this step, and `out` holds the step's. */
    const Ending *ending;
    const Rows *source;
    size_t sample_size; /* of `out` */
} CpuBand;

static inline uint8_t *band_output(const CpuBand *band, int row, size_t sample) {
    return band->out->data + (size_t)row * band->out->stride + sample * band->sample_size;
}

/* Finishes `count` sums into the band, from `sample` of its row `row`. May read sums up to a multiple of
 * GRAIN. */
void band_deliver(const CpuBand *band, const Finisher *finisher, const InstructionSet *set,
                  const uint8_t *sums, int row, size_t sample, size_t count);

/* These two take `count` samples, which are whole pixels where there is alpha. */
void load_span(const InstructionSet *set, const Load *load, const uint8_t *from, uint8_t *to, size_t count);
void end_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows, size_t count);

/* Output row y and the source's row for it, from `sample` on. */
static inline EndingRows ending_rows_from(const Ending *ending, const Rows *source, const Rows *out, int y,
                                          size_t sample) {
    EndingRows rows = ending_rows(ending, source, NULL, out, y);
    rows.source += sample * sample_size(ending->source.type);
    rows.out += sample * sample_size(ending->out.type);
    return rows;
}

/* Whether a step can be done on any span that an algorithm cuts. */
bool ending_suits_spans(const Ending *ending);

/* For an algorithm that hands its work on to the cheapest other. Preparing that one fills in the profile's
 * text, after `name`, and gives it the start of the scratch, in which cpu_run then runs it. */
double cpu_estimate(const Convolution *convolution, const InstructionSet *set);
CpuConvolution *cpu_prepare_inner(const Convolution *convolution, const InstructionSet *set, const char *name,
                                  CpuProfile *profile, Error *error);
void cpu_run(const CpuConvolution *prepared, const Rows *in, const Rows *source, const Rows *out,
             bool out_is_cold, uint8_t *scratch);

typedef struct {
    /* Nanoseconds per output sample, or INFINITY if the convolution is not for this algorithm. */
    double (*estimate)(const Convolution *convolution, const InstructionSet *set);
    size_t state_size;
    /* Fills a zeroed state, and all of the profile but its time. */
    bool (*prepare)(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error);
    void (*release)(void *state); /* also after a failed prepare */
    void (*run)(const void *state, const CpuBand *band);
    /* If set, the tables that `prepare` makes may be large, and take about this many bytes. */
    size_t (*table_bytes)(const Convolution *convolution, const InstructionSet *set);
    bool (*exists)(const InstructionSet *set); /* NULL if it does in every set and build */
    bool is_cheap_in_slices; /* a band cut into pieces of efficient_band_rows takes no longer */
    bool makes_blocks;       /* of BLOCK_ROWS rows, wanted or not */
    bool takes_load;
    bool joins_rows; /* it rearranges the image, so that rows cost nothing by themselves; it takes no steps */
    /* If set, it does all of a stage, given the first convolution, and is only for the stages accepted here.
     */
    bool (*takes_stage)(const Stage *stage, const InstructionSet *set);
    /* If set, it takes the place of `prepare`. */
    bool (*prepare_stage)(void *state, const Stage *stage, const InstructionSet *set, CpuProfile *profile,
                          Error *error);
} CpuAlgorithm;

static inline double split_nanoseconds(double across, double down) {
    return REPEATED_ROWS_FACTOR * across + down;
}

/* Adds an aligned block to a layout of `*total` bytes and returns its offset. Saturates. */
static inline size_t scratch_add(size_t *total, size_t count, size_t size) {
    const size_t offset = *total;
    *total = size_sum(offset, size_sum(size_product(count, size), 63) & ~(size_t)63);
    return offset;
}

static inline const uint8_t **addresses_at(uint8_t *scratch, size_t offset) {
    return (const uint8_t **)(void *)(scratch + offset);
}

/* The input row at `y`, which may lie outside the image, or `zeros`. */
static inline const uint8_t *bordered_row(const Pass *pass, const Rows *in, int y, const uint8_t *zeros) {
    const int row = border_index(y, pass->in.height, pass->border);
    return row < 0 ? zeros : row_at(in, row, pass->in.height);
}
