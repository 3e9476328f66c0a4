/* Filtering a file, frame by frame. */
#include "api/file.h"

#include "api/images.h"
#include "codec/side_files.h"
#include "core/machine.h"
#include "core/path.h"

static void name_stand_in(const char *stand_in, imgconv_report *report) {
    if (stand_in && !strstr(report->stand_in, stand_in)) {
        append_text(report->stand_in, sizeof report->stand_in, "%s%s", *report->stand_in ? ", " : "",
                    stand_in);
    }
}

static bool filter_frame(FileRun *run, Checksum *checksum, imgconv_report *report, Error *error) {
    Runner runner = job_runner(run->job, &run->prepared->programs);
    runner.notes = run->notes;
    Sink sink = {.from = run->prepared->plan.out, .checksum = run->job->checksum ? checksum : NULL};
    bool done = runner_begin(&runner, error);
    double start = now_ms();
    done = done && file_run_begin_output(run, &sink, error);
    report->ms.write += now_ms() - start;
    name_stand_in(reader_info(run->reader)->stand_in, report);
    name_stand_in(run->writer ? writer_stand_in(run->writer) : NULL, report);
    ImageRun image = {run->job, &run->source, &runner,
                      &sink,    report,       .unit = run->frame_number ? NULL : "rows"};
    done = done && run_image(&image, error);
    runner_end(&runner);
    run->has_nan |= run->holes.met_nan;
    start = now_ms();
    done = done && reader_finish_frame(run->reader, error);
    const double finished = now_ms();
    done = done && file_run_end_output(run, &sink, error);
    report->ms.read += finished - start;
    report->ms.write += now_ms() - finished;
    return done;
}

static bool filter_frames(FileRun *run, imgconv_report *report, Error *error) {
    Checksum checksum = {0};
    const bool is_deep = job_is_deep(run->job);
    name_stand_in(reader_info(run->reader)->stand_in, report);
    if (is_deep && !file_run_filter_volumes(run, &checksum, report, error)) {
        return false;
    }
    const int64_t stated_frames = stack_frames(&reader_info(run->reader)->metadata.stack);
    for (bool more = !is_deep; more;) {
        job_progress(run->job, run->frame_number ? "frames" : NULL, run->frame_number, stated_frames);
        if (!filter_frame(run, &checksum, report, error)) {
            return false;
        }
        const double start = now_ms();
        if (!file_run_next_frame(run, &more, error)) {
            return false;
        }
        report->ms.read += now_ms() - start;
    }
    if (run->job->checksum) {
        checksum_format(&checksum, report->checksum, sizeof report->checksum);
    }
    const double start = now_ms();
    const bool committed = file_run_commit(run, error);
    report->ms.write += now_ms() - start;
    return committed;
}

/* Starts again if the input turns out to hold NaN, or the result to need 16 bits. The time lost counts as
 * reading. */
static bool filter_until_settled(FileRun *run, imgconv_report *report, Error *error) {
    for (const double start = now_ms() - report->ms.read;;) {
        const bool had_nan = run->has_nan, needed_16_bits = run->needs_16_bits;
        if (filter_frames(run, report, error)) {
            return true;
        }
        if ((run->has_nan == had_nan && run->needs_16_bits == needed_16_bits) ||
            !file_run_restart(run, error)) {
            return false;
        }
        *report = (imgconv_report){.ms.read = now_ms() - start};
    }
}

/* A run that meets a NaN starts again, which it cannot do once it has written to a pipe. */
static bool must_find_nan_first(const FileRun *run) {
    return reader_info(run->reader)->nan_is_missing && run->output && output_is_direct(run->output);
}

/* The job's listener hears each note once in all, and `listener` once for this file. */
typedef struct {
    Job *job;
    Notes listener;
} Listeners;

static void tell_listeners(void *context, const char *text) {
    const Listeners *listeners = context;
    note(&listeners->job->notes, "%s", text);
    note(&listeners->listener, "%s", text);
}

imgconv_status tool_filter_file(imgconv_job *job, const char *input, const char *output, Notes listener,
                                imgconv_report *report, imgconv_error *error) {
    *report = (imgconv_report){0};
    Error failure;
    if (!job_enter(job, &failure) || !REQUIRE(input, &failure) || !job_prepare(job, &failure)) {
        return job_leave(job, false, &failure, error);
    }
    const double start = now_ms();
    Log log = {.listener = {tell_listeners, &(Listeners){job, listener}}, .lock = PTHREAD_MUTEX_INITIALIZER};
    FileRun run = {job, input, output, .notes = &(Notes){log_add, &log}};
    bool done = file_run_open(&run, &failure) &&
                (!output || tool_check_terminal(output, run.format->extension, &failure)) &&
                (!must_find_nan_first(&run) || file_run_find_nan(&run, &failure));
    report->ms.read = now_ms() - start;
    done = done && filter_until_settled(&run, report, &failure);
    if (!done) {
        file_run_blame(&run, &failure);
    }
    file_run_close(&run);
    report->ms.total = now_ms() - start;
    return job_leave(job, done, &failure, error);
}

imgconv_status imgconv_filter_file(imgconv_job *job, const char *input, const char *output,
                                   imgconv_report *report, imgconv_error *error) {
    return tool_filter_file(job, input, output, (Notes){0}, report ? report : &(imgconv_report){0}, error);
}

bool tool_save(imgconv_job *job, const imgconv_image *image, const char *path, imgconv_error *error) {
    FileRun run = {job, "", path, .notes = &job->notes};
    Placement placement;
    if (!placement_of_buffer(image, &placement, error) || !file_run_choose_format(&run, error)) {
        return false;
    }
    run.source = source_at_strides(&placement.format, image->pixels, &placement.strides);
    run.format = run.format ? run.format : format_named(image->maxval ? "pnm" : "txt");
    Sink sink = {.from = run.source.format, .set = cpu_default_instruction_set(error)};
    imgconv_report unread = {0};
    const bool saved =
        sink.set && file_run_begin_output(&run, &sink, error) &&
        stream_image(&(ImageRun){job, &run.source, NULL, &sink, &unread, .used_memory = sink_memory(&sink)},
                     error) &&
        file_run_end_output(&run, &sink, error) && file_run_commit(&run, error);
    file_run_close(&run);
    return saved;
}

const char *tool_extension_of_standard_input(imgconv_error *error) {
    const FileFormat *format = format_of_standard_input(error);
    return !format ? NULL : format->encoder ? format->extension : "png";
}

bool tool_check_terminal(const char *output, const char *extension, imgconv_error *error) {
    return !path_is_terminal(output) || format_is_text(format_named(extension)) ||
           FAIL_CALL(error, "a binary image would garble the terminal; name a file with -o, send the output "
                            "on with > or |, or add --format txt to see the numbers");
}

bool tool_may_hold_side_files(const char *folder, size_t *budget) {
    return side_files_may_lie_in(folder, budget);
}

bool tool_reads_extension(const char *extension) {
    return format_named(extension) != NULL;
}

bool tool_writes_extension(const char *extension) {
    const FileFormat *format = format_named(extension);
    return format && format->encoder;
}
