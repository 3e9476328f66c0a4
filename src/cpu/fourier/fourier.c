/* A large dense kernel by FFT, in overlapping tiles. Whole sums are rounded back to the exact ones, and real
 * sums are checked against the error bound of their tile. */

#include "cpu/fourier/doubts.h"
#include "cpu/fourier/transform.h"

typedef struct {
    const Pass *pass;
    Tiling tiling;
    Finisher finisher;
    Transform transform;
    RealBound bound; /* this and the checker are for real weights */
    Checker checker;
    size_t samples; /* of a row of a tile */
    size_t spare_at, sums_at;
} Fourier;

static double estimate(const CpuTask *task) {
    return task->convolution->has_dense ? choose_tiling(&task->convolution->dense, task->set).nanoseconds
                                        : INFINITY;
}

/* The spectra of the weights, and the taps by which doubtful real sums are made again. */
static size_t table_bytes(const CpuTask *task) {
    const Tiling tiling = choose_tiling(&task->convolution->dense, task->set);
    return 2 * sizeof(double) * tiling.rows * tiling.columns * tiling.limbs.count.weights +
           (task->convolution->dense.real ? dense_taps_bytes(task) : 0);
}

static bool prepare(void *state, const CpuTask *task, Setup *setup) {
    Fourier *fourier = state;
    const Pass *pass = &task->convolution->dense;
    Tiling *tiling = &fourier->tiling;
    *tiling = choose_tiling(pass, task->set);
    fourier->pass = pass;

    fourier->finisher = choose_finisher(pass, tiling->sum);
    fourier->samples = tiling->columns * column_stride(pass);
    fourier->spare_at = setup_scratch(setup, fourier->samples + BLOCK_WIDTH, sizeof(double));
    fourier->sums_at = setup_scratch(setup, fourier->samples + BLOCK_WIDTH, sizeof(double));
    const size_t results = tiling->limbs.count.results;
    SETUP_DESCRIBE(setup, "FFT, %zux%zu tiles, %zu limb%s", tiling->columns, tiling->rows, results,
                   results == 1 ? "" : "s");
    const int tallest = ((int)tiling->rows - pass->height + 1) * row_dilation(pass);
    setup->profile->efficient_band_rows = CEIL_DIV(pass->out.height, CEIL_DIV(pass->out.height, tallest));
    setup->profile->band_row_multiple = setup->profile->efficient_band_rows;
    if (pass->real) {
        fourier->bound =
            choose_real_units(pass, &tiling->sizes, (double)(tiling->rows * tiling->columns), &tiling->limbs);
    }
    return transform_prepare(&fourier->transform, pass, tiling, setup) &&
           (!pass->real || checker_prepare(&fourier->checker, pass, tiling, setup));
}

/* A tile's rows are too short for the processor to prefetch by itself. */
ALWAYS_INLINE void prefetch_input(const Fourier *fourier, const Tile *tile, size_t row) {
    const ImageFormat *format = &fourier->pass->in;
    const uint8_t *samples = tile_row(tile, row);
    const size_t size = sample_size(format->type),
                 first = (size_t)MAX(window_start(fourier->pass, tile->x[0]), 0);
    if (samples) {
        prefetch_bytes(samples + first * size,
                       MIN(row_samples(format) - first, tile->count[0] + fourier->samples) * size);
    }
}

typedef struct {
    double squares; /* of the samples that are not wild */
    bool has_wild;
} Contents;

static void load_row(const Fourier *fourier, const Tile *tile, size_t row, uint8_t *to, Contents *contents) {
    const FourierKernels *kernels = fourier->transform.kernels;
    const SampleType type = fourier->pass->in.type;
    prefetch_input(fourier, tile, row + 1);
    for (size_t part = 0; part < 2; part++, to += fourier->transform.element / 2) {
        const uint8_t *samples = tile_samples(tile, part, row, 0, fourier->samples);
        double squares = kernels->load_part(samples, type, false, to, fourier->samples);
        if (!(squares < WILD_SIZE * WILD_SIZE)) {
            squares = kernels->load_part(samples, type, true, to, fourier->samples);
            contents->has_wild = true;
        }
        contents->squares += squares;
    }
}

static double measure_tile(const Fourier *fourier, const Tile *tile) {
    Contents contents = {0};
    for (size_t row = 0; row < fourier->tiling.rows; row++) {
        load_row(fourier, tile, row, transform_row(&fourier->transform, tile->scratch, 0), &contents);
    }
    return contents.squares;
}

static Contents load_tile(const Fourier *fourier, const Tile *tile, const Limbs *limbs) {
    const Transform *transform = &fourier->transform;
    const size_t groups = transform_groups(transform);
    Contents contents = {0};
    for (size_t group = 0; group < groups; group++) {
        for (size_t row = group; row < transform->rows; row += groups) {
            uint8_t *to = transform_row(transform, tile->scratch, row);
            load_row(fourier, tile, row, to, &contents);
            for (size_t limb = 0; limb + 1 < limbs->count.samples; limb++) {
                transform->kernels->split(to + limb * transform->limb_bytes, limbs->samples[limb],
                                          fourier->samples / transform->lanes);
            }
        }
        transform_begin_group(transform, tile->scratch, group);
    }
    return contents;
}

static void deliver_row(const Fourier *fourier, const Tile *tile, const Limbs *limbs, size_t row,
                        bool has_wild, Doubts *doubts) {
    const Transform *transform = &fourier->transform;
    const CpuBand *band = tile->dilated->band;
    const int next = dilated_row(tile->dilated, tile->index + (int)MIN(row + 1, tile->rows - 1));
    prefetch_bytes(band_output(band, next, tile->x[0]),
                   (tile->count[0] + tile->count[1]) * band->sample_size);
    uint8_t *sums = tile->scratch + fourier->sums_at;
    for (size_t part = 0; part < 2 && tile->count[part] > 0; part++) {
        const ResultRow results = {transform_row(transform, tile->scratch, row) +
                                       part * transform->element / 2,
                                   limbs->count.results,
                                   transform->limb_bytes,
                                   limbs->results,
                                   fourier->tiling.sum,
                                   sums,
                                   tile->count[part]};
        if (transform->kernels->join(&results, doubts->least_sum) || has_wild) {
            settle_row(doubts, part, row, sums);
        }
        band_deliver(band, &fourier->finisher, sums, dilated_row(tile->dilated, tile->index + (int)row),
                     tile->x[part], tile->count[part]);
    }
}

static void run_tile(const Fourier *fourier, const Tile *tile) {
    const Transform *transform = &fourier->transform;
    Limbs limbs = fourier->tiling.limbs;
    if (fourier->pass->real && limbs.count.samples > 1) {
        fit_real_samples(&fourier->bound, measure_tile(fourier, tile), &limbs);
    }
    const Contents contents = load_tile(fourier, tile, &limbs);
    transform_filter(transform, tile->scratch, tile->count[0]);
    Doubts doubts = {0}; /* whole sums are never in doubt */
    if (fourier->pass->real) {
        doubts = begin_doubts(&fourier->checker, tile, real_error(&fourier->bound, contents.squares, &limbs));
    }
    const size_t groups = transform_groups(transform);
    for (size_t group = 0; group < MIN(groups, tile->rows); group++) {
        transform_end_group(transform, tile->scratch, group, tile->count[0]);
        for (size_t row = group; row < tile->rows; row += groups) {
            deliver_row(fourier, tile, &limbs, row, contents.has_wild, &doubts);
        }
    }
    sum_rejected(&doubts);
}

static void run(const void *state, const CpuBand *band) {
    const Fourier *fourier = state;
    const Pass *pass = fourier->pass;
    const int tile_rows = (int)fourier->tiling.rows - pass->height + 1;
    const size_t count = fourier->samples - column_reach(pass), samples = row_samples(&pass->out);
    for (int first = 0; first < MIN(row_dilation(pass), band->out->count); first++) {
        const DilatedRows dilated = dilated_rows(pass, band, first);
        for (int index = 0; index < dilated.count; index += tile_rows) {
            for (size_t x = 0; x < samples; x += 2 * count) {
                const size_t second = MIN(x + count, samples);
                const Tile tile = {&dilated,
                                   band->scratch,
                                   band->scratch + fourier->spare_at,
                                   index,
                                   (size_t)MIN(tile_rows, dilated.count - index),
                                   {x, second},
                                   {second - x, MIN(count, samples - second)}};
                run_tile(fourier, &tile);
            }
        }
    }
}

const CpuAlgorithm cpu_fourier = {estimate, sizeof(Fourier), prepare, run, .table_bytes = table_bytes};
