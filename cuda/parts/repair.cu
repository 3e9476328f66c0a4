#include "parts/repair.cuh"

#include <stdlib.h>

namespace {

/* A tile's steps for each that its halo takes. Longer tiles would leave a few holes to a few blocks. */
constexpr int STEPS_PER_HALO_STEP = 16;

struct InnerLaunch : Launch {
    Convolution plain;
};

Task inner_task(Task task, const GpuAlgorithm &inner, Convolution &plain) {
    task.lacks_frame = true;
    if (Shortcut shortcut; inner.scope == BOTH_PASSES && stage_shortcut(task.stage, &shortcut)) {
        plain = task.stage->convolutions[0];
        plain.has_dense = false;
        plain.down = shortcut.plain;
        task.convolution = &plain;
        task.pass = &plain.down;
    }
    return task;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const auto &geometry = launch.as<Geometry>();
    const size_t bytes =
        1 + (size_t)geometry.watch.cells_across * CEIL_DIV(stacked(stream, out).count, CELL_ROWS);
    uint8_t *cells = stream_memory(stream, SLOT_WORK_B, bytes, error);
    const int tile_rows =
        launch.step_rows
            ? walking_tile_rows(launch, stream, out, STEPS_PER_HALO_STEP * MAX(launch.ring_slots - 1, 1))
            : geometry.tile_rows;
    return cells &&
           (stream->is_dry_run ||
            cuda_ok(cudaMemsetAsync(cells, 0, bytes, stream->handle), "clear memory", error)) &&
           launch.inner->run(*launch.inner, stream, in, out, error) &&
           queue_tiles(launch, stream, in, out, tile_rows, error);
}

void release(const Launch &launch) {
    launch_release(*launch.inner);
    free(launch.inner);
}

} // namespace

double inner_cost(const Task &task, const GpuAlgorithm &inner) {
    Convolution plain;
    return (inner.scope == WHOLE_STAGE) == task.stage->ending.missing.is_marked
               ? inner.cost(inner_task(task, inner, plain))
               : INFINITY;
}

bool launch_add_inner(Launch &launch, const GpuAlgorithm &inner, Error *error) {
    auto *added = (InnerLaunch *)allocate_zeroed(1, sizeof(InnerLaunch), error);
    if (!added) {
        return false;
    }
    launch.inner = added;
    launch.release = release;
    (Task &)*added = inner_task(launch, inner, added->plain);
    return inner.prepare(*added, error);
}

/* These kernels count valid samples. Counting the missing ones instead gives the same weight unless it is
 * rounded. */
bool can_repair(const Task &task, const GpuAlgorithm &plain) {
    const Stage &stage = *task.stage;
    const Missing &missing = stage.ending.missing;
    Shortcut shortcut;
    Convolution convolution;
    return stage_shortcut(&stage, &shortcut) && missing.is_marked &&
           (stage.window.border != BORDER_ZERO || task.lacks_frame) &&
           (stage.ending.mask.counting == COUNTS_VALID || stage.exact) &&
           (sample_is_float(stage.in.type) || missing.in == 0 || missing.in == stage.in.maxval) &&
           isfinite(plain.cost(inner_task(task, plain, convolution)));
}

bool launch_after_plain(Launch &launch, const GpuAlgorithm &plain, Error *error) {
    const Stage &stage = *launch.stage;
    Shortcut shortcut;
    if (!stage_shortcut(&stage, &shortcut) || !launch_add_inner(launch, plain, error)) {
        return false;
    }
    launch.run = run;
    launch.persistent = true;
    const auto size = (int)sample_size(stage.in.type);
    const unsigned mark =
        size > 2 ? 0 : (unsigned)stage.ending.missing.in * (size == 1 ? 0x01010101 : 0x00010001);
    Watch &watch = launch.inner->as<Geometry>().watch;
    watch = launch.as<Geometry>().watch = {true,
                                           false,
                                           size,
                                           (int)CEIL_DIV(row_samples(&stage.out), CELL_SAMPLES),
                                           mark,
                                           (float)shortcut.low,
                                           (float)shortcut.high,
                                           nullptr,
                                           0};
    watch.looks = true;
    return true;
}
