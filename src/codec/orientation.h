/* Turning a stored image into the one that is displayed. */
#pragma once

#include "codec/codec.h"

/* Replaces the pixels of a resident image. `orientation` is EXIF's, 1 to 8. */
bool orient_image(ImageInfo *info, int orientation, Error *error);
