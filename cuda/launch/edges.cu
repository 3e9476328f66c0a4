/* The kernel for the edges of an average. A block takes a patch of an edge. It sums the samples and their
 * mask across into shared memory, and then down. The edges are thin, so this is faster than giving whole
 * tiles a mask. */
#include "launch/edges.cuh"

#include "parts/arithmetic.cuh"
#include "parts/widening.cuh"

namespace {

constexpr int THREADS = 256, PATCH_SAMPLES = 32, SIDES = 4;

/* A rectangle of samples and rows. `end` counts the patches of this side and those before it. */
struct Side {
    int x, y, width, height, end;
};

struct Arguments {
    Ending ending;
    Window window;
    Widener widener;
    Finisher across, down;
    int64_t unit;        /* what a valid sample weighs */
    const void *weights; /* across, then down */
    Rows in, out;
    GpuStack stack;
    Side sides[SIDES];
};

/* A patch is tall enough to pay for its halo, but no taller, since a block mostly waits for its loads. */
__host__ __device__ int patch_rows(const Window &window) {
    return MIN(MAX(2 * (window.height - 1) * window.dilation, 16), 128);
}

/* The taps of a window that lie in the image: from `first` up to, but not including, `end`. */
struct Taps {
    int first, end;

    static __device__ int taps_in(int distance, int dilation) {
        return dilation == 1 ? distance : CEIL_DIV(distance, dilation);
    }

    __device__ Taps(int start, int count, int dilation, int size)
        : first(taps_in(max(-start, 0), dilation)), end(min(count, taps_in(size - start, dilation))) {
    }
};

template <typename Sum, typename Weight>
__device__ __forceinline__ Weight finished(const Finisher &finisher, Sum sum) {
    if constexpr (std::is_integral_v<Sum>) {
        return (Weight)(finisher.exact.divisor == 1 ? sum : finish_wide(finisher, sum));
    } else {
        return sum;
    }
}

/* The results of both passes have the type of the weights. */
template <typename Sample, typename Weight, typename Sum>
__global__ __launch_bounds__(THREADS) void sum_edges(const GRID_CONSTANT Arguments arguments) {
    extern __shared__ __align__(16) uint8_t shared[];
    auto *between = (Pair<Weight> *)shared;
    const Window &window = arguments.window;
    const ImageFormat &image = arguments.ending.source;
    const Missing &missing = arguments.ending.missing;
    const Side *side = arguments.sides;
    while ((int)blockIdx.x >= side->end) {
        side++;
    }
    const int patch = side->end - 1 - (int)blockIdx.x, patches_across = CEIL_DIV(side->width, PATCH_SAMPLES);
    const int left = patch % patches_across * PATCH_SAMPLES,
              above = patch / patches_across * patch_rows(window);
    const int x0 = side->x + left, width = min(side->width - left, PATCH_SAMPLES), y0 = side->y + above,
              height = min(side->height - above, patch_rows(window));
    const int top = max(y0 - window.top, 0),
              bottom = min(y0 + height - window.top + (window.height - 1) * window.dilation, image.height);
    const Rows in = rows_of_image(arguments.in, arguments.stack, (int)blockIdx.y),
               out = rows_of_image(arguments.out, arguments.stack, (int)blockIdx.y);
    auto *weights =
        (Weight *)(between + PATCH_SAMPLES * (patch_rows(window) + (window.height - 1) * window.dilation));
    for (int i = (int)threadIdx.x; i < window.width + window.height; i += THREADS) {
        weights[i] = ((const Weight *)arguments.weights)[i];
    }
    __syncthreads();
    const bool marks_nan = isnan(missing.in), counts_valid = arguments.ending.mask.counting == COUNTS_VALID;
    const auto mark = (Widened<Sample>)(marks_nan ? 0 : missing.in);
    const Widener &widener = arguments.widener;
    const int size = sizeof(Sample) >> widener.shift;
    const int column = (int)threadIdx.x % width, x = x0 + column, row_stride = THREADS / width,
              stride = window.dilation * image.channels * size;
    const int first_row = (int)threadIdx.x < row_stride * width ? (int)threadIdx.x / width : INT32_MAX;
    const Taps taps(x / image.channels - window.left, window.width, window.dilation, image.width);
    for (int row = first_row; row < bottom - top; row += row_stride) {
        const uint8_t *samples =
            row_at(&in, top + row, image.height) + (x - window.left * image.channels) * size;
        Sum sum = 0;
        Weight counted = 0, missed = 0;
        const auto add = [&](auto load, auto is_missing) {
#pragma unroll 8
            for (int tap = taps.first; tap < taps.end; tap++) {
                const auto bits = load(samples + tap * stride),
                           sample = sizeof(Sample) > 2 && widener.converts ? widener.value(bits) : bits;
                const Weight weight = weights[tap];
                sum += (Sum)weight * (Weight)(is_missing(sample) ? 0 : sample);
                counted += is_missing(sample) ? 0 : weight;
                missed += is_missing(sample) ? weight : 0;
            }
        };
        const auto add_loaded = [&](auto load) {
            if (missing.is_marked) {
                add(load, [&](auto sample) { return marks_nan ? isnan((float)sample) : sample == mark; });
            } else {
                add(load, [](auto) { return false; });
            }
        };
        if constexpr (sizeof(Sample) == 2) { /* the load itself gives an I16 its sign */
            widener.converts ? add_loaded([](const uint8_t *at) -> int { return __ldg((const int16_t *)at); })
                             : widener.with_load<Sample>(add_loaded);
        } else {
            widener.with_load<Sample>(add_loaded);
        }
        between[row * width + column] = {
            finished<Sum, Weight>(arguments.across, sum),
            finished<Sum, Weight>(arguments.across, (counts_valid ? counted : missed) * (Sum)arguments.unit)};
    }
    __syncthreads();
    for (int row = first_row; row < height; row += row_stride) {
        const int y = y0 + row;
        const Taps down(y - window.top, window.height, window.dilation, image.height);
        Sum sum = 0, counted = 0;
        const Pair<Weight> *pairs = between + ((y - window.top - top) * width + column);
#pragma unroll 8
        for (int tap = down.first; tap < down.end; tap++) {
            const Pair<Weight> pair = pairs[tap * window.dilation * width];
            const Weight weight = weights[window.width + tap];
            sum += (Sum)weight * pair.first;
            counted += (Sum)weight * pair.second;
        }
        const Weight sums[] = {finished<Sum, Weight>(arguments.down, sum),
                               finished<Sum, Weight>(arguments.down, counted)};
        Ending ending = arguments.ending;
        ending.kind = END_AVERAGE;
        ending.terms = ending.mask.count = 1;
        ending.mask.counting = counts_valid ? COUNTS_VALID : COUNTS_MISSING;
        ending.sum_type = ending.mask.type = type_of<Weight>();
        const EndingRows rows = {row_at(&in, y, image.height) + x * size,
                                 {(const uint8_t *)&sums[0], (const uint8_t *)&sums[1]},
                                 row_at(&out, y, image.height) + x * sample_size(ending.out.type)};
        end_sample(&ending, &rows, 0, 1);
    }
}

struct Layout {
    const void *kernel; /* nullptr for a stage that this is not made for */
    SampleType weight_type;
    size_t shared_bytes;
};

template <typename Sample, typename Weight, typename Sum>
Layout use(const Window &window) {
    return {(const void *)sum_edges<Sample, Weight, Sum>, type_of<Weight>(),
            sizeof(Pair<Weight>) * PATCH_SAMPLES *
                    (patch_rows(window) + (size_t)(window.height - 1) * window.dilation) +
                sizeof(Weight) * (window.width + window.height)};
}

Layout lay_out(const Task &task) {
    const Stage &stage = *task.stage;
    const Pass &across = stage.convolutions->across, &down = stage.convolutions->down;
    const SampleType type = staged_type(task, across);
    if (across.whole) {
        const bool fits = down.out.type == IMGCONV_I32 &&
                          MAX(across.sum_bound / across.sample_bound, down.weight_bound) <= INT32_MAX &&
                          sample_fits_int32(across.out.type);
        return fits && type == IMGCONV_U8 && MAX(across.sum_bound, down.sum_bound) <= INT32_MAX
                   ? use<uint8_t, int, int>(stage.window)
               : fits && sample_size(type) == 2 ? use<uint16_t, int, int64_t>(stage.window)
                                                : Layout{};
    }
    const size_t taps = (size_t)across.width + (size_t)down.height;
    return type == IMGCONV_F64   ? use<double, double, double>(stage.window)
           : type != IMGCONV_F32 ? Layout{}
           : may_sum_in_floats(across, taps) && may_sum_in_floats(down, taps)
               ? use<float, float, float>(stage.window)
               : use<float, double, double>(stage.window);
}

/* The four sides are the rows above and below the image's inner part, and the samples to its left and right.
 */
void cut_edges(Arguments &arguments) {
    const Window &window = arguments.window;
    const ImageFormat &image = arguments.ending.source;
    const int first = arguments.out.first, end = first + arguments.out.count,
              samples = (int)row_samples(&arguments.ending.out);
    const int top = MIN(MAX(window.top, first), end),
              bottom = MAX(MIN(image.height + window.top - (window.height - 1) * window.dilation, end), top);
    const int left = MIN(window.left, arguments.ending.out.width) * image.channels;
    const int right = MIN(MAX(image.width + window.left - (window.width - 1) * window.dilation, window.left),
                          arguments.ending.out.width) *
                      image.channels;
    const Side sides[SIDES] = {{0, first, samples, top - first, 0},
                               {0, bottom, samples, end - bottom, 0},
                               {0, top, left, bottom - top, 0},
                               {right, top, samples - right, bottom - top, 0}};
    for (int i = 0; i < SIDES; i++) {
        arguments.sides[i] = sides[i];
        arguments.sides[i].end =
            (i ? arguments.sides[i - 1].end : 0) +
            CEIL_DIV(sides[i].width, PATCH_SAMPLES) * CEIL_DIV(sides[i].height, patch_rows(window));
    }
}

bool run_edges(const Launch &launch, GpuStream *stream, const Rows &in, const Rows &out, Error *error) {
    Arguments arguments = launch.as<Arguments>();
    arguments.in = in;
    arguments.out = out;
    arguments.stack = stream->stack;
    cut_edges(arguments);
    const dim3 grid(arguments.sides[SIDES - 1].end, stream->stack.images);
    return launch.first->run(*launch.first, stream, in, out, error) &&
           (grid.x == 0 ||
            queue_kernel(stream, launch.kernel, grid, THREADS, launch.shared_bytes, &arguments, error));
}

} // namespace

double edges_cost(const Task &task) {
    constexpr double FIXED = 200, TAP = 8;
    const Stage &stage = *task.stage;
    const Window &window = stage.window;
    const Layout layout = lay_out(task);
    const double share =
        window.dilation * (window.width / (double)stage.in.width + window.height / (double)stage.in.height);
    return layout.kernel && layout.shared_bytes <= task.device->shared_memory_limit
               ? MIN(share, 1) * (FIXED + TAP * (window.width + window.height)) +
                     launch_cost(stage.out) / task.images
               : INFINITY;
}

bool prepare_edges(Launch &launch, Error *error) {
    const Stage &stage = *launch.stage;
    const Pass &across = launch.convolution->across, &down = launch.convolution->down;
    const Layout layout = lay_out(launch);
    const int count = across.width + down.height;
    const auto fill = [&](uint8_t *table) {
        for (int i = 0; i < count; i++) {
            store_exactly(table, layout.weight_type, i,
                          i < across.width ? weight_as<double>(across, i)
                                           : weight_as<double>(down, i - across.width));
        }
    };
    const bool uploaded =
        launch_upload<uint8_t>(launch, count * sample_size(layout.weight_type), fill, error);
    Arguments &arguments = launch.as<Arguments>();
    arguments.ending = stage.ending;
    arguments.window = stage.window;
    arguments.widener = make_widener(stage.in.type, staged_type(launch, across));
    arguments.across = make_finisher(across);
    arguments.down = make_finisher(down);
    arguments.unit = stage.mask_load.weighting.unit;
    arguments.weights = launch.weights;
    launch.run = run_edges;
    launch.takes_stacks = true;
    launch.kernel = layout.kernel;
    launch.shared_bytes = layout.shared_bytes;
    return uploaded && load_with_shared_memory(layout.kernel, *launch.device, error);
}
