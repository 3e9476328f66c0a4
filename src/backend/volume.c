/* A deep stage runs as steps, each of which is a plain stage of one convolution. One step convolves each
 * plane. The next is a pass down over an image whose rows are those planes, or strips of them. Where a
 * convolution has several parts, a third such step adds them. The stage's ending then takes plane after
 * plane. A GPU has one kernel for the commonest deep stages, which then need no steps. */
#include "backend/volume.h"

#include <stdlib.h>

/* On the CPU, the strips under the taps of a pass in depth hold about this many samples, and so stay in the
 * cache. A GPU takes the longest strips that it can. */
enum { CPU_WINDOW_SAMPLES = 32768, SHORTEST_STRIP = 1024 };

enum { GPU_SLAB_BYTES = 1 << 30 };

/* Planes that lie a power of two apart would all compete for the same places in a CPU's cache. */
enum { CACHE_LINE = 64, PLANE_GAP = 5 * CACHE_LINE };

typedef struct {
    Stage stage;
    void *prepared;
} Step;

/* A pass in depth is prepared for strips of several rows, and for the single rows that those leave. On a GPU,
 * the pass that adds parts also takes several whole planes as one strip. */
enum { STRIP_SIZES = 3, MOST_STRIP_PLANES = 16 };

typedef struct {
    int rows[STRIP_SIZES]; /* of each size, the least first; 0 for one that is not prepared */
    Step steps[STRIP_SIZES];
} Column;

typedef struct {
    Step plane;
    Column deep;
} PartSteps;

typedef struct {
    void *whole; /* what the engine made of the stage itself, if it needs no steps */
    struct {
        int count;
        PartSteps *parts;
        Column total;
    } convolutions[MOST_CONVOLUTIONS];
} DeepStage;

/* All slabs of one width have rows of this many pixels, whatever their type, so that a strip of one lies over
 * a strip of another. A GPU needs the rows aligned. */
static int padded_width(const Program *program, const ImageFormat *format) {
    return program->engine->on_gpu && row_samples(format) % 16 ? ROUND_UP(format->width, 16) : format->width;
}

size_t volume_row_stride(const Program *program, const ImageFormat *format) {
    return (size_t)padded_width(program, format) * pixel_size(format);
}

/* Whether the stage's one convolution writes the output itself. */
static bool needs_no_sums(const Stage *stage) {
    return stage->ending.kind == END_PLAIN || stage->ending.kind == END_CONVERT;
}

/* ---- Preparing ---- */

/* `share` says how often the step runs for one row of the result, which the estimate of the time needs. */
static bool prepare_step(Program *program, Step *step, const Convolution *convolution, double share,
                         Error *error) {
    Stage *stage = &step->stage;
    stage->convolution_count = 1;
    stage->convolutions[0] = *convolution;
    stage->alpha = ALPHA_INDEPENDENT;
    stage->out = stage->ending.kind == END_PLAIN ? last_pass(convolution)->out : stage->out;
    stage->ending.source = stage->in;
    stage->ending.out = stage->out;
    const double before = program->info.ms_per_row;
    const bool prepared = program->engine->prepare(program, stage, &step->prepared, error);
    program->info.ms_per_row = before + share * (program->info.ms_per_row - before);
    return prepared;
}

/* The image of a pass in depth has `heights` rows before and after it. The stage's last pass takes its
 * conversion. */
static bool prepare_column(Program *program, const Stage *whole, const Pass *pass, const int heights[2],
                           const int strip_rows[STRIP_SIZES], Column *column, Error *error) {
    const int efficient_band_rows = program->info.efficient_band_rows;
    bool prepared = true;
    for (int size = 0; prepared && size < STRIP_SIZES; size++) {
        if (size > 0 && strip_rows[size] <= strip_rows[size - 1]) {
            continue;
        }
        column->rows[size] = strip_rows[size];
        Step *step = &column->steps[size];
        Convolution convolution = {.has_dense = true, .dense = *pass};
        ImageFormat *in = &convolution.dense.in, *out = &convolution.dense.out;
        in->width = out->width = size ? strip_rows[size] * padded_width(program, in) : in->width;
        in->height = heights[0];
        out->height = heights[1];
        Stage *stage = &step->stage;
        *stage = (Stage){whole->filter, *in, *out, pass_window(pass), .exact = whole->exact};
        if (whole->ending.kind == END_CONVERT && pass == last_pass(whole->convolutions)) {
            stage->ending = whole->ending;
            stage->out.type = whole->out.type;
            stage->out.maxval = whole->out.maxval;
            stage->ending.conversion.from = *out;
            stage->ending.conversion.to = stage->out;
        }
        prepared = prepare_step(program, step, &convolution, size == 0, error);
    }
    program->info.efficient_band_rows = efficient_band_rows; /* these rows are planes, and make no band */
    return prepared;
}

bool volume_prepare(Program *program, const Stage *stage, void **prepared, Error *error) {
    DeepStage *deep = *prepared = allocate_zeroed(1, sizeof *deep, error);
    if (!deep) {
        return false;
    }
    if (program->engine->set_planes) {
        const bool is_taken = program->engine->prepare(program, stage, &deep->whole, error);
        if (is_taken || !program->info.declined) {
            return is_taken;
        }
    }
    const size_t samples = (size_t)padded_width(program, &stage->out) * (size_t)stage->out.channels;
    const size_t longest = program->engine->on_gpu
                               ? MAX_SIDE
                               : (size_t)MAX(CPU_WINDOW_SAMPLES / stage->depth.window.height, SHORTEST_STRIP);
    const int most_rows = (int)MAX(longest / samples, 1);
    const int height = stage->out.height, strip_rows = height / CEIL_DIV(height, most_rows);
    const int planes = program->engine->on_gpu ? MIN(most_rows / height, MOST_STRIP_PLANES) : 0;
    bool done = true;
    for (int k = 0; done && k < stage->convolution_count; k++) {
        const Parts *parts = stage->convolutions[k].parts;
        PartSteps *steps = deep->convolutions[k].parts =
            allocate_zeroed((size_t)parts->count, sizeof *steps, error);
        deep->convolutions[k].count = steps ? parts->count : 0;
        done = steps &&
               (parts->count == 1 ||
                prepare_column(program, stage, &parts->total, (int[]){parts->count, parts->count},
                               (int[]){1, strip_rows, planes * height}, &deep->convolutions[k].total, error));
        for (int i = 0; done && i < parts->count; i++) {
            const struct Part *part = &parts->list[i];
            steps[i].plane.stage =
                (Stage){stage->filter,           stage->in,
                        .window = stage->window, .load = sums_mask(stage, k) ? stage->mask_load : stage->load,
                        .exact = stage->exact,   .depth.in = stage->depth.in};
            done = prepare_step(program, &steps[i].plane, &part->plane, 1, error) &&
                   (!part->deep.height ||
                    prepare_column(program, stage, &part->deep, (int[]){stage->depth.in, stage->depth.out},
                                   (int[]){1, strip_rows, 0}, &steps[i].deep, error));
        }
    }
    return done;
}

static void release_steps(const Program *program, const Column *column, const Step *plane) {
    for (int i = 0; i <= STRIP_SIZES; i++) {
        const Step *step = i < STRIP_SIZES ? &column->steps[i] : plane;
        if (step && step->prepared) {
            program->engine->release(program, step->prepared);
        }
    }
}

void volume_release(const Program *program, void *prepared) {
    DeepStage *deep = prepared;
    for (int k = 0; k < MOST_CONVOLUTIONS; k++) {
        PartSteps *parts = deep->convolutions[k].parts;
        for (int i = 0; i < deep->convolutions[k].count; i++) {
            release_steps(program, &parts[i].deep, &parts[i].plane);
        }
        release_steps(program, &deep->convolutions[k].total, NULL);
        free(parts);
    }
    if (deep->whole) {
        program->engine->release(program, deep->whole);
    }
    free(deep);
}

/* ---- Running ---- */

/* Returns how many of `count` planes the engine's next calls take together. */
static int stack_planes(const Program *program, Workspace *workspace, int count) {
    if (!program->engine->set_stack) {
        return 1;
    }
    const GpuStack stack = {plan_can_stack(program->plan) ? MIN(count, GPU_MOST_STACKED) : 1,
                            program->plan->in.height};
    program->engine->set_stack(workspace->stream, stack);
    return stack.images;
}

bool volume_reserve(const Program *program, Workspace *workspace, Slot slot, const ImageFormat *format,
                    Slab *slab, Error *error) {
    const size_t stride = slab->rows.stride = volume_row_stride(program, format),
                 plane = program->engine->on_gpu
                             ? stride * (size_t)program->plan->in.height
                             : ROUND_UP(stride * (size_t)slab->rows.count, CACHE_LINE) + PLANE_GAP;
    Rows all = {.count = 1};
    stack_planes(program, workspace, 1);
    const bool reserved = program->engine->reserve(
        workspace, slot, size_product(plane, (size_t)slab->planes.count), &all, error);
    slab->rows.data = all.data;
    slab->planes.stride = (ptrdiff_t)plane;
    return reserved;
}

static bool reserve(const StageRun *run, Slot slot, const ImageFormat *format, Slab *slab) {
    return volume_reserve(run->program, run->workspace, slot, format, slab, run->error);
}

static StageRun run_of(const StageRun *run, const Step *step) {
    return (StageRun){run->program, run->workspace, &step->stage, step->prepared, false, run->error};
}

/* Runs a stage of images on `count` planes, from plane `from` of the input to plane `to` of the output. */
static bool run_planes(StageRun run, const Slab *in, int from, const Slab *out, int to, int count) {
    bool done = true;
    for (int z = 0, taken; done && z < count; z += taken) {
        const Rows source = slab_plane(in, from + z), target = slab_plane(out, to + z);
        taken = stack_planes(run.program, run.workspace, count - z);
        done = run_one_stage(&run, &source, &target);
    }
    return done;
}

/* Runs a pass in depth over the rows of `out`, which `in` holds too. */
static bool run_column(const StageRun *run, const Column *column, const Slab *in, const Slab *out) {
    const bool has_strips = out->rows.stride == volume_row_stride(run->program, &column->steps->stage.out);
    if (run->program->engine->on_gpu && MAX(in->planes.stride, out->planes.stride) > INT32_MAX) {
        return FAIL_UNAVAILABLE(run->error, "it handles planes of up to 2 GB");
    }
    stack_planes(run->program, run->workspace, 1);
    bool done = true;
    for (int y = 0, taken; done && y < out->rows.count; y += taken) {
        int size = has_strips ? STRIP_SIZES - 1 : 0;
        while (column->rows[size] == 0 || column->rows[size] > out->rows.count - y) {
            size--;
        }
        taken = column->rows[size];
        const StageRun step = run_of(run, &column->steps[size]);
        const Rows source = {in->rows.data + (size_t)y * in->rows.stride, (size_t)in->planes.stride,
                             in->planes.first, in->planes.count},
                   target = {out->rows.data + (size_t)y * out->rows.stride, (size_t)out->planes.stride,
                             out->planes.first, out->planes.count};
        done = run_one_stage(&step, &source, &target);
    }
    return done;
}

/* The input plane under a tap in depth, for output plane z; -1 beyond a zero border. */
static int plane_under(const Depth *depth, int z, int tap) {
    return border_index(z - depth->window.top + tap * depth->window.dilation, depth->in,
                        depth->window.border);
}

/* A plane of a kernel leaves out the output planes for which it lies beyond a zero border. */
static bool run_part(const StageRun *run, const PartSteps *part, int index, const Slab *in, const Slab *out) {
    const Depth *depth = &run->stage->depth;
    const StageRun plane = run_of(run, &part->plane);
    if (part->deep.rows[0]) {
        Slab sums = {out->rows, depth_input_planes(depth, out->planes)};
        return reserve(run, SLOT_PLANES, &plane.stage->out, &sums) &&
               run_planes(plane, in, sums.planes.first, &sums, sums.planes.first, sums.planes.count) &&
               run_column(run, &part->deep, &sums, out);
    }
    bool done = true;
    for (int z = out->planes.first, end = z + out->planes.count, count; done && z < end; z += count) {
        const int from = plane_under(depth, z, index);
        for (count = 1;
             from >= 0 && z + count < end && plane_under(depth, z + count, index) == from + count;) {
            count++;
        }
        done = from < 0 || run_planes(plane, in, from, out, z, count);
    }
    return done;
}

/* The parts of plane z that do not lie beyond a zero border. */
static Planes parts_within(const Depth *depth, int z) {
    int low = 0, high = depth->window.height;
    while (plane_under(depth, z, low) < 0) {
        low++;
    }
    while (plane_under(depth, z, high - 1) < 0) {
        high--;
    }
    return (Planes){.first = low, .count = high - low};
}

/* Adds the parts of some planes. `first` holds the first part of each, and the others follow it. Planes that
 * have the same parts and no gap between them are taken together, as one tall plane. */
static bool add_parts(const StageRun *run, const Column *total, bool is_kernel, const Slab *first,
                      const Slab *out) {
    const int count = total->steps->stage.window.height, end = first->planes.first + first->planes.count;
    const ptrdiff_t stride = first->planes.stride * first->planes.count;
    const bool has_no_gaps = first->planes.stride == (ptrdiff_t)first->rows.stride * first->rows.count &&
                             out->planes.stride == (ptrdiff_t)out->rows.stride * out->rows.count;
    bool done = true;
    for (int z = first->planes.first, taken; done && z < end; z += taken) {
        const Planes own = is_kernel ? parts_within(&run->stage->depth, z) : (Planes){.count = count};
        for (taken = 1; has_no_gaps && own.count == count && z + taken < end && taken < MOST_STRIP_PLANES &&
                        (!is_kernel || parts_within(&run->stage->depth, z + taken).count == count);) {
            taken++;
        }
        const int skipped = count - own.count;
        Slab parts = {slab_plane(first, z), {stride, skipped, own.count}},
             sums = {slab_plane(out, z), {out->planes.stride, skipped, 1}};
        parts.rows.data += own.first * stride;
        sums.rows.count *= taken;
        done = run_column(run, total, &parts, &sums);
    }
    return done;
}

/* The parts of a kernel are made for a few planes at a time, so that they take no more room than one part
 * would. */
static bool run_convolution(const StageRun *run, int k, const Slab *in, const Slab *out) {
    const DeepStage *deep = run->prepared;
    const PartSteps *parts = deep->convolutions[k].parts;
    const Column *total = &deep->convolutions[k].total;
    const int count = deep->convolutions[k].count, end = out->planes.first + out->planes.count;
    if (count == 1) {
        return run_part(run, parts, 0, in, out);
    }
    const bool is_kernel = !parts->deep.rows[0];
    const int at_once = !is_kernel                     ? out->planes.count
                        : run->program->engine->on_gpu ? CEIL_DIV(out->planes.count, count)
                                                       : 1;
    bool done = true;
    for (int z = out->planes.first; done && z < end; z += at_once) {
        Slab first = {out->rows, {.first = z, .count = count * MIN(at_once, end - z)}};
        done = reserve(run, SLOT_PARTS, &total->steps->stage.in, &first);
        first.planes.count /= count;
        for (int i = 0; done && i < count; i++) {
            Slab own = first;
            own.rows.data += (ptrdiff_t)i * first.planes.count * first.planes.stride;
            done = run_part(run, &parts[i], i, in, &own);
        }
        done = done && add_parts(run, total, is_kernel, &first, out);
    }
    return done;
}

static bool run_deep_stage(const StageRun *run, const Slab *in, const Slab *out) {
    const Stage *stage = run->stage;
    StageRun whole = *run;
    if ((whole.prepared = ((const DeepStage *)run->prepared)->whole)) {
        run->program->engine->set_planes(run->workspace->stream, in->planes, out->planes);
        return run_one_stage(&whole, &in->rows, &out->rows);
    }
    Slab sums[MOST_CONVOLUTIONS] = {0};
    bool done = true;
    for (int k = 0; done && k < stage->convolution_count; k++) {
        sums[k] = *out;
        done = (needs_no_sums(stage) ||
                reserve(run, SLOT_SUMS + k, &last_pass(&stage->convolutions[k])->out, &sums[k])) &&
               run_convolution(run, k, in, &sums[k]);
    }
    const int end =
        needs_no_sums(stage) && !stage->ending.keep_alpha ? 0 : out->planes.first + out->planes.count;
    for (int z = out->planes.first, taken; done && z < end; z += taken) {
        const Rows source = slab_plane(in, z + stage->depth.source), target = slab_plane(out, z);
        Rows rows[MOST_CONVOLUTIONS];
        for (int k = 0; k < stage->convolution_count; k++) {
            rows[k] = slab_plane(&sums[k], z);
        }
        taken = stack_planes(run->program, run->workspace, end - z);
        done = run->program->engine->end(run, &source, rows, &target);
    }
    return done;
}

bool volume_run_stage(const StageRun *run, const Slab *in, const Slab *out) {
    const Planes planes = out->planes;
    return stage_is_deep(run->stage) ? run_deep_stage(run, in, out)
                                     : run_planes(*run, in, planes.first, out, planes.first, planes.count);
}

size_t volume_row_bytes(const Plan *plan) {
    size_t between = 0, sums = 0;
    for (int i = 0; i < plan->count; i++) {
        const Stage *stage = &plan->stages[i];
        between = i > 0 ? MAX(between, MIN(i, 2) * row_bytes(&stage->in)) : 0;
        size_t own = 0, planes = 0;
        for (int k = 0; stage_is_deep(stage) && k < stage->convolution_count; k++) {
            const Parts *parts = stage->convolutions[k].parts;
            const size_t of_part = row_bytes(&last_pass(&parts->list->plane)->out);
            planes = MAX(planes, of_part + (parts->count > 1 && parts->list->deep.height
                                                ? (size_t)parts->count * row_bytes(&parts->total.in)
                                                : 0));
            own += needs_no_sums(stage) ? 0 : row_bytes(&parts->last->out);
        }
        sums = MAX(sums, own + planes);
    }
    return between + sums;
}

/* A slab has at least as many planes as its halo, or most of its work would be done again by the next. */
int volume_gpu_planes(const Plan *plan) {
    const int halo =
        plan_input_planes(plan, 0, (Planes){.first = plan->out_planes / 2, .count = 1}).count - 1;
    const size_t fitting = GPU_SLAB_BYTES / size_product(MAX(volume_row_bytes(plan), row_bytes(&plan->in)),
                                                         (size_t)plan->in.height);
    const int most = MAX((int)MIN(fitting, GPU_MOST_STACKED) - halo, MAX(halo + 1, 1));
    return CEIL_DIV(plan->out_planes, CEIL_DIV(plan->out_planes, most));
}
