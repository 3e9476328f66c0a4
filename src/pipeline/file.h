/* An input file on its way to an output file. */
#pragma once

#include "pipeline/frame.h"

typedef struct {
    Job *job;
    const char *input, *output; /* `output` may be NULL */
    const Notes *notes;
    const FileFormat *format; /* of the output */
    Reader *reader;
    Writer *writer;
    /* The run starts again with one of these set, if the input turns out to hold NaN or the result to be too
     * large for 8 bits. */
    bool has_nan, needs_16_bits;
    /* For a measurement that goes into unsigned samples: the range of all its results so far, and the format
     * of the last. Else all zero. */
    Range range;
    ImageFormat checked_result;
    /* Of the current frame: */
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

/* Leaves `format` NULL where the output should take the input's. */
bool file_run_choose_format(FileRun *run, Error *error);

/* What the output holds of `result`. */
ImageFormat file_run_stored_format(const FileRun *run, const ImageFormat *result);

/* Opens the output at the first frame, and completes a sink that has its `from`. */
bool file_run_begin_output(FileRun *run, Sink *sink, Error *error);

bool file_run_end_output(FileRun *run, const Sink *sink, Error *error);

/* Fails if the values did not suit the output. Where 16 bits would hold them, it also
 * sets `needs_16_bits`. */
bool file_run_commit(FileRun *run, Error *error);
