/* From the samples that a TIFF page stores to the pixels that it shows. */
#pragma once

#include "core/image.h"

typedef struct {
    int bits;
    bool is_signed, is_float;
    ImageFormat unpacked; /* a whole sample for each stored one */
    int colours;          /* the first channels; 4 are inks */
    int alpha_at;         /* if not 0, the channel that is moved to the end */
    bool white_is_zero, premultiplied;
    bool keeps_inks;                               /* CMYK is not converted to RGB */
    bool keeps_levels;                             /* samples of under 8 bits are not scaled to 0..255 */
    enum { LAB_NONE, LAB_SIGNED, LAB_OFFSET } lab; /* by how a and b are stored */
    const uint16_t *palette[3];                    /* or NULL */
    int palette_shift;                             /* from its values to those shown */
} TiffSamples;

/* Completes `unpacked` from the bits and their meaning. */
bool tiff_choose_type(TiffSamples *samples, Error *error);

/* What the pixels will be. */
ImageFormat tiff_shown_format(TiffSamples *samples);

/* Unpacks `count` stored samples to every `stride`th sample of `to`. */
void tiff_unpack(const TiffSamples *samples, uint8_t *to, size_t stride, const uint8_t *stored, size_t count);

/* It may change `unpacked`. */
void tiff_show_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to, uint8_t *unpacked);

/* What showing converts, for a note; or NULL. */
const char *tiff_conversion(const TiffSamples *samples);
