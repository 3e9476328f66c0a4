/* Turning a stored image into the one that is displayed. */
#include <stdlib.h>

#include "codec/format.h"
#include "core/strides.h"

enum { TILE = 32 }; /* pixels a side: both images then stay in cache while one is read across its rows */

bool orient_image(ImageInfo *info, Error *error) {
    const int orientation = info->metadata.orientation;
    ImageFormat *format = &info->format;
    const bool transposed = is_transposed(&info->metadata);
    const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
    const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    const int width = transposed ? format->height : format->width;
    const int height = transposed ? format->width : format->height;
    uint8_t *turned = image_check_size(width, height, format->channels, error)
                          ? allocate(image_bytes(format), 1, error)
                          : NULL;
    if (!turned) {
        return false;
    }
    const ptrdiff_t row = (ptrdiff_t)row_bytes(format), pixel = row / format->width;
    const uint8_t *corner =
        info->pixels + (from_right ? row - pixel : 0) + (from_bottom ? row * (format->height - 1) : 0);
    const ptrdiff_t across = from_right ? -pixel : pixel, down = from_bottom ? -row : row;
    const ptrdiff_t x_stride = transposed ? down : across, y_stride = transposed ? across : down;
    for (int top = 0; top < height; top += TILE) {
        for (int x = 0; x < width; x += TILE) {
            for (int y = top; y < MIN(top + TILE, height); y++) {
                strides_copy(turned + ((ptrdiff_t)y * width + x) * pixel, pixel,
                             corner + y * y_stride + x * x_stride, x_stride, (size_t)MIN(TILE, width - x),
                             (size_t)pixel);
            }
        }
    }
    free(info->pixels);
    info->pixels = turned;
    format->width = width;
    format->height = height;
    return true;
}
