/* Making metadata true of a filtered image. */
#pragma once

#include "codec/metadata/metadata.h"

/* Corrects each blob, or marks it as unfit or erased. Call it once for an image. Returns NULL, or why the
 * output would state a wrong place for the result. */
const char *metadata_fit(Metadata *metadata, const Change *change);

/* ---- maps.c ---- */

/* Any other TIFF field is left alone. */
void map_fit_field(Blob *field, Metadata *metadata, const Change *change);
void map_fit_side_file(Blob *file, Metadata *metadata, const Change *change);
