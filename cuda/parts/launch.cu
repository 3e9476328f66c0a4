#include "parts/launch.cuh"

#include <stdlib.h>

Geometry make_geometry(const Pass &across, const Pass &down) {
    Geometry geometry = {};
    geometry.in_width = across.in.width;
    geometry.in_height = across.in.height;
    geometry.pixel_bytes = across.in.channels * (int)sample_size(across.in.type);
    geometry.in_row_bytes = (int)row_bytes(&across.in);
    geometry.out_samples = (int)row_samples(&down.out);
    geometry.out_sample_bytes = (int)sample_size(down.out.type);
    geometry.border = across.border;
    geometry.width = across.width;
    geometry.height = down.height;
    geometry.dilation = across.dilation;
    geometry.top = down.top;
    geometry.left_bytes = across.left * geometry.pixel_bytes;
    geometry.tap_bytes = across.dilation * geometry.pixel_bytes;
    geometry.staging.margin_bytes = ROUND_UP(geometry.left_bytes, 16);
    geometry.staging.whole_end = geometry.in_row_bytes / 16 * 16;
    geometry.staging.reach_end =
        (down.out.width - across.left + (across.width - 1) * across.dilation) * geometry.pixel_bytes;
    geometry.staging.margin_stride =
        geometry.staging.margin_bytes +
        ROUND_UP(MAX(geometry.staging.reach_end - geometry.staging.whole_end, 0), 16);
    geometry.finisher = make_finisher(down);
    return geometry;
}

bool geometry_keep_alpha(Geometry &geometry, int x, int y) {
    const int channels = geometry.pixel_bytes;
    if ((channels != 2 && channels != 4) || x * channels % 4 != 0 || geometry.out_samples % 4 != 0) {
        return false;
    }
    geometry.kept_mask = channels == 4 ? 0xff000000 : 0xff00ff00;
    geometry.kept_x = x * channels;
    geometry.kept_y = y;
    return true;
}

void launch_fold_alpha(Launch &launch) {
    const Convolution &convolution = *launch.convolution;
    const Ending &ending = launch.stage->ending;
    /* A first pass is too early. A second never gets here by itself, since its samples are wider than the
     * bytes that these kernels take. */
    const bool is_whole_convolution = launch.pass != split_pass(&convolution, 0);
    launch.keeps_alpha = ending.kind == END_PLAIN && ending.keep_alpha && is_whole_convolution &&
                         geometry_keep_alpha(launch.as<Geometry>(), ending.source_x, ending.source_y);
}

/* Each tile pays for its halo, and the last wave of blocks should be a full one. */
int walking_tile_rows(const Launch &launch, const GpuStream *stream, const Rows &out, int most_steps) {
    const auto &geometry = launch.as<Geometry>();
    const int steps = CEIL_DIV(CEIL_DIV(out.count, geometry.dilation), launch.step_rows);
    int best_length = 1;
    int64_t least = INT64_MAX;
    for (int length = 1; length <= MIN(steps, most_steps); length++) {
        const int64_t blocks = (int64_t)geometry.tiles_across * CEIL_DIV(steps, length) * geometry.dilation *
                               stream->stack.images;
        const int64_t cost = CEIL_DIV(blocks, launch.resident_blocks) * (2 * length + launch.ring_slots);
        best_length = cost < least ? length : best_length;
        least = MIN(least, cost);
    }
    return best_length * launch.step_rows;
}

static bool run_segments(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out,
                         Error *error) {
    constexpr int MOST_STEPS = 48;
    return queue_tiles(launch, stream, in, out, walking_tile_rows(launch, stream, out, MOST_STEPS), error);
}

void launch_walk_down(Launch &launch, int step_rows, int slots) {
    launch.run = run_segments;
    launch.step_rows = step_rows;
    launch.ring_slots = slots;
}

static bool run_tiles(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out,
                      Error *error) {
    return queue_tiles(launch, stream, in, out, launch.as<Geometry>().tile_rows, error);
}

bool launch_use_kernel(Launch &launch, const void *kernel, dim3 block, size_t shared_bytes, Error *error) {
    auto &geometry = launch.as<Geometry>();
    launch.run = run_tiles;
    launch.takes_stacks = true;
    launch.kernel = kernel;
    launch.block = block;
    launch.shared_bytes = shared_bytes;
    geometry.tiles_across =
        CEIL_DIV(launch.pass->out.width * geometry.pixel_bytes, MAX(geometry.tile_bytes, 1));
    int per_multiprocessor = 0;
    const bool loaded = load_with_shared_memory(kernel, *launch.device, error) &&
                        cuda_ok(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                                    &per_multiprocessor, kernel, (int)(block.x * block.y), shared_bytes),
                                "load a kernel", error);
    launch.resident_blocks = MAX(per_multiprocessor, 1) * launch.device->multiprocessors;
    return loaded;
}

bool launch_place(Launch &launch, void *table, size_t bytes, void *constant, Error *error) {
    if (!table || bytes > CONSTANT_WEIGHT_BYTES) {
        return launch_upload(launch, table, bytes, error);
    }
    memcpy(constant, table, bytes);
    free(table);
    return true;
}
