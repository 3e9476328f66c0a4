/* The output's side of a FileRun: the stored format, the metadata, and the checks before a commit. */
#include <strings.h>

#include "api/file.h"
#include "core/path.h"
#include "pipeline/convert.h"
#include "pipeline/result.h"

bool file_run_choose_format(FileRun *run, Error *error) {
    run->format = run->job->format;
    if (!run->output) {
        return true;
    }
    const char *extension = path_extension(run->output);
    run->format = run->format ? run->format : format_named(extension);
    if (run->format ? run->format->encoder != NULL
                    : !*extension || strcasecmp(extension, path_extension(run->input)) == 0) {
        return true;
    }
    if (strcmp(run->output, run->input) == 0) { /* the other files of a batch can go on */
        return FAIL(error, "%s: .%s cannot be written, so the file is not replaced", run->input, extension);
    }
    return FAIL_CALL(error, "%s: .%s is not a format that can be written; try .png or .ppm, or add --format",
                     run->output, extension);
}

static ImageFormat wanted_format(const FileRun *run, const ImageFormat *result) {
    ImageFormat narrowed = *result;
    if (run->holes.mark_is_spare && result->maxval > 0) {
        narrowed.type = result->maxval > UINT8_MAX ? IMGCONV_U16 : IMGCONV_U8;
    }
    return result_wanted_format(run->job, &narrowed);
}

static ImageFormat nearest_format(const FileRun *run, ImageFormat wanted, bool in_16_bits) {
    if (in_16_bits && wanted.maxval == 0) {
        wanted.type = IMGCONV_U16;
        wanted.maxval = UINT16_MAX;
    }
    return run->output ? format_nearest(run->format, &wanted) : wanted;
}

ImageFormat file_run_stored_format(const FileRun *run, const ImageFormat *result) {
    const ImageFormat wanted = wanted_format(run, result);
    ImageFormat stored = nearest_format(run, wanted, run->needs_16_bits);
    if (stored.maxval == 0 && stored.type == wanted.type) {
        stored.maxval = wanted.maxval; /* --type u8 still rescales on the way to a matrix */
    }
    return stored;
}

static bool replaces_input(const FileRun *run) {
    return paths_are_one_file(run->output, strcmp(run->input, "-") == 0 ? "/dev/stdin" : run->input);
}

static bool check_nothing_is_lost(const FileRun *run, Error *error) {
    const char *lost = run->reader ? reader_lost_part(run->reader) : NULL;
    if (lost && replaces_input(run)) {
        return FAIL(error, "%s: it is not replaced by a result that lacks part of it: %s", run->output, lost);
    }
    return !lost || !reader_skips_frames(run->reader) ||
           (run->format->holds & (HOLDS_FRAMES | HOLDS_STACKS)) ||
           FAIL(error,
                ".%s holds one image and this animation has more; split it into frames first, or write "
                ".tif or .pam to get its first frame alone",
                run->format->extension);
}

/* In an unsigned output any value may be valid. Holes that came from a mask therefore go into a mask, if the
 * format has one. If the format cannot declare holes at all, valid samples need not avoid the mark. */
static void choose_marks(const FileRun *run, Sink *sink) {
    const Holes *holes = &run->holes;
    const bool had_mask = holes->is_declared && holes->hides_pixels;
    sink->mark = plan_mark(&run->prepared->plan);
    if (!sink->mark || !sample_is_unsigned(sink->to.type)) {
        return;
    }
    sink->writes_mask = had_mask && (run->format->holds & HOLDS_MASK);
    const bool is_unstated = (had_mask || (sink->from.maxval == 0 && !run->job->chose_no_data)) &&
                             !(run->format->carries & CARRIES(BLOB_NO_DATA));
    sink->drops_mark = sink->writes_mask || is_unstated;
    if (is_unstated && !(holes->alpha_hides && sink->to.has_alpha)) {
        reader_leave_out(run->reader, ".%s cannot mark holes, so they become %g", run->format->extension,
                         sink_conversion(sink).missing.out);
    }
}

static void describe_filters(const FileRun *run, Change *change) {
    const Job *job = run->job;
    change->front = job_reach(job).skipped;
    change->dropped = job_reach(job).dropped;
    change->depth_axis = run->depth_axis;
    change->gain = 1;
    for (const Filter *filter = job->filters; filter < job->filters + job->filter_count; filter++) {
        const Window window = filter_window(filter);
        change->left += window.border == BORDER_VALID ? window.left : 0;
        change->top += window.border == BORDER_VALID ? window.top : 0;
        change->gain *= filter->kernel.outputs > 0 ? NAN : filter_weight_sum(filter);
    }
    change->centre = run->prepared->key.options.centres ? mid_grey_level(&change->before) : 0;
}

/* Whether the output must be tagged, so that a later run does not take it for a picture. A tag is of no use
 * on signed integers, which are never taken for one, or on 8-bit colour, which always is. */
static bool must_say_measurement(const FileRun *run, const Sink *sink) {
    const ImageInfo *info = reader_info(run->reader);
    const ImageFormat *to = &sink->to;
    if (sample_is_float(to->type)) {
        return info->is_measurement || !sample_is_float(info->format.type);
    }
    return info->is_measurement && sample_is_unsigned(to->type) &&
           !(to->type == IMGCONV_U8 && to->channels - to->has_alpha == 3);
}

/* Side files are sought beside the input's name. If that is a link, those beside its target would be left
 * with the old origin. */
static bool check_origin_may_move(const FileRun *run, const Change *change, Error *error) {
    struct stat status;
    const bool moves_through_link = (change->left || change->top) && lstat(run->input, &status) == 0 &&
                                    S_ISLNK(status.st_mode) && replaces_input(run);
    return !moves_through_link ||
           FAIL(error,
                "its origin would move, unknown to any world file beside the link's target; name that file "
                "instead");
}

static const Metadata *fit_metadata(const FileRun *run, const Sink *sink, const ImageFormat *stored,
                                    Error *error) {
    const Job *job = run->job;
    const Holes *holes = &run->holes;
    const Missing marks = sink_conversion(sink).missing;
    Change change = {
        reader_info(run->reader)->format, *stored, .is_cropped = job->crop.width > 0,
        .is_data = sink->from.maxval == 0 || reader_info(run->reader)->is_measurement,
        .says_measurement = run->frame_number == 0 && must_say_measurement(run, sink), .strips = job->strips,
        .replaces_input = job->strips && replaces_input(run), .carried = run->format->carries,
        /* If the input did not declare NaN as its mark, the output does not either. */
        .is_marked = marks.is_marked && !sink->drops_mark && (holes->is_declared || !isnan(marks.out)),
        .mark = marks.out, .has_mask = sink->writes_mask, .overrules_no_data = job->chose_no_data};
    describe_filters(run, &change);
    if (!check_origin_may_move(run, &change, error)) {
        return NULL;
    }
    if (change.is_marked && !is_mark(marks.out, holes->mark)) {
        note(run->notes, "missing samples are %.19g in the output%s", marks.out,
             sample_is_unsigned(stored->type) ? ", so valid ones of that value move by 1" : "");
    }
    return reader_fit_metadata(run->reader, &change, error);
}

/* Puts alpha back among the channels where the input had it, or notes what the output does instead. */
static void place_alpha(const FileRun *run, const Metadata *metadata, Sink *sink) {
    const char *extension = run->format->extension;
    if (metadata->alpha_at && (run->format->holds & HOLDS_ALPHA) &&
        !(run->format->holds & HOLDS_ALPHA_ANYWHERE)) {
        note(run->notes, ".%s has alpha last, so the bands after it move up by one", extension);
    } else {
        sink->alpha_at = metadata->alpha_at;
    }
    if (metadata->colours && sink->to.has_alpha && !sink->from.has_alpha) {
        note(run->notes, ".%s holds no further bands, so the last one is stored as alpha", extension);
    }
}

/* The numbers of a measurement are not scaled to the output's depth, so they must fit it as they are. */
static bool needs_range_check(const FileRun *run, const Sink *sink) {
    return run->reader && reader_info(run->reader)->is_measurement && !run->job->no_rescale &&
           sink->from.maxval == 0 && sample_is_unsigned(sink->to.type);
}

static bool check_conversion(const FileRun *run, const ImageFormat *result, const Notes *notes,
                             Error *error) {
    const ImageFormat wanted = wanted_format(run, result),
                      stored = nearest_format(run, wanted, run->needs_16_bits);
    return !run->output || conversion_check(&wanted, &stored, run->format->extension, notes, error);
}

bool file_run_prepare_output(FileRun *run, Sink *sink, ImageFormat *stored, Error *error) {
    const Job *job = run->job;
    sink->to = file_run_stored_format(run, &sink->from);
    sink->mark_is_spare = run->holes.mark_is_spare;
    if (needs_range_check(run, sink)) {
        sink->watch = (RangeWatch){.row_interval = 1, .least = -0.5, .most = sink->to.maxval + 0.5};
    }
    if (!run->output) {
        return true;
    }
    const bool unproven = run->reader && reader_info(run->reader)->size_is_unproven;
    const WriteOptions options = {
        job->quality, job->compression,           job_memory(job), run->notes, unproven,
        job->layout,  job->tool.has_no_side_files};
    if (!check_conversion(run, &sink->from, needs_range_check(run, sink) ? NULL : run->notes, error) ||
        (!run->writer && !(run->writer = writer_open(run->output, run->format, &options, error)))) {
        return false;
    }
    *stored = nearest_format(run, wanted_format(run, &sink->from), run->needs_16_bits);
    sink->writer = run->writer;
    if (!run->reader) {
        return true;
    }
    choose_marks(run, sink);
    const Metadata *metadata = fit_metadata(run, sink, stored, error);
    if (metadata) {
        place_alpha(run, metadata, sink);
    }
    return metadata && check_nothing_is_lost(run, error);
}

bool file_run_begin_output(FileRun *run, Sink *sink, Error *error) {
    ImageFormat stored;
    if (!file_run_prepare_output(run, sink, &stored, error)) {
        return false;
    }
    if (run->writer) {
        writer_share_memory(run->writer, source_memory(&run->source));
    }
    return !run->writer ||
           writer_begin_frame(run->writer, &stored, run->reader ? &reader_info(run->reader)->metadata : NULL,
                              error);
}

bool file_run_end_output(FileRun *run, const Sink *sink, Error *error) {
    /* Only a range check watches every row. In a volume the reader has left this frame, so the sink must
     * tell. */
    if (sink->watch.row_interval == 1) {
        run->range = range_join(run->range, sink->watch.range);
        run->checked_result = sink->from;
    }
    return !run->writer || writer_end_frame(run->writer, error);
}

static bool check_range(FileRun *run, Error *error) {
    const Range *range = &run->range;
    const ImageFormat *result = &run->checked_result, stored = file_run_stored_format(run, result);
    if (range_wants_16_bits(range) && !run->job->has_type && stored.type == IMGCONV_U8 &&
        nearest_format(run, *result, true).type == IMGCONV_U16 && writer_can_discard(run->writer) &&
        reader_can_restart(run->reader)) {
        run->needs_16_bits = true;
        return FAIL(error, "the result needs 16 bits");
    }
    return range_check(range, &stored, run->notes, error) && check_conversion(run, result, run->notes, error);
}

bool file_run_commit(FileRun *run, Error *error) {
    return (run->checked_result.width == 0 || check_range(run, error)) &&
           (!run->writer || (check_nothing_is_lost(run, error) && writer_commit(run->writer, error)));
}
