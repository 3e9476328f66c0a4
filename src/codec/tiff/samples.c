#include "codec/tiff/samples.h"

#include <math.h>

#include "codec/cmyk.h"
#include "codec/io/bytes.h"
#include "codec/io/stored.h"
#include "core/strides.h"

static bool converts_inks(const TiffSamples *samples) {
    return samples->colours == 4 && !samples->keeps_inks;
}

bool tiff_choose_type(TiffSamples *samples, Error *error) {
    ImageFormat *format = &samples->unpacked;
    const int bits = samples->bits;
    if (samples->is_float && (bits == 16 || bits == 32 || bits == 64)) {
        format->type = bits == 64 ? IMGCONV_F64 : bits == 32 ? IMGCONV_F32 : IMGCONV_F16;
        format->maxval = 1;
    } else if (!samples->is_float && !samples->is_signed && bits >= 1 && bits <= 16) {
        format->type = bits > 8 ? IMGCONV_U16 : IMGCONV_U8;
        format->maxval = (1 << bits) - 1;
    } else if (!samples->is_float &&
               (bits == 8 || bits == 16 || bits == 32 || (bits == 64 && samples->is_signed))) {
        format->type = bits == 64 || !samples->is_signed ? IMGCONV_I64
                       : bits == 32                      ? IMGCONV_I32
                                                         : IMGCONV_I16;
        samples->premultiplied = samples->white_is_zero = false;
    } else {
        return FAIL(error, "TIFF with %d-bit %s samples is not supported", bits,
                    samples->is_float    ? "float"
                    : samples->is_signed ? "signed"
                                         : "unsigned");
    }
    const bool is_whole_picture = sample_is_unsigned(format->type);
    samples->keeps_inks |= !is_whole_picture; /* they are data, with no white to turn into light */
    return !samples->palette[0] || is_whole_picture ||
           FAIL(error, "TIFF with a palette needs unsigned samples of up to 16 bits");
}

ImageFormat tiff_shown_format(TiffSamples *samples) {
    ImageFormat shown = samples->unpacked;
    if (samples->palette[0]) {
        /* It should have 16 bits. Writers of 8 scale them by 257, by 256 or not at all. */
        bool is_scaled = true, is_small = true;
        for (int i = 0; i < 3 * (shown.maxval + 1); i++) {
            const int value = samples->palette[i % 3][i / 3];
            is_scaled &= value % 257 == 0 || value % 256 == 0;
            is_small &= value <= UINT8_MAX;
        }
        const bool is_8_bit = is_scaled || is_small;
        samples->palette_shift = is_scaled ? 8 : 0;
        shown.channels += 2;
        shown.type = is_8_bit ? IMGCONV_U8 : IMGCONV_U16;
        shown.maxval = sample_white(shown.type);
    } else if (converts_inks(samples)) {
        shown.channels--;
    } else if (samples->bits < 8 && !samples->keeps_levels) {
        shown.maxval = UINT8_MAX; /* so that a blurred scan has greys to use */
    }
    return shown;
}

void tiff_unpack(const TiffSamples *samples, uint8_t *to, size_t stride, const uint8_t *stored,
                 size_t count) {
    const SampleType type = samples->unpacked.type;
    const size_t size = sample_size(type), bits = (size_t)samples->bits;
    if (bits == 8 * size && stride == 1) {
        memcpy(to, stored, count * size);
    } else if (bits == 8 * size) {
        strides_copy(to, (ptrdiff_t)(stride * size), stored, (ptrdiff_t)size, count, size);
    } else if (bits % 8 == 0) {
        widen_stored((StoredType){samples->is_signed ? 'i' : 'u', bits / 8}, stored, type, to, stride, count);
    } else {
        for (size_t i = 0; i < count; i++) {
            const size_t first = i * bits / 8, end = (i + 1) * bits;
            store_whole(to, type, i * stride,
                        load_big(stored + first, CEIL_DIV(end, 8) - first) >> (-end % 8) &
                            ((1u << bits) - 1));
        }
    }
}

static void show_palette_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to,
                             const uint8_t *unpacked) {
    const ImageFormat *from = &samples->unpacked;
    for (size_t x = 0; x < (size_t)from->width; x++) {
        const size_t in = x * (size_t)from->channels, out = x * (size_t)shown->channels;
        for (size_t c = 0; c < 3; c++) {
            const int value = samples->palette[c][load_whole(unpacked, from->type, in)];
            store_whole(to, shown->type, out + c, value >> samples->palette_shift);
        }
        for (size_t c = 1; c < (size_t)from->channels; c++) {
            store_whole(to, shown->type, out + 2 + c,
                        load_whole(unpacked, from->type, in + c) * shown->maxval / from->maxval);
        }
    }
}

static void show_adjusted_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to,
                              const uint8_t *unpacked) {
    const size_t channels = (size_t)shown->channels;
    const double white = samples->unpacked.maxval;
    for (size_t i = 0; i < row_samples(shown); i++) {
        const size_t last = i - i % channels + channels - 1;
        double value = load_real(unpacked, shown->type, i), full = white;
        if (i % channels < (size_t)samples->colours) {
            const double alpha = samples->premultiplied ? load_real(unpacked, shown->type, last) : 0;
            full = alpha > 0 ? alpha : white;
            value = samples->white_is_zero ? full - value : value;
        }
        value = value * shown->maxval / full;
        if (sample_is_float(shown->type)) {
            store_real(to, shown->type, i, value);
        } else {
            store_whole(to, shown->type, i, (int64_t)MIN(MAX(value, 0) + 0.5, shown->maxval));
        }
    }
}

static double lab_to_linear(double root) {
    return root > 6.0 / 29 ? root * root * root : (root - 4.0 / 29) * 108 / 841;
}

/* White stays white: the matrix takes X, Y and Z as shares of D50's to linear sRGB, by Bradford's adaptation.
 */
static void show_lab_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *row) {
    static const double matrix[3][3] = {
        {3.021727, -1.616867, -0.404860}, {-0.943748, 1.916141, 0.027607}, {0.069371, -0.228991, 1.159620}};
    const int unit = (shown->maxval + 1) / 256, flip = samples->lab == LAB_SIGNED ? 128 * unit : 0;
    const double white = samples->lab == LAB_SIGNED ? shown->maxval : 255 * unit;
    for (size_t i = 0; i < row_samples(shown); i += (size_t)shown->channels) {
        const double y = (load_real(row, shown->type, i) * 100 / white + 16) / 116;
        const double a = (double)(load_whole(row, shown->type, i + 1) ^ flip) / unit - 128,
                     b = (double)(load_whole(row, shown->type, i + 2) ^ flip) / unit - 128;
        const double xyz[] = {lab_to_linear(y + a / 500), lab_to_linear(y), lab_to_linear(y - b / 200)};
        for (size_t c = 0; c < 3; c++) {
            const double light = matrix[c][0] * xyz[0] + matrix[c][1] * xyz[1] + matrix[c][2] * xyz[2];
            const double level = light > 0.0031308 ? 1.055 * pow(light, 1 / 2.4) - 0.055 : 12.92 * light;
            store_whole(row, shown->type, i + c, (int64_t)(MIN(MAX(level, 0), 1) * shown->maxval + 0.5));
        }
    }
}

void tiff_show_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to, uint8_t *unpacked) {
    const ImageFormat *stored = &samples->unpacked;
    if (samples->alpha_at > 0) {
        row_move_channel(stored, unpacked, samples->alpha_at, stored->channels - 1);
    }
    if (samples->palette[0]) {
        show_palette_row(samples, shown, to, unpacked);
    } else if (converts_inks(samples)) {
        if (samples->premultiplied) {
            show_adjusted_row(samples, stored, unpacked, unpacked);
        }
        cmyk_to_rgb(to, unpacked, shown, false);
    } else if (samples->lab != LAB_NONE) {
        show_lab_row(samples, shown, memcpy(to, unpacked, row_bytes(shown)));
    } else if (samples->white_is_zero || samples->premultiplied || shown->maxval != stored->maxval) {
        show_adjusted_row(samples, shown, to, unpacked);
    } else {
        memcpy(to, unpacked, row_bytes(shown));
    }
}

const char *tiff_conversion(const TiffSamples *samples) {
    return samples->palette[0]        ? "the palette's indices are converted to RGB"
           : converts_inks(samples)   ? CMYK_CONVERSION
           : samples->lab != LAB_NONE ? "Lab is converted to sRGB"
           : samples->premultiplied   ? "premultiplied colours are divided by their alpha"
           : samples->bits < 8 && !samples->keeps_levels
               ? "samples of under 8 bits are scaled to 0..255, with 0 as black"
           : samples->white_is_zero ? "the levels are inverted, so that 0 is black"
                                    : NULL;
}
