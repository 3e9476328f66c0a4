/* An algorithm is a main loop that sums a convolution. It hands each span of sums to band_deliver, which
 * finishes them and applies the stage's ending, so that every algorithm serves every ending. choice.c lists
 * the algorithms, and takes the one with the lowest estimate. */
#pragma once

#include "cpu/parts/finisher.h"

/* ---- Preparing ---- */

typedef struct {
    const InstructionSet *set;
    CpuProfile *profile;
    Buffer *tables; /* the address of each block that setup_table has given out */
    Error *error;
} Setup;

/* Returns zeroed memory that lasts until cpu_release, or NULL with the error set. */
void *setup_table(Setup *setup, size_t count, size_t size);

/* Adds a block to the scratch that each thread has, and returns its offset, which is a multiple of 64. */
size_t setup_scratch(Setup *setup, size_t count, size_t size);

/* Adds to the profile's description of the algorithm. */
#define SETUP_DESCRIBE(setup, ...)                                                                           \
    append_text((setup)->profile->algorithm, sizeof(setup)->profile->algorithm, __VA_ARGS__)

/* ---- Running ---- */

/* The work of one call. The output rows do not run past the end of the image. */
typedef struct {
    const InstructionSet *set;
    const Rows *in, *out;
    size_t sample_size; /* of `out` */
    bool out_is_cold;
    uint8_t *scratch;
    const Ending *ending; /* turns finished sums into the samples of `out`; NULL if they are those samples */
    const Rows *source;   /* the stage's input, which the ending reads */
} CpuBand;

static inline uint8_t *band_output(const CpuBand *band, int row, size_t sample) {
    return band->out->data + (size_t)row * band->out->stride + sample * band->sample_size;
}

/* The source and the output of the band's ending, from `sample` of the band's row `row`. */
static inline EndingRows band_ending_rows(const CpuBand *band, int row, size_t sample) {
    const uint8_t *source = ending_source_row(band->ending, band->source, band->out->first + row);
    return (EndingRows){source + sample * sample_size(band->ending->source.type),
                        .out = band_output(band, row, sample)};
}

/* Turns `count` sums into output samples, from `sample` of the band's row `row`. It may read sums up to the
 * next multiple of BLOCK_WIDTH. */
void band_deliver(const CpuBand *band, const Finisher *finisher, const uint8_t *sums, int row, size_t sample,
                  size_t count);

/* These three work on `count` samples, which must be whole pixels if the image has alpha. end_span includes
 * keep_alpha_span. */
void load_span(const InstructionSet *set, const Load *load, const uint8_t *from, uint8_t *to, size_t count);
void end_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows, size_t count);
void keep_alpha_span(const InstructionSet *set, const Ending *ending, const EndingRows *rows, size_t count);

/* Algorithms cut rows into spans at multiples of BLOCK_WIDTH, which must not divide a pixel that has alpha.
 */
static inline bool ending_suits_spans(const Ending *ending) {
    return !ending->source.has_alpha || BLOCK_WIDTH % ending->out.channels == 0;
}

static inline const uint8_t **addresses_at(uint8_t *scratch, size_t offset) {
    return (const uint8_t **)(void *)(scratch + offset);
}

/* The input row that the border gives for `y`, or `zeros` if it gives none. */
static inline const uint8_t *bordered_row(const Pass *pass, const Rows *in, int y, const uint8_t *zeros) {
    const int row = border_index(y, pass->in.height, pass->border);
    return row < 0 ? zeros : row_at(in, row, pass->in.height);
}

/* ---- The algorithm ---- */

typedef struct {
    /* Returns nanoseconds per output sample, or INFINITY to decline the task. */
    double (*estimate)(const CpuTask *task);
    size_t state_size;
    /* Fills the zeroed state and the profile. The profile's scope is already what band_deliver can do, and an
     * algorithm that does more of the stage raises it. */
    bool (*prepare)(void *state, const CpuTask *task, Setup *setup);
    void (*run)(const void *state, const CpuBand *band);
    /* If set, `prepare` may make large tables, and this returns about how many bytes they take. */
    size_t (*table_bytes)(const CpuTask *task);
    bool makes_blocks; /* it always sums BLOCK_ROWS rows at once, so the last block may be partly wasted */
    bool delegates; /* it hands the work to an inner algorithm or to one kernel, and cannot apply an ending */
} CpuAlgorithm;

/* A delegating algorithm estimates, prepares and runs the cheapest inner one with these. The inner one is
 * released with the outer. It must be prepared before the outer adds to the scratch, whose start it uses. */
double inner_nanoseconds(const Convolution *convolution, const InstructionSet *set);
const CpuConvolution *inner_prepare(const Convolution *convolution, Setup *setup);
void inner_run(const CpuConvolution *inner, const Rows *in, const Rows *out, uint8_t *scratch);
