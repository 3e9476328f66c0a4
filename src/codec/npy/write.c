/* NumPy's .npy, version 1, in C order. */
#include <stdio.h>

#include "codec/format.h"
#include "codec/io/stored.h"

enum { PREFIX_SIZE = 10, HEADER_SIZE = 128 };

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    const ImageFormat *image = &writer->image;
    const StoredType element = stored_type_of(image->type);
    const bool planar = writer->options.planes_first;
    char channels[16] = "", fields[HEADER_SIZE - PREFIX_SIZE], header[HEADER_SIZE + 1] = "\x93NUMPY\1";
    if (image->channels > 1 || metadata->has_channel_axis) {
        snprintf(channels, sizeof channels, planar ? "%d, " : ", %d", image->channels);
    }
    snprintf(fields, sizeof fields, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%s%d, %d%s), }",
             element.size == 1 ? '|' : '<', element.kind, element.size, planar ? channels : "", image->height,
             image->width, planar ? "" : channels);
    header[PREFIX_SIZE - 2] = HEADER_SIZE - PREFIX_SIZE;
    snprintf(header + PREFIX_SIZE, sizeof header - PREFIX_SIZE, "%-*s\n", HEADER_SIZE - PREFIX_SIZE - 1,
             fields);
    return raster_begin(writer, header, HEADER_SIZE, (Raster){.planar = planar}, error);
}

const Encoder npy_encoder = {
    .begin = begin, .encode = raster_encode, .append = raster_append, .end = raster_end};
