/* Checking the float sums of a tile, and summing again those that the error bound does not cover. */
#include "cpu/fourier/doubts.h"

/* With one nonzero sample in this many, adding those alone is faster than the vector sums of all. */
enum { SPARSE_SHARE = 64 };

typedef struct {
    size_t at; /* the sample's index in its row */
    double value;
} Nonzero;

/* Sums are rejected in blocks of BLOCK_ROWS x BLOCK_WIDTH. Each block of each part has a byte that says so.
 */
static size_t blocks_per_row(const Checker *checker) {
    return CEIL_DIV(checker->samples, BLOCK_WIDTH);
}

static size_t block_count(const Checker *checker) {
    return 2 * blocks_per_row(checker) * (checker->rows / BLOCK_ROWS);
}

static uint8_t *rejected_of(const Doubts *doubts, size_t part, size_t row) {
    const Checker *checker = doubts->checker;
    return doubts->tile->scratch + checker->rejected_at +
           (row / BLOCK_ROWS * 2 + part) * blocks_per_row(checker);
}

static Nonzero *listed_of(const Doubts *doubts, size_t part) {
    return (Nonzero *)(void *)(doubts->tile->scratch + doubts->checker->listed_at[part]);
}

static size_t *row_starts_of(const Doubts *doubts, size_t part) {
    return (size_t *)(void *)(doubts->tile->scratch + doubts->checker->row_starts_at[part]);
}

bool checker_prepare(Checker *checker, const Pass *pass, const Tiling *tiling, Setup *setup) {
    checker->kernels = setup->set->fourier;
    checker->rows = tiling->rows;
    checker->samples = tiling->columns * column_stride(pass);
    checker->peak = tiling->sizes.peak;
    checker->most_listed = checker->rows * checker->samples / SPARSE_SHARE;
    for (size_t part = 0; part < 2; part++) {
        checker->flags_at[part] = setup_scratch(setup, checker->rows * checker->samples + BLOCK_WIDTH, 1);
        checker->listed_at[part] = setup_scratch(setup, checker->most_listed, sizeof(Nonzero));
        checker->row_starts_at[part] = setup_scratch(setup, checker->rows + 1, sizeof(size_t));
    }
    checker->rejected_at = setup_scratch(setup, block_count(checker), 1);
    return stencil_prepare(&checker->stencil, pass, setup);
}

/* Neither a sum nor its term under the largest weight can exceed sum |w x|. */
Doubts begin_doubts(const Checker *checker, const Tile *tile, double error) {
    const Pass *pass = checker->stencil.pass;
    const double least = error / real_tolerance(pass->out.type);
    return (Doubts){checker, tile, least + error, .least_peak = least / fabs(pass->real[checker->peak])};
}

/* Appends a row's nonzero samples to the list. False if they do not fit. */
static bool list_row(const Doubts *doubts, size_t part, size_t row, const uint8_t *samples,
                     const uint8_t *flags) {
    const Checker *checker = doubts->checker;
    size_t *starts = row_starts_of(doubts, part), count = starts[row];
    for (size_t first = 0; first < checker->samples; first += sizeof(uint64_t)) {
        uint64_t any;
        memcpy(&any, flags + first, sizeof any);
        for (size_t i = first; any && i < first + sizeof any; i++) {
            if (!flags[i]) {
                continue;
            }
            if (count == checker->most_listed) {
                return false;
            }
            listed_of(doubts, part)[count++] =
                (Nonzero){i, load_real(samples, checker->stencil.pass->in.type, i)};
        }
    }
    starts[row + 1] = count;
    return true;
}

/* Joins each flag with the next taps - 1, which lie `stride` apart. Each round doubles the reach. */
static void spread_over(const Checker *checker, uint8_t *flags, size_t taps, size_t stride) {
    for (size_t reach = 1; reach < taps; reach *= 2) {
        const size_t distance = MIN(reach, taps - reach) * stride;
        checker->kernels->spread(flags, distance, checker->rows * checker->samples - distance);
    }
}

/* Finds what each window of a part holds. */
static void survey(Doubts *doubts, size_t part) {
    const Checker *checker = doubts->checker;
    const Pass *pass = checker->stencil.pass;
    uint8_t *flags = doubts->tile->scratch + checker->flags_at[part];
    bool is_sparse = true;
    row_starts_of(doubts, part)[0] = 0;
    for (size_t row = 0; row < checker->rows; row++) {
        const uint8_t *samples = tile_samples(doubts->tile, part, row, 0, checker->samples);
        uint8_t *row_flags = flags + row * checker->samples;
        checker->kernels->flag(samples, pass->in.type, row_flags, checker->samples);
        is_sparse = is_sparse && list_row(doubts, part, row, samples, row_flags);
    }
    spread_over(checker, flags, (size_t)pass->width, column_stride(pass));
    spread_over(checker, flags, (size_t)pass->height, checker->samples);
    doubts->is_sparse[part] = is_sparse;
    doubts->is_surveyed[part] = true;
}

/* Makes a row of sums from the listed nonzero samples alone. */
static void sum_listed(const Doubts *doubts, size_t part, size_t row, double *sums) {
    const Pass *pass = doubts->checker->stencil.pass;
    const size_t stride = column_stride(pass), width = (size_t)pass->width, count = doubts->tile->count[part];
    const size_t *starts = row_starts_of(doubts, part) + row;
    memset(sums, 0, count * sizeof *sums);
    for (size_t a = 0; a < (size_t)pass->height; a++) {
        const double *weights = pass->real + a * width;
        for (size_t i = starts[a]; i < starts[a + 1]; i++) {
            const Nonzero sample = listed_of(doubts, part)[i];
            const size_t end = MIN(width, sample.at / stride + 1);
            for (size_t b = sample.at < count ? 0 : (sample.at - count) / stride + 1; b < end; b++) {
                sums[sample.at - b * stride] += weights[b] * sample.value;
            }
        }
    }
}

/* Whether the PROBED_TAPS terms of the window at sample x are large enough to vouch for its sum. */
static bool has_large_terms(const Doubts *doubts, size_t part, size_t row, size_t x) {
    const Pass *pass = doubts->checker->stencil.pass;
    const size_t count = pass_weight_count(pass), width = (size_t)pass->width;
    double size = 0, spare;
    for (size_t i = 0; i < MIN(count, PROBED_TAPS) && size < doubts->least_sum; i++) {
        const size_t tap = (doubts->checker->peak + i) % count;
        const uint8_t *samples = tile_row(doubts->tile, row + tap / width);
        const ptrdiff_t at =
            window_start(pass, doubts->tile->x[part] + x + tap % width * column_stride(pass));
        samples =
            samples ? bordered_samples(&pass->in, pass->border, samples, at, 1, (uint8_t *)&spare) : NULL;
        size += samples ? fabs(pass->real[tap] * load_real(samples, pass->in.type, 0)) : 0;
    }
    return size >= doubts->least_sum;
}

/* Looks more closely at the sums of a block that its peaks left in doubt. It begins at sample x. */
static bool probes_settle(const Doubts *doubts, size_t part, size_t row, size_t x,
                          const DoubtfulSums *block) {
    bool is_settled = true;
    for (size_t i = 0; is_settled && i < block->count; i++) {
        const bool is_small = fabs(load_real(block->sums, IMGCONV_F64, i)) < doubts->least_sum;
        is_settled =
            block->flags[i] == 0 || block->flags[i] & HOLDS_NAN ||
            (!(block->flags[i] & HOLDS_WILD) && (!is_small || has_large_terms(doubts, part, row, x + i)));
    }
    return is_settled;
}

void settle_row(Doubts *doubts, size_t part, size_t row, uint8_t *sums) {
    const Checker *checker = doubts->checker;
    const Tile *tile = doubts->tile;
    const Pass *pass = checker->stencil.pass;
    if (!doubts->is_surveyed[part]) {
        survey(doubts, part);
    }
    const size_t count = tile->count[part], width = (size_t)pass->width;
    const uint8_t *flags = tile->scratch + checker->flags_at[part] + row * checker->samples;
    const uint8_t *peaks =
        tile_samples(tile, part, row + checker->peak / width, checker->peak % width * column_stride(pass),
                     ROUND_UP(count, BLOCK_WIDTH));
    for (size_t x = 0; x < count; x += BLOCK_WIDTH) {
        const DoubtfulSums block = {sums + x * sizeof(double),
                                    flags + x,
                                    peaks + x * sample_size(pass->in.type),
                                    pass->in.type,
                                    MIN(count - x, BLOCK_WIDTH),
                                    doubts->least_sum,
                                    doubts->least_peak};
        if (checker->kernels->settle(&block) || probes_settle(doubts, part, row, x, &block)) {
            continue;
        }
        if (doubts->is_sparse[part]) {
            sum_listed(doubts, part, row, (double *)(void *)sums);
            return;
        }
        if (!doubts->has_rejected) {
            memset(rejected_of(doubts, 0, 0), 0, block_count(checker));
            doubts->has_rejected = true;
        }
        rejected_of(doubts, part, row)[x / BLOCK_WIDTH] = 1;
    }
}

void sum_rejected(const Doubts *doubts) {
    if (!doubts->has_rejected) {
        return;
    }
    const Tile *tile = doubts->tile;
    const Stencil *stencil = &doubts->checker->stencil;
    stencil_begin(stencil, tile->scratch);
    for (size_t part = 0; part < 2; part++) {
        const size_t x = tile->x[part], count = tile->count[part];
        for (size_t row = 0; row < tile->rows; row += BLOCK_ROWS) {
            const uint8_t *rejected = rejected_of(doubts, part, row);
            for (size_t begin = 0, end = 0; begin < count; begin = end = end + BLOCK_WIDTH) {
                while (end < count && rejected[end / BLOCK_WIDTH]) {
                    end += BLOCK_WIDTH;
                }
                if (end > begin) {
                    stencil_run(stencil, (StencilBlock){tile->dilated, tile->index + (int)row, x + begin,
                                                        .end = x + MIN(end, count)});
                }
            }
        }
    }
}
