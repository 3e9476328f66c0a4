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
    double slack;
};

template <typename Sample, typename Weight, typename Sum, typename Operand>
__device__ __forceinline__ void pass_across(const Arguments &arguments, const uint8_t *line, int first_weight,
                                            Sum *out, Operand operand) {
    Sum sums[RUN] = {};
    add_taps<Weight>(arguments, sums, first_weight, arguments.geometry.width, [&](int) {
        const Sample sample = *(const Sample *)line;
        line += arguments.geometry.tap_bytes;
        return operand((Weight)sample);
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
    bool marks_nan, stays, gives_floats;

    __device__ explicit Marks(const Arguments &arguments)
        : in((Sum)arguments.missing.in), out((Sum)arguments.missing.out),
          substitute((Sum)arguments.missing.substitute), slack((Sum)arguments.slack),
          marks_nan(isnan(arguments.missing.in)), stays(!arguments.missing.fills),
          gives_floats(arguments.geometry.finisher.type == IMGCONV_F32) {
    }

    __device__ bool is_hole(Sum sample) const {
        return marks_nan ? isnan(sample) : sample == in;
    }

    /* As end_sample defines it. */
    __device__ Sum mean(Pair<Sum> sums, Sum own) const {
        const Sum quotient = sizeof(Sum) == sizeof(float)
                                 ? (Sum)__fdividef((float)sums.first, (float)sums.second)
                                 : sums.first / sums.second;
        const Sum mean = fabs(sums.second - 1) <= slack ? sums.first : quotient;
        const Sum valid = (gives_floats ? (float)mean : mean) == out ? substitute : mean;
        return sums.second > 0 && !(stays && is_hole(own)) ? valid : out;
    }
};

template <typename Sample>
__device__ __forceinline__ void load_sources(const Geometry &geometry, Column column,
                                             Sample (&sources)[RUN]) {
    const uint8_t *source = row_at(&geometry.in, geometry.out.first + column.first, geometry.in_height) +
                            column.x * sizeof(Sample);
#pragma unroll
    for (int r = 0; r < RUN; r++, source += geometry.dilation * geometry.in.stride) {
        sources[r] = r < column.count ? __ldg((const Sample *)source) : 0;
    }
}

template <typename Sum>
__device__ __forceinline__ void store_column(const Geometry &geometry, Column column,
                                             const Sum (&results)[RUN]) {
    store_sums(geometry.finisher, first_output(geometry, column), geometry.dilation * geometry.out.stride,
               column.count, results);
}

/* Each lane of the ring holds a sum of the samples and one of their mask. */
template <typename Sample, typename Sum>
__global__ __launch_bounds__(MOST_WARPS *WARP, sizeof(Sum) == sizeof(float) ? 2 : 1) void average(
    const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    auto *ring = (Pair<Sum> *)(shared + 2 * arguments.buffer_bytes);
    const SlidingPlace place(arguments);
    const Marks<Sum> marks(arguments);
    for_own_tiles<true>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, STEP_ROWS, arguments.slots, tile.x - geometry.left_bytes - arguments.skip, shared,
            [&](const uint8_t *staged, int slot, int) {
                pass_across<Sample, Sum>(
                    arguments, place.line(arguments, staged, sizeof(Sample)), 0, ring + place.in_ring(slot),
                    [&](Sum sample) {
                        return marks.is_hole(sample) ? Pair<Sum>{0, 0} : Pair<Sum>{sample, 1};
                    });
            },
            [&](int oldest, int first_row) {
                const Column column = place.outputs(geometry, tile, sizeof(Sample), first_row);
                Sample sources[RUN];
                load_sources(geometry, column, sources);
                __syncthreads();
                Pair<Sum> sums[RUN] = {};
                add_taps_down<Sum>(arguments, sums, geometry.width, ring + place.column,
                                   2 * oldest + place.half, [](Pair<Sum> pair) { return pair; });
                Sum means[RUN];
#pragma unroll
                for (int r = 0; r < RUN; r++) {
                    means[r] = marks.mean(sums[r], sources[r]);
                }
                store_column(geometry, column, means);
            });
    });
}

template <typename Sample, typename Sum>
__global__ __launch_bounds__(MOST_WARPS *WARP, sizeof(Sum) == sizeof(float) ? 2 : 1) void sum_terms(
    const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    auto *ring = (Sum *)(shared + 2 * arguments.buffer_bytes);
    const SlidingPlace place(arguments);
    const int ring_length = RING_PITCH * STEP_ROWS * arguments.slots,
              term_taps = geometry.width + geometry.height;
    const auto same = [](Sum sample) { return sample; };
    for_own_tiles<false>(geometry, [&](const Tile &tile) {
        walk_down(
            geometry, tile, STEP_ROWS, arguments.slots, tile.x - geometry.left_bytes - arguments.skip, shared,
            [&](const uint8_t *staged, int slot, int) {
#pragma unroll 1
                for (int term = 0; term < arguments.rings; term++) {
                    pass_across<Sample, Sum>(arguments, place.line(arguments, staged, sizeof(Sample)),
                                             term * term_taps,
                                             ring + term * ring_length + place.in_ring(slot), same);
                }
            },
            [&](int oldest, int first_row) {
                const Column column = place.outputs(geometry, tile, sizeof(Sample), first_row);
                Sample sources[RUN] = {};
                if (arguments.source_gain != 0) {
                    load_sources(geometry, column, sources);
                }
                __syncthreads();
                Sum totals[RUN] = {};
#pragma unroll 1
                for (int term = 0; term < arguments.rings; term++) {
                    Sum sums[RUN] = {};
                    add_taps_down<Sum>(arguments, sums, term * term_taps + geometry.width,
                                       ring + term * ring_length + place.column, 2 * oldest + place.half,
                                       same);
#pragma unroll
                    for (int r = 0; r < RUN; r++) {
                        totals[r] += fma((Sum)arguments.source_gain, (Sum)sources[r], sums[r]);
                    }
                }
                store_column(geometry, column, totals);
            });
    });
}

struct Layout {
    const void *kernel; /* nullptr for a task that this is not made for */
    size_t sum_bytes;
    int warps;
};

template <typename Sample, typename Sum>
Layout use(const Stage &stage) {
    return {(const void *)(stage.ending.mask.count ? average<Sample, Sum> : sum_terms<Sample, Sum>),
            sizeof(Sum), 0};
}

Layout kernel_for(const Stage &stage) {
    const size_t taps = (size_t)stage.window.width + (size_t)stage.window.height + 1;
    bool in_floats = stage.out.type == IMGCONV_F32 && fabs(stage.ending.finish.real_divisor) > 1e-6;
    for (int i = 0; i < stage.convolution_count; i++) {
        in_floats = in_floats && may_sum_in_floats(stage.convolutions[i].across, taps) &&
                    may_sum_in_floats(stage.convolutions[i].down, taps);
    }
    return in_floats                      ? use<float, float>(stage)
           : stage.in.type == IMGCONV_U16 ? use<uint16_t, double>(stage)
                                          : Layout{};
}

Layout lay_out(const Task &task, Arguments &arguments) {
    const Stage &stage = *task.stage;
    const Ending &ending = stage.ending;
    if (!(ending.mask.count ? can_repair(task, gpu_shared_separable) : ending.kind == END_SUM) ||
        ending.weights_alpha || !has_plain_splits(stage) || !stage.convolutions->across.real ||
        !sample_is_float(stage.out.type) || stage.in.channels * stage.window.dilation > MOST_WARPS ||
        ending.terms * (stage.window.width + stage.window.height) > MOST_TAPS) {
        return {};
    }
    Pass down = stage.convolutions->down;
    down.out = stage.out;
    down.finish = ending.finish;
    arguments.geometry = make_stage_geometry(stage, down);
    arguments.rings = stage.convolution_count;
    arguments.source_gain =
        ending.kind == END_SUM && ending.sum.adds_source ? 1 / ending.finish.real_divisor : 0;
    arguments.missing = ending.missing;
    arguments.slack = ending.mask.slack;
    Layout layout = kernel_for(stage);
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
    for (int i = 0; i < 2 * stage.ending.terms; i++) {
        const Convolution &convolution = stage.convolutions[i / 2];
        const bool down = i % 2 == 1;
        const Pass &pass = down ? convolution.down : convolution.across;
        const int first = i / 2 * (stage.window.width + stage.window.height) +
                          (down ? stage.window.width : 0) + first_tap(stage, convolution, down);
        const double factor = down ? sign_of_term(stage.ending, i / 2) / stage.ending.finish.real_divisor : 1;
        for (size_t tap = 0; tap < pass_weight_count(&pass); tap++) {
            store_real(arguments.doubles, layout.sum_bytes == sizeof(float) ? IMGCONV_F32 : IMGCONV_F64,
                       first + tap, pass.real[tap] * factor);
        }
    }
    snprintf(launch.name, sizeof launch.name, "a shared ring, two fused passes%s, f%zu sums",
             name_of_ending(stage.ending.mask.count ? END_AVERAGE : END_SUM), 8 * layout.sum_bytes);
    return launch_sliding(launch, layout.kernel, layout.warps, layout.sum_bytes * arguments.rings, error) &&
           (!stage.ending.mask.count || launch_after_plain(launch, gpu_shared_separable, error));
}

} // namespace

const GpuAlgorithm gpu_shared_terms = {WHOLE_STAGE, prepare, cost, SLIDING_MERIT};
