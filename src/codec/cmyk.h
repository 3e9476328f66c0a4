/* Ink to light without a colour profile, as most viewers do it. */
#pragma once

#include "core/image.h"

#define CMYK_CONVERSION "CMYK is converted to RGB, without a colour profile"

/* U8 or U16 pixels of four inks to three colours; further channels follow. `format` is that of `rgb`, which
 * may be `inks`. If `inverted`, 0 is full ink. */
static inline void cmyk_to_rgb(void *rgb, const void *inks, const ImageFormat *format, bool inverted) {
    const int64_t white = format->maxval;
    const size_t channels = (size_t)format->channels;
    for (size_t x = 0; x < (size_t)format->width; x++) {
        int64_t light[4];
        for (size_t c = 0; c < 4; c++) {
            const int64_t sample = load_whole(inks, format->type, (channels + 1) * x + c);
            light[c] = inverted ? sample : white - sample;
        }
        for (size_t c = 0; c < channels; c++) {
            store_whole(rgb, format->type, channels * x + c,
                        c < 3 ? (light[c] * light[3] + white / 2) / white
                              : load_whole(inks, format->type, (channels + 1) * x + c + 1));
        }
    }
}
