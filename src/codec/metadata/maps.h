/* GeoTIFF and GDAL's tags. */
#pragma once

#include "codec/metadata/metadata.h"

/* Keeps every pixel at its place on the map. Any other TIFF field is left alone. */
void map_fit(Blob *field, const Metadata *metadata, const Change *change);
