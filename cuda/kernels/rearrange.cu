/* Copying images whose samples lie at any strides, to and from the aligned rows that the kernels need. */
#include "runtime/runtime.cuh"

namespace {

__extension__ using Block = unsigned __int128;

constexpr int THREADS = 256, THREAD_ROWS = 4, BLOCK_BYTES = sizeof(Block);

struct Arguments {
    uint8_t *to;
    const uint8_t *from, *from_end;
    Strides to_strides, from_strides;
    unsigned columns, channels;
    int height;
    int64_t row_bytes;
    Conversion change;
    bool has_alpha;
};

/* A thread takes THREAD_ROWS rows of a column at a time: it calls move(to, from, rows) with the first. */
template <typename Move>
__device__ __forceinline__ void for_own_rows(const Arguments &arguments, Move move) {
    const unsigned column = blockIdx.x * blockDim.x + threadIdx.x, pixel = column / arguments.channels;
    for (auto y = (int)(blockIdx.y * blockDim.y + threadIdx.y) * THREAD_ROWS;
         column < arguments.columns && y < arguments.height;
         y += (int)(gridDim.y * blockDim.y) * THREAD_ROWS) {
        const auto offset = [&](const Strides &strides) {
            return blockIdx.z * strides.image + y * strides.row + pixel * strides.pixel +
                   (column - pixel * arguments.channels) * strides.channel;
        };
        move(arguments.to + offset(arguments.to_strides), arguments.from + offset(arguments.from_strides),
             min(arguments.height - y, THREAD_ROWS));
    }
}

template <typename Sample>
__global__ __launch_bounds__(THREADS) void copy_samples(const GRID_CONSTANT Arguments arguments) {
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        Sample samples[THREAD_ROWS];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            samples[i] = i < rows ? *(const Sample *)(from + i * arguments.from_strides.row) : 0;
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            if (i < rows) {
                *(Sample *)(to + i * arguments.to_strides.row) = samples[i];
            }
        }
    });
}

__global__ __launch_bounds__(THREADS) void convert_samples(const GRID_CONSTANT Arguments arguments) {
    const bool is_alpha =
        arguments.has_alpha && (blockIdx.x * blockDim.x + threadIdx.x + 1) % arguments.channels == 0;
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        for (int i = 0; i < rows; i++) {
            convert_sample(&arguments.change, from + i * arguments.from_strides.row,
                           to + i * arguments.to_strides.row, 0, is_alpha);
        }
    });
}

/* Loads 16 bytes, or fewer where the caller's memory ends before that. */
__device__ __forceinline__ Block load_block(const uint8_t *start, const uint8_t *end) {
    if (start + BLOCK_BYTES <= end) {
        return *(const Block *)start;
    }
    Block block = 0;
#pragma unroll 1
    while (end > start) {
        block = block << 8 | *--end;
    }
    return block;
}

__device__ __forceinline__ void store_bytes(uint8_t *start, Block block, int first, int end) {
    if (end - first == BLOCK_BYTES) {
        *(Block *)start = block;
        return;
    }
    const unsigned wanted = (1U << end) - (1U << first);
#pragma unroll
    for (int i = 0; i < BLOCK_BYTES; i++) {
        if (wanted >> i & 1) {
            start[i] = (uint8_t)(block >> 8 * i);
        }
    }
}

/* For rows that are unbroken on both sides, at any alignment. A column is an aligned block of the target,
 * which is cut from two of the source. All loads are under way before the first is used. */
__global__ __launch_bounds__(THREADS) void copy_blocks(const GRID_CONSTANT Arguments arguments) {
    const int64_t x = (int64_t)(blockIdx.x * blockDim.x + threadIdx.x) * BLOCK_BYTES;
    const auto left = (int)MIN(arguments.row_bytes - x, BLOCK_BYTES);
    for_own_rows(arguments, [&](uint8_t *to, const uint8_t *from, int rows) {
        struct {
            int skew, shift; /* of the target and the source, past a block's start */
            int first, end;  /* the block's bytes that belong to the row */
            Block low, high;
        } parts[THREAD_ROWS] = {};
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            auto &part = parts[i];
            part.skew = (int)((uintptr_t)(to + i * arguments.to_strides.row) % BLOCK_BYTES);
            part.first = x == 0 ? part.skew : 0;
            part.end = i < rows ? min(left + part.skew, BLOCK_BYTES) : 0;
            const uint8_t *source = from + i * arguments.from_strides.row - part.skew;
            part.shift = (int)((uintptr_t)source % BLOCK_BYTES);
            if (part.first < part.end && part.shift + part.first < BLOCK_BYTES) {
                part.low = load_block(source - part.shift, arguments.from_end);
            }
            if (part.shift + part.end > BLOCK_BYTES) {
                part.high = load_block(source - part.shift + BLOCK_BYTES, arguments.from_end);
            }
        }
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
            const auto &part = parts[i];
            if (part.first < part.end) {
                store_bytes(to + i * arguments.to_strides.row - part.skew,
                            part.low >> 8 * part.shift | part.high << 8 << 8 * (BLOCK_BYTES - 1 - part.shift),
                            part.first, part.end);
            }
        }
    });
}

} // namespace

bool gpu_rearrange(GpuStream *stream, const ImageFormat *format, uint8_t *to, const Strides *to_strides,
                   const uint8_t *from, const Strides *from_strides, const Conversion *change, Error *error) {
    Span span;
    if (!strides_span(from_strides, format, stream->stack.images, &span, error)) {
        return false;
    }
    Arguments arguments = {to,
                           from,
                           from + span.end,
                           *to_strides,
                           *from_strides,
                           (unsigned)row_samples(format),
                           (unsigned)format->channels,
                           format->height,
                           (int64_t)row_bytes(format),
                           change ? *change : Conversion{},
                           format->has_alpha};
    const bool is_packed =
        !change && strides_pack_pixels(to_strides, format) && strides_pack_pixels(from_strides, format);
    if (is_packed) {
        arguments.to_strides.pixel = arguments.from_strides.pixel = BLOCK_BYTES;
        arguments.columns = (unsigned)CEIL_DIV(arguments.row_bytes + BLOCK_BYTES - 1, BLOCK_BYTES);
        arguments.channels = 1;
    }
    const size_t size = sample_size(format->type);
    const auto kernel = change      ? convert_samples
                        : is_packed ? copy_blocks
                        : size == 1 ? copy_samples<uint8_t>
                        : size == 2 ? copy_samples<uint16_t>
                        : size == 4 ? copy_samples<uint32_t>
                                    : copy_samples<uint64_t>;
    const unsigned width = MIN(arguments.columns, (unsigned)THREADS), height = THREADS / width;
    const dim3 grid(CEIL_DIV(arguments.columns, width),
                    MIN(CEIL_DIV(format->height, (int)height * THREAD_ROWS), GRID_ROWS),
                    stream->stack.images);
    return queue_kernel(stream, kernel, grid, dim3(width, height), 0, &arguments, error);
}
