/* From the samples that a TIFF page stores to the pixels that it shows. */
#pragma once

#include "core/image.h"

typedef struct {
    int bits;
    bool is_signed, is_float;
    ImageFormat unpacked; /* a whole sample for each stored one */
    bool white_is_zero, is_cmyk, premultiplied;
    const uint16_t *palette[3]; /* or NULL */
} TiffSamples;

/* Completes `unpacked` from the bits and their meaning. */
bool tiff_choose_type(TiffSamples *samples, Error *error);

/* What the pixels will be. */
ImageFormat tiff_shown_format(const TiffSamples *samples);

/* Unpacks `count` stored samples to every `step`th sample of `to`. */
void tiff_unpack(const TiffSamples *samples, uint8_t *to, size_t step, const uint8_t *stored, size_t count);

void tiff_show_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to,
                   const uint8_t *unpacked);
