/* Filtering an image that is whole in memory, as is its result: for --repeat, --verify and device memory. */
#pragma once

#include "pipeline/stream.h"

/* Does what stream_image does, for a source that is loaded. A difference from the reference is an error. */
bool run_resident(ImageRun run, Error *error);

/* Returns the median of the times of repeated runs, and adds their quartiles to the report. It sorts `ms`. */
double report_median(imgconv_report *report, double *ms, int count);
