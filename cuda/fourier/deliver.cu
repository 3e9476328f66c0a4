/* From transformed tiles to outputs. Whole sums are rounded back to the exact ones. Real sums are held to the
 * rules of docs/internals/cpu.md, and those that the transform cannot vouch for are summed again from their
 * windows. */
#include "fourier/tiles.cuh"

namespace {

constexpr int WARPS = 8, ROWS = 4;

/* The plain sums of a warp's 32 outputs in a row, without their terms of zero. That makes an image that is
 * mostly black cheap. */
__device__ double sum_directly(const Tiles &tiles, const Part &part, const uint8_t *flags, unsigned nonzero,
                               int row, int column) {
    const Pass &pass = tiles.pass;
    const int lane = (int)threadIdx.x;
    double sum = 0;
    for (int a = 0; a < pass.height; a++) {
        if (!__any_sync(ALL_LANES, (flags[(size_t)a * tiles.columns] & nonzero) != 0)) {
            continue;
        }
        const uint8_t *input = part.input_row(tiles, row + a);
        for (int start = 0; start < pass.width + WARP - 1; start += WARP) {
            const double own = part.sample(tiles, input, column + start);
            const int first_tap = start - lane;
            const double *weights = pass.real + (a * pass.width + first_tap);
            const auto add = [&](int i) {
                const double sample = __shfl_sync(ALL_LANES, own, i);
                if ((unsigned)(first_tap + i) < (unsigned)pass.width) {
                    sum = fma(__ldg(weights + i), sample, sum);
                }
            };
            unsigned left = __ballot_sync(ALL_LANES, own != 0);
            if (__popc(left) > WARP / 2) {
#pragma unroll
                for (int i = 0; i < WARP; i++) {
                    add(i);
                }
                continue;
            }
            for (; left; left &= left - 1) {
                add(__ffs((int)left) - 1);
            }
        }
    }
    return sum;
}

/* The total size of the PROBED_TAPS terms of one window. A whole warp calls this, and a lane takes a term. */
__device__ double probe(const Tiles &tiles, const Part &part, int row, int column) {
    static_assert(PROBED_TAPS == WARP);
    const Pass &pass = tiles.pass;
    const int count = pass.width * pass.height, tap = (tiles.peak + (int)threadIdx.x) % count;
    const double sample =
        part.sample(tiles, part.input_row(tiles, row + tap / pass.width), column + tap % pass.width);
    double size = (int)threadIdx.x < count ? fabs(pass.real[tap] * sample) : 0;
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        size += __shfl_xor_sync(ALL_LANES, size, distance);
    }
    return size;
}

/* Returns a sum that can be trusted, where the transform's may not be. A whole warp calls this. */
__device__ __noinline__ double settle(const Tiles &tiles, int which, int row, int column, double sum,
                                      bool is_doubtful) {
    const Pass &pass = tiles.pass;
    const Part part(tiles, (int)blockIdx.z, which);
    const TileBound &bound = tiles.bounds[blockIdx.z];
    const double peak = part.sample(tiles, part.input_row(tiles, row + tiles.peak / pass.width),
                                    column + tiles.peak % pass.width);
    const bool is_large = fabs(sum) >= bound.least_sum || fabs(peak) >= bound.least_peak;
    if (!bound.has_wild && __all_sync(ALL_LANES, is_large || !is_doubtful)) {
        return sum;
    }
    const uint8_t *flags = tiles.flags + blockIdx.z * tiles.tile_points() + (row * tiles.columns + column);
    unsigned holds = 0;
#pragma unroll 8
    for (int a = 0; a < pass.height; a++) {
        holds |= flags[a * tiles.columns];
    }
    holds >>= 4 * which;
    bool is_open =
        is_doubtful && !(holds & HOLDS_NAN) && holds & HOLDS_NONZERO && (holds & HOLDS_WILD || !is_large);
    for (unsigned left = __ballot_sync(ALL_LANES, is_open && !(holds & HOLDS_WILD)); left; left &= left - 1) {
        const int lane = __ffs((int)left) - 1;
        if (probe(tiles, part, row, column + lane - (int)threadIdx.x) < bound.least_sum) {
            break; /* the warp will sum directly, whatever the other windows hold */
        }
        is_open &= lane != (int)threadIdx.x;
    }
    if (__any_sync(ALL_LANES, is_open)) {
        const double direct =
            sum_directly(tiles, part, flags, is_open ? HOLDS_NONZERO << 4 * which : 0, row, column);
        sum = is_open ? direct : sum;
    }
    return holds & HOLDS_NAN ? NAN : holds & HOLDS_NONZERO ? sum : 0;
}

/* A warp takes ROWS rows of 32 columns, in both parts of a tile. */
template <typename Sum>
__global__ __launch_bounds__(WARPS *WARP) void deliver(const GRID_CONSTANT Tiles tiles) {
    constexpr bool REAL = std::is_floating_point_v<Sum>;
    const int tile = (int)blockIdx.z, column = (int)(blockIdx.x * WARP + threadIdx.x);
    const int row = (int)(blockIdx.y * WARPS + threadIdx.y) * ROWS;
    const double2 *point = tiles.points + tile * tiles.tile_points() + (row * tiles.columns + column);
    const TileBound bound = REAL ? tiles.bounds[tile] : TileBound{};
    Sum sums[2][ROWS] = {};
    for (size_t limb = 0; limb < tiles.limbs.count.results; limb++, point += tiles.limb_points()) {
        const double unit = REAL && limb == 0 ? bound.result_unit : tiles.limbs.results[limb];
        const double scale = REAL ? 1 : 1 / unit;
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
            const double2 conjugate = point[r * tiles.columns];
#pragma unroll
            for (int which = 0; which < 2; which++) {
                const double value = which ? -conjugate.y : conjugate.x;
                if constexpr (REAL) {
                    sums[which][r] += round_to_unit(value, unit);
                } else { /* they may wrap on the way, as the total fits */
                    sums[which][r] =
                        (Sum)((uint64_t)sums[which][r] + (uint64_t)llrint(value * scale) * (uint64_t)unit);
                }
            }
        }
    }
#pragma unroll
    for (int which = 0; which < 2; which++) {
        const Part part(tiles, tile, which);
        const int count = column < part.width ? part.height - row : 0;
        if constexpr (REAL) {
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                const bool is_doubtful =
                    r < count && (bound.has_wild || fabs(sums[which][r]) < bound.least_sum);
                if (__any_sync(ALL_LANES, is_doubtful)) {
                    sums[which][r] = settle(tiles, which, row + r, column, sums[which][r], is_doubtful);
                }
            }
        }
        const size_t sample = (size_t)(part.x + column) * tiles.pass.out.channels + part.channel;
        store_sums(tiles.finisher,
                   tiles.out.data + (part.y + row) * tiles.out.stride +
                       sample * sample_size(tiles.finisher.type),
                   tiles.out.stride, count, sums[which]);
    }
}

} // namespace

bool queue_delivery(GpuStream *stream, Tiles &tiles, Error *error) {
    const dim3 grid(CEIL_DIV(tiles.columns - tiles.pass.width + 1, WARP),
                    CEIL_DIV(tiles.rows - tiles.pass.height + 1, WARPS * ROWS), tiles.batch);
    return queue_kernel(stream, tiles.pass.real ? deliver<double> : deliver<int64_t>, grid, dim3(WARP, WARPS),
                        0, &tiles, error);
}
