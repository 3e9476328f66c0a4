/* The table of formats, and how content and names lead into it. */
#include <stdio.h>
#include <strings.h>

#include "codec/deflate/gzip.h"
#include "codec/foreign.h"
#include "codec/format.h"
#include "codec/jpeg/jpeg_codec.h"
#include "codec/stb/stb.h"

enum { NETPBM_MAGIC_SIZE = 3, HEAD_SIZE = 32 };

enum {
    GREY_OR_COLOUR = HOLDS_GREY | HOLDS_COLOUR,
    NETPBM = HOLDS_16_BITS | HOLDS_ANY_MAXVAL | HOLDS_FRAMES,
    NUMBERS = GREY_OR_COLOUR | HOLDS_ANY_CHANNELS | HOLDS_ANY_TYPE,
    STACKS = NUMBERS | HOLDS_16_BITS | HOLDS_FRAMES,
    FITS = STACKS | MARKS_FLOATS_WITH_NAN,
    TIFF = STACKS | HOLDS_ALPHA | HOLDS_ALPHA_ANYWHERE | HOLDS_MASK | HOLDS_F16,
    DATA = NUMBERS | HOLDS_DATA | HOLDS_F16
};

enum {
    BESIDE = CARRIES(BLOB_SIDE_FILE),
    IN_WEBP = BESIDE | CARRIES(BLOB_PROFILE) | CARRIES(BLOB_EXIF) | CARRIES(BLOB_XMP),
    IN_PHOTOS = IN_WEBP | CARRIES(BLOB_IPTC) | CARRIES(BLOB_COMMENT) | CARRIES_RESOLUTION,
    IN_PNG = IN_PHOTOS | CARRIES(BLOB_PNG_CHUNK),
    IN_JPEG = IN_PHOTOS | CARRIES(BLOB_PHOTOSHOP),
    IN_TIFF = IN_JPEG | CARRIES(BLOB_TIFF_FIELD) | CARRIES(BLOB_NO_DATA),
    IN_FITS = CARRIES(BLOB_FITS_CARD) | CARRIES(BLOB_FITS_UNITS) | CARRIES(BLOB_NO_DATA),
    IN_BMP = BESIDE | CARRIES(BLOB_PROFILE) | CARRIES_RESOLUTION
};

static bool is_npy(const uint8_t *head, size_t size) {
    return BEGINS_WITH(head, size, "\x93NUMPY");
}

static void describe_stb(char *text, size_t size) {
    snprintf(text, size, "%s", stb_description());
}

static const FileFormat formats[] = {
    {"ppm", NETPBM | HOLDS_COLOUR, BESIDE, netpbm_recognises, &netpbm_decoder, &netpbm_encoder, NULL},
    {"pgm", NETPBM | HOLDS_GREY, BESIDE, NULL, &netpbm_decoder, &netpbm_encoder, NULL},
    {"pbm", HOLDS_GREY | HOLDS_1_BIT | HOLDS_FRAMES, 0, NULL, &netpbm_decoder, &netpbm_encoder, NULL},
    {"pnm", NETPBM | GREY_OR_COLOUR, BESIDE, NULL, &netpbm_decoder, &netpbm_encoder, NULL},
    {"pam", NETPBM | GREY_OR_COLOUR | HOLDS_ALPHA | HOLDS_ANY_CHANNELS, 0, NULL, &netpbm_decoder,
     &netpbm_encoder, NULL},
    {"pfm", GREY_OR_COLOUR | HOLDS_F32 | HOLDS_FRAMES, 0, NULL, &netpbm_decoder, &netpbm_encoder, NULL},
    {"png", GREY_OR_COLOUR | HOLDS_ALPHA | HOLDS_16_BITS | FORMS_STREAMS, IN_PNG, png_recognises,
     &png_decoder, &png_encoder, png_describe},
    {"jpg", GREY_OR_COLOUR | FORMS_STREAMS, IN_JPEG, jpeg_recognises, &jpeg_decoder, &jpeg_encoder,
     jpeg_describe},
    {"jpeg", GREY_OR_COLOUR | FORMS_STREAMS, IN_JPEG, NULL, &jpeg_decoder, &jpeg_encoder, jpeg_describe},
    {"jpe", GREY_OR_COLOUR | FORMS_STREAMS, IN_JPEG, NULL, &jpeg_decoder, &jpeg_encoder, jpeg_describe},
    {"jfif", GREY_OR_COLOUR | FORMS_STREAMS, IN_JPEG, NULL, &jpeg_decoder, &jpeg_encoder, jpeg_describe},
    {"tif", TIFF, IN_TIFF, tiff_recognises, &tiff_decoder, &tiff_encoder, tiff_describe},
    {"tiff", TIFF, IN_TIFF, NULL, &tiff_decoder, &tiff_encoder, tiff_describe},
    {"webp", HOLDS_COLOUR | HOLDS_ALPHA | FORMS_STREAMS, IN_WEBP, webp_recognises, &webp_decoder,
     &webp_encoder, webp_describe},
    {"fits", FITS, IN_FITS, fits_recognises, &fits_decoder, &fits_encoder, fits_describe},
    {"fit", FITS, IN_FITS, NULL, &fits_decoder, &fits_encoder, fits_describe},
    {"fts", FITS, IN_FITS, NULL, &fits_decoder, &fits_encoder, fits_describe},
    {"fits.gz", FITS | HOLDS_GZIP, IN_FITS, gzip_recognises, &fits_decoder, &fits_encoder, fits_describe},
    {"fit.gz", FITS | HOLDS_GZIP, IN_FITS, NULL, &fits_decoder, &fits_encoder, fits_describe},
    {"fts.gz", FITS | HOLDS_GZIP, IN_FITS, NULL, &fits_decoder, &fits_encoder, fits_describe},
    {"bmp", HOLDS_COLOUR | HOLDS_ALPHA, IN_BMP, bmp_recognises, &bmp_decoder, &bmp_encoder, describe_stb},
    {"gif", HOLDS_COLOUR | HOLDS_ALPHA, BESIDE, gif_recognises, &gif_decoder, NULL, describe_stb},
    {"hdr", HOLDS_COLOUR | HOLDS_F32, CARRIES(BLOB_RADIANCE_LINE), hdr_recognises, &hdr_decoder, &hdr_encoder,
     describe_stb},
    {"tga", GREY_OR_COLOUR | HOLDS_ALPHA, 0, tga_recognises, &tga_decoder, &tga_encoder, describe_stb},
    {"npy", DATA | HOLDS_STACKS, 0, is_npy, &npy_decoder, &npy_encoder, NULL},
    {"txt", DATA, 0, NULL, &text_decoder, &text_encoder, NULL},
    {"csv", DATA, 0, NULL, &text_decoder, &text_encoder, NULL},
    {"tsv", DATA, 0, NULL, &text_decoder, &text_encoder, NULL},
    {"in", DATA, 0, NULL, &text_decoder, &text_encoder, NULL},
    {"mat", DATA, 0, NULL, &text_decoder, &text_encoder, NULL},
};

const FileFormat *format_at(int index) {
    return index >= 0 && (size_t)index < COUNT_OF(formats) ? &formats[index] : NULL;
}

const FileFormat *format_named(const char *extension) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(extension, formats[i].extension) == 0) {
            return &formats[i];
        }
    }
    return NULL;
}

int format_ink_channels(const FileFormat *format) {
    return format->encoder == &tiff_encoder                        ? MAX_CHANNELS
           : format->encoder == &jpeg_encoder && libjpeg_encoder() ? 4
                                                                   : 0;
}

bool format_is_text(const FileFormat *format) {
    return format->decoder == &text_decoder;
}

void format_describe(const FileFormat *format, char *text, size_t size) {
    if (format->describe) {
        format->describe(text, size);
    } else {
        snprintf(text, size, "built in");
    }
}

/* Channels that have no meaning in the format stay, and writer_begin_frame refuses them. */
static void fit_channels(unsigned holds, ImageFormat *image) {
    if (image->has_alpha && !(holds & HOLDS_ALPHA)) {
        image->has_alpha = false;
        image->channels -= holds & HOLDS_ANY_CHANNELS ? 0 : 1;
    }
    if (holds & HOLDS_ANY_CHANNELS) {
        return;
    }
    if ((image->channels == 2 || image->channels == 4) && (holds & HOLDS_ALPHA)) {
        image->has_alpha = true;
    }
    const int colours = image->channels - image->has_alpha;
    if (colours == 1 && !(holds & HOLDS_GREY)) {
        image->channels += 2;
    } else if (colours == 3 && !(holds & HOLDS_COLOUR)) {
        image->channels -= 2;
    }
}

static void fit_samples(unsigned holds, ImageFormat *image) {
    const bool is_picture = image->maxval > 0, is_float = sample_is_float(image->type);
    if (image->type != IMGCONV_F16 || !(holds & HOLDS_F16)) {
        image->type = sample_summed_as(image->type);
    }
    if (holds & HOLDS_DATA) {
        image->maxval = 0;
    } else if ((holds & HOLDS_ANY_TYPE) && (!is_picture || is_float)) {
        return;
    } else if (holds & HOLDS_F32) {
        image->type = IMGCONV_F32;
        image->maxval = is_picture;
    } else if (holds & HOLDS_1_BIT) {
        image->type = IMGCONV_U8;
        image->maxval = 1;
    } else if ((holds & HOLDS_ANY_MAXVAL) && is_picture && !is_float) {
        image->type = image->maxval > UINT8_MAX ? IMGCONV_U16 : IMGCONV_U8;
    } else {
        const bool deep = (holds & HOLDS_16_BITS) && (image->type == IMGCONV_U16 || (is_picture && is_float));
        image->type = deep ? IMGCONV_U16 : IMGCONV_U8;
        image->maxval = sample_white(image->type);
    }
}

ImageFormat format_nearest(const FileFormat *format, const ImageFormat *wanted) {
    ImageFormat image = *wanted;
    fit_channels(format->holds, &image);
    fit_samples(format->holds, &image);
    return image;
}

const FileFormat *format_of_content(Input *input, const char *name, Error *error) {
    const uint8_t *head;
    size_t size = input_peek(input, NETPBM_MAGIC_SIZE, &head);
    /* A whole Netpbm frame can be shorter than HEAD_SIZE, and the next one may be long in coming. */
    if (!netpbm_recognises(head, size)) {
        size = input_peek(input, HEAD_SIZE, &head);
    }
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i].recognises && formats[i].recognises(head, size)) {
            return foreign_check_wrapped(head, size, name, error) ? &formats[i] : NULL;
        }
    }
    if (!foreign_check_content(input, name, error)) {
        return NULL;
    }
    const char *dot = strrchr(name, '.');
    const FileFormat *named = dot ? format_named(dot + 1) : NULL;
    return named && format_is_text(named) ? named : format_named("txt");
}

const FileFormat *format_of_standard_input(Error *error) {
    Input input;
    const FileFormat *format = input_open(&input, "-", error) ? format_of_content(&input, "", error) : NULL;
    if (!format) {
        input_close(&input);
        error_prefix(error, "standard input");
        return NULL;
    }
    if (format->decoder == &netpbm_decoder) {
        format = netpbm_format(input.window.data[1]);
    }
    input_put_back(&input);
    return format;
}
