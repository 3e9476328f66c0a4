/* Keeping every pixel at its place on a map: GeoTIFF, GDAL's metadata, and the files beside an image. */
#pragma once

#include "codec/metadata/losses.h"

/* Any other TIFF field is left alone. */
void map_fit_field(Blob *field, const Metadata *metadata, const Change *change, Losses *losses);
void map_fit_side_file(Blob *file, const Metadata *metadata, const Change *change, Losses *losses);
