/* Images in the caller's memory. */
#ifndef PIPELINE_BUFFER_H
#define PIPELINE_BUFFER_H

#include "pipeline/source.h"

/* Checks the description and views the pixels; nothing is copied. */
bool source_of_image(const imgconv_image *image, Source *source, Error *error);

#endif
