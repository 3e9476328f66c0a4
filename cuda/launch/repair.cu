#include "launch/repair.cuh"

#include <stdio.h>

#include "launch/edges.cuh"

namespace {

/* A tile with holes takes up to this many steps for each step of its halo. With longer tiles, a few blocks
 * would get all the work of a few holes. */
constexpr int STEPS_PER_HALO_STEP = 16;

struct FirstLaunch : Launch {
    Convolution plain;
};

/* A finisher here can store any type, so the shortcut is that of a stage which stores its sums. But rounded
 * whole sums would give other floats than the ending does. */
bool find_shortcut(Stage stage, Shortcut &shortcut) {
    const ImageFormat out = stage.out;
    const bool is_whole = !sample_is_float(stage.ending.sum_type);
    stage.out.type = stage.ending.sum_type;
    const bool found = stage_shortcut(&stage, &shortcut);
    shortcut.plain.out = is_whole ? out : stage.out;
    return found && (is_whole ? stage.exact || !sample_is_float(out.type) : out.type != IMGCONV_I64);
}

/* The task of the plain filter. It points to `plain`. */
Task plain_task(Task task, const Shortcut &shortcut, Convolution &plain) {
    plain = *task.convolution;
    plain.has_dense = false;
    plain.down = shortcut.plain;
    task.convolution = &plain;
    task.pass = &plain.down;
    task.ending = END_PLAIN;
    return task;
}

double plain_cost(const Task &task, const GpuAlgorithm &algorithm, const Shortcut &shortcut) {
    Convolution plain;
    return algorithm.scopes & BOTH_PASSES ? algorithm.cost(plain_task(task, shortcut, plain)) : INFINITY;
}

/* Gives `launch` a first launch for the same task, which is yet to be prepared. */
FirstLaunch *add_first(Launch &launch, Error *error) {
    auto *first = (FirstLaunch *)allocate_zeroed(1, sizeof(FirstLaunch), error);
    if (first) {
        (Task &)*first = launch;
    }
    launch.first = first;
    return first;
}

bool prepare_plain(FirstLaunch &launch, const GpuAlgorithm &algorithm, const Shortcut &shortcut,
                   Error *error) {
    (Task &)launch = plain_task(launch, shortcut, launch.plain);
    return algorithm.prepare(launch, error);
}

bool run_and_repair(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    const size_t cell_rows = CEIL_DIV(stacked(stream, out).count, CELL_ROWS),
                 bytes = 1 + cell_rows * launch.as<Geometry>().repair.cells_across;
    uint8_t *cells = stream_memory(stream, SLOT_WORK_B, bytes, error);
    const int tile_rows =
        choose_tile_rows(launch, stream, out, STEPS_PER_HALO_STEP * MAX(launch.ring_slots - 1, 1));
    return cells &&
           (stream->is_dry_run ||
            cuda_ok(cudaMemsetAsync(cells, 0, bytes, stream->handle), "clear memory", error)) &&
           launch.first->run(*launch.first, stream, in, out, error) &&
           queue_tiles(launch, stream, in, out, tile_rows, error);
}

/* An average of integers could equal a mark that is neither their lowest nor their highest value. Only the
 * masked kernel keeps results off the mark, so it then takes every tile. It does so for doubles too, in which
 * no launch looks for holes. */
bool prepare_masked(Launch &launch, const GpuAlgorithm &algorithm, const Shortcut &shortcut, Error *error) {
    const Stage &stage = *launch.stage;
    const SampleType type = staged_type(launch, launch.convolution->across);
    const double mark = stage.ending.missing.in;
    launch.persistent = true;
    if (!algorithm.prepare(launch, error)) {
        return false;
    }
    const bool is_at_end = mark == (double)format_low(&stage.in) || mark == (double)format_high(&stage.in);
    if (!(sample_is_float(type) ? type == IMGCONV_F32 : is_at_end) ||
        !isfinite(plain_cost(launch, algorithm, shortcut))) {
        return true;
    }
    FirstLaunch *first = add_first(launch, error);
    if (!first || !prepare_plain(*first, algorithm, shortcut, error)) {
        return false;
    }
    Repair &repair = launch.as<Geometry>().repair;
    repair.has_cells = true;
    repair.sample_bytes = (int)sample_size(type);
    repair.cells_across = (int)CEIL_DIV(row_samples(&stage.out), CELL_SAMPLES);
    repair.mark = sample_is_float(type) ? 0 : in_each_sample(type, mark);
    repair.low = (float)shortcut.low;
    repair.high = (float)shortcut.high;
    first->as<Geometry>().repair = repair;
    first->as<Geometry>().repair.looks_for_holes = true;
    launch.run = run_and_repair;
    return true;
}

} // namespace

/* An image that may have holes is taken to have them in every tile. The masked kernels count valid samples.
 * Where the plan counts holes instead, that gives the same weight only if no sum is rounded. */
double average_cost(const Task &task, const GpuAlgorithm &algorithm) {
    const Stage &stage = *task.stage;
    Shortcut shortcut;
    if (!find_shortcut(stage, shortcut)) {
        return INFINITY;
    }
    const double edges = stage.window.border == BORDER_ZERO ? edges_cost(task) : 0;
    if (!stage.ending.missing.is_marked) {
        return plain_cost(task, algorithm, shortcut) + edges;
    }
    const bool suits =
        algorithm.scopes & WHOLE_STAGE && (stage.ending.mask.counting == COUNTS_VALID || stage.exact);
    return suits ? algorithm.cost(task) + edges : INFINITY;
}

bool prepare_average(Launch &launch, const GpuAlgorithm &algorithm, Error *error) {
    const Stage &stage = *launch.stage;
    Shortcut shortcut;
    find_shortcut(stage, shortcut);
    if (stage.window.border != BORDER_ZERO) {
        return prepare_masked(launch, algorithm, shortcut, error);
    }
    FirstLaunch *first = add_first(launch, error);
    if (!first || !(stage.ending.missing.is_marked ? prepare_masked(*first, algorithm, shortcut, error)
                                                   : prepare_plain(*first, algorithm, shortcut, error))) {
        return false;
    }
    snprintf(launch.name, sizeof launch.name, "%.76s, and the edges", first->name);
    return prepare_edges(launch, error);
}
