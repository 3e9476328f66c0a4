/* --blur: the mean of a rectangle, or of a cuboid in a volume. */
#include "core/memory.h"
#include "filter/drafting/draft.h"
#include "filter/drafting/shorten.h"
#include "filter/inexact/inexact.h"
#include "filter/weights.h"

enum { DENSE_BOX_SIDE = 15 }; /* up to this side, one dense pass may be faster than two */

static bool parse(Filter *filter, const char *text, Error *error) {
    int width, height;
    if (parse_size("blur", text, 2 * MAX_RADIUS + 1, &width, &height, NULL) && width == height && width % 2) {
        return FAIL_CALL(error, "--blur takes a radius; for a box of %s say --blur %d", text, width / 2);
    }
    return filter_refuse_geometry(filter, text, "gaussian",
                                  ", or give a box its radius alone: --blur 1 is 3x3", error) &&
           parse_int("blur", text, 0, MAX_RADIUS, &filter->radius, error);
}

static double area(const Filter *filter) {
    return (double)filter_width(filter) * filter_height(filter) * filter_depth(filter);
}

/* --divisor replaces the box's area, unless --normalize asks for both. */
static double given_divisor(const Filter *filter) {
    const bool by_area = filter->modifiers.normalize || filter->modifiers.divisor == 0;
    return (by_area ? area(filter) : 1) * filter_divisor(filter);
}

static Gain gain(const Filter *filter) {
    return (Gain){area(filter) / given_divisor(filter), given_divisor(filter) > 0};
}

static bool weigh(const LinearRequest *request, Linear *linear, Error *error) {
    const Pass *shape = &request->shape;
    Convolution *convolution = &linear->convolution;
    int64_t divisor, weight;
    if (sample_is_float(shape->in.type) ||
        !weights_as_whole(&(double){1}, 1, given_divisor(request->filter), false, &weight, &divisor)) {
        return weigh_blur(request, linear, error);
    }
    if (!begin_split(shape, true, convolution, error)) {
        return false;
    }
    for (int i = 0; i < shape->width; i++) {
        convolution->across.whole[i] = 1;
    }
    for (int i = 0; i < shape->height; i++) {
        convolution->down.whole[i] = weight;
    }
    linear->exact = true;
    if (!join_whole_passes(convolution, 0) || !finish_sums(request, divisor, &convolution->down, linear)) {
        convolution_free(convolution);
        linear->exact = false;
        return may_round(request, divisor) ? weigh_blur(request, linear, error)
                                           : refuse_large_sums(request, error);
    }
    convolution->box = weight == 1 && shape->dilation == 1;
    if (MAX(shape->width, shape->height) > DENSE_BOX_SIDE) {
        return shorten_convolution(convolution, error);
    }
    if (!begin_dense(shape, convolution, error)) {
        return false;
    }
    for (size_t i = 0; i < pass_weight_count(shape); i++) {
        convolution->dense.whole[i] = weight;
    }
    convolution->dense.out = convolution->down.out;
    convolution->dense.finish = convolution->down.finish;
    return measure_bounds(&convolution->dense);
}

static bool build(Draft *draft, Error *error) {
    return draft_linear(draft, weigh, error);
}

const FilterKind box_filter = {
    {"blur", 'b', "N", "box blur of radius N; 1 averages 3x3 pixels"}, BORDER_ZERO, parse, gain, build,
    .takes = TAKES_NORMALIZE | TAKES_RADIUS_Y | TAKES_RADIUS_Z};
