#include "filter/drafting/parts.h"

#include <stdlib.h>
#include <string.h>

#include "core/memory.h"
#include "filter/drafting/shorten.h"
#include "filter/inexact/inexact.h"
#include "filter/inexact/smoothing.h"
#include "filter/weights.h"

static Parts *add_parts(Convolution *convolution, int count, Error *error) {
    Parts *parts = allocate_zeroed(1, sizeof *parts, error);
    struct Part *list = parts ? allocate_zeroed((size_t)count, sizeof *list, error) : NULL;
    if (!list) {
        free(parts);
        return NULL;
    }
    *parts = (Parts){count, 1, .list = list, .last = &parts->total};
    return convolution->parts = parts;
}

/* Lays out one column of taps over the results of `before`, and allocates its weights. */
static bool begin_column(const Pass *before, Window window, Pass *pass, Error *error) {
    *pass = (Pass){
        before->out, before->out, 1, window.height, 0, window.top, window.dilation, .border = window.border};
    void *weights = allocate((size_t)window.height, sizeof(double), error);
    pass->whole = before->whole ? weights : NULL;
    pass->real = before->whole ? NULL : weights;
    return weights != NULL;
}

/* The request for sums that a further pass reads. */
static LinearRequest asking_for_sums(LinearRequest request) {
    request.gives_sums = true;
    return request;
}

/* Finishes the last pass. Its whole sums are linear->sum_gain * 2^bits times too large, and a term keeps the
 * first factor. */
static bool finish(const LinearRequest *request, Pass *pass, int bits, Linear *linear, Error *error) {
    if (pass->real) {
        finish_reals(request, pass, linear);
        return true;
    }
    if (request->gives_sums) {
        linear->magnitude = give_sums(pass, bits, !linear->exact && pass->in.type == IMGCONV_U16);
        return true;
    }
    return (linear->sum_gain < SUM_LIMIT >> bits &&
            finish_sums(request, linear->sum_gain << bits, pass, linear)) ||
           refuse_large_sums(request, error);
}

static Pass *result_of(struct Part *part) {
    return part->deep.height ? &part->deep : (Pass *)last_pass(&part->plane);
}

/* Makes the pass that adds the parts, which must all give it one type. No result of theirs exceeds `bound`.
 * The window starts at the pass's own row, so that starting it further down leaves out the first parts. */
static bool begin_total(Parts *parts, int64_t bound, Error *error) {
    Pass *total = &parts->total;
    const Pass *widest = result_of(parts->list);
    for (int i = 1; i < parts->count; i++) {
        const Pass *own = result_of(&parts->list[i]);
        widest = sample_size(own->out.type) > sample_size(widest->out.type) ? own : widest;
    }
    if (!begin_column(widest, (Window){1, parts->count, .dilation = 1, .border = BORDER_ZERO}, total,
                      error)) {
        return false;
    }
    for (int i = 0; i < parts->count; i++) {
        Pass *own = result_of(&parts->list[i]);
        own->out = total->in;
        finish_set_range(&own->finish, &own->out);
        if (total->whole) {
            total->whole[i] = 1;
        } else {
            total->real[i] = 1;
        }
    }
    total->sample_bound = bound;
    return true;
}

/* The weights of a kernel are first weighed all together, as a bank whose input channels are the planes. That
 * gives them one scale, and the total its finish. */
static bool cut_into_planes(Weigher *weigh, const LinearRequest *request, Linear *linear, Error *error) {
    const int count = request->depth.window.height;
    LinearRequest as_bank = *request;
    as_bank.shape.bank = true;
    as_bank.shape.in.channels = count;
    as_bank.shape.out.channels = 1;
    if (!weigh(&as_bank, linear, error)) {
        return false;
    }
    Convolution bank = linear->convolution;
    Pass plane = bank.dense;
    plane.bank = false;
    plane.in.channels = plane.out.channels = request->shape.in.channels;
    linear->convolution = (Convolution){0};
    Parts *parts = add_parts(&linear->convolution, count, error);
    int64_t bound = 0;
    bool made = parts != NULL;
    for (int i = 0; made && i < count; i++) {
        Convolution view = {.has_dense = true, .dense = plane};
        const size_t skipped = (size_t)i * pass_weight_count(&plane);
        view.dense.whole = plane.whole ? plane.whole + skipped : NULL;
        view.dense.real = plane.real ? plane.real + skipped : NULL;
        Pass *own = &parts->list[i].plane.dense;
        made = convolution_copy(&view, &parts->list[i].plane, error);
        if (made && own->whole) {
            measure_bounds(own);
            const int64_t own_bound = give_sums(own, 0, false);
            bound = MAX(bound, own_bound);
        } else if (made) {
            const LinearRequest of_sums = asking_for_sums(*request);
            finish_reals(&of_sums, own, &(Linear){0});
        }
        made = made && shorten_pass(own, error);
    }
    if (made && (made = begin_total(parts, bound, error))) {
        parts->total.out = plane.out;
        parts->total.finish = plane.finish;
        parts->total.weight_bound = plane.whole != NULL;
        parts->total.sum_bound = plane.sum_bound;
    }
    convolution_free(&bank);
    return made;
}

/* A box's weights are even. So are those that count holes, but for the middle of a first derivative. */
static void fill_depth(Weigher *weigh, const LinearRequest *request, double *weights) {
    const Modifiers *modifiers = &request->filter->modifiers;
    const int count = request->depth.window.height, radius = request->gaussian.radii[2];
    if (request->lines) {
        memcpy(weights, request->lines + request->shape.width + request->shape.height,
               (size_t)count * sizeof *weights);
    } else if (weigh == weigh_blur) {
        weights_gaussian(request->gaussian.sigmas[2], radius, weights + count / 2 - radius);
    } else {
        for (int i = 0; i < count; i++) {
            weights[i] =
                i == count / 2 && modifiers->has_derivative && modifiers->orders[2] == 1 ? 0 : 1.0 / count;
        }
    }
}

/* Gives a part its pass in depth. `of_plane` describes the part's sums so far. Whole weights get `*bits`
 * bits. */
static bool add_deep_pass(Weigher *weigh, const LinearRequest *request, const Linear *of_plane,
                          struct Part *part, int *bits, Error *error) {
    Convolution *plane = &part->plane;
    Pass *deep = &part->deep;
    if (of_plane->exact && plane->has_dense) { /* the sums of a small box of bytes fit 16 bits */
        give_sums(&plane->dense, 0, true);
    }
    if (of_plane->exact && plane->has_split) {
        give_sums(&plane->down, 0, true);
    }
    double weights[2 * MAX_RADIUS + 1] = {0};
    fill_depth(weigh, request, weights);
    if (!begin_column(last_pass(plane), request->depth.window, deep, error)) {
        return false;
    }
    const size_t count = pass_weight_count(deep);
    *bits = 0;
    if (deep->real) {
        memcpy(deep->real, weights, count * sizeof *weights);
        deep->is_antisymmetric = weights_mirror_sign(weights, count) < 0;
        return true;
    }
    deep->sample_bound = of_plane->magnitude;
    for (size_t i = 0; i < count; i++) {
        deep->whole[i] = weights[i] != 0;
    }
    if (!of_plane->exact) {
        quantise_evenly(weights, *bits = bits_in_depth(request, deep), deep);
    }
    return ((of_plane->exact || *bits > 0) && measure_bounds(deep)) || refuse_large_sums(request, error);
}

/* Whether a finished part only averages 16-bit samples into their own type. */
static bool stays_in_range(const LinearRequest *request, const struct Part *part) {
    const Pass *deep = &part->deep, *first = first_pass(&part->plane);
    const Finish *finish = &deep->finish;
    const int64_t bound = request->shape.sample_bound;
    return deep->whole && sample_size(first->in.type) == 2 && first->in.type == deep->out.type &&
           !has_negative_weight(first) && !has_negative_weight(last_pass(&part->plane)) &&
           !has_negative_weight(deep) && !finish->absolute && finish->offset == finish->divisor / 2 &&
           CEIL_DIV(deep->sum_bound, finish->divisor) <= bound && bound <= MAX(finish->high, -finish->low);
}

/* Several parts are each rounded to the scale of the coarsest before they are added. */
static bool add_depth(Weigher *weigh, const LinearRequest *request, Linear *linear, Error *error) {
    Parts *parts = add_parts(&linear->convolution, MAX(request->parts, 1), error);
    if (!parts) {
        return false;
    }
    LinearRequest of_sums = asking_for_sums(*request);
    Linear planes[AXES] = {0};
    int bits[AXES];
    linear->sum_gain = INT64_MAX;
    for (int i = 0; i < parts->count; i++) {
        const bool weighed = weigh(&of_sums, &planes[i], error);
        parts->list[i].plane = planes[i].convolution;
        if (!weighed || !add_deep_pass(weigh, &of_sums, &planes[i], &parts->list[i], &bits[i], error)) {
            return false;
        }
        linear->exact = planes[i].exact;
        linear->sum_gain = MIN(linear->sum_gain, planes[i].sum_gain);
        of_sums.lines = of_sums.lines ? of_sums.lines + request_line_length(request) : NULL;
    }
    if (parts->count == 1) {
        parts->last = &parts->list->deep;
        const bool finished = finish(request, parts->last, bits[0], linear, error);
        parts->last->stays_in_range = finished && stays_in_range(request, parts->list);
        return finished;
    }
    int64_t bound = 0;
    for (int i = 0; i < parts->count; i++) {
        Linear own = {0};
        finish(&of_sums, &parts->list[i].deep,
               bits[i] + __builtin_ctzll((uint64_t)(planes[i].sum_gain / linear->sum_gain)), &own, error);
        bound = MAX(bound, own.magnitude);
    }
    return begin_total(parts, bound, error) &&
           (parts->total.real || measure_bounds(&parts->total) || refuse_large_sums(request, error)) &&
           finish(request, &parts->total, 0, linear, error);
}

bool weigh_in_depth(Weigher *weigh, const LinearRequest *request, Linear *linear, Error *error) {
    if (request->depth.window.height == 1) {
        return weigh(request, linear, error);
    }
    if (!(request->filter->kernel.weights ? cut_into_planes : add_depth)(weigh, request, linear, error)) {
        return false;
    }
    Parts *parts = linear->convolution.parts;
    linear->convolution = parts->list->plane;
    linear->convolution.parts = parts;
    return true;
}
