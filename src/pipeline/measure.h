/* --repeat and --verify, which hold an image and its result whole in memory. */
#pragma once

#include "pipeline/stream.h"

/* As stream_image, for a source that is loaded. A difference from the reference is an error. */
bool measure_image(Job *job, Source *source, Runner *runner, Sink *sink, size_t used_memory,
                   imgconv_report *report, Error *error);
