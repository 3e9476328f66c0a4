/* Estimating the time of an FFT for each size of tile and number of limbs, and taking the fastest. */
#include "cpu/fourier/tiling.h"

#include "cpu/parts/finisher.h"

static const size_t tile_sides[] = {32,  64,  96,   128,  160,  192,  256,  320,  384,  512,
                                    640, 768, 1024, 1280, 1536, 2048, 3072, 4096, 8192, 16384};
static const double MAX_TILE_BYTES = 512e6, MOST_POINTS = 2048 * 2048;

static double tile_nanoseconds(const Pass *pass, const InstructionSet *set, const Tiling *tiling) {
    const LimbCounts limbs = tiling->limbs.count;
    const size_t dilation = (size_t)row_dilation(pass), stride = column_stride(pass);
    const size_t tile_rows = tiling->rows - (size_t)pass->height + 1;
    const size_t pair_samples = 2 * stride * (tiling->columns - (size_t)pass->width + 1);
    const size_t phases = MIN(dilation, (size_t)pass->out.height);
    const size_t down = phases * CEIL_DIV(CEIL_DIV((size_t)pass->out.height, dilation), tile_rows);
    const size_t across = CEIL_DIV(row_samples(&pass->out), pair_samples);
    const double points = (double)tiling->rows * (double)tiling->columns;
    const double bytes = 16 * points * (double)(stride * limbs.results + limbs.weights);
    if (points > MOST_POINTS || bytes > MAX_TILE_BYTES) {
        return INFINITY;
    }
    /* The innermost work is on a block of rows and its transposed copy, which may outgrow the cache too. */
    const double samples = (double)(tiling->columns * stride),
                 block = 32 * samples * LAST_RADIX * (double)limbs.results;
    const double doublings = log2((1 + bytes / FFT_CACHE_BYTES) * (1 + block / FFT_CACHE_BYTES));
    const double per_point =
        FFT_VECTOR_NS * log2(points) / set->vector_bytes + FFT_ROW_NS / samples + FFT_DOUBLING_NS * doublings;
    /* Threads share whole rows of tiles, and so wait for half of one at the end. */
    const double transforms =
        ((double)down + 0.5) * (double)across * (double)(stride * (limbs.samples + limbs.results)) +
        FFT_SETUP_TRANSFORMS * (double)limbs.weights;
    return per_point * points * transforms / ((double)row_samples(&pass->out) * pass->out.height);
}

/* Tries every size of tile for which whole sums stay exact. `bound` is what choose_whole_units gave, or 0 for
 * real weights. */
static void try_tiles(const Pass *pass, const InstructionSet *set, Tiling tiling, double bound,
                      Tiling *best) {
    const Finisher finisher = choose_finisher(pass, tiling.sum);
    const double any_tile = finisher_nanoseconds(&finisher, set) +
                            FFT_BYTE_NS * (double)(sample_size(pass->in.type) + sample_size(pass->out.type));
    for (size_t i = 0; i < COUNT_OF(tile_sides) * COUNT_OF(tile_sides); i++) {
        tiling.rows = tile_sides[i / COUNT_OF(tile_sides)];
        tiling.columns = tile_sides[i % COUNT_OF(tile_sides)];
        if (tiling.rows < (size_t)pass->height || tiling.columns < (size_t)pass->width) {
            continue;
        }
        tiling.nanoseconds = tile_nanoseconds(pass, set, &tiling) + any_tile;
        if (tiling.nanoseconds < best->nanoseconds &&
            stays_exact(bound, (double)(tiling.rows * tiling.columns))) {
            *best = tiling;
        }
    }
}

static void try_whole_limbs(const Pass *pass, const InstructionSet *set, Tiling tiling, Tiling *best) {
    tiling.sum = pass->sum_bound < DOUBLE_SUM_LIMIT ? IMGCONV_F64 : IMGCONV_I64;
    for (size_t samples = 1; samples <= MOST_SAMPLE_LIMBS; samples++) {
        for (size_t weights = 1; weights <= MOST_WEIGHT_LIMBS; weights++) {
            tiling.limbs.count = (LimbCounts){samples, weights, samples + weights - 1};
            const double bound = choose_whole_units(pass, &tiling.sizes, &tiling.limbs);
            try_tiles(pass, set, tiling, bound, best);
            if (stays_exact(bound, MOST_POINTS)) { /* more limbs would only take longer */
                if (weights == 1) {
                    return;
                }
                break;
            }
        }
    }
}

Tiling choose_tiling(const Pass *pass, const InstructionSet *set) {
    Tiling best = {.nanoseconds = INFINITY};
    Tiling tiling = {.sum = IMGCONV_F64};
    if (pass_weight_count(pass) < FEWEST_FOURIER_TAPS || !suits_fourier(pass, &tiling.sizes)) {
        return best;
    }
    if (pass->real) {
        tiling.limbs.count = count_real_limbs(pass);
        try_tiles(pass, set, tiling, 0, &best);
    } else {
        try_whole_limbs(pass, set, tiling, &best);
    }
    return best;
}
