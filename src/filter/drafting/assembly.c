#include "filter/drafting/assembly.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/weights.h"

bool wants_floats(const LinearRequest *request) {
    return request->result == RESULT_DATA ||
           (request->result == RESULT_TYPED && sample_is_float(request->type));
}

static bool fits_singles(const Pass *pass) {
    return pass->sample_bound <= WHOLE_F32_LIMIT;
}

bool sums_in_singles(const LinearRequest *request) {
    const SampleType type = request->shape.in.type;
    return sample_is_float(type) ? type == IMGCONV_F32 && !request->in_doubles
                                 : request->in_singles && fits_singles(&request->shape);
}

bool may_round(const LinearRequest *request, int64_t divisor) {
    return divisor != 1 || (wants_floats(request) &&
                            (request->gives_sums || request->in_doubles || request->result == RESULT_TYPED));
}

bool refuse_large_sums(const LinearRequest *request, Error *error) {
    const bool is_float = request->result == RESULT_TYPED && sample_is_float(request->type);
    return FAIL(error, "the sums of %s would not fit in 64 bits; scale it down%s", request->filter->name,
                request->weights_alpha ? " or add --alpha independent"
                : is_float             ? ""
                                       : " or add --type f64");
}

bool measure_bounds(Pass *pass) {
    Int128 magnitude = 0;
    pass->weight_bound = 0;
    for (size_t i = 0; i < pass_weight_count(pass); i++) {
        magnitude += llabs(pass->whole[i]);
        pass->weight_bound = MAX(pass->weight_bound, llabs(pass->whole[i]));
    }
    if (magnitude >= SUM_LIMIT || magnitude * pass->sample_bound >= SUM_LIMIT) {
        return false;
    }
    pass->sum_bound = (int64_t)magnitude * pass->sample_bound;
    return true;
}

int64_t give_sums(Pass *pass, int dropped_bits, bool allow_u16) {
    const int64_t divisor = (int64_t)1 << dropped_bits;
    const int64_t bound = (pass->sum_bound + divisor / 2) / divisor;
    const bool is_unsigned = allow_u16 && sample_is_unsigned(pass->in.type) && !has_negative_weight(pass);
    pass->out.type = is_unsigned && bound <= UINT16_MAX ? IMGCONV_U16
                     : bound <= INT32_MAX               ? IMGCONV_I32
                                                        : IMGCONV_I64;
    pass->out.maxval = pass->out.type == IMGCONV_U16 ? UINT16_MAX : 0;
    pass->finish = (Finish){.offset = divisor / 2, .divisor = divisor, .real_divisor = (double)divisor};
    finish_set_range(&pass->finish, &pass->out);
    return bound;
}

/* floor(divisor * (bias + 1/2)): adding this before a flooring division rounds sum / divisor + bias. */
static Int128 rounding_offset(int64_t divisor, double bias) {
    int64_t top = 0, bottom = 1;
    if (!as_fraction(bias, &top, &bottom)) {
        bottom = (int64_t)1 << 30;
        top = (int64_t)floor(bias * (double)bottom);
    }
    const Int128 numerator = (Int128)divisor * (2 * (Int128)top + bottom), denominator = 2 * (Int128)bottom;
    return numerator / denominator - (numerator % denominator < 0);
}

bool finish_sums(const LinearRequest *request, int64_t divisor, Pass *pass, Linear *linear) {
    if (request->gives_sums) {
        linear->sum_gain = divisor;
        linear->magnitude = give_sums(pass, 0, false);
        return divisor > 0;
    }
    const double bias = filter_bias(request->filter);
    const Int128 offset = rounding_offset(divisor, bias);
    const bool fits = divisor > 0 && offset < SUM_LIMIT && offset > -SUM_LIMIT;
    linear->magnitude = fits ? pass->sum_bound / divisor + (int64_t)fabs(bias) + 2 : 0;
    if (request->result == RESULT_PICTURE) {
        pass->out.type = request->shape.in.type;
        pass->out.maxval = request->shape.in.maxval;
    } else {
        const bool whole = linear->exact && divisor == 1 && bias == floor(bias);
        const SampleType whole_type = linear->magnitude <= INT32_MAX ? IMGCONV_I32 : IMGCONV_I64;
        pass->out.type = request->result == RESULT_TYPED ? sample_summed_as(request->type)
                         : whole                         ? whole_type
                                                         : IMGCONV_F64;
        pass->out.maxval = 0;
    }
    pass->finish = (Finish){.absolute = request->filter->modifiers.absolute,
                            .offset = fits ? (int64_t)offset : 0,
                            .divisor = MAX(divisor, 1),
                            .real_divisor = (double)divisor,
                            .real_bias = bias};
    finish_set_range(&pass->finish, &pass->out);
    return fits || sample_is_float(pass->out.type);
}

void read_floats(Pass *pass) {
    if (sample_is_float(pass->in.type)) {
        pass->sample_bound = 0;
    } else {
        pass->in.type = fits_singles(pass) ? IMGCONV_F32 : IMGCONV_F64;
    }
}

void finish_reals(const LinearRequest *request, Pass *pass, Linear *linear) {
    const bool typed =
        !request->gives_sums && request->result == RESULT_TYPED && sample_is_float(request->type);
    pass->out.type = typed                      ? sample_summed_as(request->type)
                     : sums_in_singles(request) ? IMGCONV_F32
                                                : IMGCONV_F64;
    pass->out.maxval =
        request->result == RESULT_PICTURE && !request->gives_sums ? request->shape.in.maxval : 0;
    pass->finish = (Finish){.divisor = 1, .real_divisor = 1};
    if (!request->gives_sums) {
        pass->finish.absolute = request->filter->modifiers.absolute;
        pass->finish.real_bias = filter_bias(request->filter);
    }
    linear->sum_gain = 1;
}

bool may_split(const Pass *shape) {
    return !shape->bank && shape->width > 1 && shape->height > 1;
}

bool begin_dense(const Pass *shape, Convolution *convolution, Error *error) {
    convolution->has_dense = true;
    convolution->dense = *shape;
    return (convolution->dense.whole = allocate(pass_weight_count(shape), sizeof(int64_t), error)) != NULL;
}

bool begin_split(const Pass *shape, bool whole, Convolution *convolution, Error *error) {
    Pass *across = &convolution->across, *down = &convolution->down;
    *across = *down = *shape;
    across->height = down->width = 1;
    across->top = down->left = 0;
    across->out.height = shape->in.height;
    convolution->has_split = true;
    if (whole) {
        return (across->whole = allocate((size_t)shape->width, sizeof(int64_t), error)) &&
               (down->whole = allocate((size_t)shape->height, sizeof(int64_t), error));
    }
    return (across->real = allocate((size_t)shape->width, sizeof(double), error)) &&
           (down->real = allocate((size_t)shape->height, sizeof(double), error));
}

static void free_weights(Pass *pass) {
    free(pass->whole);
    free(pass->real);
    pass->whole = NULL;
    pass->real = NULL;
}

void drop_split(Convolution *convolution) {
    free_weights(&convolution->across);
    free_weights(&convolution->down);
    convolution->has_split = false;
}

void convolution_free(Convolution *convolution) {
    Parts *parts = convolution->parts;
    if (!parts) {
        drop_split(convolution);
        free_weights(&convolution->dense);
    } else if (--parts->users == 0) {
        for (int i = 0; i < parts->count; i++) {
            convolution_free(&parts->list[i].plane);
            free_weights(&parts->list[i].deep);
        }
        free_weights(&parts->total);
        free(parts->list);
        free(parts);
    }
    *convolution = (Convolution){0};
}

static bool copy_weights(const Pass *pass, Pass *copy, Error *error) {
    const size_t count = pass_weight_count(pass);
    copy->whole = pass->whole ? allocate_copy(pass->whole, count, sizeof *pass->whole, error) : NULL;
    copy->real = pass->real ? allocate_copy(pass->real, count, sizeof *pass->real, error) : NULL;
    return copy->whole || copy->real || (!pass->whole && !pass->real);
}

bool convolution_copy(const Convolution *convolution, Convolution *copy, Error *error) {
    *copy = *convolution;
    if (copy->parts) {
        copy->parts->users++;
        return true;
    }
    bool copied = copy_weights(&convolution->dense, &copy->dense, error);
    copied &= copy_weights(&convolution->across, &copy->across, error);
    copied &= copy_weights(&convolution->down, &copy->down, error);
    return copied;
}

static double pass_flat_sum(const Pass *pass, double sample) {
    return (double)finish_whole(&pass->finish, (int64_t)sample * pass_weight_sum(pass));
}

double convolution_flat_sum(const Convolution *convolution, int64_t sample) {
    const Parts *parts = convolution->parts;
    if (!parts) {
        const double first = pass_flat_sum(first_pass(convolution), (double)sample);
        return convolution->has_dense ? first : pass_flat_sum(last_pass(convolution), first);
    }
    double total = 0;
    for (const struct Part *part = parts->list; part < parts->list + parts->count; part++) {
        const double plane = convolution_flat_sum(&part->plane, sample);
        total += part->deep.whole ? pass_flat_sum(&part->deep, plane) : plane;
    }
    return total;
}

void put_down_first(Convolution *convolution) {
    Pass *across = &convolution->across, *down = &convolution->down;
    convolution->down_first = true;
    down->out.width = down->in.width;
    across->in.height = across->out.height = down->out.height;
}

bool join_whole_passes(Convolution *convolution, int dropped_bits) {
    Pass *first = convolution->down_first ? &convolution->down : &convolution->across;
    Pass *second = convolution->down_first ? &convolution->across : &convolution->down;
    if (!measure_bounds(first)) {
        return false;
    }
    second->sample_bound = give_sums(first, dropped_bits, true);
    second->in = first->out;
    return measure_bounds(second);
}

void join_real_passes(const LinearRequest *request, Linear *linear) {
    Convolution *convolution = &linear->convolution;
    finish_reals(request, &convolution->down, linear);
    read_floats(&convolution->across);
    convolution->across.out.type = sums_in_singles(request) ? IMGCONV_F32 : IMGCONV_F64;
    convolution->across.finish = (Finish){.divisor = 1, .real_divisor = 1};
    convolution->down.in = convolution->across.out;
    convolution->down.sample_bound = 0;
}
