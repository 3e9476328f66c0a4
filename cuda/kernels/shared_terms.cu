/* gpu-shared for stages with real weights that add up two separable terms, or a term and the source, or that
 * average around holes. It is shared_separable.cu with a second ring. */
#include <stdio.h>

#include "parts/repair.cuh"
#include "parts/sliding.cuh"
#include "parts/terms.cuh"

namespace {

struct Arguments : Sliding {
    int rings;
    double source_gain;
    Missing missing;
    bool marks_nan;
    double mark, slack; /* the mark is NaN if no other value is */
};

/* operand(sample, its bytes from the first) gives what is summed. */
template <typename Sample, typename Sum, typename Operand>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const uint8_t *line, int first_weight,
                                            Sum *out, Operand operand) {
    Sum sums[RUN] = {};
    int offset = -arguments.geometry.tap_bytes;
    add_taps(arguments, sums, first_weight, arguments.geometry.width, [&](int) {
        offset += arguments.geometry.tap_bytes;
        return operand((Sum) * (const Sample *)(line + offset), offset);
    });
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        out[r * arguments.step] = sums[r];
    }
}

/* The arguments that each sample meets, in its own precision. */
template <typename Sum>
struct Marks {
    Sum in, out, substitute, slack;
    bool is_marked, marks_nan, stays;

    __device__ explicit Marks(const Arguments &arguments)
        : in((Sum)arguments.mark), out((Sum)arguments.missing.out),
          substitute((Sum)arguments.missing.substitute), slack((Sum)arguments.slack),
          is_marked(arguments.missing.is_marked), marks_nan(arguments.marks_nan),
          stays(!arguments.missing.fills) {
    }

    __device__ bool is_hole(Sum sample) const {
        return (sample == in) | (marks_nan & isnan(sample));
    }
};

/* For a line that starts at byte x of row y. */
template <typename Sample, typename Sum>
__device__ __forceinline__ void average_across(const Arguments &arguments, const Marks<Sum> &marks,
                                               const uint8_t *line, int x, int y, Sum *values, Sum *mask) {
    const Geometry &geometry = arguments.geometry;
    const bool has_edge = geometry.border == BORDER_ZERO;
    const unsigned first = has_edge ? x : 0, inside = !has_edge ? UINT32_MAX
                                                      : (unsigned)y < (unsigned)geometry.in_height
                                                          ? geometry.in_row_bytes
                                                          : 0;
    pass_across<Sample>(arguments, line, 0, values,
                        [&](Sum sample, int) { return marks.is_hole(sample) ? 0 : sample; });
    pass_across<Sample>(arguments, line, 0, mask, [&](Sum sample, int offset) -> Sum {
        return marks.is_hole(sample) | (first + offset >= inside) ? 0 : 1;
    });
}

/* As point_sample defines it, but in the precision of the sums. */
template <typename Sum>
__device__ __forceinline__ Sum mean_of(const Arguments &arguments, const Marks<Sum> &marks, Sum sum,
                                       Sum weight, Sum own) {
    const Sum quotient =
        sizeof(Sum) == sizeof(float) ? (Sum)__fdividef((float)sum, (float)weight) : sum / weight;
    const Sum mean = fabs(weight - 1) <= marks.slack ? sum : quotient;
    const Sum stored =
        sizeof(Sum) > sizeof(float) && arguments.geometry.finisher.type == IMGCONV_F32 ? (float)mean : mean;
    const Sum valid = marks.is_marked & (stored == marks.out) ? marks.substitute : mean;
    return (weight > 0) & !(marks.stays & marks.is_hole(own)) ? valid : marks.is_marked ? marks.out : own;
}

template <typename Sample, typename Sum, bool AVERAGES>
__device__ __forceinline__ void pass_down(const Arguments &arguments, const Marks<Sum> &marks,
                                          const Sum *ring, int ring_length, int group, Column column) {
    const Geometry &geometry = arguments.geometry;
    Sample sources[RUN] = {};
    if (AVERAGES || arguments.source_gain != 0) {
#pragma unroll
        for (int r = 0; r < RUN; r++) {
            const int y = geometry.out.first + column.first + r * geometry.dilation;
            sources[r] = r < column.count
                             ? __ldg((const Sample *)row_at(&geometry.in, y, geometry.in_height) + column.x)
                             : 0;
        }
    }
    const auto same = [](Sum sample) { return sample; };
    Sum sums[RUN] = {}, second[RUN] = {};
    add_taps_down(arguments, sums, geometry.width, ring, group, same);
    if (arguments.rings > 1) {
        add_taps_down(arguments, second, AVERAGES ? geometry.width : 2 * geometry.width + geometry.height,
                      ring + ring_length, group, same);
    }
    const auto source_gain = (Sum)arguments.source_gain;
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = AVERAGES ? mean_of(arguments, marks, sums[r], second[r], (Sum)sources[r])
                           : sums[r] + second[r] + source_gain * (Sum)sources[r];
    }
    store_sums(geometry.finisher, first_output(geometry, column), geometry.dilation * geometry.out.stride,
               column.count, sums);
}

template <typename Sample, typename Sum, bool AVERAGES>
__global__ __launch_bounds__(MOST_WARPS *WARP, sizeof(Sum) == sizeof(float) ? 2 : 1) void shared_terms(
    const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    auto *ring = (Sum *)(shared + 2 * arguments.buffer_bytes);
    const SlidingPlace place(arguments);
    const Marks<Sum> marks(arguments);
    const int lane = (int)threadIdx.x, ring_length = RING_PITCH * STEP_ROWS * arguments.slots,
              start = place.run_start * (int)sizeof(Sample);
    for_own_tiles<AVERAGES>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, STEP_ROWS, arguments.slots, tile.x - geometry.left_bytes - arguments.skip, shared,
            [&](const uint8_t *staged, int slot, [[maybe_unused]] StagedRows which) {
                const uint8_t *line = staged + lane * geometry.staging.pitch + arguments.skip + start;
                Sum *sums = ring + (slot * STEP_ROWS + lane) * RING_PITCH + place.run_start;
                if constexpr (AVERAGES) {
                    average_across<Sample>(arguments, marks, line, tile.x - geometry.left_bytes + start,
                                           which.y + lane * geometry.dilation, sums, sums + ring_length);
                } else {
#pragma unroll 1
                    for (int term = 0; term < arguments.rings; term++) {
                        pass_across<Sample>(arguments, line, term * (geometry.width + geometry.height),
                                            sums + term * ring_length,
                                            [](Sum sample, int) { return sample; });
                    }
                }
            },
            [&](int oldest, int first_row) {
                __syncthreads();
                pass_down<Sample, Sum, AVERAGES>(arguments, marks, ring + place.column, ring_length,
                                                 2 * oldest + place.half,
                                                 place.outputs(geometry, tile, sizeof(Sample), first_row));
            });
    });
}

struct Layout {
    const void *kernel; /* nullptr for a task that this is not made for */
    size_t sum_bytes;
    int warps;
};

template <bool AVERAGES>
Layout kernel_for(const Stage &stage) {
    const size_t taps = (size_t)stage.window.width + (size_t)stage.window.height + 1;
    bool in_floats = stage.out.type == IMGCONV_F32 && fabs(stage.after.finish.real_divisor) > 1e-6;
    for (int i = 0; i < stage.convolution_count; i++) {
        in_floats = in_floats && may_sum_in_floats(stage.convolutions[i].across, taps) &&
                    may_sum_in_floats(stage.convolutions[i].down, 0);
    }
    return in_floats ? Layout{(const void *)shared_terms<float, float, AVERAGES>, sizeof(float), 0}
           : stage.in.type == IMGCONV_U16
               ? Layout{(const void *)shared_terms<uint16_t, double, AVERAGES>, sizeof(double), 0}
               : Layout{};
}

Layout lay_out(const Task &task, Arguments &arguments) {
    const Stage &stage = *task.stage;
    const Pointwise &after = stage.after;
    Shortcut shortcut = {};
    const bool averages = stage_shortcut(&stage, &shortcut) && after.counting == COUNTS_VALID &&
                          takes_plain_part(task, gpu_shared_separable) &&
                          (sample_is_float(stage.in.type) || !after.missing.is_marked ||
                           after.missing.in == 0 || after.missing.in == UINT16_MAX);
    if (after.operation != POINT_SUM || (after.masks && !averages) || after.weights_alpha ||
        !has_plain_splits(stage) || !stage.convolutions->across.real || !sample_is_float(stage.out.type) ||
        stage.in.channels * stage.window.dilation > MOST_WARPS ||
        after.terms * (stage.window.width + stage.window.height) > MOST_TAPS) {
        return {};
    }
    Pass down = stage.convolutions->down;
    down.out = stage.out;
    down.finish = after.finish;
    arguments.geometry = make_stage_geometry(stage, down);
    arguments.rings = stage.convolution_count;
    arguments.source_gain = after.adds_source ? 1 / after.finish.real_divisor : 0;
    arguments.missing = after.missing;
    arguments.mark = after.missing.is_marked ? after.missing.in : NAN;
    arguments.marks_nan = after.missing.is_marked && isnan(after.missing.in);
    arguments.slack = after.slack;
    Layout layout = averages ? kernel_for<true>(stage) : kernel_for<false>(stage);
    layout.warps = lay_out_sliding(arguments, stage.in);
    return layout;
}

double cost(const Task &task) {
    Arguments arguments = {};
    const Layout layout = lay_out(task, arguments);
    return layout.kernel && sliding_bytes(arguments, layout.sum_bytes * arguments.rings) <=
                                task.device->shared_memory_limit
               ? sliding_cost(task, arguments, layout.warps, layout.sum_bytes == sizeof(double),
                              arguments.rings, true)
               : INFINITY;
}

/* Each term fills the stage's window, with zeros if need be. Its weights down take its sign and the divisor.
 */
bool prepare(Launch &launch, Error *error) {
    const Stage &stage = *launch.stage;
    auto &arguments = launch.as<Arguments>();
    const Layout layout = lay_out(launch, arguments);
    for (int i = 0; i < 2 * stage.after.terms; i++) {
        const Convolution &convolution = stage.convolutions[i / 2];
        const bool down = i % 2 == 1;
        const Pass &pass = down ? convolution.down : convolution.across;
        const int first = i / 2 * (stage.window.width + stage.window.height) +
                          (down ? stage.window.width : 0) + first_tap(stage, convolution, down);
        const double factor = down ? sign_of_term(stage.after, i / 2) / stage.after.finish.real_divisor : 1;
        for (size_t tap = 0; tap < pass_weight_count(&pass); tap++) {
            store_real(arguments.doubles, layout.sum_bytes == sizeof(float) ? IMGCONV_F32 : IMGCONV_F64,
                       first + tap, pass.real[tap] * factor);
        }
    }
    snprintf(launch.name, sizeof launch.name, "a shared ring, two fused passes%s, f%zu sums",
             name_of_ending(stage.after.masks ? ENDS_IN_AVERAGE : ENDS_IN_SUM), 8 * layout.sum_bytes);
    return launch_sliding(launch, layout.kernel, layout.warps, layout.sum_bytes * arguments.rings, error) &&
           (!stage.after.masks || launch_after_plain(launch, gpu_shared_separable, error));
}

} // namespace

const GpuAlgorithm gpu_shared_terms = {WHOLE_STAGE, prepare, cost, SLIDING_MERIT};
