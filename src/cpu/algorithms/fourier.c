/* A large dense integer kernel by FFT, in overlapping tiles, rounded back to the exact sums.
 *
 * Two tiles side by side are the real and imaginary parts of one complex tile. It is kept as lines, each one
 * vector of samples wide and running down the tile, so the transforms down need no shuffling. Those across
 * take a vector of rows at a time, transposed and sorted by channel. The inverse transform is the forward
 * one with the two parts swapped before and after. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/algorithms/finisher.h"
#include "cpu/algorithms/fourier_plan.h"
#include "cpu/algorithms/phase.h"
#include "cpu/algorithms/staging.h"

enum { PANEL = GRAIN, PANEL_ROW_BYTES = PANEL * 8 + 64 }; /* a panel is PANEL samples of each row of a tile */

enum { ROWS_AHEAD = 12 };

typedef struct {
    const Pass *pass;
    const InstructionSet *set;
    FourierPlan plan;
    Finisher finisher;
    void *down, *across;   /* the library's plans */
    size_t lanes, element; /* a line's element holds `lanes` complex numbers in `element` bytes */
    size_t step, samples;  /* samples between taps, and across a tile */
    size_t line_stride;    /* in elements */
    size_t tile_bytes;     /* for each limb */
    uint32_t *order;       /* where each sample of a tile's row lies when sorted by channel */
    uint8_t *spectra;      /* [limb][vector of rows][column] */
    size_t panels_at, spare_at[2], sorted_at, tiles_at;
} Fourier;

static bool exists(const InstructionSet *set) {
    return set->transform != NULL;
}

static double estimate(const Convolution *convolution, const InstructionSet *set) {
    return convolution->has_dense ? plan_fourier(&convolution->dense, set).nanoseconds : INFINITY;
}

static uint8_t *spectrum_at(const Fourier *fourier, int limb, size_t row) {
    const size_t line = ((size_t)limb * fourier->plan.rows + row) / fourier->lanes;
    return fourier->spectra + line * fourier->plan.columns * fourier->element;
}

/* `tile` holds one line per vector of columns, `line` the longer side, and `order` a row. */
static void transform_limb(const Fourier *fourier, int limb, uint8_t *tile, uint8_t *line, uint32_t *order) {
    const Pass *pass = fourier->pass;
    const FourierPlan *plan = &fourier->plan;
    const InstructionSet *set = fourier->set;
    const size_t lanes = fourier->lanes, width = (size_t)pass->width, lines = CEIL_DIV(width, lanes);
    for (size_t l = 0; l < lines; l++) {
        memset(line, 0, plan->rows * fourier->element);
        for (size_t a = 0; a < (size_t)pass->height; a++) {
            for (size_t b = l * lanes; b < MIN(width, (l + 1) * lanes); b++) {
                const int64_t weight = fourier_limb(pass->whole[a * width + b], limb, plan->limb_bits);
                store_real(line + a * fourier->element, IMGCONV_F64, b % lanes, (double)weight);
            }
        }
        set->transform->run(fourier->down, line, tile + l * plan->rows * fourier->element);
    }
    for (size_t i = 0; i < lines * lanes; i++) {
        order[i] = (uint32_t)i;
    }
    memset(line, 0, plan->columns * fourier->element);
    for (size_t row = 0; row < plan->rows; row += lanes) {
        set->squares_to_line(tile + row * fourier->element, plan->rows, lines, order, line);
        set->transform->run(fourier->across, line, spectrum_at(fourier, limb, row));
    }
}

static bool transform_weights(const Fourier *fourier, Error *error) {
    const FourierPlan *plan = &fourier->plan;
    const size_t lines = CEIL_DIV((size_t)fourier->pass->width, fourier->lanes);
    uint8_t *tile = allocate(lines * plan->rows, fourier->element, error);
    uint8_t *line = allocate(MAX(plan->rows, plan->columns), fourier->element, error);
    uint32_t *order = allocate(plan->columns, sizeof *order, error);
    const bool allocated = tile && line && order;
    for (int limb = 0; allocated && limb < plan->limbs; limb++) {
        transform_limb(fourier, limb, tile, line, order);
    }
    free(tile);
    free(line);
    free(order);
    return allocated;
}

static void lay_out(Fourier *fourier, size_t *total) {
    const FourierPlan *plan = &fourier->plan;
    fourier->line_stride = plan->rows + 1; /* not a power of two, which would crowd a few cache sets */
    fourier->tile_bytes = fourier->samples / fourier->lanes * fourier->line_stride * fourier->element;
    fourier->panels_at = scratch_add(total, 2 * plan->rows, PANEL_ROW_BYTES);
    for (int i = 0; i < 2; i++) {
        fourier->spare_at[i] = scratch_add(total, MAX(plan->rows, plan->columns), fourier->element);
    }
    fourier->sorted_at = scratch_add(total, (size_t)plan->limbs * fourier->samples, fourier->element);
    fourier->tiles_at = scratch_add(total, (size_t)plan->limbs, fourier->tile_bytes);
}

static bool prepare(void *state, const Convolution *convolution, const InstructionSet *set,
                    CpuProfile *profile, Error *error) {
    Fourier *fourier = state;
    const Pass *pass = &convolution->dense;
    const FourierPlan plan = plan_fourier(pass, set);
    const size_t step = column_step(pass);
    *fourier = (Fourier){.pass = pass,
                         .set = set,
                         .plan = plan,
                         .finisher = choose_finisher(pass, IMGCONV_F64),
                         .down = set->transform->create(plan.rows),
                         .across = set->transform->create(plan.columns),
                         .lanes = (size_t)set->vector_bytes / 8,
                         .element = (size_t)set->vector_bytes * 2,
                         .step = step,
                         .samples = plan.columns * step,
                         .order = allocate(plan.columns * step, sizeof *fourier->order, error),
                         .spectra = allocate(plan.rows * plan.columns, 16 * (size_t)plan.limbs, error)};
    if (!fourier->order || !fourier->spectra) {
        return false;
    }
    if (!fourier->down || !fourier->across) {
        return FAIL(error, "out of memory (for an FFT plan)");
    }
    for (size_t i = 0; i < fourier->samples; i++) {
        fourier->order[i] = (uint32_t)(i % step * plan.columns + i / step);
    }
    lay_out(fourier, &profile->scratch_bytes);
    profile->shared_bytes = plan.rows * plan.columns * 16 * (size_t)plan.limbs;
    snprintf(profile->algorithm, sizeof profile->algorithm, "FFT, %zux%zu tiles, %d limb%s", plan.columns,
             plan.rows, plan.limbs, plan.limbs == 1 ? "" : "s");
    const int tallest = ((int)plan.rows - pass->height + 1) * pass->dilation;
    profile->efficient_band_rows = CEIL_DIV(pass->out.height, CEIL_DIV(pass->out.height, tallest));
    profile->band_row_step = profile->efficient_band_rows;
    return transform_weights(fourier, error);
}

static void release(void *state) {
    Fourier *fourier = state;
    if (fourier->set) {
        fourier->set->transform->destroy(fourier->down);
        fourier->set->transform->destroy(fourier->across);
    }
    free(fourier->order);
    free(fourier->spectra);
}

/* Where a complex tile lies in the output. */
typedef struct {
    const Phase *phase;
    uint8_t *scratch;
    int index, rows;    /* of the phase */
    size_t x[2], count; /* the first sample of each part, and how many each gives */
} Tile;

static uint8_t *line_at(const Fourier *fourier, const Tile *tile, int limb, size_t sample) {
    return tile->scratch + fourier->tiles_at + (size_t)limb * fourier->tile_bytes +
           sample / fourier->lanes * fourier->line_stride * fourier->element;
}

static uint8_t *panel_at(const Fourier *fourier, const Tile *tile, int part) {
    return tile->scratch + fourier->panels_at + (size_t)part * fourier->plan.rows * PANEL_ROW_BYTES;
}

/* The processor foresees neither a panel's short rows nor the order in which a transform reads a line. */
ALWAYS_INLINE void prefetch(const uint8_t *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 64) {
        __builtin_prefetch(from + at);
    }
}

/* Inlined, because GCC drops a call to a function that only prefetches. */
ALWAYS_INLINE void prefetch_input(const Fourier *fourier, const Tile *tile, int row_index, ptrdiff_t from) {
    const ImageFormat *format = &fourier->pass->in;
    const uint8_t *row = phase_input(tile->phase, tile->index + row_index, NULL);
    const size_t size = sample_size(format->type);
    for (int part = 0; row && part < 2; part++) {
        const size_t x = MIN((size_t)MAX(from + (ptrdiff_t)tile->x[part], 0), row_samples(format));
        prefetch(row + x * size, MIN((row_samples(format) - x) * size, PANEL * size + 1));
    }
}

static void transform_down(const Fourier *fourier, const Tile *tile, size_t first) {
    const Pass *pass = fourier->pass;
    const size_t size = sample_size(pass->in.type), stride = PANEL * size, rows = fourier->plan.rows;
    const ptrdiff_t from = (ptrdiff_t)first - (ptrdiff_t)pass->left * pass->in.channels;
    for (size_t i = 0; i < rows; i++) {
        prefetch_input(fourier, tile, (int)i + ROWS_AHEAD, from);
        const uint8_t *row = phase_input(tile->phase, tile->index + (int)i, NULL);
        for (int part = 0; part < 2; part++) {
            uint8_t *to = panel_at(fourier, tile, part) + i * stride;
            if (row) {
                copy_bordered(&pass->in, pass->border, row, from + (ptrdiff_t)tile->x[part], PANEL, to);
            } else {
                memset(to, 0, stride);
            }
        }
    }
    uint8_t *line = tile->scratch + fourier->spare_at[0];
    for (size_t i = 0; i < PANEL; i += fourier->lanes) {
        const uint8_t *const planes[2] = {panel_at(fourier, tile, 0) + i * size,
                                          panel_at(fourier, tile, 1) + i * size};
        fourier->set->load_line(planes, pass->in.type, stride, line, rows);
        fourier->set->transform->run(fourier->down, line, line_at(fourier, tile, 0, first + i));
    }
}

/* For one vector of rows: across, times each limb's spectrum, and back. */
static void filter_across(const Fourier *fourier, const Tile *tile, size_t row) {
    const InstructionSet *set = fourier->set;
    const size_t element = fourier->element, columns = fourier->plan.columns;
    const size_t squares = fourier->samples / fourier->lanes, sorted_bytes = fourier->samples * element;
    uint8_t *sorted = tile->scratch + fourier->sorted_at;
    uint8_t *forward = tile->scratch + fourier->spare_at[0], *product = tile->scratch + fourier->spare_at[1];
    set->squares_to_line(line_at(fourier, tile, 0, 0) + row * element, fourier->line_stride, squares,
                         fourier->order, sorted);
    for (size_t at = 0; at < sorted_bytes; at += columns * element) {
        set->transform->run(fourier->across, sorted + at, forward);
        for (int limb = 0; limb < fourier->plan.limbs; limb++) {
            set->multiply_line(forward, spectrum_at(fourier, limb, row), product, columns);
            set->transform->run(fourier->across, product, sorted + (size_t)limb * sorted_bytes + at);
        }
    }
    for (int limb = 0; limb < fourier->plan.limbs; limb++) {
        set->line_to_squares(line_at(fourier, tile, limb, 0) + row * element, fourier->line_stride,
                             CEIL_DIV(tile->count, fourier->lanes), fourier->order,
                             sorted + (size_t)limb * sorted_bytes);
    }
}

static void transform_back(const Fourier *fourier, const Tile *tile, size_t first) {
    const FourierPlan *plan = &fourier->plan;
    const size_t count = MIN(tile->count - first, PANEL), samples = row_samples(&fourier->pass->out);
    const double scale = 1 / ((double)plan->rows * (double)plan->columns);
    uint8_t *line = tile->scratch + fourier->spare_at[0];
    for (size_t i = 0; i < count; i += fourier->lanes) {
        uint8_t *const planes[2] = {panel_at(fourier, tile, 0) + 8 * i, panel_at(fourier, tile, 1) + 8 * i};
        for (int limb = plan->limbs - 1; limb >= 0; limb--) {
            const double carry = limb == plan->limbs - 1 ? 0 : ldexp(1, plan->limb_bits);
            prefetch(line_at(fourier, tile, limb, first + i), plan->rows * fourier->element);
            fourier->set->transform->run(fourier->down, line_at(fourier, tile, limb, first + i), line);
            fourier->set->store_line(line, (size_t)tile->rows, scale, carry, planes, PANEL_ROW_BYTES);
        }
    }
    for (int part = 0; part < 2 && tile->x[part] + first < samples; part++) {
        const size_t x = tile->x[part] + first;
        for (int i = 0; i < tile->rows; i++) {
            const int ahead = phase_row(tile->phase, tile->index + MIN(i + ROWS_AHEAD, tile->rows - 1));
            prefetch(band_output(tile->phase->band, ahead, x),
                     MIN(PANEL + 1, samples - x) * tile->phase->band->sample_size);
            band_deliver(tile->phase->band, &fourier->finisher, fourier->set,
                         panel_at(fourier, tile, part) + (size_t)i * PANEL_ROW_BYTES,
                         phase_row(tile->phase, tile->index + i), x, MIN(count, samples - x));
        }
    }
}

static void run_tile(const Fourier *fourier, const Tile *tile) {
    for (size_t first = 0; first < fourier->samples; first += PANEL) {
        transform_down(fourier, tile, first);
    }
    for (size_t row = 0; row < fourier->plan.rows; row += fourier->lanes) {
        filter_across(fourier, tile, row);
    }
    for (size_t first = 0; first < tile->count; first += PANEL) {
        transform_back(fourier, tile, first);
    }
}

static void run(const void *state, const CpuBand *band) {
    const Fourier *fourier = state;
    const Pass *pass = fourier->pass;
    const int tile_rows = (int)fourier->plan.rows - pass->height + 1;
    const size_t count = fourier->samples - (size_t)(pass->width - 1) * fourier->step;
    for (int first = 0; first < MIN(pass->dilation, band->out->count); first++) {
        const Phase phase = make_phase(pass, band, first);
        for (int index = 0; index < phase.count; index += tile_rows) {
            for (size_t x = 0; x < row_samples(&pass->out); x += 2 * count) {
                const Tile tile = {&phase,         band->scratch, index, MIN(tile_rows, phase.count - index),
                                   {x, x + count}, count};
                run_tile(fourier, &tile);
            }
        }
    }
}

const CpuAlgorithm cpu_fourier = {estimate, sizeof(Fourier), prepare, release, .run = run, .exists = exists};
