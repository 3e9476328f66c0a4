/* Filtering one image: streamed in bands, or resident. */
#pragma once

#include "pipeline/stream.h"

/* Sets the run's `used_memory`, filters the image, and describes in the report what ran. */
bool run_image(ImageRun *run, Error *error);

/* run_image calls these two before and after it filters. The first tells the sink what to look for in the
 * result. The second gives notes on what it found, and adds the image to the report. */
void choose_watches(const Job *job, const Source *source, const Plan *plan, Sink *sink);
bool report_image(const ImageRun *run, Error *error);
