/* Images in the caller's memory. */
#pragma once

#include "pipeline/source.h"

/* Checks the description and views the pixels; nothing is copied. */
bool source_of_image(const imgconv_image *image, Source *source, Error *error);
