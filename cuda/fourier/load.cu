/* Filling tiles from the image, and multiplying their spectra by that of the weights. */
#include "fourier/tiles.cuh"

namespace {

constexpr int THREADS = 256;

/* Adds in a fixed order, so that every run gives the same bound. Only the first thread gets the total. */
__device__ RowSurvey add_over_block(RowSurvey own) {
    __shared__ double of_warps[THREADS / WARP];
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        own.squares += __shfl_down_sync(ALL_LANES, own.squares, distance);
    }
    if (threadIdx.x % WARP == 0) {
        of_warps[threadIdx.x / WARP] = own.squares;
    }
    own.has_wild = __syncthreads_or(own.has_wild);
    for (unsigned warp = 1; threadIdx.x == 0 && warp < blockDim.x / WARP; warp++) {
        own.squares += of_warps[warp];
    }
    return own;
}

/* Adds to each flag of a row the flags of the next taps - 1 columns, doubling the reach at each step. `flags`
 * has room for two rows. */
__device__ const unsigned *spread(unsigned *flags, int words, int taps) {
    unsigned *from = flags, *to = flags + words;
    for (int reach = 1; reach < taps; reach *= 2) {
        const int distance = min(reach, taps - reach);
        for (int i = (int)threadIdx.x; i < words; i += (int)blockDim.x) {
            const int far = i + distance / 4;
            to[i] = from[i] | __funnelshift_r(from[min(far, words - 1)], from[min(far + 1, words - 1)],
                                              distance % 4 * 8);
        }
        __syncthreads();
        to = from;
        from = from == flags ? flags + words : flags;
    }
    return from;
}

/* A block loads one row of one tile. */
template <bool REAL>
__global__ __launch_bounds__(THREADS) void load_rows(const GRID_CONSTANT Tiles tiles) {
    constexpr int AT_ONCE = 4;
    extern __shared__ unsigned flags[];
    const int row = (int)blockIdx.x, tile = (int)blockIdx.y, threads = (int)blockDim.x;
    const size_t line = (size_t)tile * tiles.rows + row;
    const Part parts[] = {{tiles, tile, 0}, {tiles, tile, 1}};
    const uint8_t *inputs[] = {parts[0].input_row(tiles, row), parts[1].input_row(tiles, row)};
    RowSurvey survey = {};
    for (int first = (int)threadIdx.x; first < tiles.columns; first += AT_ONCE * threads) {
        double samples[AT_ONCE][2];
#pragma unroll
        for (int i = 0; i < 2 * AT_ONCE; i++) {
            samples[i / 2][i % 2] = parts[i % 2].sample(tiles, inputs[i % 2], first + i / 2 * threads);
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            const int column = first + i * threads;
            unsigned holds = 0;
#pragma unroll
            for (int which = 0; REAL && which < 2; which++) {
                double &sample = samples[i][which];
                const bool is_wild = !(fabs(sample) < WILD_SIZE);
                holds |= ((sample != 0) * HOLDS_NONZERO | is_wild * HOLDS_WILD | isnan(sample) * HOLDS_NAN)
                         << 4 * which;
                sample = is_wild ? 0 : sample;
                survey = {survey.squares + sample * sample, survey.has_wild || is_wild};
            }
            if (column < tiles.columns) {
                tiles.points[line * tiles.columns + column] = {samples[i][0], samples[i][1]};
                if (REAL) {
                    ((uint8_t *)flags)[column] = (uint8_t)holds;
                }
            }
        }
    }
    if constexpr (REAL) {
        survey = add_over_block(survey);
        if (threadIdx.x == 0) {
            tiles.surveys[line] = survey;
        }
        const int words = tiles.columns / 4;
        const unsigned *of_windows = spread(flags, words, tiles.pass.width);
        for (unsigned i = threadIdx.x; i < (unsigned)words; i += blockDim.x) {
            ((unsigned *)tiles.flags)[line * words + i] = of_windows[i];
        }
    }
}

/* Works out how large a sum must be to be trusted. Neither a sum nor its term under the largest weight can
 * exceed sum |w x|. */
__global__ __launch_bounds__(THREADS) void bound_tiles(const GRID_CONSTANT Tiles tiles) {
    RowSurvey total = {};
    for (int row = (int)threadIdx.x; row < tiles.rows; row += THREADS) {
        const RowSurvey survey = tiles.surveys[blockIdx.x * tiles.rows + row];
        total = {total.squares + survey.squares, total.has_wild || survey.has_wild};
    }
    total = add_over_block(total);
    if (threadIdx.x == 0) {
        Limbs limbs = tiles.limbs;
        if (limbs.count.samples > 1) {
            fit_real_samples(&tiles.bound, total.squares, &limbs);
        }
        const double error = real_error(&tiles.bound, total.squares, &limbs), least = error / tiles.tolerance;
        tiles.bounds[blockIdx.x] = {limbs.samples[0], limbs.results[0], least + error,
                                    least / fabs(tiles.pass.real[tiles.peak]), total.has_wild};
    }
}

__global__ __launch_bounds__(THREADS) void split_samples(const GRID_CONSTANT Tiles tiles) {
    double2 *point = tiles.points + blockIdx.y * tiles.tile_points() + blockIdx.x * THREADS + threadIdx.x;
    double2 rest = *point;
    for (size_t limb = 0; limb + 1 < tiles.limbs.count.samples; limb++, point += tiles.limb_points()) {
        const double unit =
            tiles.pass.real ? tiles.bounds[blockIdx.y].sample_unit : tiles.limbs.samples[limb];
        const double2 part = *point = {round_to_unit(rest.x, unit), round_to_unit(rest.y, unit)};
        rest = {rest.x - part.x, rest.y - part.y};
    }
    *point = rest;
}

/* A correlation is the inverse transform of samples times conjugate weights. This stores the conjugate of
 * that product, so that a second forward transform gives the conjugate of the sums. */
template <int MOST_SAMPLES, int MOST_WEIGHTS>
__global__ __launch_bounds__(THREADS) void multiply_spectra(const GRID_CONSTANT Tiles tiles) {
    constexpr int MOST = MOST_SAMPLES + MOST_WEIGHTS - 1;
    const LimbCounts &count = tiles.limbs.count;
    const size_t place = blockIdx.y * THREADS + threadIdx.x;
    double2 *point = tiles.points + blockIdx.x * tiles.tile_points() + place, results[MOST] = {};
#pragma unroll
    for (int k = 0; k < MOST_SAMPLES * MOST_WEIGHTS; k++) {
        const size_t i = k / MOST_WEIGHTS, j = k % MOST_WEIGHTS;
        if (i < count.samples && j < count.weights) {
            const double2 sample = point[i * tiles.limb_points()],
                          weight = __ldg(tiles.spectra + j * tiles.tile_points() + place);
            results[i + j].x += sample.x * weight.x + sample.y * weight.y;
            results[i + j].y += sample.x * weight.y - sample.y * weight.x;
        }
    }
#pragma unroll
    for (int r = MOST - 1; r >= 0; r--) {
        if ((size_t)r < count.results) {
            point[r * tiles.limb_points()] = results[r];
        } else if (r > 0) {
            results[r - 1] = {results[r - 1].x + results[r].x, results[r - 1].y + results[r].y};
        }
    }
}

} // namespace

bool queue_loading(GpuStream *stream, Tiles &tiles, Error *error) {
    const bool real = tiles.pass.real != nullptr;
    const dim3 rows(tiles.rows, tiles.batch), points((unsigned)(tiles.tile_points() / THREADS), tiles.batch);
    const int threads = MIN(MAX(tiles.columns / 8, WARP), THREADS);
    return queue_kernel(stream, real ? load_rows<true> : load_rows<false>, rows, threads,
                        real ? 2 * tiles.columns : 0, &tiles, error) &&
           (!real || queue_kernel(stream, bound_tiles, tiles.batch, THREADS, 0, &tiles, error)) &&
           (tiles.limbs.count.samples == 1 ||
            queue_kernel(stream, split_samples, points, THREADS, 0, &tiles, error));
}

/* Neighbouring blocks take the same place in different tiles, and so find the weights in the cache. */
bool queue_products(GpuStream *stream, Tiles &tiles, Error *error) {
    const auto kernel = tiles.limbs.count.results == 1
                            ? multiply_spectra<1, 1>
                            : multiply_spectra<MOST_SAMPLE_LIMBS, MOST_WEIGHT_LIMBS>;
    return queue_kernel(stream, kernel, dim3(tiles.batch, (unsigned)(tiles.tile_points() / THREADS)), THREADS,
                        0, &tiles, error);
}
