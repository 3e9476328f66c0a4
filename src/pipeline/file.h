/* An input file on its way to an output file. */
#pragma once

#include "pipeline/frame.h"

typedef struct {
    Job *job;
    const char *input, *output; /* `output` may be NULL */
    const FileFormat *format;   /* of the output */
    Reader *reader;
    Writer *writer;
    /* Of the current frame: */
    Source source;
    Prepared *prepared;
} FileRun;

/* Opens the input, settles the output's format, and plans the first frame. Close it even after a failure. */
bool file_run_open(FileRun *run, Job *job, const char *input, const char *output, Error *error);
void file_run_close(FileRun *run);

/* Makes the error name the input, unless it names a file already or is about no file. */
void file_run_blame(const FileRun *run, Error *error);

/* What a file of this format, which may be NULL, holds of `result`. */
ImageFormat file_stored_format(const Job *job, const FileFormat *format, const ImageFormat *result);
