/* Copying images whose samples lie at any steps, to and from the aligned rows that the kernels need. */
#include "runtime/runtime.cuh"

namespace {

constexpr int THREADS = 256, THREAD_ROWS = 8;

struct Arguments {
    uint8_t *to;
    const uint8_t *from;
    Steps to_steps, from_steps;
    unsigned columns, channels;
    int height;
    DepthChange change;
};

/* A thread takes THREAD_ROWS rows of a column at a time: it calls move(to, from, rows) with the first. */
template <typename Move>
__device__ __forceinline__ void for_own_rows(const Arguments &arguments, Move move) {
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, pixel = column / arguments.channels;
    for (auto y = (int)(blockIdx.y * blockDim.y + threadIdx.y) * THREAD_ROWS;
         column < arguments.columns && y < arguments.height;
         y += (int)(gridDim.y * blockDim.y) * THREAD_ROWS) {
        const auto offset = [&](const Steps &steps) {
            return blockIdx.z * steps.image + y * steps.row + pixel * steps.pixel +
                   (column - pixel * arguments.channels) * steps.channel;
        };
        move(arguments.to + offset(arguments.to_steps), arguments.from + offset(arguments.from_steps),
             min(arguments.height - y, THREAD_ROWS));
    }
}

template <typename Unit>
__global__ __launch_bounds__(THREADS) void copy_units(const GRID_CONSTANT Arguments arguments) {
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        Unit units[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            units[i] = i < rows ? *(const Unit *)(from + i * arguments.from_steps.row) : 0;
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            if (i < rows) {
                *(Unit *)(to + i * arguments.to_steps.row) = units[i];
            }
        }
    });
}

__global__ __launch_bounds__(THREADS) void convert_samples(const GRID_CONSTANT Arguments arguments) {
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        for (int i = 0; i < rows; i++) {
            depth_convert(&arguments.change, from + i * arguments.from_steps.row,
                          to + i * arguments.to_steps.row, 0);
        }
    });
}

/* Rows that are unbroken on both sides move in the largest units that their alignment allows. */
size_t widen_units(Arguments &arguments, size_t bytes_per_row) {
    Steps &to = arguments.to_steps, &from = arguments.from_steps;
    const size_t bits = (uintptr_t)arguments.to | (uintptr_t)arguments.from | bytes_per_row |
                        (size_t)(to.image | to.row | from.image | from.row) | sizeof(uint64_t);
    const size_t unit = bits & -bits;
    to.pixel = from.pixel = (ptrdiff_t)unit;
    arguments.columns = (unsigned)(bytes_per_row / unit);
    arguments.channels = 1;
    return unit;
}

} // namespace

bool gpu_rearrange(GpuStream *stream, const ImageFormat *format, uint8_t *to, const Steps *to_steps,
                   const uint8_t *from, const Steps *from_steps, const DepthChange *change, Error *error) {
    Arguments arguments = {to,
                           from,
                           *to_steps,
                           *from_steps,
                           (unsigned)row_samples(format),
                           (unsigned)format->channels,
                           format->height,
                           change ? *change : DepthChange{}};
    const bool is_packed =
        !change && steps_pack_pixels(to_steps, format) && steps_pack_pixels(from_steps, format);
    const size_t unit = is_packed ? widen_units(arguments, row_bytes(format)) : sample_size(format->type);
    const auto kernel = change      ? convert_samples
                        : unit == 1 ? copy_units<uint8_t>
                        : unit == 2 ? copy_units<uint16_t>
                        : unit == 4 ? copy_units<uint32_t>
                                    : copy_units<uint64_t>;
    const unsigned width = MIN(arguments.columns, (unsigned)THREADS), height = THREADS / width;
    const dim3 grid(CEIL_DIV(arguments.columns, width),
                    MIN(CEIL_DIV(format->height, (int)height * THREAD_ROWS), GRID_ROWS),
                    stream->stack.images);
    return queue_kernel(stream, kernel, grid, dim3(width, height), 0, &arguments, error);
}
