/* gpu-tiled: the textbook shared-memory convolution. Each block copies the pixels that it needs, its tile and
 * the halo around it, from global memory once. Each thread then makes one output pixel from that copy.
 * docs/guide/cuda.md compares it with the other kernels, and says how to make your own from it. */
#include <stdio.h>

#include "launch/constant.cuh"
#include "parts/arithmetic.cuh"

namespace {

constexpr size_t MOST_WEIGHTS = 8000; /* of 8 bytes, in the 64 KB of constant memory */
constexpr int MOST_CHANNELS = 4;

/* All threads of a warp read the same weight at the same time, which is what constant memory is fast at. */
__constant__ int64_t weight_memory[MOST_WEIGHTS];

/* The pixels along one side of a block's tile, halo included. */
__host__ __device__ int tile_side(int outputs, int taps, int dilation) {
    return outputs + (taps - 1) * dilation;
}

/* `in` and `out` are bands of rows. `pass` has the kernel's size and the border; see filter/pass.h. */
template <typename Sample, typename Sum, int CHANNELS>
__global__ __launch_bounds__(1024) void convolve(const Pass pass, const Finisher finisher, const Rows in,
                                                 const Rows out) {
    extern __shared__ int64_t shared_memory[];
    auto *tile = (Sample *)shared_memory; /* [tile_height][tile_width][CHANNELS] */
    const auto *weights = (const Sum *)weight_memory;

    const int side = (int)blockDim.x, thread_x = (int)threadIdx.x, thread_y = (int)threadIdx.y;
    const int block_x = (int)blockIdx.x * side, block_y = (int)blockIdx.y * side;
    const int tile_width = tile_side(side, pass.width, pass.dilation);
    const int tile_height = tile_side(min(side, out.count - block_y), pass.height, pass.dilation);

    /* 1. Load. The tile is larger than the block, so some threads fetch more than one pixel. border_index
     * says which pixel stands for one outside the image, or -1 for a zero. */
    for (int y = thread_y; y < tile_height; y += side) {
        const int image_y = border_index(out.first + block_y - pass.top + y, pass.in.height, pass.border);
        for (int x = thread_x; x < tile_width; x += side) {
            const int image_x = border_index(block_x - pass.left + x, pass.in.width, pass.border);
            const bool is_zero = image_x < 0 || image_y < 0;
            const uint8_t *row = is_zero ? nullptr : row_at(&in, image_y, pass.in.height);
            for (int c = 0; c < CHANNELS; c++) {
                tile[(y * tile_width + x) * CHANNELS + c] =
                    is_zero ? 0 : sample_at<Sample>(row, pass.in.type, image_x * CHANNELS + c);
            }
        }
    }

    /* 2. Wait, since each thread reads what others loaded. Only now may those without an output leave. */
    __syncthreads();
    if (block_x + thread_x >= pass.out.width || block_y + thread_y >= out.count) {
        return;
    }

    /* 3. Sum, without touching global memory or testing for the border. */
    Sum sums[CHANNELS] = {};
    for (int a = 0; a < pass.height; a++) {
        const Sample *pixel = tile + ((thread_y + a * pass.dilation) * tile_width + thread_x) * CHANNELS;
        for (int b = 0; b < pass.width; b++, pixel += pass.dilation * CHANNELS) {
            for (int c = 0; c < CHANNELS; c++) {
                sums[c] += weights[a * pass.width + b] * pixel[c];
            }
        }
    }

    /* 4. Divide, round, clamp and store, as every back end does. */
    const size_t size = sample_size(pass.out.type);
    uint8_t *to = out.data + (block_y + thread_y) * out.stride + (block_x + thread_x) * CHANNELS * size;
    store_sums(finisher, to, size, CHANNELS, sums);
}

using Kernel = void (*)(Pass, Finisher, Rows, Rows);

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const Pass &pass = *launch.pass;
    const auto kernel = (Kernel)launch.kernel;
    const dim3 block(launch.block_side, launch.block_side);
    return with_constant_weights(launch, weight_memory, stream, error, [&] {
        for (int done = 0; done < out.count; done += GRID_ROWS) { /* a grid can be only so tall */
            const Rows rows = grid_rows(out, done);
            const dim3 grid(CEIL_DIV(pass.out.width, block.x), CEIL_DIV(rows.count, block.y));
            kernel<<<grid, block, launch.shared_bytes, stream->handle>>>(pass, make_finisher(pass), in, rows);
        }
    });
}

size_t tile_bytes(const Task &task) {
    const Pass &pass = *task.pass;
    const size_t bytes_per_pixel =
        pass.in.channels * with_plain_types(pass, [](auto sample, auto) { return sizeof sample; });
    return bytes_per_pixel * tile_side(task.block_side, pass.width, pass.dilation) *
           tile_side(task.block_side, pass.height, pass.dilation);
}

const char *objection(const Task &task) {
    const SampleType type = task.stage->in.type;
    if ((type != IMGCONV_U8 && !sample_is_float(type)) || task.pass->in.channels > MOST_CHANNELS ||
        task.pass->bank) {
        return "it handles 8-bit and float images of up to 4 channels, without banks (--shared takes "
               "everything)";
    }
    if (pass_weight_count(task.pass) > MOST_WEIGHTS) {
        return "constant memory holds no more than 8000 weights (--shared takes everything)";
    }
    return tile_bytes(task) > task.device->shared_memory_limit
               ? "a tile with its halo does not fit in shared memory; try a smaller --block, or --shared"
               : nullptr;
}

bool prepare(Launch &launch, Error *error) {
    snprintf(launch.name, sizeof launch.name, "plain shared tile");
    launch.run = run;
    launch.shared_bytes = tile_bytes(launch);
    return with_plain_types(*launch.pass, [&](auto sample, auto sum) {
        using Sample = decltype(sample);
        using Sum = decltype(sum);
        const Kernel kernels[MOST_CHANNELS] = {convolve<Sample, Sum, 1>, convolve<Sample, Sum, 2>,
                                               convolve<Sample, Sum, 3>, convolve<Sample, Sum, 4>};
        launch.kernel = (const void *)kernels[launch.pass->in.channels - 1];
        return load_with_shared_memory(launch.kernel, *launch.device, error) &&
               launch_upload_weights<Sum>(launch, error);
    });
}

} // namespace

const GpuAlgorithm gpu_tiled = {ONE_PASS, prepare, nullptr, nullptr, objection};
