/* BMP output, with the resolution and the profile that stb would not write. */
#include <math.h>
#include <stdlib.h>

#include "codec/format.h"

enum { FILE_HEADER = 14, INFO_HEADER = 40, V5_HEADER = 124, CODING_MASKS = 3, PERCEPTUAL_INTENT = 4 };

static size_t row_size(const ImageFormat *image) {
    return ROUND_UP(row_bytes(image), 4);
}

static bool begin(Writer *writer, const Metadata *metadata, Error *error) {
    const ImageFormat *image = &writer->image;
    const Blob *profile = metadata_find(metadata, BLOB_PROFILE, 0);
    const uint64_t info_size = profile || image->has_alpha ? V5_HEADER : INFO_HEADER,
                   pixels_size = (uint64_t)row_size(image) * (uint64_t)image->height,
                   profile_size = profile ? profile->bytes.size : 0,
                   size = FILE_HEADER + info_size + pixels_size + profile_size;
    if (size > INT32_MAX) {
        return FAIL(error, "%.0f MB is over the limit of 2 GiB for .bmp", (double)size / 1e6);
    }
    /* The header is words of four bytes after its first two. */
    const uint64_t words[] = {size,
                              0,
                              FILE_HEADER + info_size,
                              info_size,
                              (uint64_t)image->width,
                              (uint64_t)image->height,
                              (uint64_t)image->channels << 19 | 1,
                              image->has_alpha ? CODING_MASKS : 0,
                              pixels_size,
                              (uint64_t)llround(metadata->x_dpi / METRES_PER_INCH),
                              (uint64_t)llround(metadata->y_dpi / METRES_PER_INCH),
                              [13] = 0xff0000,
                              0xff00,
                              0xff,
                              image->has_alpha ? 0xff000000 : 0,
                              load_big((const uint8_t *)(profile ? "MBED" : "sRGB"), 4),
                              [30] = PERCEPTUAL_INTENT,
                              profile ? info_size + pixels_size : 0,
                              profile_size};
    uint8_t header[FILE_HEADER + V5_HEADER] = "BM";
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        store_number(header + 2 + 4 * i, 4, false, words[i]);
    }
    return writer_hold_pixels(writer, 0, error) &&
           output_write(&writer->output, header, FILE_HEADER + info_size, error);
}

static bool end(Writer *writer, Error *error) {
    enum { PIECE_BYTES = 64 << 10 };
    const ImageFormat *image = &writer->image;
    const size_t size = row_bytes(image), padded = row_size(image),
                 piece_rows = CEIL_DIV(PIECE_BYTES, padded);
    uint8_t *rows = allocate_zeroed(piece_rows, padded, error);
    bool ok = rows != NULL;
    for (size_t done = 0; ok && done < (size_t)image->height;) {
        const uint8_t *from = writer->pixels + ((size_t)image->height - 1 - done) * size;
        uint8_t *to = memcpy(rows + done % piece_rows * padded, from, size);
        for (size_t i = 0; i < size; i += (size_t)image->channels) {
            to[i] = from[i + 2];
            to[i + 2] = from[i];
        }
        if (++done % piece_rows == 0 || done == (size_t)image->height) {
            ok = output_write(&writer->output, rows, (size_t)(to - rows) + padded, error);
        }
    }
    free(rows);
    const Blob *profile = metadata_find(writer->metadata, BLOB_PROFILE, 0);
    return ok && (!profile || output_write(&writer->output, profile->bytes.data, profile->bytes.size, error));
}

const Encoder bmp_encoder = {.begin = begin, .end = end};
