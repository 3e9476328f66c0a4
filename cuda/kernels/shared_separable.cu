/* gpu-shared for separable filters: both passes, with the stage's load and ending, in one kernel.
 *
 * A block walks down a strip, 32 rows at a time. In the pass across, a lane takes a row, and its sums go into
 * a ring of rows in shared memory. In the pass down, a lane takes a column of that ring. Either way a thread
 * makes 16 outputs in a line; see parts/sliding.cuh. */
#include <stdio.h>

#include "endings/columns.cuh"
#include "kernels/family.cuh"
#include "launch/repair.cuh"
#include "parts/unaligned.cuh"

namespace {

constexpr int STEP_ROWS = 2 * RUN, MOST_WARPS = 8;
constexpr int RING_PITCH = MOST_WARPS * RUN + 1; /* odd, so that rows lie in different banks */

/* The window and the weights of a tile. In a family they are those of its image, whose window may be smaller
 * than the launch's. */
template <typename Weight, bool IN_FAMILY>
struct Weights {
    const RingArguments &arguments;
    const Weight *own = nullptr;
    int width, height;

    __device__ __forceinline__ Weights(const RingArguments &given, const Tile &tile)
        : arguments(given), width(given.geometry.width), height(given.geometry.height) {
        const Geometry &geometry = arguments.geometry;
        if constexpr (IN_FAMILY) {
            const size_t sigma = (geometry.first_image + tile.image) / geometry.images_each;
            own = (const Weight *)geometry.family_weights + sigma * family_row_length(width, height);
            width = 2 * (int)own[0] + 1;
            height = 2 * (int)own[1] + 1;
        }
    }

    __device__ __forceinline__ Weight operator()(int i) const {
        return IN_FAMILY                         ? __ldg(own + FAMILY_RADII + i)
               : sizeof(Weight) == sizeof(float) ? (Weight)arguments.singles[i]
                                                 : (Weight)arguments.doubles[i];
    }
};

/* The operand that the stage's load makes of the staged sample at `at`. To premultiply RGBA8, `at` is the
 * pixel and `first` % 4 is the channel. */
template <typename Math, LoadKind LOAD>
__device__ __forceinline__ typename Math::Sum load_operand(const RingArguments &arguments, const uint8_t *at,
                                                           int first) {
    using Weight = typename Math::Weight;
    if constexpr (LOAD == LOAD_PREMULTIPLY) {
        const unsigned pixel = *(const unsigned *)at,
                       colour_or_unit = 0x5550 + (first % 4 < 3 ? first % 4 : 4);
        return Math::operand(__byte_perm(pixel, arguments.unpremultiplier.gain, colour_or_unit) *
                             (pixel >> 24));
    } else if constexpr (LOAD == LOAD_CLEAR_HOLES) {
        const Weight sample = *(const typename Math::Sample *)at;
        return Marks<Weight>(arguments.ending.missing).is_hole(sample) ? Pair<Weight>{0, 0}
                                                                       : Pair<Weight>{sample, 1};
    } else {
        return Math::operand(*(const typename Math::Sample *)at);
    }
}

/* Sums one term for RUN outputs of this lane's row, the first of which is `first` samples into the tile. */
template <typename Math, LoadKind LOAD, typename Weights>
__device__ __forceinline__ void pass_across(const RingArguments &arguments, const Weights &weights,
                                            const StagedRows &staged, int first, int first_weight,
                                            typename Math::Between *ring_row) {
    const Geometry &geometry = arguments.geometry;
    typename Math::Sum sums[RUN];
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        sums[r] = Math::start(arguments.across);
    }
    const uint8_t *line =
        staged.data + threadIdx.x * geometry.staging.pitch + arguments.skip +
        (geometry.width - weights.width) / 2 * geometry.tap_bytes +
        (LOAD == LOAD_PREMULTIPLY ? first / 4 * 4 : first * (int)sizeof(typename Math::Sample));
    if (!Math::HAS_SIDES || !arguments.is_antisymmetric[0]) {
        slide(sums, first_weight, weights.width, weights, [&](int) {
            const uint8_t *at = line;
            line += geometry.tap_bytes;
            return load_operand<Math, LOAD>(arguments, at, first);
        });
    } else if constexpr (Math::HAS_SIDES) {
        sum_sides(sums, first_weight, geometry.width, weights, [&](int i, int direction) {
            const int move = direction * geometry.tap_bytes;
            return [&, move, at = line + i * geometry.tap_bytes - move](int) mutable {
                return load_operand<Math, LOAD>(arguments, at += move, first);
            };
        });
    }
#pragma unroll
    for (int r = 0; r < RUN; r++) {
        ring_row[first + r * arguments.tap_samples] = Math::rounded(sums[r], arguments.across);
    }
}

/* Adds one term down a column of the ring to the sums. The first tap is in the ring's `group`-th group of RUN
 * rows. */
template <typename Math, typename Weights>
__device__ __forceinline__ void pass_down(const RingArguments &arguments, const Weights &weights,
                                          const typename Math::Between *ring, int group, int first_weight,
                                          typename Math::Sum (&sums)[RUN]) {
    const int taps = weights.height;
    if constexpr (Math::HAS_SIDES) {
        if (arguments.is_antisymmetric[1]) {
            constexpr unsigned ROW = RING_PITCH * sizeof *ring;
            const unsigned rows = arguments.slots * STEP_ROWS;
            sum_sides(sums, first_weight, taps, weights, [&](int i, int direction) {
                const unsigned row = group * RUN + i, move = direction * ROW, wrap = move - move * rows;
                /* `at` is a byte offset into the ring. Of the plain next offset and the one that wraps round,
                 * the one outside the ring is the larger as an unsigned number, so min() picks the right one.
                 */
                return [=, at = min(row, row - rows) * ROW](int) mutable {
                    const auto sample = *(const typename Math::Between *)((const uint8_t *)ring + at);
                    at = min(at + move, at + wrap);
                    return Math::operand(sample);
                };
            });
            return;
        }
    }
    slide(sums, first_weight, taps, weights, [&](int i) {
        const auto sample = ring[(group * RUN + i) * RING_PITCH];
        if (i == RUN - 1) {
            group = group + 1 == 2 * arguments.slots ? 0 : group + 1;
        }
        return Math::operand(sample);
    });
}

/* Floats sum each term apart, which keeps their rounding errors within the bound. */
template <typename Math, EndingKind ENDING>
constexpr bool SUMS_APART = ENDING == END_SUM && sizeof(typename Math::Weight) == sizeof(float);

/* The blocks that a multiprocessor should hold. Doubles, and a second set of sums, each take more registers.
 */
template <typename Math, EndingKind ENDING>
constexpr int RESIDENT_BLOCKS = 3 - (sizeof(typename Math::Weight) == sizeof(double)) -
                                (SUMS_APART<Math, ENDING> || ENDING == END_AVERAGE);

/* Only floats are taken from unaligned rows. Smaller samples go to the tensor cores, if the card has any. */
template <typename Math, LoadKind LOAD>
constexpr bool TAKES_ANY_ROWS = sizeof(typename Math::Sample) >= 4 && LOAD == LOAD_PLAIN;

template <typename Math, LoadKind LOAD, EndingKind ENDING, bool IN_FAMILY>
__global__ __launch_bounds__(MOST_WARPS *WARP, RESIDENT_BLOCKS<Math, ENDING>) void shared_separable(
    const GRID_CONSTANT RingArguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    const Geometry &geometry = arguments.geometry;
    auto *rings = (typename Math::Between *)(shared + 2 * arguments.buffer_bytes);
    const int terms = ENDING == END_SUM ? arguments.terms : 1, term_taps = geometry.width + geometry.height,
              ring_length = RING_PITCH * STEP_ROWS * arguments.slots;
    /* Across, a warp takes every tap_samples-th sample. Down, half of the threads take the lower RUN rows. */
    const int warp = (int)threadIdx.y, columns = (int)blockDim.y * RUN;
    const int first_across =
                  warp / arguments.tap_samples * arguments.tap_samples * RUN + warp % arguments.tap_samples,
              own_column = thread_index() % columns, half = thread_index() >= columns;
    const auto across = [&](const auto &weights, const StagedRows &staged, int slot) {
#pragma unroll 1
        for (int term = 0; term < terms; term++) {
            pass_across<Math, LOAD>(arguments, weights, staged, first_across, term * term_taps,
                                    rings + term * ring_length +
                                        (slot * STEP_ROWS + (int)threadIdx.x) * RING_PITCH);
        }
    };
    const auto down = [&](const auto &weights, const Tile &tile, int oldest, int first_row) {
        Column<Math> column(arguments, tile, tile.x / (int)sizeof(typename Math::Sample) + own_column,
                            first_row + half * RUN);
        const bool reads_sources =
            ENDING == END_UNSHARP || ENDING == END_AVERAGE || (ENDING == END_SUM && arguments.factor != 0);
        if (reads_sources) {
            column.load_sources(geometry.widener); /* before the barrier, which hides the wait */
        }
        __syncthreads();
#pragma unroll 1
        for (int term = 0; term < terms; term++) {
            typename Math::Sum apart[RUN] = {};
            pass_down<Math>(arguments, weights, rings + term * ring_length + own_column, 2 * oldest + half,
                            term * term_taps + geometry.width,
                            SUMS_APART<Math, ENDING> ? apart : column.sums);
            if constexpr (SUMS_APART<Math, ENDING>) {
#pragma unroll
                for (int r = 0; r < RUN; r++) {
                    column.sums[r] += apart[r];
                }
            }
        }
        if constexpr (std::is_same_v<Math, Wholes<uint16_t>>) {
            if (arguments.excess != 0) {
                map_each(column.sums, column.sums, [&](double sum) {
                    return __longlong_as_double(Math::result(sum) - arguments.excess);
                });
            }
        }
        if (reads_sources) {
            column.convert_sources(geometry.widener);
        }
        end_column<LOAD, ENDING>(arguments, column);
    };
    for_own_tiles<LOAD == LOAD_CLEAR_HOLES>(geometry, [&](Tile tile) {
        const Weights<typename Math::Weight, IN_FAMILY> weights(arguments, tile);
        const int unused_taps = geometry.height - weights.height;
        tile.y += unused_taps / 2 * geometry.dilation;
        walk_down<typename Math::Sample, TAKES_ANY_ROWS<Math, LOAD>>(
            geometry, tile, STEP_ROWS, arguments.slots, tile.x - geometry.left_bytes - arguments.skip, shared,
            [&](const StagedRows &staged, int slot) { across(weights, staged, slot); },
            [&](int oldest, int first_row) { down(weights, tile, oldest, first_row); }, unused_taps);
    });
}

struct Variant {
    const void *kernel; /* nullptr for a task that none is made for */
    SampleType weight_type;
    size_t between_bytes;
    bool takes_any_rows;
};

template <typename Math, EndingKind ENDING,
          LoadKind LOAD = ENDING == END_AVERAGE ? LOAD_CLEAR_HOLES : LOAD_PLAIN, bool IN_FAMILY = false>
Variant use() {
    return {(const void *)shared_separable<Math, LOAD, ENDING, IN_FAMILY>, type_of<typename Math::Weight>(),
            sizeof(typename Math::Between), TAKES_ANY_ROWS<Math, LOAD>};
}

/* Flipped samples make the sums up to twice as large. */
bool has_denormal_sums(const Pass &pass, bool is_flipped) {
    const int64_t offset = sample_is_unsigned(pass.out.type) ? 0 : MAX(pass.finish.offset, 0);
    return (pass.sum_bound << is_flipped) + offset < (int64_t)1 << 53 && !has_negative_weight(&pass);
}

/* The blur is scaled by a multiplication, so its gain must be a power of two unless alpha divides it. */
bool fuses_unsharp(const Task &task) {
    const Ending &ending = task.stage->ending;
    return task.ending == END_UNSHARP && !ending.mask.count && ending.out.type != IMGCONV_I64 &&
           ending.finish.real_divisor == 1 &&
           (ending.weights_alpha || (ending.gains[0] & (ending.gains[0] - 1)) == 0);
}

template <typename Sample>
Variant whole_variant(const Task &task) {
    return task.ending == END_PLAIN ? use<Wholes<Sample>, END_PLAIN>()
           : fuses_unsharp(task)    ? use<Wholes<Sample>, END_UNSHARP>()
                                    : Variant{};
}

Variant variant_for_wholes(const Task &task) {
    const Pass &across = task.convolution->across, &down = task.convolution->down;
    const Stage &stage = *task.stage;
    if (across.in.type == IMGCONV_I32) {
        const bool is_exact = across.finish.divisor == 1 && down.sum_bound < (int64_t)1 << 53;
        return is_exact && task.ending == END_PLAIN ? use<Reals<double, double>, END_PLAIN>() : Variant{};
    }
    const bool is_flipped = across.in.type == IMGCONV_I16;
    if (!has_denormal_sums(across, is_flipped) || !has_denormal_sums(down, is_flipped) ||
        !flips_evenly(across) || !sample_fits_int32(across.out.type) ||
        (task.ending != END_PLAIN && !sample_fits_int32(down.out.type))) {
        return {};
    }
    if (task.ending != END_PLAIN && stage.load.kind == LOAD_PREMULTIPLY) {
        return unpremultiplier_accepts(stage.ending)
                   ? use<Wholes<uint8_t>, END_UNPREMULTIPLY, LOAD_PREMULTIPLY>()
               : is_rgba8(stage.in) && fuses_unsharp(task)
                   ? use<Wholes<uint8_t>, END_UNSHARP, LOAD_PREMULTIPLY>()
                   : Variant{};
    }
    return across.in.type == IMGCONV_U8       ? whole_variant<uint8_t>(task)
           : sample_size(across.in.type) == 2 ? whole_variant<uint16_t>(task)
                                              : Variant{};
}

template <typename Sample, typename Sum>
Variant real_variant(const Task &task) {
    using Math = Reals<Sample, Sum>;
    const Stage &stage = *task.stage;
    if (task.ending == END_PLAIN) {
        return has_antisymmetric_pass(task.convolution) ? use<Reals<Sample, Sum, true>, END_PLAIN>()
                                                        : use<Math, END_PLAIN>();
    }
    if (task.ending == END_AVERAGE) {
        return has_plain_splits(stage) && sample_summed_as(stage.out.type) == stage.out.type &&
                       sample_is_float(stage.out.type)
                   ? use<Masked<Sample, Sum>, END_AVERAGE>()
                   : Variant{};
    }
    return !loads_values(stage) || stage.out.type == IMGCONV_I64 ? Variant{}
           : fuses_unsharp(task)                                 ? use<Math, END_UNSHARP>()
           : task.ending == END_SUM && has_plain_splits(stage)   ? use<Math, END_SUM>()
                                                                 : Variant{};
}

/* A sum of terms rounds once more, and its weights hold the divisor. */
bool sums_in_floats(const Task &task, const Geometry &geometry) {
    const Stage &stage = *task.stage;
    const size_t taps =
        (size_t)geometry.width + geometry.height + (ring_count(task) > 1 || task.ending == END_SUM);
    bool suffices = task.ending == END_PLAIN ||
                    (stage.out.type != IMGCONV_F64 && fabs(stage.ending.finish.real_divisor) > 1e-6);
    for (int term = 0; term < term_count(task); term++) {
        suffices = suffices && may_sum_in_floats(task.convolution[term].across, taps) &&
                   may_sum_in_floats(task.convolution[term].down, taps);
    }
    return suffices;
}

Variant variant_for_reals(const Task &task, const Geometry &geometry, SampleType staged) {
    return staged == IMGCONV_F64                              ? real_variant<double, double>(task)
           : staged != IMGCONV_F32                            ? Variant{}
           : task.convolution->across.out.type != IMGCONV_F32 ? real_variant<float, double>(task)
           : sums_in_floats(task, geometry)                   ? real_variant<float, float>(task)
                                                              : Variant{};
}

/* Returns the family's counterpart of a plain variant, if there is one. A family of bytes cannot go to the
 * tensor cores, so it is summed in integers, which are fast on every card. */
Variant variant_for_family(const Task &task, const Variant &plain) {
    const Pass &down = task.convolution->down;
    const auto is = [&](auto math) { return plain.kernel == use<decltype(math), END_PLAIN>().kernel; };
    const auto like = [](auto math) { return use<decltype(math), END_PLAIN, LOAD_PLAIN, true>(); };
    return is(Wholes<uint8_t>()) && down.sum_bound + llabs(down.finish.offset) <= INT32_MAX ? like(Bytes())
           : is(Wholes<uint16_t>())      ? like(Wholes<uint16_t>())
           : is(Reals<float, float>())   ? like(Reals<float, float>())
           : is(Reals<double, double>()) ? like(Reals<double, double>())
                                         : Variant{};
}

/* Fills in the geometry and the layout of the ring. The shape has no kernel if the task is not for this file.
 */
KernelShape lay_out(const Task &task, RingArguments &arguments, Variant &variant) {
    const Convolution &convolution = *task.convolution;
    SampleType staged = staged_for_doubles(task, convolution.across);
    arguments.tap_samples = convolution.across.in.channels * convolution.across.dilation;
    arguments.terms = term_count(task);
    if (!convolution.has_split || convolution.down_first || arguments.tap_samples > MOST_WARPS) {
        return {};
    }
    Geometry &geometry = arguments.geometry = make_fused_geometry(task, staged);
    if (arguments.terms * (geometry.width + geometry.height) > MOST_TAPS) {
        return {};
    }
    variant = convolution.across.whole ? variant_for_wholes(task) : variant_for_reals(task, geometry, staged);
    variant = task.family ? variant_for_family(task, variant) : variant;
    const SampleType stored = stored_type(task, convolution.across);
    if (variant.kernel == use<Reals<float, float>, END_PLAIN>().kernel && sample_is_half(stored) &&
        !task.stage->ending.mask.count) { /* the search for holes needs samples staged as floats */
        geometry = make_fused_geometry(task, staged = stored);
        variant = stored == IMGCONV_F16 ? use<Halves<IMGCONV_F16>, END_PLAIN>()
                                        : use<Halves<IMGCONV_BF16>, END_PLAIN>();
    }
    const int warps =
        MIN(MOST_WARPS / arguments.tap_samples, CEIL_DIV(geometry.out_samples, RUN * arguments.tap_samples)) *
        arguments.tap_samples;
    geometry.tile_bytes = warps * RUN * (int)sample_size(staged);
    arguments.skip = -geometry.left_bytes & 15;
    arguments.slots = CEIL_DIV(STEP_ROWS + geometry.height - 1, STEP_ROWS);
    const int pitch =
        ROUND_UP(arguments.skip + geometry.tile_bytes + (geometry.width - 1) * geometry.tap_bytes, 16) | 16;
    arguments.buffer_bytes = STEP_ROWS * pitch;
    const size_t ring_bytes = variant.between_bytes * RING_PITCH * STEP_ROWS * arguments.slots;
    return {variant.kernel,
            dim3(WARP, warps),
            2 * (size_t)arguments.buffer_bytes + arguments.terms * ring_bytes,
            pitch,
            16,
            STEP_ROWS,
            arguments.slots};
}

double cost(const Task &task) {
    constexpr double FIXED = 14, BYTE_MOVED = 3, FLOAT_TAP = 0.7, DOUBLE_TAP = 1.1, ENDING = 10,
                     FROM_I32 = 30;
    RingArguments arguments = {};
    Variant variant = {};
    const KernelShape shape = lay_out(task, arguments, variant);
    if (!shape.kernel || shape.shared_bytes > task.device->shared_memory_limit) {
        return INFINITY;
    }
    const Geometry &geometry = arguments.geometry;
    const double tap =
        variant.weight_type == IMGCONV_F64 ? DOUBLE_TAP * double_cost(*task.device) : FLOAT_TAP;
    const int bytes =
        (geometry.pixel_bytes >> geometry.widener.shift) / task.pass->in.channels + geometry.out_sample_bytes;
    const double per_sample = FIXED + BYTE_MOVED * bytes +
                              ring_count(task) * tap * (geometry.width + geometry.height) +
                              (task.ending == END_PLAIN ? 0 : ENDING) +
                              (task.convolution->across.in.type == IMGCONV_I32 ? FROM_I32 : 0);
    /* A narrow image leaves a block few warps, but its ring is no smaller, so the GPU holds no more blocks.
     */
    const double idling = 2 * shape.block.y <= MOST_WARPS ? MOST_WARPS / (double)shape.block.y : 1;
    return tiled_cost(task, idling * per_sample, {(int)shape.block.y * RUN, STEP_ROWS, arguments.slots});
}

void prepare_ending(const Task &task, RingArguments &arguments) {
    const Ending &ending = arguments.ending = task.stage->ending;
    arguments.down = rounding_of(*task.pass);
    arguments.geometry.finisher.exact = ending.finish;
    if (ending.kind == END_SUM) {
        arguments.factor = ending.sum.adds_source ? 1 / ending.finish.real_divisor : 0;
    } else {
        arguments.factor = ending.weights_alpha ? 1 : 1 / (double)ending.gains[0];
    }
    arguments.unpremultiplier = make_unpremultiplier(ending);
}

bool run_family(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    return (stream->is_dry_run || stream->first_image > 0 ||
            queue_family_weights(*launch.family, launch.as<RingArguments>().weight_type, stream, error)) &&
           run_tiles(launch, stream, in, out, error);
}

/* Each term fills the window, with zeros if need be. */
bool prepare(Launch &launch, Error *error) {
    const Convolution &convolution = *launch.convolution;
    auto &arguments = launch.as<RingArguments>();
    Variant variant = {};
    const KernelShape shape = lay_out(launch, arguments, variant);
    const int width = arguments.geometry.width, term_taps = width + arguments.geometry.height;
    const SampleType type = arguments.weight_type = variant.weight_type;
    for (int i = 0; i < 2 * arguments.terms; i++) {
        const bool is_down = i % 2 == 1;
        const TermPass weights(launch, i / 2, is_down);
        const double factor =
            is_down && launch.ending == END_SUM ? weights.sign / launch.stage->ending.finish.real_divisor : 1;
        for (size_t tap = 0; tap < pass_weight_count(&weights.pass); tap++) {
            store_exactly(arguments.doubles, type,
                          i / 2 * term_taps + (is_down ? width : 0) + weights.first_tap + tap,
                          weight_as<double>(weights.pass, tap) * factor);
        }
    }
    arguments.across = rounding_of(convolution.across);
    arguments.is_whole = convolution.across.whole != nullptr;
    if (arguments.is_whole) {
        arguments.excess = (flipped_excess(convolution.across) >> arguments.across.shift) *
                           pass_weight_sum(&convolution.down);
    }
    arguments.is_antisymmetric[0] = convolution.across.is_antisymmetric;
    arguments.is_antisymmetric[1] = convolution.down.is_antisymmetric;
    if (launch.ending != END_PLAIN) {
        prepare_ending(launch, arguments);
    }
    snprintf(launch.name, sizeof launch.name, "a shared ring, two fused passes%s, %s%s sums",
             name_of_ending(launch.ending), convolution.across.whole ? "exact " : "", sample_type_name(type));
    const bool is_loaded = launch_use_kernel(launch, shape, error);
    launch.run = launch.family ? run_family : launch.run;
    return is_loaded && launch_take_any_rows(launch, variant.takes_any_rows ? STEP_ROWS : 0, 0, error);
}

} // namespace

const GpuAlgorithm gpu_shared_separable = {BOTH_PASSES | WHOLE_STAGE | CONVERTING | FAMILY, prepare, cost,
                                           "one kernel for both passes moves the fewest bytes"};
