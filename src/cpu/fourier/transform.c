/* The order in which a tile goes through the butterflies, and the spectra of the weights. */
#include "cpu/fourier/transform.h"

#include <stdlib.h>

/* Odd radices go first, and fours make up what eights cannot. */
static size_t first_radix(size_t length) {
    return length % 3 == 0 ? 3 : length % 5 == 0 ? 5 : __builtin_ctzll(length) % 3 == 0 ? 8 : 4;
}

/* The factor is computed in long double, so that it is right to its last bit, as the error bound assumes.
 * Whole quarter turns are taken out first, which keeps the library off its slow path. */
static void store_twiddle(size_t turns, size_t length, double twiddle[2]) {
    const size_t quarters = (4 * turns + length / 2) / length;
    const long double angle = ((long double)quarters - 4.0L * turns / length) * 1.57079632679489661923132169L;
    const double cosine = (double)cosl(angle), sine = (double)sinl(angle);
    const double cycle[4] = {cosine, sine, -cosine, -sine};
    twiddle[0] = cycle[quarters % 4];
    twiddle[1] = cycle[(quarters + 1) % 4];
}

/* The length is a multiple of 32: a power of two up to 16384, or 3 or 5 times one up to 1024. */
static bool axis_prepare(Axis *axis, size_t length, Setup *setup) {
    double *twiddle = setup_table(setup, length, 2 * sizeof *twiddle);

    while (twiddle && length > LAST_RADIX) {
        const size_t radix = first_radix(length), leg = length / radix;
        axis->layers[axis->count++] = (Layer){radix, length, leg, twiddle};
        for (size_t i = 0; i < leg; i++) {
            for (size_t k = 1; k < radix; k++, twiddle += 2) {
                store_twiddle(i * k, length, twiddle);
            }
        }
        length = leg;
    }
    return twiddle != NULL;
}

static size_t twiddles_per_butterfly(const Layer *layer) {
    return 2 * (layer->radix - 1);
}

enum { CACHED_BYTES = 128 << 10 }; /* smaller blocks of rows are not worth prefetching */

/* A forward or an inverse run through the layers, for `count` elements of each of the first `limbs` limbs. */
typedef struct {
    bool inverse;
    size_t limbs, count;
} Direction;

static Direction forward(const Transform *transform) {
    return (Direction){false, transform->limbs.samples, transform->limb_bytes / transform->element};
}

static Direction backward(const Transform *transform, size_t samples) {
    return (Direction){true, transform->limbs.results, CEIL_DIV(samples, transform->lanes)};
}

/* Runs the butterflies of one group of rows, in the layer's block that starts at `block`. */
static void combine_rows(const Transform *transform, const Layer *layer, Direction way, uint8_t *block,
                         size_t group) {
    const size_t row_bytes = transform->row_bytes;
    const bool prefetches = group + 1 < layer->leg && layer->length * row_bytes > CACHED_BYTES;
    for (size_t limb = 0; limb < way.limbs; limb++) {
        uint8_t *first = block + group * row_bytes + limb * transform->limb_bytes;
        transform->kernels->butterflies(
            &(Butterflies){layer->radix, way.inverse, first, layer->leg * row_bytes, way.count,
                           layer->twiddles + group * twiddles_per_butterfly(layer),
                           .next = prefetches ? first + row_bytes : NULL});
    }
}

/* Runs the layers from `first` on whose blocks begin at row `edge`, or undoes those whose blocks end there.
 */
static void layers_down(const Transform *transform, size_t first, Direction way, uint8_t *tile, size_t edge) {
    const Axis *axis = &transform->down;
    for (size_t i = first; i < axis->count; i++) {
        const Layer *layer = &axis->layers[way.inverse ? axis->count - 1 - i + first : i];
        if (edge % layer->length == 0) {
            uint8_t *block = tile + (edge - (way.inverse ? layer->length : 0)) * transform->row_bytes;
            for (size_t group = 0; group < layer->leg; group++) {
                combine_rows(transform, layer, way, block, group);
            }
        }
    }
}

static size_t line_bytes(const Transform *transform) {
    return transform->columns * transform->stride * transform->element;
}

/* The bytes that one limb of LAST_RADIX rows takes as lines. */
static size_t block_bytes(const Transform *transform) {
    return LAST_RADIX * transform->limb_bytes;
}

/* As layers_down, but along a line. The last layer forward prefetches `next`. */
static void layers_across(const Transform *transform, Direction way, uint8_t *line, size_t edge,
                          const uint8_t *next) {
    const Axis *axis = &transform->across;
    for (size_t i = 0; i < axis->count; i++) {
        const Layer *layer = &axis->layers[way.inverse ? axis->count - 1 - i : i];
        for (size_t limb = 0; limb < way.limbs && edge % layer->length == 0; limb++) {
            uint8_t *block = line + (edge - (way.inverse ? layer->length : 0)) * transform->element;
            transform->kernels->butterflies(
                &(Butterflies){layer->radix, way.inverse, block + limb * block_bytes(transform),
                               layer->leg * transform->element, layer->leg, layer->twiddles,
                               twiddles_per_butterfly(layer), i + 1 == axis->count ? next : NULL});
        }
    }
}

static size_t shortest_block(const Axis *axis) {
    return axis->layers[axis->count - 1].length;
}

/* Moves a block of rows into its lines, or back if the direction is inverse. */
static void transpose(const Transform *transform, Direction way, uint8_t *rows, uint8_t *lines) {
    for (size_t limb = 0; limb < way.limbs; limb++) {
        const RowBlock block = {rows + limb * transform->limb_bytes,
                                lines + limb * block_bytes(transform),
                                transform->row_bytes,
                                line_bytes(transform),
                                way.count,
                                transform->places};
        (way.inverse ? transform->kernels->lines_to_rows : transform->kernels->rows_to_lines)(&block);
    }
}

static void filter_line(const Transform *transform, uint8_t *line, const uint8_t *spectrum) {
    const size_t piece = shortest_block(&transform->across);
    const Direction there = forward(transform), back = backward(transform, 0);
    for (size_t column = 0; column < transform->columns; column += piece) {
        const size_t at = column * transform->element;
        layers_across(transform, there, line, column, spectrum + at);
        transform->kernels->multiply(&(LineProduct){transform->limbs, line + at, spectrum + at,
                                                    block_bytes(transform),
                                                    16 * transform->columns * LAST_RADIX, piece});
        layers_across(transform, back, line, column + piece, NULL);
    }
}

void transform_begin_group(const Transform *transform, uint8_t *scratch, size_t group) {
    combine_rows(transform, transform->down.layers, forward(transform), scratch + transform->tile_at, group);
}

void transform_filter(const Transform *transform, uint8_t *scratch, size_t samples) {
    const size_t channel_bytes = transform->columns * transform->element;
    uint8_t *tile = scratch + transform->tile_at, *lines = scratch + transform->lines_at;
    for (size_t row = 0; row < transform->rows; row += LAST_RADIX) {
        const uint8_t *spectra =
            transform->spectra + 16 * row * transform->columns * transform->limbs.weights;
        layers_down(transform, 1, forward(transform), tile, row);
        transpose(transform, forward(transform), transform_row(transform, scratch, row), lines);
        for (size_t i = 0; i < LAST_RADIX / transform->lanes * transform->stride; i++) {
            filter_line(transform, lines + i * channel_bytes,
                        spectra + i / transform->stride * channel_bytes);
        }
        transpose(transform, backward(transform, samples), transform_row(transform, scratch, row), lines);
        layers_down(transform, 1, backward(transform, samples), tile, row + LAST_RADIX);
    }
}

void transform_end_group(const Transform *transform, uint8_t *scratch, size_t group, size_t samples) {
    combine_rows(transform, transform->down.layers, backward(transform, samples),
                 scratch + transform->tile_at, group);
}

static void store_weights(const Transform *kernel, const Pass *pass, const Limbs *limbs) {
    const size_t width = (size_t)pass->width, lanes = kernel->lanes;
    for (size_t a = 0; a < (size_t)pass->height; a++) {
        for (size_t limb = 0; limb < limbs->count.weights; limb++) {
            uint8_t *row = kernel->spectra + a * kernel->row_bytes + limb * kernel->limb_bytes;
            for (size_t b = 0; b < width; b++) {
                /* `lanes` is a power of two. */
                store_real(row, IMGCONV_F64, b + (b & ~(lanes - 1)),
                           fourier_weight_limb(limbs, weight_of(pass, a * width + b), limb));
            }
        }
    }
}

static void fill_places(const Transform *transform) {
    for (size_t i = 0; i < transform->columns * transform->stride; i++) {
        transform->places[i] = (uint32_t)(i % transform->stride * transform->columns + i / transform->stride);
    }
}

/* The spectra start as a tile of one channel, and each block of rows is replaced by its lines. */
static void transform_weights(const Transform *transform, const Pass *pass, const Limbs *limbs,
                              uint8_t *lines) {
    Transform kernel = *transform;
    kernel.stride = 1;
    kernel.limb_bytes = 16 * kernel.columns;
    kernel.row_bytes = kernel.limb_bytes * limbs->count.weights;
    fill_places(&kernel);
    store_weights(&kernel, pass, limbs);
    const size_t all = kernel.columns / kernel.lanes, piece = shortest_block(&kernel.across);
    const Direction nonzero = {false, limbs->count.weights, CEIL_DIV((size_t)pass->width, kernel.lanes)};
    const double scale = 1 / (double)(kernel.rows * kernel.columns);
    for (size_t row = 0; row < kernel.rows; row += LAST_RADIX) {
        uint8_t *block = kernel.spectra + row * kernel.row_bytes;
        layers_down(&kernel, 0, nonzero, kernel.spectra, row);
        transpose(&kernel, (Direction){false, nonzero.limbs, all}, block, lines);
        for (size_t at = 0; at < LAST_RADIX * kernel.row_bytes; at += line_bytes(&kernel)) {
            for (size_t column = 0; column < kernel.columns; column += piece) {
                layers_across(&kernel, (Direction){.limbs = 1}, lines + at, column, NULL);
            }
            kernel.kernels->end_spectrum(lines + at, scale, block + at, kernel.columns);
        }
    }
}

/* choose_tiling keeps a tile far too small for any size here to overflow. */
bool transform_prepare(Transform *transform, const Pass *pass, const Tiling *tiling, Setup *setup) {
    const LimbCounts limbs = tiling->limbs.count;
    const size_t samples = tiling->columns * column_stride(pass),
                 spectra_row = 16 * tiling->columns * limbs.weights;
    *transform = (Transform){.kernels = setup->set->fourier,
                             .limbs = limbs,
                             .rows = tiling->rows,
                             .columns = tiling->columns,
                             .stride = column_stride(pass),
                             .lanes = (size_t)setup->set->vector_bytes / 8,
                             .element = (size_t)setup->set->vector_bytes * 2,
                             .limb_bytes = 16 * samples,
                             /* not a power of two, which would crowd a few cache sets */
                             .row_bytes = 16 * samples * limbs.results + 64,
                             .places = setup_table(setup, samples, sizeof *transform->places),
                             .spectra = setup_table(setup, tiling->rows, spectra_row)};
    transform->tile_at = setup_scratch(setup, tiling->rows, transform->row_bytes);
    transform->lines_at = setup_scratch(setup, limbs.results, block_bytes(transform));
    uint8_t *lines = allocate(LAST_RADIX, spectra_row, setup->error);
    const bool ready = lines && transform->places && transform->spectra &&
                       axis_prepare(&transform->down, tiling->rows, setup) &&
                       axis_prepare(&transform->across, tiling->columns, setup);
    if (ready) {
        transform_weights(transform, pass, &tiling->limbs, lines);
        fill_places(transform);
    }
    free(lines);
    return ready;
}
