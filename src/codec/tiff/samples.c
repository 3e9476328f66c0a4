#include "codec/tiff/samples.h"

#include "codec/cmyk.h"
#include "codec/io/bytes.h"
#include "core/memory.h"

bool tiff_choose_type(TiffSamples *samples, Error *error) {
    ImageFormat *format = &samples->unpacked;
    const int bits = samples->bits;
    if (samples->is_float && (bits == 16 || bits == 32 || bits == 64)) {
        format->type = bits == 64 ? IMGCONV_F64 : IMGCONV_F32;
        format->maxval = 1;
    } else if (!samples->is_float && !samples->is_signed && bits >= 1 && bits <= 16) {
        format->type = bits > 8 ? IMGCONV_U16 : IMGCONV_U8;
        format->maxval = (1 << bits) - 1;
    } else if (!samples->is_float &&
               (bits == 8 || bits == 16 || bits == 32 || (bits == 64 && samples->is_signed))) {
        format->type = bits == 64 || !samples->is_signed ? IMGCONV_I64 : IMGCONV_I32;
        format->has_alpha = samples->premultiplied = samples->white_is_zero = false;
    } else {
        return FAIL(error, "TIFF with %d-bit %s samples is not supported", bits,
                    samples->is_float    ? "float"
                    : samples->is_signed ? "signed"
                                         : "unsigned");
    }
    const bool is_whole_picture = format->type == IMGCONV_U8 || format->type == IMGCONV_U16;
    return (!samples->palette[0] && !samples->is_cmyk) || is_whole_picture ||
           FAIL(error, "TIFF with a palette or inks needs unsigned samples of up to 16 bits");
}

ImageFormat tiff_shown_format(const TiffSamples *samples) {
    ImageFormat shown = samples->unpacked;
    if (samples->palette[0]) {
        bool is_8_bit = true; /* scaled by 257 or by 256, as writers differ */
        for (int i = 0; i < 3 * (shown.maxval + 1); i++) {
            const int value = samples->palette[i % 3][i / 3];
            is_8_bit &= value % 257 == 0 || value % 256 == 0;
        }
        shown.channels += 2;
        shown.type = is_8_bit ? IMGCONV_U8 : IMGCONV_U16;
        shown.maxval = is_8_bit ? UINT8_MAX : UINT16_MAX;
    } else if (samples->is_cmyk) {
        shown.channels = 3;
    } else if (samples->bits < 8) {
        shown.maxval = UINT8_MAX; /* so that a blurred scan has greys to use */
    }
    return shown;
}

static int64_t stored_whole(const TiffSamples *samples, const uint8_t *stored, size_t i) {
    const size_t bits = (size_t)samples->bits;
    if (bits % 8 != 0) {
        const size_t first = i * bits, end = first + bits;
        return load_big(stored + first / 8, CEIL_DIV(end, 8) - first / 8) >> (-end % 8) & ((1u << bits) - 1);
    }
    const int64_t value = (int64_t)load_number(stored + i * bits / 8, bits / 8, HOST_IS_BIG_ENDIAN);
    return samples->is_signed && bits < 64 && value >> (bits - 1) ? value - ((int64_t)1 << bits) : value;
}

void tiff_unpack(const TiffSamples *samples, uint8_t *to, size_t step, const uint8_t *stored, size_t count) {
    const SampleType type = samples->unpacked.type;
    const size_t size = sample_size(type);
    const bool same_size = (size_t)samples->bits == 8 * size;
    if (same_size && step == 1) {
        memcpy(to, stored, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (!samples->is_float) {
            store_whole(to, type, i * step, stored_whole(samples, stored, i));
        } else if (same_size) {
            memcpy(to + i * step * size, stored + i * size, size);
        } else {
            store_real(to, type, i * step, half_to_double((uint16_t)stored_whole(samples, stored, i)));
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
            store_whole(to, shown->type, out + c, shown->type == IMGCONV_U8 ? value >> 8 : value);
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
        if (!shown->has_alpha || i != last) {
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

void tiff_show_row(const TiffSamples *samples, const ImageFormat *shown, uint8_t *to,
                   const uint8_t *unpacked) {
    if (samples->palette[0]) {
        show_palette_row(samples, shown, to, unpacked);
    } else if (samples->is_cmyk) {
        cmyk_to_rgb(to, unpacked, shown, false);
    } else if (samples->white_is_zero || samples->premultiplied ||
               shown->maxval != samples->unpacked.maxval) {
        show_adjusted_row(samples, shown, to, unpacked);
    } else {
        memcpy(to, unpacked, row_bytes(shown));
    }
}
