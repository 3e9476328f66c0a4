/* Launching kernels that work in tiles. For aligned rows, a small kernel first writes out the columns beside
 * the image, so that a tile on the edge is staged with the same wide copies as any other, whatever the border
 * and the width. */
#include "parts/staging.cuh"

namespace {

constexpr int MARGIN_THREADS = 256, MARGIN_ROWS = 8, EARLY_LAUNCH_CAPABILITY = 90;

/* Up to this many rows of tiles fit a grid, and dividing their number by a reciprocal is exact. */
constexpr int MOST_STACKED_LINES = 32768;

/* A thread fills one column of the margins, which hold samples as they are stored, for MARGIN_ROWS rows. */
template <typename Piece>
__global__ __launch_bounds__(MARGIN_THREADS) void fill_margins(const GRID_CONSTANT Geometry geometry) {
#if __CUDA_ARCH__ >= 900
    cudaTriggerProgrammaticLaunchCompletion();
#endif
    const Staging &staging = geometry.staging;
    const size_t byte = ((size_t)blockIdx.x * MARGIN_THREADS + threadIdx.x) * sizeof(Piece);
    const int shift = geometry.widener.shift, stride = staging.margin_stride >> shift,
              left = staging.margin_bytes >> shift;
    const int column = (int)(byte % stride), first = (int)(byte / stride) * MARGIN_ROWS;
    const int x = column - left + (column < left ? 0 : staging.whole_end >> shift);
    const int source = source_column(geometry, x, geometry.pixel_bytes >> shift);
    const uint8_t *from = geometry.in.data + source;
    Piece pieces[MARGIN_ROWS];
#pragma unroll
    for (int i = 0; i < MARGIN_ROWS; i++) {
        pieces[i] = source >= 0 && first + i < geometry.in.count
                        ? *(const Piece *)(from + (first + i) * geometry.in.stride)
                        : 0;
    }
    store_each<Piece>(staging.margins + (size_t)first * stride + column, stride, geometry.in.count - first,
                      pieces);
}

/* The largest piece that divides a stored pixel. */
int margin_piece_bytes(const Geometry &geometry) {
    const int bytes = geometry.pixel_bytes >> geometry.widener.shift;
    return MIN(bytes & -bytes, 4);
}

const void *margins_kernel(const Geometry &geometry) {
    const int bytes = margin_piece_bytes(geometry);
    return bytes == 1   ? (const void *)fill_margins<uint8_t>
           : bytes == 2 ? (const void *)fill_margins<uint16_t>
                        : (const void *)fill_margins<uint32_t>;
}

bool queue_margins(GpuStream *stream, Geometry &geometry, int images, Error *error) {
    Geometry all = geometry;
    all.in.count += (images - 1) * geometry.stack_rows;
    const auto stride = (size_t)geometry.staging.margin_stride >> geometry.widener.shift;
    const size_t threads = stride / margin_piece_bytes(geometry) * CEIL_DIV(all.in.count, MARGIN_ROWS);
    geometry.staging.margins = all.staging.margins =
        stream_memory(stream, SLOT_WORK_A, stride * all.in.count, error);
    return all.staging.margins &&
           queue_kernel(stream, margins_kernel(geometry), CEIL_DIV(threads, MARGIN_THREADS), MARGIN_THREADS,
                        0, &all, error);
}

int tiles_down(const Geometry &geometry, int rows) {
    return CEIL_DIV(CEIL_DIV(rows, geometry.dilation), geometry.tile_rows);
}

/* `geometry` is the start of the kernel's arguments, and its `in` is that of the first image. */
bool queue_images(const Launch &launch, GpuStream *stream, Geometry &geometry, const Rows &out, int images,
                  const uint8_t *first_output, Error *error) {
    void *argument_list[] = {&geometry};
    const bool has_margins = launch.pitch && geometry.staging.margin_stride && !geometry.unaligned.stages;
    const bool is_unaligned = geometry.unaligned.stages || geometry.unaligned.parks;
    const size_t wave = is_unaligned ? launch.unaligned_blocks : launch.resident_blocks,
                 shared_bytes = is_unaligned ? launch.unaligned_bytes : launch.shared_bytes;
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
            grid = dim3((unsigned)MIN((size_t)grid.x * grid.y, wave), 1, grid.z);
        }
        /* Only code that was compiled for it waits for the margins by itself. */
        const bool starts_early = has_margins && launch.device->code_capability >= EARLY_LAUNCH_CAPABILITY &&
                                  out.count <= most_rows;
        const cudaLaunchConfig_t configuration = {grid,           launch.block, shared_bytes,
                                                  stream->handle, &early,       starts_early};
        launched = cuda_ok(cudaLaunchKernelExC(&configuration, launch.kernel, argument_list),
                           "launch a kernel", error);
    }
    return launched;
}

void share_out_staging(Staging &staging, dim3 block, int copy_bytes) {
    const int threads = (int)(block.x * block.y);
    staging.copy_bytes = copy_bytes;
    staging.lanes = MIN(staging.pitch / copy_bytes, threads);
    staging.groups = threads / staging.lanes;
    staging.lanes_reciprocal = CEIL_DIV(1 << RECIPROCAL_BITS, staging.lanes);
}

/* Counts the blocks of one wave, if each has `shared_bytes`. */
bool count_resident(const Launch &launch, size_t shared_bytes, int &blocks, Error *error) {
    const bool counted =
        cuda_ok(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                    &blocks, launch.kernel, (int)(launch.block.x * launch.block.y), shared_bytes),
                "load a kernel", error);
    blocks = MAX(blocks, 1) * launch.device->multiprocessors;
    return counted;
}

/* On narrow images, margins would be a large part of the work, so their rows count as unaligned too. */
bool stages_unaligned(const Launch &launch, const Geometry &geometry, const Rows &in) {
    constexpr int NARROW_SAMPLES = 64;
    return launch.pitch && (launch.reads == GPU_WORD_ROWS || launch.reads == GPU_ANY_ROWS) &&
           !geometry.repair.looks_for_holes &&
           (!gpu_rows_aligned(&in) || row_samples(&launch.pass->in) <= NARROW_SAMPLES);
}

} // namespace

bool run_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    constexpr int MOST_STEPS = 48;
    return queue_tiles(launch, stream, in, out, choose_tile_rows(launch, stream, out, MOST_STEPS), error);
}

bool launch_use_kernel(Launch &launch, const KernelShape &shape, Error *error) {
    auto &geometry = launch.as<Geometry>();
    (KernelShape &)launch = shape;
    launch.run = run_tiles;
    launch.takes_stacks = true;
    geometry.tiles_across =
        CEIL_DIV(launch.pass->out.width * geometry.pixel_bytes, MAX(geometry.tile_bytes, 1));
    if (shape.pitch) {
        geometry.staging.pitch = shape.pitch;
        share_out_staging(geometry.staging, shape.block, shape.copy_bytes);
    }
    return load_with_shared_memory(shape.kernel, *launch.device, error) &&
           count_resident(launch, shape.shared_bytes, launch.resident_blocks, error) &&
           (!shape.pitch || load_kernel(margins_kernel(geometry), error));
}

bool launch_take_any_rows(Launch &launch, int staged_rows, int parked_rows, Error *error) {
    auto &geometry = launch.as<Geometry>();
    Unaligned &unaligned = geometry.unaligned;
    unaligned.parked = (int)ROUND_UP(launch.shared_bytes, 16);
    if (parked_rows) {
        const int bytes = (int)((int64_t)geometry.tile_bytes * geometry.out_samples /
                                (launch.pass->out.width * geometry.pixel_bytes));
        unaligned.parked_pitch = bytes + 16;
        unaligned.row_mask = (2 << (31 - __builtin_clz(parked_rows - 1))) - 1;
        unaligned.lane_bits = __builtin_ctz(bytes / 16);
    }
    unaligned.row_list = unaligned.parked + parked_rows * unaligned.parked_pitch;
    launch.unaligned_bytes = unaligned.row_list + ROUND_UP(staged_rows, LISTED_ROWS) * sizeof(int);
    if (launch.unaligned_bytes > launch.device->shared_memory_limit) {
        return true;
    }
    launch.reads = staged_rows == 0 || geometry.widener.converts ? GPU_ALIGNED_ROWS
                   : geometry.kept_mask                          ? GPU_WORD_ROWS
                                                                 : GPU_ANY_ROWS;
    launch.writes = parked_rows && geometry.dilation > 1 ? GPU_ALIGNED_ROWS : GPU_ANY_ROWS;
    return count_resident(launch, launch.unaligned_bytes, launch.unaligned_blocks, error);
}

bool queue_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, int tile_rows,
                 Error *error) {
    alignas(16) uint8_t arguments[ARGUMENT_BYTES];
    Geometry &geometry = *(Geometry *)memcpy(arguments, launch.arguments, sizeof arguments);
    const GpuStack stack = stream->stack;
    geometry.tile_rows = tile_rows;
    geometry.stack_rows = stack.rows;
    geometry.family_weights = stream->slots[SLOT_FAMILY].data;
    geometry.images_each = stream->images_each;
    geometry.repair.cells = geometry.repair.has_cells ? stream->slots[SLOT_WORK_B].data + 1 : nullptr;
    geometry.unaligned.parks = geometry.unaligned.parked_pitch && !gpu_rows_aligned(&out);
    geometry.unaligned.stages = stages_unaligned(launch, geometry, in);
    if (geometry.unaligned.stages) {
        share_out_staging(geometry.staging, launch.block, 16);
    }
    const auto image_of = [&](Rows rows, GpuAccess access, const Strides *strides, int image) {
        rows.data += access == GPU_ANY_STRIDES ? image * strides->image : 0;
        return access == GPU_ANY_STRIDES ? rows : rows_of_image(rows, stack, image);
    };
    const int at_once =
        out.count > GRID_ROWS ? 1 : MAX(MOST_STACKED_LINES / tiles_down(geometry, out.count), 1);
    bool launched = true;
    for (int image = 0; launched && image < stack.images; image += at_once) {
        geometry.first_image = stream->first_image + image;
        geometry.in = image_of(in, launch.reads, launch.in_strides, image);
        launched =
            queue_images(launch, stream, geometry, image_of(out, launch.writes, launch.out_strides, image),
                         MIN(at_once, stack.images - image), out.data, error);
    }
    return launched;
}
