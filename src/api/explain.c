/* --explain and the timing table: the plan in words. */
#include <inttypes.h>
#include <stdio.h>

#include "api/file.h"
#include "core/path.h"

enum { SHOWN_SIDE = 15, LINE_SIZE = 1024 };

static void explain_image(const Notes *out, const char *role, const char *name, const ImageFormat *format) {
    char scale[32] = "matrix";
    if (format->maxval) {
        snprintf(scale, sizeof scale, "0..%d", format->maxval);
    }
    note(out, "%-11s %s: %dx%d, %d channel%s%s, %s (%s)", role, name, format->width, format->height,
         format->channels, format->channels == 1 ? "" : "s", format->has_alpha ? " with alpha" : "",
         sample_type_name(format->type), scale);
}

static void explain_weights(const Notes *out, const char *role, const Pass *pass) {
    /* A column is shown as a row. */
    const int columns = pass->width == 1 ? pass->height : pass->width,
              rows = pass->width == 1 ? 1 : pass->height;
    const int digits = pass->whole ? snprintf(NULL, 0, "%" PRId64, pass->weight_bound) + 2 : 12;
    for (int a = 0; a < MIN(rows, SHOWN_SIDE); a++) {
        char line[LINE_SIZE];
        int used = 0;
        for (int b = 0; b < MIN(columns, SHOWN_SIDE); b++) {
            const size_t i = (size_t)a * (size_t)columns + (size_t)b, room = sizeof line - (size_t)used;
            used += pass->whole ? snprintf(line + used, room, "%*" PRId64, digits, pass->whole[i])
                                : snprintf(line + used, room, " %*.6g", digits, pass->real[i]);
        }
        note(out, "  %-8s%.*s%s", a ? "" : role, used, line, columns > SHOWN_SIDE ? " ..." : "");
    }
    if (rows > SHOWN_SIDE || pass->bank) {
        note(out, "            ...");
    }
    if (pass->whole) {
        note(out, "            over %.17g, summed in %d bits", pass->finish.real_divisor,
             pass->sum_bound <= INT32_MAX ? 32 : 64);
    }
}

/* Of a kernel of three axes, only the first plane is shown. */
static void explain_convolution(const Notes *out, const Convolution *convolution) {
    const Parts *parts = convolution->parts;
    for (int i = 0; parts && i < (parts->list->deep.height ? parts->count : 1); i++) {
        explain_convolution(out, &parts->list[i].plane);
        if (parts->list[i].deep.height) {
            explain_weights(out, "depth", &parts->list[i].deep);
        }
    }
    if (parts && parts->count > 1) {
        note(out, "  then      %d such %s are added%s", parts->count,
             parts->list->deep.height ? "parts" : "planes", parts->total.whole ? ", and divided" : "");
    }
    for (int j = 0; !parts && j < (convolution->has_dense ? 1 : 2); j++) {
        const Pass *pass = j ? last_pass(convolution) : first_pass(convolution);
        explain_weights(out,
                        convolution->has_dense         ? "weights"
                        : pass == &convolution->across ? "across"
                                                       : "down",
                        pass);
    }
}

static void explain_conversion(const Notes *out, const Conversion *conversion) {
    const char *type = sample_type_name(conversion->to.type);
    if (curve_decodes(conversion->curve)) {
        note(out, "decode      sRGB to linear light, as %s of 0..%d", type, (int)conversion->new_white);
    } else if (conversion->curve != CURVE_NONE) {
        note(out, "encode      linear light to sRGB, as %s", type);
    } else if (conversion->clamps_floats) {
        note(out, "clamp       to black and white");
    } else {
        note(out, "convert     to %s", type);
    }
}

static void explain_missing(const Notes *out, const Ending *ending) {
    if (ending->missing.is_marked) {
        note(out, "  missing   samples of %.17g, marked %.17g in the result", ending->missing.in,
             ending->missing.out);
    }
    if (mask_averages(&ending->mask)) {
        note(out, "  mask      each average is over the valid samples alone%s",
             ending->missing.fills ? ", and fills the holes" : "");
    } else if (ending->mask.count) {
        note(out, "  mask      a result is missing if a weight other than 0 meets a missing sample");
    }
}

static void explain_filter(const Notes *out, const Stage *stage) {
    static const char *const alpha_modes[] = {[ALPHA_WEIGHTED] = "colours are weighted by it",
                                              [ALPHA_KEEP] = "kept as it is",
                                              [ALPHA_INDEPENDENT] = "filtered like a colour"};
    const Filter *filter = stage->filter;
    const Pass *first = first_pass(stage->convolutions);
    const Window *window = &stage->window;
    const EndingKind closing = stage->ending.kind;
    const ImageFormat *result = closing == END_CONVERT ? &last_pass(stage->convolutions)->out : &stage->out;
    const Finish *finish = closing == END_PLAIN || closing == END_MARK_HOLES || closing == END_CONVERT
                               ? &last_pass(stage->convolutions)->finish
                               : &stage->ending.finish;
    note(out, "filter      %s: %dx%d%s, dilation %d, border %s, reaching %d left and %d up", filter->name,
         window->width, window->height, first->bank ? " bank" : "", window->dilation,
         border_name(filter_border(filter)), window->left, window->top);
    if (stage_is_deep(stage)) {
        note(out, "  planes    %d in depth, reaching %d back", stage->depth.window.height,
             stage->depth.window.top);
    }
    for (int i = 0; i < stage->convolution_count - stage->ending.mask.count; i++) {
        explain_convolution(out, &stage->convolutions[i]);
    }
    if (closing == END_UNSHARP) {
        note(out, "  then      in + %g (in - blurred), where they differ by %g or more", filter->amount,
             filter->threshold);
    } else if (filter->kind->explanation) {
        note(out, "  then      %s", filter->kind->explanation);
    }
    const double divisor = fabs((double)stage->ending.gains[0]) * finish->real_divisor;
    if (closing == END_SUM && !mask_averages(&stage->ending.mask) && divisor != 1) {
        note(out, "  then      divided by %.17g", divisor);
    }
    explain_missing(out, &stage->ending);
    if (finish->absolute || finish->real_bias != 0) {
        note(out, "  then      %s%g is added", finish->absolute ? "the sign is dropped and " : "",
             finish->real_bias);
    }
    note(out, "  arithmetic %s%s; the result is %s%s",
         !first->whole  ? "floating point"
         : stage->exact ? "exact whole numbers"
                        : "whole numbers, from weights quantised once",
         stage->convolutions[0].has_split ? ", separable" : "", sample_type_name(result->type),
         sample_is_float(result->type)                           ? ""
         : result->maxval || sample_is_short_whole(result->type) ? ", rounded half up and clamped"
                                                                 : ", not clamped");
    if (stage->out.has_alpha) {
        note(out, "  alpha     %s",
             stage->ending.weights_alpha && stage->ending.keep_alpha
                 ? "weights the blur, and is kept as it is"
                 : alpha_modes[stage->alpha]);
    }
}

static bool explain_run(FileRun *run, const Notes *out, Error *error) {
    Volumes volumes = {0, 1};
    if (run->prepared->plan.in_planes && !file_run_find_volumes(run, &volumes, error)) {
        return false;
    }
    Runner runner = job_runner(run->job, &run->prepared->programs);
    const Plan *plan = &run->prepared->plan;
    const Program *program = runner_begin(&runner, error) ? runner_program(&runner, error) : NULL;
    if (program) {
        const ProgramInfo *info = &program->info;
        const ImageFormat stored = file_run_stored_format(run, &plan->out);
        explain_image(out, "input", path_of_input(run->input), &plan->in);
        if (volumes.depth) {
            note(out, "volume      %d planes, which are %d frame%s apart", volumes.depth, volumes.step,
                 volumes.step == 1 ? "" : "s");
        } else if (plan->in_planes) {
            note(out, "volume      all frames");
        }
        for (int i = 0; i < plan->count; i++) {
            const Stage *stage = &plan->stages[i];
            if (stage->load.kind == LOAD_CONVERT) {
                explain_conversion(out, &stage->load.conversion);
            }
            if (stage->filter) {
                explain_filter(out, stage);
            }
            if (stage->ending.kind == END_CONVERT) {
                explain_conversion(out, &stage->ending.conversion);
            }
        }
        explain_image(out, "output", run->output ? run->output : "none", &stored);
        note(out, "back end    %s on %s: %s", info->backend->name,
             program->engine->on_gpu ? info->device : "the CPU", runner.reason);
        note(out, "algorithm   %s%s%s", info->algorithm, info->reason ? ": " : "",
             info->reason ? info->reason : "");
    }
    runner_end(&runner);
    return program != NULL;
}

bool tool_explain(imgconv_job *job, const char *input, const char *output, imgconv_text_function *print,
                  void *context, imgconv_error *error) {
    if (!job_prepare(job, error)) {
        return false;
    }
    FileRun run = {job, input, output, .notes = &job->notes};
    const bool explained = file_run_open(&run, error) && file_run_find_nan(&run, error) &&
                           explain_run(&run, &(Notes){print, context}, error);
    if (!explained) {
        file_run_blame(&run, error);
    }
    file_run_close(&run);
    return explained;
}

static const char *border_hint(const Filter *filter) {
    if (filter->modifiers.has_border || filter_border(filter) != BORDER_ZERO ||
        (int64_t)filter_width(filter) * filter_height(filter) * filter_depth(filter) == 1) {
        return "";
    }
    return filter_gain(filter).is_nonnegative
               ? " by default, so edges darken; --border replicate avoids that"
               : " by default, so edges darken or glow; --border replicate avoids that";
}

void tool_describe_filters(const imgconv_job *job, imgconv_text_function *print, void *context) {
    const Notes out = {print, context};
    for (const Filter *filter = job->filters; filter < job->filters + job->filter_count; filter++) {
        char more[48] = "";
        if (filter_depth(filter) > 1) {
            append_text(more, sizeof more, "x%d", filter_depth(filter));
        }
        if (filter->modifiers.dilation > 1) {
            append_text(more, sizeof more, ", dilation %d", filter->modifiers.dilation);
        }
        note(&out, "  kernel     %s (%dx%d%s)", filter->name, filter_width(filter), filter_height(filter),
             more);
        note(&out, "  border     %s%s", border_name(filter_border(filter)), border_hint(filter));
    }
}
