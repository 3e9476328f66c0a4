/* Copying images whose samples lie at any steps, to and from the aligned rows that the kernels need. */
#include "runtime/runtime.cuh"

namespace {

constexpr int THREADS = 256, THREAD_ROWS = 8, WORD = sizeof(unsigned);

struct Arguments {
    uint8_t *to;
    const uint8_t *from;
    Steps to_steps, from_steps;
    unsigned columns, channels;
    int height;
    int64_t row_bytes;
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

/* For rows that are unbroken on both sides, at any alignment. A column is an aligned word of the target,
 * which is cut from two of the source. At the ends of a row it goes byte by byte. */
__global__ __launch_bounds__(THREADS) void copy_words(const GRID_CONSTANT Arguments arguments) {
    const int64_t column = blockIdx.x * blockDim.x + threadIdx.x;
    const auto before = (int)min(WORD * column, (int64_t)2 * WORD),
               after = (int)min(arguments.row_bytes - WORD * column, (int64_t)2 * WORD);
    const auto in_row = [&](int start, int bytes) { return start >= -before && start + bytes <= after; };
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        unsigned words[THREAD_ROWS] = {};
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            const int skew = (int)((uintptr_t)(to + i * arguments.to_steps.row) % WORD);
            const uint8_t *first = from + i * arguments.from_steps.row - skew;
            const int shift = (int)((uintptr_t)first % WORD);
            if (i < rows && in_row(-skew - shift, 2 * WORD)) {
                const auto *pair = (const unsigned *)(first - shift);
                words[i] = __funnelshift_r(pair[0], pair[1], 8 * shift);
            } else if (i < rows) {
#pragma unroll
                for (int k = 0; k < WORD; k++) {
                    words[i] |= in_row(k - skew, 1) ? (unsigned)first[k] << 8 * k : 0;
                }
            }
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++, to += arguments.to_steps.row) {
            const int skew = (int)((uintptr_t)to % WORD);
            if (i < rows && in_row(-skew, WORD)) {
                *(unsigned *)(to - skew) = words[i];
            } else if (i < rows) {
#pragma unroll
                for (int k = 0; k < WORD; k++) {
                    if (in_row(k - skew, 1)) {
                        to[k - skew] = (uint8_t)(words[i] >> 8 * k);
                    }
                }
            }
        }
    });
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
                           (int64_t)row_bytes(format),
                           change ? *change : DepthChange{}};
    const bool is_packed =
        !change && steps_pack_pixels(to_steps, format) && steps_pack_pixels(from_steps, format);
    if (is_packed) {
        arguments.to_steps.pixel = arguments.from_steps.pixel = WORD;
        arguments.columns = (unsigned)CEIL_DIV(arguments.row_bytes + WORD - 1, WORD);
        arguments.channels = 1;
    }
    const size_t unit = sample_size(format->type);
    const auto kernel = change      ? convert_samples
                        : is_packed ? copy_words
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
