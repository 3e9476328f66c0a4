/* Netpbm and PFM output, always raw. */
#include <stdio.h>

#include "codec/format.h"

static const char *tuple_type_line(const ImageFormat *image) {
    switch (image->channels - image->has_alpha) {
    case 1: return image->has_alpha ? "TUPLTYPE GRAYSCALE_ALPHA\n" : "TUPLTYPE GRAYSCALE\n";
    case 3: return image->has_alpha ? "TUPLTYPE RGB_ALPHA\n" : "TUPLTYPE RGB\n";
    default: return image->has_alpha ? "TUPLTYPE CHANNELS_ALPHA\n" : "";
    }
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    (void)metadata;
    const ImageFormat *image = &writer->image;
    const unsigned holds = writer->format->holds;
    const bool grey = image->channels == 1;
    Raster layout = {.big_endian = true};
    char header[160];
    int size;
    if (holds & HOLDS_F32) {
        layout = (Raster){.bottom_up = true};
        size = snprintf(header, sizeof header, "P%c\n%d %d\n-1.0\n", grey ? 'f' : 'F', image->width,
                        image->height);
    } else if (holds & HOLDS_1_BIT) {
        layout.packed_bits = true;
        size = snprintf(header, sizeof header, "P4\n%d %d\n", image->width, image->height);
    } else if (holds & HOLDS_ANY_CHANNELS) {
        size = snprintf(header, sizeof header, "P7\nWIDTH %d\nHEIGHT %d\nDEPTH %d\nMAXVAL %d\n%sENDHDR\n",
                        image->width, image->height, image->channels, image->maxval, tuple_type_line(image));
    } else {
        size = snprintf(header, sizeof header, "P%c\n%d %d\n%d\n", grey ? '5' : '6', image->width,
                        image->height, image->maxval);
    }
    return raster_begin(writer, header, (size_t)size, layout, error);
}

const Encoder netpbm_encoder = {
    .begin = begin, .encode = raster_encode, .append = raster_append, .end = raster_end};
