#include "pipeline/file.h"

#include <stdio.h>
#include <strings.h>

#include "codec/io/side_files.h"
#include "codec/metadata/curve.h"
#include "core/machine.h"
#include "core/path.h"
#include "filter/depth.h"
#include "pipeline/convert.h"

/* Leaves `*format` NULL where the output should take the input's. */
static bool format_for_output(const Job *job, const char *input, const char *output,
                              const FileFormat **format, Error *error) {
    const char *extension = path_extension(output);
    *format = job->format ? job->format : format_named(extension);
    if (*format ? format_is_writable(*format)
                : !*extension || strcasecmp(extension, path_extension(input)) == 0) {
        return true;
    }
    return FAIL_CALL(error, "%s: .%s is not a format that can be written; try .png or .ppm, or add --format",
                     output, extension);
}

static Prepared *take_plan(const FileRun *run, const ImageFormat *in, int64_t magnitude, Error *error) {
    const PlanOptions options = job_plan_options(run->job, run->format, &reader_info(run->reader)->metadata);
    return job_take_plan(run->job, in, magnitude, &options, error);
}

/* Whether the range of a matrix on a pipe, which is known only once all of it is in, would change the result.
 * It does where weights are quantised to suit it, and where only smaller numbers could be summed exactly. */
static bool depends_on_range(const FileRun *run) {
    Job *job = run->job;
    const ImageInfo *info = reader_info(run->reader);
    Error ignored;
    Prepared *if_small =
        info->size_is_unproven && info->format.maxval == 0 && !sample_is_float(info->format.type)
            ? take_plan(run, &info->format, 1, &ignored)
            : NULL;
    const bool wants_wholes = job->has_type && sample_is_signed_whole(job->type);
    bool depends =
        if_small && (!run->prepared || (wants_wholes && !if_small->plan.stages[job->filter_count - 1].exact));
    for (int i = 0; if_small && !depends && i < job->filter_count; i++) {
        depends = run->prepared->plan.stages[i].exact != if_small->plan.stages[i].exact;
    }
    job_return_plan(job, if_small);
    return depends;
}

static void return_plan(FileRun *run) {
    job_return_plan(run->job, run->prepared);
    run->prepared = NULL;
}

static bool plan_loaded_frame(FileRun *run, Error *error) {
    Source *source = &run->source;
    return_plan(run);
    return source_load(source, source_memory(source), job_memory(run->job), error) &&
           (run->prepared = take_plan(run, &source->format, source_magnitude(source), error));
}

static bool plan_frame(FileRun *run, Error *error) {
    const ImageInfo *info = reader_info(run->reader);
    run->source = source_of_reader(run->reader);
    if (run->job->in_linear_light && declares_other_curve(&info->metadata)) {
        note(&run->job->notes, "%s declares a curve other than sRGB's, but --linear decodes it as sRGB",
             path_of_input(run->input));
    }
    if (info->format.type == IMGCONV_I64 && info->magnitude == 0) {
        return plan_loaded_frame(run, error);
    }
    run->prepared = take_plan(run, &info->format, info->magnitude, error);
    /* One that is too large to hold streams, within the same accuracy. */
    const bool should_load = image_bytes(&info->format) <= job_memory(run->job) / 2 && depends_on_range(run);
    return should_load ? plan_loaded_frame(run, error) : run->prepared != NULL;
}

/* A bank's weights go by the channels' numbers in the file. */
static bool has_bank(const Job *job) {
    bool found = false;
    for (int i = 0; i < job->filter_count; i++) {
        found |= job->filters[i].kernel.outputs > 0;
    }
    return found;
}

bool file_run_open(FileRun *run, Job *job, const char *input, const char *output, Error *error) {
    *run = (FileRun){.job = job, .input = input, .output = output, .format = job->format};
    const ReadOptions options = {
        job->matrix_size.width, job->matrix_size.height, job_memory(job), &job->notes,
        job->planes_first,      job->has_layout,         has_bank(job)};
    if ((output && !format_for_output(job, input, output, &run->format, error)) ||
        !(run->reader = reader_open(input, &options, error))) {
        return false;
    }
    if (output && !run->format) {
        const FileFormat *own = reader_info(run->reader)->file_format;
        run->format = format_is_writable(own) ? own : format_named("png");
    }
    return plan_frame(run, error);
}

static void end_frame(FileRun *run) {
    return_plan(run);
    source_free(&run->source);
}

void file_run_close(FileRun *run) {
    end_frame(run);
    if (run->writer) {
        writer_close(run->writer);
    }
    if (run->reader) {
        reader_close(run->reader);
    }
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

ImageFormat file_stored_format(const Job *job, const FileFormat *format, const ImageFormat *result) {
    const ImageFormat wanted = job_wanted_format(job, result);
    ImageFormat stored = format ? format_nearest(format, &wanted) : wanted;
    if (stored.maxval == 0 && stored.type == wanted.type) {
        stored.maxval = wanted.maxval; /* --type u8 still rescales on the way to a matrix */
    }
    return stored;
}

static const Metadata *fit_metadata(const FileRun *run, const Sink *sink, const ImageFormat *stored) {
    const Job *job = run->job;
    Change change = {reader_info(run->reader)->format, *stored, .is_cropped = job->crop.width > 0,
                     .strips = job->strips};
    for (int i = 0; i < job->filter_count; i++) {
        const Window window = filter_window(&job->filters[i]);
        change.left += window.border == BORDER_VALID ? window.left : 0;
        change.top += window.border == BORDER_VALID ? window.top : 0;
    }
    const Plan *plan = &run->prepared->plan;
    const Missing marks = depth_change(&sink->from, &sink->to, plan_mark(plan)).missing;
    const double given = plan->stages->after.missing.in;
    change.is_marked = marks.is_marked;
    change.mark = marks.out;
    change.overrules_no_data = job->chose_no_data;
    if (marks.is_marked && !is_mark(marks.out, given)) {
        note(&job->notes, "missing samples are %.19g in the output, not %.19g", marks.out, given);
    }
    return reader_fit_metadata(run->reader, &change);
}

/* For a file that said which of its channels are alpha. */
static void place_alpha(const FileRun *run, const Metadata *metadata, Sink *sink) {
    const Notes *notes = &run->job->notes;
    const char *extension = format_extension(run->format);
    if (metadata->alpha_at && format_wants_alpha_last(run->format)) {
        note(notes, ".%s has alpha last, so the bands after it move up by one", extension);
    } else {
        sink->alpha_at = metadata->alpha_at;
    }
    if (metadata->colours && sink->to.has_alpha && !sink->from.has_alpha) {
        note(notes, ".%s holds no further bands, so the last one is stored as alpha", extension);
    }
}

static bool begin_output(FileRun *run, Sink *sink, Error *error) {
    Job *job = run->job;
    sink->to = file_stored_format(job, run->output ? run->format : NULL, &sink->from);
    if (!run->output) {
        return true;
    }
    const bool unproven = run->reader && reader_info(run->reader)->size_is_unproven;
    const WriteOptions options = {job->quality, job->compression, job_memory(job),
                                  &job->notes,  unproven,         job->planes_first};
    const ImageFormat wanted = job_wanted_format(job, &sink->from),
                      stored = format_nearest(run->format, &wanted);
    if (!conversion_check(&wanted, &stored, format_extension(run->format), &job->notes, error) ||
        (!run->writer && !(run->writer = writer_open(run->output, run->format, &options, error)))) {
        return false;
    }
    const Metadata *metadata = run->reader ? fit_metadata(run, sink, &stored) : NULL;
    if (metadata) {
        place_alpha(run, metadata, sink);
    }
    writer_share_memory(run->writer, source_memory(&run->source));
    return writer_begin_frame(sink->writer = run->writer, &stored, metadata, error);
}

static void name_stand_in(const char *stand_in, imgconv_report *report) {
    const size_t used = strlen(report->stand_in);
    if (stand_in && !strstr(report->stand_in, stand_in)) {
        snprintf(report->stand_in + used, sizeof report->stand_in - used, "%s%s", used ? ", " : "", stand_in);
    }
}

static bool filter_frame(FileRun *run, Checksum *checksum, imgconv_report *report, Error *error) {
    const RunnerOptions options = job_runner_options(run->job);
    Runner *runner = &run->prepared->runner;
    Sink sink = {.from = runner->plan->out, .checksum = run->job->checksum ? checksum : NULL};
    bool done = runner_begin(runner, &options, error);
    double start = now_ms();
    done = done && begin_output(run, &sink, error);
    report->ms.write += now_ms() - start;
    name_stand_in(reader_info(run->reader)->stand_in, report);
    name_stand_in(run->writer ? writer_stand_in(run->writer) : NULL, report);
    done = done && frame_run(run->job, &run->source, runner, &sink, report, error);
    runner_end(runner);
    start = now_ms();
    done = done && reader_finish_frame(run->reader, error);
    const double finished = now_ms();
    done = done && (!run->writer || writer_end_frame(run->writer, error));
    report->ms.read += finished - start;
    report->ms.write += now_ms() - finished;
    return done;
}

/* What follows a JPEG or PNG may be no more than its preview, so that is no reason to refuse it. */
static bool ends_early(const FileRun *run) {
    const Metadata *metadata = &reader_info(run->reader)->metadata;
    const bool ends = run->writer && metadata->is_streamed && !writer_takes_frame(run->writer, metadata);
    if (ends) {
        note(&run->job->notes,
             "%s: all after the first image is left out, since .%s holds one; .tif and .ppm hold several",
             path_of_input(run->input), format_extension(run->format));
    }
    return ends;
}

static bool filter_frames(FileRun *run, imgconv_report *report, Error *error) {
    Checksum checksum = {0};
    for (bool more = true; more;) {
        if (!filter_frame(run, &checksum, report, error)) {
            return false;
        }
        end_frame(run);
        const double start = now_ms();
        if (!reader_next_frame(run->reader, &more, error)) {
            return false;
        }
        more = more && !ends_early(run);
        if (more && !plan_frame(run, error)) {
            return false;
        }
        report->ms.read += now_ms() - start;
    }
    if (run->job->checksum) {
        checksum_format(&checksum, report->checksum, sizeof report->checksum);
    }
    const double start = now_ms();
    const bool committed = !run->writer || writer_commit(run->writer, error);
    if (committed && run->writer) {
        note_side_files(run->input, run->output, &run->job->notes);
    }
    report->ms.write += now_ms() - start;
    return committed;
}

imgconv_status imgconv_filter_file(imgconv_job *job, const char *input, const char *output,
                                   imgconv_report *report, imgconv_error *error) {
    imgconv_report unwanted;
    report = report ? report : &unwanted;
    *report = (imgconv_report){0};
    Error failure;
    if (!job_enter(job, &failure) || !REQUIRE(input, &failure) || !job_prepare(job, &failure)) {
        return job_leave(job, false, &failure, error);
    }
    const double start = now_ms();
    FileRun run;
    bool done = file_run_open(&run, job, input, output, &failure);
    report->ms.read = now_ms() - start;
    done = done && filter_frames(&run, report, &failure);
    if (!done) {
        file_run_blame(&run, &failure);
    }
    file_run_close(&run);
    report->ms.total = now_ms() - start;
    return job_leave(job, done, &failure, error);
}

bool tool_save(imgconv_job *job, const imgconv_image *image, const char *path, imgconv_error *error) {
    FileRun run = {.job = job, .input = "", .output = path};
    if (!source_of_image(image, &run.source, error) ||
        !format_for_output(job, "", path, &run.format, error)) {
        return false;
    }
    run.format = run.format ? run.format : format_named(image->maxval ? "pnm" : "txt");
    Sink sink = {.from = run.source.format};
    const bool saved = begin_output(&run, &sink, error) &&
                       stream_unfiltered(job, &run.source, &sink, sink_memory(&sink), &(double){0}, error) &&
                       writer_end_frame(run.writer, error) && writer_commit(run.writer, error);
    file_run_close(&run);
    return saved;
}

const char *tool_extension_of_standard_input(imgconv_error *error) {
    const FileFormat *format = format_of_standard_input(error);
    return !format ? NULL : format_is_writable(format) ? format_extension(format) : "png";
}

bool tool_reads_extension(const char *extension) {
    return format_named(extension) != NULL;
}

bool tool_writes_extension(const char *extension) {
    const FileFormat *format = format_named(extension);
    return format && format_is_writable(format);
}
