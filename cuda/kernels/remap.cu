/* Remaps on a GPU. A thread takes a few rows of one column, so it looks that column's sources up once. */
#include "runtime/runtime.cuh"

namespace {

constexpr int THREADS = 256, MOST_THREAD_ROWS = 8;

/* With fewer samples than this, a thread takes one row, so that the GPU has enough threads to fill it. */
constexpr int64_t MANY_SAMPLES = 1 << 19;

struct Arguments {
    Remap remap;
    int thread_rows;
    bool is_planar; /* neighbouring threads take the pixels of a channel, and not the channels of a pixel */
};

/* A thread's loads all come before its stores, so they wait together. */
template <typename Sample>
__device__ __forceinline__ void copy_rows(const Remap &remap, const Sources &x, int first, int end,
                                          const Sources &z, int channel) {
    Sample samples[MOST_THREAD_ROWS];
#pragma unroll
    for (int i = 0; i < MOST_THREAD_ROWS; i++) {
        const Sources y = remap_sources(&remap.down, first + i);
        samples[i] = first + i < end && x.count[0] && y.count[0] && z.count[0]
                         ? *(const Sample *)view_at(&remap.from, x.first[0], y.first[0], z.first[0], channel)
                         : 0;
    }
#pragma unroll
    for (int i = 0; i < MOST_THREAD_ROWS; i++) {
        if (first + i < end) {
            *(Sample *)view_at(&remap.to, x.to, first + i, z.to, channel) = samples[i];
        }
    }
}

/* SIZE is that of a sample in a remap that only copies and clears, and 0 in any other. */
template <int SIZE>
__global__ __launch_bounds__(THREADS) void remap_samples(const GRID_CONSTANT Arguments arguments) {
    Remap remap = arguments.remap;
    if (SIZE) { /* the compiler then drops the code that folds */
        remap.across.border = remap.down.border = remap.deep.border = BORDER_ZERO;
    }
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, width = remap.across.count,
                   channels = remap.channels, inner = arguments.is_planar ? width : channels;
    const int outer_index = (int)(column / inner), inner_index = (int)(column % inner);
    const int channel = arguments.is_planar ? outer_index : inner_index, rows = arguments.thread_rows;
    const Sources x = remap_sources(&remap.across, arguments.is_planar ? inner_index : outer_index);
    for (int64_t plane = blockIdx.z; column < width * channels && plane < remap.deep.count;
         plane += gridDim.z) {
        const Sources z = remap_sources(&remap.deep, (int)plane);
        for (auto first = (int)(blockIdx.y * blockDim.y + threadIdx.y) * rows; first < remap.down.count;
             first += (int)(gridDim.y * blockDim.y) * rows) {
            const int end = min(first + rows, remap.down.count);
            if constexpr (SIZE > 0) {
                using Sample = std::conditional_t<SIZE == 2, uint16_t,
                                                  std::conditional_t<SIZE == 4, unsigned, uint64_t>>;
                copy_rows<Sample>(remap, x, first, end, z, channel);
            }
            for (int row = first; SIZE == 0 && row < end; row++) {
                const Sources y = remap_sources(&remap.down, row);
                remap_sample(&remap, &x, &y, &z, channel);
            }
        }
    }
}

} // namespace

bool gpu_remap(GpuStream *stream, const Remap *remap, Error *error) {
    const size_t size = sample_size(remap->to.type);
    const int columns = remap->across.count * remap->channels;
    const bool only_copies = remap_copies(remap) && remap->across.border == BORDER_ZERO,
               is_large = (int64_t)columns * remap->down.count * remap->deep.count >= MANY_SAMPLES;
    Arguments arguments = {*remap, is_large ? MOST_THREAD_ROWS : 1,
                           remap->to.strides.pixel == (ptrdiff_t)size};
    dim3 block(THREADS);
    while ((int)block.x / 2 >= columns) {
        block = dim3(block.x / 2, block.y * 2);
    }
    const dim3 grid(CEIL_DIV(columns, block.x),
                    MIN(CEIL_DIV(remap->down.count, (int)block.y * arguments.thread_rows), GRID_ROWS),
                    MIN(remap->deep.count, GRID_ROWS));
    const auto kernel = !only_copies ? remap_samples<0>
                        : size == 2  ? remap_samples<2>
                        : size == 4  ? remap_samples<4>
                                     : remap_samples<8>;
    return queue_kernel(stream, kernel, grid, block, 0, &arguments, error);
}
