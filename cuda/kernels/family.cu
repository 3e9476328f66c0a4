/* The sigmas travel in the kernel's arguments, so nothing is uploaded, and a graph can capture them. */
#include "kernels/family.cuh"

#include "filter/sampling.h"

namespace {

constexpr int MOST_SIGMAS = 480, MOST_TAPS = 2 * MOST_FAMILY_RADIUS + 1;

struct Arguments {
    Family family;
    SampleType type;
    int row_length;
    uint8_t *rows;
    double sigmas[MOST_SIGMAS];
};

/* A block takes a sigma, and a warp an axis. The steps are those of weights_gaussian and build_smoothing. */
__global__ __launch_bounds__(2 * WARP) void weigh_family(const GRID_CONSTANT Arguments arguments) {
    __shared__ double all_reals[2][MOST_TAPS];
    __shared__ int64_t all_wholes[2][MOST_TAPS];
    const Family &family = arguments.family;
    const double sigma = arguments.sigmas[blockIdx.x];
    const int axis = (int)(threadIdx.y % 2), lane = (int)(threadIdx.x % WARP),
              radius = (int)gaussian_radius(sigma, family.reach, family.radii[axis]), taps = 2 * radius + 1,
              bits =
                  family.bits[sigma > 0 ? 1 + (int)gaussian_radius(sigma, family.reach, family.radii[0]) : 0];
    double *reals = all_reals[axis];
    int64_t *wholes = all_wholes[axis];
    for (int offset = lane; offset <= radius; offset += WARP) {
        gaussian_sample(sigma, radius, offset, reals);
    }
    __syncwarp();
    const double sum = weights_sum(reals, taps);
    __syncwarp();
    for (int tap = lane; tap < taps; tap += WARP) {
        reals[tap] /= sum;
    }
    __syncwarp();
    if (lane == 0 && bits == FAST_WEIGHT_BITS) {
        weights_quantise(reals, taps, 1 << FAST_WEIGHT_BITS, wholes);
    } else if (lane == 0 && bits > 0) {
        weights_quantise_evenly(reals, taps, bits, wholes);
    }
    __syncwarp();
    const size_t row = (size_t)blockIdx.x * arguments.row_length,
                 first = row + FAMILY_RADII + (axis ? 2 * family.radii[0] + 1 : 0);
    for (int tap = lane; tap < taps; tap += WARP) {
        store_exactly(arguments.rows, arguments.type, first + tap,
                      bits                            ? (double)(wholes[tap] << (family.widest_bits - bits))
                      : arguments.type == IMGCONV_F32 ? weight_for_singles(reals[tap])
                                                      : reals[tap]);
    }
    if (lane == 0) {
        store_exactly(arguments.rows, arguments.type, row + axis, radius);
    }
}

} // namespace

bool queue_family_weights(const Family &family, SampleType type, GpuStream *stream, Error *error) {
    const Sigmas &sigmas = stream->sigmas;
    Arguments arguments = {
        family, type, family_row_length(2 * family.radii[0] + 1, 2 * family.radii[1] + 1), nullptr, {}};
    const size_t row_bytes = arguments.row_length * sample_size(type);
    uint8_t *table = stream_memory(stream, SLOT_FAMILY, row_bytes * sigmas.count, error);
    bool queued = table != nullptr;
    for (int64_t first = 0; queued && first < sigmas.count; first += MOST_SIGMAS) {
        const int count = (int)MIN(sigmas.count - first, MOST_SIGMAS);
        arguments.rows = table + first * row_bytes;
        memcpy(arguments.sigmas, sigmas.values + first, count * sizeof(double));
        queued = queue_kernel(stream, weigh_family, count, dim3(WARP, 2), 0, &arguments, error);
    }
    return queued;
}
