/* Remaps on a GPU. A thread takes a few rows of one column, so it looks that column's sources up once. */
#include "parts/finish.cuh"
#include "parts/values.cuh"

namespace {

constexpr int THREADS = 256, MOST_THREAD_ROWS = 8;

/* A thread that gathers waits for each row in turn, so with fewer samples than this it takes just one. */
constexpr int64_t MANY_SAMPLES = 1 << 20;

struct Arguments {
    Remap remap;
    int thread_rows;
    bool is_planar; /* neighbouring threads take the pixels of a channel, and not the channels of a pixel */
};

/* A thread's loads all come before its stores, so they wait together. */
template <typename Sample>
__device__ __forceinline__ void copy_rows(const Remap &remap, int x, int first, int end, int z, int channel) {
    const int from_x = remap_copied(&remap.across, x), from_z = remap_copied(&remap.deep, z);
    const uint8_t *from = view_at(&remap.from, from_x, 0, from_z, channel);
    uint8_t *to = view_at(&remap.to, x, first, z, channel);
    Sample samples[MOST_THREAD_ROWS];
#pragma unroll
    for (int i = 0; i < MOST_THREAD_ROWS; i++) {
        const int from_y = first + i < end ? remap_copied(&remap.down, first + i) : -1;
        samples[i] =
            (from_x | from_y | from_z) < 0 ? 0 : *(const Sample *)(from + from_y * remap.from.strides.row);
    }
    store_each<Sample>(to, remap.to.strides.row, end - first, samples);
}

/* Adds a sample's sources. Their loads come several at a time, since a corner has many to wait for. */
template <typename Sample>
__device__ __forceinline__ double gather(const View &from, const Sources &across, const Sources &down,
                                         const Sources &deep, int channel) {
    constexpr int AT_ONCE = 6;
    double sum = 0;
    for (int a = 0, b = 0, c = 0; c < source_count(&deep);) {
        Sample samples[AT_ONCE];
#pragma unroll
        for (Sample &sample : samples) {
            const uint8_t *at =
                view_at(&from, source_at(&across, a), source_at(&down, b), source_at(&deep, c), channel);
            sample = c < source_count(&deep) ? *(const Sample *)at : 0;
            a = a + 1 < source_count(&across) ? a + 1 : 0;
            b = a ? b : b + 1 < source_count(&down) ? b + 1 : 0;
            c += a + b == 0;
        }
#pragma unroll
        for (const Sample sample : samples) {
            sum += sample;
        }
    }
    return sum;
}

/* The sums of a remap that gathers are F32 or F64. */
__device__ __forceinline__ void gather_rows(const Remap &remap, int x, int first, int end, int z,
                                            int channel) {
    const Sources across = remap_sources(&remap.across, x), deep = remap_sources(&remap.deep, z);
    for (int y = first; y < end; y++) {
        const Sources down = remap_sources(&remap.down, y);
        store_real(view_at(&remap.to, across.to, down.to, deep.to, channel), remap.to.type, 0,
                   remap.from.type == IMGCONV_F32 ? gather<float>(remap.from, across, down, deep, channel)
                                                  : gather<double>(remap.from, across, down, deep, channel));
    }
}

/* A remap that scales reads and writes each sample at the same position. */
__device__ __forceinline__ void scale_rows(const Remap &remap, int x, int first, int end, int z,
                                           int channel) {
    const auto load = [&](const View &view, double absent, double(&values)[MOST_THREAD_ROWS]) {
        const uint8_t *top = view_at(&view, x, 0, z, channel);
        map_each(values, values, [&](double) { return absent; });
        if (view.data) {
            load_values(values, view.type,
                        [&](int i, SampleType) { return top + min(first + i, end - 1) * view.strides.row; });
        }
    };
    double samples[MOST_THREAD_ROWS] = {}, others[MOST_THREAD_ROWS] = {};
    load(remap.from, 1, samples);
    load(remap.weights, 1, others);
#pragma unroll
    for (int i = 0; i < MOST_THREAD_ROWS; i++) {
        samples[i] *= remap_factor(&remap, others[i]);
    }
    load(remap.addend, 0, others);
    uint8_t *to = view_at(&remap.to, x, first, z, channel);
#pragma unroll
    for (int i = 0; i < MOST_THREAD_ROWS; i++) {
        if (first + i < end) {
            store_real(to + i * remap.to.strides.row, remap.to.type, 0, samples[i] + others[i]);
        }
    }
}

using RowsFunction = void(const Remap &remap, int x, int first, int end, int z, int channel);

template <RowsFunction DO_ROWS>
__global__ __launch_bounds__(THREADS) void remap_samples(const GRID_CONSTANT Arguments arguments) {
    const Remap &remap = arguments.remap;
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, width = remap.across.count,
                   channels = remap.channels, inner = arguments.is_planar ? width : channels;
    const int x = (int)(arguments.is_planar ? column % inner : column / inner),
              channel = (int)(arguments.is_planar ? column / inner : column % inner),
              rows = arguments.thread_rows;
    for (int64_t z = blockIdx.z; column < width * channels && z < remap.deep.count; z += gridDim.z) {
        for (auto y = (int)(blockIdx.y * blockDim.y + threadIdx.y) * rows; y < remap.down.count;
             y += (int)(gridDim.y * blockDim.y) * rows) {
            DO_ROWS(remap, x, y, min(y + rows, remap.down.count), (int)z, channel);
        }
    }
}

struct EdgeArguments {
    Remap remap;
    EdgeWeights across, down;
};

/* Sums the part of a window that lies inside the image. A sample of weight 0 must not spread its NaN. */
template <SampleType TYPE>
__device__ __forceinline__ float sum_at_edge(const EdgeArguments &arguments, int x, int y, int z,
                                             int channel) {
    const auto &[remap, across, down] = arguments;
    const int width = remap.across.count, height = remap.down.count;
    const float *weights_across = across.weights + edge_weights_of(&across, x, width),
                *weights_down = down.weights + edge_weights_of(&down, y, height);
    const uint8_t *middle = view_at(&remap.from, x, y, z, channel);
    float sum = 0;
    for (int a = max(-down.reach, -y); a <= min(down.reach, height - 1 - y); a++) {
        const uint8_t *row = middle + a * remap.from.strides.row;
        float row_sum = 0;
#pragma unroll 6
        for (int b = max(-across.reach, -x); b <= min(across.reach, width - 1 - x); b++) {
            const auto sample = (float)load_real(row + b * remap.from.strides.pixel, TYPE, 0);
            row_sum += weights_across[b] != 0 ? weights_across[b] * sample : 0;
        }
        sum += weights_down[a] != 0 ? weights_down[a] * row_sum : 0;
    }
    return sum;
}

/* A thread makes one sample. The rows at the top and the bottom come first, and then the columns between. */
__global__ __launch_bounds__(THREADS) void remap_edges(const GRID_CONSTANT EdgeArguments arguments) {
    const auto &[remap, across, down] = arguments;
    const int width = remap.across.count, rows = down.low + down.high, between = remap.down.count - rows,
              index = (int)(blockIdx.x * THREADS + threadIdx.x), in_columns = index - rows * width;
    const int line = in_columns < 0 ? index / width : in_columns / between;
    if (in_columns >= 0 && line >= across.low + across.high) {
        return;
    }
    const int x = in_columns < 0 ? index % width
                                 : line + (line < across.low ? 0 : width - across.low - across.high),
              y = in_columns < 0 ? line + (line < down.low ? 0 : between) : down.low + in_columns % between;
    for (auto plane = (int)blockIdx.y; plane < remap.deep.count * remap.channels; plane += (int)gridDim.y) {
        const int z = plane / remap.channels, channel = plane % remap.channels;
        const SampleType type = remap.from.type;
        store_real(view_at(&remap.to, x, y, z, channel), remap.to.type, 0,
                   type == IMGCONV_F32   ? sum_at_edge<IMGCONV_F32>(arguments, x, y, z, channel)
                   : type == IMGCONV_F16 ? sum_at_edge<IMGCONV_F16>(arguments, x, y, z, channel)
                                         : sum_at_edge<IMGCONV_BF16>(arguments, x, y, z, channel));
    }
}

bool queue_edges(GpuStream *stream, const Remap &remap, Error *error) {
    EdgeArguments arguments = {remap, remap.edges[0], remap.edges[1]};
    const int rows = arguments.down.low + arguments.down.high,
              columns = arguments.across.low + arguments.across.high,
              samples = rows * remap.across.count + columns * (remap.down.count - rows);
    const dim3 grid(CEIL_DIV(samples, THREADS), MIN(remap.deep.count * remap.channels, GRID_ROWS));
    return queue_kernel(stream, remap_edges, grid, THREADS, 0, &arguments, error);
}

} // namespace

bool gpu_remap(GpuStream *stream, const Remap *remap, Error *error) {
    if (remap->edges) {
        return queue_edges(stream, *remap, error);
    }
    const size_t size = sample_size(remap->to.type);
    const int columns = remap->across.count * remap->channels;
    const bool gathers = remap->across.border != BORDER_ZERO,
               is_large = (int64_t)columns * remap->down.count * remap->deep.count >= MANY_SAMPLES;
    Arguments arguments = {*remap, is_large || !gathers ? MOST_THREAD_ROWS : 1,
                           remap->to.strides.pixel == (ptrdiff_t)size};
    dim3 block(THREADS);
    while ((int)block.x / 2 >= columns) {
        block = dim3(block.x / 2, block.y * 2);
    }
    const dim3 grid(CEIL_DIV(columns, block.x),
                    MIN(CEIL_DIV(remap->down.count, (int)block.y * arguments.thread_rows), GRID_ROWS),
                    MIN(remap->deep.count, GRID_ROWS));
    const auto kernel = gathers                ? remap_samples<gather_rows>
                        : !remap_copies(remap) ? remap_samples<scale_rows>
                        : size == 2            ? remap_samples<copy_rows<uint16_t>>
                        : size == 4            ? remap_samples<copy_rows<uint32_t>>
                                               : remap_samples<copy_rows<uint64_t>>;
    return queue_kernel(stream, kernel, grid, block, 0, &arguments, error);
}
