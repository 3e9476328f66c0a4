#include "filter/plan.h"

#include <stdlib.h>

#include "core/memory.h"
#include "filter/weights.h"

enum { MOST_CONVERSIONS = 2 }; /* stages that only convert, besides one after each filter */

typedef struct {
    Plan *plan;
    const PlanOptions *options;
    ImageFormat picture; /* the input as it was given */
    double result_mark;  /* the mark that the result is to have, if it can hold that */
    int light_white;     /* the white of linear light; 0 without --linear */
    bool keeps_digits;   /* the filters of a chain on an integer picture do not round their results */
} Planner;

/* Adds a stage that only converts. Its output's mark is `wanted_mark`, if the new type can hold that. */
static Conversion *add_conversion(Planner *planner, SampleType type, int maxval, double wanted_mark) {
    Plan *plan = planner->plan;
    const ImageFormat in = plan->out;
    plan->out.type = type;
    plan->out.maxval = maxval;
    Stage *stage = &plan->stages[plan->count++];
    *stage = (Stage){
        .in = in,
        .out = plan->out,
        .window = {1, 1, .dilation = 1, .border = BORDER_REPLICATE},
        .load = {LOAD_CONVERT, in, plan->out, .conversion = conversion_between(&in, &plan->out, NULL)},
        .alpha = ALPHA_INDEPENDENT};
    Conversion *conversion = &stage->load.conversion;
    conversion->white = conversion->new_white;
    conversion->nudge = sample_is_float(in.type) ? TIE_NUDGE : 0;
    if (plan->is_marked) {
        conversion->missing = missing_between(plan->mark, wanted_mark, &plan->out);
        plan->mark = conversion->missing.out;
    }
    return conversion;
}

static void set_curve(const Planner *planner, bool decodes, Conversion *conversion) {
    const int white = planner->picture.maxval, light_white = planner->light_white;
    const bool of_bytes = light_white == SHALLOW_LIGHT && white <= UINT8_MAX;
    conversion->curve = decodes ? (of_bytes ? CURVE_DECODE_BYTES : CURVE_DECODE)
                                : (of_bytes ? CURVE_ENCODE_BYTES : CURVE_ENCODE);
    conversion->white = decodes ? white : light_white;
    conversion->new_white = decodes ? light_white : white;
}

/* Linear light is kept in whole numbers where it can be, since those give the same bytes everywhere. But 24
 * bits of light times 16 of alpha would leave no bits for the weights. */
static bool decode(Planner *planner, Error *error) {
    const ImageFormat *in = &planner->picture;
    if (in->maxval == 0 || sample_is_float(in->type)) {
        return FAIL(error, "--linear decodes the sRGB of 8- and 16-bit pictures, but this is %s",
                    in->maxval ? "a float picture, which is linear already" : "a matrix");
    }
    const bool is_deep = in->type != IMGCONV_U8;
    const bool in_doubles = planner->keeps_digits || planner->options->as_data || (is_deep && in->has_alpha);
    planner->light_white = in_doubles ? in->maxval : is_deep ? DEEP_LIGHT : SHALLOW_LIGHT;
    const SampleType type = in_doubles ? IMGCONV_F64 : is_deep ? IMGCONV_I32 : IMGCONV_U16;
    const double mark = in_doubles ? NAN : floor(planner->plan->mark * planner->light_white / in->maxval);
    set_curve(planner, true, add_conversion(planner, type, planner->light_white, mark));
    return true;
}

/* Mid-grey as a bias. Under --linear, a bias counts in levels of linear light. */
static double mid_grey(const Planner *planner) {
    const double white = planner->picture.maxval;
    const double level = mid_grey_level(&planner->picture);
    return planner->light_white ? decode_share(level / white) * white : level;
}

/* The type in which the last filter leaves a result that is to have `type`. Alpha is copied without clamping,
 * and only a conversion turns a NaN into a hole or keeps a rounded half off the mark. In those cases this is
 * a wider type, and a conversion follows. */
static SampleType last_filters_type(const Plan *plan, const PlanOptions *options) {
    const SampleType from = sample_summed_as(plan->out.type), type = options->type;
    if (!plan->is_marked && !plan->out.has_alpha && !options->leaves_floats) {
        return type;
    }
    return sample_is_float(type)                          ? sample_summed_as(type)
           : sample_is_float(from)                        ? from
           : plan->out.has_alpha && sample_size(type) < 4 ? IMGCONV_I32
                                                          : type;
}

static bool add_filter(Planner *planner, const Filter *filter, bool is_last, Error *error) {
    Plan *plan = planner->plan;
    const PlanOptions *options = planner->options;
    const bool is_final = is_last && !planner->light_white && (options->as_data || !planner->keeps_digits);
    StageOptions stage_options = {
        options->alpha,
        RESULT_PICTURE,
        last_filters_type(plan, options),
        .in_doubles = options->has_type && options->type == IMGCONV_F64,
        .in_singles = options->has_type && sample_summed_as(options->type) == IMGCONV_F32 &&
                      !planner->light_white && (is_last || !options->keeps_doubles),
        .crop = is_last ? options->crop : (Size){0},
        .level = planner->light_white ? (double)planner->light_white / planner->picture.maxval : 1,
        .centre = is_last && options->centres ? mid_grey(planner) : 0,
        .missing = {plan->is_marked, options->fills, plan->mark,
                    is_final ? planner->result_mark : plan->mark},
        .is_final = is_final,
        .marks_floats_with_nan = options->marks_floats_with_nan,
        .planes = plan->out_planes};
    /* Alpha can weight only a picture, so one that is not rounded goes on as a picture of doubles. */
    const bool stays_picture =
        !is_last && planner->keeps_digits && plan->out.has_alpha && plan->out.maxval > 0;
    if (stays_picture) {
        stage_options.result = RESULT_TYPED;
        stage_options.type = IMGCONV_F64;
    } else if (is_last && (options->as_data || options->has_type) && !planner->light_white) {
        stage_options.result = options->has_type ? RESULT_TYPED : RESULT_DATA;
    } else if (planner->keeps_digits) {
        stage_options.result = RESULT_DATA;
    }
    Stage *stage = &plan->stages[plan->count++];
    *stage = (Stage){filter, .in = plan->out};
    if (!draft_stage(stage, &stage_options, &plan->magnitude, error)) {
        return false;
    }
    if (stays_picture || (options->has_type && !options->as_data)) {
        stage->out.maxval = stage->in.maxval;
    }
    plan->out = stage->out;
    plan->out_planes = stage->depth.out;
    plan->mark = stage->ending.missing.out;
    if (!is_last && planner->light_white && sample_is_float(plan->out.type) && !planner->keeps_digits) {
        Conversion *clamp = add_conversion(planner, IMGCONV_F64, plan->out.maxval, NAN);
        clamp->clamps_floats = true;
        clamp->low = 0;
        clamp->high = plan->out.maxval;
    }
    return true;
}

/* If the last filter is a lone convolution, it takes the conversion that follows it as its ending, so that a
 * back end can do both at once. Returns whether it did. */
static bool join_conversion(Plan *plan) {
    Stage *stage = &plan->stages[plan->count - 2];
    if (!stage->filter || stage->ending.kind != END_PLAIN || stage->ending.keep_alpha ||
        stage->in.channels != stage->out.channels) {
        return false;
    }
    stage->ending = (Ending){END_CONVERT,
                             stage->in,
                             plan->out,
                             .terms = 1,
                             .sum_type = stage->out.type,
                             .conversion = stage[1].load.conversion};
    stage->out = plan->out;
    plan->count--;
    return true;
}

/* A filter that is alone in linear light also takes the decoding as its load. */
static void join_decoding(Plan *plan) {
    Stage *stages = plan->stages;
    if (plan->count == 2 && stages[1].load.kind == LOAD_PLAIN) {
        stages[1].in = stages[1].ending.source = plan->in;
        stages[1].load = stages[0].load;
        stages[0] = stages[--plan->count];
    }
}

static void end_chain(Planner *planner) {
    Plan *plan = planner->plan;
    const PlanOptions *options = planner->options;
    const ImageFormat *picture = &planner->picture;
    const SampleType data_type = options->has_type ? options->type : IMGCONV_F64;
    if (planner->light_white) {
        const bool wants_nan =
            options->marks_floats_with_nan && options->as_data && sample_is_float(data_type);
        set_curve(planner, false,
                  add_conversion(planner, options->as_data ? data_type : picture->type,
                                 options->as_data ? 0 : picture->maxval,
                                 wants_nan ? NAN : planner->result_mark));
        if (join_conversion(plan)) {
            join_decoding(plan);
        }
    } else if (planner->keeps_digits && !options->as_data) {
        add_conversion(planner, picture->type, picture->maxval, planner->result_mark);
        join_conversion(plan);
    } else if (options->has_type && plan->out.type != options->type &&
               !(options->leaves_floats && sample_is_float(plan->out.type))) {
        const double mark = sample_is_float(options->type) ? plan->mark : floor(plan->mark + 0.5);
        add_conversion(planner, options->type, plan->out.maxval, mark)->nudge = 0;
        join_conversion(plan);
    }
}

bool plan_create(Plan *plan, const Filter *filters, int count, const ImageFormat *in, int64_t magnitude,
                 const PlanOptions *options, Error *error) {
    *plan = (Plan){.in = *in,
                   .out = *in,
                   .magnitude = magnitude,
                   .mark = options->no_data,
                   .in_planes = options->planes,
                   .out_planes = options->planes,
                   .stages = allocate_zeroed(2 * (size_t)count + MOST_CONVERSIONS, sizeof(Stage), error)};
    plan->is_marked = options->has_no_data && mark_fits(in, &plan->mark);
    plan->in_mark = plan->mark;
    Planner planner = {plan, options, *in, options->mark_is_spare && options->as_data ? NAN : plan->mark,
                       .keeps_digits =
                           options->unrounded && count > 1 && in->maxval > 0 && !sample_is_float(in->type)};
    bool planned = plan->stages && (!options->in_linear_light || decode(&planner, error));
    for (int i = 0; planned && i < count; i++) {
        planned = add_filter(&planner, &filters[i], i + 1 == count, error);
    }
    if (planned) {
        end_chain(&planner);
    } else {
        plan_free(plan);
    }
    return planned;
}

void plan_free(Plan *plan) {
    for (int i = 0; plan->stages && i < plan->count; i++) {
        for (int j = 0; j < plan->stages[i].convolution_count; j++) {
            convolution_free(&plan->stages[i].convolutions[j]);
        }
    }
    free(plan->stages);
    *plan = (Plan){0};
}

Rows plan_input_rows(const Plan *plan, int from_stage, Rows out) {
    Rows rows = {.first = out.first, .count = out.count};
    for (int i = plan->count - 1; i >= from_stage; i--) {
        rows = stage_input_rows(&plan->stages[i], rows);
    }
    return rows;
}

Planes plan_input_planes(const Plan *plan, int from_stage, Planes out) {
    for (int i = plan->count - 1; i >= from_stage; i--) {
        out = stage_is_deep(&plan->stages[i]) ? depth_input_planes(&plan->stages[i].depth, out) : out;
    }
    return out;
}

size_t plan_weight_bytes(const Plan *plan) {
    size_t count = 0;
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->count; stage++) {
        count += stage->filter ? kernel_weight_count(&stage->filter->kernel) : 0;
        for (int i = 0; i < stage->convolution_count; i++) {
            const Convolution *convolution = &stage->convolutions[i];
            count += pass_weight_count(first_pass(convolution)) *
                     (size_t)(convolution->parts ? convolution->parts->count : 1);
        }
    }
    return count * sizeof(double);
}

int plan_halo_rows(const Plan *plan) {
    int64_t rows = 0;
    for (int i = 0; i < plan->count; i++) {
        rows += (int64_t)(plan->stages[i].window.height - 1) * plan->stages[i].window.dilation;
    }
    return (int)MIN(rows, plan->in.height);
}

bool plan_wraps(const Plan *plan) {
    for (int i = 0; i < plan->count; i++) {
        if (plan->stages[i].window.border == BORDER_WRAP) {
            return true;
        }
    }
    return false;
}

bool plan_can_stack(const Plan *plan) {
    bool can = true;
    for (int i = 0; i < plan->count; i++) {
        can &= plan_input_rows(plan, i, (Rows){.count = plan->out.height}).first == 0 &&
               !plan->stages[i].pads_mask;
    }
    return can;
}
