/* The little of EXIF that filtering an image affects. */
#pragma once

#include "codec/codec.h"

/* Keeps a TIFF-structured block in `metadata`, with its orientation reset and its thumbnail erased, since
 * that shows the picture before filtering. Sets `*orientation` and any missing resolution from it. What is
 * damaged in the block is passed over, as viewers do. */
bool exif_adopt(Metadata *metadata, const uint8_t *block, size_t size, int *orientation, Error *error);
