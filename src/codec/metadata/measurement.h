/* Whether a file is a picture or a measurement. A picture's samples are shares of white, which are rescaled
 * and clamped to suit the output. A measurement's samples are numbers, which keep their values. */
#pragma once

#include "codec/metadata/metadata.h"

/* The Software tag of a TIFF result that has nothing else to show that it is a measurement. */
#define MEASUREMENT_SOFTWARE "imgconv (measurement)"

bool metadata_is_of_map(const Metadata *metadata);

/* For a TIFF: it has the tags of a map, of a microscope's stack or of one of our results. */
bool metadata_declares_measurement(const Metadata *metadata);
void metadata_add_measurement_tag(Metadata *metadata);

/* `is_declared` by the file's format or its tags. `for_picture` says that the result goes where unsigned
 * samples can only be a picture. */
bool is_measurement(const ImageFormat *samples, const Metadata *metadata, bool is_declared, bool for_picture);
