/* Launching kernels that work in tiles. A small kernel first writes out the columns beside the image, so that
 * a tile on the edge is staged with the same wide copies as any other, whatever the border and the width. */
#include "parts/staging.cuh"

namespace {

constexpr int MARGIN_THREADS = 256, MARGIN_ROWS = 8, EARLY_LAUNCH_CAPABILITY = 90;

/* Up to this many rows of tiles fit a grid, and dividing their number by a reciprocal is exact. */
constexpr int MOST_STACKED_LINES = 32768;

/* A thread fills one byte column of the margins, which hold samples as they are stored, for MARGIN_ROWS rows.
 */
__global__ __launch_bounds__(MARGIN_THREADS) void fill_margins(const GRID_CONSTANT Geometry geometry) {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    const Staging &staging = geometry.staging;
    const size_t thread = (size_t)blockIdx.x * MARGIN_THREADS + threadIdx.x;
    const int shift = geometry.widener.shift, stride = staging.margin_stride >> shift,
              left = staging.margin_bytes >> shift, pixel_bytes = geometry.pixel_bytes >> shift;
    const int column = (int)(thread % stride), first = (int)(thread / stride) * MARGIN_ROWS;
    const int x = column - left + (column < left ? 0 : staging.whole_end >> shift);
    const int pixel = (x < 0 ? x + 1 - pixel_bytes : x) / pixel_bytes;
    const int source = border_index(pixel, geometry.in_width, geometry.border);
    const uint8_t *from = geometry.in.data + x + (source - pixel) * pixel_bytes;
    uint8_t bytes[MARGIN_ROWS];
#pragma unroll
    for (int i = 0; i < MARGIN_ROWS; i++) {
        bytes[i] = source >= 0 && first + i < geometry.in.count ? from[(first + i) * geometry.in.stride] : 0;
    }
#pragma unroll
    for (int i = 0; i < MARGIN_ROWS; i++) {
        if (first + i < geometry.in.count) {
            staging.margins[(size_t)(first + i) * stride + column] = bytes[i];
        }
    }
}

bool queue_margins(GpuStream *stream, Geometry &geometry, int images, Error *error) {
    Geometry all = geometry;
    all.in.count += (images - 1) * geometry.stack_rows;
    const auto stride = (size_t)geometry.staging.margin_stride >> geometry.widener.shift;
    const size_t threads = stride * CEIL_DIV(all.in.count, MARGIN_ROWS);
    geometry.staging.margins = all.staging.margins =
        stream_memory(stream, SLOT_WORK_A, stride * all.in.count, error);
    return all.staging.margins && queue_kernel(stream, fill_margins, CEIL_DIV(threads, MARGIN_THREADS),
                                               MARGIN_THREADS, 0, &all, error);
}

int tiles_down(const Geometry &geometry, int rows) {
    return CEIL_DIV(CEIL_DIV(rows, geometry.dilation), geometry.tile_rows);
}

/* `geometry` is the start of the kernel's arguments, and its `in` is that of the first image. */
bool queue_images(const Launch &launch, GpuStream *stream, Geometry &geometry, const Rows &out, int images,
                  const uint8_t *first_output, Error *error) {
    void *argument_list[] = {&geometry};
    const bool has_margins = geometry.staging.pitch && geometry.staging.margin_stride;
    bool launched = !has_margins || queue_margins(stream, geometry, images, error);
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const int most_rows = GRID_ROWS * (geometry.dilation > GRID_ROWS ? 1 : geometry.tile_rows);
    for (int skipped = 0; launched && !stream->is_dry_run && skipped < out.count;
         skipped += geometry.out.count) {
        geometry.out = rows_part(&out, skipped, most_rows);
        geometry.repair.first_row = (int)((size_t)(geometry.out.data - first_output) / out.stride);
        geometry.tiles_down = tiles_down(geometry, geometry.out.count);
        geometry.tile_lines = geometry.tiles_down * images;
        geometry.down_reciprocal = images > 1 ? CEIL_DIV(1U << 31, (unsigned)geometry.tiles_down) : 0;
        dim3 grid(geometry.tiles_across, geometry.tile_lines, MIN(geometry.dilation, geometry.out.count));
        if (launch.persistent) {
            grid = dim3((unsigned)MIN((size_t)grid.x * grid.y, (size_t)launch.resident_blocks), 1, grid.z);
        }
        /* Only code that was compiled for it waits for the margins by itself. */
        const bool starts_early = has_margins && launch.device->code_capability >= EARLY_LAUNCH_CAPABILITY &&
                                  out.count <= most_rows;
        const cudaLaunchConfig_t configuration = {grid,           launch.block, launch.shared_bytes,
                                                  stream->handle, &early,       starts_early};
        launched = cuda_ok(cudaLaunchKernelExC(&configuration, launch.kernel, argument_list),
                           "launch a kernel", error);
    }
    return launched;
}

bool run_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    constexpr int MOST_STEPS = 48;
    return queue_tiles(launch, stream, in, out, choose_tile_rows(launch, stream, out, MOST_STEPS), error);
}

} // namespace

bool launch_use_kernel(Launch &launch, const KernelShape &shape, Error *error) {
    auto &geometry = launch.as<Geometry>();
    const int threads = (int)(shape.block.x * shape.block.y);
    (KernelShape &)launch = shape;
    launch.run = run_tiles;
    launch.takes_stacks = true;
    geometry.tiles_across =
        CEIL_DIV(launch.pass->out.width * geometry.pixel_bytes, MAX(geometry.tile_bytes, 1));
    if (shape.pitch) {
        Staging &staging = geometry.staging;
        staging.pitch = shape.pitch;
        staging.copy_bytes = shape.copy_bytes;
        staging.lanes = MIN(shape.pitch / shape.copy_bytes, threads);
        staging.groups = threads / staging.lanes;
        staging.lanes_reciprocal = CEIL_DIV(1 << RECIPROCAL_BITS, staging.lanes);
    }
    int per_multiprocessor = 0;
    const bool loaded = load_with_shared_memory(shape.kernel, *launch.device, error) &&
                        cuda_ok(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                                    &per_multiprocessor, shape.kernel, threads, shape.shared_bytes),
                                "load a kernel", error);
    launch.resident_blocks = MAX(per_multiprocessor, 1) * launch.device->multiprocessors;
    return loaded && (!shape.pitch || load_kernel((const void *)fill_margins, error));
}

bool queue_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, int tile_rows,
                 Error *error) {
    alignas(16) uint8_t arguments[ARGUMENT_BYTES];
    Geometry &geometry = *(Geometry *)memcpy(arguments, launch.arguments, sizeof arguments);
    const GpuStack stack = stream->stack;
    geometry.tile_rows = tile_rows;
    geometry.stack_rows = stack.rows;
    geometry.repair.cells = geometry.repair.has_cells ? stream->slots[SLOT_WORK_B].data + 1 : nullptr;
    const int at_once =
        out.count > GRID_ROWS ? 1 : MAX(MOST_STACKED_LINES / tiles_down(geometry, out.count), 1);
    bool launched = true;
    for (int image = 0; launched && image < stack.images; image += at_once) {
        geometry.in = rows_of_image(in, stack, image);
        launched = queue_images(launch, stream, geometry, rows_of_image(out, stack, image),
                                MIN(at_once, stack.images - image), out.data, error);
    }
    return launched;
}
