/* Filtering one image: streamed, or held whole for --repeat and --verify. */
#pragma once

#include "pipeline/stream.h"

/* Adds its times to the report and describes in it what ran. */
bool frame_run(Job *job, Source *source, Runner *runner, Sink *sink, imgconv_report *report, Error *error);
