/* Keeping every pixel at its place on a map: GeoTIFF, GDAL's metadata, and the files beside an image. */
#pragma once

#include "codec/metadata/metadata.h"

/* Any other TIFF field is left alone. */
void map_fit_field(Blob *field, Metadata *metadata, const Change *change);
void map_fit_side_file(Blob *file, Metadata *metadata, const Change *change);
