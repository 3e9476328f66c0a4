#include "launch/geometry.cuh"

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
    geometry.widener = make_widener(across.in.type, across.in.type);
    geometry.finisher = make_finisher(down);
    return geometry;
}

Geometry make_geometry(const Task &task, Pass across, const Pass &down, SampleType staged) {
    const Stage &stage = *task.stage;
    const SampleType stored = stored_type(task, across);
    across.in.type = staged;
    Geometry geometry = make_geometry(across, down);
    geometry.widener = make_widener(stored, staged);
    if (task.is_whole_stage) {
        geometry.out_sample_bytes = (int)sample_size(stage.out.type);
        finisher_set_output(geometry.finisher, stage.out);
    }
    if (task.is_whole_stage && task.ending == END_PLAIN && stage.ending.kind == END_CONVERT) {
        finisher_set_conversion(geometry.finisher, stage.ending.conversion);
    }
    return geometry;
}

bool geometry_keep_alpha(Geometry &geometry, const Ending &ending) {
    const int channels = geometry.pixel_bytes;
    if ((channels != 2 && channels != 4) || ending.source_x * channels % 4 != 0 ||
        geometry.out_samples % 4 != 0) {
        return false;
    }
    geometry.kept_mask = channels == 4 ? 0xff000000 : 0xff00ff00;
    geometry.kept_x = ending.source_x * channels;
    geometry.kept_y = ending.source_y;
    return true;
}

/* The first of two passes must not copy alpha. The second never gets here, since its samples are wider than
 * the bytes that these kernels take. */
void launch_keep_alpha(Launch &launch) {
    const Ending &ending = launch.stage->ending;
    launch.keeps_alpha = ending.kind == END_PLAIN && ending.keep_alpha && ending.out.type == IMGCONV_U8 &&
                         launch.pass != split_pass(launch.convolution, 0) &&
                         geometry_keep_alpha(launch.as<Geometry>(), ending);
}

int fit_tile_bytes(const Geometry &geometry, const Pass &pass, int widest, int narrowest) {
    while (widest > narrowest && widest / 2 >= pass.out.width * geometry.pixel_bytes) {
        widest /= 2;
    }
    return widest;
}

/* Each tile pays for its halo, and the last wave of blocks should be a full one. */
int choose_tile_rows(const Launch &launch, const GpuStream *stream, const Rows &out, int most_steps) {
    const auto &geometry = launch.as<Geometry>();
    if (launch.step_rows == 0) {
        return geometry.tile_rows;
    }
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
