/* Ink to light without a colour profile, as most viewers do it. */
#pragma once

#include "core/image.h"

/* U8 or U16 pixels of four inks to three colours; `rgb` may be `inks`. If `inverted`, 0 is full ink. */
static inline void cmyk_to_rgb(void *rgb, const void *inks, const ImageFormat *format, bool inverted) {
    const int64_t white = format->maxval;
    for (size_t x = 0; x < (size_t)format->width; x++) {
        int64_t light[4];
        for (size_t c = 0; c < 4; c++) {
            const int64_t sample = load_whole(inks, format->type, 4 * x + c);
            light[c] = inverted ? sample : white - sample;
        }
        for (size_t c = 0; c < 3; c++) {
            store_whole(rgb, format->type, 3 * x + c, (light[c] * light[3] + white / 2) / white);
        }
    }
}
