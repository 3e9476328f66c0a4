/* Filtering one image: streamed, or held whole for --repeat and --verify. */
#ifndef PIPELINE_FRAME_H
#define PIPELINE_FRAME_H

#include "pipeline/stream.h"

/* The plan for an input. `file_format` is the output's, or NULL. */
bool frame_plan(Job *job, const ImageFormat *in, int64_t magnitude, const FileFormat *file_format, Plan *plan,
                Error *error);

/* The result with --type applied. */
ImageFormat frame_wanted_format(const Job *job, const ImageFormat *result);

RunnerOptions frame_runner_options(Job *job);

/* Adds its times to the report and describes in it what ran. */
bool frame_run(Job *job, Source *source, Runner *runner, Sink *sink, imgconv_report *report, Error *error);

#endif
