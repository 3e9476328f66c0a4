/* What a job makes of an input: whether the result is a picture or data, its type, and where it is rounded.
 */
#pragma once

#include "codec/holes.h"
#include "pipeline/job.h"

/* The plan's options for an image in the caller's memory. */
PlanOptions result_options(const Job *job, const ImageFormat *in);

/* The plan's options for a frame of a file. `format` is the output's, or NULL. */
PlanOptions result_options_of_frame(const Job *job, const Holes *frame, const FileFormat *format);

/* The format of a plan's result, with --type applied. */
ImageFormat result_wanted_format(const Job *job, const ImageFormat *result);

/* Whether an output of this format, which may be NULL, takes unsigned samples as shares of white. */
bool result_is_for_display(const Job *job, const FileFormat *format);
