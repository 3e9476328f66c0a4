/* The input's side of a FileRun: opening it, and moving from frame to frame with a plan for each. */
#include <stdlib.h>

#include "api/file.h"
#include "codec/metadata/curve.h"
#include "core/path.h"
#include "pipeline/result.h"

static Prepared *take_plan(const FileRun *run, int64_t magnitude, Error *error) {
    PlanKey key = {run->holes.format, magnitude, result_options_of_frame(run->job, &run->holes, run->format),
                   job_backend(run->job)};
    const Reach reach = job_reach(run->job);
    if (reach.halo > 0) { /* the planes of a volume are read one by one, but need one plan */
        key.options.planes = 2 * reach.halo + 1;
        key.magnitude = run->holes.format.type == IMGCONV_I64 && !run->holes.magnitude
                            ? MAX(magnitude, -(int64_t)INT32_MIN)
                            : magnitude;
    }
    return cache_take(run->job, &key, error);
}

static void return_plan(FileRun *run) {
    cache_return(run->job, run->prepared);
    run->prepared = NULL;
}

/* Whether the range of the samples decides how weights are quantised, or whether real ones are summed as F32.
 */
static bool has_inexact_sums(const Plan *plan) {
    const bool may_be_single = sample_summed_as(plan->out.type) == IMGCONV_F32;
    bool found = false;
    for (const Stage *stage = plan->stages; stage < plan->stages + plan->count; stage++) {
        found |= stage->filter && !stage->exact && (first_pass(stage->convolutions)->whole || may_be_single);
    }
    return found;
}

/* Exact sums are planned for the samples' own range, `magnitude`. Others are planned for the range
 * of the whole type, so that a matrix, a tile of it and the same array in memory are all summed alike. */
static bool plan_for_range(FileRun *run, int64_t magnitude, Error *error) {
    const ImageInfo *info = reader_info(run->reader);
    const bool has_own_range = (info->file_format->holds & HOLDS_DATA) || run->source.loaded;
    const int64_t of_type = info->type_magnitude ? info->type_magnitude : -(int64_t)INT32_MIN;
    return_plan(run);
    run->prepared = take_plan(run, magnitude, error);
    if (run->prepared && has_own_range && magnitude > 0 && magnitude < of_type &&
        has_inexact_sums(&run->prepared->plan)) {
        return_plan(run);
        run->prepared = take_plan(run, of_type, error);
    }
    return run->prepared != NULL;
}

/* The range of a matrix on a pipe is known only once all of it is read. That range matters if small numbers
 * could be summed exactly, but the largest of its type could not. */
static bool depends_on_range(const FileRun *run) {
    const ImageInfo *info = reader_info(run->reader);
    Error ignored;
    Prepared *if_small =
        info->size_is_unproven && info->format.maxval == 0 && !sample_is_float(info->format.type)
            ? take_plan(run, 1, &ignored)
            : NULL;
    bool depends = if_small && !run->prepared;
    for (int i = 0; if_small && !depends && i < run->job->filter_count; i++) {
        depends = run->prepared->plan.stages[i].exact != if_small->plan.stages[i].exact;
    }
    cache_return(run->job, if_small);
    return depends;
}

static bool plan_loaded_frame(FileRun *run, Error *error) {
    Source *source = &run->source;
    return source_load(source, source_memory(source), job_memory(run->job), error) &&
           plan_for_range(run, source_magnitude(source), error);
}

static bool plan_frame(FileRun *run, Error *error) {
    const Holes *holes = &run->holes;
    if (holes->format.type == IMGCONV_I64 && holes->magnitude == 0) {
        return plan_loaded_frame(run, error);
    }
    const bool planned = plan_for_range(run, holes->magnitude, error);
    /* A matrix that is too large to hold is streamed, with the plan for its type's range. */
    const bool should_load = image_bytes(&holes->format) <= job_memory(run->job) / 2 &&
                             !job_is_deep(run->job) && depends_on_range(run);
    return should_load ? plan_loaded_frame(run, error) : planned;
}

static bool begin_frame(FileRun *run, Error *error) {
    const Job *job = run->job;
    const ImageInfo *info = reader_info(run->reader);
    const HoleOptions options = {job->chose_no_data, job->has_no_data, job->no_data, run->has_nan,
                                 job->alpha == ALPHA_AUTO};
    if (job->in_linear_light && declares_other_curve(&info->metadata)) {
        note(run->notes, "%s declares a curve other than sRGB's, but --linear decodes it as sRGB",
             path_of_input(run->input));
    }
    if (!holes_open(&run->holes, run->reader, &options, error)) {
        return false;
    }
    run->source = source_of_frame(&run->holes);
    if (!plan_frame(run, error)) {
        return false;
    }
    if (!run->holes.watches_nan || job->has_no_data) { /* otherwise a NaN may still turn up as a hole */
        job_remark_on_plan(job, &run->prepared->plan, run->notes);
    }
    return true;
}

static void end_frame(FileRun *run) {
    return_plan(run);
    source_free(&run->source);
    holes_close(&run->holes);
}

static ReadOptions choose_read_options(const FileRun *run) {
    const Job *job = run->job;
    ReadOptions options = {job->matrix_size.width,
                           job->matrix_size.height,
                           job_memory(job),
                           run->notes,
                           job->layout,
                           job_reach(job).is_named,
                           .for_picture = result_is_for_display(job, run->format),
                           .reads_side_files = !job->tool.has_no_side_files && strcmp(run->input, "-") != 0,
                           .unit = job->unit};
    for (int i = job->filter_count - 1; i >= 0; i--) {
        const KernelData *kernel = &job->filters[i].kernel;
        options.bank_channels = kernel->outputs > 0 ? kernel->inputs : options.bank_channels;
    }
    const bool needs_rgb = job->in_linear_light || options.bank_channels > 0;
    options.ink_channels = needs_rgb ? 0 : run->format ? format_ink_channels(run->format) : MAX_CHANNELS;
    return options;
}

bool file_run_open(FileRun *run, Error *error) {
    if (!file_run_choose_format(run, error)) {
        return false;
    }
    const ReadOptions options = choose_read_options(run);
    if (!(run->reader = reader_open(run->input, &options, error))) {
        return false;
    }
    if (run->output && !run->format) {
        const FileFormat *own = reader_info(run->reader)->file_format;
        run->format = own->encoder ? own : format_named("png");
    }
    return begin_frame(run, error);
}

void file_run_close(FileRun *run) {
    end_frame(run);
    writer_close(run->writer);
    reader_close(run->reader);
}

bool file_run_next_frame(FileRun *run, bool *found, Error *error) {
    end_frame(run);
    run->frame_number++;
    return reader_next_frame(run->reader, found, error) && (!*found || begin_frame(run, error));
}

bool file_run_restart(FileRun *run, Error *error) {
    end_frame(run);
    writer_close(run->writer);
    run->writer = NULL;
    run->frame_number = 0;
    run->range = (Range){0};
    return reader_restart(run->reader, error) && begin_frame(run, error);
}

static bool scan_frame(FileRun *run, Error *error) {
    const ImageFormat *format = &run->holes.format;
    if (!run->holes.watches_nan) {
        return true;
    }
    uint8_t *row = allocate(row_bytes(format), 1, error);
    bool ok = row != NULL;
    for (int y = 0; ok && y < format->height; y++) {
        ok = holes_read(&run->holes, &(Rows){row, row_bytes(format), y, 1}, error);
    }
    free(row);
    run->has_nan = run->holes.met_nan;
    return ok || run->has_nan;
}

bool file_run_find_nan(FileRun *run, Error *error) {
    /* If the first frame needs no search for NaN, later ones seldom do. They are planned for NaN in any case,
     * which saves decoding the file twice. */
    if (!run->holes.watches_nan) {
        run->has_nan = true;
        return true;
    }
    for (bool found = true; found && !run->has_nan;) {
        if (!scan_frame(run, error) || (!run->has_nan && !file_run_next_frame(run, &found, error))) {
            return false;
        }
    }
    return file_run_restart(run, error);
}

static bool names(const Error *error, const char *name) {
    return name && strncmp(error->message, name, strlen(name)) == 0 &&
           strchr(":,", error->message[strlen(name)]);
}

void file_run_blame(const FileRun *run, Error *error) {
    const char *input = path_of_input(run->input);
    if (error->status == IMGCONV_FAILED && !names(error, input) && !names(error, run->output) &&
        !names(error, "standard output")) {
        error_prefix(error, input);
    }
}
