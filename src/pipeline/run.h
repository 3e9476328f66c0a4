/* Filtering one image: streamed in bands, or resident. */
#pragma once

#include "pipeline/stream.h"

/* Sets the run's `used_memory`, filters the image, and describes in the report what ran. */
bool run_image(ImageRun *run, Error *error);
