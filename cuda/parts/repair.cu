#include "parts/repair.cuh"

#include <stdlib.h>

namespace {

/* A tile's steps for each that its halo takes. Where only the edges need repair, short tiles spread them over
 * more blocks. */
constexpr int STEPS_PER_HALO_STEP = 12, STEPS_AT_EDGES = 2;

struct PlainLaunch : Launch {
    Convolution shortened;
};

Shortcut take_shortcut(const Stage &stage, Convolution &shortened) {
    Shortcut shortcut = {};
    stage_shortcut(&stage, &shortcut);
    shortened = stage.convolutions[0];
    shortened.has_dense = false;
    shortened.down = shortcut.plain;
    return shortcut;
}

Task plain_task(Task task, const Convolution &shortened) {
    task.convolution = &shortened;
    task.pass = &shortened.down;
    return task;
}

bool run(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const auto &geometry = launch.as<Geometry>();
    if (geometry.watch.has_cells) {
        const size_t bytes =
            1 + (size_t)geometry.watch.cells_across * CEIL_DIV(stacked(stream, out).count, CELL_ROWS);
        uint8_t *cells = stream_memory(stream, SLOT_WORK_B, bytes, error);
        if (!cells || (!stream->rehearsing &&
                       !cuda_ok(cudaMemsetAsync(cells, 0, bytes, stream->handle), "clear memory", error))) {
            return false;
        }
    }
    const int all_steps =
        CEIL_DIV(out.count, MAX(launch.step_rows, 1)) * geometry.tiles_across * stream->stack.images;
    const int steps =
        MIN((geometry.watch.has_cells ? STEPS_PER_HALO_STEP : STEPS_AT_EDGES) * MAX(launch.ring_slots - 1, 1),
            CEIL_DIV(all_steps, launch.resident_blocks));
    return launch.plain->run(*launch.plain, stream, in, out, error) &&
           queue_tiles(launch, stream, in, out,
                       launch.step_rows ? steps * launch.step_rows : geometry.tile_rows, error);
}

void release(const Launch &launch) {
    if (launch.plain->weights) {
        device_free(*launch.device, launch.is_for_guest, launch.plain->weights);
    }
    free(launch.plain);
}

int common_factor(int a, int b) {
    return b ? common_factor(b, a % b) : a;
}

} // namespace

bool takes_plain_part(const Task &task, const GpuAlgorithm &plain) {
    Convolution shortened;
    take_shortcut(*task.stage, shortened);
    return isfinite(plain.cost(plain_task(task, shortened)));
}

bool launch_after_plain(Launch &launch, const GpuAlgorithm &plain, Error *error) {
    auto *first = (PlainLaunch *)allocate_zeroed(1, sizeof(PlainLaunch), error);
    if (!first) {
        return false;
    }
    launch.plain = first;
    launch.release = release;
    launch.run = run;
    launch.persistent = true;
    auto &geometry = launch.as<Geometry>();
    /* Else a few blocks would get all the tiles at the sides. */
    while (common_factor(launch.resident_blocks, geometry.tiles_across) > 1) {
        launch.resident_blocks--;
    }
    const Stage &stage = *launch.stage;
    const Shortcut shortcut = take_shortcut(stage, first->shortened);
    (Task &)*first = plain_task(launch, first->shortened);
    if (!plain.prepare(*first, error)) {
        return false;
    }
    const Missing &missing = stage.after.missing;
    const auto size = (int)sample_size(stage.in.type);
    const unsigned mark = size > 2 ? 0 : (unsigned)missing.in * (size == 1 ? 0x01010101 : 0x00010001);
    geometry.watch = {missing.is_marked,
                      false,
                      size,
                      (int)CEIL_DIV(row_samples(&stage.out), CELL_SAMPLES),
                      mark,
                      (float)shortcut.low,
                      (float)shortcut.high,
                      nullptr,
                      0};
    first->as<Geometry>().watch = geometry.watch;
    first->as<Geometry>().watch.looks = missing.is_marked;
    return true;
}
