/* The little of EXIF that filtering an image affects. A block is changed where it lies, so that the offsets
 * in a maker's notes stay right. */
#pragma once

#include "codec/metadata/fields.h"
#include "codec/metadata/metadata.h"

#define EXIF_LABEL "Exif\0\0"

/* Keeps a block, which may start with EXIF_LABEL, and takes the orientation and any missing resolution from
 * it. */
void exif_adopt(Metadata *metadata, const uint8_t *bytes, size_t size);

/* Resets the orientation, corrects sizes and places, and erases previews, which show the unfiltered picture.
 */
void exif_fit(Blob *exif, const Metadata *metadata, const Change *change);

/* Adds the block's fields to those of a TIFF page. */
void exif_copy_fields(const Blob *exif, Fields *fields, size_t limit);
