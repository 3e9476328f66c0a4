/* An input file on its way to an output file. */
#pragma once

#include "api/calls.h"
#include "pipeline/run.h"

typedef struct {
    Job *job;
    const char *input, *output; /* `output` may be NULL */
    const Notes *notes;
    const FileFormat *format; /* the output's format */
    Reader *reader;
    Writer *writer;
    /* The run starts again with one of these set, if the input turns out to hold NaN or the result to be too
     * large for 8 bits. */
    bool has_nan, needs_16_bits;
    /* If a measurement is stored in unsigned samples, these two hold the range of its results in all frames
     * so far, and the format of the last result. Otherwise they are zero. */
    Range range;
    ImageFormat checked_result;
    int depth_axis; /* of a volume, among the axes of its stack */
    /* The rest describes the current frame. */
    int frame_number; /* from 0 */
    Holes holes;
    Source source;
    Prepared *prepared;
} FileRun;

/* ---- file_input.c ---- */

/* Set `job`, `input`, `output` and `notes` first. Opens the input, settles the output's format, and plans the
 * first frame. Close it even after a failure. */
bool file_run_open(FileRun *run, Error *error);
void file_run_close(FileRun *run);

/* Moves to the next frame that the output can take, and plans it. `*found` is false at the end. */
bool file_run_next_frame(FileRun *run, bool *found, Error *error);

/* Discards what was written, and goes back to the first frame. */
bool file_run_restart(FileRun *run, Error *error);

/* Reads ahead to settle `has_nan`, for a run that could not start again later. */
bool file_run_find_nan(FileRun *run, Error *error);

/* Makes the error name the input, unless it names a file already or is about no file. */
void file_run_blame(const FileRun *run, Error *error);

/* ---- file_output.c ---- */

/* Sets `format`, or leaves it NULL where the output should take the input's. */
bool file_run_choose_format(FileRun *run, Error *error);

/* The format in which the output stores `result`. */
ImageFormat file_run_stored_format(const FileRun *run, const ImageFormat *result);

/* Opens the output at the first frame, and fills in `sink`, whose `from` must be set. */
bool file_run_begin_output(FileRun *run, Sink *sink, Error *error);

/* The part of that which needs the input's frame. It fits the frame's metadata, and finds the format to
 * write. */
bool file_run_prepare_output(FileRun *run, Sink *sink, ImageFormat *stored, Error *error);

bool file_run_end_output(FileRun *run, const Sink *sink, Error *error);

/* Puts the output in place, or fails if the values did not suit it. If 16 bits would hold them, the failure
 * also sets `needs_16_bits`. */
bool file_run_commit(FileRun *run, Error *error);

/* ---- file_volume.c ---- */

/* How the frames from the current one on make volumes. `step` volumes are interleaved, frame by frame. */
typedef struct {
    int depth; /* 0 if the file does not say, and all frames are one volume */
    int step;
} Volumes;

/* Takes the axes that the current frame states, if any, into `volumes`. Fails if those make no volume. */
bool file_run_find_volumes(FileRun *run, Volumes *volumes, Error *error);

/* Filters and writes all frames, for a job whose filters reach in depth. */
bool file_run_filter_volumes(FileRun *run, Checksum *checksum, imgconv_report *report, Error *error);
