#include "pipeline/result.h"

#include "filter/weights.h"

/* Whether the filter's result stays within the range of its input. */
static bool stays_in_range(const Filter *filter) {
    return !filter->kind->blend && filter_averages(filter) && filter_bias(filter) == 0 &&
           fabs(filter_weight_sum(filter) - 1) < UNIT_SUM_MARGIN;
}

static bool drops_sign(const Filter *filter) {
    return filter->kind->is_magnitude || filter->modifiers.absolute || filter->modifiers.has_bias ||
           filter_bias(filter) != 0;
}

/* Whether a built-in filter gives signed results, as --log, --dog, --highpass and derivatives do. A kernel
 * does not count, since every other tool clamps its result in a picture. */
static bool is_signed_by_name(const Filter *filter) {
    return !filter->kernel.weights && !drops_sign(filter) && filter_weight_sum(filter) == 0;
}

/* Unlike is_signed_by_name, this also takes a kernel whose weights sum to about zero, and a bank that has
 * such an output. */
static bool is_signed(const Filter *filter) {
    bool cancels = is_signed_by_name(filter);
    Filter output = *filter;
    output.kernel.outputs = MIN(filter->kernel.outputs, 1);
    for (int i = 0; filter->kernel.weights && !drops_sign(filter) && i < MAX(filter->kernel.outputs, 1);
         i++) {
        const Gain gain = filter_gain(&output);
        cancels |= fabs(gain.factor) < UNIT_SUM_MARGIN && !gain.is_nonnegative;
        output.kernel.weights += kernel_weight_count(&output.kernel);
    }
    return cancels;
}

/* Samples are signed from a filter that `makes_sign` until a later filter drops the sign. */
static ToolSigns follow_signs(const Job *job, bool (*makes_sign)(const Filter *filter)) {
    ToolSigns signs = {0};
    for (const Filter *filter = job->filters; filter < job->filters + job->filter_count; filter++) {
        signs.of_result = makes_sign(filter) || (signs.of_result && !drops_sign(filter));
        signs.of_any_filter |= signs.of_result;
    }
    return signs;
}

ToolSigns tool_signs(const imgconv_job *job) {
    return follow_signs(job, is_signed);
}

static bool has_only_averages(const Job *job) {
    bool averages = true;
    for (int i = 0; i < job->filter_count; i++) {
        averages &= stays_in_range(&job->filters[i]);
    }
    return averages;
}

ImageFormat result_wanted_format(const Job *job, const ImageFormat *result) {
    ImageFormat wanted = *result;
    if (job->has_type && (job->type != result->type || result->maxval == 0)) {
        wanted.type = job->type;
        wanted.maxval = sample_is_unsigned(job->type) ? sample_white(job->type) : 0;
    }
    return wanted;
}

bool result_is_for_display(const Job *job, const FileFormat *format) {
    const bool keeps_values = job->no_rescale || (job->has_type && job->type != IMGCONV_U8);
    return job->in_linear_light || (format && !(format->holds & HOLDS_ANY_TYPE) && !keeps_values);
}

static SampleType stored_type(const Job *job, const ImageFormat *in, const FileFormat *format) {
    const ImageFormat wanted = result_wanted_format(job, in);
    return format ? format_nearest(format, &wanted).type : wanted.type;
}

/* What the job's options and the output's format ask of any input. */
static PlanOptions asked_options(const Job *job, const FileFormat *format) {
    const bool keeps_values = job->has_type && (!sample_is_unsigned(job->type) || job->no_rescale);
    return (PlanOptions){.alpha = job->alpha,
                         .as_data = job->has_type ? keeps_values : format && (format->holds & HOLDS_DATA),
                         .has_type = keeps_values,
                         .type = job->type,
                         .crop = job->crop,
                         .in_linear_light = job->in_linear_light,
                         .unrounded = job->unrounded,
                         .keeps_doubles = job->unrounded,
                         .has_no_data = job->has_no_data,
                         .fills = job->fills,
                         .marks_floats_with_nan = format && (format->holds & MARKS_FLOATS_WITH_NAN),
                         .no_data = job->no_data};
}

/* A chain is not rounded between its filters if its result is data or it holds a signed filter. In a picture
 * of whole numbers, a signed result has its 0 at mid-grey. */
static void choose_rounding(const Job *job, const ImageFormat *in, bool is_measurement,
                            const FileFormat *format, PlanOptions *options) {
    /* With --no-rescale, a picture is still rounded between its filters. */
    const bool is_unsigned_picture = !is_measurement && job->has_type && sample_is_unsigned(job->type);
    options->unrounded |= options->as_data && !is_unsigned_picture;
    const ToolSigns signs = follow_signs(job, is_signed_by_name);
    options->unrounded |= signs.of_any_filter;
    options->centres = signs.of_result && !options->as_data && in->maxval > 0 &&
                       !sample_is_float(stored_type(job, in, format));
}

/* 16-bit floats are summed as F32. They return to their own type, unless the result is data or is stored as
 * another type. For a file this is called only if every filter is an average, since others could overflow
 * F16. */
static void keep_halves(const Job *job, const ImageFormat *in, const FileFormat *format,
                        PlanOptions *options) {
    if (sample_is_half(in->type) && !options->as_data && !job->has_type &&
        stored_type(job, in, format) == in->type) {
        options->has_type = true;
        options->type = in->type;
    }
}

PlanOptions result_options(const Job *job, const ImageFormat *in) {
    PlanOptions options = asked_options(job, NULL);
    keep_halves(job, in, NULL, &options);
    choose_rounding(job, in, false, NULL, &options);
    return options;
}

/* Only averages of unsigned samples are sure to fit the input's type. */
static bool fits_own_type(const Job *job, const ImageFormat *in) {
    return sample_is_unsigned(in->type) && in->maxval > 0 && has_only_averages(job) &&
           (!job->has_type || job->type == in->type);
}

/* Makes a measurement's result data, of a type that holds it. */
static void keep_numbers(const Job *job, const ImageInfo *info, const FileFormat *format,
                         PlanOptions *options) {
    const SampleType type = info->format.type;
    const bool is_unsigned = sample_is_unsigned(type) && info->format.maxval > 0;
    if (fits_own_type(job, &info->format)) {
        return;
    }
    options->as_data = true;
    if (sample_is_float(type) || (info->file_format->holds & HOLDS_DATA)) {
        return;
    }
    /* Doubles would round 64-bit integers, so whole results of those stay whole. */
    const int64_t magnitude = is_unsigned ? UINT16_MAX : info->magnitude;
    options->has_type = job->has_type || (magnitude > 0 && (!format || (format->holds & HOLDS_ANY_TYPE)));
    options->type = job->has_type ? IMGCONV_I32 : magnitude <= WHOLE_F32_LIMIT ? IMGCONV_F32 : IMGCONV_F64;
}

/* The plan stores a file's result in its integer type, unless the sink must see the values first. The sink
 * reports NaN, checks how the values fit an unsigned output, and chooses the mark of such an output. */
static void leave_rounding_to_sink(const Job *job, const Holes *frame, const FileFormat *format,
                                   PlanOptions *options) {
    const bool checks_range = reader_info(frame->reader)->is_measurement && !job->no_rescale &&
                              sample_is_unsigned(stored_type(job, &frame->format, format));
    options->has_type = !(frame->is_marked && sample_is_unsigned(options->type));
    options->leaves_floats = true;
    options->type = checks_range || sample_is_unsigned(options->type) ? IMGCONV_I32 : options->type;
}

PlanOptions result_options_of_frame(const Job *job, const Holes *frame, const FileFormat *format) {
    const ImageInfo *info = reader_info(frame->reader);
    PlanOptions options = asked_options(job, format);
    options.has_no_data = frame->is_marked;
    options.no_data = frame->is_marked ? frame->mark : 0;
    options.alpha = frame->alpha_hides ? ALPHA_KEEP : options.alpha;
    options.mark_is_spare = frame->mark_is_spare;
    const bool is_volume = job_reach(job).is_named || job_layout_has_depth(job);
    if (is_volume && !job->has_type && fits_own_type(job, &frame->format)) {
        options.as_data = false; /* which would take up to eight times the room */
    }
    if (info->is_measurement && !options.as_data) {
        keep_numbers(job, info, format, &options);
    }
    if (options.has_type && !sample_is_float(options.type)) {
        leave_rounding_to_sink(job, frame, format, &options);
    }
    if (has_only_averages(job)) {
        keep_halves(job, &frame->format, format, &options);
    }
    choose_rounding(job, &frame->format, info->is_measurement, format, &options);
    return options;
}
